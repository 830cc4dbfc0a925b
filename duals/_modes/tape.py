"""Reverse mode: record the linear map of each operation, then sweep the transposes backwards."""

import functools
import itertools
import math
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from heapq import heappop, heappush
from typing import Any, TypeGuard

import numpy as np
from numpy import float64, ndarray
from numpy.typing import NDArray

from duals._core.conventions import quiet, sealed
from duals._core.operations import Bilinear, Control, Elementwise, General, Increment, Linear, Operation
from duals._core.tags import OUTSIDE, MakeHandle, Tag, Tracer, running
from duals._core.types import DOUBLE, Operand, Operands, Params, Result, Shape, Shaped
from duals._loops.constants import is_frozen, is_unset, zeros
from duals._loops.reversal import Trips, reversed_trips
from duals._loops.schedule import disowned
from duals._rules.arithmetic import LONG, add_term, has_nan, is_all_ones
from duals._rules.structure import cast, copy, reshape, shape_of, total

_turns = itertools.count(0, -1)  # falling, so that a heap gives the newest node first
_PLAIN = frozenset((ndarray, float64))
_SMALL = 4096  # bytes up to which copying a constant is cheaper than looking for an earlier copy


class TapeNode:
    """One recorded step. It keeps what its transpose needs, and not its own value.

    `parents` has a node, or None, for each operand. `saved` has the partials of an elementwise
    step, the opposite operands of a bilinear one, or a linear one's shapes and fixed operands.
    """

    __slots__ = ("dtype", "operation", "params", "parents", "saved", "shape", "turn")

    def __init__(
        self, y: Shaped, operation: Any, parents: Sequence["TapeNode | None"], saved: Any, params: Any = None
    ) -> None:
        self.turn = next(_turns)
        self.shape: Shape = y.shape
        self.dtype = y.dtype
        self.operation = operation
        self.parents = parents
        self.saved = saved
        self.params = params


class Taped(Tracer):
    __slots__ = ("node",)
    tag: "Tape"

    def __init__(self, tag: "Tape", primal: Shaped, node: TapeNode) -> None:
        self.tag = tag
        self.primal = primal
        self.node = node


class Tape(Tag):
    """Nodes point to their parents and nothing lists them, so a dead end is freed at once."""

    keeps_loops = True

    def __init__(self, make_handle: MakeHandle) -> None:
        super().__init__(make_handle)
        self.largest = 1  # entries in the largest value, which bounds how many cotangents fit a sweep
        self.entries = 0  # in all the values together
        self._copies: weakref.WeakValueDictionary[Hashable, NDArray[Any]] | None = None

    def owns(self, value: object) -> TypeGuard[Taped]:
        return type(value) is Taped and value.tag is self

    def leaf(self, x: Shaped) -> Taped:
        return self.record(x, None, (), None)

    def record(
        self, y: Shaped, operation: Operation | None, parents: Sequence[Any], saved: Any, params: Any = None
    ) -> Taped:
        size = y.size
        self.entries += size
        if size > self.largest:
            self.largest = size
        return Taped(self, y, TapeNode(y, operation, parents, saved, params))

    def _opened(self, operands: Operands) -> tuple[list[Operand], list[TapeNode | None]]:
        """The primal and the node, or None, of each operand."""
        primals: list[Operand] = []
        parents: list[TapeNode | None] = []
        for x in operands:
            if type(x) is Taped and x.tag is self:
                primals.append(x.primal)
                parents.append(x.node)
            else:
                primals.append(x)
                parents.append(None)
        return primals, parents

    def _kept(self, x: Operand) -> Operand:
        """A constant that is safe from later writes. A matrix used in a loop is copied once."""
        if type(x) is not ndarray:
            return x
        if x.nbytes <= _SMALL:
            return x.copy("K")
        if is_frozen(x):
            return x
        if self._copies is None:
            self._copies = weakref.WeakValueDictionary()
        place = (x.ctypes.data, x.shape, x.strides, x.dtype)
        kept = self._copies.get(place)
        if kept is None or not (np.array_equal(kept, x) or np.array_equal(kept, x, equal_nan=True)):
            kept = self._copies[place] = x.copy("K")
        return kept

    def arithmetic(self, operation: Elementwise, a: Any, b: Any) -> Shaped:
        x, z, left, right = a, b, None, None
        if type(a) is Taped and a.tag is self:
            x, left = a.primal, a.node
        elif type(a) is float or type(a) is int:
            x = float64(a)
        if type(b) is Taped and b.tag is self:
            z, right = b.primal, b.node
        elif type(b) is float or type(b) is int:
            z = float64(b)
        # An operand of another tag may be a newer one.
        is_inside = (left or type(x) in _PLAIN) and (right or type(z) in _PLAIN)
        if not (is_inside and x.dtype is z.dtype is DOUBLE and self.alive) or self.hook:
            return operation(a, b)
        y = operation.of_two(x, z)
        p, q = sealed().run(_partials, operation, y, [x, z], [left, right])
        saved = self._kept(p) if p is b else p, self._kept(q) if q is a else q
        return self.record(y, operation, (left, right), saved)

    def elementwise(self, operation: Elementwise, operands: Operands, params: Params) -> Taped:
        primals, parents = self._opened(operands)
        y = operation.apply(primals)
        partials = operation.quiet().run(_partials, operation, y, primals, parents)
        for constant in operands:
            if type(constant) is ndarray:
                partials = [self._kept(p) if p is constant else p for p in partials]
        return self.record(y, operation, tuple(parents), tuple(partials))

    def linear(self, operation: Linear, operands: Operands, params: Params) -> Taped:
        x = operands[0]
        if len(operands) == 1 and type(x) is Taped:  # such as x[i]
            y = (operation.evaluate if type(x.primal) is ndarray else operation)(x.primal, **params)
            return self.record(y, operation, (x.node,), ((x.primal.shape,),), params)
        primals, parents = self._opened(operands)
        parents = parents[: operation.arity]
        saved = (tuple(map(shape_of, primals[: len(parents)])), *map(self._kept, operands[len(parents) :]))
        return self.record(operation(*primals, **params), operation, parents, saved, params)

    def bilinear(self, operation: Bilinear, operands: Operands, params: Params) -> Taped:
        (a, b), (left, right) = self._opened(operands)
        saved = (left and (b if right else self._kept(b)), right and (a if left else self._kept(a)))
        return self.record(operation(a, b, **params), operation, (left, right), saved, params)

    def general(self, operation: General, operands: Operands, params: Params) -> Result:
        primals = self.primals(operands)
        y = operation(*primals, **params)
        operation.check_kink(y, primals, params)
        # The rule is linear in its tangents, so taping it at zero records the map to transpose.
        tangents = [
            Taped(self, np.zeros(x.shape, x.dtype), x.node) if self.owns(x) else None for x in operands
        ]
        change = operation.quiet().run(operation.taped, y, primals, tangents, **params)
        if not isinstance(y, tuple):
            return self._joined(y, change)
        return tuple(part if t is None else self._joined(part, t) for part, t in zip(y, change, strict=True))

    def control(self, operation: Control, operands: Operands, params: Params) -> Any:
        """One node, which keeps only the operands. Each result is a node that hands its cotangent to it."""
        body = params["body"]
        (start, stop, *values), parents = self._opened(operands)
        params = disowned(params)  # a sweep will read the tables
        values = [
            x if parent or is_unset(x) else self._kept(x)
            for x, parent in zip(values, parents[2:], strict=True)
        ]
        end, *results = operation(start, stop, *values, **params)
        marks = body.settled([False, *(parent is not None for parent in parents[2:])], slopes=True)[1:]
        whole = TapeNode(end, operation, parents[2:], Trips(body, start, end, values, params["most"], marks))
        self.largest = max(self.largest, body.largest)
        for at, y in enumerate(results):
            if marks[at]:
                results[at] = self.record(y, operation, (whole,), at)
        return end, *results

    def _joined(self, y: Shaped, change: Shaped | None) -> Taped:
        if not self.owns(change):
            return self.leaf(y)
        return self.record(y, cast, (change.node,), ([change.shape],), {})


def _partials(operation: Elementwise, y: Shaped, primals: list[Operand], parents: list[Any]) -> list[Operand]:
    partials = parents.copy()
    for at, parent in enumerate(parents):
        if parent is not None:
            partials[at] = operation.partials[at](y, *primals)
    return partials


@functools.lru_cache(256)
def _stretched(shape: Shape, full: Shape) -> Shape:
    """The axes along which `shape` broadcasts to `full`."""
    padded = (1,) * (len(full) - len(shape)) + shape
    return tuple(axis for axis in range(-len(full), 0) if padded[axis] != full[axis])


def widest(ends: Iterable[TapeNode]) -> int:
    """The most entries, for each direction, that a sweep from `ends` holds in cotangents at once."""
    pending = set(ends)
    waiting = sorted((node.turn, node) for node in pending)
    most = held = sum(math.prod(node.shape) for node in pending)
    while waiting:
        node = heappop(waiting)[1]
        for parent in node.parents:
            if parent is not None and parent not in pending:
                pending.add(parent)
                heappush(waiting, (parent.turn, parent))
                held += math.prod(parent.shape)
        most = max(most, held)
        if node.operation is not None:
            pending.remove(node)
            held -= math.prod(node.shape)
    return most


class Sweep:
    """One backward pass. Every cotangent has the leading axes `directions`.

    With `consume`, nodes give up what they saved as the sweep passes, and cannot be swept again.
    """

    def __init__(self, directions: Shape = (), consume: bool = False) -> None:
        self.directions = directions
        self.consume = consume
        self._cotangents: dict[TapeNode, Shaped] = {}
        self.owned: set[TapeNode] = set()  # whose cotangent is a buffer that the sweep may overwrite
        self._waiting: list[tuple[int, TapeNode]] = []
        self._parts: dict[TapeNode, dict[int, Shaped]] = {}  # the cotangents of each loop's results

    def run(self, seeds: Iterable[tuple[TapeNode, Shaped]]) -> dict[TapeNode, Shaped]:
        """The cotangent of each leaf that the seeds reach."""
        return quiet().run(self._run, seeds)

    def _run(self, seeds: Iterable[tuple[TapeNode, Shaped]]) -> dict[TapeNode, Shaped]:
        visit = self.visit if running.watcher is None else running.watcher.visiting(self.visit)
        for node, cotangent in seeds:
            self._add(node, cotangent)
        waiting, cotangents, consume = self._waiting, self._cotangents, self.consume
        while waiting:
            node = heappop(waiting)[1]
            if node.operation is not None:
                visit(node, cotangents.pop(node))
                if consume:
                    node.parents, node.saved = (), None
        return cotangents

    def visit(self, node: TapeNode, cotangent: Shaped) -> None:
        """Pass the finished cotangent of `node` on to its parents."""
        operation, owned = node.operation, node in self.owned
        if owned:
            self.owned.remove(node)
        if operation.kind == "elementwise":
            for at, parent in enumerate(node.parents):
                if parent is None:
                    continue
                partial = node.saved[at]
                if parent.shape != node.shape:
                    self._add(parent, self._summed_term(partial, cotangent, parent))
                elif type(partial) is ndarray and partial.size >= LONG and is_all_ones(cotangent, partial):
                    self._add(parent, partial)
                else:
                    self._add(parent, add_term(None, partial, cotangent))
        elif operation.kind == "bilinear":
            for at, parent in enumerate(node.parents):
                if parent is not None:
                    self._add(parent, operation.transposes[at](cotangent, node.saved[at], **node.params))
        elif operation.kind == "control":
            self._visit_loop(node, cotangent)
        else:
            if operation.writes and not owned:
                cotangent = copy(cotangent)
            terms = operation.transpose(cotangent, *node.saved, **node.params)
            for at, parent in enumerate(node.parents):
                if parent is not None:
                    self._add(parent, terms[at], operation.writes and at == 0)

    def _visit_loop(self, node: TapeNode, cotangent: Shaped) -> None:
        if type(node.saved) is int:  # one of its results
            (whole,) = node.parents
            assert whole is not None
            if whole not in self._parts:
                heappush(self._waiting, (whole.turn, whole))
            self._parts.setdefault(whole, {})[node.saved] = self._cotangents[whole] = cotangent
            return
        trips, given = node.saved, self._parts.pop(node)
        # A capture's cotangent so far goes into the loop, which may then add to a few entries in place.
        lent: dict[Any, int] = {}
        for at in range(len(trips.body.outputs), len(node.parents)):
            if (parent := node.parents[at]) in self._cotangents and lent.setdefault(parent, at) == at:
                given[at] = self._cotangents[parent]
        moving = {at: trips.values[at] for at, is_marked in enumerate(trips.marks) if is_marked}
        sums = [given.get(at, self._zeros(x)) for at, x in moving.items()]
        terms = reversed_trips(trips, functools.partial(self._pulled, list(moving)), sums)
        found = dict(zip(moving, terms, strict=True))
        for parent, at in lent.items():
            self._cotangents[parent] = found.pop(at)
            self.owned.discard(parent)
        for at, term in found.items():
            if (parent := node.parents[at]) is not None:
                self._add(parent, term)

    def _pulled(
        self, moving: list[int], function: Callable[..., Any], values: list[Shaped], sums: Sequence[Shaped]
    ) -> list[Shaped]:
        """The cotangents of the `moving` values before one trip, `function`, from the `sums` after it."""
        with Tape(OUTSIDE.make_handle) as tape:
            leaves = {at: tape.leaf(values[at]) for at in moving}
            outputs = function(*(leaves.get(at, x) for at, x in enumerate(values)))
        ends = [outputs[at] if at < len(outputs) else leaves[at] for at in moving]
        seeds = [(y.node, seed) for y, seed in zip(ends, sums, strict=True) if tape.owns(y)]
        found = Sweep(self.directions).run(reversed(seeds))
        return [found.get(x.node, self._zeros(x)) for x in leaves.values()]

    def _zeros(self, like: Shaped) -> Shaped:
        return zeros(self.directions + like.shape, like.dtype)  # type: ignore[no-any-return]

    def _summed_term(self, partial: Operand, cotangent: Shaped, parent: TapeNode) -> Any:
        """``partial * cotangent`` for an operand that was broadcast, with no product of the full size."""
        if type(partial) is float:
            return add_term(None, partial, self._fitted(cotangent, parent))
        if type(partial) is type(cotangent) is ndarray and partial.size >= LONG:
            axes = _stretched(parent.shape, cotangent.shape[len(self.directions) :])
            kept = [axis for axis in range(cotangent.ndim) if axis - cotangent.ndim not in axes]
            every = list(range(cotangent.ndim))
            term = np.einsum(partial, every[len(every) - partial.ndim :], cotangent, every, kept)
            if not has_nan(term):  # otherwise zero may have met infinity
                return term.reshape(self.directions + parent.shape)
        return add_term(None, partial, cotangent)

    def _add(self, node: TapeNode, term: Shaped | Increment | None, fresh: bool = False) -> None:
        if term is None:
            return
        so_far = self._cotangents.get(node)
        if so_far is None:
            heappush(self._waiting, (node.turn, node))
        if isinstance(term, Increment):
            if so_far is None:
                so_far = np.zeros(self.directions + node.shape, node.dtype)
            elif node not in self.owned:
                so_far = copy(so_far)
            term, fresh = term.add_to(so_far), True
        else:
            if term.dtype is not node.dtype or term.shape != self.directions + node.shape:
                term, fresh = self._fitted(term, node), False
            if so_far is not None:
                term, fresh = so_far + term, False
                self.owned.discard(node)
        self._cotangents[node] = term
        if fresh:
            self.owned.add(node)

    def _fitted(self, term: Shaped, node: TapeNode) -> Shaped:
        """Undo the broadcasting and the promotion that `node` went through as an operand."""
        shape = term.shape[len(self.directions) :]
        if shape != node.shape:
            axes = _stretched(node.shape, shape)
            if axes:
                term = total(term, axes=axes)
            if term.shape[len(self.directions) :] != node.shape:
                term = reshape(term, ndim=len(shape) - len(axes), shape=node.shape)
        return term if term.dtype == node.dtype else cast(term, dtype=node.dtype)
