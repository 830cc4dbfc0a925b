"""Compiled code equals the plain call."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duals
from tests.native.loop_programs import loop_program
from tests.native.plan.tie_programs import tie_program
from tests.programs import in_layout_of, view_program

seeds = st.integers(0, 2**32 - 1)


def assert_same(f, inputs, tolerance=1e-9):
    compiled = duals.jit(f)
    for x in inputs:
        got, expected = compiled(x), f(x)
        for a, b in zip(*(r if isinstance(r, tuple) else (r,) for r in (got, expected)), strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-7, atol=tolerance * (1 + np.abs(b).max()), strict=True)
    assert duals.jit_report(compiled).variants


@settings(max_examples=40)
@given(seed=seeds)
def test_loops_branches_and_writes(seed):
    program, draw = loop_program(seed)

    def total(x):
        return sum(np.sum(np.sin(part)) for part in program(x))

    transforms = [program, duals.value_and_grad(total), duals.derivative(total)]
    transforms.append(duals.jacobian(lambda t: program(start + t[0] * start**2 + t[1])[0]))
    start = draw()
    f = transforms[seed % 4]
    assert_same(f, [draw() for _ in range(3)] if seed % 4 < 3 else [np.zeros(2), np.array([0.1, 0.2])])


@pytest.mark.parametrize("seed", range(40))
def test_ties(seed):
    program, inputs = tie_program(seed)
    f = program if seed % 2 else duals.grad(lambda x: np.sum(np.sin(program(x))))
    assert_same(f, inputs, 1e-9 if inputs[0].dtype == float else 1e-3)


@settings(max_examples=25)
@given(seed=seeds)
def test_views_and_writes(seed):
    program, x = view_program(seed)
    jacobian = duals.jacobian(program, mode=["forward", "reverse"][seed // 4 % 2])
    assert_same(jacobian, [x, in_layout_of(x, x * 0.7)])
