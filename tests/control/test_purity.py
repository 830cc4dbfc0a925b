"""A body with hidden state cannot be recorded once for all its trips."""

import functools
import itertools
import random
import time

import numpy as np
import pytest

import duals

ONES = np.ones(24)
COUNTS = np.arange(1.0, 25)


def a_counter_in_a_closure():
    count = 0

    def next_one():
        nonlocal count
        count += 1
        return count

    return next_one, COUNTS


def a_counter_in_a_constructor():
    class Counted:
        made = 0

        def __init__(self):
            Counted.made += 1
            self.number = Counted.made

    return lambda: Counted().number, COUNTS


def a_list_that_grows():
    seen = []
    return lambda: seen.append(0) or len(seen), COUNTS


def an_array_that_is_written():
    box = np.zeros(1)

    def next_one():
        box[0] += 1
        return box[0]

    return next_one, COUNTS


def an_iterator():
    return functools.partial(next, itertools.count(1)), COUNTS


def numpys_generator():
    generator = np.random.default_rng(5)
    return lambda: generator.random(), np.random.default_rng(5).random(24)


def pythons_generator():
    generator, twin = random.Random(5), random.Random(5)
    return lambda: generator.random(), [twin.random() for _ in ONES]


LOOPS = {
    "scan": lambda draw, x: duals.scan(lambda c, y: (c, y * draw()), 0.0, x)[1],
    "vmap": lambda draw, x: duals.vmap(lambda y: y * draw())(x),
}
WRAPS = {
    "plain": lambda f: f,
    "grad": lambda f: duals.grad(lambda x: np.sum(f(x))),
    "jit": duals.jit,
}
each_loop = pytest.mark.parametrize("loop", LOOPS.values(), ids=list(LOOPS))
each_wrap = pytest.mark.parametrize("wrap", WRAPS.values(), ids=list(WRAPS))
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@each_loop
@each_wrap
@pytest.mark.parametrize(
    "make",
    [
        a_counter_in_a_closure,
        a_counter_in_a_constructor,
        a_list_that_grows,
        an_array_that_is_written,
        an_iterator,
        numpys_generator,
        pythons_generator,
    ],
)
def test_each_trip_sees_the_state_that_the_one_before_has_left(loop, wrap, make):
    draw, expected = make()
    np.testing.assert_array_equal(wrap(lambda x: loop(draw, x))(ONES), expected)


@each_loop
@each_wrap
@pytest.mark.parametrize(
    "draw",
    [
        lambda: random.Random().random(),
        lambda: np.random.default_rng().random(),
        functools.partial(time.perf_counter_ns),
    ],
)
def test_each_trip_reads_the_world_anew(loop, wrap, draw):
    assert len(set(wrap(lambda x: loop(draw, x))(ONES))) > 1


def test_the_report_says_where_and_why_a_loop_is_unrolled():
    def masked(x):
        return duals.scan(lambda total, y: (total + x[x > y].sum(), None), 0.0, x)[0]

    compiled = duals.jit(masked)
    assert compiled(COUNTS) == np.sum(COUNTS * (COUNTS - 1))
    (entry,) = duals.jit_report(compiled).unrolled
    assert "test_purity.py" in str(entry)
    assert "depends on the data" in str(entry)
