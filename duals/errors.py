"""The errors that duals raises. Each is a `DualsError` and also the fitting built-in."""

from typing import Any

from duals._core.notes import innermost, unwitnessed

__all__ = ["ConvergenceError", "DerivativeLostError", "DualsError", "SingularPointError"]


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

    _is_a_probe = False  # whether it only answers a question, as an AttributeError does for hasattr

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        # The transform must hear of this even if `f` catches it.
        for notes in () if self._is_a_probe else innermost():
            if notes.error is None or not isinstance(notes.error, DerivativeLostError):
                notes.error = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _copied, (type(self), *self.args), vars(self)


def _copied(kind: type[DualsError], *args: object) -> DualsError:
    """No step has raised this. A pool may unpickle it in a thread of its own, during some later call."""
    with unwitnessed():
        return kind(*args)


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


class CompiledCodeError(DerivativeLostError):
    """Our numbers would reach code that reads raw memory, which an array of objects must not reach either."""


class ConvergenceError(DualsError, RuntimeError):
    """An iteration did not find what it was looking for.

    Examples
    --------
    >>> try:
    ...     duals.root(lambda z: z * z + 1, 1.0)
    ... except duals.ConvergenceError:
    ...     print("no root")
    no root
    """


class DualsTypeError(DualsError, TypeError):
    """A value of a kind that cannot be used here."""


class NotNumericError(DualsTypeError):
    """An object that is no number and no array of numbers. Operators leave it to the other operand."""

    _is_a_probe = True


class DualsValueError(DualsError, ValueError):
    """A value of the right kind that cannot be used here."""


class DualsIndexError(DualsError, IndexError):
    """An index that does not fit its array."""


class DualsAttributeError(DualsError, AttributeError):
    """An attribute that this number does not have."""

    _is_a_probe = True


class DualsMemoryError(DualsError, MemoryError):
    """A result that cannot fit in memory."""


class MissingExtraError(DualsError, ImportError):
    """An optional dependency is not installed."""


class LeakedNumberError(DualsError, RuntimeError):
    """A number outlived the transform that made it."""


class SingularPointError(DualsError, FloatingPointError):
    """The derivative at this point is a matter of convention, or cannot be found.

    Examples
    --------
    >>> try:
    ...     duals.grad(lambda x: np.cos(np.sqrt(x)))(0.0)
    ... except duals.SingularPointError:
    ...     print("zero times infinity")
    zero times infinity
    """


class NeedsSplitting(SingularPointError):
    """A transform answers this by running `f` again, with repeated eigenvalues moved slightly apart.

    ``V f(w) Vᵀ`` is smooth where eigenvalues repeat, but its derivative is there only as the limit of
    (f(wᵢ) − f(wⱼ)) / (wᵢ − wⱼ). Splitting `w` supplies that, at the price of half its digits, so it
    is done only once `f` has shown that it needs it. By then `f` has used `w`, and must start again.
    """
