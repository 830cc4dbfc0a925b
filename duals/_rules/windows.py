"""Operations that slide one axis along another: diagonals, windows and convolution."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from duals._core.forms import hollow, view_form
from duals._core.operations import Bilinear, Increment, Linear
from duals._core.types import Value
from duals._rules.arithmetic import chain, has_nan
from duals._rules.indexing import index, scatter, update
from duals._rules.structure import Shapes


def _diagonal(x: Value) -> Value:
    """A view of the main diagonal of the last two axes."""
    return x.diagonal(0, -2, -1)


def _diagonal_back(cotangent: Value, shapes: Shapes) -> list[Increment]:
    at = np.arange(cotangent.shape[-1])
    return [Increment(lambda buffer: scatter(buffer, cotangent, at, at, trailing=0, add=True))]


def _windows(x: Value, *, size: int) -> Value:
    """A view of every run of `size` entries along the last axis."""
    return sliding_window_view(x, size, -1)


def _windows_back(cotangent: Value, shapes: Shapes, *, size: int) -> list[Increment]:
    count = cotangent.shape[-2]

    def add_to(buffer: Value) -> Value:
        for at in range(min(count, size)):
            part = index(cotangent, key=(..., at, slice(None)) if count < size else (..., slice(None), at))
            buffer = update(buffer, part, key=(..., slice(at, at + max(count, size))), add=True)
        return buffer

    return [Increment(add_to)]


diagonal = Linear(_diagonal, _diagonal_back, coupling="move", form=view_form(_diagonal))
windows = Linear(_windows, _windows_back, coupling="move", form=view_form(_windows))


def _form(a: Value, b: Value, full: bool) -> Value:
    size = a.shape[-1] + (b.shape[-1] - 1) * (1 if full else -1)
    return hollow((*np.broadcast_shapes(a.shape[:-1], b.shape[:-1]), size), np.result_type(a, b))


def _term_by_term(a: Value, b: Value, full: bool, multiply: Any) -> Value:
    result = np.zeros_like(_form(a, b, full), order="C")
    for at in range(b.shape[-1]):
        if full:
            result[..., at : at + a.shape[-1]] += multiply(a, b[..., at, None])
        else:
            result += multiply(a[..., at : at + result.shape[-1]], b[..., at, None])
    return result


def _convolve(a: Value, b: Value, *, full: bool) -> Value:
    """Along the last axis: the `full` convolution, or else its transpose, y[i] = Σ a[i + j] b[j]."""
    result = np.zeros_like(_form(a, b, full), order="C")
    rows = result.shape[:-1]
    if result.size > b.shape[-1] * result.shape[-1]:  # more rows than terms
        return _term_by_term(a, b, full, np.multiply)
    a, b = (np.broadcast_to(x, rows + x.shape[-1:]) for x in (a, b))
    for row in np.ndindex(rows):
        result[row] = np.convolve(a[row], b[row]) if full else np.convolve(a[row], b[row][::-1], "valid")
    return result


def _chain_convolve(a: Value, b: Value, *, full: bool) -> Value:
    """The convolution in which, term by term, an exact zero beats inf and NaN."""
    result = _convolve(a, b, full=full)
    return _term_by_term(a, b, full, chain) if has_nan(result) else result


def _signal_back(cotangent: Value, b: Value, *, full: bool) -> Value:
    return chain_convolve(cotangent, b, full=not full)


def _kernel_back(cotangent: Value, a: Value, *, full: bool) -> Value:
    return chain_convolve(cotangent, a, full=False) if full else chain_convolve(a, cotangent, full=False)


chain_convolve = Bilinear(_chain_convolve, _signal_back, _kernel_back, coupling="convolution", form=_form)
convolve = Bilinear(
    _convolve, _signal_back, _kernel_back, chained=chain_convolve, coupling="convolution", form=_form
)
