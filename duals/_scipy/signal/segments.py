"""Short-time transforms, which SciPy makes one segment at a time. Each of those would be many steps."""

import copy
from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import real_arrays
from duals._adapt.runtime import calls
from duals._array.functions.common import picked
from duals._array.handle import as_array
from duals._core.wrapper import Function
from duals._scipy.rules import replacement

_PADDINGS: dict[str, Any] = {"zeros": {}, "edge": {"mode": "edge"}, "even": {"mode": "reflect"}}
_PADDINGS["odd"] = {"mode": "reflect", "reflect_type": "odd"}


@replacement("scipy.signal.ShortTimeFFT.stft_detrend")
def _stft_detrend(
    original: Function,
    /,
    self: Any,
    x: Any,
    detr: Any,
    p0: Any = None,
    p1: Any = None,
    *,
    k_offset: int = 0,
    padding: str = "zeros",
    axis: int = -1,
) -> Any:
    """SciPy gets all the segments as signals of their own, each with a single segment."""
    own, transform = copy.copy(self), calls.entered(original)  # it keeps notes of the lengths that it meets
    if callable(detr) or padding not in _PADDINGS or x.shape[axis] < own.m_num:
        return transform(own, x, detr, p0, p1, k_offset=k_offset, padding=padding, axis=axis)
    x = np.moveaxis(as_array(real_arrays(x)), axis, -1)
    p0, p1 = calls.callee(own.p_range)(x.shape[-1], p0, p1)
    start = p0 * own.hop - own.m_num_mid + k_offset
    stop = start + (p1 - p0) * own.hop + own.m_num
    widths = [(0, 0)] * (x.ndim - 1) + [(max(-start, 0), max(stop - x.shape[-1], 0))]
    x = np.pad(x[..., max(start, 0) : stop], widths, **_PADDINGS[padding])
    segments = picked(x, own.hop * np.arange(p1 - p0)[:, None] + np.arange(own.m_num))
    spectra = transform(own, segments.reshape(-1, own.m_num), detr, 0, 1, k_offset=own.m_num_mid)
    return np.moveaxis(spectra.reshape(*segments.shape[:-1], -1), -1, axis % x.ndim)


@replacement("scipy.signal.ShortTimeFFT.istft")
def _istft(original: Function, /, self: Any, *args: Any, **kwargs: Any) -> Any:
    """On a copy too, since `jit` would take those notes for a change of state."""
    return calls.entered(original)(copy.copy(self), *args, **kwargs)
