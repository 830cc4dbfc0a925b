"""`quad` and its kin: their limits, break points and weights."""

import dataclasses
import functools
import itertools
import math
import operator
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from duals._adapt.arrays.promotable import find_model
from duals._adapt.runtime.calls import Adapted
from duals._adapt.substitutes.faithful import with_value
from duals._array.handle import as_value, wrap
from duals._array.python_numbers import as_number
from duals._core.conventions import quiet
from duals._core.tags import expect, is_active, pin
from duals._core.types import Value
from duals._rules.constant import detach, isfinite
from duals._rules.piecewise import absolute
from duals._rules.structure import converted, imag, real, reshaped, stack
from duals._scipy.calls import Call, NotCompiled, failure, with_a_callback
from duals._scipy.integrate.integral import Rule, complaint, integral
from duals._scipy.integrate.shifts import shifted
from duals._solvers import switches
from duals._solvers.callbacks import Callback, Values, compiling, for_user
from duals._solvers.drivers import everywhere
from duals._solvers.sensitivities import DOUBLE, note_tolerance
from duals._solvers.sources import Source
from duals.errors import DerivativeLostError

_X = DOUBLE.type()
_WAVES = {"cos": np.cos, "sin": np.sin}
# Relative: how far inside its limit the integrand is taken, and how it may vary there.
_BESIDE, _STEADY = 1e-12, 1e-3


def _number(x: Any) -> Value:
    return converted(reshaped(as_value(x), ()), DOUBLE)


def _is_finite(x: Value) -> bool:
    return expect(isfinite(detach(x)), True)


def _smoothed(f: Callable[[Value], Value], u: Value, a: Value, b: Value) -> Value:
    """On [0, 1], in a variable that lingers at the ends, and so makes a square root there smooth."""
    return f(a + (b - a) * (u * u * (3 - 2 * u))) * ((b - a) * (6 * u * (1 - u)))


class _Integral:
    """Of ``callback(x, *parameters)`` times the call's weight."""

    def __init__(self, call: Call, callback: Callback, parameters: Values, shape: Any) -> None:
        self._call, self._callback, self._parameters = call, callback, parameters
        self._weight, self._wvar = call.get("weight"), converted(as_value(call.get("wvar", 0.0)), DOUBLE)
        self._tolerances = [detach(_number(call[name])) for name in ("epsabs", "epsrel")]
        names = ("limit", "weight", "maxp1", "limlst", "norm", "quadrature")
        self._rule = Rule(
            call.name, shape, call.stripped({x: call[x] for x in names if call.get(x) is not None})
        )

    def _between(
        self, callback: Callback, a: Value, b: Value, *more: Value, weight: Any, still: Any = (True, True)
    ) -> Value:
        options = self._rule.options | ({"weight": weight} if self._weight else {})
        rule = dataclasses.replace(self._rule, options=options, is_still=still)
        settings = map(detach, (a, b, *self._tolerances, self._wvar))
        return integral(*settings, *self._parameters, *more, callback=callback, rule=rule)

    def _with(self, key: str, function: Callable[..., Value], *more: Value) -> Callback:
        """A callback with `more` parameters: ``function(f, x, *more)``, where `f` is the present one."""
        callback, count = self._callback, len(self._parameters)

        def integrand(x: Value, *values: Value) -> Value:
            return function(lambda x: callback(x, *values[:count]), x, *values[count:])

        return callback.derived(key, integrand, [_X, *self._parameters, *more])

    def over(self, a: Value, b: Value) -> Value:
        weight, moves = self._weight, [is_active(x) and _is_finite(x) for x in (a, b)]
        if weight and weight.startswith("alg") and (any(moves) or is_active(self._wvar)):
            return self._with_singular_ends(a, b)
        if weight == "cauchy" and (any(moves) or is_active(self._wvar)):
            raise DerivativeLostError(
                "With weight='cauchy', the limits and wvar of quad cannot carry derivatives."
            )
        if any(moves) and not weight and not switches.has_switches(self._callback, [0], with_kinks=True):
            return self._substituted(a, b)
        still = not moves[0], not moves[1]
        found = (
            self._of_waves(a, b, still)
            if is_active(self._wvar)
            else self._between(self._callback, a, b, weight=weight, still=still)
        )
        for end, other, sign, does in ((a, b, -1, moves[0]), (b, a, 1, moves[1])):
            found = found + sign * self._beyond(end, detach(other), detach(found)) if does else found
        return found

    def _substituted(self, a: Value, b: Value) -> Value:
        """Over a constant range, so that a singularity at an end stays where it is."""
        if _is_finite(a) and _is_finite(b):
            callback = self._with("finite", _smoothed, a, b)
            return self._between(callback, _X, _X + 1, a, b, weight=None)
        end, limits = (a, (_X, b)) if _is_finite(a) else (b, (a, _X))
        return self._between(
            self._with("infinite", lambda f, u, end: f(end + u), end), *limits, end, weight=None
        )

    def _beyond(self, end: Value, other: Value, whole: Value) -> Value:
        """From the value of `end` to `end` itself, by Leibniz's rule on the integrand just inside."""
        fixed = detach(end)
        width = other - fixed if _is_finite(other) else np.sign(other) * (absolute(fixed) + 1)
        step = width * _BESIDE + as_value(np.sign(wrap(width))) * absolute(fixed) * 1e-14

        def f(x: Value, _: Value = None) -> Value:
            y = self._callback.with_doubts(x, *self._parameters)
            return y * as_value(_WAVES[self._weight](wrap(self._wvar * x))) if self._weight else y

        near, far = (detach(quiet().run(f, fixed + step * k)) for k in (1, 4))
        if not expect(
            everywhere(
                absolute((near - far) * width) <= _STEADY * (absolute(near * width) + absolute(whole))
            ),
            True,
        ):
            raise DerivativeLostError(
                f"The integrand of {self._call.name} is singular at a limit that carries a derivative, and "
                "it also has decisions, or cannot be recorded. Substitute a variable in which that limit is "
                "constant."
            )
        return shifted(f, fixed + step, np.zeros(self._rule.shape), end - fixed)

    def _of_waves(self, a: Value, b: Value, still: Any) -> Value:
        """cos (ω + δ) x and sin (ω + δ) x, by the addition theorems."""
        shift, found = self._wvar - detach(self._wvar), []
        for name, wave in _WAVES.items():
            callback = self._with(
                name, lambda f, x, shift, wave=wave: f(x) * as_value(wave(wrap(shift * x))), shift
            )
            weight = self._weight if name == "cos" else "cos" if self._weight == "sin" else "sin"
            found.append(self._between(callback, a, b, shift, weight=weight, still=still))
        return found[0] + found[1] if self._weight == "sin" else found[0] - found[1]

    def _with_singular_ends(self, a: Value, b: Value) -> Value:
        def integrand(f: Any, u: Value, a: Value, b: Value, powers: Value) -> Value:
            left, right, (alpha, beta) = wrap((b - a) * u), wrap((b - a) * (1 - u)), wrap(powers)
            logs = {"alg-loga": [left], "alg-logb": [right], "alg-log": [left, right]}.get(self._weight, [])
            return (
                f(a + (b - a) * u)
                * (b - a)
                * as_value(math.prod(map(np.log, logs), start=left**alpha * right**beta))
            )

        more = a, b, self._wvar
        return self._between(self._with("alg", integrand, *more), _X, _X + 1, *more, weight=None)


def _edges(call: Call) -> list[Value]:
    """The limits, and the break points between them in their order."""
    a, b = _number(call["a"]), _number(call["b"])
    points = [] if call.get("weight") else list(map(_number, call.get("points", ())))

    def is_before(x: Value, y: Value) -> bool:
        return bool(pin((detach(y) - detach(x)) * (detach(b) - detach(a)) > 0))

    inside = [x for x in points if is_before(a, x) and is_before(x, b)]
    return [a, *sorted(inside, key=functools.cmp_to_key(lambda x, y: -1 if is_before(x, y) else 1)), b]


def _by_scipy(call: Call, function: Any) -> tuple[Any, str | None]:
    """Its result, and why that is a failure. It tells only in its full output, and otherwise warns."""
    result = call.plainly(**{"full_output": True} | ({call.first: function} if function else {}))
    tolerances = call.number("epsabs"), call.number("epsrel")
    parts = [result]
    if call.get("complex_func"):
        parts = [
            (part(result[0]), part(result[1]), *result[2][x])
            for x, part in (("real", np.real), ("imag", np.imag))
        ]
    for part in parts:
        if len(part) > 3 and not call["full_output"]:
            warnings.warn(part[3], integrate.IntegrationWarning, stacklevel=2)
    reasons = filter(None, (complaint(part, *tolerances) for part in parts))
    return result if call["full_output"] else result[:2], next(reasons, None)


def quad(call: Call) -> Any:
    """And `quad_vec`."""
    forms: list[Any] = []

    def apply(things: tuple[Any, ...], x: Value) -> Value:
        y = as_value(Adapted(things[0])(for_user(x), *things[1]))
        y = y if call.name == "quad_vec" else reshaped(y, ())
        forms[:] = (
            y.shape,
            bool(call.get("complex_func")) or (y.dtype.kind == "c" and call.name == "quad_vec"),
        )
        return converted(stack(real(y), imag(y), axis=-1) if forms[1] else y, DOUBLE)

    def differentiate(callback: Callback, parameters: Values, plain: Any) -> Any:
        if compiling():
            call.require_none("wopts")
            result = (
                None,
                NotCompiled(call.name, "abserr"),
                *[NotCompiled(call.name, "full_output")] * bool(call["full_output"]),
            )
        else:
            is_plain = plain and not forms[1]
            result, reason = _by_scipy(call, is_plain and (lambda x, *_: plain(np.float64(x))))
            if reason:
                return call.unknown(result, [*call.met, *parameters], failure(call.name, reason))
            forms[:] = np.shape(result[0]), np.iscomplexobj(result[0])
            note_tolerance(call.number("epsrel"))
        whole = _Integral(call, callback, parameters, (*forms[0], *[2] * forms[1]))
        value = functools.reduce(
            operator.add, itertools.starmap(whole.over, itertools.pairwise(_edges(call)))
        )
        value = as_value(wrap(value)[..., 0] + 1j * wrap(value)[..., 1]) if forms[1] else value
        if compiling():
            return as_number(wrap(value)) if call.name == "quad" else wrap(value), *result[1:]
        return with_value(value, result[0]), *result[1:]

    return with_a_callback(call, Source(call.name, apply, (call[call.first], call.args)), [_X], differentiate)


def multiple(call: Call) -> Any:
    """`dblquad`, `tplquad` and `nquad`, as one `quad` inside another."""
    if call.name == "nquad":
        ranges, options = list(call["ranges"]), call.get("opts", {})
        options = options if isinstance(options, list | tuple) else [options] * len(ranges)
    else:
        pairs = [("qfun", "rfun")] * (call.name == "tplquad") + [("gfun", "hfun"), ("a", "b")]
        ranges = [(call[low], call[high]) for low, high in pairs]
        options = [{name: call[name] for name in ("epsabs", "epsrel")}] * len(ranges)
    things = call["func"], ranges, options, tuple(call.get("args", ()))
    if not Source(call.name, _nested, things).has_our_numbers and find_model(things) is None:
        return call.as_a_constant()
    if compiling():
        return (
            _nested(things),
            NotCompiled(call.name, "abserr"),
            *[NotCompiled(call.name, "full_output")] * bool(call.get("full_output")),
        )
    result = call.plainly()
    return with_value(as_value(_nested(things)), result[0]), *result[1:]


def _nested(things: tuple[Any, ...], *outer: Any) -> Any:
    """Over the variables before the `outer` ones."""
    f, ranges, options, args = things
    if len(outer) == len(ranges):
        return Adapted(f)(*outer, *args)
    limits, settings = (
        Adapted(x)(*outer, *args) if callable(x) else x
        for x in (ranges[-1 - len(outer)], options[-1 - len(outer)])
    )
    limits = (Adapted(x)(*outer[::-1]) if callable(x) else x for x in limits)
    return quad(Call(integrate.quad, (_inner, *limits), {**settings, "args": (things, *outer)}))[0]


def _inner(x: Any, things: tuple[Any, ...], *outer: Any) -> Any:
    return _nested(things, x, *outer)
