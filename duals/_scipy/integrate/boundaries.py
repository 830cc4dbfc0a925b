"""`solve_bvp`. A derivative solves twice as many equations, which SciPy does on a mesh of its own.

The unknown parameters are further states, which do not change along the way.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np
from scipy import integrate, linalg

from duals._adapt.runtime.calls import Adapted
from duals._array.handle import as_value, wrap
from duals._core.conventions import quiet
from duals._core.forms import hollow
from duals._core.tags import derivative_order, is_active, pin
from duals._core.types import Value
from duals._loops.loop import row
from duals._rules.constant import detach
from duals._rules.indexing import gather, index
from duals._rules.structure import along, concatenate, reshaped, stack, swapped
from duals._scipy.calls import Call, NotCompiled, failure, with_a_callback
from duals._scipy.integrate.equations import TIME, scalars_or_arrays
from duals._scipy.integrate.shifts import shifted, sizes
from duals._scipy.integrate.solutions import as_doubles, result_like
from duals._solvers import switches
from duals._solvers.callbacks import Callback, Values, aside, compiling, for_user
from duals._solvers.sensitivities import DOUBLE, note_tolerance, placed, pushed, solver
from duals._solvers.sources import Source
from duals.errors import DerivativeLostError

_GIVEN = 3  # operands before the parameters: the places of the results, the first mesh, and the guess on it
_MORE_NODES = 10  # times the user's limit, for a derivative


@dataclasses.dataclass(eq=False)
class _Problem:
    """``u' = rate(x, u, *parameters)`` and ``ends(u(a), u(b), *parameters) = 0``, with so many parameters."""

    rate: Callback
    ends: Callback
    count: int
    options: dict[str, Any]
    parent: _Problem | None = None  # of which this is the derivative
    moving: tuple[int, ...] = ()  # by these of that one's parameters
    _found: dict[tuple[bytes, ...], Any] = dataclasses.field(default_factory=dict)
    _derived: dict[tuple[int, ...], _Problem] = dataclasses.field(default_factory=dict)
    _is_sealed = True

    def solution(self, x: Value, guess: Value, parameters: Values) -> Any:
        """SciPy's result, which is kept for further places unless the call is compiled."""
        key = tuple(value.tobytes() for value in (x, guess, *parameters))
        if (result := self._found.get(key)) is None:
            result = self._solved(x, guess, parameters)
            if not getattr(self.rate, "is_compiled", False):
                self._found[key] = result
        return result

    def _solved(self, x: Value, guess: Value, parameters: Values) -> Any:
        if parent := self.parent:
            own = parameters[: parent.count]
            known, moving = parent.solution(x, guess, own), [1, *(2 + at for at in self.moving)]
            if switches.has_switches(parent.rate, moving):
                _require_no_jump(parent.rate, known, own, moving)
            x, guess = known.x, np.concatenate([known.y, 0 * known.y])
        result = integrate.solve_bvp(
            lambda x, u: self.rate.over([x, np.ascontiguousarray(u.T)], *parameters).T,
            lambda left, right: self.ends.plain(left, right, *parameters),
            x,
            guess,
            **self.options,
        )
        if not result.success:
            raise failure(
                "solve_bvp" + ", on the equations of the derivative," * bool(parent), result.message
            )()
        return result

    def with_a_tangent(self, width: int, values: Values, moving: tuple[int, ...]) -> _Problem:
        def doubled(callback: Callback, first: int, models: Values) -> Callback:
            def function(*given: Value) -> Value:
                halves = [
                    [index(u, key=(..., part)) for u in given[first:2]]
                    for part in (slice(width), slice(width, None))
                ]
                changes = placed(list(moving), given[2 + self.count :], self.count)
                inputs = [*given[:first], *halves[0], *given[2 : 2 + self.count]]
                return concatenate(
                    *pushed(callback, inputs, [*[None] * first, *halves[1], *changes]), axis=-1
                )

            return callback.derived((first, moving), function, [*models, *values])

        if moving not in self._derived:
            u, singular = np.zeros(2 * width), self.options["S"]
            nodes = self.options["max_nodes"] * (1 if self.parent else _MORE_NODES)
            singular = None if singular is None else linalg.block_diag(singular, singular)
            options = self.options | {"S": singular, "max_nodes": nodes}
            callbacks = doubled(self.rate, 1, [TIME, u]), doubled(self.ends, 0, [u, u])
            self._derived[moving] = _Problem(*callbacks, len(values), options, self, moving)
        return self._derived[moving]


def _require_no_jump(rate: Callback, known: Any, parameters: Values, moving: list[int]) -> None:
    mesh = known.x + np.r_[1, np.zeros(len(known.x) - 2), -1] * switches.INSIDE * np.ptp(known.x)
    place = switches.first_jump(
        lambda x: switches.sampled(rate, [x, known.sol(x), *parameters], moving), mesh
    )
    if place is not None:
        raise DerivativeLostError(
            f"The function of solve_bvp, or its slope, jumps at x = {place:.6g}, and that place moves with "
            "what is being differentiated. Solve for the two sides together, each in a variable from 0 to "
            "1."
        )


def _boundary(
    places: Value, x: Value, guess: Value, *parameters: Value, problem: _Problem, width: int
) -> Value:
    with aside():
        found = quiet().run(problem.solution, x, guess, scalars_or_arrays(parameters))
    return np.ascontiguousarray(found.sol(places).T)


def _jvp(u: Value, primals: Values, tangents: Values, *, problem: _Problem, width: int) -> Value:
    moving = tuple(at for at, t in enumerate(tangents[_GIVEN:]) if t is not None)
    size = sizes(primals, tangents)

    def along_one(size: Value, *changes: Value) -> Value:
        values = [*primals[_GIVEN:], *(t / size for t in changes)]
        larger = problem.with_a_tangent(width, values, moving)
        return (
            index(
                boundary(*primals[:_GIVEN], *values, problem=larger, width=2 * width),
                key=(..., slice(width, None)),
            )
            * size
        )

    given = size, *(t for t in tangents if t is not None)
    if not size.ndim:
        return along_one(*given)
    return stack(*(along_one(*(row(x, np.int64(k)) for x in given)) for k in range(size.size)), axis=-3)


boundary = solver(
    _boundary,
    _jvp,
    name="solve_bvp",
    form=lambda places, *_, problem, width: hollow((places.size, width), DOUBLE),
)


class _Spline:
    """The solution as a function. `theirs` is SciPy's own, unless the call is compiled."""

    def __init__(self, problem: _Problem, operands: Values, size: int, theirs: Any) -> None:
        self._problem, self._operands, self._size, self._theirs = problem, operands, size, theirs

    def rates(self, places: Value, us: Value) -> Value:
        return self._problem.rate.over([places, us], *self._operands[_GIVEN - 1 :])

    def states(self, places: Value) -> Value:
        self._problem.rate.require_unchanged()
        us = boundary(
            fixed := detach(places), *self._operands, problem=self._problem, width=self._operands[1].shape[0]
        )
        if is_active(places) and self._problem.options["S"] is not None:
            raise DerivativeLostError(
                "With a singular term S, the places of solve_bvp cannot carry derivatives."
            )
        return shifted(self.rates, fixed, us, places - fixed)

    def own(self, us: Value) -> Value:
        return swapped(index(us, key=(..., slice(self._size))))

    def __call__(self, x: Any, nu: int = 0) -> Any:
        places = reshaped(given := as_doubles(x), (given.size,))
        if nu > (self._problem.options["S"] is None):
            raise DerivativeLostError(
                f"duals has no derivative for sol(x, {nu}) from solve_bvp. Use its equations."
            )
        us = self.states(places)
        value = reshaped(self.own(self.rates(places, us) if nu else us), (self._size, *given.shape))
        return result_like(value, None if compiling() else self._theirs(pin(detach(given)), nu))


class _Bvp:
    def __init__(self, call: Call) -> None:
        self._call, self._x, y = call, as_doubles(call["x"]), detach(as_value(call["y"]))
        if y.dtype.kind == "c" or is_active(as_value(call.get("S", 0))):
            raise DerivativeLostError(
                "duals differentiates solve_bvp only in real numbers, and with a constant S."
            )
        self._size, self._p = y.shape[0], detach(as_doubles(call.get("p", np.zeros(0))))
        self._guess = self._with_p(as_doubles(wrap(y)), self._p)
        self._u = np.zeros(self._guess.shape[0])

    def _with_p(self, y: Value, p: Value) -> Value:
        return concatenate(y, reshaped(p, (p.size, 1)) * np.ones(y.shape[1]), axis=-2) if p.size else y

    def _unknown(self, u: Value) -> list[Any]:
        return [for_user(index(u, key=(..., slice(self._size, None))))] if self._call["p"] is not None else []

    def _own(self, u: Value) -> Any:
        return for_user(index(u, key=(..., slice(self._size))))

    def _rate(self, things: tuple[Any, ...], t: Value, u: Value) -> Value:
        rate = Adapted(things[0])(wrap(reshaped(t, (1,))), self._own(u)[:, None], *self._unknown(u))
        return concatenate(reshaped(as_doubles(rate), (self._size,)), np.zeros(self._p.size), axis=-1)

    def _ends(self, things: tuple[Any, ...], left: Value, right: Value) -> Value:
        return as_doubles(Adapted(things[0])(self._own(left), self._own(right), *self._unknown(left)))

    def run(self) -> Any:
        call = self._call
        rate = Source(call.name, self._rate, (call["fun"],))
        ends = Source(call.name, self._ends, (call["bc"],))
        return with_a_callback(
            call, rate, [TIME, self._u], functools.partial(self._differentiated, ends), ends
        )

    def _problem(self, rate: Callback, own: Values, source: Source) -> tuple[_Problem, Values]:
        """Both callbacks take all the parameters. The last two are the mesh's ends and their shifts."""
        call = self._call
        ends, others = source.lifted([self._u, self._u], may_record=rate.routine is not None)
        count = len(own)
        edges = gather(self._x, np.array([0, -1]), trailing=0)
        parameters, order = [*own, *others, detach(edges), edges - detach(edges)], derivative_order(edges)

        def moved_ends(left: Value, right: Value, *values: Value) -> Value:
            us = shifted(
                lambda *rows: rate.over(rows, *values[:count]),
                values[-2],
                stack(left, right, axis=-2),
                values[-1],
                order,
            )
            return ends(*(index(us, key=along(-2, at)) for at in range(2)), *values[count:-2])

        options = call.stripped({name: call[name] for name in ("tol", "bc_tol", "max_nodes", "S")})
        if options["S"] is not None:
            options["S"] = linalg.block_diag(options["S"], np.zeros((self._p.size,) * 2))
        both = rate if ends.routine is not None else ends
        callbacks = (
            rate.derived(
                "all", lambda t, u, *values: rate(t, u, *values[:count]), [TIME, self._u, *parameters]
            ),
            both.derived("ends", moved_ends, [self._u, self._u, *parameters]),
        )
        return _Problem(*callbacks, len(parameters), options), parameters

    def _differentiated(self, ends: Source, rate: Callback, own: Values, _: Any) -> Any:
        call, x, guess = self._call, detach(self._x), self._guess
        if compiling():
            result = integrate.solve_bvp(lambda x, y: 0 * y, lambda left, right: left, [0, 1], [[0, 0]])
            result.update(
                {name: NotCompiled(call.name, name) for name in ("x", "y", "yp", "rms_residuals", "niter")}
            )
        else:
            if not (result := call.plainly()).success:
                return call.unknown(result, call.met, failure(call.name, result.message))
            note_tolerance(call.number("tol"))
            x, guess = result.x, self._with_p(result.y, result.p if self._p.size else self._p)
        problem, parameters = self._problem(rate, own, ends)
        spline = result.sol = _Spline(problem, [x, guess, *parameters], self._size, result.sol)
        if self._p.size:
            found = index(spline.states(index(x, key=(..., slice(1)))), key=(..., 0, slice(self._size, None)))
            result.p = result_like(found, None if compiling() else result.p)
        if not compiling():
            first, last = (index(self._x, key=(..., part)) for part in (slice(1), slice(-1, None)))
            us = spline.states(mesh := concatenate(first, x[1:-1], last, axis=-1))
            result.x, result.y = result_like(mesh, x), result_like(spline.own(us), result.y)
            if call["S"] is None:
                result.yp = result_like(spline.own(spline.rates(mesh, us)), result.yp)
            else:
                result.yp = call.unknown(result.yp, [us], call.has_no_slope())
        return result


def solve_bvp(call: Call) -> Any:
    return _Bvp(call).run()
