"""The five classes of operation. An interpreter has one method for each, never one per operation."""

import math
import operator
from collections.abc import Callable, Sequence
from contextvars import Context
from typing import Any, ClassVar, NamedTuple

import numpy as np

from duals._core.conventions import KINK, doubt_if, policy, refusal, sealed
from duals._core.notes import is_watched
from duals._core.tags import TABLE, Tracer, leaked, pin, without_derivatives
from duals._core.types import Value
from duals.errors import DerivativeLostError, DualsTypeError

Rule = Callable[..., Any]
Interval = tuple[float, float]
REALS: Interval = (-math.inf, math.inf)
POSITIVE: Interval = (0.0, math.inf)

# On scalars an operator gives what its ufunc gives, in a tenth of the time.
_OPERATORS: dict[Any, Rule] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.negative: operator.neg,
    np.square: lambda x: x * x,
}
_DOUBLE = np.dtype(np.float64)
PYTHON_NUMBERS = frozenset((float, int, bool, complex))


class Operation:
    """A function that interpreters understand. Operands are positional; static parameters are keywords."""

    kind: ClassVar[str]  # the name of the interpreters' method for this class
    kink: Rule | None = None  # (y, *operands, **params) -> true where the slope is a convention
    quiet: Callable[[], Context] = sealed  # gives the context in which its rule runs

    def __init__(self, evaluate: Rule, name: str | None = None) -> None:
        self.evaluate = evaluate
        self.name = name or evaluate.__name__.lstrip("_")
        TABLE[self.name] = self

    def __repr__(self) -> str:
        return f"<{self.kind} operation {self.name}>"

    def __call__(self, *operands: Value, **params: Any) -> Value:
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
            return self.evaluate(*operands, **params)
        if not tag.alive:
            raise leaked()
        return getattr(tag, self.kind)(self, operands, params)

    def check_kink(self, y: Value, operands: Sequence[Value], params: dict[str, Any]) -> None:
        """Leave a doubt at a point where this operation has no slope, or inside `strict` refuse it."""
        if self.kink is None:
            return
        if policy.strict and np.any(pin(sealed().run(self.kink, y, *operands, **params))):
            raise refusal(f"{self.name} is exactly on a kink")
        if is_watched():
            doubt_if(self.kink(*map(without_derivatives, (y, *operands)), **params), KINK)


class Constant(Operation):
    """Piecewise constant, so it has no rule and its result carries no derivative."""

    kind = "constant"


class Elementwise(Operation):
    """Acts entry by entry, with broadcasting.

    Each partial is ``(y, *operands) -> ∂y/∂operand``, or None for an operand that cannot be
    differentiated. `domain` is the interval on which the operation is smooth, or one per operand.
    """

    kind = "elementwise"

    def __init__(
        self,
        evaluate: Rule,
        *partials: Rule | None,
        name: str | None = None,
        domain: Interval | tuple[Interval, ...] = REALS,
        kink: Rule | None = None,
    ) -> None:
        super().__init__(evaluate, name)
        self.partials = tuple(partial or self._refuse for partial in partials)
        self.differentiable = tuple(partial is not None for partial in partials)
        self.domains: Any = domain if isinstance(domain[0], tuple) else (domain,) * len(partials)
        self.kink = kink
        self.on_floats = _OPERATORS.get(evaluate, evaluate)  # `evaluate` for np.float64 operands

    def _refuse(self, *_: Value) -> Value:
        allowed = ", ".join(str(at + 1) for at, able in enumerate(self.differentiable) if able)
        raise DerivativeLostError(
            f"{self.name} can be differentiated only in argument {allowed}. "
            "If the other is meant as a constant, pass it through duals.stop_gradient."
        )

    def apply(self, primals: list[Value]) -> Value:
        """The result for `primals`, which are then left as the partials want them."""
        doubles = plain = scalars = True
        for x in primals:
            kind = type(x)
            if kind is np.ndarray and x.dtype is _DOUBLE:
                scalars = False
            elif kind is not np.float64 and kind is not float:
                doubles = False
                plain = plain and not isinstance(x, Tracer)
        if doubles and scalars and self.kink is None:
            primals[:] = map(np.float64, primals)
            return self.on_floats(*primals)
        y = self.evaluate(*primals) if plain else self(*primals)
        if not doubles or self.kink is not None or y.dtype is not _DOUBLE or float in map(type, primals):
            self.prepare(y, primals)
        return y

    def prepare(self, y: Value, primals: list[Value]) -> list[Value]:
        """The operands as partials want them: in the dtype of `y`, so that `n - 1` or `log(c)` is exact."""
        dtype = y.dtype
        for at, x in enumerate(primals):
            if type(x) in PYTHON_NUMBERS:
                primals[at] = dtype.type(x)
            elif x.dtype is not dtype and x.dtype != dtype:
                primals[at] = TABLE["cast"](x, dtype=dtype)
        if self.kink is not None:
            self.check_kink(y, primals, {})
        return primals


class Increment(NamedTuple):
    """A cotangent that is zero almost everywhere, as a function that adds it into a buffer."""

    add_to: Callable[[Value], Value]


class Linear(Operation):
    """Jointly linear in its first `arity` operands (None: in all). The rest are masks or indices.

    Parameters count axes from the end, so that `evaluate` accepts extra leading axes, such as
    directions. ``transpose(cotangent, shapes, *rest, **params)`` gives a cotangent or an
    `Increment` for each linear operand; the tape undoes broadcasting and casts.

    An operation that `writes` overwrites its first operand, which the caller must own outright,
    and its transpose may do the same to the cotangent.
    """

    kind = "linear"

    def __init__(
        self,
        evaluate: Rule,
        transpose: Rule,
        *,
        name: str | None = None,
        arity: int | None = 1,
        broadcasts: bool = False,
        writes: bool = False,
    ) -> None:
        super().__init__(evaluate, name)
        self.transpose = transpose
        self.arity = arity
        self.broadcasts = broadcasts
        self.writes = writes


class Bilinear(Operation):
    """Linear in each of two operands, which broadcast over their leading axes.

    ``transposes[i](cotangent, other operand)`` is the cotangent of operand i. The product rule
    multiplies with `chained`, the variant in which zero beats infinity, if there is one.
    """

    kind = "bilinear"

    def __init__(
        self, evaluate: Rule, *transposes: Rule, name: str | None = None, chained: "Bilinear | None" = None
    ) -> None:
        super().__init__(evaluate, name)
        self.transposes = transposes
        self.chained = chained or self


class General(Operation):
    """Anything else, with one rule: ``jvp(y, primals, tangents, **params)``.

    The rule is linear in the tangents, which are None for constants and may have extra leading
    axes. `y` may be a tuple, and the rule then returns one, with None for a constant entry.
    """

    kind = "general"

    def __init__(
        self, evaluate: Rule, jvp: Rule, *, name: str | None = None, kink: Rule | None = None
    ) -> None:
        super().__init__(evaluate, name)
        self.jvp = jvp
        self.kink = kink
