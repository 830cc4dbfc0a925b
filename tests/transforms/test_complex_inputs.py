"""The gradient of a real L by a complex input is dL/dRe + i dL/dIm."""

import cmath

import numpy as np
import pytest
from numpy.testing import assert_allclose

import duals
from tests.witness import MODES, each_mode

every_mode = pytest.mark.parametrize("mode", [*MODES, "auto"])
each_way = pytest.mark.parametrize("way", [lambda f: f, duals.jit], ids=["plain", "jit"])

A, B = np.array([[1 + 1j, 2], [0.5j, -1], [3, 1 - 2j]]), np.array([1, 1j, -2])
Z, V = np.array([0.3 - 0.2j, 1 + 0.5j]), np.array([2 + 1j, -0.5j])


def misfit(z):
    return np.sum(abs(A @ z - B) ** 2)


def misfit_gradient(z):
    return 2 * A.conj().T @ (A @ z - B)


@each_way
@every_mode
@pytest.mark.parametrize("chunk", [None, 1, 3])
def test_least_squares(way, mode, chunk):
    both = way(duals.value_and_grad(misfit, mode=mode, chunk=chunk))
    for z in (Z, list(V), [1, 2j]):
        value, gradient = both(z)
        assert_allclose(value, misfit(np.array(z)))
        assert_allclose(gradient, misfit_gradient(np.array(z)), strict=True)


@each_way
@every_mode
def test_each_leaf_gets_a_gradient_of_its_own_kind(way, mode):
    def f(p, label, c):
        return p["gain"] * np.sum(abs(p["z"]) ** 2) + p["shift"] * c.imag, (label, c * c)

    p = {"z": Z.astype(np.complex64), "gain": 2.0, "shift": np.float32(3)}
    (by_p, by_c), aux = way(duals.grad(f, (0, 2), mode=mode, has_aux=True))(p, "label", 1 + 2j)
    assert_allclose(by_p["z"], 4 * p["z"], 1e-6, strict=True)
    assert_allclose(by_p["gain"], np.float64(1.38), 1e-6, strict=True)
    assert_allclose(by_p["shift"], np.float32(2), strict=True)
    assert (type(by_c), by_c, aux) == (np.complex128, 3j, ("label", -3 + 4j))


@each_way
@every_mode
def test_batches(way, mode):
    points, weights = np.array([Z, V, Z * V]), np.array([1.0, 2.0, 3.0])

    def f(z, w):
        return w * np.sum(abs(z @ A.T - B) ** 2, -1)

    by_z, by_w = way(duals.grad(f, (0, 1), mode=mode, batch_ndim=1))(points, weights)
    assert_allclose(by_z, weights[:, None] * list(map(misfit_gradient, points)))
    assert_allclose(by_w, list(map(misfit, points)), strict=True)


@each_mode
@pytest.mark.parametrize("part", [np.real, np.imag])
def test_points_that_mix_through_one_part_are_refused(mode, part):
    with pytest.raises(ValueError, match="mixes"):
        duals.grad(lambda z: abs(z) + part(z).sum(), mode=mode, batch_ndim=1)(Z)


@each_mode
def test_python_code_on_a_python_complex(mode):
    def f(z):
        return cmath.exp(z).real if isinstance(z, complex) else 0.0

    assert_allclose(duals.grad(f, mode=mode)(1 + 2j), np.exp(1 - 2j))


@each_mode
@pytest.mark.parametrize("side", [0.0, -0.0])
def test_an_input_keeps_its_side_of_a_branch_cut(mode, side):
    z = complex(-4, side)
    assert_allclose(duals.grad(lambda z: np.sqrt(z).real, mode=mode)(z), np.conj(0.5 / np.sqrt(z)))


@each_mode
def test_one_variant_serves_every_python_complex(mode):
    compiled = duals.jit(duals.grad(lambda z: abs(z - 1j) ** 2, mode=mode))
    for z in (complex(k, 2) for k in range(12)):
        assert_allclose(compiled(z), 2 * (z - 1j))
    report = duals.jit_report(compiled)
    assert (report.variants, report.fallbacks) == (1, ())


@each_way
@each_mode
@pytest.mark.parametrize("outer", MODES)
def test_inside_another_transform(way, mode, outer):
    gradient, normal = duals.grad(misfit, mode=mode), 2 * A.conj().T @ A

    def steepness(z):
        return np.sum(abs(gradient(z)) ** 2)

    assert_allclose(way(duals.grad(steepness, mode=outer))(Z), 2 * normal @ misfit_gradient(Z))
    assert_allclose(way(duals.jacobian(lambda t: gradient(Z + t * V), mode=outer))(0.0), normal @ V)


@each_way
@every_mode
def test_hvp_is_the_change_of_the_gradient(way, mode):
    def f(z):
        return misfit(z) + np.sum(z**3).real

    assert_allclose(way(duals.hvp(f, mode=mode))(Z, V), 2 * A.conj().T @ A @ V + np.conj(6 * Z * V))
    assert_allclose(way(duals.hvp(lambda z: np.sum(abs(z) ** 2), mode=mode))(0 * Z, V), 2 * V)


@each_way
def test_a_pullback_is_the_gradient_of_the_real_part_of_a_weighted_sum(way):
    def pulled(f, x, u):
        return way(lambda x, u: duals.vjp(f, x)[1](u))(x, u)

    assert_allclose(pulled(misfit, Z, 1.0), misfit_gradient(Z))
    assert_allclose(pulled(lambda z: A @ z, Z, B), np.conj(B @ A))
    assert_allclose(pulled(lambda z: A @ z.conj(), Z, B), B @ A)
    assert_allclose(pulled(lambda x: A @ x, Z.real, B), np.real(B @ A), strict=True)


def test_a_pullback_is_the_adjoint_of_jvp():
    def f(z):
        return np.sin(A @ z) * np.conj(z[0]) + abs(z[1])

    assert np.vdot(duals.vjp(f, Z)[1](B), V).real == pytest.approx(np.sum(B * duals.jvp(f, Z, V)[1]).real)


@each_mode
def test_users_rules_conjugate_nothing(mode):
    cube = duals.registry.elementwise(lambda y, z: 3 * z * z)(lambda z: z**3)
    assert_allclose(duals.grad(lambda z: cube(z).real.sum(), mode=mode)(Z), np.conj(3 * Z**2))
    product = duals.registry.black_box(lambda y, args, u: u @ A)(lambda z: A @ z)
    assert_allclose(duals.grad(lambda z: np.sum(abs(product(z) - B) ** 2))(Z), misfit_gradient(Z))


@every_mode
@pytest.mark.parametrize("f", [np.sum, lambda z: np.vdot(z, z), lambda z: 1j])
def test_a_complex_result_has_no_gradient(mode, f):
    for call in (duals.grad(f, mode=mode), lambda z: duals.hvp(f, mode=mode)(z, z)):
        with pytest.raises(duals.DualsError, match=r"real result.*\.real.*jvp"):
            call(Z)


@pytest.mark.parametrize(
    "name",
    [
        *("jacobian", "value_and_jacobian", "hessian", "value_grad_and_hessian"),
        *("sparse_jacobian", "sparse_hessian"),
    ],
)
def test_whole_matrices_are_refused(name):
    with pytest.raises(duals.DualsError, match=f"{name} needs real inputs"):
        getattr(duals, name)(misfit)(Z)


HIDDEN = {
    "real part": (lambda z: z.real if z != 0 else 0.0, 0j),
    "imaginary part": (lambda z: z.imag if z else 0.0, 0j),
    "off zero": (lambda z: z.imag if z != 1j else 1.0, 1j),
    "on the real axis": (lambda z: np.exp(z).imag if z.imag != 0 else 0.0, 3 + 0j),
    "nearly on it": (lambda z: z.real + (0 if abs(z.imag) < 1e-12 else z.imag), 1 + 1e-17j),
    "real_if_close": (lambda z: np.imag(np.real_if_close(z)), 2 + 0j),
    "polar form": (lambda z: (abs(z) * np.sign(z)).imag, 0j),
    "a pole": (lambda z: np.cos(np.sqrt(z)).imag, 0j),
    "a pole that is all NaN": (lambda z: np.cos(z**0.5).imag, 0j),
    "a pole in each part": (lambda z: np.sqrt(z).real ** 2 - np.sqrt(z).imag ** 2, 0j),
    "a pole in a product": (lambda z: np.inner(*[np.stack([np.sqrt(z), z])] * 2).imag, 0j),
}


@each_way
@each_mode
@pytest.mark.parametrize("name", HIDDEN)
def test_a_hidden_slope_raises(way, mode, name):
    f, z = HIDDEN[name]
    gradient = way(duals.grad(f, mode=mode))
    gradient(1 + 2j)  # so that compiled code has seen no doubt
    with pytest.raises(duals.DualsError, match="slope"):
        gradient(z)


@each_mode
def test_a_complex_pole_hides_no_slope_by_a_real_input(mode):
    with pytest.raises(duals.SingularPointError):
        duals.grad(lambda x: np.cos(np.sqrt(x + 0j)).real, mode=mode)(0.0)


def test_the_witness_follows_an_imaginary_tangent():
    def f(z):
        return z.imag if z != 0 else 0.0

    assert duals.jvp(f, 0j, 1.0) == (0, 0)
    with pytest.raises(duals.DerivativeLostError):
        duals.jvp(f, 0j, 1j)


@each_way
@each_mode
@pytest.mark.parametrize("f", [abs, lambda z: abs(z) ** 2, lambda z: (z * z).imag if z != 0 else 0.0])
def test_a_flat_point_or_a_true_kink_has_slope_zero(way, mode, f):
    assert way(duals.grad(f, mode=mode))(0j) == 0


@pytest.mark.parametrize("size", [2, 80])
def test_check(size):
    z = np.linspace(1, 2, size) * (1 + 2j)

    def f(p):
        return p["gain"] * np.sum(abs(p["z"]) ** 2)

    point, slopes = {"z": z, "gain": 2.0}, {"z": 4 * z, "gain": np.vdot(z, z).real}
    assert duals.check(f, point, against=slopes)
    assert duals.check(lambda z: np.sin(z) * z[0].conjugate(), z, order=2)
    report = duals.check(f, point, against={**slopes, "z": 4 * z.conj()})
    assert (report.verdict, report.alone) == ("wrong", "against")
    assert report.worst.endswith(".imag")
    with pytest.raises(TypeError, match="is complex"):
        duals.check(f, point, against={**slopes, "gain": 1j})
