"""The tape behind `Var`, which remembers enough to report on every intermediate variable."""

import itertools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from duals._array.tracked import make_handle
from duals._core.debugging import checking, is_to_be_checked
from duals._core.origins import known_name
from duals._core.tags import Tag, peek
from duals._core.types import Value
from duals._modes.blame import Blame, Results, require_finite
from duals._modes.tape import Sweep, Tape, Taped, TapeNode
from duals._rules.structure import copy
from duals._tricks.callers import Place, users_place
from duals.reverse._drawing import Row, source_line, summary


class Backward:
    """One call of `backward`. It is `current` until another reaches one of the same inputs."""

    current = True


class Step(TapeNode):
    """A node that knows how its value came about.

    It does not keep that value, which a later write may overwrite: `rows` computes it again.
    `source` is ``(operation, operands, params, part of a tuple result)``, or an input's value.
    """

    __slots__ = ("adjoint", "backward", "buffer", "name", "place", "source")
    adjoint: Value
    backward: Backward | None
    buffer: Callable[[], Any]  # gives None once no Var can hold this step
    name: str | None
    place: Place
    source: Any


def _never_freed() -> bool:
    return True


def _gone() -> None:
    return None


def _remembering(kind: str) -> Callable[..., Any]:
    def method(self: "History", operation: Any, operands: tuple[Value, ...], params: dict[str, Any]) -> Any:
        inputs = tuple(x.node if self.owns(x) else self._kept(peek(x)) for x in operands)
        if operation.writes and type(inputs[0]) is Step:
            inputs[0].buffer = _gone
        result = getattr(Tape, kind)(self, operation, operands, params)
        for part, y in enumerate(result) if isinstance(result, tuple) else [(None, result)]:
            if self.owns(y) and type(y.node) is Step:
                y.node.source = (operation, inputs, params, part)
        return result

    return method


class History(Tape):
    """Like any tape it lists no nodes, so a computation is freed with its last `Var`."""

    keeps_loops, control, arithmetic = False, Tag.control, Tag.arithmetic  # a graph shows each step
    swept = math.inf  # the turn at which `backward` last ran; older steps have later turns

    def record(self, y: Value, operation: Any, parents: Sequence[Any], saved: Any, params: Any = None) -> Any:
        step = Step(y, operation, parents, saved, params)
        plain = peek(y)
        step.buffer = weakref.ref(plain) if type(plain) is np.ndarray else _never_freed
        step.source = plain if operation is None else None
        step.adjoint = step.backward = step.name = None
        step.place = users_place()
        return Taped(self, y, step)

    elementwise, linear, bilinear, general = map(
        _remembering, ("elementwise", "linear", "bilinear", "general")
    )

    def backward(self, end: Taped, seed: Value) -> None:
        """Leave its adjoint on each step that a `Var` may still hold."""
        this = Backward()

        def keep(step: Step, adjoint: Value) -> None:
            if step.buffer() is not None:
                # The transpose of a write overwrites its cotangent.
                step.adjoint = copy(adjoint) if step.operation.writes else adjoint
                step.backward = this

        adjoints = _Watched(keep).run([(end.node, seed)])
        for leaf, adjoint in adjoints.items():
            assert isinstance(leaf, Step)
            if leaf.backward is not None:
                leaf.backward.current = False
            leaf.adjoint, leaf.backward = adjoint, this
        self.swept = TapeNode(seed, None, (), None).turn
        if is_to_be_checked():
            _require_finite(end, seed, adjoints)

    def adjoint(self, step: Step) -> Value:
        """None if `backward` has not run since `step` was made."""
        if step.backward is not None and step.backward.current:
            return step.adjoint
        return np.zeros(step.shape, step.dtype) if step.turn > self.swept else None


class _Watched(Sweep):
    """A sweep that shows `watch` each finished cotangent, other than a leaf's."""

    def __init__(self, watch: Callable[[Any, Value], None]) -> None:
        super().__init__()
        self.watch = watch

    def visit(self, node: TapeNode, cotangent: Value) -> None:
        self.watch(node, cotangent)
        super().visit(node, cotangent)


def _operands(step: Step) -> tuple[Any, ...]:
    operands: tuple[Any, ...] = step.source[1] if type(step.source) is tuple else ()
    return operands


def _ancestry(end: Step) -> list[Step]:
    """`end` and all that it depends on, in the order of computation."""
    found, waiting = {end}, [end]
    while waiting:
        for operand in _operands(waiting.pop()):
            if type(operand) is Step and operand not in found:
                found.add(operand)
                waiting.append(operand)
    return sorted(found, key=lambda step: -step.turn)


def _replayed(step: Step, values: dict[Step, Value]) -> Value:
    """The value of `step`. Writes go in place as they first did, so it is good only until the next step."""
    if not _operands(step):
        return step.source
    operation, operands, params, part = step.source
    inputs = [values[x] if type(x) is Step else x for x in operands]
    if operation.writes and type(operands[0]) is not Step:
        inputs[0] = copy(inputs[0])
    with np.errstate(all="ignore"):
        result = operation(*inputs, **params)
    return result if part is None else result[part]


def _require_finite(end: Any, seed: Value, adjoints: dict[Any, Value]) -> None:
    """No `f` can run again here, so the steps are replayed."""
    inputs = [step for step in adjoints if not _operands(step)]

    def again(blame: Blame) -> Results:
        values: dict[Step, Value] = {}
        with Tape(make_handle) as tape:
            for step in _ancestry(end.node):
                blame.place, y = step.place, None if _operands(step) else step.source
                name = f"The input {step.name or 'made'} at {step.place.file}:{step.place.line}"
                values[step] = _replayed(step, values) if y is None else tape.leaf(blame.input(y, name))
        found = Sweep().run([(values[end.node].node, peek(seed))])
        return [values[end.node]], [found[values[step].node] for step in inputs]

    with checking():
        require_finite(([end], [adjoints[step] for step in inputs]), again, make_handle)


def _partials(step: Step) -> list[str]:
    """An entry-by-entry step has numbers to show. Any other has a matrix, which is never formed."""
    parents = [(at, x) for at, x in enumerate(_operands(step)) if type(x) is Step]
    if parents and step.source[0].kind == "elementwise":
        return [summary(peek(step.saved[at])) for at, _ in parents]
    return [f"{math.prod(step.shape)}x{math.prod(x.shape)} Jacobian" for _, x in parents]


def rows(end: Step, seed: Value, names: dict[Step, str]) -> list[Row]:
    """The computation of `end`. It has adjoints unless `seed` is None."""
    adjoints: dict[TapeNode, str] = {}

    def note(node: TapeNode, adjoint: Value) -> None:
        adjoints[node] = summary(peek(adjoint))

    if seed is not None:
        for leaf, adjoint in _Watched(note).run([(end, seed)]).items():
            note(leaf, adjoint)
    steps = _ancestry(end)
    numbers = {step: at for at, step in enumerate(steps)}
    given = [names.get(step, step.name) for step in steps]
    taken = set(given)
    unused = (f"v{at}" for at in itertools.count() if f"v{at}" not in taken)
    values: dict[Step, Value] = {}
    table = []
    for step, name in zip(steps, given, strict=True):
        values[step] = _replayed(step, values)
        table.append(
            Row(
                next(unused) if name is None else name,
                known_name(step.source[0]) if _operands(step) else "input",
                [numbers[x] if type(x) is Step else summary(x) for x in _operands(step)],
                summary(values[step]),
                _partials(step),
                adjoints.get(step, "" if seed is None else "0"),
                source_line(step.place),
            )
        )
    return table
