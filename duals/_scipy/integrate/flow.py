"""The solution of an `Equation` at constant times as an operation, and its adjoint as another.

The derivative of either is the same operation on larger equations, so the error control covers it, and every
mode and order follows.
"""

import math
from typing import Any

import numpy as np

from duals._core.conventions import quiet
from duals._core.forms import hollow
from duals._core.tags import expect
from duals._core.types import Shape, Value
from duals._loops.lanes import moved
from duals._loops.schedule import Unforeseen
from duals._rules.constant import detach
from duals._rules.indexing import index
from duals._rules.piecewise import absolute, maximum, minimum
from duals._rules.powers import sqrt
from duals._rules.reductions import amax
from duals._rules.structure import concatenate, converted, expanded, reshaped, where
from duals._scipy.integrate import marching, paths
from duals._scipy.integrate.equations import (
    COUNT,
    TIME,
    Controls,
    Equation,
    scalars_or_arrays,
    split,
    stacked,
    with_tangents,
)
from duals._scipy.integrate.shifts import sizes
from duals._solvers import switches
from duals._solvers.callbacks import Callback, Values, aside
from duals._solvers.drivers import driver, everywhere
from duals._solvers.sensitivities import DOUBLE, directions, parts, pulled, solver
from duals._transforms.vectors import entries, flattened
from duals.errors import DerivativeLostError

# Up to so many directions, and so many entries in all of them, reverse mode takes them one by one.
_FEW, _SMALL = 32, 1000
_FINE = 1000  # steps, where the derivative's own have missed something
_NEGLIGIBLE = 1e-3  # of its usual size, an entry of the adjoint counts as zero in the error control


def _opened(operands: Values) -> tuple[Controls, Value, Values]:
    return Controls(*operands[:COUNT]), operands[COUNT], operands[COUNT + 1 :]


def _require_no_jump(
    equation: Equation, moving: tuple[int, ...], controls: Controls, y0: Value, parameters: Values
) -> None:
    blocks = equation.shape[0]
    own = controls._replace(atol=controls.atol[:blocks])
    paths.require_no_jump(equation, moving, y0[:blocks], parameters[: equation.count], own)


def _may_jump(equation: Equation | None, moving: tuple[int, ...]) -> bool:
    return equation is not None and switches.has_switches(equation.callback, [1, *(2 + at for at in moving)])


def _flow(*operands: Value, callback: Callback, equation: Equation, known: Value = None) -> Value:
    """The operands are the `Controls`, the first state and the parameters. The result may be `known`."""
    if known is not None:
        return known
    controls, y0, parameters = _opened(scalars_or_arrays(operands))
    with aside():
        if equation.parent:
            quiet().run(
                _require_no_jump,
                equation.parent,
                equation.moving,
                _as_for_parent(controls, equation),
                y0,
                parameters,
            )
        return quiet().run(paths.solved, equation, y0, parameters, controls)


@driver
def _flow_driver(*operands: Value, callback: Callback, equation: Equation, known: Value = None) -> Value:
    if marching.method_for(equation) is None or _may_jump(equation.parent, equation.moving):
        return None
    controls, y0, parameters = _opened(operands)
    return marching.solved(equation, y0, parameters, controls)


def _dilution(equation: Equation) -> float:
    """Error norms are means over all the entries, among which one block's would count for less."""
    return math.sqrt(equation.shape[0] / equation.parent.shape[0]) if equation.parent else 1.0


def _as_for_parent(controls: Controls, equation: Equation) -> Controls:
    return controls._replace(
        rtol=controls.rtol * _dilution(equation), atol=controls.atol * _dilution(equation)
    )


def _with_tangents(
    equation: Equation, operands: Values, tangents: Values, size: Value
) -> tuple[Equation, Controls, Values]:
    """The sensitivity equations, their controls, and their other operands."""
    (controls, y0, parameters), (change, *changes) = _opened(operands), tangents[COUNT:]
    larger = equation.with_tangents(parameters, changes, size.shape)
    atol = stacked(controls.atol, controls.atol * reshaped(size, (*size.shape, 1, 1))) / _dilution(larger)
    start = stacked(y0, np.zeros(size.shape + y0.shape) if change is None else change)
    others = [start, *parameters, *(t for t in changes if t is not None)]
    return larger, controls._replace(rtol=controls.rtol / _dilution(larger), atol=atol), others


def _flow_jvp(y: Value, primals: Values, tangents: Values, *, equation: Equation, **_: Any) -> Value:
    larger, controls, others = _with_tangents(equation, primals, tangents, size := sizes(primals, tangents))

    def solved(controls: Controls) -> tuple[Value, Value]:
        return split(flow(*controls, *others, callback=larger.callback, equation=larger), size.shape)

    again, change = solved(controls)
    allowed = (
        3 * sqrt(controls.rtol) * amax(absolute(detach(y)), axes=(-3,))
        + 100 * Controls(*primals[:COUNT]).atol
    )
    agrees = everywhere(absolute(detach(again) - detach(y)) <= allowed)
    if not expect(agrees, True):  # it may have stepped over a pulse
        longest = minimum(controls.max_step, absolute(controls.bound - controls.start) / _FINE)
        _, change = solved(controls._replace(max_step=longest))
    return moved(change, 0, size.ndim)


def _pullback(
    y: Value, primals: Values, moving: list[int], *, callback: Callback, equation: Equation, **_: Any
) -> Any:
    count = entries([primals[at] for at in moving])
    if callback.routine is None or (
        count <= _FEW and count * max(callback.routine.largest, y.shape[-1]) <= _SMALL
    ):
        return None
    controls, y0, parameters = _opened(primals)
    own = tuple(at - COUNT - 1 for at in moving if at > COUNT)
    inputs = [y0, *(parameters[at] for at in own)]

    def rate(t: Value, z: Value, y: Value, *parameters: Value) -> Value:
        """λ' = −λ ∂f/∂y and μ' = −λ ∂f/∂p, side by side."""
        weights = reshaped(index(z, key=(..., slice(y.size))), (z.shape[0], *y.shape))
        return -flattened(
            pulled(callback, [t, y, *parameters], [1, *(2 + at for at in own)], weights), z.shape[:1]
        )

    def pull(cotangent: Value) -> Values:
        lead = cotangent.shape[: cotangent.ndim - y.ndim]
        jumps = moved(reshaped(converted(cotangent, DOUBLE), (math.prod(lead), y.shape[0], y0.size)), 0, 1)
        atol = _adjoint_tolerance(detach(y), controls, detach(jumps), list(map(detach, inputs[1:])))
        adjoint = callback.derived(("adjoint", own, lead), rate, [TIME, atol, y0, *parameters])
        z = pulled_back(*primals, atol, jumps, callback=adjoint, equation=equation, moving=own)
        return parts(reshaped(z, (*lead, z.shape[-1])), inputs)[COUNT not in moving :]

    return pull


def _adjoint_tolerance(y: Value, controls: Controls, jumps: Value, parameters: Values) -> Value:
    """Each entry of the adjoint is a change in the result over a change in a state or a parameter."""
    states = flattened([amax(absolute(y), axes=(-3,)) + controls.atol / controls.rtol])
    states = where(states > 0, states, 1.0)
    result = reshaped(amax(absolute(jumps) * states, axes=(-3, -1)), (jumps.shape[1], 1))
    units = flattened([states, *(maximum(absolute(x), 1.0) for x in parameters)])
    return _NEGLIGIBLE * controls.rtol * where(result > 0, result, 1.0) / units


def _flow_form(*operands: Value, **_: Any) -> Value:
    controls, y0, _ = _opened(operands)  # type: ignore[assignment]
    return hollow((controls.times.size, *y0.shape), DOUBLE)


flow = solver(_flow, _flow_jvp, _pullback, name="solve_ivp", form=_flow_form, driver=_flow_driver)


def _pulled_back(*operands: Value, callback: Callback, equation: Equation, moving: tuple[int, ...]) -> Value:
    """The operands are those of `flow`, and then the adjoint's absolute tolerance and its jumps."""
    *operands, atol, jumps = scalars_or_arrays(operands)  # type: ignore[assignment]
    controls, y0, parameters = _opened(operands)
    try:
        with aside():
            quiet().run(_require_no_jump, equation, moving, controls, y0, parameters)
            return quiet().run(paths.pulled_back, equation, callback, y0, parameters, controls, jumps, atol)
    except Unforeseen as error:
        raise DerivativeLostError(
            f"The adjoint of {equation.name} has met a case that its record does not cover: {error}. Use "
            "forward mode."
        ) from None


@driver
def _pulled_back_driver(
    *operands: Value, callback: Callback, equation: Equation, moving: tuple[int, ...]
) -> Value:
    *operands, atol, jumps = operands  # type: ignore[assignment]
    method, (controls, y0, parameters) = marching.method_for(equation), _opened(operands)
    if (
        method is None
        or _may_jump(equation, moving)
        or not (method.interpolates or jumps.shape[-1] == y0.shape[-1])
    ):
        return None
    return marching.pulled_back(equation, callback, y0, parameters, controls, jumps, atol)


def _pulled_back_jvp(
    z: Value,
    primals: Values,
    tangents: Values,
    *,
    callback: Callback,
    equation: Equation,
    moving: tuple[int, ...],
) -> Value:
    lead: Shape = directions(primals, tangents)
    (*operands, atol, jumps), (*changes, _, change) = primals, tangents
    size = sizes(operands, changes) if any(t is not None for t in changes) else np.ones(lead)
    larger, controls, others = _with_tangents(equation, operands, changes, size)
    change = moved(np.zeros(lead + jumps.shape) if change is None else change, len(lead), 0)
    jumps = concatenate(
        jumps, reshaped(change, (jumps.shape[0], math.prod(lead) * jumps.shape[1], jumps.shape[2])), axis=-2
    )
    atol = stacked(atol, expanded(atol * reshaped(size, (*lead, 1, 1)), lead + atol.shape))
    function = with_tangents(callback, 2, equation.count, larger.moving, lead)
    adjoint = callback.derived((larger.moving, lead), function, [TIME, atol, *others])
    found = pulled_back(*controls, *others, atol, jumps, callback=adjoint, equation=larger, moving=moving)
    return split(found, lead)[1]


pulled_back = solver(
    _pulled_back,
    _pulled_back_jvp,
    name="solve_ivp",
    form=lambda *operands, **_: hollow(operands[-2].shape, DOUBLE),
    driver=_pulled_back_driver,
)
