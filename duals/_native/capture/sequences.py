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
from duals._core.tags import Tracer
from duals._core.types import Value
from duals._loops.loop import ENDLESS, INDEX
from duals._native.capture.lists import Listed
from duals._rules.constant import floor_divide
from duals._rules.piecewise import maximum, minimum, remainder
from duals._rules.structure import cast, where

_MOST_CHOICES = 10**7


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
        return cast(value, dtype=INDEX)
    if abs(number := operator.index(x)) >= EXACT_INTS:
        raise TypeError
    return np.int64(number)


def _counted(start: Value, step: Value, length: Value) -> Indexed:
    def at(i: Value) -> Any:
        i = i if step == 1 else i * step
        return _int(i + start if isinstance(start, Tracer) or start else i)

    return Indexed(length, at, [[wrap(start)]])


def _range(first: Any, second: Any = None, step: Any = 1, /) -> Indexed:
    start, stop = map(_integer, (0, first) if second is None else (first, second))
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


def _pairwise(sequence: Any, /) -> Indexed:
    whole = _indexed(sequence)
    length = maximum(whole.length - 1, np.int64(0))
    return _together(length, lambda i: (whole.at(i), whole.at(i + 1)), [whole])


def _product(*sequences: Any, repeat: int = 1) -> Indexed:
    """Python would take all the items first, so it goes only through those that cannot change."""
    if not all(type(x) is range or (type(x) is Deferred and x.f is range) for x in sequences):
        raise TypeError
    parts = list(map(_indexed, sequences)) * repeat
    sizes = [operator.index(wrap(x.length)) for x in parts]

    def at(i: Value) -> Any:
        strides = (math.prod(sizes[axis + 1 :]) for axis in range(len(sizes)))
        return tuple(
            x.at(remainder(floor_divide(i, s), n)) for x, s, n in zip(parts, strides, sizes, strict=True)
        )

    return _together(_integer(math.prod(sizes)), at, parts)


def _choices(f: Any, sequence: Any, r: Any = None) -> Indexed:
    if type(whole := made(sequence)) is not range or math.perm(len(whole), operator.index(r)) > _MOST_CHOICES:
        raise TypeError
    rows = np.array(list(f(whole, r)), INDEX).reshape(-1, r) if r else ()
    return _zip(*(column.tolist() for column in np.transpose(rows)))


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
_CALLS |= {reversed: _reversed, np.ndindex: _ndindex, slice_of: _sliced}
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
