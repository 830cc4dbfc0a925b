"""A trace skips the values of large steps, and nothing made up gets out."""

import logging
import tracemalloc

import numpy as np
import pytest

import duals

SQUARE = np.random.default_rng(0).random((400, 400))
COLUMN = SQUARE.reshape(-1, 1, 1) + 1


def test_the_first_call_does_not_make_the_arrays_between_the_steps():
    compiled = duals.jit(lambda x: np.sum(np.sin(x[:, None] - x) ** 2))
    compiled(np.ones(3))
    x = np.linspace(0, 2 * np.pi, 3000, endpoint=False)
    tracemalloc.start()
    try:
        total, peak = compiled(x), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert total == pytest.approx(x.size**2 / 2)
    assert peak < x.size * x.nbytes / 10


def a_constant_read_back(u):
    v = np.zeros_like(u)
    v[0] = SQUARE[0]
    v[1] = SQUARE @ v[0] + u[1]
    return v[1]


def a_solve_with_constant_matrices(u):
    return np.linalg.solve(COLUMN, u.reshape(COLUMN.shape))


def a_write_through_a_view_of_a_broadcast_product(u):
    y = np.broadcast_to(u[0], (500, 400)) * 2
    y.ravel()[0] = 7
    return y[0]


@pytest.mark.parametrize(
    "f", [a_constant_read_back, a_solve_with_constant_matrices, a_write_through_a_view_of_a_broadcast_product]
)
def test_it_agrees_with_numpy(f):
    u = np.sin(SQUARE)
    np.testing.assert_allclose(duals.jit(f)(u), f(u), rtol=1e-13)


def test_a_log_record_that_is_formatted_later_shows_no_made_up_number():
    kept = []

    def f(u):
        kept.append(logging.makeLogRecord({"msg": "%s", "args": (total := np.sum(u * u),)}))
        return total

    assert duals.jit(f)(np.ones(200_000)) == 200_000
    assert kept
    assert {record.getMessage() for record in kept} <= {"200000.0", "(not computed)"}


def test_a_fallback_counts_once():
    class Model:
        calls, generator = 0, np.random.default_rng(0)

        def f(self, u):
            self.calls += 1
            return np.sum(u * self.generator.random())

    model = Model()
    model.calls, compiled = 0, duals.jit(model.f)
    with pytest.warns(UserWarning, match="random generator"):
        [compiled(SQUARE) for _ in range(3)]
    assert model.calls == 3
