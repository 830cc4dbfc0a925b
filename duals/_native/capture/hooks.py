"""What the code of `blocks.py` calls. Each hook gives what Python would, and records where that pays."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from duals._adapt.runtime.calls import callee
from duals._adapt.runtime.operators import HOOKS
from duals._adapt.session import session
from duals._array.trees.containers import ATOMS
from duals._core.tags import running, running_trace
from duals._native.capture import branches
from duals._native.capture.loops import Broken, For, Returned, While
from duals._native.capture.recording import Site
from duals._native.capture.sequences import Deferred, made, way_of
from duals._native.capture.state import Stateful

__all__ = ["Broken", "Returned"]

Block = Callable[..., Any]


def deferred(f: Any, /, *args: Any, **kwargs: Any) -> Any:
    call = Deferred(f, *args, **kwargs)
    return call if way_of(f) else made(call)


def each(sequence: Any, block: Block, site: Sequence[Any]) -> Any:
    """How ``for item in sequence: block(item)`` has ended: None, `Broken` or `Returned`."""
    return For(session.capture, Site(*site), block, sequence).run()


def repeated(test: Block, block: Block, site: Sequence[Any]) -> Any:
    """Likewise for ``while test(): block()``."""
    return While(session.capture, Site(*site), block, test).run()


def has_returned(exit: Any) -> bool:
    return type(exit) is Returned


def returned(exit: Returned) -> Any:
    return exit.value


def joined(block: Block, dead: Sequence[str]) -> Any:
    """The result of a `block` that may make decisions. Nothing reads the variables that are then `dead`."""
    capture = session.capture
    if capture and capture.recordings and capture.recordings[-1].staging is running.tag:
        return branches.joined(capture, running.tag, block, dead)  # type: ignore[arg-type]
    return block(None)


def collected(fill: Block) -> Any:
    return fill(None, [])


class _Fold(Stateful):
    """Takes items as a list would, and keeps only their sum, their product or the best of them."""

    carried = ("value",)
    __slots__ = ("_step", "plain", "value")

    def __init__(self, step: Block, *start: Any) -> None:
        self._step = step
        self.plain: list[Any] | None = []  # the items, while Python's own function may sum them more exactly
        if start:
            (self.value,) = start

    def append(self, item: Any) -> None:
        trace = running_trace()
        if self.plain is not None and type(item) in ATOMS and not (trace and trace.is_staging):
            self.plain.append(item)
        else:
            self.plain = None
        self.value = self._step(self.value, item) if hasattr(self, "value") else item


_STARTS = {sum: (HOOKS[operator.add], 0), math.prod: (HOOKS[operator.mul], 1)}
_TAKE_ALL = (list, tuple, sorted, math.fsum, np.fromiter)


def consumed(f: Any, lazily: Block, fill: Block, /, *args: Any, **kwargs: Any) -> Any:
    """``f(generator, ...)``, where `fill` appends the generator's items to a list."""
    if f is sum or f is math.prod:
        step, start = _STARTS[f]
        fold = fill(None, _Fold(step, *(*args, *kwargs.values(), start)[:1]))
        return fold.value if fold.plain is None else callee(f)(fold.plain, *args, **kwargs)
    if (f is min or f is max) and not args and not kwargs:
        fold = fill(None, _Fold(callee(f)))
        return fold.value if hasattr(fold, "value") else f(())
    if any(f is x for x in _TAKE_ALL) and len(args) < 2 and "count" not in kwargs:
        items = collected(fill)
        return items if f is list and not args and not kwargs else callee(f)(items, *args, **kwargs)
    return callee(f)(lazily(None), *args, **kwargs)
