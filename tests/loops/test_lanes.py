"""Under `vmap`, every operation in the registry gives what a Python loop gives."""

import itertools

import numpy as np
import pytest

import duals
from duals._array.handle import unwrap, wrap
from duals._core.tags import TABLE
from tests.rules.calls import ENTRYWISE, STRUCTURED, calls_of, operands_for, point
from tests.rules.examples import EXAMPLES
from tests.staging import always_staged  # noqa: F401
from tests.witness import each_mode

pytestmark = pytest.mark.usefixtures("always_staged")
each_structured = pytest.mark.parametrize("name", STRUCTURED)
# With as many lanes as an example's axes are long, a misplaced axis gives wrong numbers and no error.
WANTED = np.array([True, False, True])


def assert_close(got, expected):
    for a, b in zip(*(y if isinstance(y, tuple) else (y,) for y in (got, expected)), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-11, strict=True)


def looped(f, in_axes, *args):
    pairs = list(zip(args, in_axes, strict=True))
    ys = [f(*(x if axis is None else x[at] for x, axis in pairs)) for at in range(len(WANTED))]
    return tuple(map(np.stack, zip(*ys, strict=True))) if isinstance(ys[0], tuple) else np.stack(ys)


def direct(operation, params):
    def f(*operands):
        if operation.writes:
            operands = (operands[0].copy(), *operands[1:])
        y = operation(*map(unwrap, operands), **params)
        return tuple(map(wrap, y)) if isinstance(y, tuple) else wrap(y)

    return f


def masked(f, *args):
    """`f` in the lanes that are wanted, and zeros in the others."""
    y = f(*args)
    other = tuple(np.zeros_like(x)[()] for x in y) if isinstance(y, tuple) else np.zeros_like(y)[()]
    return lambda is_wanted, *given: f(*given) if is_wanted else other


def assert_maps_any_operands(f, stacks):
    """The lane that is not wanted has NaNs, on which LAPACK would fail, and indices out of range."""
    branching = masked(f, *(x[0] for x in stacks))
    spoilt = [x.copy() for x in stacks]
    for x in spoilt:
        x[~WANTED] = np.nan if x.dtype.kind in "fc" else 99
    for axes in itertools.product((0, None), repeat=len(stacks)):
        args, others = (
            [x[0] if axis is None else x for x, axis in zip(given, axes, strict=True)]
            for given in (stacks, spoilt)
        )
        if 0 in axes:
            assert_close(duals.vmap(f, axes)(*args), looped(f, axes, *args))
        axes = (0, *axes)
        assert_close(duals.vmap(branching, axes)(WANTED, *others), looped(branching, axes, WANTED, *others))


@pytest.mark.parametrize("name", ENTRYWISE)
def test_entrywise(name):
    stacks = operands_for(name, [(3, 3), (3,), (3, 2, 1), (3,)], np.random.default_rng(0))
    assert_maps_any_operands(direct(TABLE[name], {}), stacks)


@each_structured
def test_shared_and_mapped_operands(name):
    def varied(x):
        x = np.asarray(x)
        if x.dtype.kind in "fc":
            return np.stack([x, 1.1 * x, 0.7 * x])
        return np.stack([x, np.flip(x), np.roll(x, 1)])

    assert calls_of(name)
    for operands, params in calls_of(name):
        assert_maps_any_operands(direct(TABLE[name], params), list(map(varied, operands)))


@each_structured
def test_examples(name):
    f, xs = EXAMPLES[name], np.stack([point(seed) for seed in range(6)])
    expected = np.stack([f(x) for x in xs])
    assert_close(duals.vmap(f)(xs), expected)
    twice = duals.vmap(duals.vmap(f), in_axes=1, out_axes=1)(xs.reshape(2, 3, 3, 3, 3))
    assert_close(twice, expected.reshape(2, 3, *expected.shape[1:]))


@each_structured
@each_mode
def test_derivatives_of_examples_in_a_branch(name, mode):
    xs, example = np.stack([point(seed) for seed in range(3)]), EXAMPLES[name]

    def f(is_wanted, x, t):
        return np.sum(np.sin(example(x * t[0] + t[1]))).real if is_wanted else t[0] * x[0, 0, 0]

    axes, t = (0, 0, None), np.array([1.0, 0.01])
    expected = duals.jacobian(lambda t: looped(f, axes, WANTED, xs, t))(t)
    assert_close(duals.jacobian(lambda t: duals.vmap(f, axes)(WANTED, xs, t), mode=mode)(t), expected)
    assert_close(duals.vmap(duals.grad(f, 2, mode=mode), axes)(WANTED, xs, t), expected)


@pytest.mark.parametrize("function", [np.argsort, np.argmax, np.sort])
def test_functions_of_the_values_alone(function):
    assert_maps_any_operands(function, [point(0)])


def test_the_last_write_to_a_place_wins_in_each_lane():
    def f(x, places):
        y = x * 1.0
        y[places] = np.sin(x)
        return y

    places, x = np.array([[0, 0, 2], [1, 2, 1], [2, 2, 2]]), point(0)[0]
    assert_maps_any_operands(f, [x, places])
    expected = duals.jacobian(lambda x: looped(f, (0, 0), x, places))(x)
    assert_close(duals.jacobian(lambda x: duals.vmap(f)(x, places), mode="reverse")(x), expected)
