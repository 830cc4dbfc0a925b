"""What the three loops mean, in plain Python, and a check of a model against that meaning."""

import copy
import types

import numpy as np

import duals
from tests.staging import assert_compiled_whole
from tests.witness import MODES, differences


def _scan(f, init, xs=None, length=None):
    carry, ys = copy.deepcopy(init), []
    for x in [None] * length if xs is None else copy.deepcopy(xs):
        carry, y = f(carry, x)
        ys.append(copy.deepcopy(y))
    return carry, np.array(ys)


def _while_loop(cond, body, init):
    carry = copy.deepcopy(init)
    while cond(carry):
        carry = body(carry)
    return carry


def _vmap(f):
    return lambda *xs: np.array([f(*rows) for rows in zip(*copy.deepcopy(xs), strict=True)])


PYTHON = types.SimpleNamespace(scan=_scan, while_loop=_while_loop, vmap=_vmap)


def assert_as_in_python(model, x, is_compiled_whole=True):
    """``model(loops, x)`` has the same value and Jacobian with duals' loops as with Python's."""

    def staged(x):
        return model(duals, x)

    value, slopes = model(PYTHON, x), differences(lambda x: model(PYTHON, x), x, step=1e-4)
    np.testing.assert_allclose(staged(x), value, rtol=1e-12)
    functions = [duals.value_and_jacobian(staged, mode=mode) for mode in MODES]
    compiled = list(map(duals.jit, functions))
    for f in [*functions, *compiled, *compiled]:
        got = f(x)
        np.testing.assert_allclose(got[0], value, rtol=1e-11, atol=1e-14)
        np.testing.assert_allclose(got[1], slopes, rtol=1e-7, atol=1e-8 * (1 + abs(slopes).max()))
    for f in compiled if is_compiled_whole else ():
        assert_compiled_whole(f)
