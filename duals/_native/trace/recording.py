"""One traced call: its graph, and the form of its result."""

from collections.abc import Callable, Container
from typing import Any, NamedTuple

import numpy as np

from duals._array.handle import NUMBERS, Handle, unwrap, wrap
from duals._array.python_numbers import as_number
from duals._array.trees import Tree, flatten, unflatten
from duals._core.conventions import POLE
from duals._core.notes import Notes
from duals._core.tags import peek
from duals._native.ir.graph import GraphNode
from duals._native.misses import Untraceable
from duals._native.signature import SIMPLE, Signature, is_object, is_unique, key_types
from duals._native.trace.interpreter import Trace
from duals._native.trace.traced import TracedObject


class Computed(NamedTuple):
    """A leaf of the result that a program computes, and that the caller gets as this `type`."""

    node: GraphNode
    type: Any
    value: Any  # in the traced call

    def plain(self) -> Any:
        if self.node.dtype is None:
            return self.value
        array = np.array(self.value)
        if self.type is np.ndarray:
            return array
        return array[()] if issubclass(self.type, np.generic) else array.item()


class TracedCall(NamedTuple):
    trace: Trace
    tree: Tree | None
    leaves: list[Any]  # each `Computed`, or else an object that every call can return

    @property
    def computed(self) -> list[Computed]:
        return [leaf for leaf in self.leaves if isinstance(leaf, Computed)]

    def result(self) -> Any:
        """That of the traced call, in plain numbers."""
        return unflatten(self.tree, (x.plain() if isinstance(x, Computed) else x for x in self.leaves))


def record(
    trace: Trace, notes: Notes, f: Callable[..., Any], call: Signature, resting: Container[int]
) -> TracedCall:
    """Trace ``f(args, kwargs, values)``. Raises `Untraceable`, or whatever `f` raises."""
    with notes, trace:
        given = list(call.leaves)
        for at in call.inputs:
            x = trace.input(given[at], at in resting)
            given[at] = as_number(wrap(x)) if x.weak else wrap(x)
        arguments = unflatten(call.tree, given)
        try:
            result = f(*arguments)
        finally:
            if trace.refusal:  # also if `f` has caught it
                raise trace.refusal
        trace.guard_doubts(POLE in notes.doubts)
        if _is_changed(call, given, arguments):
            raise Untraceable("it changes one of its arguments")
        leaves, tree = flatten(result, lambda x: isinstance(x, TracedObject))
        key_types(result, tree)  # refuses a container that cannot be rebuilt
        return TracedCall(trace, tree, [_described(trace, leaf, call) for leaf in leaves])


def _is_changed(call: Signature, given: list[Any], arguments: Any) -> bool:
    leaves, tree = flatten(arguments, None, call.opens)
    if tree != call.tree or any(a is not b for a, b in zip(leaves, given, strict=True)):
        return True
    handles = ((given[at], call.leaves[at]) for at in call.inputs)
    return any(x._view and (x._view.cell.version or x.shape != leaf.shape) for x, leaf in handles)


def _described(trace: Trace, leaf: Any, call: Signature) -> Any:
    if isinstance(leaf, TracedObject):
        return Computed(leaf.node, np.ndarray, leaf.value)  # as it comes
    if not isinstance(leaf, Handle) and is_object(leaf) and any(leaf is x for x in call.leaves):
        return leaf  # which has passed through, as a function in a gradient does
    if isinstance(leaf, Handle) or type(leaf) in (np.ndarray, np.float64, float):
        value = unwrap(leaf)
        kind = leaf.__class__ if type(leaf) in NUMBERS else type(peek(value))
        return Computed(trace.node(value), kind, peek(value))
    if type(leaf) in (*SIMPLE, complex) or isinstance(leaf, np.number | np.bool_) or is_unique(leaf):
        return leaf
    raise Untraceable(f"it returns a {type(leaf).__name__}, which compiled code cannot make")
