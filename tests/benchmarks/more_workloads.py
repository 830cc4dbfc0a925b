"""Further workloads of the same kinds, so that tuning serves mechanisms rather than cases."""

import numpy

from tests.benchmarks.workloads import Workload, observations


def planck(np):
    def radiance(temperature):
        return 1.19e8 / (0.5**5 * (np.exp(14388 / (0.5 * temperature)) - 1))

    return radiance, 5800.0


def lorenz96(np, n=24):
    def rhs(x):
        ring = np.concatenate([x[-2:], x, x[:1]])
        return (ring[3:] - ring[:-3]) * ring[1:-2] - x + 8

    return rhs, numpy.random.default_rng(5).normal(size=n)


def pendulum(np):
    """20 Runge-Kutta steps of a damped pendulum, by its start and its parameters."""

    def final_state(p):
        def slope(angle, speed):
            return speed, -p[2] * np.sin(angle) - p[3] * speed

        angle, speed, h = p[0], p[1], 0.05
        for _ in range(20):
            a, b = slope(angle, speed)
            c, d = slope(angle + h / 2 * a, speed + h / 2 * b)
            angle, speed = angle + h * c, speed + h * d
        return np.stack([angle, speed])

    return final_state, numpy.array([1.0, 0.0, 9.8, 0.1])


def enso(np):
    """The model and size of NIST's ENSO problem."""
    t, y = observations(1, 168, 168)

    def residual(b):
        def cycle(period, c, s):
            return c * np.cos(2 * numpy.pi * t / period) + s * np.sin(2 * numpy.pi * t / period)

        return b[0] + cycle(12, b[1], b[2]) + cycle(b[3], b[4], b[5]) + cycle(b[6], b[7], b[8]) - y

    return residual, numpy.array([10, 3, 0.5, 44, -1.5, 0.5, 26, -0.1, 1.5])


def spring_chain(np, n=30):
    def energy(x):
        stretch = x[1:] - x[:-1]
        return np.sum(np.sqrt(1 + stretch**2) + 0.25 * stretch**4) + np.sum(np.cos(x))

    return energy, numpy.random.default_rng(6).normal(size=n)


def lennard_jones(np, n):
    first, second = numpy.triu_indices(n, 1)

    def energy(x):
        positions = np.reshape(x, (n, 3))
        squared = np.sum((positions[first] - positions[second]) ** 2, axis=1)
        return np.sum(4 * (squared**-6 - squared**-3))

    grid = numpy.indices((8, 8, 8)).reshape(3, -1).T[:n]
    return energy, (1.1 * grid + numpy.random.default_rng(7).uniform(0, 0.1, (n, 3))).ravel()


def damped_wave_1e6(np):
    return lambda t: np.exp(-0.3 * t) * np.sin(4 * t) / np.sqrt(1 + t**2), numpy.linspace(0, 9, 1_000_000)


def minimal_surface(np, n=700):
    def area(u):
        dx, dy = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]
        return np.sum(np.sqrt(1 + dx**2 + dy**2))

    return area, numpy.random.default_rng(8).normal(size=(n, n))


def logistic(np, n=20_000, d=40):
    rng = numpy.random.default_rng(9)
    features, signs = rng.normal(size=(n, d)), rng.choice([-1.0, 1.0], n)
    return lambda w: np.sum(np.log1p(np.exp(-signs * (features @ w)))) + np.sum(w**2), rng.normal(size=d) / 9


def decay_fit_1e5(np):
    t, y = observations(0, 5, 100_000)

    def squared_error(b):
        return np.sum((b[0] * np.exp(-b[1] * t) + b[2] * np.exp(-b[3] * t) + b[4] - y) ** 2)

    return squared_error, numpy.array([50, 0.3, 20, 2, 10.0])


def classifier(np, n=1000, d=32, hidden=48, classes=10):
    rng = numpy.random.default_rng(10)
    inputs, labels = rng.normal(size=(n, d)), numpy.eye(classes)[rng.integers(classes, size=n)]

    def loss(theta):
        first = np.reshape(theta[: d * hidden], (d, hidden))
        scores = np.maximum(inputs @ first, 0) @ np.reshape(theta[d * hidden :], (hidden, classes))
        scores = scores - np.max(scores, axis=1, keepdims=True)
        return np.sum(np.log(np.sum(np.exp(scores), axis=1))) - np.sum(labels * scores)

    return loss, rng.normal(scale=0.2, size=d * hidden + hidden * classes)


MORE_WORKLOADS = [
    Workload("planck", "derivative", "small", planck),
    Workload("lorenz96", "jacobian", "small", lorenz96),
    Workload("pendulum", "jacobian", "small", pendulum),
    Workload("enso", "jacobian", "small", enso),
    Workload("spring_chain", "hessian", "small", spring_chain),
    Workload("cluster_13", "grad", "small", lambda np: lennard_jones(np, 13)),
    Workload("damped_wave_1e6", "derivative", "large", damped_wave_1e6),
    Workload("minimal_surface", "grad", "large", minimal_surface),
    Workload("logistic", "grad", "large", logistic),
    Workload("decay_fit_1e5", "grad", "large", decay_fit_1e5),
    Workload("cluster_400", "grad", "large", lambda np: lennard_jones(np, 400)),
    Workload("classifier", "grad", "large", classifier),
]
