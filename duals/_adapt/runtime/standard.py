"""Those of Python's own functions that call back, iterate, or stand for an operator.

The rest get the user's functions and objects as they are, since they only store or compare them.
"""

import bisect
import collections
import contextvars
import copy
import functools
import heapq
import itertools
import math
import operator
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from duals._adapt.arrays.lists import ListStandIn
from duals._adapt.arrays.promotable import adopt
from duals._adapt.arrays.work import current, entries, guard, resolved
from duals._adapt.runtime import attributes, calls, items
from duals._adapt.runtime.operators import HOOKS, Operand, contains, operand
from duals._adapt.runtime.outside import call_outside
from duals._adapt.runtime.protocols import PLAIN, is_float_vector, iterated, method
from duals._array.handle import SCALARS, unwrap, wrap
from duals._array.python_numbers import EXACT_INTS, as_number
from duals._array.trees.containers import ATOMS
from duals._core.tags import is_staged
from duals._core.wrapper import Function
from duals._loops.staging import forbid
from duals._rules import constant
from duals._rules.piecewise import absolute
from duals._rules.structure import where
from duals._tricks.threads import start_with

# By the identity of the original. A method of a built-in class is listed under that of the class's entry.
STAND_INS: dict[int, Function] = {id(f): hook for f, hook in HOOKS.items() if f is not reversed}
# Whatever function is given to these modules' code is given to be run.
RUNNERS = ("concurrent.futures", "multiprocessing.pool", "_thread", "asyncio", "timeit", "sched")
# These packages act on nothing outside the program, but by way of a file, which `jit` watches for.
COMPUTERS = {"builtins", "duals", "numpy", "scipy", "numba", "pandas", "math", "cmath", "random", "re"}
COMPUTERS |= {"operator", "functools", "itertools", "collections", "copy", "bisect", "heapq", "contextlib"}
COMPUTERS |= {"abc", "attr", "attrs", "dataclasses", "enum", "numbers", "types", "typing", "statistics"}
COMPUTERS |= {"decimal", "fractions", "logging", "warnings"}
# These read the entries of what they are given.
READERS = {"array", "ctypes", "_ctypes", "math", "_operator", "random", "statistics"}
READERS |= {"csv", "_csv", "json", "marshal", "pickle", "_pickle"}


def _adapted(f: Any) -> Any:
    return calls.callee(f) if callable(f) else f


def _takes(roles: str, *originals: Any) -> None:
    """A role for each argument: `f` is called, `i` iterated, `r` read, `.` data. The last one repeats."""
    steps: dict[str, Function] = {"f": _adapted, "i": iterated, "r": current, ".": lambda x: x}

    def stand_in(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        for name in kwargs.keys() & {"key", "func"}:
            kwargs[name] = _adapted(kwargs[name])
        return original(*[steps[roles[min(at, len(roles) - 1)]](x) for at, x in enumerate(args)], **kwargs)

    STAND_INS.update({id(original): functools.partial(stand_in, original) for original in originals})


_takes("i.", list, set, frozenset, any, all, enumerate, collections.deque, itertools.islice, itertools.cycle)
_takes("i.", itertools.pairwise, itertools.combinations, itertools.permutations, itertools.tee)
_takes("i", itertools.compress, heapq.merge, zip, itertools.chain, itertools.product, itertools.zip_longest)
_takes("fi", map, filter, itertools.starmap, itertools.takewhile, itertools.dropwhile, itertools.filterfalse)
_takes("fi.", functools.reduce)
_takes("if", itertools.accumulate, itertools.groupby)
_takes(".if", heapq.nsmallest, heapq.nlargest)
_takes(".i", list.extend, collections.deque.extend)
_takes(".f.", contextvars.Context.run)
_takes("f.", operator.call)
_takes("r.", bisect.bisect_left, bisect.bisect_right, bisect.insort_left, bisect.insort_right)


def _replaces(original: Any) -> Callable[[Function], Function]:
    return lambda function: STAND_INS.setdefault(id(original), function)


_replaces(getattr)(attributes.get)
_replaces(hasattr)(attributes.has)
_replaces(setattr)(attributes.put)
_replaces(delattr)(attributes.remove)
_replaces(operator.getitem)(items.item)
_replaces(operator.setitem)(items.put)
_replaces(vars(itertools.chain)["from_iterable"])(
    lambda chain, xs, /: chain.from_iterable(map(iterated, iterated(xs)))
)
STAND_INS[id(len)] = lambda *a, **k: (
    a[0].length() if a and issubclass(type(a[0]), ListStandIn) else HOOKS[len](*a, **k)
)
_replaces(tuple)(lambda *args: tuple(*map(iterated, args)))
_replaces(print)(lambda *args, **kwargs: print(*map(operand, args), **kwargs))
_replaces(threading.Thread.start)(lambda thread: start_with(thread, calls.HandedOut(thread.run)))
_replaces(pow)(lambda *a, **k: HOOKS[operator.pow](*a) if len(a) == 2 and not k else pow(*a, **k))


def _whole(otherwise: Function, rounding: Any, /, *args: Any, **kwargs: Any) -> Any:
    """In the body of a loop Python cannot have the int, and gets a stand-in for it."""
    if len(args) != 1 or kwargs or type(args[0]) not in SCALARS or not is_staged(x := unwrap(args[0])):
        return otherwise(*args, **kwargs)
    if x.dtype.kind not in "biu":
        x = rounding(x)
        forbid(~(absolute(x) < EXACT_INTS), reason="a float is too large for an exact integer")
    return as_number(wrap(constant.detach(x, dtype=np.dtype(np.int64))))


_original: Any
for _original, _rounding in ((int, constant.trunc), (round, constant.rint)):
    STAND_INS[id(_original)] = functools.partial(_whole, HOOKS[_original], _rounding)
for _original in (math.floor, math.ceil, math.trunc):
    _otherwise = functools.partial(call_outside, _original, _original)
    _replaces(_original)(functools.partial(_whole, _otherwise, getattr(constant, _original.__name__)))


@_replaces(dict.get)
def _get(table: Any, key: Any, default: Any = None, /) -> Any:
    if type(table) is dict and type(key) in SCALARS and is_staged(unwrap(key)):
        return items.item(table, key) if contains(table, key) else default
    return dict.get(table, key, default)


@_replaces(iter)
def _iter(x: Any, /, *sentinel: Any) -> Any:
    if sentinel:
        return iter(_adapted(x), *sentinel)
    start = method(x, "__iter__")
    return start() if start else iter(iterated(x))  # the user's own iterator, with its other methods


@_replaces(reversed)
def _reversed(x: Any, /) -> Any:
    return entries(x, reversed(range(len(x)))) if is_float_vector(x) else HOOKS[reversed](x)


_BEATS: dict[Function, Function] = {min: operator.lt, max: operator.gt}


def _are_staged_numbers(items: Any) -> bool:
    ours = [unwrap(x) for x in items if type(x) in SCALARS]
    is_plain = all(type(x) in SCALARS or type(x) in (int, float, np.float64, np.int64) for x in items)
    return is_plain and any(map(is_staged, ours))


def _better(beats: Function, best: Any, x: Any) -> Any:
    """With no decision in Python, each of which doubles the paths through the body of a loop."""
    chosen = wrap(where(unwrap(beats(x, best)), unwrap(x), unwrap(best)))
    return as_number(chosen) if {best.__class__, x.__class__} <= {int, float} else chosen


def _ordering(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Keys are compared by our hooks, in case they are the user's objects."""
    if len(args) == 1 and not kwargs and original in _BEATS and issubclass(type(args[0]), ListStandIn):
        return original(args[0]) if (best := args[0].reduced(original)) is None else best
    items = args[0] if len(args) == 1 and type(args[0]) in (list, tuple) else args
    if original in _BEATS and not kwargs and len(items) > 1 and _are_staged_numbers(items):
        return functools.reduce(functools.partial(_better, _BEATS[original]), items)
    if len(args) > 1 and not kwargs and PLAIN.issuperset(map(type, args)):
        return original(*args)
    key = _adapted(kwargs.get("key"))
    kwargs["key"] = Operand if key is None else lambda x: Operand(key(x))
    is_one_iterable = len(args) == 1 and original is not list.sort
    return original(*(map(iterated, args) if is_one_iterable else args), **kwargs)


for _original in (min, max, sorted, list.sort):
    _replaces(_original)(functools.partial(_ordering, _original))


def _folded(original: Function, step: Function, xs: Any, start: Any) -> Any:
    """Python's own function takes the plain items in front, which it may sum with compensation."""
    if issubclass(type(xs), ListStandIn) and (whole := xs.reduced(original)) is not None:
        return step(start, whole)
    iterator, stopped_at = iter(iterated(xs)), []

    def plain() -> Iterator[Any]:
        for x in iterator:
            if type(x) not in ATOMS:
                stopped_at.append(x)
                return
            yield x

    if type(start) in PLAIN:
        start = original(plain(), start=start)
    for x in stopped_at:
        start = step(start, x)
    for x in iterator if stopped_at or type(start) not in PLAIN else ():
        start = step(start, x)
    return start


_replaces(sum)(lambda xs, /, start=0: _folded(sum, HOOKS[operator.add], xs, start))
_replaces(math.prod)(lambda xs, /, *, start=1: _folded(math.prod, HOOKS[operator.mul], xs, start))


def getter(f: Any) -> Function:
    """For an `attrgetter`, an `itemgetter` or a `methodcaller`, whose pickles show what they hold."""
    maker, parts = f.__reduce__()[:2]
    if type(f) is operator.methodcaller:
        name, *args = maker.args + parts if type(maker) is functools.partial else parts
        return lambda x: calls.callee(attributes.get(x, name))(*args, **getattr(maker, "keywords", {}))

    def one(x: Any, part: Any) -> Any:
        if maker is operator.itemgetter:
            return items.item(x, part)
        return functools.reduce(attributes.get, part.split("."), x)

    return lambda x: one(x, parts[0]) if len(parts) == 1 else tuple(one(x, part) for part in parts)


def _as_number(x: Any, names: tuple[str, ...]) -> Any:
    for name in names if type(x) not in PLAIN else ():
        if convert := method(x, name):
            return convert()
    return x


def on_numbers(
    original: Function, substitute: Function, adapted: Function, /, *args: Any, **kwargs: Any
) -> Any:
    """`float`, `complex`, or a function of `math`, which converts the user's objects by their methods."""
    if not kwargs and ATOMS.issuperset(map(type, args)):
        return original(*args)
    if not kwargs and SCALARS.issuperset(map(type, args)):  # ours, with no array to look for
        return substitute(*args)
    if PLAIN.issuperset(map(type, args)):
        return adapted(*args, **kwargs)
    if original is math.fsum:
        return adapted(*(iter(iterated(x)) for x in args), **kwargs)
    is_complex = original is complex or original.__module__ == "cmath"
    names = ("__complex__", "__float__") if is_complex else ("__float__",)
    return adapted(*(_as_number(x, names) for x in args), **kwargs)


def copied(original: Function, x: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`copy.copy` or `copy.deepcopy`."""
    if original is copy.deepcopy:
        guard("copy.deepcopy", x := resolved(x))
    return adopt([original(current(x), *args, **kwargs)])
