"""Tags and tracers.

A tag is one run of one interpreter, and a tracer is a value that belongs to a tag. Tracers
nest with the newest tag outermost, so an operation goes to the newest tag among its
operands, and that tag treats every older tracer as a constant.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Hashable, Iterable, Set
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeGuard, TypeVar

from duals._core.notes import Doubt, Notes, current, doubt
from duals._core.types import DType, Operand, Operands, Params, Result, Shape, Shaped
from duals._tricks.allocator import keep_freed_memory
from duals._tricks.callers import is_in_a_solver
from duals.errors import DerivativeLostError, DualsTypeError, LeakedNumberError

if TYPE_CHECKING:
    from duals._core.operations import (
        Bilinear,
        Constant,
        Control,
        Effect,
        Elementwise,
        General,
        Linear,
        Operation,
    )

V = TypeVar("V")
Hook = Callable[["Operation", Operands, Params], Shaped]
Visit = Callable[[Any, Shaped], None]  # passes on the cotangent of a node of a tape

# Our operations by name. It is here so that the operators of a tracer can find theirs.
TABLE: dict[str, Operation] = {}

# Transforms are this far apart, which leaves room after each for its hand-built numbers.
_SPACING = 1 << 20
_orders = itertools.count(_SPACING, _SPACING)


class Tag:
    """One run of an interpreter. A subclass has a method for each class of operation.

    A transform runs `f` inside ``with tag:``, after which the tag's numbers are dead.
    """

    differentiates: ClassVar[bool] = (
        True  # false for `jit`'s trace and `Blame`, the oldest, and for `Staging`
    )
    is_staging: ClassVar[bool] = False  # whether it records the body of a loop
    stands_for: Set[Tag]  # if so, those that will differentiate it
    keeps_loops: ClassVar[bool] = False  # whether it has a rule for them, and so need not unroll
    directions: Shape = ()  # the leading axes of its tangents
    degree = 1  # how many orders of derivative it takes, which may be none
    hook: Hook | None = None  # takes each step in its place
    scope: Tag | None = None  # for hand-built numbers, the transform they were made in
    outer: Tag  # the one that was running when it began

    def __init__(self, make_handle: MakeHandle) -> None:
        self.make_handle = make_handle
        self.order = next(_orders)
        self.alive = True
        self.notes = current.notes  # of the attempt that it belongs to
        self.hand_built: dict[Hashable, Tag] = {}  # the tags of the numbers made inside this one
        if running.watcher is not None:
            self.hook = running.watcher.hook_for(self)

    def __enter__(self) -> Self:
        self.outer = running.tag
        running.tag = self
        return self

    def __exit__(self, *_: object) -> None:
        running.tag = self.outer
        self.alive = False
        while self.hand_built:
            self.hand_built.popitem()[1].alive = False

    def owns(self, value: object) -> TypeGuard[Tracer]:
        return isinstance(value, Tracer) and value.tag is self

    def primals(self, operands: Iterable[V]) -> list[V | Shaped]:
        """The operands with this tag's layer taken off."""
        primals = []
        for x in operands:  # before Python 3.12, a comprehension costs a call
            primals.append(x.primal if isinstance(x, Tracer) and x.tag is self else x)
        return primals

    def elementwise(self, operation: Elementwise, operands: Operands, params: Params) -> Shaped:
        raise NotImplementedError

    def arithmetic(self, operation: Elementwise, a: Operand, b: Operand) -> Shaped:
        """One of the four operations, on one of its tracers. A mode may spare these `elementwise`."""
        return operation(a, b)

    def linear(self, operation: Linear, operands: Operands, params: Params) -> Shaped:
        raise NotImplementedError

    def bilinear(self, operation: Bilinear, operands: Operands, params: Params) -> Shaped:
        raise NotImplementedError

    def general(self, operation: General, operands: Operands, params: Params) -> Result:
        raise NotImplementedError

    def constant(self, operation: Constant, operands: Operands, params: Params) -> Any:
        if self.notes is not None and self.differentiates and is_in_a_solver():
            _note_solver(self.notes)
        return operation(*self.primals(operands), **params)

    def control(self, operation: Control, operands: Operands, params: Params) -> Any:
        return operation.unrolled(*operands, **params)

    def effect(self, effect: Effect, tracer: Tracer, params: Params) -> None:
        effect.evaluate(tracer, **params)

    # What Python code does with a value besides operations. Only a tag that records needs to know.

    def pin(self, tracer: Tracer) -> Shaped:
        """The primal of `tracer`, on which Python code is about to base a decision."""
        return tracer.primal

    def expect(self, tracer: Tracer, usual: bool) -> bool:
        """`pin` for a truth value that is nearly always `usual`, as a tag with no values then assumes."""
        return bool(pin(tracer))

    def look(self, tracer: Tracer) -> Shaped:
        """The primal of `tracer`, whose entries Python code is about to read, though it needs no guard."""
        return tracer.primal

    def give_up(self, reason: str) -> None:
        """Python code is about to base a decision on something that no guard can check."""

    def note_doubt(self, tracer: Tracer, place: Hashable) -> None:
        """Where the mask `tracer` is true, a step at this `place` in `f` leaves a doubt."""

    def note_sign(self, tracer: Tracer) -> None:
        """The hollow `tracer` stands for a number that carries a derivative, and is tested for its sign."""

    def note_unconfirmed(self, notes: Notes) -> None:
        """A transform has ended with the doubts in `notes`, and no witness can run inside this tag."""

    def note_recording(self, is_a_map: bool) -> None:
        """One run of a body is about to stand for all its trips."""

    def note_unrolled(self, place: str, reason: str) -> None:
        """The loop at this `place` is about to run trip by trip, in Python."""

    def note_hidden_loop(self) -> None:
        """A library is about to run a loop that is worth recording, though `f` may have none of its own."""

    def is_side_effect(self, place: Hashable) -> bool:
        """Whether nothing that runs under this tag reads the counter or the log in that `place`."""
        return False

    def note_objects(self, tracer: Tracer) -> None:
        """The entries of `tracer`, which carries no derivative, are going into an array of objects."""

    def note_conversion(self) -> None:
        """A tracer that carries no derivative is going into a plain float."""

    def note_change(self, thing: object) -> None:
        """This object is about to change in a way that no snapshot could undo."""

    def note_record(self, kind: type) -> None:
        """A dataclass or attrs instance of this class is being taken apart."""

    def weakened(self, tracer: Tracer) -> Operand:
        """The scalar `tracer` as a Python number, which takes the precision of what it meets."""
        return tracer


_SOLVER = Doubt(
    "decision",
    "a solver that duals does not follow decides on a number that carries a derivative",
    "Call it from a function that has its source in a file.",
)


def _note_solver(notes: Notes) -> None:
    """Its answer would have the slope of its steps, which may be none. Adapted code has its rule."""
    if notes.setting.way != "adapted":
        raise DerivativeLostError(f"The derivative would be lost, since {_SOLVER.what}. {_SOLVER.way_out}")
    doubt(_SOLVER)


class Watcher(Protocol):
    """Takes the steps of every tag that is made, and of every sweep, while it is `running.watcher`."""

    def hook_for(self, tag: Tag) -> Hook: ...
    def visiting(self, visit: Visit) -> Visit: ...


class _Running(threading.local):
    tag: Tag  # the innermost transform in this thread
    adapted = 0  # how many adapted calls are open in it
    watcher: Watcher | None = None
    engine: Callable[..., Any] | None = None  # runs a long loop on plain values, while `jit` is compiling


running = _Running()
OUTSIDE = _Running.tag = Tag(lambda tracer: tracer)
OUTSIDE.order = 0


def running_trace() -> Tag | None:
    """The innermost tag that records in this thread: that of `jit`'s trace, or of a loop's body."""
    tag = running.tag
    while tag is not OUTSIDE and tag.differentiates:
        tag = tag.outer
    return None if tag is OUTSIDE else tag


def is_recording() -> bool:
    """Whether the steps of this moment go into the body of a loop."""
    trace = running_trace()
    return trace is not None and trace.is_staging


def outermost_trace() -> Tag | None:
    """That of `jit`, if one is running."""
    tag = running.tag
    while tag is not OUTSIDE and (tag.differentiates or tag.is_staging):
        tag = tag.outer
    return None if tag is OUTSIDE else tag


def expect_large_passes() -> None:
    """Those that `jit` makes as it compiles run once, and memory kept for more would only add to its peak."""
    if not running.engine:
        keep_freed_memory()


def _operator(name: str) -> Callable[..., Shaped]:
    return lambda *operands: TABLE[name](*operands)


def _reflected(name: str) -> Callable[..., Shaped]:
    return lambda self, other: TABLE[name](other, self)


def _arithmetic(name: str) -> tuple[Callable[..., Shaped], Callable[..., Shaped]]:
    return lambda a, b: a.tag.arithmetic(TABLE[name], a, b), lambda b, a: b.tag.arithmetic(TABLE[name], a, b)


class Tracer:
    """An immutable value that belongs to a tag. Rules compute with these; users never see one."""

    __slots__ = ("hooked", "primal", "tag")
    primal: Shaped
    tag: Tag
    hooked: object  # unset, but for what the tag's hook keeps here
    is_hollow = False  # whether its primal has only the form of the value

    if TYPE_CHECKING:
        shape: Shape
        ndim: int
        size: int
        dtype: DType
    else:  # these run no Python
        shape, ndim = property(attrgetter("primal.shape")), property(attrgetter("primal.ndim"))
        size, dtype = property(attrgetter("primal.size")), property(attrgetter("primal.dtype"))

    __array_ufunc__ = None  # so that `ndarray * tracer` comes to __rmul__
    __add__, __radd__ = _arithmetic("add")
    __sub__, __rsub__ = _arithmetic("subtract")
    __mul__, __rmul__ = _arithmetic("multiply")
    __truediv__, __rtruediv__ = _arithmetic("divide")
    __and__, __rand__ = _operator("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _operator("bitwise_or"), _reflected("bitwise_or")
    __neg__, __invert__ = _operator("negative"), _operator("invert")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]

    @property
    def weak(self) -> bool:
        """Whether it stands for one of Python's numbers, under `jit`."""
        return False

    def replace_parts(self, equal: Callable[[Shaped], Shaped]) -> None:
        """Put `equal(part)`, which has the same numbers, in place of its primal and of each derivative."""
        self.primal = equal(self.primal)

    def __bool__(self) -> bool:
        raise DualsTypeError("A derivative rule must not branch in Python on a value. Use `where`.")


MakeHandle = Callable[[Any], object]  # from a tag's own kind of tracer to what users hold


def leaked() -> LeakedNumberError:
    return LeakedNumberError(
        "This number belongs to a transform that has already returned, so its derivative is gone. "
        "To keep a value from inside f, return it with has_aux=True or store duals.stop_gradient(x)."
    )


def is_active(value: object) -> bool:
    """Whether `value` carries a derivative at any level."""
    while isinstance(value, Tracer):
        if value.tag.differentiates:
            return True
        value = value.primal
    return False


def is_weak(value: object) -> bool:
    return isinstance(value, Tracer) and value.weak


def without_derivatives(value: V | Shaped) -> V | Shaped:
    """Under `jit` the result may still be traced."""
    while isinstance(value, Tracer) and value.tag.differentiates:
        value = value.primal
    return value


def derivative_order(value: Operand) -> int:
    """The highest derivative being taken of `value`."""
    order = 0
    while isinstance(value, Tracer) and value.tag.differentiates:
        order += value.tag.degree
        value = value.primal
    return order


def pin(value: object) -> Any:
    """The plain value, for a decision in Python. Under `jit` this becomes a guard."""
    while isinstance(value, Tracer):
        if not value.tag.alive:
            raise leaked()
        value = value.tag.pin(value)
    return value


def expect(truth: object, usual: bool) -> bool:
    """``bool(pin(truth))``, where that is nearly always `usual`."""
    return truth.tag.expect(truth, usual) if isinstance(truth, Tracer) else bool(truth)


def look(value: object) -> Any:
    """The plain value, where its entries matter and yet later calls may have others."""
    while isinstance(value, Tracer):
        value = value.tag.look(value)
    return value


def is_hollow(value: object) -> bool:
    """Whether only the form of `value` is known."""
    value = without_derivatives(value)
    return isinstance(value, Tracer) and value.is_hollow


def is_staged(value: object) -> TypeGuard[Tracer]:
    """Whether `value` belongs to the body of a loop that is being recorded."""
    return isinstance(value, Tracer) and value.tag.is_staging


def tags_of(values: Iterable[object]) -> set[Tag]:
    """Those of the transforms and hand-built numbers that differentiate any of `values`."""
    tags = set[Tag]()
    for value in values:
        while isinstance(value, Tracer) and value.tag.differentiates:
            tags.update(value.tag.stands_for if value.tag.is_staging else [value.tag])
            value = value.primal
    return tags


def give_up(value: Operand, reason: str) -> None:
    """Under `jit`, run the plain call, unless `value` carries a derivative and so is a stand-in there too."""
    if isinstance(value, Tracer) and not is_active(value):
        value.tag.give_up(reason)


def peek(value: object) -> Any:
    """The plain value, where only its type or memory layout matters."""
    while isinstance(value, Tracer):
        value = value.primal
    return value
