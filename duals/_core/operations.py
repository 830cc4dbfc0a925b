"""The six classes of operation. An interpreter has one method for each, never one per operation."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from contextvars import Context
from typing import Any, ClassVar, Literal, NamedTuple, NoReturn, TypedDict, Unpack

import numpy as np
from numpy import float64, ndarray

from duals._core.conventions import KINK, doubt_if, policy, refusal, sealed
from duals._core.notes import is_watched
from duals._core.tags import TABLE, Tracer, leaked, pin, without_derivatives
from duals._core.types import DOUBLE, Operand, Params, Result, Shaped
from duals.errors import DerivativeLostError, DualsTypeError

Rule = Callable[..., Any]
Interval = tuple[float, float]
REALS: Interval = (-math.inf, math.inf)
POSITIVE: Interval = (0.0, math.inf)

# On scalars an operator gives what its ufunc gives, in a tenth of the time.
_OPERATORS: dict[Rule, Rule] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.negative: operator.neg,
    np.square: lambda x: x * x,
}
PYTHON_NUMBERS = frozenset((float, int, bool, complex))

# On which entries of the operands each entry of the result depends.
Coupling = Literal[
    "none",
    "entry",  # those in its own place
    "move",  # one, of which it is a copy
    "choice",  # one of two, by a mask
    "write",  # one of the part, or else of the base; or with `add`, both
    "reduction",  # all along `axes`, or the last axis
    "axis",  # all along `axis`, or in its column
    "scan",  # all up to its own, along the last axis
    "product",  # a row and a column
    "sparse product",  # those that the rows of the parameter `factor` name
    "convolution",
    "matrices",  # the matrix in its own place in each stack
    "factor",  # likewise for the first operand; the others are constants
    "all",
]
MOVING = ("move", "choice", "write")


class Traits(TypedDict, total=False):
    """What an operation may declare besides its rule."""

    name: str
    kink: Rule  # (y, *operands, **params) -> true where the slope is a convention
    form: (
        Rule  # (*operands, **params) -> a result that is never read, if a miniature would not show its shape
    )
    coupling: Coupling
    passes_nan: bool  # whether a NaN in an operand either reaches the result or has no bearing on it
    is_solver: bool  # whether it is slow, may fail, takes no further axes, and has only `form` for its form
    driver: Rule  # (*operands, **params) -> a solver's result from loops of other operations, or None


class Operation:
    """A function that interpreters understand. Operands are positional; static parameters are keywords.

    Its `kind` names the method of `Tag` that takes it.
    """

    kind: ClassVar[Literal["constant", "elementwise", "linear", "bilinear", "general", "control"]]
    kink: Rule | None = None
    form: Rule | None = None
    driver: Rule | None = None
    coupling: Coupling = "all"
    passes_nan = is_solver = False
    writes = False
    quiet: Callable[[], Context] = sealed  # gives the context in which its rule runs

    def __init__(self, evaluate: Rule, **traits: Unpack[Traits]) -> None:
        self.evaluate = evaluate
        self.name = evaluate.__name__.lstrip("_")
        for trait, value in traits.items():
            setattr(self, trait, value)

    def __repr__(self) -> str:
        return f"<{self.kind} operation {self.name}>"

    def __call__(self, *operands: Operand, **params: object) -> Shaped:
        tag = None
        for operand in operands:
            if isinstance(operand, Tracer):
                other = operand.tag
                if tag is None or other.order > tag.order:
                    tag = other
                elif other is not tag and other.order == tag.order:
                    raise DualsTypeError(
                        "These numbers have unrelated perturbations and do not mix: they come from two "
                        "calls of Dual.variables, or are of different kinds (Dual, Dual.variables, "
                        "HyperDual, Var). Make all the inputs in one way, in one call."
                    )
        if tag is None:
            y: Shaped = self.evaluate(*operands, **params)
        elif tag.alive:
            y = (tag.hook or getattr(tag, self.kind))(self, operands, params)
        else:
            raise leaked()
        return y

    def check_kink(self, y: Result, operands: Sequence[Operand], params: Params) -> None:
        """Leave a doubt at a point where this operation has no slope, or inside `strict` refuse it."""
        if self.kink is None:
            return
        if policy.strict and np.any(pin(sealed().run(self.kink, y, *operands, **params))):
            raise refusal(f"{self.name} is exactly on a kink")
        if is_watched():
            doubt_if(self.kink(*map(without_derivatives, (y, *operands)), **params), KINK)


def enter(members: Iterable[object]) -> None:
    """Put the operations among these in the table."""
    TABLE.update({x.name: x for x in members if isinstance(x, Operation)})


class Constant(Operation):
    """Piecewise constant, so it has no rule and its result carries no derivative."""

    kind = "constant"
    __call__: Rule  # its result may be any object


class Effect(Constant):
    """A look at one value, which has no result and may leave a note or raise. `evaluate` takes tracers too.

    It is an operation so that the body of a loop can make it on every trip.
    """

    def __call__(self, x: Operand, /, **params: object) -> None:  # type: ignore[override]
        if isinstance(x := without_derivatives(x), Tracer):
            x.tag.effect(self, x, params)
        else:
            self.evaluate(x, **params)


class Elementwise(Operation):
    """Acts entry by entry, with broadcasting.

    Each partial is ``(y, *operands) -> ∂y/∂operand``, or None for an operand that cannot be
    differentiated. `domain` is the interval on which the operation is smooth, or one per operand.
    `linear` says in which operands it is linear.
    """

    kind = "elementwise"
    coupling = "entry"

    def __init__(
        self,
        evaluate: Rule,
        *partials: Rule | None,
        domain: Interval | tuple[Interval, ...] = REALS,
        linear: Literal["jointly", "in each", "in the first"] | None = None,
        **traits: Unpack[Traits],
    ) -> None:
        self.linear, self.passes_nan = linear, linear is not None
        super().__init__(evaluate, **traits)
        self.partials: tuple[Rule, ...] = tuple(partial or self._refuse for partial in partials)
        self.differentiable = tuple(partial is not None for partial in partials)
        self.domains = domain if isinstance(domain[0], tuple) else (domain,) * len(partials)
        self.on_floats: Callable[..., Shaped] = _OPERATORS.get(evaluate, evaluate)  # for np.float64

    def _refuse(self, *_: Operand) -> NoReturn:
        allowed = ", ".join(str(at + 1) for at, able in enumerate(self.differentiable) if able)
        raise DerivativeLostError(
            f"{self.name} can be differentiated only in argument {allowed}. "
            "If the other is meant as a constant, pass it through duals.stop_gradient."
        )

    def of_two(self, a: Operand, b: Operand) -> Shaped:
        """``self(a, b)`` for one of the four operations of arithmetic, by the quickest way."""
        if isinstance(a, Tracer):
            return a.tag.arithmetic(self, a, b)
        if isinstance(b, Tracer):
            return b.tag.arithmetic(self, a, b)
        return self.on_floats(a, b) if type(a) is type(b) is float64 else self.evaluate(a, b)

    def apply(self, primals: list[Operand]) -> Shaped:
        """The result for `primals`, which are then left as the partials want them."""
        doubles = scalars = True
        for x in primals:
            if type(x) is ndarray and x.dtype is DOUBLE:
                scalars = False
            elif type(x) is not float64 and type(x) is not float:
                doubles = False
        if doubles and scalars and self.kink is None:
            primals[:] = map(float64, primals)  # type: ignore[arg-type]
            return self.on_floats(*primals)
        y: Shaped = self.evaluate(*primals) if doubles else self(*primals)
        if not doubles or self.kink is not None or y.dtype is not DOUBLE or float in map(type, primals):
            self.prepare(y, primals)
        return y

    def prepare(self, y: Shaped, primals: list[Operand]) -> list[Operand]:
        """The operands as partials want them: in the dtype of `y`, so that `n - 1` or `log(c)` is exact."""
        dtype = y.dtype
        for at, x in enumerate(primals):
            if type(x) in PYTHON_NUMBERS:
                primals[at] = dtype.type(x)
            elif x.dtype is not dtype and x.dtype != dtype:  # type: ignore[union-attr]
                primals[at] = TABLE["cast"](x, dtype=dtype)
        if self.kink is not None:
            self.check_kink(y, primals, {})
        return primals


class Increment(NamedTuple):
    """A cotangent that is zero almost everywhere, as a function that adds it into a buffer."""

    add_to: Callable[[Shaped], Shaped]


class Linear(Operation):
    """Jointly linear in its first `arity` operands (None: in all). The rest are masks or indices.

    Parameters count axes from the end, so that `evaluate` accepts extra leading axes, such as
    directions. ``transpose(cotangent, shapes, *rest, **params)`` gives a cotangent or an
    `Increment` for each linear operand; the tape undoes broadcasting and casts.

    A write overwrites its first operand, which the caller must own outright, and its transpose
    may do the same to the cotangent.
    """

    kind = "linear"
    passes_nan = True

    def __init__(
        self, evaluate: Rule, transpose: Rule, *, arity: int | None = 1, **traits: Unpack[Traits]
    ) -> None:
        super().__init__(evaluate, **traits)
        self.transpose = transpose
        self.arity = arity
        self.broadcasts = self.coupling == "choice"
        self.writes = self.coupling == "write"


class Bilinear(Operation):
    """Linear in each of two operands, which broadcast over their leading axes.

    ``transposes[i](cotangent, other operand)`` is the cotangent of operand i. The product rule
    multiplies with `chained`, the variant in which zero beats infinity, if there is one.
    """

    kind = "bilinear"
    passes_nan = True

    def __init__(
        self, evaluate: Rule, *transposes: Rule, chained: "Bilinear | None" = None, **traits: Unpack[Traits]
    ) -> None:
        super().__init__(evaluate, **traits)
        self.transposes = transposes
        self.chained = chained or self


class General(Operation):
    """Anything else, with one rule: ``jvp(y, primals, tangents, **params)``.

    The rule is linear in the tangents, which are None for constants and may have extra leading
    axes. `y` may be a tuple, and the rule then returns one, with None for a constant entry.
    A tape runs the rule at zero and transposes it. It runs `taped` instead, if there is one.
    """

    kind = "general"
    __call__: Rule  # its result may be a tuple

    def __init__(
        self, evaluate: Rule, jvp: Rule, taped: Rule | None = None, **traits: Unpack[Traits]
    ) -> None:
        super().__init__(evaluate, **traits)
        self.jvp, self.taped = jvp, taped or jvp


class Control(Operation):
    """Runs other operations, which are among its parameters. Its result is a tuple.

    `unrolled` applies them one by one, which is right under any tag. So a mode needs a rule only for speed.
    """

    kind = "control"
    __call__: Rule

    def __init__(self, evaluate: Rule, unrolled: Rule, **traits: Unpack[Traits]) -> None:
        super().__init__(evaluate, **traits)
        self.unrolled = unrolled
