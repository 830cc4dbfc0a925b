"""Small loops that differ in how they are spelt, all of which compile as loops."""

import itertools
import types

import numpy as np
import pytest

from tests.native.capture.checks import Programs, assert_one_program, checked

program = Programs()
RATES = {k: 1 / (1 + k) for k in range(40)}
EVENTS = {5: 1.0, 30: -2.0}


@program
def matrix_by_appending_rows(p, data):
    matrix = []
    for a in data:
        row = []
        for b in data:
            row.append(a * b * p[0])
        matrix.append(row)
    return np.sum(np.sin(matrix))


@program
def list_of_nones(p, data):
    values = [None] * len(data)
    for i, y in enumerate(data):
        values[i] = p[0] * y
    return np.sum(np.sin(values))


@program
def truth_of_a_growing_list(p, data):
    path = []
    for y in data:
        path.append(p[0] * y + (0.5 * path[-1] if path else 0))
    return path[-1]


@program
def last_item_changed_and_then_one_more(p, data):
    path = [p[0]]
    for y in data:
        path[-1] *= 0.5
        path.append(np.sin(path[-1] + y))
    return np.sum(path)


@program
def until_a_list_is_long_enough(p, data):
    path = [p[0], p[1]]
    while len(path) < 60:
        path.append(np.sin(path[-1] + path[-2]))
    return path[-1]


@program
def items_of_a_dict(p, data):
    y = p[0]
    for k, rate in RATES.items():
        y = np.sin(y + k * rate)
    return y


@program
def events_in_a_dict(p, data):
    y = p[0]
    for k in range(40):
        y = 0.9 * y + (EVENTS[k] if k in EVENTS else 0)  # noqa: SIM401
    return y


@program
def namespaces_in_a_list(p, data):
    points = [types.SimpleNamespace(x=p[0] * y) for y in data]
    return sum(point.x**2 for point in points)


@program
def combinations(p, data):
    return sum(np.cos(p[0] * (a - b)) for a, b in itertools.combinations(data[:12], 2))


@program
def ndenumerate(p, data):
    return sum(np.cos(p[0] * y * i + j) for (i, j), y in np.ndenumerate(data.reshape(6, 8)))


@program
def largest_with_a_default(p, data):
    return max((p[0] * y for y in data), default=0.0)


@program
def match_statement(p, data):
    total = 0.0
    for i, y in enumerate(data):
        match i % 3:
            case 0:
                total += p[0] * y
            case _:
                total *= 0.5
    return total


@program
def jumps_through_a_finally(p, data):
    total = 0.0
    for y in data:
        try:
            if y > 2 * p[0]:
                break
            if y < 0:
                continue
            total += p[0] * y
        finally:
            total *= 0.9
    return total


@program
def masked_write(p, data):
    u = p[0] * data
    for _ in range(40):
        u = u - 0.05
        u[u < -1] = p[1]
    return u.sum()


@program
def while_that_appends_constants(p, data):
    i, path = 0, [0.4, p[0]]
    while i < 35:
        i += 1
        path.append(0.3)
    return np.sum(np.sin(path))


@program
def list_written_by_index_and_as_a_whole(p, data):
    cells = [p[1], 0.5, -0.2]
    for i, y in enumerate(data):
        cells[i % 3] += y * p[0]
        cells[:] = [0.5 * x for x in cells]
    return cells[0]


@pytest.mark.parametrize("f", program)
def test_compiles_whole(f):
    assert_one_program(checked(f, "grad"))
