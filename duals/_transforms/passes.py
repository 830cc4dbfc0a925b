"""One forward pass, and one recorded pass with its sweeps. Every transform is built from these."""

import itertools
import math

import numpy as np

from duals._array.tracked import make_handle
from duals._core.conventions import POLE, doubt_if, sealed
from duals._core.notes import doubt, innermost
from duals._core.tags import expect_large_passes, is_hollow, is_staged, peek, without_derivatives
from duals._core.types import Shape
from duals._modes.forward import Forward, ForwardTracer, TooManyDirections
from duals._modes.tape import Sweep, Tape, widest
from duals._rules.arithmetic import has_nan
from duals._rules.structure import conjugated
from duals._transforms.running.attempts import Restart
from duals._transforms.running.call import BoundCall, Flat, Leaves
from duals._tricks.allocator import LARGE

# The most entries in any one tangent or cotangent, over all its directions: 10 MB of float64.
BUDGET = 1_250_000
# Nested passes cost 2ⁿ, but have less overhead than a series up to this order.
MOST_NESTED = 3


def push(
    function: Flat, inputs: Leaves, tangents: Leaves, directions: Shape = (), may_shrink: bool = False
) -> tuple[Leaves, Leaves, Leaves]:
    """The outputs, the extras, and the outputs' tangents.

    If the pass `may_shrink`, a tangent over budget restarts the caller with a lower `count` of directions.
    """
    if type(function) is BoundCall and function.begun:
        tag = function.begun.tag
    else:
        tag = Forward(make_handle, directions, BUDGET // directions[0] if may_shrink else math.inf)
    try:
        with tag:
            outputs, extras = function(list(map(ForwardTracer, itertools.repeat(tag), inputs, tangents)))
    except TooManyDirections:
        if not tag.excess:
            raise  # it is for an outer pass
    if tag.excess:  # also when f has swallowed the signal
        raise Restart(count=max(1, min(BUDGET // tag.excess, (directions[0] + 1) // 2)))
    changes = list(map(tag.tangent, outputs))
    _note_nan("forward", changes, outputs, tangents)
    return tag.primals(outputs), tag.primals(extras), changes


def _note_nan(mode: str, results: Leaves, outputs: Leaves, seeds: Leaves) -> None:
    """Infinite slopes may have cancelled, which the other mode need not form."""
    for x in results:
        if is_hollow(x):  # `jit` looks at its first results instead
            x = without_derivatives(x)
            doubt_if(x != x if is_staged(x) else False, POLE)
            continue
        x = peek(x)
        if sealed().run(has_nan, x) if x.ndim else x != x:
            for error in (notes.withheld for notes in innermost() if notes.withheld):
                raise error()
            if all(np.isfinite(peek(x)).all() for x in (*outputs, *seeds)):
                doubt(POLE)
                for notes in innermost():
                    notes.nan_mode = notes.nan_mode or mode
            return


def pushed(function: Flat, tangents: Leaves) -> Flat:
    """The derivative of `function` along `tangents`."""

    def derivative(inputs: Leaves) -> tuple[Leaves, Leaves]:
        _, extras, changes = push(function, inputs, tangents)
        return changes, extras

    return derivative


class TapedCall:
    """A call of `function`, taped so that cotangents can be pulled back through it."""

    has_pulled_fresh = False  # whether nothing else refers to the results of the last pull

    def __init__(self, function: Flat, inputs: Leaves) -> None:
        begun = function.begun if type(function) is BoundCall else None
        with begun.tag if begun else Tape(make_handle) as tape:
            leaves = [begun.leaf] if begun else [tape.leaf(x) for x in inputs]
            outputs, extras = function(list(leaves))
        self.outputs, self.extras = tape.primals(outputs), tape.primals(extras)
        self.largest, self._entries = tape.largest, tape.entries
        self._starts = [leaf.node for leaf in leaves]
        self._ends = [y.node if tape.owns(y) else None for y in outputs]

    def most_directions(self, wanted: int, budget: int) -> int:
        """How many of `wanted` directions a sweep can carry with `budget` entries in all its cotangents."""
        if wanted * self._entries <= budget:
            return wanted
        width = widest(end for end in self._ends if end is not None)
        return max(1, min(wanted, budget // max(width, 1)))

    def pull(self, cotangents: Leaves, directions: Shape = (), last: bool = False) -> Leaves:
        """The inputs' cotangents. The `last` pull frees the tape as it goes."""
        if self.largest * math.prod(directions) > LARGE:
            expect_large_passes()
        seeds = [(end, seed) for end, seed in zip(self._ends, cotangents, strict=True) if end is not None]
        sweep = Sweep(directions, consume=last)
        found = sweep.run(seeds)
        self.has_pulled_fresh = sweep.owned.issuperset(self._starts)
        results = [
            found[start] if start in found else np.zeros(directions + start.shape, start.dtype)
            for start in self._starts
        ]
        _note_nan("reverse", results, self.outputs, cotangents)
        return results

    def gradients(self, seeds: Leaves, directions: Shape = (), last: bool = False) -> Leaves:
        """Those of Re Σ seed·output. A cotangent c stands for t -> Re(c t), which grows fastest along c̄."""
        return list(map(conjugated, self.pull(seeds, directions, last)))

    def rows(self, seeds: Leaves, directions: Shape = (), last: bool = False) -> Leaves:
        """`gradients`, but complex if the outputs are: the seed c gives Re(c J), so -i gives Im J."""
        if all(y.dtype.kind != "c" for y in self.outputs):
            return self.gradients(seeds, directions, last)
        parts = self.pull(seeds, directions), self.pull([seed * -1j for seed in seeds], directions)
        return [real + 1j * imag for real, imag in zip(*parts, strict=True)]
