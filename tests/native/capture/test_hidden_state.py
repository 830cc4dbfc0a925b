"""Loops whose bodies cannot simply be repeated give the results of the plain call."""

import collections
import inspect
import random
import re

import numpy as np
import pytest

import duals
from tests.native.capture.checks import Programs, assert_close, checked, inputs

reported, right = Programs(), Programs()
CALLS = 0


class Note:
    pass


@reported
def iterator(p, data):
    ranks, y = iter(range(100)), p[0]
    for x in data:
        y = np.sin(y + x * next(ranks) / 50)
    return y * next(ranks)


@reported
def generator(p, data):
    def decaying(x):
        while True:
            yield (x := 0.9 * x)

    source, y = decaying(p[1]), p[0]
    for x, weight in zip(data, source, strict=False):
        y = np.cos(y) + weight * x
    return y + next(source)


@reported
def numpy_generator(p, data):
    rng, y = np.random.default_rng(1), p[0]
    for _ in data:
        y = 0.9 * y + p[1] * rng.normal()
    return y * rng.random()


@reported
def python_generator(p, data):
    rng, y = random.Random(1), p[0]
    for _ in data:
        y = 0.9 * y + p[1] * rng.random()
    return y


@reported
def growing_array(p, data):
    seen = p
    for x in data:
        seen = np.concatenate([seen, [np.sin(x * seen.mean())]])
    return seen @ seen


@reported
def growing_string(p, data):
    word, y = "", p[0]
    for x in data:
        word += "ab"
        y = np.sin(y + x) + len(word) / 50
    return y


@reported
def growing_dict(p, data):
    table = {0: p[0]}
    for i in range(1, 40):
        table[i] = np.cos(table[i // 2]) * p[1] + data[i]
    return sum(table.values())


@reported
def growing_set(p, data):
    seen, y = set(), p[0]
    for i in range(40):
        seen.add(i * i % 11)
        y = np.sin(y) + len(seen) * p[1]
    return y


@reported
def view_of_a_swapped_buffer(p, data):
    old, new, total = p[0] * data[:5], np.zeros(5), 0.0
    middle = old[1:4]
    for _ in range(41):
        new[:] = np.sin(old[::-1]) + p[1]
        old, new = new, old
        total += middle.sum()
    return total + middle @ old[:3]


@reported
def huge_integer(p, data):
    seed, total = 1, 0.0
    for x in data:
        seed = 7 * seed + 3
        total += p[0] * x * (seed % 101)
    return total


@right
def queue(p, data):
    recent, total = collections.deque(maxlen=3), 0.0
    for x in data:
        recent.append(x * p[0])
        total += sum(recent) ** 2
    return total


@right
def counters_in_callees(p, data):
    global CALLS
    CALLS, uses, y = 0, 0, p[0]

    def weight():
        global CALLS
        nonlocal uses
        CALLS, uses = CALLS + 1, uses + 2
        return CALLS / (1 + uses)

    for x in data:
        y = np.sin(y) + weight() * x
    return y * CALLS + uses


@right
def closures_over_the_variable(p, data):
    late, early = [], []
    for k in range(40):
        late.append(lambda: p[0] * k)  # noqa: B023
        early.append(lambda k=k: np.sin(p[1] * k))
    return sum(f() for f in late + early)


@right
def items_of_many_kinds(p, data):
    total = 0.0
    for item in [1, None, 0.5, "gap", (2.0, 3.0), np.ones(3)] * 8:
        if item is not None and not isinstance(item, str):
            total = np.sin(total) + p[0] * np.sum(item)
    return total


@right
def type_of_an_item(p, data):
    total = 0.0
    for item in [1, 2.0, True] * 15:
        total = np.sin(total) + (p[0] if isinstance(item, int) else p[1])
    return total


@right
def exceptions_as_control_flow(p, data):
    events, y = {5: 1.0, 37: -2.0}, p[0]
    for i in range(50):
        try:
            y = y + events[i]
        except KeyError:
            y = 0.95 * y
        try:
            y = y + p[1] * (2 / (i - 41)) + data[i]
        except (ZeroDivisionError, IndexError):
            y = y * p[2]
    return y


@right
def types_and_shapes_change_late(p, data):
    count, steps, total = 0, np.arange(3), 0
    for i in range(50):
        count = count + 1 if i < 40 else count / 3
        steps = steps + 1 if i < 45 else steps / 7
        total = total + p[0] * count * (steps if i > 35 else 1)
    return np.sum(total)


@right
def integers_round_down(p, data):
    total = 0.0
    for i in range(-25, 25):
        total += p[0] * (i // 4) * (i % -3) + p[1] * 2**i / 1e7 + int(i / 3) + round(i / 2)
    return total


@right
def rare_trips(p, data):
    y, step = p[0], 0.1
    for i in range(90):
        y = y + step * np.cos(p[1] * y)
        if i in (3, 77):
            step /= 2
        elif i == 88:
            y = y * p[2]
    return y


@right
def untaken_branches_would_fail(p, data):
    total, data = 0.0, np.round(data)
    for i in range(len(data)):
        if i + 2 < len(data) and data[i + 2]:
            total += p[0] / data[i + 2]
        if data[i] > 0 and i % 4:
            total += np.log(p[1] * data[i]) * (12 // (i % 4))
    return total


@right
def nan_takes_the_last_branch(p, data):
    total = 0.0
    for y in np.where(data > 1, np.nan, data):
        if y > 0:
            total += p[0] * y
        elif y <= 0:
            total -= p[1] * max(y, -1)
        else:
            total *= p[2] * max(0.5, y)
    return total


@right
def variables_after_a_break(p, data):
    y = 0.0
    for i, x in enumerate(data):  # noqa: B007
        if x > 1:
            last = x * p[1]
        y += abs(x) * p[0]
        if y > 38:
            break
    else:
        y = -y
    return y * i + x * last


@right
def return_from_an_inner_loop(p, data):
    y = 0.0
    for i, x in enumerate(data):
        for j in range(i % 4):
            y += abs(x) * p[0]
            if y > 55:
                return y * j + i
    return -y


@right
def truth_values_of_two_kinds(p, data):
    total = 0.0
    for y in data:
        flag = y > 0 if y < 1 else 2
        total += p[0] * (flag + flag)
    return total


@right
def large_products_of_integers(p, data):
    state, factorial, total = 1, 1, 0.0
    for k in range(1, 45):
        state, factorial = (state * 1103515245 + 12345) % 2**31, factorial * k
        total += p[0] * state / 2**31 + p[1] ** k / factorial
    return total


@right
def attribute_that_appears_late(p, data):
    note = Note()
    for i, y in enumerate(data):
        if i > 10:
            note.level = 0.5 * getattr(note, "level", 0.0) + p[0] * y
    return note.level


@right
def while_that_reads_the_first_item(p, data):
    path = [p[0]]
    while path[-1] - path[0] < 4:
        path.append(path[-1] + 0.05 * p[1])
    return path[-1] * len(path)


@right
def filter_that_reads_the_first_item(p, data):
    kept = [p[0]]
    for y in data:
        if y > kept[0] - 2:
            kept.append(y * p[1])
    return np.sum(kept)


@pytest.mark.parametrize("transform", ["value", "grad"])
@pytest.mark.parametrize("f", reported)
def test_right_and_reported(f, transform):
    report = duals.jit_report(checked(f, transform, inputs(2)))
    lines, first = inspect.getsourcelines(f)
    line = first + next(at for at, text in enumerate(lines) if text.startswith("    for "))
    assert re.search(rf"test_hidden_state\.py, line {line}\b.*\w+ \w+", "\n".join(report.unrolled)), report


@pytest.mark.filterwarnings("ignore:duals.jit runs exceptions_as_control_flow")
@pytest.mark.parametrize("transform", ["value", "grad"])
@pytest.mark.parametrize("f", right)
def test_right(f, transform):
    assert checked(f, transform)


def test_an_index_that_is_out_of_range_on_the_last_trip():
    def f(p, data, count):
        return sum(p[0] * data[i + 2] for i in range(count))

    compiled, [(p, data)] = duals.jit(duals.grad(f)), inputs(1)
    for _ in range(2):
        assert_close(compiled(p, data, len(data) - 2), [data[2:].sum(), 0, 0], 1e-12)
        with pytest.raises(IndexError):
            compiled(p, data, len(data) - 1)
