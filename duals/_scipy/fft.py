"""Rules for scipy.fft and scipy.fftpack, whose transforms all end in six compiled routines."""

import functools
from typing import Any

import numpy as np
import scipy.fft

from duals._adapt.arrays.promotable import call
from duals._adapt.runtime import calls, items, libraries
from duals._adapt.substitutes.faithful import faithful
from duals._array.functions.common import conjugated
from duals._array.handle import as_value, wrap
from duals._core.forms import hollow
from duals._core.operations import Linear
from duals._core.types import Value
from duals._core.wrapper import Function
from duals._rules.structure import Shapes
from duals._scipy.rules import loaded, replacement

_FOURIER = [f"{i}{kind}fft{n}" for i in ("", "i") for kind in ("", "r", "h") for n in ("", "2", "n")]
_REAL = [f"{i}{kind}{n}" for i in ("", "i") for kind in ("dct", "dst") for n in ("", "n")]
_BACKENDS = dict.fromkeys(_FOURIER, "_basic_backend") | dict.fromkeys(_REAL, "_realtransforms_backend")
_BACKENDS |= dict.fromkeys(("fht", "ifht"), "_fftlog_backend")
_NORMS: Any = ("backward", "ortho", "forward")  # of a forward transform, by the power of √n that divides it


@replacement(*(f"scipy.fft.{name}" for name in _BACKENDS))
def _by_scipys_backend(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """The public function is a compiled dispatcher, with Python behind it."""
    if (backend := loaded(f"scipy.fft.{_BACKENDS[original.__name__]}.{original.__name__}")) is None:
        raise libraries.refusal(original)
    return calls.callee(backend)(*args, **kwargs)


def _routine(name: str, formula: Function, out_at: int) -> None:
    """`formula` takes the arguments of that routine but for `out` and the number of threads."""

    def alone(*args: Any) -> Any:
        return formula(*args[:out_at], *args[out_at + 2 :])

    @replacement(f"scipy.fft._pocketfft.pypocketfft.{name}", f"scipy.fft._duccfft.pyduccfft.{name}")
    def rule(original: Function, /, *args: Any) -> Any:
        out = args[out_at]
        transform = faithful(original, alone, "everywhere")
        result = call(transform, (*args[:out_at], None, *args[out_at + 1 :]), {})
        if out is not None and out is not args[0]:  # which SciPy may overwrite, and need not
            items.put(out, ..., result)
        return result


def _c2c(x: Any, axes: Any, forward: bool, power: int) -> Any:
    for axis in axes:
        x = (
            np.fft.fft(x, None, axis, _NORMS[power])
            if forward
            else np.fft.ifft(x, None, axis, _NORMS[~power])
        )
    return x


def _r2c(x: Any, axes: Any, forward: bool, power: int) -> Any:
    y = _c2c(np.fft.rfft(x, None, axes[-1], _NORMS[power]), axes[:-1], True, power)
    return y if forward else conjugated(y)


def _c2r(x: Any, axes: Any, n: int, forward: bool, power: int) -> Any:
    y = _c2c(conjugated(x) if forward else x, axes[:-1], False, power)
    return np.fft.irfft(y, n, axes[-1], _NORMS[~power])


def _packed(x: Any, axes: Any, _: bool, forward: bool, power: int) -> Any:
    """FFTPACK keeps a half spectrum as its first term, and then real and imaginary parts in turn."""
    x = np.moveaxis(x, axes[0], -1)
    n, zero = x.shape[-1], np.zeros((*x.shape[:-1], 1), x.dtype)
    if forward:
        z = _r2c(x, [-1], True, power)
        parts = np.stack([z.real, z.imag], -1).reshape(*x.shape[:-1], -1)
        y = np.concatenate([parts[..., :1], parts[..., 2 : n + 1]], -1)
    else:
        parts = np.concatenate([x[..., :1], zero, x[..., 1:], *[zero] * (1 - n % 2)], -1)
        y = _c2r(parts[..., ::2] + 1j * parts[..., 1::2], [-1], n, False, power)
    return np.moveaxis(y, -1, axes[0])


# By kind and type, the entries of the input that count half. In the transposed type they are of the output.
_HALVED = {("dct", 1): [0, -1], ("dct", 3): [0], ("dst", 3): [-1]}
_TRANSPOSED = {1: 1, 2: 3, 3: 2, 4: 4}


def _trigonometric(x: Value, *, kind: str, type: int, axis: int, norm: str, ortho: bool) -> Value:
    return getattr(scipy.fft, kind)(x, type, axis=axis, norm=norm, orthogonalize=ortho)


def _trigonometric_back(cotangent: Value, shapes: Shapes, **params: Any) -> list[Value]:
    """The orthogonal matrices of two types are transposes. Any other is that, with its ends scaled."""
    kind, own, axis = params["kind"], params["type"], params["axis"]

    def weights(type: int) -> Value:
        found = np.ones((cotangent.shape[axis],) + (1,) * (-1 - axis), cotangent.dtype)
        found[_HALVED.get((kind, type), [])] = 1 if params["ortho"] else 0.5
        return found

    other = _TRANSPOSED[own]
    return [trigonometric(cotangent / weights(other), **params | {"type": other}) * weights(own)]


trigonometric: Linear = Linear(
    _trigonometric, _trigonometric_back, coupling="axis", form=lambda x, **_: hollow(x.shape, x.dtype)
)


def _real_to_real(kind: str, x: Any, type: int, axes: Any, power: int, ortho: bool | None = None) -> Any:
    y, ortho = as_value(x), power == 1 if ortho is None else bool(ortho)
    for axis in axes:
        axis = axis % y.ndim - y.ndim
        y = trigonometric(y, kind=kind, type=int(type), axis=axis, norm=_NORMS[power], ortho=ortho)
    return wrap(y)


_routine("c2c", _c2c, 4)
_routine("r2c", _r2c, 4)
_routine("c2r", _c2r, 5)
_routine("r2r_fftpack", _packed, 5)
_routine("dct", functools.partial(_real_to_real, "dct"), 4)
_routine("dst", functools.partial(_real_to_real, "dst"), 4)
