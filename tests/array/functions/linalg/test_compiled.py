"""Compiled derivatives give what the plain ones give, also when later data has other ranks or ties."""

import numpy as np
import pytest
from numpy import linalg

import duals
from duals.errors import SingularPointError
from tests.array.functions.linalg.checks import assert_near, flat, logarithm, random, rotation, with_spectrum

TWIN = with_spectrum(2, 2, 3, 6)
GENERIC = TWIN + 0.3 * (random(4, 4) + random(4, 4).T)
SINGULAR = with_spectrum(0, 0, 3, 6)


def polar(a):
    u, _, vh = linalg.svd(a[:, :3])
    return u[:, :3] @ vh


# Each function, the highest order to try, and the matrices to try in turn.
CASES = {
    "systems": (lambda a: (linalg.solve(a, a[0] ** 2), linalg.inv(a), linalg.cholesky(a)), 2, [TWIN]),
    "determinants": (lambda a: (linalg.det(a), linalg.det(a[1:, 1:])), 2, [SINGULAR]),
    "factors": (lambda a: (*linalg.qr(a[:, :3], "complete"), linalg.slogdet(a)[1]), 1, [TWIN]),
    "sliced_qr": (lambda a: linalg.qr(a[:, :3], "complete")[0][:, :3], 1, [np.eye(4)]),
    "norms": (lambda a: tuple(linalg.norm(a[0], ord) for ord in (None, 3, np.inf)), 1, [0 * TWIN]),
    "least_squares": (lambda a: (linalg.pinv(a, 1e-9), linalg.lstsq(a, a[0] ** 2, 1e-9)[0]), 1, [SINGULAR]),
    "eigvalsh": (lambda a: np.sum(linalg.eigvalsh(a) ** 3), 2, [TWIN, np.eye(4), SINGULAR]),
    "eigvals": (lambda a: np.sum(linalg.eigvals(a) ** 3).real, 2, [TWIN, rotation(4)]),
    "svdvals": (lambda a: np.sum(linalg.svdvals(a) ** 4), 2, [TWIN, rotation(4)]),
    "logarithm": (logarithm, 1, [TWIN, np.eye(4)]),
    "polar": (polar, 1, [rotation(4)]),
    "fft": (lambda a: np.fft.irfft2(np.fft.rfft2(a) * np.fft.fft(a)[:, :3]), 1, [TWIN]),
}


@pytest.mark.parametrize(("name", "mode"), [*((name, "reverse") for name in CASES), ("eigvalsh", "forward")])
def test_matches_the_plain_call(name, mode):
    f, order, matrices = CASES[name]

    def g(a):
        return np.sum(np.sin(flat(f(a)) / 100))

    def plain(a):
        first = duals.grad(g, mode=mode)
        return first(a) if order == 1 else duals.jvp(first, a, GENERIC)[1]

    compiled = duals.jit(plain)
    for a in [GENERIC, *matrices, 1.1 * GENERIC]:
        assert_near(compiled(a), plain(a), 1e-6)


def test_raises_when_later_data_has_no_derivative():
    compiled = duals.jit(duals.grad(lambda a: linalg.eigh(a)[1][0, 0] ** 2))
    compiled(GENERIC)
    with pytest.raises(SingularPointError):
        compiled(TWIN)


def test_the_norm_of_a_python_float_compiles():
    def f(s, b):
        return np.linalg.norm(s) * b

    compiled, b = duals.jit(f), np.ones(2, np.float32)
    for s in (2.0, -0.1):
        np.testing.assert_array_equal(compiled(s, b), f(s, b), strict=True)
