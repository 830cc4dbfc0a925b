"""What a `for` goes through, in a form that a changing index can select from."""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from duals._adapt.runtime.calls import callee
from duals._adapt.runtime.items import item
from duals._array.handle import Handle, as_value, wrap
from duals._array.python_numbers import EXACT_INTS, as_number
from duals._array.trees import flatten
from duals._core.tags import Tracer
from duals._core.types import Value
from duals._loops.loop import ENDLESS, INDEX
from duals._native.capture.lists import Listed
from duals._native.capture.sharing import Frozen, Memory, give_up, share
from duals._native.capture.templates import is_array
from duals._rules.constant import floor_divide
from duals._rules.piecewise import maximum, minimum, remainder
from duals._rules.structure import cast, where

_MOST_CHOICES = 10**7
_VIEWS: set[type] = {type(view({})) for view in (dict.keys, dict.values, dict.items)}


class Indexed(NamedTuple):
    length: Value
    at: Callable[[Value], Any]
    boxes: list[list[Any]]  # each with one thing that the items come from, which a stand-in may replace


class Deferred:
    """A call that has not been made yet."""

    def __init__(self, f: Any, /, *args: Any, **kwargs: Any) -> None:
        self.f, self.args, self.kwargs = f, args, kwargs


def made(x: Any) -> Any:
    """What Python would go through."""
    if type(x) is not Deferred:
        return x
    return (x.f if x.f is slice_of else callee(x.f))(*map(made, x.args), **x.kwargs)


def _int(value: Value) -> Any:
    return as_number(wrap(value))


def _integer(x: Any) -> Value:
    """Raises TypeError if it is none, and `made` then raises as Python does."""
    if isinstance(x, Handle) and isinstance(value := as_value(x), Tracer) and value.dtype.kind in "iu":
        if value.shape:
            raise TypeError
        return cast(value, dtype=INDEX)
    if abs(number := operator.index(x)) >= EXACT_INTS:
        raise TypeError
    return np.int64(number)


def _counted(start: Value, step: Value, length: Value) -> Indexed:
    def at(i: Value) -> Any:
        i = i if step == 1 else i * step
        return _int(i + start if isinstance(start, Tracer) or start else i)

    return Indexed(length, at, [[wrap(start)]])


def _range(first: Any, /, *others: Any) -> Indexed:
    if len(others) > 2:
        raise TypeError
    start, stop = map(_integer, (first, others[0]) if others else (0, first))
    step: Any = others[1] if others[1:] else 1
    if not (step := _integer(operator.index(step))):
        raise TypeError
    length = stop - start if step == 1 else -floor_divide(start - stop, step)
    return _counted(start, step, maximum(length, np.int64(0)))


def _count(start: Any = 0, step: Any = 1) -> Indexed:
    return _counted(_integer(start), _integer(operator.index(step)), ENDLESS)


def _together(length: Value, at: Callable[[Value], Any], parts: list[Indexed]) -> Indexed:
    return Indexed(length, at, [x for part in parts for x in part.boxes])


def _zip(first: Any, *others: Any, strict: bool = False) -> Indexed:
    parts = list(map(_indexed, (first, *others)))
    if strict and any(wrap(x.length) != wrap(parts[0].length) for x in parts):
        raise TypeError
    length = functools.reduce(minimum, (x.length for x in parts))
    return _together(length, lambda i: tuple(x.at(i) for x in parts), parts)


def _enumerate(iterable: Any, start: Any = 0) -> Indexed:
    return _zip(Deferred(itertools.count, start), iterable)


def _reversed(sequence: Any, /) -> Indexed:
    if type(sequence) is Deferred and sequence.f not in (range, slice_of):
        raise TypeError
    whole = _indexed(sequence)
    return whole._replace(at=lambda i: whole.at(whole.length - 1 - i))


def _fixed(x: Any) -> Indexed:
    """For an iterator that takes its items ahead of their trips, so that it misses a write."""
    whole = _indexed(x)
    held = [Frozen(box[0]) for box in whole.boxes if type(box[0]) in (list, Listed)]

    def at(i: Value) -> Any:
        if not all(x.holds() and any(x.thing is box[0] for box in whole.boxes) for x in held):
            give_up("it writes to the list that it goes through")
        for box in (box for box in whole.boxes if is_array(box[0])):
            share(Memory.of(box[0]), Memory(np.zeros(0)), [])
        return whole.at(i)

    return whole._replace(at=at)


def _pairwise(sequence: Any, /) -> Indexed:
    whole = _fixed(sequence)
    length = maximum(whole.length - 1, np.int64(0))
    return _together(length, lambda i: (whole.at(i), whole.at(i + 1)), [whole])


def _product(*sequences: Any, repeat: int = 1) -> Indexed:
    parts = list(map(_fixed, sequences)) * repeat
    sizes = [operator.index(wrap(x.length)) for x in parts]

    def at(i: Value) -> Any:
        strides = (math.prod(sizes[axis + 1 :]) for axis in range(len(sizes)))
        return tuple(
            x.at(remainder(floor_divide(i, s), n)) for x, s, n in zip(parts, strides, sizes, strict=True)
        )

    return _together(_integer(math.prod(sizes)), at, parts)


def _choices(f: Any, sequence: Any, r: Any = None) -> Indexed:
    whole = _fixed(sequence)
    size = operator.index(wrap(whole.length))
    if operator.index(r) < 1 or math.perm(size, r) > _MOST_CHOICES:
        raise TypeError
    rows = np.array(list(f(range(size), r)), INDEX).reshape(-1, r)
    return _together(
        np.int64(len(rows)), lambda i: tuple(whole.at(as_value(k)) for k in item(rows, _int(i))), [whole]
    )


def _ndenumerate(x: Any) -> Indexed:
    if not is_array(x) or not x.ndim:
        raise TypeError
    places, box = _ndindex(x.shape), [x]
    return Indexed(places.length, lambda i: (at := places.at(i), item(box[0], at)), [box])


def _of_a_dict(view: Any) -> Indexed:
    """Its keys, values or items, as long as those stay as they are."""
    items = list(view)
    before = flatten(items, lambda x: type(x) is not tuple and x is not items)[0]

    def at(i: Value) -> Any:
        now = list(view)
        leaves = flatten(now, lambda x: type(x) is not tuple and x is not now)[0]
        if len(leaves) != len(before) or not all(map(operator.is_, leaves, before)):
            give_up("it writes to the dict that it goes through")
        return item(items, _int(i))

    return Indexed(np.int64(len(items)), at, [[view]])


def _sliced(x: Any, start: Any, stop: Any) -> Indexed:
    """Of an array, whose slices are views."""
    whole = _indexed(x)

    def end(given: Any, usual: Value) -> Value:
        if given is None:
            return usual
        at = _integer(given)
        return where(at < 0, maximum(at + whole.length, np.int64(0)), minimum(at, whole.length))

    first, last = end(start, np.int64(0)), end(stop, whole.length)
    return Indexed(maximum(last - first, np.int64(0)), lambda i: whole.at(first + i), whole.boxes)


def slice_of(x: Any, start: Any, stop: Any) -> Any:
    return item(x, slice(start, stop))


def _ndindex(*shape: Any) -> Indexed:
    shape = shape[0] if len(shape) == 1 and type(shape[0]) is tuple else shape
    if any(size < 0 for size in shape):
        raise TypeError
    return _product(*map(range, shape))


_CALLS: dict[Any, Callable[..., Indexed]] = {range: _range, zip: _zip, enumerate: _enumerate}
_CALLS |= {reversed: _reversed, np.ndindex: _ndindex, np.ndenumerate: _ndenumerate, slice_of: _sliced}
_CALLS |= {f: functools.partial(_choices, f) for f in (itertools.combinations, itertools.permutations)}
_CALLS |= {itertools.count: _count, itertools.pairwise: _pairwise, itertools.product: _product}
# A progress bar is a side effect.
_BARS: dict[str, Callable[..., Indexed]] = {"tqdm": lambda x, *_, **__: _indexed(x)}
_BARS["trange"] = lambda *ends, **_: _range(*ends)


def way_of(f: Any) -> Callable[..., Indexed] | None:
    """How to index the result of `f`."""
    if str(getattr(f, "__module__", "")).startswith("tqdm"):
        return _BARS.get(f.__name__.partition("_")[0])
    return _CALLS.get(f) if type(f) is type or f is slice_of else None


def _indexed(x: Any) -> Indexed:
    kind = type(x)
    if kind is Deferred and (way := way_of(x.f)):
        return way(*x.args, **x.kwargs)
    if kind is dict or kind in _VIEWS:
        return _of_a_dict(x)
    if kind is range:
        return _range(x.start, x.stop, x.step)
    if kind in (list, tuple, Listed) or issubclass(kind, Handle) or kind is np.ndarray:
        box = [x]
        return Indexed(np.int64(len(x)), lambda i: item(box[0], _int(i)), [box])
    raise TypeError


def indexed(x: Any) -> Indexed | None:
    try:
        return _indexed(x)
    except TypeError:
        return None
