"""The functions of scipy.optimize that take no function and have no rule."""

import numpy as np
import pytest
from scipy import optimize

import duals

COSTS = np.array([-1.0, -2.0])


def least_cost(costs):
    return optimize.linprog(costs, A_ub=[[1, 1]], b_ub=[1]).fun


@pytest.mark.parametrize(
    ("f", "name"),
    [
        (least_cost, "linprog"),
        (lambda c: optimize.milp(c, bounds=(0, 1)).fun, "milp"),
        (lambda y: optimize.isotonic_regression(y).x[0] + y[0], "isotonic_regression"),
    ],
)
def test_the_refusal_names_the_solver(f, name):
    with pytest.raises(duals.DerivativeLostError, match=f"{name} would drop .* no rule"):
        duals.grad(f)(COSTS)


def test_they_take_data_under_jit():
    slope = duals.jit(duals.grad(lambda p, costs: p * least_cost(costs)))
    assert [slope(1.0, k * COSTS) for k in (1, 2)] == [-2, -4]
