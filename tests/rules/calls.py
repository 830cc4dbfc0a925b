"""Calls of every operation in the registry, each with its operands and parameters."""

import functools
import importlib
from typing import NamedTuple

import numpy as np
import pytest

import duals
from duals._core.operations import Operation
from duals._core.tags import TABLE, Tracer, peek
from tests.rules.examples import EXAMPLES

importlib.import_module("duals._scipy.special.ufuncs")

# SciPy's ufuncs name no module. Other tests add operations of their own.
NAMES = [
    name
    for name, operation in TABLE.items()
    if getattr(operation.evaluate, "__module__", "scipy").partition(".")[0] in ("duals", "numpy", "scipy")
]
STRUCTURED = [name for name in NAMES if TABLE[name].kind in ("linear", "bilinear", "general")]
ENTRYWISE = [name for name in NAMES if name not in (*STRUCTURED, "opaque", "last_writes")]


def point(seed):
    """An argument for an example. Its entries are too far apart for ties."""
    rng = np.random.default_rng(seed)
    return rng.permutation(27).reshape(3, 3, 3) * 0.07 + rng.uniform(-0.91, -0.89, (3, 3, 3))


def operands_for(name, shapes, rng):
    """For an operation in `ENTRYWISE`, well inside its domain. It takes the first `shapes` that it needs."""
    operation = TABLE[name]
    if operation.kind == "elementwise":
        spans = [(max(low, -4) + 0.05, min(high, 4) - 0.05) for low, high in operation.domains]
        return [rng.uniform(*span, shape)[()] for span, shape in zip(spans, shapes, strict=False)]
    drawn = [rng.uniform(-4, 4, shape)[()] for shape in shapes[: getattr(operation.evaluate, "nin", 1)]]
    return [x.astype(int) for x in drawn] if name.startswith(("bitwise", "invert")) else drawn


class Call(NamedTuple):
    operands: list
    params: dict


@functools.cache
def calls_of(name):
    """Those that the example of an operation in `STRUCTURED` makes, on plain copies of their operands."""
    found, original = [], Operation.__call__

    def noting(operation, *operands, **params):
        if operation is TABLE[name] and any(isinstance(x, Tracer) for x in operands):
            plain = (peek(x) for x in operands)
            found.append(Call([x.copy("K") if isinstance(x, np.ndarray) else x for x in plain], params))
        return original(operation, *operands, **params)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Operation, "__call__", noting)
        duals.jvp(EXAMPLES[name], point(0), point(1))
    return found
