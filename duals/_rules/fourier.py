"""Discrete Fourier transforms along one axis. Padding and cropping are left to the composites."""

from typing import Any

import numpy as np

from duals._core.forms import in_miniature
from duals._core.operations import Linear
from duals._core.types import Shape, Value
from duals._rules.structure import Shapes, conjugate

# The scaling under which the opposite transform has the same factor.
OPPOSITE = {"backward": "forward", "forward": "backward", "ortho": "ortho"}


def _fft(x: Value, *, axis: int, norm: Value, inverse: bool) -> Value:
    return (np.fft.ifft if inverse else np.fft.fft)(x, axis=axis, norm=norm)


# The matrix of the transform is symmetric.
fft: Linear = Linear(_fft, lambda cotangent, shapes, **params: [fft(cotangent, **params)], coupling="axis")


def _multiplicity(n: int, axis: int, dtype: Value) -> Value:
    """How often each term of a half spectrum occurs in the whole one of length `n`."""
    terms = np.arange(n // 2 + 1).reshape((-1,) + (1,) * (-1 - axis))
    return np.where(2 * terms % n == 0, 1, 2).astype(np.finfo(dtype).dtype)


def _rfft(x: Value, *, axis: int, norm: Value) -> Value:
    return np.fft.rfft(x, axis=axis, norm=norm)


def _rfft_back(cotangent: Value, shapes: Shapes, *, axis: int, norm: str) -> list[Value]:
    n = shapes[0][axis]
    halved = conjugate(cotangent) / _multiplicity(n, axis, cotangent.dtype)
    return [irfft(halved, n=n, axis=axis, norm=OPPOSITE[norm])]


def _irfft(x: Value, *, n: int, axis: int, norm: Value) -> Value:
    """`x` has ``n // 2 + 1`` terms."""
    return np.fft.irfft(x, n, axis, norm)


def _irfft_back(cotangent: Value, shapes: Shapes, *, n: int, axis: int, norm: str) -> list[Value]:
    spectrum = rfft(cotangent, axis=axis, norm=OPPOSITE[norm])
    return [conjugate(spectrum) * _multiplicity(n, axis, cotangent.dtype)]


def _resized(x: Value, axis: int, size: int) -> Shape:
    return tuple(size if at == axis else old for at, old in enumerate(x.shape, -x.ndim))


def _rfft_form(x: Value, **params: Any) -> Value:
    axis = params["axis"]
    return in_miniature(_rfft, [x], params, _resized(x, axis, x.shape[axis] // 2 + 1))


def _irfft_form(x: Value, *, n: int, **params: Any) -> Value:
    return in_miniature(_irfft, [x], {"n": min(n, 2), **params}, _resized(x, params["axis"], n))


rfft: Linear = Linear(_rfft, _rfft_back, coupling="axis", form=_rfft_form)
irfft: Linear = Linear(_irfft, _irfft_back, coupling="axis", form=_irfft_form)
