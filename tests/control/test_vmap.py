import math
import pickle

import numpy as np
import pytest

import duals
from tests.control.meanings import assert_as_in_python
from tests.staging import always_staged  # noqa: F401
from tests.witness import each_mode

X = np.array([0.3, -0.7, 0.45])
DATA = np.sin(np.arange(1.0, 25))
TABLE = np.cos(np.arange(72.0)).reshape(24, 3)
either_way = pytest.mark.parametrize("wrap", [lambda f: f, duals.jit], ids=["plain", "jit"])


def branches_outside_their_domain(loops, p):
    def piece(y):
        if y * p[0] > 0:
            return np.sqrt(y * p[0]) + math.log(y)
        return 1.5 if y < -0.5 else np.log(-y * p[2])

    return loops.vmap(piece)(DATA)


def an_index_that_only_some_rows_use(loops, p):
    return loops.vmap(lambda i, y: p[i] * y if i < 3 else y)(np.arange(24), DATA)


def rows_that_stop_at_their_own_time(loops, p):
    return loops.vmap(lambda y: loops.while_loop(lambda x: x < 3, lambda x: x * (1 + p[0]), y))(DATA + 1.1)


def writes_to_its_own_arrays(loops, p):
    def element(row, i):
        local = np.zeros(4)
        local[i % 4] = row @ p
        local[1:] += row * p
        return local

    return loops.vmap(element)(TABLE, np.arange(24))


def a_map_of_maps(loops, p):
    return loops.vmap(lambda row: loops.vmap(lambda y: max([y / 2, y * (row @ p)]))(DATA))(TABLE)


def a_solve_in_each_row(loops, p):
    return loops.vmap(lambda row: np.linalg.solve(np.outer(row, p) + 3 * np.eye(3), row))(TABLE)


@pytest.mark.usefixtures("always_staged")
@pytest.mark.parametrize(
    "model",
    [
        branches_outside_their_domain,
        an_index_that_only_some_rows_use,
        rows_that_stop_at_their_own_time,
        writes_to_its_own_arrays,
        a_map_of_maps,
        a_solve_in_each_row,
    ],
)
def test_recorded_models(model):
    assert_as_in_python(model, X)


@pytest.mark.usefixtures("always_staged")
@either_way
@each_mode
def test_a_gradient_for_each_row_where_a_branch_is_constant(wrap, mode):
    slopes = wrap(duals.vmap(duals.grad(lambda y: y**3 if y > 0 else 2.0, mode=mode)))(DATA)
    np.testing.assert_allclose(slopes, np.where(DATA > 0, 3 * DATA**2, 0))


@either_way
@pytest.mark.parametrize("rows", [2, 24])
def test_axes(wrap, rows):
    def f(pair, scale, *, shift):
        return {"outer": np.outer(pair["a"], pair["b"]) * scale + shift, "same": (scale + 1, "text")}

    mapped = duals.vmap(f, in_axes=({"b": None, "a": -1}, None), out_axes={"outer": 1, "same": None})
    got = wrap(mapped)({"a": TABLE[:rows].T, "b": X[:2]}, 2.0, shift=DATA[:rows])
    expected = 2 * np.einsum("ni,j->inj", TABLE[:rows], X[:2]) + DATA[:rows, None]
    np.testing.assert_allclose(got["outer"], expected, strict=True)
    assert got["same"] == (3.0, "text")


@either_way
def test_no_rows(wrap):
    assert wrap(duals.vmap(lambda row: np.outer(row, row)))(TABLE[:0]).shape == (0, 3, 3)


@either_way
def test_a_row_that_raises(wrap):
    def checked(y):
        if y > 2:
            raise ArithmeticError("too large")
        return y * 2

    mapped = wrap(duals.vmap(checked))
    np.testing.assert_array_equal(mapped(DATA), 2 * DATA)
    with pytest.raises(ArithmeticError, match="too large"):
        mapped(3 * DATA)


@either_way
def test_a_float_in_a_branch_that_is_not_taken_rounds_no_integer(wrap):
    got = wrap(duals.vmap(lambda i: i + 2**60 if i >= 0 else np.nan))(np.arange(20))
    assert got.tolist() == list(range(2**60, 2**60 + 20))


def test_it_pickles():
    np.testing.assert_allclose(pickle.loads(pickle.dumps(duals.vmap(np.sum, 1)))(TABLE), TABLE.T.sum(1))


@pytest.mark.parametrize(
    ("options", "args", "error", "words"),
    [
        ({}, (DATA, X), ValueError, r"lengths \[24, 3\]"),
        ({}, (DATA, 2.0), ValueError, "by position, with None"),
        ({"in_axes": None}, (DATA, DATA), ValueError, "there is none"),
        ({"in_axes": (0,)}, (DATA, DATA), ValueError, "2 items"),
        ({"in_axes": 0.0}, (DATA, DATA), TypeError, "must be an int"),
        ({"out_axes": None}, (DATA, DATA), ValueError, "differs between the calls"),
        ({"out_axes": 1}, (DATA, DATA), ValueError, "axis 1"),
        ({}, (X, ["a", "b", "c"]), TypeError, "str|text|number"),
    ],
)
def test_errors_name_their_cause(options, args, error, words):
    with pytest.raises(error, match=words):
        duals.vmap(lambda a, b: a, **options)(*args)
