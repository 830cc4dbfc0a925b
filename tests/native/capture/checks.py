"""A program ``f(p, data)`` against its plain call, and its derivatives against differences of that."""

import numpy as np

import duals
from tests.staging import assert_compiled_whole

TRIPS = 48


def inputs(count=3, seed=0, trips=TRIPS):
    """Three parameters near 1, and noise."""
    rng = np.random.default_rng(seed)
    return [(rng.uniform(0.5, 1.5, 3), rng.normal(size=trips)) for _ in range(count)]


def differences(f, p, *others, step=1e-6):
    columns = (np.subtract(f(p + h, *others), f(p - h, *others)) for h in step * np.eye(len(p)))
    return np.stack(list(columns), axis=-1) / (2 * step)


def second_differences(f, p, *others, step=1e-4):
    return differences(lambda q: differences(f, q, *others, step=step), p, step=step)


def assert_close(got, expected, tolerance):
    assert np.shape(got) == np.shape(expected)
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * (1 + np.abs(expected).max(initial=0)))


def checked(f, transform, calls=None):
    """The compiled transform of `f`, once it has given the right results."""
    derive, reference, tolerance = {
        "value": (lambda f: f, lambda f, *call: f(*call), 1e-10),
        "grad": (duals.grad, differences, 1e-6),
        "jacobian": (duals.jacobian, differences, 1e-6),
        "hessian": (duals.hessian, second_differences, 1e-4),
    }[transform]
    compiled = duals.jit(derive(f))
    for call in calls or inputs():
        assert_close(compiled(*call), reference(f, *call), tolerance)
    return compiled


def assert_one_program(compiled, variants=1):
    assert_compiled_whole(compiled)
    assert duals.jit_report(compiled).variants <= variants, str(duals.jit_report(compiled))


class Programs(list):
    """A decorator that collects functions."""

    def __call__(self, f):
        self.append(f)
        return f
