"""NumPy's index expressions, reduced to the forms that the indexing operations take."""

from typing import Any, NamedTuple

import numpy as np

from duals._array.handle import Handle, as_value
from duals._array.offsets import Span, Window
from duals._core.tags import Tracer, is_active, is_staged, look, pin
from duals._core.types import Shape, Value
from duals._rules.constant import opaque
from duals._rules.indexing import Key, gather, index
from duals._rules.structure import reshaped, transpose
from duals.errors import DualsIndexError

_ALL = slice(None)
_ENDS = frozenset((int, type(None)))


class Selection(NamedTuple):
    """A basic key, then index arrays on some axes of its result."""

    basic: Key
    arrays: tuple[Value, ...] = ()
    axes: Shape = ()
    adjacent: bool = True  # otherwise NumPy puts the axes of the index arrays first
    window: Window | None = None  # in place of all that, in the body of a loop

    @property
    def is_entry(self) -> bool:
        return not self.arrays and not self.window and all(type(item) is int for item in self.basic[1:])

    @property
    def is_direct(self) -> bool:
        """Whether one gather or scatter does it all."""
        return self.adjacent and all(item == _ALL for item in self.basic[1:])

    def take(self, x: Value) -> Value:
        if not self.arrays:
            return index(x, key=self.basic)
        if any(item != _ALL for item in self.basic[1:]):
            x = index(x, key=self.basic)
        start = self.axes[0]
        if self.adjacent and not start:
            return gather(x, *self.arrays, trailing=x.ndim - len(self.axes))
        # NumPy's result has the indexed axes slowest in memory, which decides if a later reshape is a view.
        order = (*self.axes, *(axis for axis in range(x.ndim) if axis not in self.axes))
        trailing = x.ndim - len(self.axes)
        x = gather(transpose(x, axes=tuple(axis - x.ndim for axis in order)), *self.arrays, trailing=trailing)
        if not self.adjacent:
            return x
        back = (*range(-trailing, start - trailing), *range(-x.ndim, -trailing), *range(start - trailing, 0))
        return transpose(x, axes=back)


def parse(key: Any, shape: Shape) -> Selection:
    if shape and type(key) in (int, slice) and type(first := _item(key)) is not Span:
        return Selection((..., first) + (_ALL,) * (len(shape) - 1))
    items = [_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    spare = len(shape) - sum(map(_axes_used, items))
    ellipses = sum(item is ... for item in items)
    if spare < 0:
        raise DualsIndexError(f"Too many indices for an array of shape {shape}.")
    if ellipses > 1:
        raise DualsIndexError("An index can have only one ellipsis.")
    if not ellipses:
        items.append(...)
    arrays = [item for item in items if _is_array(item)]
    is_basic = not any(array.ndim or array.dtype == bool for array in arrays)
    if is_basic and (not arrays or spare or any(x is None or type(x) in (slice, Span) for x in items)):
        if arrays:  # a traced integer that selects a view, as in A[np.argmax(v)], must be known
            items = [int(pin(x)) if _is_array(x) and not is_staged(x) else x for x in items]
        at = next(at for at, item in enumerate(items) if item is ...)
        items[at : at + 1] = (_ALL,) * spare
        if Span in map(type, items) or (arrays and any(map(is_staged, items))):
            return Selection((), window=Window(key, items, shape))
        return Selection((..., *items))
    return _advanced([item.fixed() if type(item) is Span else item for item in items], spare, shape)


def _advanced(items: list[Any], spare: int, shape: Shape) -> Selection:
    basic: list[Any] = []
    arrays: list[Value] = []
    axes: list[int] = []
    places: list[int] = []
    for place, item in enumerate(items):
        if item is ...:
            basic += [_ALL] * spare
        elif item is None or type(item) is slice:
            basic.append(item)
        else:
            found, entry = [np.intp(item) if type(item) is int else item], _ALL
            if found[0].dtype == bool:
                axis = sum(earlier is not None for earlier in basic)
                if item.shape != shape[axis : axis + item.ndim]:
                    raise DualsIndexError(
                        f"A mask of shape {item.shape} does not fit axis {axis} of {shape}."
                    )
                found = list(opaque(item, function=_nonzero, name="nonzero"))
                entry = _ALL if item.ndim else None  # type: ignore[assignment]
            places.append(place)
            axes += range(len(basic), len(basic) + len(found))
            arrays += found
            basic += [entry] * len(found)
    return Selection((..., *basic), tuple(arrays), tuple(axes), places[-1] - places[0] == len(places) - 1)


def common_truth(mask: Value) -> bool | None:
    """That of all its entries, if they agree. Such a mask needs no indices, and under `jit` only a guard."""
    if is_staged(mask):
        return bool(pin(reshaped(mask, ()))) if mask.size == 1 else None
    if (count := np.count_nonzero(look(mask))) not in (0, mask.size) or not mask.size:
        return None
    test = np.all if count else np.any  # the very step that the caller may have taken already
    pin(opaque(mask, function=test, name=test.__name__))
    return bool(count)


def _nonzero(mask: Value) -> Value:
    return np.atleast_1d(mask).nonzero()


def _is_array(item: Any) -> bool:
    return isinstance(item, np.ndarray | np.generic | Tracer)


def _axes_used(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return item.ndim if _is_array(item) and item.dtype == bool else 1


def is_fixed(span: slice) -> bool:
    """Whether its ends are Python's own."""
    return type(span.start) in _ENDS and type(span.stop) in _ENDS and type(span.step) in _ENDS


def _item(item: Any) -> Any:
    """An int, a slice of ints, None, an Ellipsis, or an array of ints or bools."""
    if item is None or item is ... or type(item) is int:
        return item
    if type(item) is slice:
        if is_fixed(item):
            return item
        ends = (item.start, item.stop, item.step)
        moves = any(
            is_staged(x := as_value(end)) and x.dtype.kind in "iu" for end in ends if isinstance(end, Handle)
        )
        return Span(item) if moves else Span(item).fixed()
    if isinstance(item, str):
        raise DualsIndexError(
            f"f gets an array, which has no label {item!r}. To keep labels, pass a dict: series.to_dict()."
        )
    value = as_value(item)
    if not value.size and not isinstance(item, np.ndarray | Handle):
        return value.astype(np.intp)  # an empty list
    if value.dtype.kind not in "biu" or is_active(value):
        raise DualsIndexError(f"An index must be an integer, a slice or a mask, not {value.dtype}.")
    return value if value.ndim or value.dtype == bool or isinstance(value, Tracer) else int(value)
