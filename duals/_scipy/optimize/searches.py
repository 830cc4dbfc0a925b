"""Running one of SciPy's searches, at once or as a step of compiled code, and making its result."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import optimize

from duals._adapt.runtime.calls import Adapted
from duals._adapt.substitutes.faithful import with_value
from duals._array.handle import as_value, wrap
from duals._array.python_numbers import as_number
from duals._core.operations import Constant
from duals._core.tags import peek
from duals._core.types import Value
from duals._rules.constant import detach
from duals._rules.revalued import revalued
from duals._rules.structure import converted, reshaped
from duals._scipy.calls import Call, NotCompiled, failure
from duals._solvers.callbacks import Function, Values, for_user
from duals._solvers.sensitivities import DOUBLE, note_tolerance
from duals._solvers.sources import Source
from duals.errors import DerivativeLostError

_DERIVATIVES = ("jac", "fprime", "Dfun", "hess", "hessp")
_DIAGNOSTICS = (
    "message",
    "status",
    "nfev",
    "njev",
    "nit",
    "jac",
    "grad",
    "hess_inv",
    "optimality",
    "active_mask",
)

_LOOSEST = 1e-3  # an answer that is further off is near zero, which gives no scale

# From the plain parameters, the arguments that take the place of the user's functions.
Arguments = Callable[[Values], dict[str, Any]]


def real(call: Call, x: Any) -> Value:
    if (value := as_value(x)).dtype.kind == "c":
        raise DerivativeLostError(
            f"duals differentiates {call.name} only in real numbers. Split them into parts."
        )
    return converted(value, DOUBLE)


def calling(call: Call, as_a_float: bool = False) -> Source:
    """For the function that is the call's first argument. It may return its derivative as well."""
    has_more = any(call.get(name) is True for name in _DERIVATIVES)

    def apply(things: tuple[Any, ...], z: Value) -> Value:
        f, args, kwargs = things
        result = Adapted(f)(as_number(wrap(z)) if as_a_float else for_user(z), *args, **kwargs)
        return real(call, result[0] if has_more else result)

    return Source(call.name, apply, (call[call.first], call.args, call.get("kwargs", {})))


def _point(result: Any) -> Any:
    if isinstance(result, dict):
        return result["x" if "x" in result else "root"]
    return result[0] if isinstance(result, tuple) else result


def _complaint(call: Call, result: Any) -> Any:
    """Why it has failed, if it says so. Newton's method then checks what it does not say."""
    if call.name in ("fsolve", "leastsq") and isinstance(result, tuple):
        is_failing = result[2] != 1 if call.name == "fsolve" else not 1 <= result[-1] <= 4
        return is_failing and (result[3] if len(result) > 2 else f"it returned ier={result[-1]}")
    report = result[-1] if type(result) is tuple else result
    if np.all(getattr(report, "success", getattr(report, "converged", True))):
        return None
    return getattr(report, "message", getattr(report, "flag", "it did not converge"))


def _by_scipy(start: Value, *values: Value, call: Call, arguments: Arguments, count: int, **_: Any) -> Value:
    result = call.filled(values[count:]).plainly(**arguments([x[()] for x in values[:count]]))
    if complaint := _complaint(call, result):
        raise failure(call.name, complaint)()
    return np.array(_point(result), DOUBLE).reshape(start.shape)[()]


def _natively(start: Value, *values: Value, native: Any, call: Call, count: int, **_: Any) -> Value:
    return native and native(start, values[:count], call.filled(values[count:]))


_found = Constant(
    _by_scipy, name="scipy.optimize", is_solver=True, form=lambda start, *_, **__: start, driver=_natively
)


class Search:
    """A solver's call on the function of `source`, from `start`. It takes slopes of this `degree`."""

    result: Any = None  # SciPy's, unless it is compiled
    point: Value

    def __init__(self, call: Call, source: Source, start: Value, degree: int = 0) -> None:
        self.call, self.start = call, detach(start)
        self.callback, self.parameters = source.as_it_suits([self.start], degree, call.given)
        self.is_compiled, self._source = self.callback.routine is not None, source
        call.sources.append(source)

    def run(
        self, arguments: Arguments, native: Callable[..., Value] | None = None, dropped: Any = ()
    ) -> bool:
        """Find the `point`. False if the `result` then needs nothing more, being constant or a failure."""
        call = self.call
        if self.is_compiled:
            call.require_none("callback", "fprime2", "constraints")
            names = [*dropped, "args", "kwargs", *(x for x in _DERIVATIVES if self.wants(x))]
            frozen, fixed = call.frozen(*names), list(map(detach, self.parameters))
            options = {"call": frozen, "arguments": arguments, "count": len(fixed), "native": native}
            self.point = _found(self.start, *fixed, *frozen.operands, **options)
            return True
        self.result = call.plainly()
        if not call.has_met_ours:
            return False
        self.point = reshaped(real(call, _point(self.result)), self.start.shape)
        if complaint := _complaint(call, self.result):
            self.result = call.unknown(self.result, call.met, failure(call.name, complaint))
        return not complaint

    def wants(self, name: str) -> bool:
        """Whether the user has given that derivative, for which compiled code has ours."""
        return self.call.get(name) is True or callable(self.call.get(name))

    def plain(self, callback: Any, parameters: Values) -> Function:
        """For SciPy to call."""
        shape = self.start.shape
        return lambda z, *_: callback(np.array(z, DOUBLE).reshape(shape)[()], *parameters)

    def finished(self, z: Value, fields: Mapping[Any, Callable[[], Value]], kind: type = np.ndarray) -> Any:
        """The result, with the derivatives of the solution `z`, and of some `fields` by name or place.

        A compiled one is of this `kind`.
        """
        self._source.leave_at(z)
        if self.is_compiled:
            return self._compiled(wrap(revalued(z, self.point)), fields, kind)
        if size := np.linalg.norm(peek(z)):  # by this much SciPy's answers stray from point to point
            note_tolerance(min(float(np.linalg.norm(peek(z) - peek(self.point)) / size), _LOOSEST))
        if not isinstance(result := self.result, tuple | dict):
            return with_value(z, result)
        fields = {**fields, **dict.fromkeys((0, "x", "root"), lambda: z)}
        new = {
            key: with_value(fields[key](), x) if key in fields else self._part(key, x, z)
            for key, x in (result.items() if isinstance(result, dict) else enumerate(result))
        }
        if isinstance(result, dict):
            result.update(new)
            return result
        return tuple.__new__(type(result), new.values())

    def _part(self, key: Any, x: Any, z: Value) -> Any:
        if isinstance(x, optimize.RootResults):
            x.root = with_value(z, x.root)
            return x
        return self.call.unknown(x, [z], self.call.has_no_slope())

    def _compiled(self, x: Any, fields: Mapping[Any, Callable[[], Value]], kind: type) -> Any:
        name, absent = self.call.name, functools.partial(NotCompiled, self.call.name)
        x = as_number(x) if kind is float else x
        report = optimize.RootResults(x, absent("iterations"), absent("function_calls"), 0, absent("method"))
        if kind is optimize.RootResults:
            return report
        if kind is optimize.OptimizeResult:
            known = {key: wrap(make()) for key, make in fields.items() if type(key) is str}
            return optimize.OptimizeResult(
                {key: absent(key) for key in _DIAGNOSTICS} | known, x=x, success=True
            )
        if not self.call.get("full_output"):
            return (x, wrap(fields[1]()) if 1 in fields else absent("pcov")) if kind is tuple else x
        if name == "fsolve":
            return x, absent("infodict"), 1, absent("mesg")
        return (x, report) if kind is float else absent("full_output").refuse()
