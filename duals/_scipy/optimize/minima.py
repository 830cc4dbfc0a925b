"""Minimisers. A minimum is a root of the gradient, or where a bound holds, of the distance to that."""

import functools
from typing import Any

import numpy as np
from scipy import optimize, sparse

from duals._adapt.arrays.promotable import find_model
from duals._adapt.runtime.calls import Adapted
from duals._array.handle import as_array
from duals._core.conventions import quiet
from duals._core.operations import Constant
from duals._core.types import Value
from duals._rules.constant import detach
from duals._rules.structure import expanded, reshaped, where
from duals._scipy.calls import Call
from duals._scipy.optimize.searches import Search, calling, real
from duals._solvers.callbacks import Callback, Values, aside
from duals._solvers.linear import Factors
from duals._solvers.root.implicit import root_of
from duals._solvers.sensitivities import pulled
from duals._solvers.slopes import Slopes, is_dense
from duals._solvers.sources import Source
from duals.errors import DerivativeLostError, SingularPointError

_FLAT = 1e-200  # a curvature that lets any slope push an unknown to its bound
_TOUCHING = 1e-6  # relative, for a constraint


def bounds(call: Call) -> Any:
    """The class `Bounds`, which converts its arguments."""
    if find_model(call.given) is None:
        return call.plainly()
    given = {name: as_array(call[name]) for name in ("lb", "ub")}
    made = call.plainly(**{name: np.zeros(x.shape) for name, x in given.items()})
    made.lb, made.ub = (np.broadcast_to(x, made.lb.shape) for x in given.values())
    return made


def limits(call: Call, given: Any, like: Value, is_by_pairs: bool = False) -> list[Value]:
    """The lower and upper bounds, each in the shape of `like`."""
    if isinstance(given, optimize.Bounds):
        given = given.lb, given.ub
    elif given is None:
        given = -np.inf, np.inf
    elif is_by_pairs:
        given = [
            [end if pair[at] is None else pair[at] for pair in given]
            for at, end in enumerate((-np.inf, np.inf))
        ]
    values = (real(call, x) for x in given)
    return [reshaped(x, like.shape) if x.size == like.size else expanded(x, like.shape) for x in values]


def _sides(z: Value, slope: Value, curvature: Value, low: Value, high: Value) -> tuple[Value, Value]:
    """Where Newton's step along one unknown would pass its lower bound, and its upper one."""
    target = z - slope / curvature
    return target <= low, target >= high


def _is_positive(matrix: Any) -> bool:
    if is_dense(matrix):
        sizes = np.sqrt(matrix.diagonal())
        return bool(np.all(sizes > 0) and np.all(np.linalg.eigvalsh(matrix / sizes / sizes[:, None]) > 0))
    lu = Factors.of(matrix.tocsc(), diag_pivot_thresh=0.0, options={"SymmetricMode": True}).lu
    return lu is not None and bool(np.all(lu.U.diagonal() > 0))


def _curvatures(
    z: Value, low: Value, high: Value, *parameters: Value, gradient: Callback, hessian: Slopes
) -> Value:
    """The diagonal of the Hessian, where that is positive. Raises unless `z` is near an isolated minimum."""
    values = [x[()] for x in (z, *parameters)]
    with aside():
        slope, matrix = gradient.plain(*values), hessian(*values)
    matrix = matrix[0] if is_dense(matrix) else matrix
    diagonal = matrix.diagonal().reshape(z.shape)
    curvature = np.where(np.isfinite(diagonal) & (diagonal > 0), diagonal, _FLAT)[()]
    free = ~np.logical_or(*quiet().run(_sides, z, slope, curvature, low, high)).ravel()
    if not quiet().run(_is_positive, matrix[free][:, free]):
        raise SingularPointError(
            "The Hessian is not positive definite where the minimiser has ended, so that point is a saddle, "
            "a kink or one of many equal minima, and has no derivative. Start elsewhere, or remove "
            "redundant unknowns."
        )
    return curvature


_curvature = Constant(_curvatures, name="scipy.optimize", is_solver=True, form=lambda z, *_, **__: z)


def gradient_of(cost: Callback, models: Values) -> Callback:
    return cost.derived("gradient", lambda *values: pulled(cost, values, [0])[0], models)


def minimum(search: Search, cost: Callback, parameters: Values, low: Value, high: Value) -> Value:
    """Of ``cost(z, *parameters)``, near the point that the `search` has found."""
    point, gradient = search.point, gradient_of(cost, [search.point, *parameters])
    fixed = map(detach, (low, high, *parameters))
    curvature = _curvature(point, *fixed, gradient=gradient, hessian=Slopes(gradient))
    if not any(hasattr(x, "tag") or np.isfinite(x).any() for x in (low, high)):
        return root_of(gradient, parameters, point, search.start, "polish")

    def residual(z: Value, curvature: Value, low: Value, high: Value, *parameters: Value) -> Value:
        slope = gradient(z, *parameters)
        is_low, is_high = _sides(*map(detach, (z, slope, curvature, low, high)))
        return where(is_low, z - low, where(is_high, z - high, slope))

    values = [curvature, low, high, *parameters]
    return root_of(
        gradient.derived("bounded", residual, [point, *values]), values, point, search.start, "polish"
    )


def _as_a_cost(source: Source) -> Source:
    return Source(source.name, lambda things, z: reshaped(source.apply(things, z), ()), source.things)


def _minimised(search: Search, low: Value, high: Value) -> Any:
    call, cost, parameters, first = search.call, search.callback, search.parameters, search.call.first
    gradient = gradient_of(cost, [search.start, *parameters])
    wanted, slopes = list(filter(search.wants, ("jac", "fprime", "hess", "hessp"))), Slopes(gradient)

    def arguments(parameters: Values) -> dict[str, Any]:
        second = search.plain(slopes, parameters)

        def hessian(z: Value) -> Value:
            return found[0] if is_dense(found := second(z)) else found

        ours = dict.fromkeys(("jac", "fprime"), search.plain(gradient.plain, parameters))
        ours |= {"hess": hessian, "hessp": lambda z, v: hessian(z) @ v}
        return {first: search.plain(cost.plain, parameters), **{name: ours[name] for name in wanted}}

    if not search.run(arguments, None, [first]):
        return search.result
    _require_no_active_constraint(call, search.point)
    z = minimum(search, cost, parameters, low, high)
    fields = dict.fromkeys(("fun", 1), functools.partial(cost, z, *parameters))
    return search.finished(
        z, fields, optimize.OptimizeResult if call.name.startswith("minimize") else np.ndarray
    )


def _require_no_active_constraint(call: Call, z: Value) -> None:
    given = call.get("constraints", ())
    for x in given if isinstance(given, list | tuple) else [given]:
        if isinstance(x, dict):
            value = Adapted(x["fun"])(z.copy(), *x.get("args", ()))
            ends = (0, 0 if x["type"] == "eq" else np.inf)
        elif isinstance(x, optimize.LinearConstraint):
            value, ends = (x.A if sparse.issparse(x.A) else as_array(x.A)) @ z, (x.lb, x.ub)
        else:
            value, ends = Adapted(x.fun)(z.copy()), (x.lb, x.ub)
        value, (low, high) = np.asarray(call.stripped(value)), map(np.asarray, call.stripped(ends))
        if np.any(np.minimum(value - low, high - value) <= _TOUCHING * np.maximum(abs(value), 1)):
            raise DerivativeLostError(
                "A constraint of minimize is active at the minimum, and duals differentiates only through "
                "active bounds. Pass it in bounds, eliminate an unknown, or give its Lagrange conditions to "
                "duals.root."
            )


def scalar(call: Call) -> Any:
    given = (call["x1"], call["x2"]) if call.name == "fminbound" else call.get("bounds")
    start = np.float64(0) if given is None else reshaped(real(call, given[0]), ())
    search = Search(call, _as_a_cost(calling(call)), start, degree=1)
    return _minimised(search, *limits(call, given, start))


def general(call: Call) -> Any:
    start = reshaped(start := real(call, call["x0"]), (start.size,))
    search = Search(call, _as_a_cost(calling(call)), start, degree=1)
    return _minimised(search, *limits(call, call.get("bounds"), start, is_by_pairs=True))
