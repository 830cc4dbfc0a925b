"""List the operations that have derivative rules, and define your own.

Each decorator returns an ordinary function. On plain input it is the function that it wraps, and
inside a transform its derivatives come from your rule, so its body may be anything, such as a call of C.
"""

import functools
import inspect
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from duals._array.handle import unwrap, wrap
from duals._array.trees import find_handle
from duals._array.trees.containers import is_record
from duals._core.operations import Operation
from duals._core.tags import TABLE
from duals.errors import DualsTypeError, NotNumericError
from duals.registry._operations import by_jvp, by_partials, by_vjp

__all__ = ["black_box", "elementwise", "general", "operations"]

F = TypeVar("F", bound=Callable[..., Any])
_Rule = Callable[..., Any]
# An operation gets a zero for each argument that is no number. This puts those arguments back.
_Restorer = Callable[[tuple[Any, ...]], tuple[Any, ...]]

_KINDS: weakref.WeakKeyDictionary[Callable[..., Any], tuple[str, str]] = weakref.WeakKeyDictionary()


def operations() -> dict[str, str]:
    """The kind of every operation, by name.

    Ours are ``"elementwise"``, ``"linear"``, ``"bilinear"``, ``"general"`` or ``"constant"``; functions such
    as `numpy.mean` are made of these, and are not listed. Yours are named ``module.function``, and have
    the name of their decorator as their kind. Those for SciPy appear once one of them has been used.
    Ours that are no ufunc of NumPy or SciPy are internal, and may change between versions.

    Examples
    --------
    >>> duals.registry.operations()["sin"]
    'elementwise'
    """
    ours = {name: operation.kind for name, operation in list(TABLE.items())}
    return dict(sorted((ours | dict(list(_KINDS.values()))).items()))


def elementwise(*partials: _Rule | None) -> Callable[[F], F]:
    """Define a function that acts entry by entry, with broadcasting. It works in every mode and order.

    Parameters
    ----------
    *partials
        One for each argument: ``partial(y, *args)`` is the derivative of the result `y` by that
        argument, in NumPy code. With None, differentiating that argument raises.

    Examples
    --------
    >>> @duals.registry.elementwise(lambda y, x: 1 / (1 + np.exp(-x)))
    ... def softplus(x):
    ...     return np.logaddexp(0, x)
    >>> print(duals.derivative(softplus, order=2)(0.0))
    0.25
    """
    _require_rules("elementwise", [partial for partial in partials if partial is not None])

    def make(function: _Rule, name: str, whole: _Restorer) -> Operation:
        def given_all(partial: _Rule) -> _Rule:
            return lambda y, *args: partial(y, *whole(args))

        return by_partials(function, [partial and given_all(partial) for partial in partials], name)

    return _decorator("elementwise", make, len(partials))


def general(jvp: _Rule) -> Callable[[F], F]:
    """Define a function of whole arrays by its Jacobian-vector product. It works in every mode and order.

    A rule that calls compiled code gives first derivatives in forward mode, which ``mode="auto"`` chooses.

    Parameters
    ----------
    jvp
        ``jvp(y, args, tangents)`` is the change of the result `y`, in NumPy code that is linear in the
        `tangents`. There is one for each argument, in its shape, and zero for a constant.
        If `y` is a tuple, so is the change.

    Examples
    --------
    >>> @duals.registry.general(lambda y, args, tangents: args[0] @ tangents[0] / y)
    ... def length(x):
    ...     return np.sqrt(x @ x)
    >>> duals.grad(length, mode="reverse")([3.0, 4.0])
    array([0.6, 0.8])
    """
    _require_rules("general", [jvp])
    return _decorator("general", lambda f, name, whole: by_jvp(f, _given_all(jvp, whole), name))


def black_box(vjp: _Rule) -> Callable[[F], F]:
    """Define a function by its vector-Jacobian product alone, for first derivatives in reverse mode.

    ``mode="auto"`` chooses reverse mode for it. Forward mode and higher derivatives raise.

    Parameters
    ----------
    vjp
        ``vjp(y, args, cotangent)`` gets plain arrays, so it may call anything. It returns the cotangent
        of the one argument, or a tuple with one for each, in which None forbids differentiating it.

    Examples
    --------
    >>> @duals.registry.black_box(lambda y, args, u: np.cumsum(u[::-1])[::-1])
    ... def running_total(x):
    ...     return np.cumsum(x)
    >>> duals.jacobian(running_total)([1.0, 2.0])
    array([[1., 0.],
           [1., 1.]])
    """
    _require_rules("black_box", [vjp])
    return _decorator("black_box", lambda f, name, whole: by_vjp(f, _given_all(vjp, whole), name))


def _given_all(rule: _Rule, whole: _Restorer) -> _Rule:
    return lambda y, args, change: rule(y, whole(args), change)


def _require_rules(kind: str, rules: list[Any]) -> None:
    for rule in rules:
        if not callable(rule):
            raise DualsTypeError(f"registry.{kind} takes functions as rules, not {type(rule).__name__}.")


def _has_operand(x: object) -> bool:
    """A dict or a record is no array, so what it holds is beyond the rule, as what `f` closes over is."""
    return find_handle(x, lambda item: isinstance(item, dict) or is_record(type(item))) is not None


def _is_numeric(x: Any) -> bool:
    try:
        return _has_operand(x) or unwrap(x) is not None
    except NotNumericError:
        return False


def _positional(function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """Every argument in order, defaults included, which is how a rule gets them."""
    if inspect.isfunction(function) and (kwargs or function.__defaults__):
        bound = inspect.signature(function).bind(*args, **kwargs)
        given = set(kwargs)
        bound.apply_defaults()
        args, kwargs = bound.args, {key: x for key, x in bound.kwargs.items() if key in given}
    if kwargs:
        raise DualsTypeError(
            f"The rule of {name} cannot be given the keyword {next(iter(kwargs))!r}. Make it a positional "
            "argument, or define one operation for each of its values."
        )
    return args


def _decorator(
    kind: str, make: Callable[[_Rule, str, _Restorer], Operation], arity: int | None = None
) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        if not callable(function):
            raise DualsTypeError(
                f"registry.{kind}(...) decorates a function, not {type(function).__name__}. "
                f"Write @duals.registry.{kind}(rule) above the function."
            )
        label = getattr(function, "__name__", type(function).__name__)
        name = f"{getattr(function, '__module__', None) or 'user'}.{label}"

        def holding(objects: dict[int, Any]) -> Operation:
            def whole(args: tuple[Any, ...]) -> tuple[Any, ...]:
                return tuple(objects.get(at, x) for at, x in enumerate(args))

            return make(lambda *args: function(*whole(args)), name, whole)

        numeric = holding({})
        # A rule that calls its own function must meet the same operation, or a series would branch.
        others: weakref.WeakValueDictionary[Any, Operation] = weakref.WeakValueDictionary()

        @functools.wraps(function, updated=())
        def defined(*args: Any, **kwargs: Any) -> Any:
            if not _has_operand((*args, *kwargs.values())):
                return function(*args, **kwargs)
            args = _positional(function, name, args, kwargs)
            operation = numeric
            if objects := {at: x for at, x in enumerate(args) if not _is_numeric(x)}:
                key = tuple((at, id(x)) for at, x in objects.items())
                operation = others.get(key) or others.setdefault(key, holding(objects))
                args = tuple(0.0 if at in objects else x for at, x in enumerate(args))
            if arity not in (None, len(args)):
                raise DualsTypeError(
                    f"{name} was given {len(args)} arguments but has {arity} partials. "
                    "Give one for each argument, or None for one that is never differentiated."
                )
            y = operation(*map(unwrap, args))
            return tuple(map(wrap, y)) if isinstance(y, tuple) else wrap(y)

        _KINDS[defined] = name, kind
        return defined  # type: ignore[return-value]

    return decorate
