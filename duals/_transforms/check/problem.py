"""A user's function seen as a map between real vectors, with a name for each entry."""

from typing import Any

import numpy as np

from duals._array.boundary import as_float_input
from duals._array.handle import wrap
from duals._array.trees import Tree, leaves_like, paths, unflatten
from duals._array.trees.parameters import split_result
from duals._core.tags import Tracer
from duals._core.types import Shape
from duals._core.wrapper import Function
from duals._transforms.check.differences import Array
from duals._transforms.parts import joined, owners, split
from duals._transforms.running.call import BoundCall, derive_attributes
from duals._transforms.running.counts import find_counts
from duals._transforms.running.repeats import precision
from duals._transforms.vectors import entries, entry_name, unflattened
from duals.errors import DualsTypeError, DualsValueError


class Layout:
    """Where the leaves of a container lie in one vector."""

    def __init__(self, name: str, leaves: list[Any], tree: Tree | None) -> None:
        self.leaves, self.tree = [as_float_input(leaf) for leaf in leaves], tree
        if any(isinstance(leaf, Tracer) for leaf in self.leaves):
            raise DualsTypeError(f"check needs plain values, but {name} carries a derivative already.")
        self._names = tuple(zip(paths(tree, name), (leaf.shape for leaf in self.leaves), strict=True))
        self.size = entries(self.leaves)
        self.is_complex = any(leaf.dtype.kind == "c" for leaf in self.leaves)
        if not self.size:
            raise DualsValueError(f"There is nothing to check: {name} has no entries.")

    def label(self, at: int) -> str:
        return entry_name(self._names, at)


class Problem:
    """``f(x, *args)`` on vectors of float64. Both have all the real parts, and then the imaginary ones."""

    def __init__(self, f: Function, x: Any, args: tuple[Any, ...]) -> None:
        self.f, self.args = f, args
        call = BoundCall("check", f, (x, *args), {})
        find_counts(call)
        self.inputs = Layout("x", call.leaves, call.input_tree)
        self.point: Array = np.concatenate(list(map(np.ravel, split(self.inputs.leaves))), dtype=float)
        is_complex = [np.full(leaf.size, leaf.dtype.kind == "c") for leaf in self.inputs.leaves]
        self._complex = np.flatnonzero(np.concatenate(is_complex))  # the entries that have an imaginary part
        if not np.isfinite(self.point).all():
            at = int(np.argmin(np.isfinite(self.point)))
            raise DualsValueError(
                f"check needs a finite point, but {self.input_label(at)} is {self.point[at]}."
            )
        result = f(self._argument(self.point), *args)
        if result is None:
            raise DualsTypeError("check needs a result to differentiate, but f returned None.")
        self.outputs = Layout("f", *split_result(result))
        self.size = self.outputs.size * (1 + self.outputs.is_complex)
        self.eps = precision(*self.inputs.leaves, *self.outputs.leaves)

    def _argument(self, point: Any, widened: bool = False) -> Any:
        """A copy, which `f` may write to."""
        leaves = self.inputs.leaves
        parts = unflattened(point, owners(leaves), float if widened else None)
        return unflatten(self.inputs.tree, joined(parts, leaves), derive_attributes)

    def evaluate(self, point: Any, widened: bool = False) -> Any:
        """With `widened`, `f` gets float64 whatever the dtype of `x`."""
        leaves, _ = split_result(self.f(self._argument(point, widened), *self.args))
        vector = np.concatenate([np.ravel(wrap(as_float_input(leaf))) for leaf in leaves])
        if self.outputs.is_complex:
            return np.concatenate([np.real(vector), np.imag(vector)])
        return vector

    def input_label(self, at: int) -> str:
        if at >= self.inputs.size:
            return self.inputs.label(int(self._complex[at - self.inputs.size])) + ".imag"
        return self.inputs.label(at) + ".real" * (at in self._complex)

    def output_label(self, at: int) -> str:
        part, at = divmod(at, self.outputs.size)
        return self.outputs.label(at) + ((".real", ".imag")[part] if self.outputs.is_complex else "")

    def given(self, against: Any, point: Array, order: int) -> Array:
        """The user's derivative, with one axis for the output and one for each order."""
        if self.inputs.is_complex and (order > 1 or self.outputs.is_complex):
            raise DualsTypeError(
                "With complex inputs, against= must be the first derivative of a real f, as grad gives it. "
                "For any other, pass the real and imaginary parts, and join them inside f."
            )
        derivative = against(self._argument(point), *self.args) if callable(against) else against
        layouts = [self.outputs] + [self.inputs] * order

        def blocks(part: Any, depth: int, shape: Shape, sizes: Shape) -> Any:
            if depth == len(layouts):
                return self._block(part, shape).reshape(sizes)
            layout = layouts[depth]
            pairs = zip(
                leaves_like(layout.tree, part, "The derivative in against="), layout.leaves, strict=True
            )
            return [blocks(item, depth + 1, shape + leaf.shape, (*sizes, leaf.size)) for item, leaf in pairs]

        table: Array = np.block(blocks(derivative, 0, (), ()))
        if self.outputs.is_complex:
            return np.concatenate([table.real, table.imag])
        if self.inputs.is_complex and not np.delete(table.imag, self._complex, 1).any():
            return np.concatenate([table.real, table.imag[:, self._complex]], 1)
        if table.dtype.kind == "c":
            raise DualsTypeError("The derivative in against= is complex, but f and its input are real.")
        return table

    def _block(self, part: Any, shape: Shape) -> Array:
        block = np.asarray(as_float_input(part.toarray() if hasattr(part, "toarray") else part))
        if block.squeeze().shape != tuple(size for size in shape if size != 1):
            raise DualsValueError(
                f"The derivative in against= has the shape {block.shape}, where {shape} is needed: "
                "the shape of f(x), then that of x for each order."
            )
        self.eps = max(self.eps, precision(block))
        return block
