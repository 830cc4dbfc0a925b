"""Slopes by a shape at and near 0, where SciPy changes to a limit, or has a formula that cancels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import call
from duals._adapt.runtime.calls import entered
from duals._adapt.substitutes.faithful import is_traced
from duals._array.dispatch import on_values
from duals._array.handle import as_array, as_value
from duals._core.conventions import quiet
from duals._core.tags import pin
from duals._core.wrapper import Function
from duals._scipy.parts import fixed, moves, valued
from duals._scipy.rules import F, replacement
from duals._scipy.special.composites import dispatching
from duals._solvers.sensitivities import note_tolerance

FAMILIES = "scipy.stats._continuous_distns"
_ROUGHEST = 1e-3


def expm1_over(c: Any, x: Any) -> Any:
    """expm1(c x) / c."""
    return x * dispatching("exprel")(c * x)


def log1p_over(c: Any, x: Any) -> Any:
    """log1p(c x) / c."""
    return x / dispatching("exprel")(np.log1p(c * x))


def with_rough_value(smooth: Any, value: Any) -> Any:
    """SciPy's `value`, with the derivatives of `smooth`. The witness is told how many digits it has lost."""
    smooth = np.reshape(smooth, np.shape(value))
    if not is_traced(as_value(smooth)):
        errors = quiet().run(lambda: abs(value / fixed(smooth) - 1))
        note_tolerance(min(float(np.max(errors, initial=0, where=np.isfinite(errors))), _ROUGHEST))
    return valued(smooth, value)


def near_zero(method: str, is_near: Function) -> Callable[[F], F]:
    """A formula for the slopes of a distribution's `method`, in those entries for which `is_near` holds.

    The others follow SciPy's own steps. Every value is SciPy's, under `jit` too.
    """

    def register(smooth: F) -> F:
        @replacement(f"{FAMILIES}.{method}")
        def rule(original: Function, family: Any, /, *args: Any) -> Any:
            def usual(*args: Any) -> Any:
                return entered(original)(family, *args)

            def near(*args: Any) -> Any:
                slopes = quiet().run(smooth, *map(as_array, args))
                values = on_values(lambda *args: original(family, *args))(*args)
                return _by_result(with_rough_value, slopes, values)

            if not moves(*args[-family.numargs :]):
                return usual(*args)
            mask = quiet().run(is_near, *map(fixed, args))
            if not np.any(mask):
                return usual(*args)
            return call(near if np.all(mask) else _mixed(pin(as_value(mask)), near, usual), args, {})

        return smooth

    return register


def _by_result(function: Function, first: Any, second: Any) -> Any:
    return tuple(map(function, first, second)) if type(first) is tuple else function(first, second)


def _mixed(mask: Any, near: Function, usual: Function) -> Function:
    def joined(inside: Any, outside: Any) -> Any:
        places = np.where(mask.ravel(), np.cumsum(mask), mask.sum() + np.cumsum(~mask)) - 1
        return np.concatenate([inside, outside])[places].reshape(mask.shape)

    def entries(args: tuple[Any, ...], which: Any) -> list[Any]:
        return [np.broadcast_to(x, mask.shape)[which] if np.ndim(x) else x for x in args]

    return lambda *args: _by_result(joined, near(*entries(args, mask)), usual(*entries(args, ~mask)))
