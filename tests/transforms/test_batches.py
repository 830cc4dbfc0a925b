import pickle

import numpy as np
import pytest

import duals
from duals._transforms import batches
from tests.witness import MODES

MU, LAMBDA = 1.0, 1.5


def energy(F):
    log_J = np.log(np.linalg.det(F))
    return MU / 2 * (np.sum(F * F, axis=(-2, -1)) - 3) - MU * log_J + LAMBDA / 2 * log_J**2


def stress_and_tangent(F):
    G, log_J = np.linalg.inv(F).mT, np.log(np.linalg.det(F))[..., None, None]
    tangent = MU * np.einsum("ik,jl->ijkl", np.eye(3), np.eye(3))
    tangent = tangent + LAMBDA * np.einsum("...ij,...kl->...ijkl", G, G)
    tangent += (MU - LAMBDA * log_J)[..., None, None] * np.einsum("...il,...kj->...ijkl", G, G)
    return MU * (F - G) + LAMBDA * log_J * G, tangent


def deformations(*batch):
    return np.eye(3) + 0.1 * np.random.default_rng(0).standard_normal((*batch, 3, 3))


def points(*shape):
    return np.random.default_rng(1).uniform(0.5, 2, shape)


def close(got, expected, tolerance=1e-12):
    assert np.shape(got) == np.shape(expected)
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("batch", [(9,), (3,), (1,), (0,), (3, 4)])
@pytest.mark.parametrize("chunk", [None, 4])
def test_stress_and_tangent(mode, batch, chunk):
    F, options = deformations(*batch), {"mode": mode, "batch_ndim": len(batch), "chunk": chunk}
    stress, tangent = stress_and_tangent(F)
    value, gradient = duals.value_and_grad(energy, **options)(F)
    close(value, energy(F))
    close(gradient, stress)
    close(duals.hessian(energy, **options)(F), tangent)
    close(duals.jacobian(duals.grad(energy, **options), **options)(F), tangent)


def test_the_number_of_passes_does_not_grow_with_the_points():
    calls = []
    F = deformations(10_000)
    tangent = duals.hessian(lambda F: calls.append(0) or energy(F), batch_ndim=1)(F)
    assert len(calls) == 2  # the probe, and all nine directions at once
    close(tangent, stress_and_tangent(F)[1], 1e-10)


@pytest.mark.parametrize("mode", MODES)
def test_containers_argnums_and_aux(mode):
    def f(scale, state, rate):
        x = state["x"]
        return {"v": scale * x * rate[:, None], "s": np.sum(x**2, -1)}, np.mean(x)

    x, rate = points(4, 2), np.arange(4)
    transform = duals.value_and_jacobian(f, (1, 2), mode=mode, has_aux=True, batch_ndim=1)
    (value, aux), found = transform(3.0, {"x": x}, rate)
    close(aux, x.mean())
    close(value["s"], np.sum(x**2, -1))
    close(found["v"][0]["x"], 3 * rate[:, None, None] * np.eye(2))
    close(found["v"][1], 3 * x)
    close(found["s"][0]["x"], 2 * x)
    close(found["s"][1], np.zeros(4))


@pytest.mark.parametrize("mode", MODES)
def test_hessian_blocks(mode):
    x, t = points(5, 2), points(5)
    f = duals.hessian(
        lambda x, t: (np.sum(x**2, -1) * t**2, t), (0, 1), mode=mode, has_aux=True, batch_ndim=1
    )
    ((xx, xt), (tx, tt)), aux = f(x, t)
    close(xx, 2 * t[:, None, None] ** 2 * np.eye(2))
    close(xt, 4 * x * t[:, None])
    close(tx, xt)
    close(tt, 2 * np.sum(x**2, -1))
    close(aux, t)


@pytest.mark.parametrize("mode", MODES)
def test_writes_complex_results_and_a_trailing_unit_axis(mode):
    def f(x):
        x[:, 0] *= x[:, 1]
        return np.exp(1j * x[:, :1])

    x = points(6, 2)
    expected = 1j * np.exp(1j * x.prod(1, keepdims=True)) * x[:, ::-1]
    close(duals.grad(f, mode=mode, batch_ndim=1)(x), expected)
    close(duals.jacobian(f, mode=mode, batch_ndim=1)(x), expected[:, None])


@pytest.mark.parametrize("outer", MODES)
@pytest.mark.parametrize("inner", MODES)
def test_inside_another_transform(outer, inner):
    x = points(5)
    slopes = duals.grad(lambda x, a: np.sin(a * x), mode=inner, batch_ndim=1)
    found = duals.grad(lambda a: slopes(x, a).sum(), mode=outer)(2.0)
    close(found, np.sum(np.cos(2 * x) - 2 * x * np.sin(2 * x)))


def test_an_operation_with_only_a_vjp():
    cube = duals.registry.black_box(lambda y, args, u: 3 * args[0] ** 2 * u)(lambda x: x**3)
    close(duals.grad(cube, batch_ndim=1)(points(4)), 3 * points(4) ** 2)


def one_reads_another(reader, read, weight=1.0):
    def f(x):
        y = x**2
        y[reader] += weight * x[read]
        return y

    return f


MIXING = {
    "mean": lambda x: x - x.mean(),
    "squared deviation": lambda x: (x - x.mean()) ** 2,
    "max": lambda x: x / x.max(),
    "roll": lambda x: x * np.roll(x, 1),
    "swapped halves": lambda x: x + np.roll(x, 1024),
    "reversed": lambda x: x[::-1] ** 2,
    "cumsum": np.cumsum,
    "sort": np.sort,
    "weak": lambda x: x**2 + 1e-11 * x.mean(),
    "one point": one_reads_another(700, 3),
    "one point, weakly": one_reads_another(0, -1, 1e-10),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("transform", [duals.grad, duals.jacobian, duals.hessian])
@pytest.mark.parametrize("name", MIXING)
def test_mixing_is_refused(name, transform, mode):
    with pytest.raises(ValueError, match="mixes them") as caught:
        transform(MIXING[name], mode=mode, batch_ndim=1)(points(2048))
    assert isinstance(caught.value, duals.DualsError)


@pytest.mark.parametrize("mode", MODES)
def test_no_pair_of_points_escapes(mode):
    x = points(300).astype(np.float32)  # which has the fewest scales
    for reader, read in [(5, at) for at in range(6, 300, 16)] + [(5, 133), (133, 5), (5, 261)]:
        with pytest.raises(ValueError, match=rf"point \[({reader}|{read})\]"):
            duals.grad(one_reads_another(reader, read), mode=mode, batch_ndim=1)(x)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum((x - x.mean(0)) ** 2, -1),
        lambda x: np.roll(x[:, 0], 1) ** 2,
        lambda x: np.roll(x[:, 0], 1) * x[:, 1] - np.roll(x[:, 1], 1) * x[:, 0],
    ],
)
def test_mixing_that_only_the_second_derivative_shows(f, mode):
    with pytest.raises(ValueError, match="mixes them"):
        duals.hessian(f, mode=mode, batch_ndim=1)(np.zeros((8, 2)))


@pytest.mark.parametrize("mode", MODES)
def test_mixing_is_refused_beside_a_nan_a_huge_point_and_along_either_batch_axis(mode):
    x = points(20)
    x[:2] = np.nan, 1e150
    for f in (one_reads_another(7, 8), one_reads_another(0, 8), MIXING["squared deviation"]):
        with pytest.raises(ValueError, match="mixes them"):
            duals.grad(f, mode=mode, batch_ndim=1)(x)
    for axis in (0, 1):
        with pytest.raises(ValueError, match="mixes them"):
            duals.grad(np.cumsum, mode=mode, batch_ndim=2)(points(3, 3), axis)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("dtype", "reach"), [(np.float32, 12), (np.float64, 100)])
def test_badly_scaled_points_raise_no_alarm(mode, dtype, reach):
    x = np.logspace(-reach, reach, 500).astype(dtype)
    for transform, expected in ((duals.grad, 3 * x**2), (duals.hessian, 6 * x)):
        found = transform(lambda x: x**3, mode=mode, batch_ndim=1)(x)
        assert found.dtype == dtype
        np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_derivative_that_is_all_rounding_raises_no_alarm(mode, dtype):
    rotations = np.linalg.qr(deformations(200))[0]
    rotations = (rotations * np.linalg.det(rotations)[:, None, None]).astype(dtype)
    close(duals.grad(energy, mode=mode, batch_ndim=1)(rotations), np.zeros((200, 3, 3)), 1e-5)
    matrix = (np.eye(7) + 0.1 * points(7, 7)).astype(dtype)
    nothing = duals.jacobian(lambda x: np.linalg.solve(matrix, matrix @ x.T).T - x, mode=mode, batch_ndim=1)
    close(nothing(points(101, 7).astype(dtype)), np.zeros((101, 7, 7)), 1e-5)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("f", [energy, lambda F: np.sum(np.linalg.inv(F) ** 2, (-2, -1))])
def test_a_nan_stays_at_its_point(mode, f):
    F = deformations(6)
    expected = np.array([duals.hessian(f)(point) for point in F])
    F[2, 0, 0] = np.nan
    with np.errstate(invalid="ignore"):
        found = duals.hessian(f, mode=mode, batch_ndim=1)(F)
    assert np.isnan(found[2]).any()
    close(np.delete(found, 2, 0), np.delete(expected, 2, 0), 1e-10)


@pytest.mark.parametrize("mode", MODES)
def test_a_shared_value_that_cancels_or_is_constant_is_no_mixing(mode):
    x = points(50, 3)
    stable = duals.grad(lambda x: x.max() + np.log(np.exp(x - x.max()).sum(-1)), mode=mode, batch_ndim=1)
    close(stable(x), np.exp(x) / np.exp(x).sum(-1, keepdims=True))
    scaled = duals.grad(lambda x: x / duals.stop_gradient(x.max()), mode=mode, batch_ndim=2)
    close(scaled(x), np.full_like(x, 1 / x.max()))


def written(x):
    y = np.zeros_like(x, shape=(2, 4, 4))
    y[0] = x
    y[..., [3, 0]] += x[:, :2] ** 2
    return y.transpose(1, 0, 2)


def shifted(x):
    y = x**2
    y[1:] += x[:-1]
    return y


# Of four points with four entries each, so that no shape gives a wrong axis away.
APART = {
    "slices": lambda x: x[:, None, ::-1] * x[..., :2, None] + x[:, 0, None, None],
    "transposes": lambda x: np.sum(x.T**2, axis=0),
    "merged axes": lambda x: np.sin(x.reshape(8, 2) @ np.array([[1.0, 2], [3, 4]])).reshape(4, 4),
    "joins": lambda x: np.concatenate([np.stack([x, x**2]).sum(0), np.ones((4, 1))], axis=1),
    "index arrays": lambda x: x[:, [[0, 3], [1, 1]]] ** 2,
    "writes": written,
    "scans": lambda x: np.cumprod(x, axis=1) / np.max(x, axis=1, keepdims=True),
    "matrices": lambda x: np.linalg.det(np.linalg.inv(x.reshape(4, 2, 2) + 3 * np.eye(2))),
    "einsum": lambda x: np.einsum("ni,nj,ij->n", x, x, np.tri(4)),
    "fft": lambda x: np.fft.fft(x).real ** 2,
    "a shared constant": lambda x: x / duals.stop_gradient(x).max(),
}
ACROSS = {
    "transpose": lambda x: x.T,
    "two places": lambda x: x * x.T,
    "reversed": lambda x: x[::-1],
    "one point": lambda x: x * x[0],
    "a column as a row": lambda x: x * x[:, 0],
    "sum": lambda x: x.sum(0),
    "scan": lambda x: np.cumsum(x, axis=0),
    "product on the left": lambda x: np.tri(4) @ x,
    "product with itself": lambda x: x @ x,
    "reshape": lambda x: x.T.reshape(2, 8).T.reshape(4, 4),
    "split axis": lambda x: x.reshape(2, 2, 4).transpose(1, 0, 2).reshape(4, 4),
    "gather": lambda x: x[[1, 0, 2, 3]],
    "write": shifted,
    "join": lambda x: np.concatenate([x[2:], x[:2]]),
    "inverse": lambda x: np.linalg.inv(x + 3 * np.eye(4)),
    "diagonal": lambda x: x * np.diagonal(x),
    "fft": lambda x: np.fft.fft(x, axis=0).real,
}


@pytest.mark.parametrize("name", APART)
def test_a_trace_proves_points_apart(name, monkeypatch):
    f, x = APART[name], points(4, 4)
    expected = np.einsum("n...nj->n...j", duals.jacobian(f)(x))
    monkeypatch.setattr(batches, "refuse_mixing", None)
    close(duals.jit(duals.jacobian(f, batch_ndim=1))(x), expected)


@pytest.mark.parametrize("transform", [duals.jacobian, duals.hessian])
@pytest.mark.parametrize("name", ACROSS)
def test_a_trace_proves_nothing_of_points_that_mix(name, transform):
    with pytest.raises(ValueError, match="mixes them"):
        duals.jit(transform(ACROSS[name], batch_ndim=1))(points(4, 4))


@pytest.mark.parametrize("compile_", [lambda f: f, duals.jit], ids=["plain", "jit"])
def test_mixing_that_a_root_takes_up_only_at_second_order(compile_):
    def f(x):
        return duals.root(lambda z: z - x + z[::-1] ** 2, np.zeros((4, 1)), batch_ndim=1)

    with pytest.raises(ValueError, match="mixes them"):
        compile_(duals.hessian(f, batch_ndim=1))(np.zeros((4, 1)))


@pytest.mark.parametrize("compile_", [lambda f: f, duals.jit], ids=["plain", "jit"])
def test_a_sum_of_seeds_in_a_long_batch_can_be_written_to(compile_):
    def f(x):
        y = x[:, :2] - x[:, 1:]
        y[:, 0] *= x[:, 2]
        return y

    x = points(5000, 3)
    expected = np.zeros((5000, 2, 3))
    expected[:, 0] = np.c_[x[:, 2], -x[:, 2], x[:, 0] - x[:, 1]]
    expected[:, 1] = 0, 1, -1
    close(compile_(duals.jacobian(f, batch_ndim=1, mode="forward"))(x), expected)


def test_compiled_tangent():
    compiled, F = duals.jit(duals.hessian(energy, batch_ndim=1)), deformations(100)
    for at in (F, F.mT.copy(), np.tile(np.eye(3), (100, 1, 1))):
        close(compiled(at), stress_and_tangent(at)[1])
    report = duals.jit_report(compiled)
    assert (report.variants, report.numpy_calls, report.fallbacks) == (1, (), ())


@pytest.mark.parametrize("mode", MODES)
def test_compiled_code_probes_every_call(mode):
    compiled = duals.jit(duals.grad(lambda x: np.where(x > 5, x.mean(), x**2), mode=mode, batch_ndim=1))
    x = points(40)
    close(compiled(x), 2 * x)
    with pytest.raises(ValueError, match="mixes them"):
        compiled(np.where(np.arange(40) == 17, 6, x))
    x[3] = np.nan
    close(compiled(x), 2 * x)
    x[17] = 6
    with pytest.raises(ValueError, match="mixes them"):
        compiled(x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: duals.grad(np.sum, batch_ndim=1)(x), "one number for each point"),
        (lambda x: duals.hessian(np.sum, batch_ndim=1)(x), "begin with the batch shape"),
        (lambda x: duals.jacobian(np.transpose, batch_ndim=1)(x), "must begin with the batch shape"),
        (lambda x: duals.grad(np.sin, batch_ndim=3)(x), "same 3 batch axes"),
        (lambda x: duals.jacobian(np.add, (0, 1), batch_ndim=1)(x, 2.0), "shared parameter"),
        (lambda x: duals.grad(np.sin, batch_ndim=-1), "at least 0"),
        (lambda x: duals.grad(np.sin, batch_ndim=True), "must be an int"),
    ],
)
def test_misuse(call, message):
    with pytest.raises(duals.DualsError, match=message):
        call(points(4, 2))


def test_it_pickles():
    close(pickle.loads(pickle.dumps(duals.grad(np.sin, batch_ndim=1)))([0, 1]), np.cos([0, 1]))
