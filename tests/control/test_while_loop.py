import numpy as np
import pytest

import duals
from tests.control.meanings import assert_as_in_python
from tests.staging import always_staged  # noqa: F401
from tests.witness import MODES, each_mode

X = np.array([0.31, 0.73, 0.47])
either_way = pytest.mark.parametrize("wrap", [lambda f: f, duals.jit], ids=["plain", "jit"])


def a_fall_to_the_ground(loops, p):
    def step(s):
        speed = s["speed"] - 0.01 * (9.8 + p[0] * s["speed"] * abs(s["speed"]))
        return {"height": s["height"] + 0.01 * speed, "speed": speed}

    end = loops.while_loop(lambda s: s["height"] > 0, step, {"height": 1 + p[1], "speed": p[2]})
    return np.array([end["height"], end["speed"]])


def no_trip(loops, p):
    return loops.while_loop(lambda x: x[0] > 1, lambda x: x / 0, p) ** 2


def a_cond_that_guards_an_index(loops, p):
    table = np.linspace(0, 1, 25) * p[0]
    step = lambda s: (s[0] + 1, s[1] * 0.9 + table[s[0]])  # noqa: E731
    return loops.while_loop(lambda s: s[0] < 25 and table[s[0]] < 5, step, (0, p[1]))[1]


def halvings_in_each_step(loops, p):
    def step(x, y):
        return np.sin(loops.while_loop(lambda z: z > 1, lambda z: z * p[1], x + y)), x

    return loops.scan(step, p[0], np.arange(20.0))[1]


def a_scan_in_each_trip(loops, p):
    def step(x):
        return loops.scan(lambda z, w: (z + w * np.cos(z) ** 2 + 0.01, None), x, p / 9)[0]

    return loops.while_loop(lambda x: x < 3, step, p[0])


@pytest.mark.usefixtures("always_staged")
@pytest.mark.parametrize(
    "model",
    [a_fall_to_the_ground, no_trip, a_cond_that_guards_an_index, halvings_in_each_step, a_scan_in_each_trip],
)
def test_recorded_models(model):
    assert_as_in_python(model, X)


@pytest.mark.usefixtures("always_staged")
@either_way
@pytest.mark.parametrize("outer", MODES)
@each_mode
def test_second_order(wrap, outer, mode):
    def grown(rate):
        return duals.while_loop(lambda x: x < 10, lambda x: x * rate, 1.0)

    second = wrap(duals.jacobian(duals.grad(grown, mode=mode), mode=outer))
    for rate, trips in (1.1, 25), (1.05, 48):
        assert second(rate) == pytest.approx(trips * (trips - 1) * rate ** (trips - 2), rel=1e-12)


@either_way
@each_mode
def test_newtons_method_inside_newtons_method(wrap, mode):
    def square_root(a):
        return duals.while_loop(lambda x: abs(x * x - a) > 1e-13, lambda x: (x + a / x) / 2, a)

    def fourth_power(b):
        """Solves sqrt(sqrt(y)) = b, slowly."""
        gap = lambda y: square_root(square_root(y)) - b  # noqa: E731
        return duals.while_loop(lambda y: abs(gap(y)) > 1e-12, lambda y: y - 8 * gap(y), 3.0)

    assert wrap(duals.grad(fourth_power, mode=mode))(1.5) == pytest.approx(4 * 1.5**3, rel=1e-8)


@either_way
def test_a_bisection_has_no_derivative_to_give(wrap):
    def root_of(a):
        def halved(ends):
            middle = (ends[0] + ends[1]) / 2
            return (middle, ends[1]) if middle**2 < a else (ends[0], middle)

        return a + duals.while_loop(lambda ends: ends[1] - ends[0] > 1e-13, halved, (0.0, 2.0))[0]

    with pytest.raises(duals.DualsError, match=r"duals\.root"):
        wrap(duals.grad(root_of))(2.0)


@either_way
def test_a_cond_that_writes(wrap):
    def cond(x):
        x[0] += 1
        return x[1] < 30

    last = wrap(lambda x: duals.while_loop(cond, lambda x: x + np.array([0, 1]), x))(np.zeros(2))
    assert last.tolist() == [31, 30]


@either_way
@pytest.mark.parametrize(
    ("cond", "words"), [(lambda x: x < 1, r"shape \(3,\)"), (lambda x: None, "not None")]
)
def test_cond_gives_one_truth_value(wrap, cond, words):
    with pytest.raises(ValueError, match=words):
        wrap(lambda x: duals.while_loop(cond, lambda x: 2 * x, x))(X)
