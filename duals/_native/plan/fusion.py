"""Fusion: which nodes get a buffer, and which loop nest computes what.

The planner walks the graph backwards. When it reaches a node it knows every entry that later
nodes ask of it, and in which kernels. It then either passes those requests on to the node's
arguments, which fuses it, or gives it a buffer and a kernel of its own. A walk forwards then
builds the expressions. Short axes are unrolled, so their indices are plain ints.
"""

import collections
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from duals._native.ir.affine import Index, Loop, along, is_fixed
from duals._native.ir.graph import Graph, GraphNode, behind_views, untransposed
from duals._native.ir.scalars import TYPES, Expr, Pool, is_native
from duals._native.lowering import access
from duals._native.lowering.access import FLAT, PRODUCTS, REDUCTIONS, SCANS, WHOLE, Rules, Source
from duals._native.lowering.pieces import Piece, pieces_of
from duals._native.lowering.primitives import Primitive, chain
from duals._native.plan.buffers import SHORT_AXIS, Buffer, Constants, Kernel, Store, nest_of
from duals._native.plan.decisions import Decisions, guard_poles
from duals._native.plan.loops import Repeat, Tables, has_buffer, is_all_native
from duals._native.plan.products import Product, is_best_by_rows
from duals._native.plan.survey import Survey

_SHORT_PERIOD = 4


class TooMuchCode(Exception):
    """The plan outgrew its budget of entries."""


class NumpyCall(NamedTuple):
    """A node that Python evaluates between kernels."""

    stage: int
    node: GraphNode


class Plan:
    """`unroll` and `small` are as for `nest_of`, and the plan has at most `budget` entries in all.

    Unless `careful`, products that could only show a zero times infinity as a NaN in a result
    are left plain, and `watches` says that results must be checked for one.
    """

    def __init__(
        self, graph: Graph, results: Sequence[GraphNode], unroll: int, small: int, budget: int, careful: bool
    ) -> None:
        self.pool = Pool()
        self.buffers: dict[GraphNode, Buffer] = {}
        self.results: list[Buffer] = []
        self.calls: list[NumpyCall] = []
        self.repeats: list[Repeat] = []  # last first
        self.products: list[Product] = []
        self.kernels: dict[Any, Kernel] = {}
        self.plain_products: set[GraphNode] = set()  # calls of chain_matmul that may be plain matmul
        self._nest, self._budget = functools.partial(nest_of, unroll=unroll, small=small), budget
        self._requests: dict[GraphNode, dict[Any, set[Kernel]]] = collections.defaultdict(dict)
        self._destinations: dict[GraphNode, tuple[Buffer, int]] = {}  # computed in place, after this stage
        self._for_python: set[GraphNode] = set()
        self._builders: list[Callable[[], None]] = []  # last first
        self._values: dict[Source, Any] = {}
        self._constants = Constants(self.pool)

        self._survey = Survey(graph, results, with_doubts=False)
        self._careful, self._stand_ins = careful, graph.stand_ins
        self._decisions = Decisions(graph, self._survey.live)
        if graph.guards_poles:
            guard_poles(graph, list(filter(self._is_careful, self._survey.live)))
        if self._decisions.ties or graph.doubts:
            hidden, self._survey = self._survey.hidden, Survey(graph, results, self._decisions.ties)
            self._survey.hidden = hidden if graph.carried else self._survey.hidden
        nodes = self._survey.live
        self._tables = Tables(graph, nodes, results)
        self.table_reads = {x for readers in self._tables.readers.values() for x in readers}
        self._deadlines: dict[GraphNode, int] = {}  # of the reads of a table: the stage that overwrites it
        self._parts: dict[tuple[GraphNode, int], Buffer] = {}
        self._table_kind = "scratch" if all(is_all_native(x) for x in nodes if x.is_loop) else "array"
        self._rules = Rules(self.pool, self._special, min(unroll, 16))
        self.watches = any(n.name in ("chain", "chain_matmul") and not self._is_careful(n) for n in nodes)
        # A large carry may be a result of the plan around this one, which then has no store for it.
        self.watches |= not careful and any(x.size > SHORT_AXIS for x in graph.carried)
        for guard in graph.guards:
            if guard not in graph.guarded:
                self._flag(guard, "guard")
        for tie in self._decisions.ties:
            self._flag(tie, "tie")
        for node in results:
            self._result(node)
        for node in graph.checked:
            self._ask((node, WHOLE), {Kernel(-1, ())})
        for node in reversed(nodes):
            self._visit(node)
        while self._builders:
            self._builders.pop()()
        self.branches = {self._values.get((x, ())) for x in graph.branches}
        del self._values, self._rules

    def _is_careful(self, node: GraphNode) -> bool:
        return self._careful or node in self._survey.hidden

    def _special(self, node: GraphNode) -> Primitive | None:
        if node.name == "chain":
            signed = node in self._survey.signed
            return functools.partial(chain, careful=self._is_careful(node), signed=signed)
        return self._decisions.by_numpy(node)

    def _ask(self, source: Source, kernels: set[Kernel]) -> None:
        requests = self._requests[source[0]]
        earlier = requests.get(source[1])
        if earlier is None:
            requests[source[1]] = kernels
            self._budget -= 1
            if self._budget < 0:
                raise TooMuchCode
        elif earlier is not kernels and not kernels <= earlier:
            both = earlier | kernels
            # A fixed entry is computed once, so only the first kernel to need it matters.
            once = type(source[1]) is str or is_fixed(source[1])
            requests[source[1]] = {max(both, key=lambda kernel: kernel.stage)} if once else both

    def _flag(self, node: GraphNode, mode: str, after: int = -1) -> None:
        kernel = self._kernel(after, ())
        self._emit(kernel, [(node, ())], lambda held: Store(None, 0, self.pool.zero, held, mode))

    def _result(self, node: GraphNode) -> None:
        if not is_native(node.dtype) or not node.size:
            self._for_python.add(node)
            self._ask((node, WHOLE), {Kernel(-1, ())})
            return
        buffer = Buffer("array", node.shape, node.dtype)
        buffer.is_result = True
        self.results.append(buffer)
        if node.native and node.args and node.size > SHORT_AXIS and node not in self._destinations:
            self._destinations[node] = (buffer, -1)
        else:
            self._write(buffer, Piece(node), -1)

    def _visit(self, node: GraphNode) -> None:
        requests = self._requests.pop(node, {})
        buffer, after = self._destinations.get(node, (None, -1))
        if not requests and buffer is None:
            return
        after = max([after, *(kernel.stage for kernels in requests.values() for kernel in kernels)])
        after = max(after, self._deadlines.get(node, -1))
        if node.name == "constant":
            self._builders.append(lambda: self._read_constant(node, requests))
            return
        if node.is_loop:
            return self._repeat(node, after)
        if node.name == "part" or node in self._tables.writers:
            kind = "array" if node in self._for_python else self._table_kind
            buffer = buffer or Buffer(kind, node.shape, node.dtype)
            self._builders.append(lambda: self._read(node, requests))
            if node.name == "part":
                self._parts[node.args[0], node.params["at"]] = buffer
                self._ask((node.args[0], WHOLE), {Kernel(after, ())})
            else:
                self._assemble(node, buffer, after)
        elif node.native and node.args:
            rule = self._rules.of(node)
            needs_memory = (
                buffer is not None or WHOLE in requests or FLAT in requests or node in self._deadlines
            )
            if not needs_memory and self._survey.fuses(node, requests):
                formulas = [rule(index) for index in requests]
                if None not in formulas:
                    self._fuse(node, requests, formulas)
                    return
            if buffer is None:
                kind = "array" if node in self._for_python else "scratch"
                is_by_rows = (
                    needs_memory or kind == "array" or node.name == "scatter" or is_best_by_rows(node)
                )
                buffer = Buffer(kind, node.shape, node.dtype, c_order=is_by_rows)
            self._builders.append(lambda: self._read(node, requests))
            self._fill(node, rule, buffer, after)
        else:
            buffer = buffer or (Buffer("array", node.shape, node.dtype) if is_native(node.dtype) else None)
            self._builders.append(lambda: self._read(node, requests))
            if not node.native:
                self._call(node, after + 2 - after % 2)
        if buffer is not None:
            self.buffers[node] = buffer

    def _fuse(self, node: GraphNode, requests: dict[Index, set[Kernel]], formulas: list[Any]) -> None:
        for kernels, (sources, _) in zip(requests.values(), formulas, strict=True):
            for source in sources:
                self._ask(source, kernels)

        def build() -> None:
            values = self._values
            for index, (sources, combine) in zip(requests, formulas, strict=True):
                values[node, index] = combine(*[values[source] for source in sources])

        self._builders.append(build)

    def _read(self, node: GraphNode, requests: dict[Any, set[Kernel]]) -> None:
        buffer = self.buffers.get(node)
        for index in requests:
            is_entry = type(index) is not str
            self._values[node, index] = buffer.load(self.pool, index) if buffer and is_entry else buffer

    def _read_constant(self, node: GraphNode, requests: dict[Any, set[Kernel]]) -> None:
        array = node.params["value"]
        for index in requests:
            if type(index) is not str:
                self._values[node, index] = self._constants.load(array, index)
            elif is_native(node.dtype) and node.size:
                self._values[node, index] = self._constants.whole(array, c_order=index == FLAT)

    def _call(self, node: GraphNode, stage: int) -> None:
        self.calls.append(NumpyCall(stage, node))
        if node.name == "chain_matmul" and not self._is_careful(node):
            self.plain_products.add(node)
        for arg in node.args:
            arg = behind_views(arg, self.table_reads)
            if arg.name != "constant":
                self._for_python.add(arg)
                self._ask((arg, WHOLE), {Kernel(stage, ())})

    def _repeat(self, node: GraphNode, after: int) -> None:
        """Loops keep their order, and each comes after the guards that were made before it."""
        after = max([after, *(later.stage for later in self.repeats[-1:])])
        stage, body = after + 2 - after % 2, node.params["body"]
        forms = body.graph.inputs[: 1 + len(body.results)]
        state = [
            self._parts.get((node, at)) or Buffer(self._table_kind, x.shape, x.dtype)
            for at, x in enumerate(forms)
        ]
        self.repeats.append(repeat := Repeat(stage, node, state))
        for at, buffer in zip((0, *range(2, 1 + len(state))), state, strict=True):
            if at not in node.params["unset"]:
                self._start(buffer, node.args[at], node, stage)
        for guard in node.params["guards"]:
            self._flag(guard, "guard", stage)
        read = [node.args[1], *node.args[1 + len(state) :]]
        for x in read:
            x = x if has_buffer(x) else behind_views(x)
            self._for_python.update([x] * (not repeat.is_native))
            self._ask((x, FLAT), {Kernel(stage, ())})

        def build() -> None:
            found: list[Any] = [self._values[x, FLAT] if has_buffer(x) else x for x in read]
            repeat.stop, *repeat.captures = found
            for buffer in (x for x in found if isinstance(x, Buffer)):
                buffer.read_blindly = True

        self._builders.append(build)

    def _start(self, buffer: Buffer, base: GraphNode, writer: GraphNode, stage: int) -> None:
        """Have `base` in `buffer` before this `stage`, at which `writer` begins to change it."""
        readers = self._tables.readers.get(base)
        is_free = base.native and base.args and self._survey.uses[base] == 1 and base.dtype == buffer.dtype
        if readers is not None and writer not in readers:
            self._destinations[base] = (buffer.before(), stage)
            self._deadlines.update({x: max(stage, self._deadlines.get(x, -1)) for x in readers})
        elif is_free and base.name != "part" and base not in self._tables.writers:
            self._destinations[base] = (buffer, stage)
            buffer.is_written_once = False
        else:
            self._write(buffer, Piece(base), stage)

    def _fill(self, node: GraphNode, rule: access.Rule, buffer: Buffer, after: int) -> None:
        loops, unrolled, indices = self._nest(node.shape)
        formulas = [rule(index) for index in indices]
        is_split = node.name == "concatenate" and node.params["axis"] + len(node.shape) not in unrolled
        if None not in formulas and not is_split:
            kernel = self._kernel(after, tuple(loops.values()))
            buffer.unrolled_axes = unrolled
            for index, formula in zip(indices, formulas, strict=True):
                self._store(kernel, buffer, index, formula, "set")
        elif node.name in REDUCTIONS:
            self._reduce(node, buffer, after)
        elif node.name in PRODUCTS:
            self._multiply(node, buffer, after)
        elif node.name in SCANS:
            self._write(buffer, Piece(node.args[0], mode=node.name), after)
        elif not self._interleave(node, rule, buffer, after):
            self._assemble(node, buffer, after)

    def _interleave(self, node: GraphNode, rule: access.Rule, buffer: Buffer, after: int) -> bool:
        """Fill an update of every few entries, as of ``x[::2]``, by a loop that does one period a pass."""
        items = access.key_items(node.params["key"], node.shape) if node.name == "update" else []
        steps = [abs(item.step) if isinstance(item, range) else 1 for item in items if item is not None]
        if not 1 < max(steps, default=1) <= _SHORT_PERIOD:
            return False
        period = max(steps)
        axis, entries = steps.index(period), []
        size = node.shape[axis]
        whole = size // period
        for count, starts in ((whole, range(period)), (1, range(whole * period, size))):
            loops, _, indices = self._nest((*node.shape[:axis], count, *node.shape[axis + 1 :]))
            for index, start in itertools.product(indices, starts):
                index = along(index, axis, period, start)
                entries.append((tuple(loops.values()), index, rule(index)))
        if any(formula is None for _, _, formula in entries):
            return False
        buffer.is_written_once = False
        for nest, index, formula in entries:
            self._store(self._kernel(after, nest), buffer, index, formula, "set")
        return True

    def _assemble(self, node: GraphNode, buffer: Buffer, after: int) -> None:
        base, pieces = pieces_of(node)
        stage = max(self._write(buffer, piece, after) for piece in pieces)
        if base is not None or node in self._tables.writers:
            self._start(buffer, node.args[0], node, stage)

    def _reduce(self, node: GraphNode, buffer: Buffer, after: int) -> None:
        (x,), axes = node.args, access.reduced_axes(node)
        loops, unrolled, indices = self._nest(x.shape)
        reduced = frozenset(loop for axis, loop in loops.items() if axis in axes)
        kernel = self._kernel(after, tuple(loops.values()), reduced or None)
        kept = [axis for axis in range(len(x.shape)) if axis not in axes or node.params.get("keepdims")]
        buffer.unrolled_axes = tuple(at for at, axis in enumerate(kept) if axis in unrolled or axis in axes)
        terms = collections.defaultdict(list)
        fused = x.name == "chain" or x in self._stand_ins  # a product of the user's must be able to overflow
        for index in indices:
            terms[tuple(0 if axis in axes else index[axis] for axis in kept)].append((x, index))
        for target, sources in terms.items():
            formula = (sources, access.folder(node, is_whole=not reduced))
            self._store(kernel, buffer, target, formula, node.name if reduced else "set", fused)

    def _multiply(self, node: GraphNode, buffer: Buffer, after: int) -> None:
        is_careful = node.name == "chain_matmul" and self._is_careful(node)
        self.products.append(product := Product(after + 1 + after % 2, node, buffer, is_careful))

        def take(side: int, source: Source, kernel: Kernel, loops: list[Loop | None]) -> None:
            product.take(side, self._values[source], kernel, loops)

        for side, (x, axes) in enumerate(map(untransposed, node.args)):
            loops, _, (index,) = nest_of(x.shape, unroll=1)
            kernel = self._kernel(product.stage, tuple(loops.values()))
            self._ask((x, index), {kernel})
            self._builders.append(functools.partial(take, side, (x, index), kernel, [*map(loops.get, axes)]))

    def _store(
        self, kernel: Kernel, buffer: Buffer, index: Index, formula: Any, mode: str, fused: bool = False
    ) -> None:
        def store(*operands: Any) -> Store:
            value: Expr = formula[1](*operands)
            is_uniform = value.holds(0) if mode == "sum" else value.op == "const"
            if optional := is_uniform and buffer.is_written_once:
                place = tuple(index[axis] for axis in buffer.unrolled_axes)
                buffer.uniform[place] = value + 0.0 if mode == "sum" else value
            return Store(buffer, buffer.offset(index), self.pool.zero, value, mode, optional, fused)

        self._emit(kernel, formula[0], store)

    def _write(self, buffer: Buffer, piece: Piece, after: int) -> int:
        """Plan one piece, and return its stage."""
        by_rows = piece.lookups is not None and piece.lookup_axes.stop < len(buffer.shape)
        loops, _, indices = self._nest(piece.source.shape, by_rows=by_rows)
        is_ordered = piece.lookups is not None or piece.mode in SCANS  # which would hold others to one thread
        kernel = self._kernel(after, tuple(loops.values()), alone=buffer if is_ordered else None)
        if piece.mode in SCANS:
            kernel.scanned = loops[len(piece.source.shape) - 1]

        def store(index: Index, value: Expr, *positions: Expr) -> Store:
            further = buffer.reach(piece.lookup_axes, positions) if positions else self.pool.zero
            offset = buffer.offset(piece.target(index))
            return Store(buffer, offset, further, value.to(TYPES[buffer.dtype]), piece.mode)

        for index in indices:
            lookups = piece.lookups(index) if piece.lookups else ()
            self._emit(kernel, [(piece.source, index), *lookups], functools.partial(store, index))
        return kernel.stage

    def _emit(self, kernel: Kernel, sources: Sequence[Source], store: Callable[..., Store]) -> None:
        for source in sources:
            self._ask(source, {kernel})
        self._builders.append(lambda: kernel.stores.append(store(*[self._values[x] for x in sources])))

    def _kernel(
        self,
        after: int,
        loops: tuple[Loop, ...],
        reduced: frozenset[Loop] | None = None,
        alone: object = None,
    ) -> Kernel:
        """The kernel of this shape in the latest stage that runs before stage `after`.

        Loops have odd stages and straight code even ones, so that a sum which is only returned still
        shares its loop with an array that is. A loop that reduces nothing can join one that reduces all.
        The loops must come in the same order, or one of the two would run across its rows.
        """
        stage = after + 1 + (after + 1 + bool(loops)) % 2
        key = (stage, loops, frozenset(loops) if reduced is None else reduced, alone)
        if key not in self.kernels:
            self.kernels[key] = Kernel(*key[:3])
            self._budget -= 50 * bool(loops)
        return self.kernels[key]
