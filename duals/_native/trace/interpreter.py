"""The tracing interpreter: it runs each operation on real values, and records it in a graph."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from duals._array.handle import unwrap, wrap
from duals._array.tracked import make_handle
from duals._core.conventions import error_state, errors_matter, quiet
from duals._core.operations import PYTHON_NUMBERS, Operation
from duals._core.tags import TABLE, Tag, Tracer, peek, pin
from duals._core.types import Value
from duals._native.ir.graph import Graph, GraphNode
from duals._native.ir.scalars import is_native
from duals._native.lowering import complexes, factors, rewrites
from duals._native.lowering.formulas import FORMULAS
from duals._native.lowering.primitives import is_lowered
from duals._native.misses import Fault, Untraceable
from duals._native.trace.patches import Patches
from duals._native.trace.resting import Resting
from duals._rules.constant import isnan
from duals._rules.structure import cast, total

Operands = tuple[Value, ...]

MOST_NODES = 300_000  # beyond this, compiling takes longer than it is likely to save
NEEDS_ADAPTING = (
    "np.array([a, b]) or np.asarray(x) gives an array of objects, where floats would act otherwise"
)
_ELIMINATION_NODES = 2_500  # a long loop of small solves turns to LAPACK after this many
# Python computes these on its own numbers, and the result is again a Python number.
_PYTHON_ARITHMETIC = {"add", "subtract", "multiply", "divide", "negative", "positive", "absolute", "square"}
_PYTHON_ARITHMETIC |= {"fixed_power", "power", "floor_divide", "remainder"}
_PYTHON_LOGIC = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
_PYTHON_LOGIC |= {"bitwise_and", "bitwise_or", "bitwise_xor"}
_PYTHONS = {"b": np.dtype(bool), "i": np.dtype(np.int64), "f": np.dtype(np.float64)}
_ROUNDINGS = ("trunc", "floor", "ceil", "rint")


class Traced(Tracer):
    """A value and its node. While it is being filled piece by piece, `patches` holds the pieces."""

    __slots__ = ("node", "patches")

    def __init__(self, tag: "Trace", primal: Value, node: GraphNode, patches: Patches | None = None) -> None:
        self.tag = tag
        self.primal = primal
        self.node = node
        self.patches = patches

    @property
    def weak(self) -> bool:
        return self.node.weak

    @property
    def is_resting(self) -> bool:
        return bool(self.tag.resting.has_all([self.node]))


class TracedObject(NamedTuple):
    """A result that is no array, such as a sparse matrix. It can only be returned."""

    node: GraphNode
    value: Any


class Trace(Tag):
    differentiates = False

    def __init__(self) -> None:
        super().__init__(make_handle)
        self.graph = Graph()
        self.pins_floats = False  # whether the graph holds for just one value of some float
        self.pins_ints = False  # or of some int
        self.pins_truths = False  # whether a comparison of Python's numbers has to be a real bool
        self.has_objects = False  # whether an array of objects stands where the plain call has floats
        self.may_adapt = self.wants_adapting = False  # for a conversion that adapted code would not make
        self._doubts: dict[object, Value] | None = {}  # traced: whether the steps at each place leave one
        self.most_objects: int | None = None  # in such an array
        self.refusal: Untraceable | None = None  # kept here as well, in case f catches the exception
        self.resting = Resting()
        self._elimination_nodes = 0
        self._expanding: set[Operation] = set()
        self._harmless: set[Any] = set()  # states of np.errstate
        self._filters = warnings.filters[:1]

    def refuse(self, reason: str | Untraceable) -> NoReturn:
        self.refusal = self.refusal or (Untraceable(reason) if isinstance(reason, str) else reason)
        raise self.refusal

    give_up = refuse

    def input(self, value: Value, is_resting: bool = False) -> Traced:
        primal = np.array(value)[()] if type(value) in (float, int) else value
        primal = np.asarray(primal) if isinstance(primal, np.memmap) else primal
        node = self.graph.input(primal.shape, primal.dtype)
        node.weak = type(value) in (float, int)
        if primal.ndim > 1 and primal.size and is_native(primal.dtype):
            # A view, which may get a layout of its own.
            node = rewrites.reshaped(self.graph, node, node.shape)
        if is_resting:
            self.resting.add(node, value)
        return Traced(self, primal, node)

    def note_conversion(self) -> None:
        if self.may_adapt:
            self.wants_adapting = True
            self.refuse(NEEDS_ADAPTING)

    def note_doubt(self, tracer: Tracer, place: object) -> None:
        if self._doubts is not None and not self.resting.has_all([self.node(tracer)]):
            self._doubts[place] = _any(tracer) | self._doubts.get(place, False)

    def ignore_doubts(self) -> None:
        self._doubts = None

    def guard_doubts(self) -> None:
        """A later call must have no doubt at a line where this one, which gets a witness, has none."""
        for mask in (self._doubts or {}).values():
            if not peek(mask):
                before = len(self.graph.guards)
                pin(mask)
                self.graph.doubts.update(list(self.graph.guards)[before:])

    def note_objects(self, tracer: Tracer) -> None:
        self.note_conversion()
        self.has_objects = True
        if self.most_objects is not None and tracer.size > self.most_objects:
            self.refuse("it turns a large array into objects")
        # Objects are compared in Python, where NaN does not spread, and NumPy takes them to be real.
        if tracer.dtype.kind == "c" or pin(_any(isnan(tracer))):
            self.refuse(NEEDS_ADAPTING)

    def node(self, x: Value) -> GraphNode:
        if not isinstance(x, Tracer):
            return self.graph.constant(x)
        if type(x) is not Traced or x.tag is not self:
            self.refuse("it closes over a number that carries a derivative")
        if x.patches is not None:
            x.node, x.patches = x.patches.joined(), None
        return x.node

    def pin(self, tracer: Tracer) -> Value:
        """The value, with a guard that later calls have the same one."""
        graph, node, value = self.graph, self.node(tracer), tracer.primal
        if self.resting.settle(node):
            return value
        self.pins_ints |= node.weak and node.dtype.kind == "i"
        is_whole = node.dtype.kind == "i" or (node.name in _ROUNDINGS and not node.shape and value == value)
        if node.dtype == bool and not node.shape:
            guard = node if value else graph.add("logical_not", [node], (), node.dtype)
        elif is_whole and not node.shape and is_native(node.dtype):
            guard = graph.add("equal", [node, graph.constant(value)], (), np.dtype(bool))
        else:
            self.pins_floats |= node.dtype.kind in "fc"
            guard = graph.add(_identical, [node, graph.constant(value)], (), np.dtype(bool))
        graph.guards[guard] = None
        return value

    def _evaluate(self, operation: Operation, operands: Operands, params: dict[str, Any]) -> Value:
        if len(self.graph.nodes) > MOST_NODES:
            self.refuse(f"it takes more than {MOST_NODES:,} steps, too many for compiling to pay")
        if self.resting.is_a_burden:
            self.refuse("it takes many steps on its data alone")
        if error_state.get() not in self._harmless:
            if errors_matter():
                self.refuse("it asks np.errstate for more than warnings")
            self._harmless.add(error_state.get())
        if (newest := warnings.filters[:1]) != self._filters and newest and newest[0][0] == "error":
            self.refuse("it turns warnings into errors")
        values = self.primals(operands)
        if operation.kind != "linear" or operation.name == "select":
            values = [
                v.item() if type(x) is Traced and x.weak else v for x, v in zip(operands, values, strict=True)
            ]
        try:
            return operation.evaluate(*values, **params)
        except Exception as error:
            self.refusal = self.refusal or Untraceable(f"its path depends on catching {type(error).__name__}")
            raise

    def _record(self, operation: Operation, operands: Operands, params: dict[str, Any]) -> Value:
        traced = [self.node(x) for x in operands if isinstance(x, Tracer)]
        is_resting = self.resting.has_all(traced)
        if is_resting and self.resting.spend(operation, traced):
            return self._evaluate(operation, operands, params)
        args = [self.node(x) for x in operands]  # first, since the operation may overwrite an operand
        y = self._evaluate(operation, operands, params)
        try:
            result = self._lowered(operation, operands, args, params, y)
        except Untraceable:
            raise
        except Exception as error:  # the step itself has run
            self.refuse(Fault(error))
        if is_resting and type(result) is Traced:
            self.resting.derive(result.node, traced)
        return result

    def _lowered(
        self,
        operation: Operation,
        operands: Operands,
        args: list[GraphNode],
        params: dict[str, Any],
        y: Value,
    ) -> Value:
        if TABLE.get(operation.name) is operation:
            replacement = self._replacement(operation, operands, args, params, y)
            if replacement is not None:
                return replacement
        if getattr(operation, "writes", False):
            args[0] = self.graph.add(_Fresh(), args[:1], args[0].shape, args[0].dtype)
        result = self._called(operation, args, params, y)
        if operation.kind == "general" or _is_call(operation):
            parts = result if isinstance(y, tuple) else (result,)
            self.graph.checked += [part.node for part in parts]
        return result

    def _replacement(
        self,
        operation: Operation,
        operands: Operands,
        args: list[GraphNode],
        params: dict[str, Any],
        y: Value,
    ) -> Value:
        """`y` traced as a formula, as steps of LAPACK, or as a native node. None if it stays a call."""
        name, before = operation.name, len(self.graph.nodes)
        eliminates = name in factors.NAMES
        if name in FORMULAS and not (eliminates and self._elimination_nodes > _ELIMINATION_NODES):
            # Constants are traced too, or a view of one would become a constant of its own.
            traced = [Traced(self, x, node) for x, node in zip(self.primals(operands), args, strict=True)]
            given = {"function": params["function"]} if _is_call(operation) else params
            formula = quiet().run(FORMULAS[name], y, *traced, **given)
            if eliminates:
                self._elimination_nodes += len(self.graph.nodes) - before
            if formula is not None:
                return self._traced(y, map(self.node, formula if type(formula) is tuple else [formula]))
        if eliminates and (nodes := factors.factored(self.graph, name, args, y)):
            return self._traced(y, nodes)
        if complexes.applies(name, args) and np.size(y):
            return self._by_parts(operation, operands, args, params, y)
        if not isinstance(y, np.ndarray | np.generic) or _is_call(operation):
            return None
        node = rewrites.lowered(self.graph, operation, args, params, y.shape, y.dtype)
        return None if node is None else Traced(self, y, node)

    def _by_parts(
        self,
        operation: Operation,
        operands: Operands,
        args: list[GraphNode],
        params: dict[str, Any],
        y: Value,
    ) -> Traced:
        pairs = []
        for value, node in zip(self.primals(operands), args, strict=True):
            z, (real, imag) = np.asarray(value, complex)[()], complexes.split(self.graph, node)
            pairs.append(complexes.Parts(Traced(self, z.real, real), Traced(self, z.imag, imag)))
        result = quiet().run(complexes.by_parts, operation, pairs, params)
        if not isinstance(result, complexes.Parts):
            return Traced(self, y, self.node(result))
        return Traced(self, y, self.graph.add(complexes.join, list(map(self.node, result)), y.shape, y.dtype))

    def _traced(self, y: Value, nodes: Iterable[GraphNode]) -> Value:
        if isinstance(y, tuple):
            return tuple(Traced(self, part, node) for part, node in zip(y, nodes, strict=True))
        (node,) = nodes
        return Traced(self, y, node)

    def _called(self, function: Any, args: list[GraphNode], params: dict[str, Any], y: Any) -> Any:
        if type(y) in (bool, int, float):
            y = np.array(y)[()]
        if isinstance(y, np.ndarray | np.generic) and y.dtype.kind in "biufc":
            return Traced(self, y, self.graph.add(function, args, y.shape, y.dtype, **params))
        whole = self.graph.add(function, args, (), None, **params)
        if not isinstance(y, tuple):
            return TracedObject(whole, y)
        return tuple(self._called(_item, [whole], {"at": at}, part) for at, part in enumerate(y))

    bilinear = general = _record

    def constant(self, operation: Operation, operands: Operands, params: dict[str, Any]) -> Value:
        """Record a step. Where Python itself would take it, the result is a Python number."""
        is_arithmetic = operation.name in _PYTHON_ARITHMETIC
        is_pythons = is_arithmetic or operation.name in _PYTHON_LOGIC
        if not is_pythons or not all(map(_is_weak, operands)):
            if any(_is_narrow(x) for x in operands):  # NumPy raises if a Python int is beyond its range
                for x in operands:
                    if type(x) is Traced and x.weak and x.dtype.kind == "i":
                        self.pin(x)
            return self._record(operation, operands, params)
        operands = tuple(map(self._counted, operands)) if is_arithmetic else operands
        y = quiet().run(self._record, operation, operands, params)
        y.node.weak = is_native(y.dtype)
        return y

    def weakened(self, tracer: Any) -> Value:
        if self.resting.has_all([self.node(tracer)]) or (self.pins_truths and tracer.dtype == bool):
            return self.pin(tracer).item()
        dtype = _PYTHONS.get(tracer.dtype.kind)
        return tracer if tracer.weak or dtype is None else self._as_pythons(tracer, dtype)

    def _as_pythons(self, x: Traced, dtype: Any) -> Traced:
        node = self.node(x)
        if not is_native(node.dtype):
            node = self.node(cast(x, dtype=dtype))
        node = self.graph.add("cast", [node], (), dtype, weak=True)
        node.weak = True
        return Traced(self, dtype.type(x.primal), node)

    def _counted(self, x: Value) -> Value:
        """To Python, True + True is 2."""
        return self._as_pythons(x, _PYTHONS["i"]) if type(x) is Traced and x.dtype == bool else x

    def elementwise(self, operation: Operation, operands: Operands, params: dict[str, Any]) -> Value:
        is_ours = not isinstance(operation.evaluate, np.ufunc)
        if is_ours and not is_lowered(operation) and operation not in self._expanding:
            expansion = self._expanded(operation, operands)
            if expansion is not None:
                return expansion
        return self.constant(operation, operands, params)

    def _expanded(self, operation: Operation, operands: Operands) -> Value:
        """Trace an operation's own NumPy code, if that needs no guard. Its steps then compile."""
        before = (
            dict(self.graph.guards),
            self.refusal,
            self.pins_floats,
            self.has_objects,
            self.wants_adapting,
        )
        self._expanding.add(operation)  # its code may call the ufunc that it stands for
        try:
            y = unwrap(operation.evaluate(*map(wrap, operands)))
        except Exception:
            y = None
        self._expanding.remove(operation)
        if self.owns(y) and len(self.graph.guards) == len(before[0]):
            return y
        self.graph.guards, self.refusal, self.pins_floats, self.has_objects, self.wants_adapting = before
        return None

    def linear(self, operation: Operation, operands: Operands, params: dict[str, Any]) -> Value:
        base = operands[0]
        patches = base.patches if self.owns(base) else None
        if operation.name == "index" and patches is not None and patches.covers(params["key"]):
            y = self._evaluate(operation, operands, params)
            return Traced(self, y, patches.read(params["key"]))
        if operation.name == "update" and is_native(base.dtype) and base.size:
            if patches is None or not patches.covers(params["key"]):
                patches = Patches.begin(self.graph, self.node(base), params["key"])
            if patches is not None:
                part = self.node(operands[1])
                y = self._evaluate(operation, operands, params)
                patches.write(params["key"], part, params.get("add", False))
                return Traced(self, y, patches.base, patches)
        return self._record(operation, operands, params)


def _any(mask: Value) -> Value:
    return total(mask, axes=tuple(range(-mask.ndim, 0))) > 0 if mask.ndim else mask


def _is_weak(x: Value) -> bool:
    return x.weak if type(x) is Traced else type(x) in PYTHON_NUMBERS


def _is_narrow(x: Value) -> bool:
    return type(x) not in PYTHON_NUMBERS and x.dtype.kind in "iu" and x.dtype != np.int64


def _is_call(operation: Operation) -> bool:
    return operation.name == "opaque"


def _identical(a: Value, b: Value) -> bool:
    return bool(np.array_equal(a, b, equal_nan=True))


def _item(parts: Any, *, at: int) -> Any:
    return parts[at]


class _Fresh:
    """A copy for a call to overwrite. Each is its own node, since no two calls can share one."""

    name = "copy"
    evaluate: Callable[..., Any] = staticmethod(np.array)
