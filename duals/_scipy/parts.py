"""For rules that make their own decisions on values, or add derivatives to a part of SciPy's result."""

import functools
from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import call
from duals._adapt.runtime import items
from duals._adapt.runtime.libraries import refusal
from duals._adapt.substitutes.faithful import Agreement, faithful, is_traced, outcome, pin_all, values
from duals._array.dispatch import on_values
from duals._array.functions.linalg.operands import decide
from duals._array.handle import as_value, unwrap, wrap
from duals._core.tags import derivative_order, is_active, pin
from duals._core.types import Value
from duals._core.wrapper import Function
from duals._rules.constant import detach
from duals._rules.revalued import revalued
from duals._solvers.sensitivities import without_a_slope
from duals.errors import SingularPointError


def ours(*given: Any) -> list[Value]:
    """Our values among these, or in their lists."""
    found: list[Value] = []
    values(given, found)
    return found


def moves(*given: Any) -> bool:
    """Whether any carries a derivative."""
    return any(map(is_active, ours(*given)))


def fixed(x: Any) -> Any:
    """`x` with no derivative. A test of that leaves no doubt, so it is for branches that join smoothly."""
    return wrap(detach(as_value(x)))


def guard(condition: Any) -> None:
    """Something that the original has tested. Under `jit`, other data must then give the same answer."""
    bool(np.all(condition))


def recheck(original: Function, status: Function, /, *args: Any, **kwargs: Any) -> None:
    """`guard`, for tests that only compiled code can make. ``status(result)`` is an integer."""

    @functools.wraps(original)
    def run(*args: Any, **kwargs: Any) -> Any:
        return np.int64(status(outcome(original, args, kwargs)))

    if any(map(is_traced, ours(args, kwargs))):
        pin(as_value(call(on_values(run), args, kwargs)))


def attached(expected: Any, formula: Function, /, *args: Any, agrees: Agreement = "where finite") -> Any:
    """`expected`, a part of what SciPy has given, with the derivative of ``formula(*args)``."""
    return call(faithful(functools.wraps(formula)(lambda *_: expected), formula, agrees), args, {})


def order_of(*arrays: Any) -> int:
    """The highest derivative that is being taken of any function of them all."""
    return derivative_order(as_value(sum(np.ravel(x)[:1].sum() for x in arrays if x is not None)))


def valued(x: Any, value: Any) -> Any:
    """`value`, with the derivatives of `x`, which equals it but for rounding."""
    if x.dtype != value.dtype:
        x = (x if value.dtype.kind == "c" else x.real).astype(value.dtype)
    return wrap(revalued(as_value(x), as_value(value)))


def polished(solution: Any, step: Function, *inputs: Any) -> Any:
    """The plain `solution` of an equation in `inputs`, with its derivatives.

    ``step(x)`` is Newton's, with the Jacobian at the solution. Each makes one more order exact.
    """
    x = solution
    for _ in range(order_of(*inputs)):
        x = valued(x + step(x), solution)
    return x


def holds(test: Function, *arrays: Any) -> bool:
    """A test of their values. `jit` guards on the answer alone."""
    return decide(test, *map(unwrap, arrays))


def require(test: Function, *arrays: Any, otherwise: str) -> None:
    if not holds(test, *arrays):
        raise SingularPointError(otherwise)


def fill(original: Function, formula: Function, /, *args: Any, out: Any) -> None:
    """For an `original` that writes to one more argument what the `formula` returns, even if not finite."""
    expected = np.zeros(out.shape, out.dtype)
    outcome(lambda *args: original(*args, expected), args, {})
    items.put(out, ..., attached(expected, formula, *args, agrees="everywhere"))


def decline(original: Function, why: str, *given: Any) -> None:
    """Refuse this call, unless nothing in it carries a derivative. Then `jit` guards on those values."""
    if moves(*given):
        raise refusal(original, why)
    pin_all(ours(*given))


def withheld(original: Function, x: Any, *causes: Any) -> Any:
    """A factor that `original` also returns. It is refused only if something depends on it."""
    error = functools.partial(refusal, original, "whose factors have no rule")
    return wrap(without_a_slope(as_value(x), ours(*causes), error))
