"""A mode that writes steps on scalars as lines of Python on floats.

As the oldest tag it sees the arithmetic of any other mode, so the lines spell out that mode's rules.
"""

import math
from collections.abc import Hashable
from typing import Any, NoReturn

import numpy as np

from duals._core.conventions import sealed
from duals._core.operations import Constant, Elementwise, Linear, Operation
from duals._core.script import Script
from duals._core.tags import OUTSIDE, Tag, Tracer
from duals._core.types import Operand, Operands, Params, Shaped

# Where Python's floats give NumPy's bits, or raise. Its exp and log may differ in the last one.
_FORMS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "chain": "{} * {}",  # zero times infinity is NaN here, which the caller must test for
    "divide": "{} / {}",
    "negative": "-{}",
    "square": "{0} * {0}",
    "sqrt": "sqrt({})",
    "absolute": "abs({})",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "greater": "{} > {}",
    "greater_equal": "{} >= {}",
    "equal": "{} == {}",
    "not_equal": "{} != {}",
    "isnan": "{0} != {0}",
    "bitwise_and": "{} & {}",
    "bitwise_or": "{} | {}",
}
# The operator ** on scalars is C's pow, and np.power is not.
_POWERS = {"fixed_power": "pow({}, {})", "power": "pow({}, {})"}
NAMES = {"sqrt": math.sqrt, "pow": math.pow, "sealed": sealed, "float64": np.float64}


class Unwritable(Exception):
    """A step has no line, as when it needs an array or a decision."""


class Named(Tracer):
    """A variable of those lines. Its primal is a zero, which only gives its dtype."""

    __slots__ = ("name",)

    def __init__(self, tag: "Source", sample: Shaped, name: str) -> None:
        self.tag, self.primal, self.name = tag, sample, name


class Source(Tag):
    """The `lines` hold where none of the `exceptions` is true. They need `NAMES`, and raise as floats do."""

    differentiates = False
    degree = 0

    def __init__(self, script: Script, is_an_operator: bool) -> None:
        super().__init__(OUTSIDE.make_handle)
        self.hook = None
        self.lines: dict[str, str] = {}  # for each name, what it stands for
        self.exceptions: dict[str, None] = {}
        self._script, self._forms = script, _FORMS | _POWERS if is_an_operator else _FORMS
        self._known: dict[str, Named] = {}

    def text(self, x: Operand) -> str:
        if isinstance(x, Named):
            return x.name
        if np.ndim(x) or np.iscomplexobj(x):  # type: ignore[arg-type]
            raise Unwritable
        number = np.asarray(x).item()
        return f"({number!r})" if math.isfinite(number) else self._script.refer(number)

    def _line(self, form: str, operation: Operation, operands: Operands, params: Params) -> Named:
        text = form.format(*map(self.text, operands))
        if text not in self._known:
            if operation.quiet is not Operation.quiet:  # a user's
                raise Unwritable
            empty = [np.empty(0, x.dtype) if isinstance(x, Named) else x for x in operands]
            dtype = operation.evaluate(*empty, **params).dtype  # with no entries, so that nothing warns
            if dtype not in (np.float64, np.bool_):
                raise Unwritable
            self._known[text] = Named(self, dtype.type(0), f"v{len(self._known)}")
            self.lines[self._known[text].name] = text
        return self._known[text]

    def elementwise(self, operation: Elementwise | Constant, operands: Operands, params: Params) -> Named:
        has_floats = any(np.asarray(x).dtype.kind == "f" for x in self.primals(operands))
        if params or has_floats == operation.name.startswith("bitwise"):  # to Python, True + True is 2
            raise Unwritable
        form = self._forms.get(operation.name)
        if form is None:
            argument = "{}" if isinstance(operation.evaluate, np.ufunc) else "float64({})"
            arguments = ", ".join([self._script.refer(operation.evaluate), *[argument] * len(operands)])
            form = f"float(sealed().run({arguments}))"
            if operation.kind == "constant":  # which may give a truth value
                form = f"sealed().run({arguments}).item()"
        return self._line(form, operation, operands, params)

    def constant(self, operation: Constant, operands: Operands, params: Params) -> Named:
        return self.elementwise(operation, operands, params)

    def linear(self, operation: Linear, operands: Operands, params: Params) -> Named:
        if operation.name == "select":
            return self._line("{0} if {2} else {1}", operation, operands, params)
        if operation.name == "cast" and params["dtype"] == np.float64:
            return self._line("float({})", operation, operands, params)
        raise Unwritable

    def note_doubt(self, tracer: Tracer, place: Hashable) -> None:
        self.exceptions[self.text(tracer)] = None

    def expect(self, tracer: Tracer, usual: bool) -> bool:
        self.exceptions[f"not {self.text(tracer)}" if usual else self.text(tracer)] = None
        return usual

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise Unwritable

    bilinear = general = control = effect = pin = look = give_up = _refuse
