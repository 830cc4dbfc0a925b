"""Reductions that skip NaN. Each selects before it computes, so a NaN never meets a derivative."""

import warnings
from typing import Any

import numpy as np

from duals._array.dispatch import implements
from duals._array.functions import reductions, statistics
from duals._array.handle import as_array, as_value, wrap
from duals._core.wrapper import Function
from duals._rules.constant import isnan


def _is_missing(a: Any) -> Any:
    """Unlike `np.isnan`, this leaves no doubt: here a NaN is a gap in the data."""
    return wrap(isnan(as_value(a)))


def _with_neutral(composite: Function, neutral: int) -> Function:
    def skipping(a: Any, axis: Any = None, dtype: Any = None, out: None = None, *args: Any, **kw: Any) -> Any:
        a = as_array(a)
        return composite(np.where(_is_missing(a), a.dtype.type(neutral), a), axis, dtype, None, *args, **kw)

    return skipping


implements(np.nansum)(_with_neutral(reductions.total, 0))
implements(np.nanprod)(_with_neutral(reductions.prod, 1))
implements(np.nancumsum)(_with_neutral(reductions.cumsum, 0))
implements(np.nancumprod)(_with_neutral(reductions.cumprod, 1))


def _masked(composite: Function) -> Function:
    def skipping(a: Any, axis: Any = None, dtype: Any = None, out: None = None, *args: Any, **kw: Any) -> Any:
        a = as_array(a)
        used = ~_is_missing(a) & as_array(kw.pop("where", True))
        with np.errstate(invalid="ignore", divide="ignore"):
            result = composite(a, axis, dtype, None, *args, where=used, **kw)
        if not np.all(np.any(used, axis)):
            warnings.warn("A slice has no entries but NaN", RuntimeWarning, stacklevel=4)
        return result

    return skipping


def _spread(composite: Function) -> Function:
    def skipping(
        a: Any, axis: Any, dtype: Any, out: None, ddof: float = 0, keepdims: Any = False, **kw: Any
    ) -> Any:
        result = composite(a, axis, dtype, out, ddof, keepdims, **kw)
        lost = ddof or kw.get("correction")
        if not lost:
            return result
        return np.where(np.sum(kw["where"], axis, keepdims=keepdims) <= lost, np.nan, result)

    return skipping


implements(np.nanmean)(_masked(statistics.mean))
implements(np.nanvar)(_masked(_spread(statistics.var)))
implements(np.nanstd)(_masked(_spread(statistics.std)))


def _extreme(composite: Function, loser: float) -> Function:
    def skipping(
        a: Any,
        axis: Any = None,
        out: None = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        a = as_array(a)
        if a.dtype.kind not in "fc":
            return composite(a, axis, None, keepdims, initial, where)
        missing = _is_missing(a)
        last = complex(loser, loser) if a.dtype.kind == "c" else loser  # the imaginary part breaks a tie
        result = composite(np.where(missing, last, a), axis, None, keepdims, initial, where)
        if initial is not None:
            return result
        return np.where(np.all(missing, axis, keepdims=keepdims), np.nan, result)

    return skipping


nanmax = implements(np.nanmax)(_extreme(reductions.amax, -np.inf))
nanmin = implements(np.nanmin)(_extreme(reductions.amin, np.inf))
