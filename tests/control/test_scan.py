import dataclasses
import math

import numpy as np
import pytest

import duals
from tests.control.meanings import PYTHON, assert_as_in_python
from tests.staging import always_staged  # noqa: F401
from tests.witness import each_mode

X = np.array([0.3, -0.7, 0.45])
DATA = np.sin(np.arange(1.0, 25))
DATA.flags.writeable = False
TABLE = np.cos(np.arange(72.0)).reshape(24, 3)
either_way = pytest.mark.parametrize("wrap", [lambda f: f, duals.jit], ids=["plain", "jit"])


def a_filter_with_gaps(loops, p):
    def step(level, y):
        if np.isnan(y):
            return level, 0.0
        return level + p[0] * (y - level), (y - level) ** 2

    return loops.scan(step, p[1], np.where(DATA > 0.8, np.nan, DATA))[1]


def branches_that_would_fail(loops, p):
    def step(total, i):
        if i == 0:
            return total, None
        if i >= 3:
            return total * 0.9 + 1 / i, None
        return total + p[i] / i + math.log(i) * math.acosh(i + p[0]), None

    return loops.scan(step, p[0], np.arange(20))[0]


def writes_at_offsets(loops, p):
    def step(v, i):
        v[i] = np.tanh(p[0] * v[i - 1] + p[1] * v[(7 * i) % 90])
        v[i + 1 : i + 4] *= 1 + p / 9
        return v, None

    return loops.scan(step, np.linspace(0, 1, 90), np.arange(1, 30))[0]


def rows_of_a_matrix(loops, p):
    def step(a, i):
        a[i] += np.sin(a[i - 1]) * p
        a[i][0] = a[i, 1] * 2
        return a, a[i]

    return loops.scan(step, TABLE * 1, np.arange(1, 24))[1]


def a_lookup_by_value(loops, p):
    def step(x, _):
        cell = min(max(math.floor(x * 4), 0), 22)
        return x + 0.1 * p[0] + 0.02 * DATA[cell] * x, [1.0, 2.0, 4.0][int(x) % 3] * x

    return loops.scan(step, p[2], length=20)[1]


def series_whose_ints_would_wrap(loops, p):
    def step(state, _):
        k, factorial, total = state
        return (k + 1, factorial * (k + 1), total + (9 * p) ** k / factorial), None

    return loops.scan(step, (0, 1, 0 * p), length=30)[0][2]


def an_inner_branch_on_an_outer_value(loops, p):
    def outer(x, y):
        return loops.scan(lambda z, w: (np.sin(z + w) if y > 0 else z * p[0], None), x, DATA[:5])[0], x

    return loops.scan(outer, p[1], DATA)[1]


def buffers_that_swap(loops, p):
    def step(pair, i):
        old, new = pair
        new[i] = old[i - 1] * p[0] + np.sin(new[i])
        return (new, old), None

    return np.add(*loops.scan(step, (np.ones(80), np.linspace(0, p[1], 80)), np.arange(1, 40))[0])


def a_pseudoinverse(loops, p):
    return loops.scan(lambda x, row: (np.linalg.pinv(TABLE[:3, :2] + np.outer(row, x)) @ p, x), p[:2], TABLE)[
        1
    ]


def a_start_that_is_an_int(loops, p):
    return loops.scan(lambda total, y: (total / 2 + y * p[0], total), 0, DATA)[1]


def an_int_array_that_becomes_floats(loops, p):
    return loops.scan(lambda x, y: (x // 2 * 0 + x * p + y, x), np.arange(3), DATA)[1]


@pytest.mark.usefixtures("always_staged")
@pytest.mark.parametrize(
    "model",
    [
        a_filter_with_gaps,
        branches_that_would_fail,
        writes_at_offsets,
        rows_of_a_matrix,
        a_lookup_by_value,
        an_inner_branch_on_an_outer_value,
        buffers_that_swap,
        a_pseudoinverse,
        a_start_that_is_an_int,
        an_int_array_that_becomes_floats,
    ],
)
def test_recorded_models(model):
    assert_as_in_python(model, X)


def test_pythons_ints_do_not_wrap():
    assert_as_in_python(series_whose_ints_would_wrap, X, is_compiled_whole=False)
    factorial = duals.jit(
        lambda n: duals.scan(lambda s, _: ((s[0] + 1, s[1] * s[0]), None), (1, 1), length=n)
    )
    assert [factorial(n)[0][1] for n in (5, 20)] == [math.factorial(5), math.factorial(20)]


@pytest.mark.usefixtures("always_staged")
@each_mode
def test_a_matrix_exponential_in_the_body(mode):
    expm = pytest.importorskip("scipy.linalg").expm
    turn = np.array([[0.0, -1.0], [1.0, 0.0]])

    def turned(rate):
        return duals.scan(lambda x, dt: (expm(rate * dt * turn) @ x, None), np.array([1.0, 0.0]), DATA)[0]

    angle = 0.7 * DATA.sum()
    expected = DATA.sum() * np.array([-np.sin(angle), np.cos(angle)])
    np.testing.assert_allclose(duals.jacobian(turned, mode=mode)(0.7), expected)


@dataclasses.dataclass
class State:
    position: np.ndarray
    label: str
    count: int


@pytest.mark.usefixtures("always_staged")
@either_way
def test_containers(wrap):
    def step(state, x):
        moved = State(state.position + x["push"] * x["dt"][0], state.label, state.count + 1)
        return moved, {"where": moved.position, "more": (None, state.count)}

    def run(start):
        return duals.scan(step, State(start, "probe", 0), {"push": TABLE, "dt": (DATA,)})

    last, ys = wrap(run)(X)
    path = X + np.cumsum(TABLE * DATA[:, None], axis=0)
    assert (last.label, last.count, ys["more"][0]) == ("probe", 24, None)
    np.testing.assert_allclose(ys["where"], path)
    np.testing.assert_allclose(last.position, path[-1])
    np.testing.assert_array_equal(ys["more"][1], np.arange(24), strict=True)


@either_way
def test_input_as_users_pass_it(wrap):
    pandas = pytest.importorskip("pandas")
    counts = np.arange(40)
    expected = 2 * PYTHON.scan(lambda s, y: (s / 2 + y, None), 0.0, counts)[0]
    column = pandas.Series(counts, index=counts[::-1])
    for xs in counts, counts.tolist(), range(40), np.repeat(counts, 2)[::2], column, tuple(counts.tolist()):
        slope = wrap(duals.grad(lambda a, xs=xs: duals.scan(lambda s, y: (s / 2 + a**2 * y, None), 0, xs)[0]))
        assert slope(1) == pytest.approx(expected, rel=1e-14)


@either_way
@pytest.mark.parametrize("trips", [3, 24])
def test_a_write_reaches_neither_the_start_nor_the_rows(wrap, trips):
    def step(x, row):
        row *= 2
        x += row
        return x, x

    start, rows = X.copy(), TABLE[:trips].copy()
    _, ys = wrap(lambda start, rows: duals.scan(step, start, rows))(start, rows)
    np.testing.assert_allclose(ys, X + 2 * np.cumsum(TABLE[:trips], axis=0))
    np.testing.assert_array_equal(start, X)
    np.testing.assert_array_equal(rows, TABLE[:trips])


@either_way
@each_mode
def test_no_trips(wrap, mode):
    def run(p):
        last, ys = duals.scan(lambda x, row: (x * p, np.outer(x, row)), p, TABLE[:0])
        assert ys.shape == (0, 3, 3)
        return last + ys.sum()

    np.testing.assert_array_equal(wrap(duals.jacobian(run, mode=mode))(X), np.eye(3))


@either_way
def test_the_body_gets_arrays_in_c_order(wrap):
    def step(x, row):
        x.ravel()[1] = row.ravel()[2] = 0.0
        return x.T + row, None

    rows, expected = np.ones((2, 2, 20)).T, np.ones((2, 2))
    for row in rows:
        expected = step(expected.copy("C"), row.copy("C"))[0]
    last = wrap(lambda x, rows: duals.scan(step, x, rows)[0])(np.ones((2, 2)).T, rows)
    np.testing.assert_array_equal(last, expected)


@either_way
def test_a_python_float_leaves_single_precision(wrap):
    single = DATA.astype(np.float32)
    got = wrap(lambda xs: duals.scan(lambda s, y: (0.3 * s + y, s), 0.1, xs))(single)
    for part, expected in zip(got, PYTHON.scan(lambda s, y: (0.3 * s + y, s), 0.1, single), strict=True):
        np.testing.assert_allclose(part, expected, rtol=1e-6, strict=True)


@either_way
@pytest.mark.parametrize(
    ("step", "second"),
    [
        (lambda x, a: x * a + (abs(x - x) > 1), 24 * 23 * 0.9**22),  # only compared
        (lambda x, a: x * a + abs(x - x) ** 2, 24 * 23 * 0.9**22),
        (lambda x, a: x * a + abs(a - 0.9) ** 2, 24 * 23 * 0.9**22 + 2 * (1 - 0.9**24) / 0.1),
    ],
)
def test_a_hessian_through_abs_at_zero(wrap, step, second):
    hessian = wrap(
        duals.hessian(lambda a: duals.scan(lambda x, _: (step(x, a), None), 1 + 0 * a, length=24)[0])
    )
    assert hessian(0.9) == pytest.approx(second, rel=1e-12)


def test_higher_orders_and_the_number_classes():
    def power(a):
        return duals.scan(lambda x, _: (x * a, None), 1.0, length=20)[0]

    for order in range(1, 6):
        assert duals.derivative(power, order=order)(1.1) == pytest.approx(
            math.perm(20, order) * 1.1 ** (20 - order)
        )
    assert power(duals.Dual(1.1, 1.0)).tangent == pytest.approx(20 * 1.1**19)


@either_way
@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: duals.scan(lambda c, y: c + y, x, DATA), TypeError, "must return a pair"),
        (lambda x: duals.scan(lambda c, y: (c, y), x), ValueError, "arrays in xs, or a length"),
        (lambda x: duals.scan(lambda c, y: (c, y), x, 5), ValueError, "A count is a length="),
        (lambda x: duals.scan(lambda c, y: (c, y), x, length=2.5), TypeError, "must be an int"),
        (lambda x: duals.scan(lambda c, y: (c, y), x, length=-1), ValueError, "not negative"),
        (lambda x: duals.scan(lambda c, y: (c, y), x, (DATA, X)), ValueError, r"\[24, 3\]"),
        (lambda x: duals.scan(lambda c, y: (c[1:], y), x, DATA), ValueError, r"carry had the shape \(3,\)"),
        (lambda x: duals.scan(lambda c, y: ({"b": y}, y), {"a": x}, DATA), ValueError, "carry"),
        (lambda x: duals.scan(lambda c, i: (c + x[i], i), x, np.arange(20)), IndexError, "index 3 is out of"),
        (
            lambda x: duals.scan(lambda c, i: (c, math.log(c[0] - i)), x, np.arange(20)),
            ValueError,
            "domain|positive",
        ),
    ],
)
def test_errors_name_their_cause(wrap, call, error, words):
    with pytest.raises(error, match=words):
        wrap(call)(X)
