"""An integral between constant limits, as an operation. Its derivative is the integral of the derivative."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate

from duals._core.conventions import quiet
from duals._core.forms import hollow
from duals._core.types import Shape, Value
from duals._rules.constant import detach
from duals._rules.piecewise import absolute, maximum
from duals._rules.reductions import amax
from duals._rules.structure import reshaped
from duals._scipy.integrate import kronrod
from duals._scipy.integrate.equations import scalars_or_arrays
from duals._scipy.integrate.shifts import sizes
from duals._solvers import switches
from duals._solvers.callbacks import Callback, Values, aside
from duals._solvers.drivers import driver
from duals._solvers.sensitivities import DOUBLE, parts, placed, pulled, pushed, solver
from duals._transforms.vectors import entries, flattened
from duals.errors import ConvergenceError, DerivativeLostError

_SETTINGS = 5  # operands before the parameters: a, b, epsabs, epsrel, and the weight's own
_FEWEST_PANELS = 200  # that a derivative may use
_NOISE, _NEARLY = 1e-10, 100
_FEW = 16  # parameters, which reverse mode takes one by one


@dataclasses.dataclass(frozen=True, eq=False)
class Rule:
    """How to integrate a callback whose values have this `shape`."""

    name: str
    shape: Shape
    options: dict[str, Any]  # for SciPy
    is_still: tuple[bool, bool] = (True, True)  # whether each limit is a constant to the user too
    parent: Parent | None = None


class Parent(NamedTuple):
    """The integral of which another is the derivative, by its `moving` inputs. It has so many parameters."""

    callback: Callback
    rule: Rule
    parameters: int
    moving: list[int]

    @property
    def may_jump(self) -> bool:
        return switches.has_switches(self.callback, self.moving)


def complaint(result: tuple[Any, ...], epsabs: float, epsrel: float) -> str | None:
    """From the full output of `quad` or `quad_vec`. Rounding is no failure if it leaves the result good."""
    value, error, report, *rest = result
    message = rest[0] if rest else None if getattr(report, "success", True) else report.message
    is_good = error <= _NEARLY * max(epsabs, max(epsrel, _NOISE) * np.max(abs(value), initial=0))
    if not np.isfinite(value).all():
        return "the integral is not finite"
    return None if message is None or (is_good and "round" in message.lower()) else " ".join(message.split())


def _by_scipy(function: Callable[[float], Value], settings: Values, rule: Rule) -> Value:
    a, b, epsabs, epsrel, wvar = settings
    options = rule.options | {"epsabs": float(epsabs), "epsrel": float(epsrel), "full_output": True}
    if rule.name == "quad_vec":
        results = [integrate.quad_vec(function, float(a), float(b), **options)]
    else:
        options |= {"wvar": wvar.tolist()} if options.get("weight") else {}
        entries = functools.cache(lambda x: np.ravel(function(x)).tolist())  # most nodes serve all
        count = int(np.prod(rule.shape))
        results = [integrate.quad(lambda x, at: entries(x)[at], a, b, at, **options) for at in range(count)]
    for reason in filter(None, (complaint(x, epsabs, epsrel) for x in results)):
        what = "the derivative of the integrand" if rule.parent else "the integrand"
        raise ConvergenceError(f"{rule.name} has failed on {what}: {reason}")
    return np.reshape([x[0] for x in results], rule.shape)[()]


def _require_no_jump(parent: Parent, settings: Values, parameters: Values) -> None:
    (callback, rule, count, moving), (a, b), nodes = parent, settings[:2], set[float]()

    def noting(x: float) -> Value:
        nodes.add(x)
        return callback.plain(np.float64(x), *parameters[:count])

    _by_scipy(noting, settings, rule)
    step = switches.INSIDE * np.ptp([x for x in (a, b, *nodes) if np.isfinite(x)][:2]) * np.sign(b - a)
    ends = [
        (x, is_still)
        for x, is_still in zip((a + step, b - step), rule.is_still, strict=True)
        if np.isfinite(x)
    ]
    mesh = sorted((nodes - {a, b}) | {x for x, _ in ends})
    places = [
        switches.first_jump(lambda x: switches.sampled(callback, [x, *parameters[:count]], moving), mesh)
    ]
    places += (
        x
        for x, is_still in ends
        if is_still and switches.is_on_a_jump(callback, [x, *parameters[:count]], moving)
    )
    for place in (x for x in places if x is not None):
        raise DerivativeLostError(
            f"The integrand of {rule.name}{', or its slope,' * bool(rule.parent)} jumps at {place:.6g}, and "
            "that place moves with what is being differentiated. Pass it in points=, or integrate each side "
            "by itself."
        )


def _integral(*operands: Value, callback: Callback, rule: Rule) -> Value:
    operands = tuple(scalars_or_arrays(operands))
    settings, parameters = operands[:_SETTINGS], operands[_SETTINGS:]
    with aside():
        if rule.parent and rule.parent.may_jump and settings[0] != settings[1]:
            quiet().run(_require_no_jump, rule.parent, settings, parameters)
        return quiet().run(_by_scipy, lambda x: callback.plain(np.float64(x), *parameters), settings, rule)


@driver
def _driver(
    a: Value,
    b: Value,
    epsabs: Value,
    epsrel: Value,
    _: Value,
    *parameters: Value,
    callback: Callback,
    rule: Rule,
) -> Value:
    if rule.options.get("weight") or (rule.parent and rule.parent.may_jump):
        return None
    return kronrod.integral(callback, parameters, a, b, epsabs, epsrel, rule.shape)


def _of_derivative(
    y: Value, primals: Values, moving: list[int], callback: Callback, rule: Rule, shape: Shape
) -> tuple[Values, Rule]:
    """The settings and the rule. A derivative that is small beside `y` need only be good beside it."""
    a, b, epsabs, epsrel, wvar = primals[:_SETTINGS]
    size = absolute(detach(y))
    size = amax(size, axes=tuple(range(-y.ndim, 0))) if y.ndim else size
    options = rule.options | {"limit": max(rule.options["limit"], _FEWEST_PANELS)}
    parent = Parent(callback, rule, len(primals) - _SETTINGS, [1 + at - _SETTINGS for at in moving])
    settings = a, b, maximum(maximum(epsabs, epsrel * size), 1e-200), epsrel, wvar
    return settings, dataclasses.replace(rule, shape=shape, options=options, parent=parent)


def _jvp(y: Value, primals: Values, tangents: Values, *, callback: Callback, rule: Rule) -> Value:
    moving, parameters = [at for at, t in enumerate(tangents) if t is not None], primals[_SETTINGS:]
    size, count = sizes(primals, tangents), 1 + len(parameters)
    changes = [tangents[at] / reshaped(size, size.shape + (1,) * primals[at].ndim) for at in moving]

    def integrand(*values: Value) -> Value:
        return pushed(
            callback, values[:count], placed([1 + at - _SETTINGS for at in moving], values[count:], count)
        )[1]

    settings, inner = _of_derivative(y, primals, moving, callback, rule, size.shape + y.shape)
    derived = callback.derived((*moving, size.shape), integrand, [DOUBLE.type(), *parameters, *changes])
    found = integral(*settings, *parameters, *changes, callback=derived, rule=inner)
    return found * reshaped(size, size.shape + (1,) * y.ndim)


def _pullback(y: Value, primals: Values, moving: list[int], *, callback: Callback, rule: Rule) -> Any:
    parameters, inputs = primals[_SETTINGS:], [primals[at] for at in moving]
    if callback.routine is None or entries(inputs) <= _FEW:
        return None

    def pull(cotangent: Value) -> Values:
        lead = cotangent.shape[: cotangent.ndim - y.ndim]
        size = sizes([np.zeros(y.shape)], [cotangent])

        def integrand(*values: Value) -> Value:
            return flattened(
                pulled(callback, values[:-1], [1 + at - _SETTINGS for at in moving], values[-1]), lead
            )

        weights = cotangent / reshaped(size, lead + (1,) * y.ndim)
        settings, inner = _of_derivative(y, primals, moving, callback, rule, (*lead, entries(inputs)))
        derived = callback.derived((*moving, "back", lead), integrand, [DOUBLE.type(), *parameters, weights])
        found = integral(*settings, *parameters, weights, callback=derived, rule=inner)
        return parts(found * reshaped(size, (*lead, 1)), inputs)

    return pull


def _form(*_: Value, callback: Callback, rule: Rule) -> Value:
    return hollow(rule.shape, DOUBLE) if rule.shape else DOUBLE.type()


integral = solver(_integral, _jvp, _pullback, name="quad", form=_form, driver=_driver)
