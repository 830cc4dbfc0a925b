"""Shapes, orders, inverses and formulas: a seeded share of the sweep, and the points that it leaves out."""

import contextlib
import itertools
import math

import mpmath as mp
import numpy as np
import pytest
from scipy import special

import duals
from duals._array.handle import unwrap, wrap
from tests.rules.special_references import CASES
from tests.rules.sweep import Case
from tests.witness import MODES

PRIVATE = special._ufuncs


def along_a_line(name, count):
    """The ufunc at some points, each moved by its own entry of t; and for each point, its reference."""
    case, rng = Case(name), np.random.default_rng(0)
    if case.ufunc is None:
        pytest.skip("not in this version of SciPy")
    grid = case.grid[:, abs(case.grid[-1]) < 0.8] if name == "hyp2f1" else case.grid  # the rest is slow
    grid = rng.permutation(grid, axis=1)[:, :count]
    lines = np.minimum(abs(grid), 1) * rng.uniform(0.5, 1, grid.shape) * np.c_[case.differentiable]

    def f(t):
        rows = zip(grid.astype(t.dtype), lines.astype(t.dtype), case.differentiable, strict=True)
        return wrap(case(*(unwrap(x + t * line) if able else x for x, line, able in rows)))

    def exact(point, line):
        with mp.workprec(260):
            step = mp.ldexp(1, -50)
            moved = ([x + k * step * d for x, d in zip(point, line, strict=True)] for k in range(1, 5))
            values, found = [case.reference(*x) for x in moved], []
            while values:
                found.append(float(values[0]))
                values = [(b - a) / step for a, b in itertools.pairwise(values)]
        return found

    return (
        f,
        np.zeros(grid.shape[1]),
        lambda: np.transpose(list(map(exact, grid.T.tolist(), lines.T.tolist()))),
    )


@pytest.mark.parametrize("name", CASES)
def test_three_orders_along_a_line(name):
    f, t, exact = along_a_line(name, 2)
    value, *expected = exact()
    np.testing.assert_allclose(f(t), value, rtol=1e-6, atol=1e-12)  # the reference is of this function
    slope = duals.grad(lambda t: np.sum(f(t)), mode="reverse")
    curvature = duals.grad(lambda t: np.sum(slope(t)), mode="reverse")
    found = slope(t), curvature(t), duals.derivative(f, 3)(t)
    size = 1e-20 * abs(value) + 1e-290
    for got, want in zip(found, expected, strict=True):
        size = size + abs(want)
        assert np.all(abs(got - want) <= 1e-9 * size), (got, want)


@pytest.mark.parametrize(
    "name",
    ["chdtr", "stdtrit", "_nbinom_cdf", "_ncx2_sf", "kve", "eval_jacobi", "ellipeinc", "_spherical_in_d"],
)
def test_the_value_is_scipys_in_either_precision(name):
    f, t, _ = along_a_line(name, 3)
    for at in (t, t.astype(np.float32)):
        value, slope = duals.jvp(f, at, np.ones_like(at))
        np.testing.assert_array_equal(value, f(at), strict=True)
        assert slope.dtype == value.dtype
        np.testing.assert_allclose(slope, duals.derivative(f)(t), rtol=1e-3, atol=1e-30)


@pytest.mark.parametrize(
    ("f", "x", "slope", "curvature"),
    [
        (lambda a: special.gammainc(a, [0, np.inf]).sum(), 0.5, 0, 0),
        (lambda a: special.betainc(a, a, [0, 1]).sum(), 0.5, 0, 0),
        (lambda a: special.betainc(a, 1, 0.5), 1.0, -math.log(2) / 2, math.log(2) ** 2 / 2),
        (lambda df: special.stdtr(df, [-np.inf, 0, np.inf]).sum(), 3.0, 0, 0),
        (lambda df: special.stdtr(df, 1), np.inf, 0, 0),
        (lambda m: special.fdtr(m, m, [0, np.inf]).sum(), 1.0, 0, 0),
        (lambda a: special.gammaincinv(a, 0), 2.0, 0, 0),
        (lambda v: special.jv(v, 0), 0.5, 0, 0),
        (lambda p: PRIVATE._binom_pmf(1, 5, p), 0.0, 5, -40),
        (lambda p: PRIVATE._binom_cdf(5, 5, p) + PRIVATE._binom_ppf(0.4, 5, p), 0.3, 0, 0),
        (lambda mean: special.pdtr(1.7, mean), 0.0, 0, -1),
        (lambda k: special.pdtr(k, 2) + special.bdtr(k, 5, 0.3), 1.7, 0, 0),
        (lambda nc: special.chndtr(2, 2, nc), 0.0, -0.5 / math.e, 0.125 / math.e),
        (lambda n: special.binom(n, 5), 3.0, -1 / 20, -1 / 12),
        (lambda sigma: special.voigt_profile(0, sigma, 1), 0.0, 0, -2 / math.pi),
        (lambda gamma: special.voigt_profile(0, 1, gamma), 0.0, -1 / math.pi, (2 * math.pi) ** -0.5),
        (lambda a: special.hyp2f1(a, 1, 3, 1), 1.0, 2, 4),
        (lambda x: PRIVATE._spherical_jn([0, 1], x).sum(), 0.0, 1 / 3, -1 / 3),
        (lambda x: special.lpmv([0, 2, 4], 3, x).sum(), 1.0, -24, -75),
        (lambda m: special.ellipkinc(math.pi / 2, m), 0.0, math.pi / 8, 9 * math.pi / 64),
        (special.spence, 1.0, -1, 0.5),
    ],
)
def test_ends_and_removable_singularities(f, x, slope, curvature):
    for mode in MODES:
        assert duals.grad(f, mode=mode)(x) == pytest.approx(slope, rel=1e-13, abs=1e-15)
        assert duals.hessian(f, mode=mode)(x) == pytest.approx(curvature, rel=1e-13, abs=1e-15)


def test_huge_shapes_and_tails():
    assert duals.grad(special.betainc)(1e7, 1e7, 0.5) == pytest.approx(-((4e7 * math.pi) ** -0.5), rel=1e-7)
    assert duals.grad(special.stdtr)(1e15, 1.0) == pytest.approx(
        math.exp(-0.5) / math.sqrt(8e60 * math.pi), rel=1e-9, abs=0
    )
    with mp.workdps(50):
        tail = mp.diff(
            lambda df: mp.betainc(df / 2, 0.5, 0, df / mp.mpf(1e200) ** 2, regularized=True) / 2, 1
        )
    assert duals.grad(special.stdtr)(1.0, -1e200) == pytest.approx(float(tail), rel=1e-12, abs=0)


@pytest.mark.parametrize("x", [-1e4, 0.9999])
def test_hyp2f1_where_its_usual_transformations_have_poles(x):
    with mp.workdps(40):
        expected = mp.diff(lambda a: mp.hyp2f1(a, 1, 2, x), 1, h=1e-12)
    assert duals.grad(special.hyp2f1)(1.0, 1, 2, x) == pytest.approx(float(expected), rel=1e-12)


@pytest.mark.parametrize(
    "name", ["gammainc", "betainc", "stdtr", "yv", "ive", "hyp1f1", "hyp2f1", "chndtr", "nctdtr"]
)
def test_odd_arguments_give_a_number_or_a_refusal_and_no_warning(name):
    ufunc, entries = getattr(special, name), [0.0, 1.0, -1.0, 1e-20, 70.0, np.inf, np.nan]
    for point in np.random.default_rng(0).choice(entries, (25, ufunc.nin)):
        with contextlib.suppress(duals.DerivativeLostError, duals.SingularPointError):
            duals.grad(lambda p: ufunc(*p))(point)


def test_a_parameter_out_of_its_domain_has_no_slope():
    assert np.isnan(duals.grad(special.gammainc)(-1.0, 1.0))
    assert np.isnan(duals.grad(special.kv)(np.nan, 1.0))


@pytest.mark.parametrize(
    ("f", "x", "reason"),
    [
        (lambda a: special.hyp1f1(a, 2, 40), -30.0, "cancels"),
        (lambda a: special.hyp2f1(a, 1, 2, 3), -2.0, "SciPy's value"),
        (lambda v: special.jv(v, -1.5), 2.0, "whole orders"),
        (lambda v: abs(special.kv(v, 1 + 1j)), 2.0, "complex"),
        (lambda s: special.zeta(s, -1.5), 2.0, "whole s"),
        (lambda a: special.eval_gegenbauer(2.5, a, 0.3), 2.0, "whole number"),
        (lambda n: special.eval_legendre(n, 0.3), 2.0, "only in argument 2"),
        (lambda y: special.elliprc(1, y), -1.0, "principal value"),
        (lambda a: special.betainc(a, 1e-12, 0.5), 2.0, "too small"),
        (lambda n: special.fdtr(3, n, 0.5), 1e12, "degrees of freedom"),
        (lambda df: special.nctdtr(df, 1, 0.5), 1e12, "too large"),
        (lambda nc: special.chndtr(1e8, 2, nc), 1e8, "too long"),
    ],
)
def test_where_no_method_is_accurate(f, x, reason):
    for transform in (duals.grad(f, mode="forward"), duals.jit(duals.grad(f))):
        with pytest.raises(duals.DerivativeLostError, match=reason):
            transform(x)


def test_compiled_code_follows_the_data_into_every_region():
    def f(p):
        a, x = p
        return special.gammainc(a, x) + special.kve(a, x) + special.fdtri(a, x, 0.3) + special.binom(a, x)

    compiled = duals.jit(duals.hessian(f))
    for p in np.array([[2.5, 0.7], [1.2, 60], [30, 9]]):
        np.testing.assert_allclose(compiled(p), duals.hessian(f)(p), rtol=1e-9)
    report = duals.jit_report(compiled)
    assert (report.variants, report.fallbacks) == (1, ())
