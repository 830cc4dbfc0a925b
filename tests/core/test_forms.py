"""The form that is foreseen for each operation in the registry is that of its real result."""

import itertools

import numpy as np
import pytest

from duals._core.forms import emptied, foresee, layout
from duals._core.tags import TABLE
from duals._rules.constant import opaque
from duals._rules.indexing import last_writes
from tests.rules.calls import ENTRYWISE, NAMES, STRUCTURED, calls_of, operands_for


def spaced(x):
    wide = np.repeat(x, 2, axis=-1)
    return wide[..., ::2]


LAYOUTS = {
    "C": lambda x: x.copy("C"),
    "F": lambda x: x.copy("F"),
    "rolled": lambda x: np.moveaxis(np.moveaxis(x, 0, -1).copy(), -1, 0),
    "spaced": spaced,
    "backwards": lambda x: x[::-1].copy()[::-1],
}


def arranged(operands, arrange):
    return [arrange(x) if np.ndim(x) else x for x in operands]


def merging_axes(x):
    """The neighbours that a reshape joins without a copy, in either order."""
    axes = [(size, stride) for size, stride in zip(x.shape, x.strides, strict=True) if size > 1]
    return [(a == m * b, b == n * a) for (n, a), (m, b) in itertools.pairwise(axes)]


def assert_foreseen(operation, operands, params):
    foreseen = foresee(operation, list(map(emptied, operands)), params)
    with np.errstate(all="ignore"):
        real = operation.evaluate(*operands, **params)
    assert isinstance(foreseen, tuple) == isinstance(real, tuple)
    for got, expected in zip(*(y if isinstance(y, tuple) else (y,) for y in (foreseen, real)), strict=True):
        assert (type(got), got.shape, got.dtype) == (type(expected), expected.shape, expected.dtype)
        if expected.ndim and expected.size:
            assert merging_axes(layout(got)) == merging_axes(expected)


def test_no_operation_is_left_out():
    assert set(NAMES) == {*STRUCTURED, *ENTRYWISE, opaque.name, last_writes.name}


@pytest.mark.parametrize("name", STRUCTURED)
def test_structured(name):
    assert calls_of(name)
    count = 1 if TABLE[name].coupling == "factor" else None  # the factors always come fresh from LAPACK
    for (operands, params), arrange in itertools.product(calls_of(name), LAYOUTS.values()):
        own = arranged(operands[:count], arrange)
        assert_foreseen(TABLE[name], [*own, *operands[len(own) :]], params)


@pytest.mark.parametrize("name", STRUCTURED)
def test_structured_in_single_precision(name):
    def single(x):
        return x.astype({"d": "f", "D": "F"}.get(x.dtype.char, x.dtype)) if hasattr(x, "dtype") else x

    for operands, params in calls_of(name):
        assert_foreseen(TABLE[name], list(map(single, operands)), params)


@pytest.mark.parametrize("name", STRUCTURED)
def test_structured_with_an_axis_in_front(name):
    """Of a length that the example does not have, in the operands that get one for the directions."""
    operation = TABLE[name]
    for operands, params in calls_of(name):
        count = getattr(operation, "arity", 1) or len(operands)
        stacks = [np.stack([x] * 7) for x in operands[:count]]
        if operation.coupling in ("choice", "product"):  # which broadcast
            ndim = max(map(np.ndim, operands))
            stacks = [np.expand_dims(x, tuple(range(1, 2 + ndim - x.ndim))) for x in stacks]
        assert_foreseen(operation, [*stacks, *operands[count:]], params)


@pytest.mark.parametrize("name", ENTRYWISE)
def test_entrywise(name):
    operation, rng = TABLE[name], np.random.default_rng(0)
    for shapes in ([()] * 4, [(5,), (), (4, 1), ()], [(), (2, 5), (5,), ()], [(0, 4), (4,), (1, 1), ()]):
        operands = operands_for(name, shapes, rng)
        assert_foreseen(operation, operands, {})
        if operands[0].dtype == float:
            assert_foreseen(operation, [x.astype(np.float32) for x in operands], {})
    for arrange in LAYOUTS.values():
        operands = operands_for(name, [(4, 6, 5), (6, 1), (4, 6, 5), ()], rng)
        assert_foreseen(operation, arranged(operands, arrange), {})


@pytest.mark.parametrize("name", ["multiply", "add", "sin"])
@pytest.mark.parametrize("shape", [(5,), (4, 1), (6, 1, 5)])
def test_an_axis_that_is_broadcast_has_no_say_in_the_layout(name, shape):
    x = np.broadcast_to(np.ones(shape), (6, 4, 5))
    for other in 2.0, np.ones((5, 4, 6)).T:
        assert_foreseen(TABLE[name], [x] if name == "sin" else [x, other], {})


def test_a_python_number_keeps_the_precision_of_an_array():
    assert foresee(TABLE["multiply"], [emptied(np.ones(4, np.float32)), 2.0], {}).dtype == np.float32


@pytest.mark.parametrize("function", [np.argsort, np.argmax, np.linalg.slogdet])
def test_any_function(function):
    assert_foreseen(opaque, [np.eye(5)], {"function": function, "name": function.__name__})


def test_a_large_result_takes_no_memory():
    column = emptied(np.broadcast_to(1.0, (10**6, 1)))
    y = foresee(TABLE["matmul"], [column, emptied(np.broadcast_to(1.0, (1, 10**7)))], {})
    assert (y.shape, y.strides) == ((10**6, 10**7), (0, 0))


def test_shapes_that_do_not_fit_raise():
    with pytest.raises(ValueError, match="broadcast"):
        foresee(TABLE["add"], [emptied(np.ones(40)), emptied(np.ones(41))], {})
