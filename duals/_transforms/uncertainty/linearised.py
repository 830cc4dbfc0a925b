"""A function's Jacobian as one matrix, with a name for each row and column."""

import re
from typing import Any

import numpy as np

from duals._array.handle import wrap
from duals._array.trees import Tree, leaves_like, paths, unflatten
from duals._core.wrapper import Function
from duals._transforms import dense
from duals._transforms.running.attempts import attempted
from duals._transforms.running.call import BoundCall, Leaves
from duals._transforms.vectors import Names, entries, flattened, spans
from duals.errors import DualsValueError


class _Call(BoundCall):
    fixes_ints = True  # as `flatten` does


def _names(tree: Tree | None, leaves: Leaves, variable: str) -> Names:
    """As people say them: ``spring.length`` for ``x['spring'].length``."""
    dotted = (re.sub(r"\['(\w+)'\]", r".\1", path) for path in paths(tree, variable))
    return tuple((name.removeprefix(f"{variable}."), x.shape) for name, x in zip(dotted, leaves, strict=True))


class Linearised:
    """``f(x, *args)`` in doubles. `flatten(x)` has `size` entries, and those in `varied` have a column."""

    def __init__(self, name: str, f: Function, x: Any, args: tuple[Any, ...]) -> None:
        self.call = call = _Call(name, f, (x, *args), {})
        call.require_real()
        tree, inputs = call.input_tree, call.inputs
        self.size, self.names = entries(inputs), _names(tree, inputs, "x")
        if not self.size:
            raise DualsValueError(f"{name} has nothing to vary: x holds no numbers.")
        self.outputs, _, blocks, _ = attempted(call, lambda: dense.jacobian(call, call.inputs, "auto", None))
        self.columns = _names(call.input_tree, call.inputs, "x")
        self.rows = _names(call.output_tree, self.outputs, "f")
        self.varied = np.arange(self.size)
        if call.input_tree is not tree:  # counts have left it
            pieces = zip(spans(x.shape for x in inputs), inputs, strict=True)
            places = unflatten(tree, (self.varied[span].reshape(x.shape).tolist() for span, x in pieces))
            self.varied = np.concatenate([np.ravel(at) for at in leaves_like(call.input_tree, places, "x")])
        self.point, self.values = (_in_doubles(flattened(x)) for x in (call.inputs, self.outputs))
        rows = [_in_doubles(flattened(row, y.shape)) for row, y in zip(blocks, self.outputs, strict=True)]
        count = len(self.varied)
        self.matrix = np.concatenate([np.zeros((0, count)), *(row.reshape(-1, count) for row in rows)])


def _in_doubles(x: Any) -> Any:
    return wrap(x).astype(np.result_type(x.dtype, float))
