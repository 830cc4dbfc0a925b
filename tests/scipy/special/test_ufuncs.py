"""The ufuncs of `scipy.special`, called directly on our numbers."""

import mpmath as mp
import numpy as np
import pytest
from scipy import special

import duals
from tests.processes import printed_by
from tests.scipy.checks import assert_compiles, assert_derivatives
from tests.witness import MODES


@pytest.mark.parametrize("imports", ["duals, sys; assert 'scipy' not in sys.modules", "scipy.special, duals"])
def test_either_import_order(imports, tmp_path):
    code = f"import {imports}; import scipy.special; print(duals.grad(scipy.special.expit)(0.0))"
    assert printed_by(code, tmp_path) == "0.25"


POLYNOMIALS = special.eval_legendre, special.eval_chebyt, special.eval_chebyu, special.eval_laguerre
UFUNC_CALLS = {
    "aliases": lambda x: (
        special.cbrt(x) + special.exp2(x) + special.expm1(x) + special.log1p(x) + special.i0(x)
    ),
    "integer orders": lambda x: special.kn(2, x) + special.yn(1, x) + special.jn(3, x),
    "scaled": lambda x: special.jve(0.5, x) + special.yve(2, x) + special.ive([1, 2], -x),
    "complex bessel": lambda x: abs(special.jv(1, x * (1 + 1j)) + special.kve(0.5, x * (30 + 1j))),
    "voigt": lambda x: special.wofz(x[0] + 1j * x[1]).real + special.wofz(x[1] + 4j * x[0]).imag,
    "several results": lambda x: np.stack([*special.airy(x), *special.sici(x), *special.fresnel(x)]),
    "lambertw": lambda x: special.lambertw(x**4).real + special.lambertw(-x / 9, -1).real,
    "zeta": lambda x: special.zeta(3, x) + special.digamma(-x),
    "hankel": lambda x: abs(special.hankel1(*x) + 2j * special.hankel2(1.5, x * (1 + 1j))),
    "kelvin": lambda x: np.stack(special.kelvin(x)).real - np.stack(special.kelvin(x)).imag,
    "complex polynomials": lambda x: abs(
        special.eval_jacobi(3, 0.5, 1, x * (1 + 1j)) + special.wrightomega(x * 1j)
    ),
    "any degree": lambda x: sum(f([[-3], [-1], [0], [1]], x) + f(2.5, x / 2) for f in POLYNOMIALS),
    "numpy": lambda x: np.sinc(x) + np.i0(x),
}


@pytest.mark.parametrize("name", UFUNC_CALLS)
def test_ufuncs_by_their_public_names(name):
    assert_derivatives(UFUNC_CALLS[name], np.array([0.7, 1.6]))


@pytest.mark.parametrize(
    ("f", "x", "slope", "curvature"),
    [
        (special.rgamma, 0.0, 1, 2 * np.euler_gamma),
        (special.rgamma, -2.0, 2, 4 * np.euler_gamma - 6),
        (special.exprel, 0.0, 1 / 2, 1 / 3),
        (special.j1, 0.0, 0.5, 0),
        (special.ellipk, 0.0, np.pi / 8, 9 * np.pi / 64),
        (np.i0, 0.0, 0, 0.5),
        (lambda x: np.log(special.i0e(x)) + abs(x), 0.0, 0, 0.5),
        (lambda x: special.gammainc(2, x), 0.0, 0, 1),
        (lambda x: special.gammainc(1, x), 0.0, 1, -1),
        (lambda x: special.betainc(2, 1, x), 0.0, 0, 2),
        (lambda x: special.xlogy(0, x), 0.0, 0, 0),
        (lambda x: special.xlog1py(0, x), -1.0, 0, 0),
        (lambda x: special.boxcox(np.e, x), 0.0, 1 / 2, 1 / 3),
        (lambda x: special.lambertw(x).real, 0.0, 1, -2),
        (special.ndtri, 0.0, np.inf, -np.inf),
        (special.cbrt, 0.0, np.inf, -np.inf),
    ],
)
def test_points_where_the_usual_formula_fails(f, x, slope, curvature):
    for mode in MODES:
        assert duals.grad(f, mode=mode)(x) == pytest.approx(slope, rel=1e-14)
        assert duals.hessian(f, mode=mode)(x) == pytest.approx(curvature, rel=1e-14)


@pytest.mark.parametrize(
    ("f", "reference"),
    [
        (np.sinc, mp.sincpi),
        (np.i0, lambda x: mp.besseli(0, x)),
        (special.exprel, lambda x: mp.expm1(x) / x),
        (special.erfcx, lambda x: mp.exp(x * x) * mp.erfc(x)),
    ],
)
@pytest.mark.parametrize("x", [1e-3, 1.3, 40.1])
def test_high_orders_keep_their_digits(f, reference, x):
    with mp.workdps(60):
        expected = float(mp.diff(reference, x, 7))
    assert duals.derivative(f, order=7)(x) == pytest.approx(expected, rel=1e-12, abs=0)


def test_a_constant_parameter_is_refused_as_a_variable():
    with pytest.raises(duals.DerivativeLostError, match="argument 2"):
        duals.grad(lambda order: special.struve(order, 1.0))(1.0)


@pytest.mark.parametrize("hankel", [special.hankel1, special.hankel2])
@pytest.mark.parametrize("z", [-2.0, -2, np.array([1.0, -2.0]), 2 + 1j])
def test_the_order_of_a_hankel_function_is_refused_off_the_positive_axis(hankel, z):
    with pytest.raises(duals.DerivativeLostError, match="off the positive axis"):
        duals.grad(lambda order: np.sum(hankel(order, z).real))(0.7)


@pytest.mark.parametrize("wrap", [lambda f: f, duals.jit], ids=["plain", "jit"])
@pytest.mark.parametrize(
    "transform",
    [duals.hessian, lambda f: duals.grad(duals.grad(f)), lambda f: duals.derivative(duals.derivative(f))],
    ids=["hessian", "reverse twice", "forward twice"],
)
@pytest.mark.parametrize(
    ("f", "x", "beside"),
    [
        (special.spence, 0.0, 0.5),
        (special.ndtri_exp, 0.0, -0.5),
        (lambda x: special.agm(x, 2.0), 0.0, 0.5),
        (lambda p: special.gammaincinv(2.5, p), 0.0, 0.5),
        (lambda p: special.chdtri(5.0, p), 1.0, 0.7),
    ],
)
def test_an_infinite_slope_has_no_finite_curvature(f, x, beside, transform, wrap):
    curvature = wrap(transform(f))
    assert np.isfinite(curvature(beside))
    with pytest.raises(duals.SingularPointError, match=r"since (its value|that of order 1) is infinite"):
        curvature(x)


@pytest.mark.parametrize("transform", [duals.hessian, lambda f: duals.jacobian(duals.grad(f))])
def test_an_infinite_slope_is_found_beside_a_branch_on_another_input(transform):
    def f(x):
        return special.spence(x[0] - 1.0) + (x[1] if x[1] >= 0 else np.sin(x[1]))

    with pytest.raises(duals.SingularPointError, match=r"since (its value|that of order 1) is infinite"):
        transform(f)(np.array([1.0, 0.0]))


def test_a_ufunc_without_a_rule_is_refused():
    with pytest.raises(duals.DerivativeLostError, match="itstruve0"):
        duals.grad(lambda x: special.itstruve0(x))(1.0)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: special.log_ndtr(x) + special.betaln(x * x, 2) + special.i0e(x) + special.erfcx(x),
        UFUNC_CALLS["numpy"],
    ],
)
def test_compiled(f):
    assert_compiles(f)
