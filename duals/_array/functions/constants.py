"""Functions whose results carry no derivative: indices, tests, rounding, shapes and dtypes."""

import functools
from typing import Any

import numpy as np

from duals._array.decisions import CLOSE, TIE, note_match, note_rounding, note_truth
from duals._array.dispatch import implements, on_values
from duals._array.foreign.objects import for_text
from duals._array.functions.common import hollow
from duals._array.handle import Handle, as_value, unwrap, wrap
from duals._array.trees import find_handle, map_leaves
from duals._array.views import borrow, is_scalar, layout_of, view_of
from duals._core.notes import Doubt
from duals._core.tags import give_up, pin
from duals._core.wrapper import Function
from duals._rules.constant import opaque

# `jit` knows these, and compiles them.
SEARCHES = {side: functools.partial(np.searchsorted, side=side) for side in ("left", "right")}

_function: Any
for _function in (
    *(np.argsort, np.argpartition, np.lexsort, np.digitize, np.nanargmax, np.nanargmin),
    *(np.unravel_index, np.ravel_multi_index, np.isposinf, np.isneginf, np.fix),
):
    implements(_function)(on_values(_function))


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    if sorter is not None or side not in SEARCHES or not all(map(_is_numeric, (a, v))):
        return on_values(np.searchsorted)(a, v, side, sorter)
    return wrap(opaque(as_value(a), as_value(v), function=SEARCHES[side], name="searchsorted"))


def _is_numeric(x: Any) -> bool:
    return isinstance(x, Handle | float) or (type(x) is np.ndarray and x.dtype.kind in "iuf")


def _along_axis(function: Function) -> Function:
    def composite(a: Any, axis: Any = None, out: None = None, keepdims: bool = False, **options: Any) -> Any:
        if function in (np.any, np.all):
            note_truth(unwrap(a))
        if axis is None and not keepdims and not options:  # by its own name, which jit can compile
            return wrap(opaque(unwrap(a), function=function, name=function.__name__))
        return on_values(function)(a, axis, keepdims=keepdims, **options)

    return composite


def _of_truths(function: Function) -> Function:
    def composite(a: Any, *args: Any, **kwargs: Any) -> Any:
        note_truth(unwrap(a))
        return on_values(function)(a, *args, **kwargs)

    return composite


for _function in (np.any, np.all, np.argmax, np.argmin):
    implements(_function)(_along_axis(_function))
for _function in (np.nonzero, np.flatnonzero, np.argwhere, np.count_nonzero):
    implements(_function)(_of_truths(_function))


@implements(np.round, np.around)
def around(a: Any, decimals: int = 0, out: None = None) -> Any:
    note_rounding(unwrap(a), decimals)
    return on_values(np.round)(a, decimals)


def _verdict(function: Function) -> Function:
    test = on_values(lambda *args, **kwargs: np.bool_(function(*args, **kwargs)))
    return lambda *args, **kwargs: bool(test(*args, **kwargs))


def matching(test: Function, reason: Doubt) -> Function:
    """A cache knows its last point by such a test."""

    def composite(*args: Any, **kwargs: Any) -> Any:
        found = test(*args, **kwargs)
        values = [unwrap(x) for x in (*args, *kwargs.values()) if find_handle(x) is not None]
        note_match(unwrap(found), *values, reason=reason)
        return found

    return composite


implements(np.isclose)(matching(on_values(np.isclose), CLOSE))
implements(np.allclose)(matching(_verdict(np.allclose), CLOSE))
implements(np.isin)(matching(on_values(np.isin), TIE))
implements(np.array_equiv)(matching(_verdict(np.array_equiv), TIE))
implements(np.array_equal)(matching(_verdict(np.array_equal), TIE))


def _of_imaginary_parts(function: Function) -> Function:
    return lambda x: note_truth(unwrap(np.imag(x))) or on_values(function)(x)  # type: ignore[func-returns-value]


for _function in (np.iscomplex, np.isreal):
    implements(_function)(_of_imaginary_parts(_function))


def _on_stand_ins(function: Function, stand_in: Function) -> Function:
    def composite(*args: Any, **kwargs: Any) -> Any:
        return function(*map_leaves(stand_in, args, Handle), **map_leaves(stand_in, kwargs, Handle))

    return composite


def _hollow_like(x: Any) -> Any:
    return x.dtype.type(0) if is_scalar(x) else hollow(x.shape, x.dtype)


for _function in (
    *(np.size, np.result_type, np.can_cast, np.common_type, np.iscomplexobj, np.isrealobj, np.einsum_path),
    *(np.diag_indices_from, np.tril_indices_from, np.triu_indices_from),
):
    implements(_function)(_on_stand_ins(_function, _hollow_like))

for _function in (np.array2string, np.array_str, np.array_repr):
    implements(_function)(_on_stand_ins(_function, lambda x: np.asarray(for_text(x))))
implements(np.min_scalar_type)(lambda a: np.min_scalar_type(np.asarray(pin(unwrap(a)))))

implements(np.shape)(lambda a: a.shape)
implements(np.ndim)(lambda a: a.ndim)


@implements(np.shares_memory, np.may_share_memory)
def shares_memory(a: Any, b: Any, max_work: Any = None) -> bool:
    cells = [x._view and x._view.cell for x in (a, b) if isinstance(x, Handle)]
    if len(cells) < 2 or cells[0] is None or cells[0] is not cells[1]:
        for x in (a, b):
            if isinstance(x, Handle) and not is_scalar(x):  # only the caller's arrays can tell
                give_up(borrow(x), "it asks whether two arrays share memory")
    if not all(isinstance(x, Handle) and not is_scalar(x) and layout_of(x).size for x in (a, b)):
        return False
    first, second = view_of(a), view_of(b)
    return first.cell is second.cell and bool(np.isin(first.positions(), second.positions()).any())
