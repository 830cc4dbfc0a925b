"""For each native node, one of its entries in terms of the entries of its arguments.

Following these rules from an output down to the inputs is what fuses a graph into one loop body.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from duals._core.tags import TABLE
from duals._core.types import Shape
from duals._native.ir import affine
from duals._native.ir.affine import Index, Position
from duals._native.ir.graph import GraphNode, full_key
from duals._native.ir.scalars import TYPES, Expr, Pool
from duals._native.lowering.primitives import ELEMENTARY, PRIMITIVES, Primitive, compute_dtype, primitive_for
from duals._rules.indexing import Key

# In place of an index, these ask for an argument's whole buffer: in any layout, or in C order.
WHOLE, FLAT = "whole", "flat"

Source = tuple[GraphNode, Any]
Formula = tuple[Sequence[Source], Callable[..., Expr]]  # what an entry needs, and how to combine that
Rule = Callable[[Index], Formula | None]  # None: not at this index, so the node needs a buffer

REDUCTIONS = {"sum": "add", "amax": "maximum", "amin": "minimum"}
SCANS = {"cumsum": "add", "cumprod": "multiply"}  # along the last axis
PRODUCTS = ("matmul", "chain_matmul")
_FEW_BRANCHES = 4
_IN_ORDER = 8  # NumPy adds fewer terms than this one after the other


class Rules:
    """A reduction of at most `short` terms unrolls. `special` gives a node's primitive, if not the usual."""

    def __init__(self, pool: Pool, special: Callable[[GraphNode], Primitive | None], short: int) -> None:
        self.pool, self.special, self.short = pool, special, short

    def of(self, node: GraphNode) -> Rule:
        name = "reduction" if node.name in REDUCTIONS else "scan" if node.name in SCANS else node.name
        rule: Rule = getattr(self, f"_{name}", self._elementwise)(node)
        return rule

    def _elementwise(self, node: GraphNode) -> Rule:
        name, result = node.name, TYPES[node.dtype]
        working = TYPES[compute_dtype(name, node.args, node.dtype)]
        primitive = self.special(node) or primitive_for(node)
        folds = name not in ELEMENTARY and name != "chain"  # NumPy's last bits must not mix with ours

        def combine(*operands: Expr) -> Expr:
            converted = [x.to(working) for x in operands]
            if folds and all(x.op == "const" for x in converted):
                value = TABLE[name].evaluate(*(x.data for x in converted))
                return self.pool.folded(value, result, *converted)
            return primitive(*converted)

        return _broadcasting(node, combine)

    def _cast(self, node: GraphNode) -> Rule:
        return _broadcasting(node, _converter(node))

    _broadcast = _cast

    def _select(self, node: GraphNode) -> Rule:
        convert = _converter(node)
        return _broadcasting(node, lambda a, b, condition: condition.to("i1").select(convert(a), convert(b)))

    def _transpose(self, node: GraphNode) -> Rule:
        ndim, axes = len(node.shape), node.params["axes"]
        order = [*range(ndim - len(axes)), *(axis + ndim for axis in axes)]
        back = [order.index(axis) for axis in range(ndim)]
        return lambda index: ([(node.args[0], tuple(index[at] for at in back))], _same)

    def _index(self, node: GraphNode) -> Rule:
        where = key_map(node.params["key"], node.args[0].shape)
        return lambda index: ([(node.args[0], where(index))], _same)

    def _windows(self, node: GraphNode) -> Rule:
        return lambda index: ([(node.args[0], (*index[:-2], affine.linear(index[-2:], (1, 1))))], _same)

    def _reshape(self, node: GraphNode) -> Rule:
        (x,), groups = node.args, _reshape_groups(node.args[0].shape, node.shape)

        def rule(index: Index) -> Formula:
            source: list[Position] = [0] * len(x.shape)
            for axes, own in groups:
                strides = affine.c_strides([node.shape[axis] for axis in own])
                flat = affine.linear([index[axis] for axis in own], strides)
                if len(axes) == 1:
                    source[axes[0]] = flat
                elif isinstance(flat, int):
                    for axis in reversed(axes):
                        flat, source[axis] = divmod(flat, x.shape[axis])
                else:  # a loop runs across merged axes, which is affine only in memory
                    offset = affine.linear(index, affine.c_strides(node.shape))
                    return [(x, FLAT)], lambda buffer, offset=offset: buffer.load_flat(self.pool, offset)
            return [(x, tuple(source))], _same

        return rule

    def _reduction(self, node: GraphNode) -> Rule:
        (x,), axes = node.args, reduced_axes(node)
        if math.prod(x.shape[axis] for axis in axes) > self.short:
            return lambda index: None
        combine = folder(node, is_whole=True)

        def rule(index: Index) -> Formula:
            kept = iter(p for at, p in enumerate(index) if not (node.params.get("keepdims") and at in axes))
            spans = [range(size) if axis in axes else [next(kept)] for axis, size in enumerate(x.shape)]
            return [(x, source) for source in itertools.product(*spans)], combine

        return rule

    def _scan(self, node: GraphNode) -> Rule:
        convert, join = _converter(node), PRIMITIVES[SCANS[node.name]]

        def rule(index: Index) -> Formula | None:
            last = index[-1]
            if not isinstance(last, int) or node.shape[-1] > self.short:
                return None
            sources = [(node.args[0], (*index[:-1], at)) for at in range(last + 1)]
            return sources, lambda *terms: functools.reduce(join, map(convert, terms))

        return rule

    def _either(self, node: GraphNode, branches: list[tuple[Expr, Source]], otherwise: Source) -> Formula:
        """The first branch whose condition holds."""
        branches = [branch for branch in branches if not branch[0].holds(False)]
        if branches and branches[0][0].holds(True):
            branches, otherwise = [], branches[0][1]
        convert = _converter(node)

        def combine(*values: Expr) -> Expr:
            chosen = convert(values[-1])
            for (condition, _), value in zip(branches[::-1], values[-2::-1], strict=True):
                chosen = condition.select(convert(value), chosen)
            return chosen

        return [*(source for _, source in branches), otherwise], combine

    def _concatenate(self, node: GraphNode) -> Rule:
        axis = node.params["axis"] + len(node.shape)
        spans = list(itertools.pairwise(itertools.accumulate((x.shape[axis] for x in node.args), initial=0)))

        def rule(index: Index) -> Formula | None:
            low, high = affine.bounds(index[axis])
            branches = [
                (self.pool.inside(index[axis], start, stop), (x, affine.along(index, axis, 1, -start)))
                for x, (start, stop) in zip(node.args, spans, strict=True)
                if start <= high and low < stop
            ]
            if not branches:  # out of range, so discarded
                return [], lambda: self.pool.const(0, TYPES[node.dtype])
            if len(branches) > _FEW_BRANCHES:
                return None
            return self._either(node, branches[:-1], branches[-1][1])

        return rule

    def _patch(self, node: GraphNode) -> Rule:
        base, axes = node.args[0], node.params["axes"]
        parts = dict(zip(node.params["places"], node.args[1:], strict=True))

        def rule(index: Index) -> Formula | None:
            place = tuple(index[axis] for axis in axes)
            rest = tuple(position for axis, position in enumerate(index) if axis not in axes)
            if affine.is_fixed(place):
                return [(parts[place], rest) if place in parts else (base, index)], _converter(node)
            if len(parts) > _FEW_BRANCHES:
                return None
            branches = [(self._is_at(place, spot), (part, rest)) for spot, part in parts.items()]
            return self._either(node, branches, (base, index))

        return rule

    def _is_at(self, index: Index, place: Shape) -> Expr:
        tests = (self.pool.inside(position, at, at + 1) for position, at in zip(index, place, strict=True))
        return functools.reduce(Expr.__and__, tests)

    def _update(self, node: GraphNode) -> Rule:
        base, part = node.args
        items = key_items(node.params["key"], base.shape)
        convert = _converter(node)

        def rule(index: Index) -> Formula | None:
            if 8 * part.size < base.size and not affine.is_fixed(index):
                return None
            positions, condition = iter(index), self.pool.true
            source: list[Position] = []
            for item in items:
                if item is None:
                    source.append(0)
                    continue
                span = item if isinstance(item, range) else range(item, item + 1)
                found = _place_in(span, next(positions))
                if found is None:
                    return None
                condition &= self.pool.inside(found, 0, len(span))
                source += [found] * isinstance(item, range)
            if condition.holds(False):
                return [(base, index)], _same
            written, kept = (part, tuple(source)), (base, index)
            if not node.params.get("add"):
                return self._either(node, [(condition, written)], kept)
            return [written, kept], lambda new, old: old + condition.select(convert(new), -0.0)

        return rule

    def _gather(self, node: GraphNode) -> Rule:
        (x, *indices), pool = node.args, self.pool
        if x.name == "reshape" and x.args[0].name == "input" and x.args[0].shape == x.shape:
            (x,) = x.args  # a copy in another layout would gain nothing

        def rule(index: Index) -> Formula:
            axes, lookups, outer = indexed(x, indices, node.params["trailing"], index)
            if all(array.name == "constant" and affine.is_fixed(at) for array, at in lookups):
                found = [int(array.params["value"][at]) for array, at in lookups]
                return [(x, (*outer[: axes[0]], *found, *outer[axes[-1] + 1 :]))], _same

            return [(x, WHOLE), *lookups], lambda whole, *at: whole.load(pool, outer, whole.reach(axes, at))

        return rule

    def _scatter(self, node: GraphNode) -> Rule:
        return lambda index: None

    _matmul = _chain_matmul = _scatter


def _place_in(span: range, position: Position) -> Position | None:
    """Which item of `span` is at `position`: out of range for none, and None if that is not affine."""
    split = affine.divided(affine.scaled(position, 1, -span.start), span.step)
    if split is None:
        return None
    return -1 if split[1] else split[0]


def indexed(
    x: GraphNode, indices: Sequence[GraphNode], trailing: int, index: Index
) -> tuple[range, list[Source], Index]:
    """For an entry of a gather: the indexed axes, the entries of `indices`, and its index with 0 there."""
    axes = range(len(x.shape) - trailing - len(indices), len(x.shape) - trailing)
    inner = index[axes[0] : len(index) - trailing]
    outer = (*index[: axes[0]], *(0,) * len(axes), *index[len(index) - trailing :])
    return axes, [(array, affine.aligned(inner, array.shape)) for array in indices], outer


def reduced_axes(node: GraphNode) -> list[int]:
    return [axis + len(node.args[0].shape) for axis in node.params["axes"]]


def folder(node: GraphNode, is_whole: bool) -> Callable[..., Expr]:
    """Combines some terms of a reduction: a few in NumPy's order, and more as a tree, for shorter chains."""
    convert, join = _converter(node), PRIMITIVES[REDUCTIONS[node.name]]

    def fold(*terms: Expr) -> Expr:
        if len(terms) < _IN_ORDER:
            return functools.reduce(join, map(convert, terms))
        return join(fold(*terms[: len(terms) // 2]), fold(*terms[len(terms) // 2 :]))

    # A sum starts from 0.0, so it is never -0.0.
    return (lambda *terms: fold(*terms) + 0.0) if is_whole and node.name == "sum" else fold


def key_items(key: Key, shape: Shape) -> list[int | range | None]:
    """A basic key with an int, a range or None for each item."""
    sizes = iter(shape)
    return [None if item is None else range(next(sizes))[item] for item in full_key(key, len(shape))]


def key_map(key: Key, shape: Shape) -> Callable[[Index], Index]:
    """From an index into ``x[key]`` to the index into `x`."""
    items = key_items(key, shape)

    def where(index: Index) -> Index:
        positions, source = iter(index), []
        for item in items:
            at = item if isinstance(item, int) else next(positions)
            if item is not None:
                source.append(affine.scaled(at, item.step, item.start) if isinstance(item, range) else at)
        return tuple(source)

    return where


def _same(x: Expr) -> Expr:
    return x


def _converter(node: GraphNode) -> Callable[[Expr], Expr]:
    result = TYPES[node.dtype]
    return lambda x: x.to(result)


def _broadcasting(node: GraphNode, combine: Callable[..., Expr]) -> Rule:
    shape = node.shape
    return lambda index: (
        [(x, index if x.shape == shape else affine.aligned(index, x.shape)) for x in node.args],
        combine,
    )


def _reshape_groups(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of old and new axes that hold the same entries. Unit axes are in none."""
    ends = set(np.cumprod(old).tolist()) & set(np.cumprod(new).tolist())

    def runs(shape: Shape) -> list[list[int]]:
        found: list[list[int]] = [[]]
        for axis, size in enumerate(shape):
            if size > 1:
                found[-1].append(axis)
                if math.prod(shape[: axis + 1]) in ends:
                    found.append([])
        return found[:-1]

    return list(zip(runs(old), runs(new), strict=True))
