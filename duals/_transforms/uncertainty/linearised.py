"""A function's Jacobian as one matrix, with a name for each row and column."""

import re
from typing import Any

import numpy as np

from duals._array.handle import wrap
from duals._array.trees import Tree, leaves_like, paths, unflatten
from duals._core.wrapper import Function
from duals._transforms import dense, parts
from duals._transforms.running.attempts import attempted
from duals._transforms.running.call import BoundCall, Leaves
from duals._transforms.vectors import Names, entries, flattened, spans
from duals.errors import DualsValueError


class _Call(BoundCall):
    fixes_ints = True  # as `flatten` does


def _names(tree: Tree | None, leaves: Leaves, variable: str) -> Names:
    """Of their parts, as people say them: ``spring.length`` for ``x['spring'].length``."""
    dotted = (re.sub(r"\['(\w+)'\]", r".\1", path) for path in paths(tree, variable))
    named = [(name.removeprefix(f"{variable}."), x) for name, x in zip(dotted, leaves, strict=True)]
    real = ((name + ".real" * (x.dtype.kind == "c"), x.shape) for name, x in named)
    return *real, *((f"{name}.imag", x.shape) for name, x in named if x.dtype.kind == "c")


class Linearised:
    """``f(x, *args)`` in real doubles. Of the `size` entries of `flatten(x)`, the `varied` have a column."""

    def __init__(self, name: str, f: Function, x: Any, args: tuple[Any, ...]) -> None:
        self.call = call = _Call(name, f, (x, *args), {})
        tree, inputs = call.input_tree, call.inputs
        self.size, self.names = entries(parts.owners(inputs)), _names(tree, inputs, "x")
        if not self.size:
            raise DualsValueError(f"{name} has nothing to vary: x holds no numbers.")

        def of_parts(given: Leaves) -> tuple[Leaves, Leaves]:
            outputs, _ = call(parts.joined(given, call.inputs))
            return parts.split(outputs), outputs

        found = attempted(call, lambda: dense.jacobian(of_parts, parts.split(call.inputs), "auto", None))
        self.outputs = found.extras
        self.columns = _names(call.input_tree, call.inputs, "x")
        self.rows = _names(call.output_tree, self.outputs, "f")
        self.varied = np.arange(self.size)
        if call.input_tree is not tree:  # counts have left it
            pieces = zip(spans(x.shape for x in inputs), inputs, strict=True)
            places = unflatten(tree, (self.varied[span].reshape(x.shape).tolist() for span, x in pieces))
            kept = map(np.ravel, leaves_like(call.input_tree, places, "x"))
            self.varied = np.concatenate([*kept, self.varied[entries(inputs) :]])
        self.point, self.values = (
            _in_doubles(flattened(x)) for x in (parts.split(call.inputs), found.outputs)
        )
        rows = [
            _in_doubles(flattened(row, y.shape)) for row, y in zip(found.blocks, found.outputs, strict=True)
        ]
        count = len(self.varied)
        self.matrix = np.concatenate([np.zeros((0, count)), *(row.reshape(-1, count) for row in rows)])


def _in_doubles(x: Any) -> Any:
    return wrap(x).astype(float)
