"""Library routines that compile to loops and formulas."""

import functools

import mpmath
import numpy as np
import pytest

import duals
from duals._native.misses import Miss


def assert_native_and_plain(f, *inputs, tolerance=1e-10):
    compiled, expected = duals.jit(f), f(*inputs)
    atol = tolerance * np.abs(expected).max()
    np.testing.assert_allclose(compiled(*inputs), expected, rtol=tolerance, atol=atol, strict=True)
    assert duals.jit_report(compiled).variants == 1
    assert not duals.jit_report(compiled).numpy_calls


@pytest.mark.parametrize("scan", [np.cumsum, np.cumprod, np.prod])
@pytest.mark.parametrize("shape", [(1,), (5,), (14,), (2003,), (3, 41), (41, 3), (11, 12, 12), (900, 700)])
def test_scans_take_numpys_order(scan, shape):
    x = np.random.default_rng(0).uniform(0.9, 1.1, shape)
    for axis, dtype in ((0, np.float64), (-1, np.float32)):
        tolerance = 1e-4 if scan is np.prod else 0
        assert_native_and_plain(lambda x, axis=axis: scan(x, axis), x.astype(dtype), tolerance=tolerance)


@pytest.mark.parametrize("transform", [duals.grad, duals.hessian])
def test_derivatives_of_scans(transform):
    x = np.random.default_rng(0).normal(size=19)
    x[3] = 0
    assert_native_and_plain(transform(lambda x: np.sum(np.sin(np.cumsum(x)) * np.cumprod(x)) + np.prod(x)), x)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("sizes", [(4, 1), (5, 3), (20, 50), (3000, 31)])
def test_convolutions(mode, sizes):
    def f(x):
        return np.sum(np.sin(np.convolve(x[: sizes[0]], x[sizes[0] :], mode)))

    assert_native_and_plain(duals.grad(f), np.random.default_rng(0).normal(size=sum(sizes)))


def test_an_infinite_weight_does_not_meet_the_padding():
    compiled, x = duals.jit(np.convolve), np.ones(20)
    for weights in (np.ones(3), np.array([1, np.inf, 1])):
        np.testing.assert_array_equal(compiled(x, weights), np.convolve(x, weights))


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 3), (6, 6), (30, 4, 4)])
@pytest.mark.parametrize(
    "f",
    [
        np.linalg.inv,
        lambda a: np.multiply(*np.linalg.slogdet(2 * a)),
        lambda a: np.linalg.solve(a, np.arange(1.0, a.shape[-1] + 1)),
        lambda a: np.linalg.cholesky(a @ a.mT + np.eye(a.shape[-1])),
    ],
)
def test_small_systems(f, shape):
    a = np.random.default_rng(0).normal(size=shape)
    a[..., 0, :-1] = 0  # so that it needs pivoting
    assert_native_and_plain(f, a)
    assert_native_and_plain(f, a.astype(np.float32), tolerance=1e-3)
    assert_native_and_plain(duals.grad(lambda a: np.sum(f(a) ** 2)), a)


def test_singular_and_badly_scaled_systems_are_lapacks():
    compiled = duals.jit(np.linalg.inv)
    for a in (np.eye(2), np.diag([1, 1e-30])):
        np.testing.assert_allclose(compiled(a), np.linalg.inv(a), rtol=1e-15)
    with pytest.raises(np.linalg.LinAlgError):
        compiled(np.array([[1.0, 2], [2, 4]]))


def test_norms_fuse_and_keep_their_range():
    compiled = duals.jit(lambda x: np.linalg.norm(x, axis=1))
    x = np.tile([3.0, 4.0], (20, 1))
    np.testing.assert_allclose(compiled(x), 5)
    assert not duals.jit_report(compiled).numpy_calls
    for scale in (1e-200, 1e200, 0, 1):
        np.testing.assert_allclose(compiled(x * scale), 5 * scale, rtol=1e-15)


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_determinants(size):
    a = np.random.default_rng(0).normal(size=(30, size, size))
    np.testing.assert_allclose(duals.jit(np.linalg.det)(a), np.linalg.det(a), rtol=1e-11)


def hard_matrices(size):
    """Badly scaled, nearly singular, singular, denormal and not finite, after one that is none of these."""
    rng = np.random.default_rng(size)
    a = rng.normal(size=(size, size))
    yield a
    for reach in (4, 9, 200):
        scales = np.logspace(-reach, reach, size)
        trap = a.copy()  # its first pivot is the largest of its column, but tiny for its row
        trap[0] = [3, *[10.0**reach] * (size - 1)]
        yield from (a * scales, a * scales[:, None], trap, trap.T.copy())
    yield from (a * scale for scale in (1e-310, 1e-200, 1e-60, 1e60, 1e200, 0))
    yield from (1 + gap * a for gap in (1e-5, 1e-8, 1e-13))
    for gap in np.exp2(-np.arange(0, 36, 3)):  # a pivot that cancels hides the zero of a later one
        whole = rng.integers(-3, 4, (size, size)).astype(float)
        whole[:, 1] = whole[:, 0] + gap * whole[:, 1]
        whole[-1] = whole[0] + whole[1] * (size > 2)
        yield 3 * whole
    yield from (np.where(a == a[1, 0], wild, a) for wild in (np.inf, np.nan))


def outcome(f, a):
    try:
        return np.asarray(f(a))
    except np.linalg.LinAlgError:
        return None


def exact_solution(a):
    return list(mpmath.lu_solve(a, mpmath.ones(a.rows, 1)))


def ones_for(a):
    return np.ones(len(a), a.dtype)


@pytest.mark.parametrize(("size", "dtype"), [(2, float), (3, float), (3, "f"), (7, float), (7, "f")])
@pytest.mark.parametrize(
    ("f", "exact"),
    [
        (np.linalg.det, lambda a: [mpmath.det(a)]),
        (lambda a: np.linalg.slogdet(a.T)[1], lambda a: [mpmath.log(abs(mpmath.det(a)))]),
        (lambda a: np.linalg.solve(a, ones_for(a)), exact_solution),
        (lambda a: np.linalg.solve(a.T, ones_for(a)), lambda a: exact_solution(a.T)),
        (lambda a: np.linalg.inv(a)[0], lambda a: (a**-1).tolist()[0]),
        (duals.grad(lambda a: np.linalg.slogdet(a)[1]), lambda a: (a.T**-1).tolist()),
    ],
)
def test_hard_matrices_are_as_accurate_as_in_lapack(f, exact, size, dtype):
    compiled, eps = duals.jit(f), np.finfo(dtype).eps
    with np.errstate(all="ignore"), mpmath.workdps(900):
        easy, *others = (a.astype(dtype) for a in hard_matrices(size))
        compiled(easy)
        ((variant,),) = compiled._cache.variants.values()
        answered = 0
        for a in others:
            try:  # a later variant would hide this one
                got = variant.run(a)
            except (Miss, np.linalg.LinAlgError):
                continue
            answered += 1
            expected = outcome(f, a)
            assert expected is not None
            if not np.allclose(got, expected, rtol=100 * eps, atol=0, equal_nan=True):
                right = np.array(exact(mpmath.matrix(a.tolist())), float).reshape(expected.shape)
                # Rounding errors are a matter of luck, so the measure is NumPy's worst on a few neighbours.
                near = (f(a * (1 + eps * np.roll(np.eye(size, dtype=dtype), k, 0))) for k in range(size))
                allowed = 30 * np.max([abs(y - right) for y in (expected, *near)], 0) + 100 * eps * abs(right)
                assert (abs(got - right) <= allowed).all()
    assert answered


@pytest.mark.parametrize("size", [3, 7])
def test_cholesky_refuses_what_lapack_does(size):
    compiled = duals.jit(np.linalg.cholesky)
    with np.errstate(all="ignore"):
        easy, *others = (a @ a.T for a in hard_matrices(size))
        compiled(easy)
        ((variant,),) = compiled._cache.variants.values()
        answered = 0
        for a in others:
            try:
                got = variant.run(a)
            except (Miss, np.linalg.LinAlgError):
                continue
            answered += 1
            scales = np.sqrt(a.diagonal())[:, None]
            np.testing.assert_allclose(got / scales, np.linalg.cholesky(a) / scales, rtol=0, atol=1e-9)
    assert answered


def test_determinants_that_cofactors_get_wrong():
    compiled, a = duals.jit(np.linalg.det), 1 + 1e-8 * np.random.default_rng(0).normal(size=(3, 3))
    with mpmath.workdps(60):
        assert compiled(a) == pytest.approx(float(mpmath.det(mpmath.matrix(a.tolist()))), rel=1e-6, abs=0)
    assert compiled(np.diag([1e-300, 1e200, 1e200]) @ (np.eye(3) + 0.1)) == pytest.approx(1.3e100)


def likelihood(p, size=9):
    t = np.linspace(0, 3, size)
    covariance = p[0] * np.exp(-((t[:, None] - t) ** 2) / p[1]) + p[2] * np.eye(size)
    factor, skewed = np.linalg.cholesky(covariance), covariance[::-1] + p[1] * np.tri(size)
    sign, logarithm = np.linalg.slogdet(skewed.T)
    weights = np.linalg.solve(factor.T, np.linalg.solve(factor, t)) + np.linalg.solve(skewed, t)
    return t @ weights + sign * logarithm + t @ (np.linalg.inv(skewed.T) + np.linalg.inv(factor.T))[0]


@pytest.mark.parametrize("transform", [duals.grad, duals.derivative, duals.hessian])
def test_each_matrix_is_factored_once(transform):
    f = transform(likelihood)
    compiled = duals.jit(f)
    for p in (np.array([1.0, 0.5, 0.1]), np.array([2.0, 3.0, 0.4])):
        np.testing.assert_allclose(compiled(p), f(p), rtol=1e-9)
    calls = set(duals.jit_report(compiled).numpy_calls)
    assert {"lu", "triangular_solve"} <= calls
    assert not calls & {"solve", "linear_solve", "inv", "slogdet"}


def test_a_matrix_that_turns_singular_gets_the_plain_calls_answer():
    logdet, inverse = duals.jit(lambda a: tuple(np.linalg.slogdet(a))), duals.jit(np.linalg.inv)
    assert logdet(-np.eye(9)) == (-1, 0)
    assert logdet(np.ones((9, 9))) == (0, -np.inf)
    np.testing.assert_array_equal(inverse(np.eye(9)), np.eye(9))
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        inverse(np.ones((9, 9)))


def test_a_long_series_of_small_solves_turns_to_lapack():
    def iterate(a):
        return functools.reduce(lambda x, k: np.linalg.solve(a + k * np.eye(6), x), range(15), np.ones(6))

    compiled, a = duals.jit(iterate), np.random.default_rng(0).normal(size=(6, 6))
    np.testing.assert_allclose(compiled(a), iterate(a), rtol=1e-10)
    assert duals.jit_report(compiled).numpy_calls == ("lu", "lu_solve")


@pytest.mark.parametrize(
    "transform", [lambda f: f, duals.jacobian, lambda f: duals.hessian(lambda p: f(p).sum())]
)
def test_complex_intermediates(transform):
    frequency = np.logspace(-1, 2, 15)

    def spectrum(p):
        z = p[0] + p[1] / (1 + 1j * frequency * p[2]) + np.exp(-1j * frequency * p[0]) * (1j * p[1]) ** 2
        z = z - np.conj(z[::-1]) * np.sum(z)
        return np.concatenate([z.real, z.imag, np.abs(z)])

    compiled, p = duals.jit(transform(spectrum)), np.array([0.3, 0.8, 0.5])
    np.testing.assert_allclose(compiled(p), transform(spectrum)(p), rtol=1e-10, atol=1e-12)
    assert not {"divide", "multiply", "exp"} & set(duals.jit_report(compiled).numpy_calls)


@pytest.mark.parametrize("f", [np.add, np.multiply, np.divide, lambda a, b: np.exp(a) - b.real])
def test_complex_arithmetic_keeps_its_range(f):
    values = np.array([0, 1, -2j, 3 - 4j, 1e-200 + 2e-200j, -3e150 + 1e150j])
    with np.errstate(all="ignore"):
        got, expected = duals.jit(f)(values[:, None], values), f(values[:, None], values)
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(np.isfinite(got), is_finite)
    np.testing.assert_allclose(got[is_finite], expected[is_finite], rtol=1e-14, strict=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: 1 - (x + 0j) * (x + 0j),
        lambda x: -1 + (x + 0j) * (x + 0j) * x,
        lambda x: -(x + 0j),
        lambda x: x - np.conj(x + 0j) / (x - 0j) * 4,
        lambda x: x - 9 * np.exp(np.conj(x + 0j)),
        lambda x: np.conj(x * 0j) + np.array([complex(-1, 0.0), complex(-1, -0.0)] * 8),
    ],
)
def test_zero_imaginary_parts_keep_their_side_of_a_branch_cut(f):
    x = np.linspace(-3, 3, 16)
    np.testing.assert_allclose(duals.jit(lambda x: np.sqrt(f(x)))(x), np.sqrt(f(x)), rtol=1e-13)
