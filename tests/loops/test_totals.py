"""A scan whose trips are independent is a map, and only such a one."""

import numpy as np
import pytest

import duals
from duals._control import sequences
from tests.control.meanings import PYTHON, assert_as_in_python
from tests.staging import always_staged  # noqa: F401

X = np.linspace(0.2, 1.3, 6)
ENDS = np.random.default_rng(0).permuted(np.tile(np.arange(6), (20, 1)), axis=1)[:, :2]


def adds_at_offsets(r, u, ends):
    r[ends] += u[ends] * u[ends[::-1]] ** 2


def adds_and_subtracts(r, u, ends):
    r[ends[0]] += u[ends[1]] ** 2
    r[ends[1]] -= u[ends[0]] ** 3


def adds_to_all(r, u, ends):
    r += u * u[ends[0]]


def writes_over_earlier_trips(r, u, ends):
    r[ends[0]] = u[ends[1]] ** 2


def writes_twice(r, u, ends):
    r[ends[0]] = u[ends[1]]
    r[ends[1]] = u[ends[1]] ** 2


def adds_what_it_reads(r, u, ends):
    r[ends[0]] += r[ends[1]] * u[0] / 9


def subtracts_itself(r, u, ends):
    r[ends[0]] = u[ends[1]] - r[ends[0]]


def adds_elsewhere(r, u, ends):
    r[ends[0]] = r[ends[1]] + u[0]


INDEPENDENT = [adds_at_offsets, adds_and_subtracts, adds_to_all, writes_over_earlier_trips]


def model_of(update):
    return lambda loops, u: loops.scan(lambda r, ends: (update(r, u, ends) or r, None), u * 1, ENDS)[0]


@pytest.mark.usefixtures("always_staged")
@pytest.mark.parametrize(
    "update", [*INDEPENDENT, writes_twice, adds_what_it_reads, subtracts_itself, adds_elsewhere]
)
def test_it_is_a_map_just_if_no_trip_needs_another(update, monkeypatch):
    assert_as_in_python(model_of(update), X)
    loops, looped = [], sequences.looped
    monkeypatch.setattr(sequences, "looped", lambda *args: loops.append(args) or looped(*args))
    model_of(update)(duals, X)
    assert bool(loops) != (update in INDEPENDENT)


@pytest.mark.usefixtures("always_staged")
@pytest.mark.parametrize("update", INDEPENDENT)
def test_the_sparse_transforms_see_through(update):
    pytest.importorskip("scipy")
    model = model_of(update)
    expected = np.array([model(PYTHON, X + 1e-30j * unit).imag * 1e30 for unit in np.eye(6)]).T
    np.testing.assert_allclose(duals.sparse_jacobian(lambda u: model(duals, u))(X).toarray(), expected)
    np.testing.assert_allclose(
        duals.sparse_hessian(lambda u: model(duals, u) @ X)(X).toarray(),
        duals.hessian(lambda u: model(PYTHON, u) @ X)(X),
        atol=1e-12,
    )


@pytest.mark.parametrize("wrap", [lambda f: f, duals.jit], ids=["plain", "jit"])
def test_an_index_that_one_trip_repeats_is_added_to_once(wrap):
    def model(loops, u):
        return model_of(lambda r, u, ends: adds_at_offsets(r, u, ends // 2))(loops, u)

    expected = np.array([model(PYTHON, X + 1e-30j * unit).imag * 1e30 for unit in np.eye(6)]).T
    np.testing.assert_allclose(wrap(duals.jacobian(lambda u: model(duals, u)))(X), expected)


@pytest.mark.usefixtures("always_staged")
@pytest.mark.parametrize("arrange", [np.asfortranarray, lambda x: x[::-1, ::-1]])
def test_the_last_trip_wins_in_any_layout(arrange):
    def step(r, row):
        r[row[0]] = row[1]
        return r, None

    ends, values, expected = arrange(ENDS), arrange(np.arange(40.0).reshape(20, 2)), np.zeros(6)
    for row in zip(ends.copy(), values.copy(), strict=True):
        step(expected, row)
    np.testing.assert_array_equal(duals.scan(step, np.zeros(6), (ends, values))[0], expected)
