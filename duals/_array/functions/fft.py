"""NumPy's Fourier transforms."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duals._array.boundary import as_float_input
from duals._array.dispatch import implements
from duals._array.handle import wrap
from duals._core.types import Value
from duals._core.wrapper import Function
from duals._rules import fourier
from duals._rules.indexing import index
from duals._rules.structure import along, concatenate, conjugated
from duals.errors import DualsTypeError, DualsValueError

# A transform along one axis: (values, length or None, axis counted from the end, scaling) -> values.
Step = Callable[[Value, Any, int, str], Value]


def _checked(n: Any) -> int:
    if operator.index(n) < 1:
        raise DualsValueError(f"A Fourier transform needs at least one point, not {n}.")
    return operator.index(n)


def _resized(x: Value, n: Any, axis: int) -> Value:
    """`x` cropped, or padded with zeros, to `n` entries along `axis`."""
    shape = list(x.shape)
    missing = _checked(shape[axis] if n is None else n) - shape[axis]
    if missing <= 0:
        return index(x, key=along(axis, slice(missing))) if missing else x
    shape[axis] = missing
    return concatenate(x, np.zeros(shape, x.dtype), axis=axis)


def _fft(x: Value, n: Any, axis: int, norm: str) -> Value:
    return fourier.fft(_resized(x, n, axis), axis=axis, norm=norm, inverse=False)


def _ifft(x: Value, n: Any, axis: int, norm: str) -> Value:
    return fourier.fft(_resized(x, n, axis), axis=axis, norm=norm, inverse=True)


def _rfft(x: Value, n: Any, axis: int, norm: str) -> Value:
    if x.dtype.kind == "c":
        raise DualsTypeError("This Fourier transform is for real input. Use np.fft.fft for complex input.")
    return fourier.rfft(_resized(x, n, axis), axis=axis, norm=norm)


def _irfft(x: Value, n: Any, axis: int, norm: str) -> Value:
    n = _checked(2 * (x.shape[axis] - 1) if n is None else n)
    return fourier.irfft(_resized(x, n // 2 + 1, axis), n=n, axis=axis, norm=norm)


def _hfft(x: Value, n: Any, axis: int, norm: str) -> Value:
    return _irfft(conjugated(x), n, axis, fourier.OPPOSITE[norm])


def _ihfft(x: Value, n: Any, axis: int, norm: str) -> Value:
    return conjugated(_rfft(x, n, axis, fourier.OPPOSITE[norm]))


def _applied(a: Any, steps: list[tuple[Step, Any, int]], norm: str | None) -> Any:
    if norm is not None and norm not in fourier.OPPOSITE:
        raise DualsValueError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}.")
    x = as_float_input(a)
    for step, n, axis in steps:
        x = step(x, n, normalize_axis_index(axis, x.ndim) - x.ndim, norm or "backward")
    return wrap(x)


def _along_one_axis(step: Step) -> Function:
    def transform(a: Any, n: Any = None, axis: int = -1, norm: str | None = None, out: None = None) -> Any:
        return _applied(a, [(step, n, axis)], norm)

    return transform


def _along_several_axes(last: Step, others: Step, default: Any) -> Function:
    def transform(
        a: Any, s: Any = None, axes: Any = default, norm: str | None = None, out: None = None
    ) -> Any:
        if axes is None:
            axes = range(-(a.ndim if s is None else len(s)), 0)
        lengths = [-1] * (len(axes) - 1) + [None] * (len(axes) > 0) if s is None else list(s)
        if len(lengths) != len(axes):
            raise DualsValueError(f"s={s} and axes={axes} must be equally long.")
        steps = [
            (last if at == len(axes) - 1 else others, a.shape[axis] if n == -1 else n, axis)
            for at, (n, axis) in enumerate(zip(lengths, axes, strict=True))
        ]
        # The half spectrum is the first to be made, and the last to be undone.
        return _applied(a, steps if last is _irfft else steps[::-1], norm)

    return transform


for _name, _last, _others in [
    ("fft", _fft, _fft),
    ("ifft", _ifft, _ifft),
    ("rfft", _rfft, _fft),
    ("irfft", _irfft, _ifft),
]:
    implements(getattr(np.fft, _name))(_along_one_axis(_last))
    implements(getattr(np.fft, _name + "2"))(_along_several_axes(_last, _others, (-2, -1)))
    implements(getattr(np.fft, _name + "n"))(_along_several_axes(_last, _others, None))
implements(np.fft.hfft)(_along_one_axis(_hfft))
implements(np.fft.ihfft)(_along_one_axis(_ihfft))


def _shifted(x: Any, axes: Any, sign: int) -> Any:
    axes = range(x.ndim) if axes is None else np.atleast_1d(axes).tolist()
    return np.roll(x, [sign * (x.shape[axis] // 2) for axis in axes], list(axes))


@implements(np.fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, -1)
