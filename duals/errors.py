"""The errors that duals raises. Each is a `DualsError` and also the fitting built-in."""

__all__ = ["DerivativeLostError", "DualsError"]


class DualsError(Exception):
    """Base class of every error that duals raises.

    Examples
    --------
    >>> try:
    ...     duals.grad(np.sin)(np.ones(3))
    ... except duals.DualsError as error:
    ...     print(error)
    grad needs a function that returns a scalar, but it returned shape (3,). Use duals.jacobian.
    """


class DerivativeLostError(DualsError, TypeError):
    """A step would have dropped a derivative, so it was refused.

    Examples
    --------
    >>> try:
    ...     float(duals.Dual(1.0, 1.0))
    ... except duals.DerivativeLostError:
    ...     print("refused")
    refused
    """


class ReverseOnlyError(DerivativeLostError):
    """Forward mode met an operation that has only a VJP. With mode="auto", a transform turns to reverse."""


class ForwardOnlyError(DerivativeLostError):
    """Reverse mode met a JVP that it cannot transpose. With mode="auto", a transform turns to forward."""


class ConvergenceError(DualsError, RuntimeError):
    """An iteration did not find what it was looking for."""


class DualsTypeError(DualsError, TypeError):
    """A value of a kind that cannot be used here."""


class NotNumericError(DualsTypeError):
    """An object that is no number and no array of numbers. Operators leave it to the other operand."""


class DualsValueError(DualsError, ValueError):
    """A value of the right kind that cannot be used here."""


class DualsIndexError(DualsError, IndexError):
    """An index that does not fit its array."""


class DualsAttributeError(DualsError, AttributeError):
    """An attribute that this number does not have."""


class DualsMemoryError(DualsError, MemoryError):
    """A result that cannot fit in memory."""


class MissingExtraError(DualsError, ImportError):
    """An optional dependency is not installed."""


class LeakedNumberError(DualsError, RuntimeError):
    """A number outlived the transform that made it."""


class SingularPointError(DualsError, FloatingPointError):
    """The derivative at this point is a matter of convention, or cannot be found."""
