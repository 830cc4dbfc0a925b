"""Composites for the functions of scipy.special that are not ufuncs."""

import sys
from typing import Any

import numpy as np

from duals._array.functions.common import inexact
from duals._array.handle import as_array, unwrap, wrap
from duals._core.conventions import quiet
from duals._core.extras import require
from duals._rules.arithmetic import chain
from duals._rules.constant import detach

WRAPPERS = "scipy.special._support_alternative_backends"


def _shifted(a: Any, axis: Any, counted: Any = None) -> tuple[Any, Any, Any]:
    """A shift that keeps exp in range, ``a - shift``, and which entries lead their slice alone.

    Any shift gives the same function. The leader itself, derivative and all, makes its own term an
    exact constant, so that nothing cancels when it dwarfs the rest. In a tie a constant does as well.
    """
    level = np.real(wrap(detach(unwrap(a))))
    if counted is not None:
        level = np.where(counted, level, -np.inf)
    peak = np.max(level, axis=axis, keepdims=True) if a.size else np.sum(level, axis=axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0.0)
    leads = level == peak
    alone = (np.sum(leads, axis=axis, keepdims=True) == 1) & (a.dtype.kind != "c")
    leads = leads & alone
    shift = np.where(alone, np.sum(np.where(leads, a, 0.0), axis=axis, keepdims=True), peak)
    return shift, np.where(leads, 0.0, a - shift), leads


def _log_total(gaps: Any, leads: Any, axis: Any) -> Any:
    """log Σ exp(gaps), with the leader's 1 left out of the sum so that it absorbs nothing."""
    rest = np.sum(np.where(leads, 0.0, np.exp(gaps)), axis=axis, keepdims=True)
    return np.log1p(rest - (np.sum(leads, axis=axis, keepdims=True) == 0))


def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    return quiet().run(_logsumexp, inexact(a), axis, b, keepdims, return_sign)


def _logsumexp(a: Any, axis: Any, b: Any, keepdims: bool, return_sign: bool) -> Any:
    if b is not None:
        weights = as_array(b)
        a = np.broadcast_to(a, np.broadcast_shapes(a.shape, weights.shape))
    if not a.ndim:
        a = np.reshape(a, (1,))
    shift, gaps, leads = _shifted(a, axis, None if b is None else weights != 0)
    if b is None and not return_sign:
        results = [shift + _log_total(gaps, leads, axis)]
    else:
        # A term of weight zero counts for nothing, even if it is infinite.
        terms = np.exp(gaps) if b is None else wrap(chain(unwrap(b), unwrap(np.exp(gaps))))
        total = np.sum(terms, axis=axis, keepdims=True)
        results = [shift + np.log(abs(total)), np.sign(total)] if return_sign else [shift + np.log(total)]
    if not keepdims:
        results = [np.sum(result, axis=axis) for result in results]  # over axes of length 1
    return tuple(results) if return_sign else results[0]


def softmax(x: Any, axis: Any = None) -> Any:
    terms = np.exp(_shifted(inexact(x), axis)[1])
    total = np.sum(terms, axis=axis, keepdims=True)
    return terms / np.where(total == np.inf, np.nan, total)  # to SciPy, one infinite entry spoils them all


def log_softmax(x: Any, axis: Any = None) -> Any:
    _, gaps, leads = _shifted(inexact(x), axis)
    return gaps - quiet().run(_log_total, gaps, leads, axis)


# By their names in scipy.special.
COMPOSITES = {function.__name__: function for function in (logsumexp, softmax, log_softmax)}


def behind_wrapper(function: Any) -> Any:
    """With SCIPY_ARRAY_API=1, a function of scipy.special wraps the one that takes NumPy's arrays."""
    if getattr(function, "__globals__", {}).get("__name__") != WRAPPERS:
        return None
    return getattr(getattr(sys.modules[WRAPPERS], function.__name__, None), "__wrapped__", None)


def dispatching(name: str) -> Any:
    """The function of scipy.special with this name, in the form that takes our numbers."""
    function = getattr(require("scipy.special", "scipy", name), name)
    return behind_wrapper(function) or function
