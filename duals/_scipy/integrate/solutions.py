"""The solution of one initial value problem, at times that may carry derivatives themselves."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from duals._adapt.runtime.calls import Adapted
from duals._adapt.substitutes.faithful import with_value
from duals._array.handle import as_value, wrap
from duals._core.conventions import quiet
from duals._core.tags import is_active, pin
from duals._core.types import Value
from duals._rules.constant import detach
from duals._rules.indexing import gather, index
from duals._rules.piecewise import absolute
from duals._rules.structure import concatenate, converted, expanded, imag, real, reshaped, swapped, where
from duals._scipy.integrate.equations import TIME, Controls, Equation
from duals._scipy.integrate.flow import flow
from duals._scipy.integrate.shifts import shifted
from duals._solvers import switches
from duals._solvers.callbacks import Values, compiling, for_user
from duals._solvers.sensitivities import DOUBLE
from duals._solvers.sources import Source


def as_doubles(x: Any) -> Value:
    return converted(as_value(x), DOUBLE)


class States:
    """Like `y0`. A complex one is solved for as its real parts and then its imaginary ones."""

    def __init__(self, y0: Any) -> None:
        value = as_value(y0)
        self.is_complex, self.size = value.dtype.kind == "c", value.size
        self.first = reshaped(
            self.as_real(reshaped(value, (value.size,))), (1, value.size * (1 + self.is_complex))
        )

    def as_real(self, y: Value) -> Value:
        if not self.is_complex:
            return converted(y, DOUBLE)
        y = converted(y, np.dtype(complex))
        return concatenate(real(y), imag(y), axis=-1)

    def as_given(self, y: Value) -> Value:
        if not self.is_complex:
            return y
        return index(y, key=(..., slice(self.size))) + 1j * index(y, key=(..., slice(self.size, None)))

    def source(self, name: str, f: Any, args: tuple[Any, ...], call: Callable[..., Any]) -> Source:
        """For a rate of change, which is ``call(f, t, y, *args)``."""

        def apply(things: tuple[Any, ...], t: Value, y: Value) -> Value:
            rate = as_value(
                call(
                    Adapted(things[0]), wrap(t), for_user(self.as_given(reshaped(y, y.shape[1:]))), *things[1]
                )
            )
            rate = reshaped(rate, (self.size,)) if rate.size == self.size else expanded(rate, (self.size,))
            return reshaped(self.as_real(rate), y.shape)

        return Source(name, apply, (f, args))


class Solution:
    """The `controls` have the start and the bound as the user gave them, and no times."""

    def __init__(self, equation: Equation, states: States, parameters: Values, controls: Controls) -> None:
        self.equation, self.states, self.parameters = equation, states, parameters
        atol = expanded(controls.atol, (states.size,))
        atol = reshaped(concatenate(*[atol] * (1 + states.is_complex), axis=-1), states.first.shape)
        self.controls = Controls(*map(detach, controls._replace(times=TIME, atol=atol)))
        start = reshaped(controls.start, (1,))
        self.first = self.moved(start, states.first, detach(start) - start)

    def rates(self, times: Value, ys: Value) -> Value:
        """For a row of `ys` for each time. At a switch, those just before it; at the start, after."""
        callback = self.equation.callback

        def at(times: Value, ys: Value) -> Value:
            return reshaped(
                quiet().run(
                    callback.over, [times, reshaped(ys, (times.size, 1, ys.shape[1]))], *self.parameters
                ),
                ys.shape,
            )

        if not switches.has_switches(callback, range(2 + len(self.parameters)), with_kinks=True):
            return at(times, ys)
        step = switches.INSIDE * (self.controls.bound - self.controls.start)
        steps = where(absolute(detach(times) - self.controls.start) <= absolute(step), step, -step)
        return at(times + steps, ys + reshaped(steps, (times.size, 1)) * detach(at(times, ys)))

    def moved(self, times: Value, ys: Value, shifts: Value) -> Value:
        """The states `ys`, which are at these `times`, as they are a little later."""
        return shifted(self.rates, times, ys, shifts)

    def at_constants(self, times: Value, known: Value = None, is_in_order: bool = True) -> Value:
        """A real row for each time. SciPy may have found them already."""
        if not times.size:
            return np.zeros((0, self.first.size))
        order = None
        if not is_in_order and times.size > 1:
            order = as_value(np.argsort(wrap(times * (self.controls.bound - self.controls.start))))
            times, known = gather(times, order, trailing=0), None if known is None else known[order]
        known = None if known is None else np.ascontiguousarray(self.states.as_real(known)[:, None])
        operands = *self.controls._replace(times=times), self.first, *self.parameters
        ys = flow(*operands, callback=self.equation.callback, equation=self.equation, known=known)
        ys = reshaped(ys, (times.size, self.first.size))
        return ys if order is None else gather(ys, as_value(np.argsort(wrap(order))), trailing=1)

    def at(self, times: Value, known: Value = None, is_in_order: bool = True) -> Value:
        fixed = detach(times)
        ys = self.at_constants(fixed, known, is_in_order)
        return self.moved(fixed, ys, times - fixed) if is_active(times) else ys

    def note_doubts(self, t: Value, y: Value) -> None:
        """A tie on the way is over at once. One that lasts, as at an equilibrium, is there at the end."""
        quiet().run(self.equation.callback.with_doubts, t, reshaped(y, self.first.shape), *self.parameters)


class DenseOutput(integrate.OdeSolution):  # type: ignore[misc]
    """`theirs` is SciPy's own, unless the call is compiled."""

    def __init__(self, solution: Solution, theirs: Any, start: Any, end: Any) -> None:
        self.__dict__.update(vars(theirs) if theirs else {})
        self._solution, self._theirs = solution, theirs
        is_forwards = wrap(solution.controls.bound >= solution.controls.start)
        self.t_min, self.t_max = np.where(is_forwards, start, end)[()], np.where(is_forwards, end, start)[()]

    def __call__(self, t: Any) -> Any:
        if (times := as_doubles(t)).ndim > 1:
            raise ValueError("`t` must be a float or 1-D array.")
        solution, known = self._solution, None if compiling() else self._theirs(pin(detach(times)))
        solution.equation.callback.require_unchanged()
        rows = None if known is None else known.T.reshape(times.size, solution.states.size)
        ys = solution.states.as_given(solution.at(reshaped(times, (times.size,)), rows, is_in_order=False))
        return result_like(reshaped(swapped(ys), (solution.states.size, *times.shape)), known)


def result_like(value: Value, known: Any) -> Any:
    return wrap(value) if known is None else with_value(value, known)
