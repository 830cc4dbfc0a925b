"""Comparisons, signs and roundings turn a last bit into a whole step, so they must go as in the plain call.

Arithmetic has NumPy's bits as it is. An elementary function that leads to a decision gets them from
NumPy's own loop. Sums, small powers and our stand-ins for libraries go without: they are *loose*,
as is all that follows from them. A decision on a loose value is watched, and left to the plain call
whenever it is within rounding of a tie.
"""

import collections
import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence, Sized
from typing import Any

import numpy as np

from duals._native.ir.graph import BOOL, DOUBLE, MOVES, ROUNDINGS, Graph, GraphNode
from duals._native.ir.scalars import is_native
from duals._native.lowering.primitives import COMPARISONS, Primitive, is_inexact, ufunc_of
from duals._native.lowering.ufuncs import InnerLoop, inner_loop

_STEPWISE = {*ROUNDINGS, "sign", "floor_divide"}  # exact once the decision is
_QUOTIENTS = {"floor_divide", "remainder", "fmod"}
# The operand whose side of zero counts.
_SIGNS = {"sign": 0, "signbit": 0, "heaviside": 0, "copysign": 1, "select": 2}
_BOUNDS = {"maximum", "minimum", "fmax", "fmin", "clip"}  # each entry is that of the operand which wins
_NEVER_NEGATIVE = {"square", "exp", "sqrt"}
_EXACT = {*MOVES, "amax", "cast", "absolute", "negative"}

# The relative error to allow for one loose value. Among many float32 values, more would always find a tie.
_ERROR = {DOUBLE: 2.0**-46, np.dtype(np.float32): 2.0**-21}
_DEPTH = 6  # steps through which to follow an error. Over many, its bound would outgrow the values
_FEW_PARTS = 3  # of a join, beyond which its slack is not worth a second one
_BITS = 512  # which loose steps take in turn, so that the sets of them stay small
_SMALL_PRODUCT = 4096  # terms of a matrix product that are cheap to add up twice


class Decisions:
    """`ties` are new boolean scalars in the graph, each true if some decision is too close to call."""

    def __init__(self, graph: Graph, live: Sequence[GraphNode]) -> None:
        self._graph, self._step = graph, graph.apply
        self._loose: dict[GraphNode, int] = {}  # with a bit for each of the last loose steps before it
        self._deciding: set[Any] = set()  # ufuncs, each of which is then NumPy's in all its uses
        self.ties: list[GraphNode] = []
        # A test for convergence passes through the errors of its terms, and in a long loop would always tie.
        self._depth = 0 if graph.carried else _DEPTH
        wanted = {x for node in live if node not in graph.stand_ins for x in _decided_on(node)}
        if not wanted:
            return
        bits = itertools.cycle(1 << at for at in range(_BITS))
        for _ in self._rounds(self._loose):
            for node in filter(_can_be_loose, live):
                if self._rounds_otherwise(node) or graph.carried.get(node) in self._loose:
                    self._loose[node] = next(bits)
                elif sources := [self._loose[x] for x in node.args if x in self._loose]:
                    self._loose[node] = functools.reduce(operator.or_, sources)
        for _ in self._rounds(wanted):
            for node in reversed(live):
                if node in wanted and (node not in self._loose or node.name in MOVES | _BOUNDS):
                    wanted.update([graph.carried[node]] if node in graph.carried else node.args)
                    if is_inexact(node):
                        self._deciding.add(ufunc_of(node))
        watched = (x for x in live if (x.native or _truncates(x)) and x not in graph.stand_ins)
        self.ties = list(dict.fromkeys(tie for node in watched for tie in self._ties(node)))

    def _rounds(self, found: Sized) -> Iterator[None]:
        """One pass over the graph, or as many as add to `found` for a body, whose results come round."""
        before = -1
        while len(found) > before and (before < 0 or self._graph.carried):
            before = len(found)
            yield

    def by_numpy(self, node: GraphNode) -> Primitive | None:
        """A call of NumPy's loop for `node`, if it needs one."""
        loop = _loop(node) if is_inexact(node) and ufunc_of(node) in self._deciding else None
        return loop and (lambda x, *others: x.pool.make("ufunc", x.type, x, *others, data=loop))

    def _rounds_otherwise(self, node: GraphNode) -> bool:
        if node in self._graph.stand_ins:
            return bool(node.args) and node.name not in _EXACT
        if node.name == "sum" and node.native:
            return node.args[0].size > 2 * node.size
        if not is_inexact(node):
            return False
        # The operator ** on scalars does not use the ufunc's loop.
        return _loop(node) is None or (ufunc_of(node) is np.power and not node.shape)

    def _ties(self, node: GraphNode) -> Iterator[GraphNode]:
        operands = _decided_on(node)
        if not any(x in self._loose for x in operands):
            return
        if node.name in COMPARISONS:
            gap = self._step("subtract", *operands)
            slack = self._step("add", *(self._slack_if_loose(x, self._depth) for x in operands))
            yield self._is_within(gap, self._unless_same(slack, *operands))
        elif node.name in _QUOTIENTS or node.name in ROUNDINGS or _truncates(node):
            x = self._step("divide", *operands, dtype=node.dtype) if node.name in _QUOTIENTS else operands[0]
            self._loose.setdefault(x, 0)
            shifted = self._step("subtract", x, 0.5) if node.name == "rint" else x
            gap = self._step("subtract", shifted, self._step("rint", shifted))
            yield self._is_within(gap, self._slack(x, self._depth))
        else:
            yield from (self._is_within(x, self._slack(x, self._depth)) for x in operands)

    def _is_within(self, gap: GraphNode, slack: GraphNode) -> GraphNode:
        near = self._step("less", self._step("absolute", gap), slack, dtype=BOOL)
        return self._step("greater", self._graph.count(near), 0, dtype=BOOL) if near.shape else near

    def _slack(self, node: GraphNode, depth: int) -> GraphNode:
        """How far `node` may be from the plain call's. A sum that cancels keeps the slack of its terms."""
        followed = self._followed(node, depth - 1) if depth and node.native and node in self._loose else None
        return followed or self._step("multiply", self._step("absolute", node), _ERROR.get(node.dtype, 0.0))

    def _slack_if_loose(self, node: GraphNode, depth: int) -> GraphNode:
        return self._slack(node, depth) if node in self._loose else self._graph.zeros(node.shape)

    def _followed(self, node: GraphNode, depth: int) -> GraphNode | None:
        """The slack of `node` from that of its operands, where there is a rule for it."""
        name, args, is_stand_in = node.name, node.args, self._graph.stand_ins.__contains__
        if name in ("add", "subtract"):
            slack = self._step("add", *(self._slack(x, depth) for x in args))
            return slack if name == "add" else self._unless_same(slack, *args)
        if name in ("multiply", "divide") and not is_stand_in(node):
            first, second = args if name == "divide" or args[0] in self._loose else args[::-1]
            slack = self._step(name, self._slack(first, depth), self._step("absolute", second))
            return slack if name == "multiply" else self._unless_same(slack, *args)
        if name in ("absolute", "negative"):
            return self._slack(args[0], depth)
        if name in _BOUNDS:
            slack = self._graph.zeros(node.shape)
            for x in (x for x in args if x in self._loose):
                own = self._slack(x, depth)
                distance = self._step("absolute", self._step("subtract", x, node))
                loses = self._step("greater", distance, own, dtype=BOOL)
                slack = self._step("add", slack, self._step("select", 0.0, own, loses))
            return slack
        if name in MOVES and len(args) <= _FEW_PARTS:
            moved = {"gather": 1, "select": 2}.get(name, len(args))
            return self._like(node, *(self._slack_if_loose(x, depth) for x in args[:moved]), *args[moved:])
        if name == "sum" and (args[0].size <= _SMALL_PRODUCT or not is_stand_in(args[0])):
            if args[0].name in _NEVER_NEGATIVE:  # nothing cancels, so the terms need no second look
                total = self._slack(node, 0)
            else:
                total = self._like(node, self._slack(args[0], depth))
            return self._step("multiply", total, math.sqrt(args[0].size / node.size))
        return None

    def _unless_same(self, slack: GraphNode, *pair: GraphNode) -> GraphNode:
        """Two equal values that come from one loose step are taken for one value, however it was rounded.

        So is a maximum and the entry that it picked.
        """
        if not self._loose.get(pair[0], 0) & self._loose.get(pair[1], 0):
            return slack
        return self._step("select", 0.0, slack, self._step("equal", *pair, dtype=BOOL))

    def _like(self, node: GraphNode, *operands: GraphNode) -> GraphNode:
        return self._graph.add(node.name, operands, node.shape, DOUBLE, **node.params)


def guard_poles(graph: Graph, careful: Sequence[GraphNode]) -> None:
    """A careful product shows no NaN where zero beats an infinity, which may hide a slope.

    So a guard sends the first call in which that happens to a new trace, and thus to the witness.
    """
    test = functools.partial(graph.apply, dtype=BOOL)
    found = collections.defaultdict[Any, Any](collections.deque)  # by shape, since each guard takes a sum
    for node in (x for x in careful if x.name in ("chain", "chain_matmul", "chain_convolve")):
        for x, other in (node.args, node.args[::-1]):
            if x.name != "constant" and x.dtype.kind in "fc":
                met = graph.add("isinf" if is_native(x.dtype) else np.isinf, [x], x.shape, BOOL)
                if node.name == "chain" and node.native:
                    met = test("logical_and", met, test("equal", other, 0))
                found[met.shape].append(met)
    for masks in found.values():
        while len(masks) > 1:
            masks.append(test("logical_or", masks.popleft(), masks.popleft()))
        graph.doubts.add(graph.forbid(masks[0]))


def _can_be_loose(node: GraphNode) -> bool:
    return (node.dtype is None or node.dtype.kind in "fc") and node.name not in _STEPWISE


def _decided_on(node: GraphNode) -> Sequence[GraphNode]:
    """The operands of `node` in which it has jumps."""
    if node.is_loop:
        return node.args if any(map(_decided_on, node.params["body"].live)) else ()
    if not node.native:
        is_smooth = node.name != "opaque" and (node.dtype is None or node.dtype.kind in "fc")
        return () if is_smooth else node.args
    if node.name in _SIGNS:
        x = node.args[_SIGNS[node.name]]
        return [x] if x.dtype.kind == "f" else ()
    if node.name in COMPARISONS or node.name in _STEPWISE or node.name in _QUOTIENTS:
        return node.args
    is_truth = node.dtype == BOOL and node.name not in ("isnan", "isinf", "isfinite", "part")
    return [x for x in node.args if x.dtype.kind == "f"] if is_truth else ()


def _truncates(node: GraphNode) -> bool:
    """Whether this is a call that converts floats to integers."""
    return node.name == "detach" and node.dtype.kind in "iu" and node.args[0].dtype in _ERROR


def _loop(node: GraphNode) -> InnerLoop | None:
    repeats = [x.size == 1 and at > 0 for at, x in enumerate(node.args)]
    return inner_loop(ufunc_of(node), node.dtype, repeats)
