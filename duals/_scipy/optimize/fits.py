"""Least squares, as the minimum of the cost. The whole Hessian counts, and not only its Gauss-Newton part."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from duals._adapt.runtime.calls import Adapted
from duals._array.handle import as_array, as_value, wrap
from duals._core.types import Value
from duals._rules.structure import reshaped
from duals._scipy.calls import Call, NotCompiled
from duals._scipy.optimize.minima import limits, minimum
from duals._scipy.optimize.searches import Arguments, Search, calling, real
from duals._scipy.sparse.iterative import times
from duals._solvers.callbacks import Values, for_user
from duals._solvers.sensitivities import pushed
from duals._solvers.slopes import Slopes, is_dense
from duals._solvers.sources import Source
from duals.errors import DerivativeLostError

_MOST_ENTRIES = 1_000_000  # in a Jacobian that is worth finding in case it is used
_LOSSES: dict[str, Callable[[Any], Any]] = {
    "linear": lambda s: s,
    "soft_l1": lambda s: 2 * (np.sqrt(1 + s) - 1),
    "huber": lambda s: np.where(s <= 1, s, 2 * np.sqrt(np.maximum(s, 1)) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}


class _Fit:
    """The search for the least cost of the residuals from `source`."""

    def __init__(self, call: Call, source: Source, start: Value) -> None:
        def apply(things: tuple[Any, ...], z: Value) -> Value:
            return reshaped(r := source.apply(things, z), (r.size,))

        self.search = Search(
            call, Source(source.name, apply, source.things), reshaped(start, (start.size,)), 1
        )
        self.call, self._slopes, self.loss = call, Slopes(self.search.callback), call.get("loss", "linear")

    def functions(self, parameters: Values) -> tuple[Any, Any]:
        """The residuals and their Jacobian, for SciPy to call."""
        slope = self.search.plain(self._slopes, parameters)
        residuals = self.search.plain(self.search.callback.plain, parameters)
        return residuals, lambda z: found[0] if is_dense(found := slope(z)) else found

    def run(self, arguments: Arguments, bounds: Any, *dropped: str) -> bool:
        search = self.search
        if not search.run(arguments, None, dropped):
            return False
        if callable(self.loss):
            raise DerivativeLostError(
                f"duals differentiates {self.call.name} only with a loss that has a name."
            )

        def cost(z: Value, scale: Value, *parameters: Value) -> Value:
            squares = wrap(search.callback(z, *parameters) / scale) ** 2
            return as_value(np.sum(_LOSSES[self.loss](squares))) * scale * scale / 2

        values = [real(self.call, self.call.get("f_scale", 1.0)), *search.parameters]
        callback = search.callback.derived("cost", cost, [search.point, *values])
        self.z = minimum(search, callback, values, *limits(self.call, bounds, search.point))
        self.cost = functools.partial(callback, self.z, *values)
        return True

    @functools.cached_property
    def residuals(self) -> Value:
        return self.search.callback(self.z, *self.search.parameters)

    def jacobian(self) -> Any:
        tangents = [np.eye(self.z.size), *[None] * len(self.search.parameters)]
        return wrap(pushed(self.search.callback, [self.z, *self.search.parameters], tangents)[1]).T

    @property
    def has_a_jacobian(self) -> bool:
        """A robust loss scales SciPy's."""
        return bool(self.loss == "linear" and self.z.size * self.residuals.size <= _MOST_ENTRIES)

    def finished(self) -> Any:
        fields: dict[str, Callable[[], Value]] = {"fun": lambda: self.residuals}
        if self.call.name != "root":
            fields["cost"] = self.cost
        has_one = self.call.name == "least_squares" and is_dense(
            (self.search.result or {}).get("jac", np.eye(0))
        )
        if has_one and self.has_a_jacobian:
            fields["jac"] = lambda: as_value(self.jacobian())
        return self.search.finished(self.z, fields, optimize.OptimizeResult)


def least_squares(call: Call) -> Any:
    fit, first = _Fit(call, calling(call), real(call, call["x0"])), call.first
    wanted = list(filter(fit.search.wants, ("jac", "Dfun")))
    if call.name == "leastsq" and fit.search.is_compiled:
        NotCompiled(call.name, "ier").refuse()

    def arguments(parameters: Values) -> dict[str, Any]:
        residuals, jacobian = fit.functions(parameters)
        return {first: residuals, **dict.fromkeys(wanted, jacobian)}

    return fit.finished() if fit.run(arguments, call.get("bounds"), first) else fit.search.result


def linear(call: Call) -> Any:
    def residuals(things: tuple[Any, ...], z: Value) -> Value:
        return times(things, z) - reshaped(b := as_value(things[1]), (b.size,))

    A = call["A"] if hasattr(call["A"], "shape") else as_array(call["A"])
    fit = _Fit(call, Source(call.name, residuals, (A, as_array(call["b"]))), np.zeros(A.shape[-1]))
    if not fit.run(lambda _: {}, (0, np.inf) if call.name == "nnls" else call["bounds"]):
        return fit.search.result
    if call.name == "nnls":
        return fit.search.finished(fit.z, {1: lambda: as_value(np.linalg.norm(wrap(fit.residuals)))}, tuple)
    return fit.finished()


def _weighted(things: tuple[Any, ...], z: Value) -> Value:
    model, x, y, sigma = things
    r = as_array(Adapted(model)(x, *for_user(z))) - y
    if sigma is not None:
        r = r / sigma if sigma.ndim < 2 or sigma.size == 1 else np.linalg.solve(np.linalg.cholesky(sigma), r)
    return as_value(r)


def _without_nans(x: Any, y: Any, sigma: Any) -> tuple[Any, Any, Any]:
    kept = np.flatnonzero(~(np.isnan(y) | np.isnan(x := as_array(x)).reshape(-1, y.size).any(0)))
    if sigma is not None and sigma.size > 1:
        sigma = sigma[kept] if sigma.ndim == 1 else sigma[kept][:, kept]
    return x[..., kept], y[kept], sigma


def curve_fit(call: Call) -> Any:
    model, x, sigma, p0 = call["f"], call["xdata"], call["sigma"], call["p0"]
    x = as_array(x) * 1.0 if isinstance(x, list | tuple | np.ndarray) else x
    things = model, x, as_array(call["ydata"]), None if sigma is None else as_array(sigma)
    if call["nan_policy"] == "omit":
        things = model, *_without_nans(*things[1:])
    if p0 is None:
        kinds = (x.kind for x in inspect.signature(model).parameters.values())
        start = np.ones(max(sum(kind <= kind.POSITIONAL_OR_KEYWORD for kind in kinds) - 1, 1))
    fit = _Fit(call, Source(call.name, _weighted, things), start if p0 is None else real(call, p0))
    search, wanted = fit.search, fit.search.wants("jac")

    def arguments(parameters: Values) -> dict[str, Any]:
        residuals, jacobian = fit.functions(parameters)
        ours = {"f": lambda _, *z: residuals(z), "xdata": np.zeros(size), "ydata": np.zeros(size)}
        return ours | ({"jac": lambda _, *z: jacobian(z)} if wanted else {})

    size = things[2].size
    if search.is_compiled and p0 is None:
        call.given["p0"] = wrap(_feasible(call, search.start))
    if not fit.run(arguments, call["bounds"], "f", "xdata", "ydata", "sigma"):
        return search.result

    def covariance() -> Value:
        slopes = fit.jacobian()
        spread = 1 if call["absolute_sigma"] else 2 * wrap(fit.cost()) / (size - fit.z.size)
        return as_value(np.linalg.inv(slopes.T @ slopes) * spread)

    is_known = (
        fit.has_a_jacobian
        and size > fit.z.size
        and (search.is_compiled or np.isfinite(search.result[1]).all())
    )
    return search.finished(fit.z, {1: covariance} if is_known else {}, tuple)


def _feasible(call: Call, ones: Value) -> Value:
    """SciPy's start where there is no `p0`."""
    low, high = map(wrap, limits(call, call["bounds"], ones))
    with np.errstate(invalid="ignore"):
        middle = np.where(np.isfinite(high), (low + high) / 2, low + 1)
    return as_value(np.where(np.isfinite(low), middle, np.where(np.isfinite(high), high - 1, ones)))
