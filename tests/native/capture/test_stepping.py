"""Simulations and solvers, written as scientists write them, compile as loops."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
import pytest

import duals
from tests.native.capture.checks import Programs, assert_one_program, checked, inputs

program = Programs()


def predation(y, p):
    return np.array([p[0] * y[0] - y[0] * y[1], p[1] * y[0] * y[1] - p[2] * y[1]])


def runge_kutta(f, y, dt, *args):
    k1 = f(y, *args)
    k2 = f(y + dt / 2 * k1, *args)
    k3 = f(y + dt / 2 * k2, *args)
    return y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + f(y + dt * k3, *args))


@program
def runge_kutta_into_rows(p, data):
    path = np.empty((len(data), 2))
    path[0] = 1.0, 0.5
    for n in range(len(data) - 1):
        path[n + 1] = runge_kutta(predation, path[n], 0.05, p)
    return np.mean((path[:, 0] - data) ** 2)


@program
def epidemic_in_three_lists(p, data):
    s, i, r = [0.99], [0.01], [0]
    for _ in data:
        infected, recovered = 0.4 * p[0] * s[-1] * i[-1], 0.1 * p[1] * i[-1]
        s.append(s[-1] - infected)
        i.append(i[-1] + infected - recovered)
        r.append(r[-1] + recovered)
    return max(i) + r[-1] + np.array(s[1:]) @ data


@program
def state_in_a_dict(p, data):
    state = {"level": 1.0, "flow": 0.0}
    for rain in data:
        rates = {"level": rain - state["flow"], "flow": p[0] * state["level"] - state["flow"]}
        for name in state:
            state[name] += 0.1 * rates[name]
    return sum(state.values())


class Point(NamedTuple):
    place: float
    speed: float


@program
def state_in_a_named_tuple(p, data):
    point = Point(p[0], 0)
    for kick in data:
        point = point._replace(speed=point.speed + 0.1 * (kick - p[1] * math.sin(point.place)))
        point = Point(point.place + 0.1 * point.speed, point.speed)
    return point.place


@dataclasses.dataclass
class Ball:
    height: float
    speed: float = 0.0
    bounces: int = 0

    def step(self, dt, loss):
        self.speed -= 9.8 * dt
        self.height += dt * self.speed
        if self.height < 0:
            self.height, self.speed = -self.height, -loss * self.speed
            self.bounces += 1

    def run(self, steps, loss):
        for _ in range(steps):
            self.step(0.02, loss)
        return self


@program
def state_in_attributes(p, data):
    ball = Ball(p[0]).run(100, 0.6 * p[1])
    return ball.height + ball.bounces * p[2]


@program
def several_objects(p, data):
    balls = [Ball(height) for height in p]
    for _ in range(60):
        for ball in balls:
            ball.step(0.02, 0.8)
    return sum(ball.height for ball in balls)


@program
def leapfrog_in_place(p, data):
    x, v = p.copy(), np.zeros(3)
    for _ in range(50):
        v -= 0.05 * x / np.linalg.norm(x) ** 3
        x += 0.05 * v
    return x @ v


@program
def heat_with_a_copy(p, data):
    u = data.copy()
    for _ in range(40):
        old = u.copy()
        for i in range(1, len(u) - 1):
            u[i] = old[i] + 0.2 * p[0] * (old[i + 1] - 2 * old[i] + old[i - 1])
        u[0], u[-1] = p[1], u[-2]
    return np.sum(u**2)


@program
def wave_with_new_arrays(p, data):
    before = now = p[0] * data
    for _ in range(40):
        after = np.zeros_like(now)
        after[1:-1] = 2 * now[1:-1] - before[1:-1] + 0.2 * p[1] * np.diff(now, 2)
        before, now = now, after
    return now @ now


@program
def clock_in_a_while(p, data):
    t, y, times, ys = 0.0, p[0], [], []
    while t < 1.0:
        y += 0.01 * (math.cos(t) - p[1] * y)
        t += 0.01
        times.append(t)
        ys.append(y)
    return np.dot(times, ys)


@program
def adaptive_steps(p, data):
    t, dt, y = 0.0, 0.1, p[0]
    while t < 2:
        dt = min(dt, 2 - t)
        coarse = y - dt * p[1] * y**2
        fine = y - dt / 2 * p[1] * (y**2 + coarse**2)
        if abs(fine - coarse) > 1e-3:
            dt /= 2
            continue
        t, y, dt = t + dt, fine, 1.25 * dt
    return y


@program
def snapshots_now_and_then(p, data):
    u, frames = p, []
    for step, push in enumerate(data):
        u = u + 0.1 * np.sin(u[::-1] + push)
        if step % 10 == 0:
            frames.append(u.copy())
    return np.sum(np.stack(frames) ** 2)


@program
def doses_on_a_grid(p, data):
    grid, amount, area = np.linspace(0, 6, 50), 0, 0
    for start, stop in zip(grid[:-1], grid[1:], strict=True):  # noqa: RUF007
        rate = p[0] if 1 <= start < 3 else 0
        amount += (stop - start) * (rate - p[1] * amount)
        area += (stop - start) * amount
    return area


@program
def newton_with_a_jacobian_inside(p, data):
    def residual(x):
        return x + 0.2 * np.tanh(x[::-1]) - p

    x = np.zeros(3)
    for _ in range(50):
        x = x - np.linalg.solve(duals.jacobian(residual)(x), residual(x))
        if np.linalg.norm(residual(x)) < 1e-13:
            break
    else:
        raise RuntimeError("no convergence")
    return x @ x


@program
def descent_with_a_gradient_inside(p, data):
    def loss(w):
        return np.sum(np.cosh(w - p)) + w[0] * w[1] / 4

    w, mean, square = np.zeros(3), 0, 0
    for t in range(1, 41):
        slope = duals.grad(loss)(w)
        mean, square = 0.9 * mean + 0.1 * slope, 0.99 * square + 0.01 * slope**2
        w = w - 0.01 * mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.99**t)) + 1e-8)
    return loss(w)


@program
def fixed_point_from_an_infinite_error(p, data):
    x, error, count = np.ones(3), np.inf, 0
    while error > 1e-13 and count < 500:
        new = 0.5 * np.cos(p * x)
        error, x = np.max(np.abs(new - x)), new
        count += 1
    return x.sum()


@program
def series_in_a_while_true(p, data):
    total, term, k = 0, 1, 0
    while True:
        total += term
        k += 1
        term *= 3 * p[0] / k
        if abs(term) < 1e-15:
            break
    return total


@program
def conjugate_gradients(p, data):
    matrix = np.diag(2 + p) + 0.3
    x, r = np.zeros(3), data[:3].copy()
    direction, size = r.copy(), r @ r
    for _ in range(50):
        image = matrix @ direction
        step = size / (direction @ image)
        x += step * direction
        r -= step * image
        if (new := r @ r) < 1e-20:
            break
        direction, size = r + new / size * direction, new
    return x @ p


@program
def tridiagonal_sweeps(p, data):
    n = len(data)
    upper, x = np.zeros(n), np.zeros(n)
    for i in range(n):
        pivot = 3 + p[0] - (p[1] * upper[i - 1] if i > 0 else 0)
        upper[i] = p[2] / pivot
        x[i] = (data[i] - (p[1] * x[i - 1] if i else 0)) / pivot
    for i in range(n - 2, -1, -1):
        x[i] -= upper[i] * x[i + 1]
    return x @ x


@program
def pairs_of_particles(p, data):
    places, forces = p[0] * np.stack([data, data[::-1] ** 2], axis=1), np.zeros((len(data), 2))
    for i in range(len(places)):
        for j in range(i):
            gap = places[i] - places[j]
            if gap @ gap > 2:
                continue
            forces[i] += gap * np.exp(-p[1] * (gap @ gap))
            forces[j] -= gap * np.exp(-p[1] * (gap @ gap))
    return np.sum(forces**2)


@program
def spiking_neuron(p, data):
    voltage, rest, spikes, trace = 0.0, 0, 0, np.zeros_like(data)
    for t, current in enumerate(data):
        if rest > 0:
            rest -= 1
        elif voltage >= 1:
            voltage, rest = 0.0, 3
            spikes += 1
        else:
            voltage += 0.3 * (p[0] + current - 0.2 * p[1] * voltage)
        trace[t] = voltage
    return trace.mean() + spikes * p[2]


@program
def tank_with_a_flag(p, data):
    level, is_open, spilt = p[0], False, 0.0
    for inflow in np.abs(data):
        is_open = level > 2 or (is_open and not level < 1)
        outflow = p[1] * math.sqrt(level) / 2 if is_open else 0.0
        level = max(level + inflow / 3 - outflow, 0.1)
        spilt += outflow
    return spilt


@pytest.mark.parametrize("transform", ["value", "grad"])
@pytest.mark.parametrize("f", program)
def test_compiles_whole(f, transform):
    assert_one_program(checked(f, transform))


@pytest.mark.parametrize("f", [clock_in_a_while, series_in_a_while_true, tank_with_a_flag])
def test_hessian(f):
    assert_one_program(checked(f, "hessian"))


@pytest.mark.parametrize("transform", ["value", "grad"])
def test_the_number_of_steps_is_an_argument(transform):
    def f(p, steps):
        scale, area = np.exp(p[2]), 0.0
        for k in range(steps):
            area += np.cos(p[0] * k / steps + area) / steps
        return scale * area

    calls = [(p, 40 + 9 * k) for k, (p, _) in enumerate(inputs(12))]
    calls += [(calls[0][0], steps) for steps in (0, 1, -3)]
    assert_one_program(checked(f, transform, calls), variants=4)


def test_series_of_several_lengths():
    calls = [inputs(1, trips, trips)[0] for trips in (40, 41, 55, 40)]
    assert_one_program(checked(state_in_a_dict, "grad", calls), variants=3)


def test_sparse_jacobian_of_a_loop_over_cells():
    def f(u):
        flux = np.zeros_like(u)
        for cell in range(1, len(u)):
            flux[cell] = u[cell] ** 2 - 3 * u[cell - 1]
        return flux

    compiled = duals.jit(duals.sparse_jacobian(f))
    for _, u in inputs(2):
        expected = np.diag(np.r_[0, 2 * u[1:]]) - 3 * np.eye(len(u), k=-1)
        np.testing.assert_allclose(compiled(u).toarray(), expected)
    assert compiled(u).nnz == 2 * (len(u) - 1)
    assert_one_program(compiled)
