"""Likelihoods, filters and searches over data, written with plain loops, compile as loops."""

import math

import numpy as np
import pytest

from tests.native.capture.checks import Programs, assert_one_program, checked, inputs

program = Programs()
READINGS = [(0.1 * k, math.sin(k)) for k in range(40)]
RECORDS = [{"dose": 0.1 * k, "is_treated": k % 3 == 0} for k in range(40)]
GROUPS = np.arange(48) * 7 % 3


@program
def generator_in_a_sum(p, data):
    return sum(math.log(p[1]) + (y - p[0]) ** 2 / (2 * p[1] ** 2) for y in data)


@program
def generator_with_a_filter(p, data):
    return sum(y * p[0] for y in data if y > p[1] - 1) / sum(1 for y in data if y > 0)


@program
def generators_in_max_and_min(p, data):
    return max(abs(y - p[0]) for y in data) + min(p[1] * y + i / 50 for i, y in enumerate(data))


@program
def largest_of_those_that_pass(p, data):
    return max(p[0] * y for y in data if y < p[1])


@program
def nested_comprehensions(p, data):
    kernel = np.array([[math.exp(-p[0] * (a - b) ** 2) for a in data] for b in data])
    return data @ kernel @ data


@program
def comprehension_with_two_loops(p, data):
    return np.mean([np.tanh(a * y) for a in p for y in data])


@program
def any_and_all(p, data):
    return p[0] * any(y > 2 * p[1] for y in data) + p[2] * all(y > -2 for y in data)


@program
def list_of_pairs(p, data):
    loss = 0
    for t, y in READINGS:
        loss += (p[0] * math.exp(-p[1] * t) - y) ** 2
    return loss


@program
def list_of_dicts(p, data):
    total = 0.0
    for record, y in zip(RECORDS, data, strict=False):
        total += (y - p[0] * record["dose"] - (p[1] if record["is_treated"] else 0)) ** 2
    return total


@program
def horner(p, data):
    y = 0
    for coefficient in reversed(data):
        y = y * p[0] / 2 + coefficient
    return y


@program
def returns_from_the_end(p, data):
    value, values = 0.0, []
    for reward in data[::-1]:
        value = reward + 0.6 * p[0] * value
        values.append(value)
    values.reverse()
    return np.asarray(values) @ data


@program
def volatility_into_zeros(p, data):
    variance = np.ones(len(data))
    for t in range(1, len(data)):
        variance[t] = 0.2 * p[0] + 0.1 * p[1] * data[t - 1] ** 2 + 0.5 * p[2] * variance[t - 1]
    return np.sum(np.log(variance) + data**2 / variance)


@program
def recurrence_into_a_list_of_zeros(p, data):
    errors = [0] * len(data)
    for t in range(2, len(data)):
        errors[t] = data[t] - 0.4 * p[0] * errors[t - 1] - 0.2 * p[1] * errors[t - 2]
    return sum(e * e for e in errors)


@program
def moving_window(p, data):
    loss = 0.0
    for t in range(3, len(data)):
        loss += (data[t] - p @ data[t - 3 : t]) ** 2
    return loss


@program
def batches(p, data):
    loss = 0.0
    for start in range(0, 45, 1):
        batch = data[start : start + 4]
        loss += np.mean((batch - p[0]) ** 2)
    return loss


@program
def window_in_a_list(p, data):
    recent, total = [0.0, 0.0, 0.0], 0.0
    for y in data:
        recent = [*recent[1:], y + 0.2 * sum(a * b for a, b in zip(p, recent, strict=True))]
        total += recent[-1] ** 2
    return total


@program
def window_with_pop(p, data):
    recent, total = [0.0] * 4, 0.0
    for y in data:
        recent.append(p[0] * y)
        recent.pop(0)
        total += sum(recent) ** 2
    return total


@program
def kalman_filter_with_gaps(p, data):
    move, mean, spread, loss = np.array([[1, 0.1], [0, 0.9]]), np.zeros(2), np.eye(2), 0
    for y in np.where(data > 1, np.nan, data):
        mean, spread = move @ mean, move @ spread @ move.T + np.diag(p[:2])
        if math.isnan(y):
            continue
        variance = spread[0, 0] + p[2]
        gain = spread[:, 0] / variance
        loss += np.log(variance) + (y - mean[0]) ** 2 / variance
        mean += gain * (y - mean[0])
        spread -= np.outer(gain, gain) * variance
    return loss


@program
def hidden_markov_model(p, data):
    alpha, total = np.zeros((len(data), 3)), 0.0
    for t, y in enumerate(data):
        for k in range(3):
            prior = 1 / 3 if t == 0 else 0.7 * alpha[t - 1, k] + 0.1
            alpha[t, k] = prior * np.exp(-((y - p[k]) ** 2) / 2)
        total += np.log(alpha[t].sum())
        alpha[t] /= alpha[t].sum()
    return total


@program
def learning_from_choices(p, data):
    values, loss = [0.0, 0.0, 0.0], 0.0
    for choice, reward in zip(GROUPS, data, strict=True):
        loss -= p[0] * values[choice] - math.log(sum(math.exp(p[0] * v) for v in values))
        values[choice] += 0.3 * p[1] * (reward - values[choice])
    return loss


@program
def histogram(p, data):
    counts = np.zeros(8)
    for y in data:
        place = int(abs(y) * 3)
        if place < len(counts):
            counts[place] += p[0] * y
    return counts @ counts


@program
def time_warping(p, data):
    a, b = p[0] * data[:35], data[10:] + p[1]
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost[i, j] = (a[i - 1] - b[j - 1]) ** 2 + min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
    return cost[-1, -1]


@program
def best_so_far(p, data):
    best, place = float("inf"), -1
    for i, y in enumerate(data):
        if (y - p[0]) ** 2 < best:
            best, place = (y - p[0]) ** 2, i
    return best + data[place] * p[1]


@program
def best_so_far_from_none(p, data):
    best = None
    for y in data:
        if best is None or p[0] * y > best:
            best = p[0] * y
    return best


@program
def previous_from_none(p, data):
    previous, length = None, 0.0
    for y in data:
        if previous is not None:
            length += math.hypot(p[0], y - previous)
        previous = y
    return length


@program
def search_with_an_index(p, data):
    sums, i = np.cumsum(np.abs(data)), 0
    while i < len(sums) - 1 and sums[i] < 15 * p[0]:
        i += 1
    return sums[i] * p[1]


@program
def neighbours_with_a_break(p, data):
    places, energy = np.sort(data), 0.0
    for i, here in enumerate(places):
        for j in range(i + 1, len(places)):
            if places[j] - here > 0.5:
                break
            energy += np.cos(p[0] * (places[j] - here))
    return energy


@program
def neighbours_in_a_slice(p, data):
    energy = 0.0
    for i, here in enumerate(data):
        for there in data[i + 1 :]:
            energy += np.cos(p[0] * (there - here))
    return energy


@program
def cells_of_a_grid(p, data):
    image, total = data.reshape(6, 8) * p[0], 0.0
    for i, j in np.ndindex(image.shape):
        total += image[i, j] * image[(i + 1) % 6, j - 1]
    return total


@program
def fourier_sum(p, data):
    total = 0j
    for k, y in enumerate(data, start=1):
        total += y * np.exp(1j * k * p[0]) * (-1) ** k / k**2
    return abs(total)


@program
def simpson(p, data):
    total = 0.0
    for k in range(41):
        if k in (0, 40):
            weight = 1
        elif k % 2:
            weight = 4
        else:
            weight = 2
        total += weight * math.erf(p[0] * k / 40) * math.lgamma(k + 1)
    return total / 120


@program
def checks_in_the_body(p, data):
    total = 0.0
    for y in data:
        assert np.isfinite(y), "bad data"
        if p[0] + y * y <= 0:
            raise ValueError(f"{y} is too small")
        total += float(np.log(1 + y * y)) * p[0]
    return total


@program
def results_in_a_dict_of_lists(p, data):
    results, level = {"level": [], "error": []}, p[0]
    for y in data:
        results["error"] += [y - level]
        level = level + 0.3 * p[1] * (y - level)
        results["level"].append(level)
    return np.std(results["level"]) + np.sum(np.square(results["error"]))


@program
def rows_as_tuples(p, data):
    rows, level = [], p[0]
    for t, y in enumerate(data):
        level = np.tanh(level + p[1] * y)
        rows.append((t, level))
    times, levels = zip(*rows, strict=True)
    return np.array(times) @ np.array(levels) + np.array(rows).mean()


@pytest.mark.parametrize("transform", ["value", "grad"])
@pytest.mark.parametrize("f", program)
def test_compiles_whole(f, transform):
    assert_one_program(checked(f, transform))


@pytest.mark.parametrize("f", [comprehension_with_two_loops, volatility_into_zeros])
def test_hessian(f):
    assert_one_program(checked(f, "hessian"))


def test_jacobian_of_a_long_path():
    def f(p, data):
        path = [p[0]]
        for y in data:
            path.append(0.9 * path[-1] + p[1] * np.sin(y * p[2]))
        return np.array(path)[::500]

    assert_one_program(checked(f, "jacobian", inputs(2, trips=1500)))
