"""The user's standard deviations or covariance, checked, and laid over the columns of a Jacobian."""

import functools
from typing import Any, NamedTuple, NoReturn

import numpy as np

from duals._array.boundary import as_float_input
from duals._array.handle import as_value, wrap
from duals._array.trees import flatten, leaves_like, unflatten
from duals._array.trees.settings import is_numeric, is_setting
from duals._core.notes import unwitnessed
from duals._core.tags import pin, without_derivatives
from duals._transforms.uncertainty.linearised import Linearised
from duals._transforms.vectors import Names, entry_name
from duals.errors import DualsTypeError, DualsValueError

_COUNT = "which passes through as a count. If it is a measurement, make it a float."


def bare(x: Any) -> Any:
    """For a test, which under `jit` becomes a guard."""
    return wrap(without_derivatives(as_float_input(x)))


def _unit(sizes: Any) -> Any:
    """A power of two, so that scaling by it rounds nothing."""
    return 2.0 ** np.floor(np.log2(np.where((sizes > 0) & np.isfinite(sizes), sizes, 1.0)))


class Spread(NamedTuple):
    """A covariance in `units` near the standard deviations, whose squares might under- or overflow.

    If the inputs are independent, `scaled` is only the diagonal.
    """

    units: Any
    scaled: Any

    @property
    def diagonal(self) -> Any:
        return self.scaled if self.scaled.ndim == 1 else np.diagonal(self.scaled)

    def weighted(self, terms: Any) -> Any:
        return terms * self.scaled if self.scaled.ndim == 1 else terms @ self.scaled

    def terms(self, slopes: Any) -> tuple[Any, Any]:
        """A unit for each result, and the `slopes` in those units and ours."""
        terms = slopes * self.units
        units = _unit(np.max(np.where(bare(self.diagonal) > 0, abs(bare(terms)), 0.0), axis=-1))
        return units, terms / units[..., None]


def places(mask: Any) -> Any:
    return np.argwhere(pin(as_value(mask)))


def _array(x: Any, what: str, labels: list[Any], may_be_complex: bool = False) -> Any:
    for axis in map(list, getattr(x, "axes", ())):  # of pandas
        if axis != labels and set(axis) == set(labels):
            raise DualsValueError(f"{what} has the labels of x in another order. Reorder it as {labels}.")
    with unwitnessed():  # a Series is taken as its array
        value = as_float_input(x)
    if value.dtype.kind == "c" and not may_be_complex:
        raise DualsTypeError(f"{what} must be real.")
    return wrap(value)


def independent(std: Any, line: Linearised) -> Spread:
    call, columns = line.call, line.columns
    if hasattr(std, "to_dict") and call.input_tree and call.input_tree.keys:  # a Series
        std = std.to_dict()
    is_one = flatten(std)[1] is None and not np.ndim(std)
    check = functools.partial(_require_exact, type(std) is type(call.args[0]))
    given = [std] * len(call.inputs) if is_one else leaves_like(call.input_tree, std, "std", check)
    real, imaginary = [], []
    for leaf, model, x, (name, shape) in zip(given, call.leaves, call.inputs, columns, strict=False):
        items, tree = flatten(leaf, lambda _: False)
        leaf = unflatten(tree, [0.0 if item is None else item for item in items])
        part = _array(leaf, "std", _labels(model), may_be_complex=x.dtype.kind == "c")
        if part.shape not in ((), shape):
            raise DualsValueError(f"The std of {name} has the shape {part.shape}, where {shape} is needed.")
        part = np.broadcast_to(part, shape).ravel()
        real.append(part.real)
        imaginary += [part.imag if part.dtype.kind == "c" else part] * (x.dtype.kind == "c")
    flat = np.concatenate(real + imaginary).astype(float)
    if np.any(is_bad := ~((bare(flat) >= 0) & np.isfinite(bare(flat)))):
        at = places(is_bad)[0, 0]
        raise DualsValueError(
            f"The std of {entry_name(columns, at)} is {bare(flat)[at]}: it must be finite, and 0 or more."
        )
    units = _unit(bare(flat))
    return Spread(units, (flat / units) ** 2)


def _labels(leaf: Any) -> list[Any]:
    return list(getattr(leaf, "axes", [()])[0])


def _require_exact(may_repeat: bool, fixed: Any, std: Any) -> None:
    """A `std` of the class of `x` has something in each field, such as the same default."""
    is_count = not is_setting(fixed) and is_numeric(fixed)
    if is_count and std is not None and np.any(std) and not (may_repeat and np.array_equal(std, fixed)):
        raise DualsValueError(f"There is a std of {std} for the integer {fixed}, {_COUNT}")


def correlated(cov: Any, line: Linearised) -> Spread:
    labels = _labels(line.call.leaves[0]) or [name for name, _ in line.names]
    matrix, size = _array(cov, "cov", labels), line.size
    if matrix.shape != (size, size) and not (matrix.size == size == 1):
        hint = " For independent errors, use std=." if matrix.ndim < 2 else ""
        raise DualsValueError(f"cov has the shape {matrix.shape}, but flatten(x) has {size} entries.{hint}")
    tolerance = float(np.finfo(matrix.dtype).eps) ** 0.5
    matrix = matrix.reshape(size, size).astype(float)
    _require_covariance(bare(matrix), line.names, tolerance)
    for at in np.setdiff1d(np.arange(size), line.varied).tolist():
        if bare(matrix)[at, at] != 0:
            raise DualsValueError(
                f"cov has a variance for the integer {entry_name(line.names, at)}, {_COUNT}"
            )
    matrix = matrix[np.ix_(line.varied, line.varied)]
    units = _unit(np.sqrt(np.diagonal(bare(matrix))))
    return Spread(units, matrix / np.outer(units, units))


def _require_covariance(matrix: Any, names: Names, tolerance: float) -> None:
    """Each test is on the correlations, so that it does not depend on the units."""

    def refuse(mask: Any, fault: str) -> NoReturn:
        inputs = " and ".join(dict.fromkeys(entry_name(names, at) for at in places(mask)[0]))
        raise DualsValueError(f"cov is no covariance: its entry for {inputs} {fault}.")

    if np.any(mask := ~np.isfinite(matrix)):
        refuse(mask, "is not finite")
    if np.any(mask := np.diagonal(matrix) < 0):
        refuse(mask, "is a negative variance")
    std = np.sqrt(np.diagonal(matrix))
    bounds = np.outer(std, std)
    if np.any(mask := abs(matrix - matrix.T) > tolerance * bounds):
        refuse(mask, "differs from its mirror image, so it is not symmetric")
    if np.any(mask := abs(matrix) > (1 + tolerance) * bounds):
        refuse(mask, "means a correlation beyond ±1, so it is not positive semidefinite")
    least = np.linalg.eigvalsh(matrix / np.where(bounds > 0, bounds, 1.0))[0]
    if least < -tolerance * len(matrix):
        raise DualsValueError(
            "cov is no covariance: it is not positive semidefinite, since its correlations contradict each "
            f"other. They have the eigenvalue {least:.3g}."
        )
