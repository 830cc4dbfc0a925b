"""Uncertainties to first order: through a function, and of the parameters of a fit."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, TypeVarTuple

import numpy as np

from duals._array.trees import unflatten
from duals._transforms import parts
from duals._transforms.running.repeats import precision
from duals._transforms.uncertainty import spreads
from duals._transforms.uncertainty.budget import Array, Uncertain
from duals._transforms.uncertainty.linearised import Linearised
from duals._transforms.vectors import Names, entry_name, unflattened
from duals.errors import DualsTypeError, DualsValueError

__all__ = ["Uncertain", "fit_covariance", "propagate"]

T = TypeVar("T")
Rest = TypeVarTuple("Rest")

_MOST_NAMES = 20
_MOST_NOISE, _NEGLIGIBLE = 0.02, 1e-4  # as parts of a variance, and of a value
_BY_CHANCE = 1e-8  # of the noise: rounding seldom leaves less
_CANCELS = (
    "The variance of {} is lost in the rounding of cov, since its inputs are almost wholly correlated. Use "
    "parameters that are less so: for a polynomial, measure the abscissa from the middle of the data."
)
_TOO_FEW = "The residuals number {}, and the parameters {}. "
_TIED = (
    "The data cannot tell {} apart: a change in one can be undone by the others. "
    "Fit fewer, or add other data."
)
_UNUSED = (
    "The residuals do not depend on {} here. Leave out of x what is not fitted. A dataclass does that for a "
    "field whose annotation is int, or NDArray[np.int_]."
)


def propagate(
    f: Callable[[Any, *Rest], T], x: Any, *args: *Rest, std: Any = None, cov: Any = None
) -> Uncertain[T]:
    """``f(x, *args)`` with its uncertainty, to first order in that of `x`.

    Parameters
    ----------
    f
        It may return a number, an array or a container of them.
    x
        Anything that `grad` takes.
    std
        The standard deviations of independent inputs, in the structure of `x`. One number may stand for all
        the entries of an array, and a dict for a dataclass. Zero or None marks an input as exact.
    cov
        Or the covariance of the entries of ``flatten(x)``, as from `fit_covariance`.

    Returns
    -------
    Uncertain
        It has `value`, `std` and `cov`, and prints each input's share of the variance.

    Examples
    --------
    >>> power = lambda p: p["volts"] ** 2 / p["ohms"]
    >>> duals.propagate(power, {"volts": 12.0, "ohms": 8.0}, std={"volts": 0.1, "ohms": 0.1})
    f = 18.00 ± 0.38
      input  value  std  slope  share
      volts     12  0.1      3  64.0%
      ohms       8  0.1  -2.25  36.0%
    """
    if (std is None) == (cov is None):
        raise DualsTypeError("propagate takes either std= for independent inputs, or cov=.")
    line = Linearised("propagate", f, x, args)
    spread = spreads.independent(std, line) if cov is None else spreads.correlated(cov, line)
    is_exact = spreads.bare(spread.diagonal) == 0
    slopes = np.where(is_exact & ~np.isfinite(spreads.bare(line.matrix)), 0.0, line.matrix)
    units, terms = spread.terms(slopes)
    variance = np.sum(spread.weighted(terms) * terms, axis=1)
    if cov is not None:
        _require_digits(line, spread, units, terms, variance)
    deviations = units * np.sqrt(np.where(spreads.bare(variance) <= 0, 0.0, variance))
    pieces = parts.joined(unflattened(deviations, parts.owners(line.outputs)), line.outputs)
    like_f = unflatten(line.call.output_tree, pieces)
    value = line.call.like_outputs(line.outputs)
    return Uncertain(value, like_f, slopes, *spread, line.point, line.values, line.columns, line.rows)


def _require_digits(line: Linearised, spread: spreads.Spread, units: Any, terms: Any, variance: Any) -> None:
    """Large correlated terms may cancel, and leave only the rounding of `cov`.

    They also do where the variance truly is zero. So that passes if the noise is small beside the value, if
    the value has cancelled too, as that of a constraint does, or if the terms cancel better than by chance.
    """
    eps, bare = np.finfo(float).eps, spreads.bare
    sizes, values = abs(bare(terms)), abs(bare(line.values))
    noise = eps * np.sum(sizes @ abs(bare(spread.scaled)) * sizes, axis=1)
    is_noisy = noise > _MOST_NOISE * bare(variance)
    matters = units * np.sqrt(noise) > _NEGLIGIBLE * values
    has_a_value = values > 8 * eps * (abs(bare(line.matrix)) @ abs(bare(line.point)))
    is_by_chance = abs(bare(variance)) > _BY_CHANCE * noise
    if np.any(is_lost := is_noisy & matters & has_a_value & is_by_chance):
        raise DualsValueError(_CANCELS.format(entry_name(line.rows, spreads.places(is_lost)[0, 0])))


def fit_covariance(
    residual: Callable[[Any, *Rest], object], x: Any, *args: *Rest, absolute_sigma: bool = False
) -> Array:
    """The covariance of the parameters `x` that minimise the sum of squares of ``residual(x, *args)``.

    It comes from a QR factorisation of the exact Jacobian. Where the data cannot tell some parameters
    apart, it raises and names them.

    Parameters
    ----------
    residual
        For a weighted fit, divide each residual by its standard deviation. A complex one counts as two.
    x
        The fitted parameters: anything that `grad` takes.
    absolute_sigma
        As for `scipy.optimize.curve_fit`. Unless it is true, the scatter of the residuals sets the scale.

    Returns
    -------
    ndarray
        Over the entries of ``flatten(x)``.

    Examples
    --------
    >>> readings = np.array([4.0, 5.0, 6.0])
    >>> duals.fit_covariance(lambda mean: readings - mean, 5.0)
    array([[0.33333333]])
    """
    line = Linearised("fit_covariance", residual, x, args)
    matrix, values = line.matrix, line.values
    if np.any(is_bad := ~np.isfinite(spreads.bare(np.column_stack([values, matrix])))):
        name = entry_name(line.rows, spreads.places(is_bad)[0, 0])
        raise DualsValueError(
            f"The residual {name} or its slope is not finite. duals.debug_nans finds the cause."
        )
    rows, columns = matrix.shape
    # Columns of one size make the test of rank independent of the parameters' units.
    sizes = np.max(abs(spreads.bare(matrix)), axis=0, initial=0)
    if np.any(sizes == 0):
        _refuse(sizes == 0, line.columns, _UNUSED)
    matrix = matrix / sizes
    _require_full_rank(spreads.bare(matrix), line.columns, precision(*line.call.inputs, *line.outputs))
    if rows == columns and not absolute_sigma:
        raise DualsValueError(
            f"{rows} residuals for as many parameters leave no scatter to set the scale. If they are divided "
            "by their standard deviations, pass absolute_sigma=True."
        )
    root = np.linalg.inv(np.linalg.qr(matrix, mode="r")) / sizes[:, None]
    if columns < line.size:  # a count has no variance
        root = np.eye(line.size)[:, line.varied] @ root
    product = root @ root.T * (1.0 if absolute_sigma else values @ values / (rows - columns))
    result: Array = (product + product.T) / 2
    return result


def _require_full_rank(matrix: Any, names: Names, eps: float) -> None:
    rows, columns = matrix.shape
    if rows < columns:
        matrix = np.concatenate([matrix, np.zeros((columns - rows, columns))])
    tolerance = eps**0.75  # which leaves room for the rounding of a long computation
    sizes = np.linalg.svdvals(matrix)
    if sizes[-1] <= tolerance * sizes[0]:
        _, sizes, directions = np.linalg.svd(matrix, full_matrices=False)
        free = directions[sizes <= max(tolerance * sizes[0], sizes[-1])]
        is_free = np.linalg.norm(free, axis=0) > tolerance**0.5
        _refuse(is_free, names, _TOO_FEW.format(rows, columns) * (rows < columns) + _TIED)


def _refuse(mask: Any, names: Names, finding: str) -> NoReturn:
    places = spreads.places(mask)[:, 0]
    found = [entry_name(names, at) for at in places[:_MOST_NAMES]]
    *others, last = found + [f"{len(places) - len(found)} more"] * (len(found) < len(places))
    listed = f"{', '.join(others)} and {last}" if others else last
    raise DualsValueError(finding.format(listed))
