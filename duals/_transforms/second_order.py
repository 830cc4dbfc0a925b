"""Hessians, as the columns of a Jacobian's own Jacobian. The same passes give the value and the Jacobian."""

import functools
import itertools
from typing import TYPE_CHECKING, Any, NamedTuple

from duals._array.boundary import refuse_if_too_large
from duals._array.trees import unflatten
from duals._core.types import Mode, Shape
from duals._transforms import batches, dense
from duals._transforms.running.attempts import attempted
from duals._transforms.running.call import BoundCall, Flat, Leaves
from duals._transforms.vectors import entries
from duals._transforms.workers import Workers, portable

if TYPE_CHECKING:
    from concurrent.futures import Executor


class SecondOrder(NamedTuple):
    """Its `slopes` are by output and then by input, and each has a row of `curvatures`."""

    call: BoundCall
    outputs: Leaves
    extras: Leaves
    slopes: Leaves
    curvatures: list[Leaves]

    def jacobian(self) -> Any:
        return unflatten(self.call.output_tree, map(self.call.like_inputs, self._by_output(self.slopes)))

    def hessian(self) -> Any:
        call = self.call
        rows = self._by_output(list(map(call.like_inputs, self.curvatures)))
        return unflatten(call.output_tree, [unflatten(call.input_tree, row) for row in rows])

    def _by_output(self, items: list[Any]) -> list[list[Any]]:
        count = len(self.call.inputs)
        return [items[at * count : (at + 1) * count] for at in range(len(self.outputs))]


def second_order(
    call: BoundCall, batch: Shape, mode: Mode, chunk: int | None, executor: "Executor | None", progress: bool
) -> SecondOrder:
    def attempt() -> dense.Jacobian:
        call.require_real()
        inputs, workers = call.inputs, None
        size = entries(inputs, batch)
        refuse_if_too_large(entries(inputs), size)  # even for a scalar, and so before `f` runs
        how = mode, chunk, dense.Job(batch, has_iterator=call.has_iterator), size
        if executor is not None:
            elsewhere = functools.partial(_slopes, portable(call), *how)
            workers = Workers.usable(executor, elsewhere, inputs)
        if batch:
            batches.refuse_mixing_to_second_order(call, inputs, batch)
        slopes = functools.partial(_slopes, call, *how)
        return dense.by_columns(slopes, inputs, chunk, dense.Job(batch, workers=workers, progress=progress))

    slopes, extras, curvatures, _ = attempted(call, attempt, order=2)
    count = len(call.values)
    return SecondOrder(call, extras[:count], extras[count:], slopes, curvatures)


def _slopes(
    function: Flat, mode: Mode, chunk: int | None, job: dense.Job, size: int, inputs: Leaves
) -> tuple[Leaves, Leaves]:
    """The blocks of the Jacobian. The outputs pass through in front of the extras."""

    def checked(inputs: Leaves) -> tuple[Leaves, Leaves]:
        outputs, extras = function(inputs)
        refuse_if_too_large(entries(outputs) * size, size)
        return outputs, extras

    outputs, extras, blocks, _ = dense.jacobian(checked, inputs, mode, chunk, True, job)
    return list(itertools.chain.from_iterable(blocks)), outputs + extras
