"""Root finders."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from duals._core.conventions import quiet
from duals._core.types import Shape, Value
from duals._rules.structure import reshaped
from duals._scipy.calls import Call
from duals._scipy.optimize import brackets, fits
from duals._scipy.optimize.searches import Search, calling, real
from duals._solvers.callbacks import Values, aside
from duals._solvers.root import driver
from duals._solvers.root.implicit import root_of
from duals._solvers.slopes import Slopes, is_dense
from duals._solvers.sources import Source

_LIMITS = ("maxiter", "maxfev", "options")  # under which SciPy may fail where a driver would not
_XTOL, _RTOL, _MOST_STEPS = 2e-12, 4 * np.finfo(float).eps, 100  # SciPy's, for a bracket


def _shaped(source: Source, is_a_map: bool) -> Source:
    """With a residual in the shape of the unknowns."""

    def apply(things: tuple[Any, ...], z: Value) -> Value:
        r = reshaped(source.apply(things, z), z.shape)
        return r - z if is_a_map else r

    return Source(source.name, apply, source.things)


def _solved(search: Search, native: Callable[..., Value] | None, batch: Shape, kind: type) -> Any:
    call, callback, shape = search.call, search.callback, search.start.shape
    slopes, wanted = Slopes(callback, 0, batch), list(filter(search.wants, ("jac", "fprime")))
    is_a_map, first, is_a_system = call.name == "fixed_point", call.first, bool(shape) and not batch

    def arguments(parameters: Values) -> dict[str, Any]:
        f, slope = search.plain(callback.plain, parameters), search.plain(slopes, parameters)

        def jacobian(z: Value) -> Value:
            found = slope(z)
            return (
                (found[0] if is_dense(found) else found.toarray())
                if is_a_system
                else found.reshape(shape)[()]
            )

        layout = {"col_deriv": 0} if "col_deriv" in call.given else {}
        return {first: (lambda z: f(z) + z) if is_a_map else f, **dict.fromkeys(wanted, jacobian), **layout}

    if native is None and not any(name in call.given for name in (*_LIMITS, "a", "bracket")):

        def native(start: Value, parameters: Values, _: Call) -> Value:
            return driver.newton(start, start, *parameters, callback=callback, batch=batch, way="direct")

    if not search.run(arguments, native, [first, "col_deriv"]):
        return search.result
    z = root_of(callback, search.parameters, search.point, search.start, "polish", batch)
    return search.finished(z, {"fun": functools.partial(callback, z, *search.parameters)}, kind)


def scalar(call: Call) -> Any:
    """Or an array of independent ones, for `newton`."""
    ends = call.get("bracket") if "a" not in call.given else (call["a"], call["b"])
    start = real(call, call.get("x0", 0.0) if ends is None else ends[0])
    start = reshaped(start, ()) if ends is not None else start
    search = Search(call, _shaped(calling(call, as_a_float=ends is not None), False), start)
    method, native = call.get("method", "brentq") if call.name == "root_scalar" else call.name, None
    if ends is not None and method in brackets.METHODS and call.get("options") is None:

        def native(_: Value, parameters: Values, given: Call) -> Value:
            a, b = given.get("bracket")[:2] if "a" not in given.given else (given["a"], given["b"])
            limits = (
                reshaped(real(given, x), ())
                for x in (a, b, given.get("xtol", _XTOL), given.get("rtol", _RTOL))
            )
            most = int(given.number("maxiter", _MOST_STEPS))
            return brackets.bracketed(*limits, parameters, callback=search.callback, method=method, most=most)

    kind = optimize.RootResults if call.name == "root_scalar" else np.ndarray if ends is None else float
    return _solved(search, native, start.shape if start.size > 1 else (), kind)


def system(call: Call) -> Any:
    start = real(call, call["x0" if "x0" in call.given else "xin"])
    method = call["method"].lower() if call.name == "root" else call.name
    start = reshaped(start, (start.size,)) if method in ("fsolve", "hybr", "lm") else start
    if method == "lm":
        with aside():
            count = quiet().run(calling(call).live(), start).size
        if count > start.size:
            return fits.least_squares(call)
    search = Search(call, _shaped(calling(call), call.name == "fixed_point"), start)
    return _solved(search, None, (), optimize.OptimizeResult if call.name == "root" else np.ndarray)
