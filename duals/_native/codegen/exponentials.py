"""LLVM text for exp, cosh and tanh of a vector, on any system.

glibc's look up tables by gathers, which take several times as long as this polynomial on many
processors, and its exp turns to scalar code where the result underflows, as in a Gaussian's tails.
"""

import functools
import math
from collections.abc import Callable

from duals._native.ir.scalars import literal

NAMES = ("exp", "cosh", "tanh")
_ROUNDER = 1.5 * 2.0**52  # added to a small number, it leaves the nearest integer in the lowest bits
_BIAS = 1023  # of an exponent
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has 32 bits, so k * it is exact
# Chebyshev's fit to (exp(r) - 1 - r) / r**2 for |r| <= ln(2) / 2. It moves exp(r) by less than 2**-56.
_SERIES = (
    *(0.5000000000000001, 0.16666666666666669, 0.04166666666662413, 0.008333333333330062),
    *(0.0013888888917213717, 0.00019841269863053618, 2.4801521295954376e-05, 2.7557268459997064e-06),
    *(2.7620088445409746e-07, 2.510038549551032e-08),
)

Operand = str | float


class Writer:
    """`line` takes an instruction, and gives the name of its result."""

    def __init__(self, lanes: int, line: Callable[[str], str]) -> None:
        self._lanes, self._line = lanes, line
        self._type, self._bits = f"<{lanes} x double>", f"<{lanes} x i64>"

    def write(self, name: str, x: str) -> str:
        return {"exp": self._exp, "cosh": self._cosh, "tanh": self._tanh}[name](x)

    def _exp(self, x: str) -> str:
        vanishes = self._op("fcmp olt", x, -746.0)
        return self._select(vanishes, 0.0, self._scaled_exp(self._select(vanishes, 0.0, x), 0))

    def _cosh(self, x: str) -> str:
        half = self._scaled_exp(self._call("fabs", x), -1)
        return self._op("fadd", half, self._op("fdiv", _value(0.25), half))

    def _scaled_exp(self, x: str, power: int) -> str:
        """exp(x) 2**power, for x from -746."""
        k, m = self._reduced(self._at_most(x, 711.0), 2 * _BIAS + power)
        # 2**k comes in two halves, since it may be out of range where the result is not.
        half = self._line(f"lshr {self._bits} {k}, splat (i64 1)")
        scale, rest = self._two_to(half), self._two_to(self._line(f"sub {self._bits} {k}, {half}"))
        return self._op("fmul", self._call("fmuladd", m, scale, scale), rest)

    def _tanh(self, x: str) -> str:
        """tanh |x| = e / (e + 2), where e = expm1(2 |x|). From 20 on it rounds to 1."""
        k, m = self._reduced(self._op("fmul", self._at_most(self._call("fabs", x), 20.0), 2.0), _BIAS)
        scale = self._two_to(k)
        e = self._call("fmuladd", m, scale, self._op("fsub", scale, 1.0))
        return self._call("copysign", self._op("fdiv", e, self._op("fadd", e, 2.0)), x)

    def _reduced(self, x: str, bias: int) -> tuple[str, str]:
        """For exp(x) = 2**k (1 + m): an integer with k + `bias` in its lowest bits, and m."""
        rounded = self._call("fmuladd", x, 1 / math.log(2), _ROUNDER + bias)
        k = self._op("fsub", rounded, _ROUNDER + bias)
        r = self._call("fmuladd", k, -_LN2_LOW, self._call("fmuladd", k, -_LN2_HIGH, x))
        square = self._op("fmul", r, r)
        fourth = self._op("fmul", square, square)
        # Two rounds of Estrin's scheme, whose steps do not wait for each other as Horner's do.
        terms: list[Operand] = list(_SERIES)
        for power in (r, square):
            pairs = zip(terms[1::2], terms[::2], strict=False)
            terms = [*(self._call("fmuladd", b, power, a) for b, a in pairs), *terms[len(terms) & ~1 :]]
        series = functools.reduce(lambda y, term: self._call("fmuladd", y, fourth, term), terms[::-1])
        bits = self._line(f"bitcast {self._type} {rounded} to {self._bits}")
        return bits, self._call("fmuladd", square, series, r)

    def _two_to(self, biased: str) -> str:
        exponent = self._line(f"shl {self._bits} {biased}, splat (i64 52)")
        return self._line(f"bitcast {self._bits} {exponent} to {self._type}")

    def _at_most(self, x: str, bound: float) -> str:
        return self._select(self._op("fcmp ogt", x, bound), bound, x)  # which keeps NaN

    def _select(self, condition: str, *values: Operand) -> str:
        return self._line(f"select <{self._lanes} x i1> {condition}, {self._typed(values)}")

    def _op(self, name: str, a: str, b: Operand) -> str:
        return self._line(f"{name} {self._type} {a}, {_value(b)}")

    def _call(self, name: str, *args: Operand) -> str:
        return self._line(f"call {self._type} @llvm.{name}.v{self._lanes}f64({self._typed(args)})")

    def _typed(self, values: tuple[Operand, ...]) -> str:
        return ", ".join(f"{self._type} {_value(x)}" for x in values)


def _value(x: Operand) -> str:
    return x if isinstance(x, str) else f"splat (double {literal(x, 'double')})"


def symbol(name: str, lanes: int) -> str:
    return f"duals_{name}_{lanes}"


def _definition(name: str, lanes: int) -> str:
    type = f"<{lanes} x double>"
    lines = [f"define {type} @{symbol(name, lanes)}({type} %x) #0 {{"]

    def line(instruction: str) -> str:
        lines.append(f"%v{len(lines)} = {instruction}")
        return f"%v{len(lines) - 1}"

    result = Writer(lanes, line).write(name, "%x")
    return "\n".join([*lines, f"ret {type} {result}", "}"])


def source(lanes: int) -> str:
    attributes = 'attributes #0 = { nounwind "min-legal-vector-width"="512" }'
    return "\n".join([*(_definition(name, lanes) for name in NAMES), attributes])
