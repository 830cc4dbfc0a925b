"""One traced call: its graph, and the form of its result."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from duals._array.handle import Handle, unwrap, wrap
from duals._core.tags import peek
from duals._native.graph import Node
from duals._native.misses import CarriesDerivative, Untraceable
from duals._native.signature import SIMPLE, Signature, is_input, key_types, signature
from duals._native.trace import Trace, TracedObject
from duals._transforms.trees import Tree, flatten, unflatten


class Computed(NamedTuple):
    """A leaf of the result that a program computes, and that the caller gets as this `type`."""

    node: Node
    type: Any


class Recording(NamedTuple):
    trace: Trace
    tree: Tree | None
    leaves: list[Any]  # each `Computed`, or else an object that every call can return

    @property
    def computed(self) -> list[Computed]:
        return [leaf for leaf in self.leaves if isinstance(leaf, Computed)]


def record(f: Callable[..., Any], call: Signature) -> Recording:
    """Raises `Untraceable`, or whatever `f` raises."""
    if call.has_objects:
        # On copies first: if `f` changes one, only the plain call may change the caller's.
        _record(f, call.with_copied_objects())
    return _record(f, call)


def _record(f: Callable[..., Any], call: Signature) -> Recording:
    with Trace() as trace:
        given = [wrap(trace.input(x)) if is_input(x) else x for x in call.leaves]
        arguments = args, kwargs = unflatten(call.tree, given)
        result = f(*args, **kwargs)
        if trace.refusal:
            raise Untraceable(trace.refusal)
        if trace.doubt:  # outside any transform, which would have compared it with a plain call
            raise Untraceable(f"it might give another result when compiled. {trace.doubt.rstrip('.')}")
        if _is_changed(call, given, arguments):
            raise Untraceable("it changes one of its arguments")
        key_types(result)  # refuses a container that cannot be rebuilt
        leaves, tree = flatten(result, lambda x: isinstance(x, TracedObject))
        return Recording(trace, tree, [_described(trace, leaf) for leaf in leaves])


def _is_changed(call: Signature, given: list[Any], arguments: Any) -> bool:
    leaves, tree = flatten(arguments, None)
    if tree != call.tree or any(a is not b for a, b in zip(leaves, given, strict=True)):
        return True
    if any(isinstance(x, Handle) and x._view and x._view.cell.version for x in given):
        return True
    try:
        return bool(signature(*unflatten(call.tree, call.leaves)).key != call.key)
    except CarriesDerivative:  # an object has kept a traced number
        return True


def _described(trace: Trace, leaf: Any) -> Any:
    if isinstance(leaf, TracedObject):
        return Computed(leaf.node, np.ndarray)  # as it comes
    if isinstance(leaf, Handle) or type(leaf) in (np.ndarray, np.float64, float):
        value = unwrap(leaf)
        node = trace.node(value)
        return Computed(node, node.python_type if node.weak else type(peek(value)))
    if type(leaf) in (*SIMPLE, complex) or isinstance(leaf, np.number | np.bool_):
        return leaf
    raise Untraceable(f"it returns a {type(leaf).__name__}, which compiled code cannot make")
