"""scipy.stats: the normal distribution."""

import functools
import inspect
import math
import sys
from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import call
from duals._adapt.substitutes.faithful import faithful
from duals._array.functions.common import inexact
from duals._array.handle import as_array
from duals._core.wrapper import Function
from duals._scipy.special.composites import dispatching
from duals.errors import DerivativeLostError, DualsAttributeError

_LOG_ROOT_TAU = math.log(2 * math.pi) / 2


def _checked(scale: Any) -> Any:
    scale = inexact(scale)
    return np.where(scale > 0, scale, np.nan)


def _density(name: str, x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    scale = _checked(scale)
    z = (inexact(x) - as_array(loc)) / scale
    if name == "pdf":
        return np.exp(-z * z / 2 - _LOG_ROOT_TAU) / scale
    if name == "logpdf":
        return -z * z / 2 - _LOG_ROOT_TAU - np.log(scale)
    return dispatching("log_ndtr" if name.startswith("log") else "ndtr")(-z if name.endswith("sf") else z)


def _quantile(sign: float, q: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return as_array(loc) + _checked(scale) * dispatching("ndtri")(inexact(q)) * sign


def _moment(name: str, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    loc, scale = inexact(loc), inexact(scale)
    moment = scale * scale if name == "var" else scale if name == "std" else loc
    return np.where((scale > 0) & (loc == loc), moment, np.nan)


NORMAL: dict[str, Function] = {
    **{name: functools.partial(_density, name) for name in ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf")},
    **{name: functools.partial(_moment, name) for name in ("mean", "median", "std", "var")},
    "ppf": functools.partial(_quantile, 1.0),
    "isf": functools.partial(_quantile, -1.0),
}


@functools.cache
def _standard() -> Any:
    return sys.modules["scipy.stats"].norm()


def _frozen(frozen: Any, name: str) -> Function:
    """A method of a frozen normal distribution, ours or SciPy's."""
    general = faithful(getattr(frozen.dist, name), NORMAL[name], "everywhere")
    bound = functools.partial(inspect.signature(getattr(type(_standard()), name)).bind, frozen)
    return lambda *args, **kwargs: general(*bound(*args, **kwargs).args[1:], *frozen.args, **frozen.kwds)


class FrozenNormal:
    """``scipy.stats.norm(loc, scale)``."""

    def __init__(self, *args: Any, **kwds: Any) -> None:
        self.dist, self.args, self.kwds = sys.modules["scipy.stats"].norm, args, kwds
        (lambda loc=0, scale=1: None)(*args, **kwds)  # all that freezing checks, which takes a millisecond

    def __getattr__(self, name: str) -> Any:
        if name in NORMAL:
            return lambda *args, **kwargs: call(_frozen(self, name), args, kwargs, views=False)
        if name.startswith("_") or not hasattr(_standard(), name):
            raise DualsAttributeError(f"A frozen normal distribution has no attribute {name!r}.")
        raise DerivativeLostError(
            f"duals cannot differentiate {name} of scipy.stats.norm. Write it with NumPy, as in "
            f"loc + scale * rng.standard_normal(n), or use one of {', '.join(NORMAL)}."
        )


def substitute_for(function: Any) -> Function | None:
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    norm = getattr(sys.modules.get("scipy.stats"), "norm", None)
    if function is norm or (name == "freeze" and owner is norm):
        return FrozenNormal
    if norm is None or name not in NORMAL:
        return None
    if type(owner) is type(norm):
        return faithful(function, NORMAL[name], "everywhere")
    return _frozen(owner, name) if type(getattr(owner, "dist", None)) is type(norm) else None
