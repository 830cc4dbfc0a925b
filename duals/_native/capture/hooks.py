"""What the code of `blocks.py` calls. Each hook records where that pays, and else does as Python does."""

import functools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from duals._adapt.runtime.calls import callee, itself
from duals._adapt.runtime.operators import HOOKS, operand
from duals._adapt.runtime.protocols import iterated
from duals._array.foreign.homes import is_users
from duals._array.handle import Handle, unwrap
from duals._array.trees.containers import ATOMS
from duals._core.session import session
from duals._core.tags import expect, is_recording, is_staged, running, running_trace
from duals._loops.staging import Mark, Staging
from duals._native.capture import branches
from duals._native.capture.loops import Broken, For, Returned, While
from duals._native.capture.recording import Site
from duals._native.capture.sequences import Deferred, made, slice_of, way_of
from duals._native.capture.sharing import give_up
from duals._native.capture.state import Stateful
from duals._native.capture.templates import is_array, is_numeric, is_open

__all__ = ["Broken", "Returned"]

Block = Callable[..., Any]


def deferred(f: Any, /, *args: Any, **kwargs: Any) -> Any:
    call = Deferred(f, *args, **kwargs)
    return call if way_of(f) else made(call)


def sliced(x: Any, start: Any, stop: Any) -> Any:
    moves = any(isinstance(end, Handle) and is_staged(unwrap(end)) for end in (start, stop))
    return Deferred(slice_of, x, start, stop) if moves and is_array(x) else slice_of(x, start, stop)


def each(sequence: Any, block: Block, site: Sequence[Any]) -> Any:
    """How ``for item in sequence: block(item)`` has ended: None, `Broken` or `Returned`."""
    if capture := session.capture:
        return For(capture, Site(*site), block, sequence).run()
    for item in iterated(made(sequence)):  # its function has outlived the trace, or runs in another thread
        if (exit := block(item)) is not None:
            return exit
    return None


def repeated(test: Block, block: Block, site: Sequence[Any]) -> Any:
    """Likewise for ``while test(): block()``."""
    if capture := session.capture:
        return While(capture, Site(*site), block, test).run()
    while operand(test(None)):
        if (exit := block(None)) is not None:
            return exit
    return None


def has_returned(exit: Any) -> bool:
    return type(exit) is Returned


def returned(exit: Returned) -> Any:
    return exit.value


def joined(block: Block, dead: Sequence[str]) -> Any:
    """The result of a `block` that may make decisions. Nothing reads the variables that are then `dead`."""
    capture = session.capture
    if capture and capture.recordings and capture.recordings[-1].staging is running.tag:
        return branches.joined(capture, running.tag, block, dead)
    return block(None)


def spoken(f: Any, call: Block) -> None:
    """A statement that calls `f`. In a recording it shows nothing, since no trip may take this path."""
    staging, module = running_trace(), getattr(f, "__module__", None)
    is_shown = f is print or str(module).lstrip("_").partition(".")[0] in ("logging", "warnings", "tqdm")
    is_shown |= any(getattr(f, "__self__", None) is x for x in (sys.stdout, sys.stderr))
    if is_shown and isinstance(staging, Staging):
        with staging.muted() as mark:
            call(None, _nothing, functools.partial(_aloud, staging, mark))
    else:
        call(None, f, lambda helper: helper)


def _aloud(staging: Staging, mark: Mark, helper: Any) -> Any:
    """A function of the user's in a message may keep what it computes."""

    def call(*args: Any, **kwargs: Any) -> Any:
        mark.joins = staging.is_muted = False
        try:
            return callee(helper)(*args, **kwargs)
        finally:
            staging.is_muted = True

    module = getattr(helper, "__module__", None) or type(getattr(helper, "__self__", helper)).__module__
    keeps = isinstance(getattr(helper, "__self__", None), list | dict | set)
    return call if is_users(module) or keeps else helper


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass


def is_same(a: Any, b: Any) -> bool:
    """``a is b``. A recorded loop passes on copies."""
    capture = session.capture
    a, b = itself(a), itself(b)
    may_be_copies = all(is_numeric(x) or isinstance(x, list) or is_open(type(x)) for x in (a, b))
    if a is not b and may_be_copies and capture and (capture.recordings or capture.places):
        give_up("it tests by `is` what may be a copy")
    return a is b


def cell_of(reader: Any) -> Any:
    """That of the one variable that `reader` reads."""
    return reader.__closure__[0]


def only(exits: list[Any]) -> Any:
    """That of a trip of a comprehension, whose condition may have skipped it."""
    return exits[0] if exits else None


def collected(fill: Block) -> Any:
    return fill(None, [])


class _Fold(Stateful):
    """Takes items as a list would, and keeps only their sum or their product."""

    carried = ("value",)
    __slots__ = ("_step", "plain", "value")

    def __init__(self, step: Block, start: Any) -> None:
        self._step, self.value = step, start
        self.plain: list[Any] | None = []  # the items, while Python's own function may sum them more exactly

    def append(self, item: Any) -> None:
        if self.plain is not None and type(item) in ATOMS and not is_recording():
            self.plain.append(item)
        else:
            self.plain = None
        self.value = self._step(self.value, item)


class _Best(Stateful):
    """Likewise for `min` or `max`."""

    carried = ("is_empty", "value")
    __slots__ = ("_better", "is_empty", "value")
    value: Any

    def __init__(self, better: Block) -> None:
        self._better, self.is_empty = better, True

    def append(self, item: Any) -> None:
        self.is_empty, self.value = False, item if self.is_empty else self._better(self.value, item)


class _Search(Stateful):
    """Likewise for `any` or `all`, which end at the first item that has the `wanted` truth value."""

    carried = ("value",)
    __slots__ = ("_wanted", "value")

    def __init__(self, wanted: bool) -> None:
        self._wanted, self.value = wanted, not wanted

    def append(self, item: Any) -> Broken | None:
        if bool(operand(item)) is not self._wanted:
            return None
        self.value = self._wanted
        return Broken()


_STARTS = {sum: (HOOKS[operator.add], 0), math.prod: (HOOKS[operator.mul], 1)}
_TAKE_ALL = (list, tuple, sorted, math.fsum, np.fromiter)


def _as_a_generator(fill: Block, *args: Any) -> Any:
    try:
        return fill(*args)
    except StopIteration as error:
        raise RuntimeError("generator raised StopIteration") from error


def consumed(f: Any, lazily: Block, fill: Block, /, *args: Any, **kwargs: Any) -> Any:
    """``f(generator, ...)``, where `fill` appends the generator's items to a list."""
    fill = functools.partial(_as_a_generator, fill)
    if f is sum or f is math.prod:
        f((), *args, **kwargs)  # for the errors
        step, start = _STARTS[f]
        fold = fill(None, _Fold(step, *(*args, *kwargs.values(), start)[:1]))
        return fold.value if fold.plain is None else callee(f)(fold.plain, *args, **kwargs)
    if (f is min or f is max) and not args and kwargs.keys() <= {"default"}:
        best = fill(None, _Best(callee(f)))
        return f((), **kwargs) if expect(unwrap(best.is_empty), False) else best.value
    if (f is any or f is all) and not args and not kwargs:
        return fill(None, _Search(f is any)).value
    if any(f is x for x in _TAKE_ALL) and len(args) < 2 and "count" not in kwargs:
        items = collected(fill)
        return items if f is list and not args and not kwargs else callee(f)(items, *args, **kwargs)
    return callee(f)(lazily(None), *args, **kwargs)
