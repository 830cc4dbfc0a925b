"""A write in or after a loop reaches every name of an array or a container, as in the plain call."""

import dataclasses

import numpy as np
import pytest

from tests.native.capture.checks import Programs, checked, inputs

program = Programs()


@dataclasses.dataclass
class Particle:
    place: np.ndarray


@program
def swapped_buffers(p, data):
    old, new = p[0] * data[:5], np.zeros(5)
    for _ in range(41):
        new[1:] = np.sin(old[:-1]) + p[1]
        old, new = new, old
    return old @ new


@program
def previous_is_the_same_array(p, data):
    x, total = p.copy(), 0.0
    for y in data:
        previous = x
        x += 0.1 * np.sin(x + y)
        total += previous @ x
    return total


@program
def alias_from_the_trip_before(p, data):
    x, previous, total = p.copy(), np.zeros(3), 0.0
    for y in data:
        x[0] += 0.1 * y
        total += previous[0] * x[1]
        previous = x
    return total


@program
def appended_array_changes_later(p, data):
    x, path = p.copy(), []
    for y in data:
        x *= 1 + 0.01 * y
        path.append(x)
    return np.sum(np.array(path) ** 2)


@program
def last_row_changes_after_the_loop(p, data):
    x, path = p, []
    for y in data:
        x = np.sin(x + y)
        path.append(x)
    x[0] = 5.0
    return np.sum(np.array(path) ** 2)


@program
def alias_on_one_branch(p, data):
    a, b = p.copy(), 2 * p
    for y in data:
        target = a if y > 0 else b
        target[1] += y * target[0]
    return a @ b


@program
def list_under_two_names(p, data):
    path = same = [p[0]]
    for y in data:
        path.append(np.sin(same[-1] + y))
    return same[-1] * len(same) + path[7]


@program
def rows_that_are_one_list(p, data):
    rows = [[0.0, 0.0]] * 2
    for i, y in enumerate(data):
        rows[i % 2][0] += p[0] * y
    return rows[0][0] * rows[1][0]


@program
def rows_written_through_the_loop_variable(p, data):
    table = np.outer(data, p)
    for row in table:
        row -= row.mean() ** 2
    return np.sum(table**2)


@program
def sequence_written_ahead(p, data):
    values, total = p[0] * data, 0.0
    for i, x in enumerate(values):
        values[(i + 1) % len(values)] += 0.5 * x
        total += x * x
    return total


@program
def list_that_grows_while_it_is_gone_through(p, data):
    values = list(p[0] * data)
    for i, x in enumerate(values):
        if i < 10:
            values.append(x * x)
        p = p + 0.01 * x
    return p @ p


@program
def sequence_rebound_in_the_body(p, data):
    total = 0.0
    for x in data:
        data = data * 0.9
        total += p[0] * x * data[0]
    return total


@program
def list_written_ahead(p, data):
    values, total = list(p[0] * data), 0.0
    for i, x in enumerate(values):
        values[(i + 1) % len(values)] += 0.5 * x
        total += x * x
    return total


@program
def arrays_of_a_comprehension_written(p, data):
    rows = [p * y for y in data]
    for row in rows:
        row *= row
    return np.sum(rows)


@program
def arrays_of_objects_written(p, data):
    particles = list(map(Particle, np.outer(data, p)))
    for particle in particles:
        particle.place += particle.place**2
    return np.sum([particle.place for particle in particles])


@program
def views_in_a_list_written(p, data):
    rows = list(np.outer(data, p))
    for i in range(len(rows)):
        rows[i][0] = rows[i - 1][1] ** 2
    return np.sum(rows)


@program
def two_buffers_in_a_list(p, data):
    buffers = [np.zeros(3), np.zeros(3)]
    for i, y in enumerate(data):
        buffers[i % 2][0] += p[0] * y
    return buffers[0] @ buffers[1]


@program
def two_buffers_in_a_tuple(p, data):
    buffers = p.copy(), 2 * p
    for i, y in enumerate(data):
        current = buffers[i % 2]
        current += 0.1 * y
    return buffers[0] @ buffers[1]


@program
def appended_constant_changes_after_the_loop(p, data):
    row, rows = np.ones(3), []
    for y in data:
        rows.append(row)
        p = p + 0.01 * y
    row[0] = p[0]
    return np.sum(rows)


@program
def first_row_changes_after_the_loop(p, data):
    start = p.copy()
    path = [start]
    for y in data:
        path.append(np.sin(path[-1] + y))
    start[0] = 5.0
    return np.sum(path)


@program
def one_dict_appended_again_and_again(p, data):
    state, history = {"x": p[0]}, []
    for y in data:
        state["x"] = np.sin(state["x"] + y)
        history.append(state)
    return sum(entry["x"] for entry in history)


@program
def array_with_no_axes_under_two_names(p, data):
    total = same = np.array(0.0)
    for y in data:
        total += p[0] * y
    return 2 * same


@program
def array_with_no_axes_appended(p, data):
    total, path = np.array(0.0), []
    for y in data:
        total += p[0] * y
        path.append(total)
    return np.sum(path)


@program
def identity_of_an_array(p, data):
    x = first = p.copy()
    total = 0.0
    for y in data:
        if y > 1:
            x = 0.9 * x
        total += p[0] * y if x is first else x[1]
    return total


@program
def layout_decides_between_view_and_copy(p, data):
    x = np.outer(p, p + 1)
    for y in data:
        x = np.sin(x + y).T
        x.ravel()[1] = y
    return np.sum(x @ p)


@program
def best_row_is_a_view(p, data):
    table = np.outer(data, p)
    best = table[0]
    for row in table:
        if row[0] > best[0]:
            best = row
    table *= 2
    return best.sum()


@program
def list_written_by_index_and_on_a_branch(p, data):
    cells = twin = [p[1], 0.5, -0.2]
    for i, y in enumerate(data):
        cells[i % 3] = y * p[2]
        if i > 30:
            twin[0] = np.sin(twin[1] + p[0])
    return np.dot(cells, p) + twin[0]


@pytest.mark.parametrize("transform", ["value", "grad"])
@pytest.mark.parametrize("f", program)
def test_right(f, transform):
    assert checked(f, transform, inputs(2))
