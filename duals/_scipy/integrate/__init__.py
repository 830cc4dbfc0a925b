"""Integrals and differential equations: the adaptive solvers of scipy.integrate that have a rule."""

from collections.abc import Callable
from typing import Any

from duals._scipy.calls import Call
from duals._scipy.integrate import boundaries, initial_values, quadrature

SOLVERS: dict[str, Callable[[Call], Any]] = {
    **dict.fromkeys(("quad", "quad_vec"), quadrature.quad),
    **dict.fromkeys(("dblquad", "tplquad", "nquad"), quadrature.multiple),
    "solve_ivp": initial_values.solve_ivp,
    "odeint": initial_values.odeint,
    "solve_bvp": boundaries.solve_bvp,
}
