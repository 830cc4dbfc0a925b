"""Loops that are unrolled, or that leave a guard, as docs/loops.md says."""

import itertools
import math

import numpy as np
import pytest

import duals
from tests.native.capture.checks import Programs, assert_one_program, checked, inputs

unrolled, guarded = Programs(), Programs()


@unrolled
def matrix_as_lists(p, data):
    matrix = [[0.0] * 36 for _ in range(36)]
    for i in range(36):
        for j in range(36):
            matrix[i][j] = p[0] * data[i] * data[j]
    return np.sum(np.array(matrix) ** 2)


@unrolled
def last_items_of_a_growing_list(p, data):
    path, total = [], 0.0
    for y in data:
        path.append(p[0] * y)
        total += np.mean(path[-5:])
    return total


@unrolled
def list_written_and_rebound(p, data):
    cells = [p[1], 0.5, -0.2]
    for y in data:
        cells[0] += y
        cells = [0.5 * x for x in cells]
    return cells[0]


@unrolled
def dict_written_and_rebound(p, data):
    state = {"x": p[0], "y": 0.1}
    for y in data:
        state["x"] += y
        state = {"x": state["y"], "y": np.sin(state["x"])}
    return state["x"] * p[1]


@unrolled
def factorials(p, data):
    return sum(p[0] ** k / math.factorial(k) for k in range(40))


@unrolled
def negative_powers_of_two(p, data):
    return sum(p[0] * y * 2**-k for k, y in enumerate(data))


@unrolled
def substitution_with_a_growing_slice(p, data):
    lower, x = 0.05 * p[0] * np.outer(data, data), np.zeros(len(data))
    for i in range(len(data)):
        x[i] = (p[1] - lower[i, :i] @ x[:i]) / 2
    return x.sum()


@guarded
def vector_from_zero_on_a_branch(p, data):
    total = 0
    for y in data:
        if y > 0:
            total = total + y * p
    return total @ total


@guarded
def newton_that_returns_or_raises(p, data):
    x = p[0]
    for _ in range(100):
        step = (x - 0.5 * p[1] * math.sin(x) - p[2]) / (1 - 0.5 * p[1] * math.cos(x))
        x -= step
        if abs(step) < 1e-13:
            return x
    raise RuntimeError("no convergence")


def first_crossing(values, level):
    for i, (a, b) in enumerate(itertools.pairwise(values)):
        if a < level <= b:
            return i + (level - a) / (b - a)
    return len(values)


@guarded
def search_in_a_helper(p, data):
    return sum(first_crossing(data, level) for level in 1.5 * p)


@guarded
def comprehension_with_a_filter(p, data):
    return sum([np.sin(p[0] * y) for y in data if y > 0])


@pytest.mark.parametrize("f", unrolled)
def test_right_and_reported(f):
    report = duals.jit_report(checked(f, "grad", inputs(1)))
    assert "test_limits.py, line" in report.unrolled[0]
    assert not report.fallbacks


@pytest.mark.parametrize("transform", ["value", "grad"])
@pytest.mark.parametrize("f", guarded)
def test_compiles_with_a_variant_for_each_outcome(f, transform):
    assert_one_program(checked(f, transform), variants=3)
