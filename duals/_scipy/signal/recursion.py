"""Recursive filters. Each is a convolution with its numerator, and then one operation for its denominator."""

from typing import Any

import numpy as np
import scipy.signal

from duals._array.functions.common import as_dtype, inexact
from duals._array.handle import as_array, as_value, wrap
from duals._core.forms import hollow
from duals._core.types import Value
from duals._loops.constants import unset
from duals._loops.loop import ZERO, Values, looped, row, with_row
from duals._rules.arithmetic import add_term
from duals._rules.indexing import index
from duals._rules.linalg import LinearInFirst, Tangents
from duals._rules.structure import Shapes, concatenate, converted, is_any, reshape, reshaped, swapped, total
from duals._rules.windows import chain_convolve, convolve
from duals._scipy.ndimage.windows import extended
from duals._scipy.rules import formula

_BACKWARDS = (..., slice(None, None, -1))


def _feedback(x: Value, a: Value) -> Value:
    """y[i] = x[i] − Σ a[j] y[i − 1 − j], along the last axis."""
    one = np.ones(1, a.dtype)
    return scipy.signal.lfilter(one, np.concatenate([one, a]), x)


def _feedback_back(cotangent: Value, shapes: Shapes, a: Value) -> Values:
    return [index(feedback(index(cotangent, key=_BACKWARDS), a), key=_BACKWARDS)]


def _feedback_jvp(y: Value, primals: Values, tangents: Tangents) -> Value:
    change, da = tangents
    if da is not None:
        earlier = concatenate(np.zeros((*y.shape[:-1], 1), y.dtype), y, axis=-1)
        da = reshape(da, ndim=1, shape=(1,) * (y.ndim - 1) + primals[1].shape)
        moved = index(chain_convolve(earlier, da, full=True), key=(..., slice(y.shape[-1])))
        change = add_term(change, -1.0, moved)
    return feedback(change, primals[1])


def _feedback_driver(x: Value, a: Value) -> Value:
    """A trip for each sample, of all the signals at once. It carries their latest outputs."""
    dtype, n = np.result_type(x.dtype, a.dtype), x.shape[-1]
    if dtype.char not in "fd":
        return None
    samples, column = swapped(reshaped(converted(x, dtype), (x.size // n, n))), reshaped(a, (a.size, 1))

    def trip(at: Value, outputs: Value, latest: Value) -> Values:
        y = row(samples, at) - total(column * latest, axes=(-2,))
        older = index(latest, key=(..., slice(-1), slice(None)))
        return [with_row(outputs, at, y), concatenate(reshaped(y, (1, y.size)), older, axis=-2)]

    carries = [unset(samples.shape, dtype), np.zeros((a.size, x.size // n), dtype)]
    return reshaped(swapped(looped(trip, ZERO, np.int64(n), carries)[1][0]), x.shape)


feedback: LinearInFirst = LinearInFirst(
    _feedback,
    _feedback_back,
    _feedback_jvp,
    name="lfilter",
    is_solver=True,
    form=lambda x, a: hollow(x.shape, np.result_type(x, a)),
    driver=_feedback_driver,
)


def _convolved(x: Any, coefficients: Any, size: int) -> Any:
    """The full convolution along the last axis, and zeros up to `size`."""
    y = wrap(convolve(as_value(x), as_value(coefficients), full=True))
    return extended(y, -1, 0, size - y.shape[-1], "constant")


def _filtered(b: Any, a: Any, x: Any, state: Any) -> tuple[Any, Any]:
    """The output and the last state, along the last axis. The denominator is 1 and then `a`.

    As polynomials in the delay, b x + the first state = (1, a) y + the last state, delayed by all of `x`.
    """
    n, order = x.shape[-1], max(len(b) - 1, len(a))
    fed = _convolved(x, b, n + order)
    if state is not None and order:
        fed = fed + extended(state, -1, 0, n, "constant")
    if not len(a):
        return fed[..., :n], fed[..., n:]
    y = wrap(feedback(as_value(fed[..., :n]), as_value(a)))
    if state is None:
        return y, None
    latest = y[..., -len(a) :]
    echo = _convolved(latest, a, latest.shape[-1] - 1 + order)[..., -order:]
    return y, fed[..., n:] - echo


def _in_one_dtype(*arrays: Any) -> list[Any]:
    given = [None if x is None else as_array(x) for x in arrays]
    dtype = np.result_type(*(x.dtype for x in given if x is not None))
    return [None if x is None else inexact(as_dtype(x, dtype)) for x in given]


@formula("scipy.signal.lfilter")
def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    b, a, x, zi = _in_one_dtype(b, a, x, zi)
    b, a, x = np.ravel(b), np.ravel(a), np.moveaxis(x, axis, -1)
    y, zf = _filtered(b / a[0], a[1:] / a[0], x, None if zi is None else np.moveaxis(zi, axis, -1))
    return np.moveaxis(y, -1, axis) if zi is None else (np.moveaxis(y, -1, axis), np.moveaxis(zf, -1, axis))


@formula("scipy.signal.sosfilt")
def sosfilt(sos: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    sos, x, zi = _in_one_dtype(sos, x, zi)
    sos, y, states = np.atleast_2d(sos), np.moveaxis(x, axis, -1), []
    if is_any(as_value(sos[:, 3] != 1)):  # for a guard, since SciPy has raised
        raise ValueError("sos[:, 3] should be all ones")
    for at, section in enumerate(sos):
        y, state = _filtered(
            section[:3], section[4:], y, None if zi is None else np.moveaxis(zi[at], axis, -1)
        )
        states.append(state)
    y = np.moveaxis(y, -1, axis)
    return y if zi is None else (y, np.stack([np.moveaxis(state, -1, axis) for state in states]))


@formula("scipy.signal.lfilter_zi")
def lfilter_zi(b: Any, a: Any) -> Any:
    """SciPy divides by a[0] only if that is not 1, which would hide its slope."""
    b, a = map(np.ravel, _in_one_dtype(b, a))
    while len(a) > 1 and a[0] == 0:
        a = a[1:]
    size = max(len(a), len(b))
    b, a = (extended(x / a[0], 0, 0, size - len(x), "constant") for x in (b, a))
    return np.cumsum((b - np.sum(b) / np.sum(a) * a)[:0:-1])[::-1]
