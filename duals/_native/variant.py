"""One specialisation of a compiled function: a traced call, its program, and the shape of its result."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from duals._array.handle import Handle, unwrap, wrap
from duals._core.conventions import quiet
from duals._core.tags import peek
from duals._native import runtime
from duals._native.graph import Node
from duals._native.program import Program
from duals._native.runtime import Item
from duals._native.signature import SIMPLE, Signature, is_input, signature
from duals._native.trace import Trace, TracedObject, Untraceable
from duals._transforms.trees import flatten, unflatten


class Variant:
    """Raises `Untraceable`, or whatever `f` raises."""

    def __init__(self, f: Callable[..., Any], call: Signature, careful: bool) -> None:
        start = time.perf_counter()
        self.careful, self.needs_care = careful, False
        self._makers: list[Any] = []  # the type of each computed leaf of the result
        trace, nodes = self._trace(f, call)
        self.program = Program(trace.graph, nodes, careful)
        self.entry: Callable[..., Any] | None = None
        self.pins_floats = trace.pins_floats
        self.seconds = time.perf_counter() - start

    def __call__(self, inputs: list[Any]) -> Any:
        """Raises `Miss` if this variant does not hold."""
        arrays = quiet().run(self.program.run, *inputs)
        values = (x if maker is np.ndarray else x[()] if issubclass(maker, np.generic) else maker(x)
                  for maker, x in zip(self._makers, arrays, strict=True))  # fmt: skip
        return unflatten(self._tree, (next(values) if leaf is _COMPUTED else leaf for leaf in self._leaves))

    def _trace(self, f: Callable[..., Any], call: Signature) -> tuple[Trace, list[Node]]:
        with Trace() as trace:
            given = [wrap(trace.input(_plain(x))) if is_input(x) else x for x in call.leaves]
            args, kwargs = unflatten(call.tree, given)
            result = f(*args, **kwargs)
            if trace.refusal:
                raise Untraceable(trace.refusal)
            after, tree = flatten((args, kwargs), None)
            same = tree == call.tree and all(a is b for a, b in zip(after, given, strict=True))
            written = any(isinstance(x, Handle) and x._view and x._view.cell.version for x in given)
            if written or not same or signature(*unflatten(call.tree, call.leaves)).key != call.key:
                raise Untraceable("it changes one of its arguments")
            leaves, self._tree = flatten(result, lambda x: isinstance(x, TracedObject))
            self._leaves = [leaf if _is_fixed(leaf) else _COMPUTED for leaf in leaves]
            return trace, [self._result(trace, leaf) for leaf in leaves if not _is_fixed(leaf)]

    def _result(self, trace: Trace, leaf: Any) -> Node:
        if isinstance(leaf, TracedObject):
            self._makers.append(np.ndarray)  # as it comes
            return leaf.node
        if not isinstance(leaf, Handle) and type(leaf) not in (np.ndarray, np.float64, float):
            raise Untraceable(f"it returns a {type(leaf).__name__}, which compiled code cannot make")
        value = unwrap(leaf)
        node = trace.node(value)
        self._makers.append(float if node.weak else np.ndarray if node.shape else type(peek(value)))
        return node

    def make_entry(self, args: tuple[Any, ...], otherwise: Callable[..., Any]) -> None:
        """Let one builtin do the whole of a call like ``f(*args)``, if it is simple enough."""
        items = [_item(arg) for arg in args]
        is_flat = self._tree is None or (self._tree.kind is tuple and not any(self._tree.children))
        is_computed = self._leaves and all(leaf is _COMPUTED for leaf in self._leaves)
        makers_fit = all(maker in (np.ndarray, np.float64, float) for maker in self._makers)
        if self.program.is_direct and is_flat and is_computed and makers_fit and None not in items:
            self.entry = self.program.direct(items, self._makers, self._tree is not None, otherwise)  # type: ignore[arg-type]


_COMPUTED = object()


def _plain(x: Any) -> Any:
    return np.asarray(x) if isinstance(x, np.memmap) else x


def _is_fixed(leaf: Any) -> bool:
    """Whether every call can return this very object."""
    if isinstance(leaf, Handle) or type(leaf) in (np.float64, float):
        return False
    return type(leaf) in (*SIMPLE, complex) or isinstance(leaf, np.number | np.bool_)


def _item(arg: Any) -> Item | None:
    if type(arg) in (float, np.float64):
        return Item(runtime.FLOAT, 0, type(arg))
    if type(arg) in SIMPLE:
        return Item(runtime.FIXED, 0, type(arg), arg)
    if (
        type(arg) is np.ndarray
        and is_input(arg)
        and arg.flags.c_contiguous
        and len(code := arg.data.format) == 1
    ):
        return Item(runtime.ARRAY, 0, np.ndarray, None, arg.nbytes, code, arg.shape)
    return None
