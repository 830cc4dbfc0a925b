"""Leading axes that index independent points, and the probe that holds `f` to that.

One direction moves every point at once. That gives each point's own derivative only if no point's
result depends on another point, so a probe in two steps makes sure.

The screen sends one random vector through the derivative a few times, scaled at each point by a
power of two. Such a scale does not round, so the responses of independent points agree to the last
bit once it is divided out, however they are scaled or cancel. Any two points differ in some scale.

Responses can also differ through NaN, overflow, or a library that rounds each column its own way.
So the verdict comes from a longer test, which holds half of the points still and sees if they respond.

Compiled code would repeat the probe in every call. So a trace first tries to prove the same from the steps.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from duals._array.handle import unwrap, wrap
from duals._array.tracked import make_handle
from duals._core.conventions import quiet
from duals._core.notes import unwitnessed
from duals._core.tags import expect, peek, running_trace
from duals._core.types import Shape, Value
from duals._modes.points import Points, Unproved
from duals._rules.constant import detach
from duals._rules.structure import reshaped
from duals._transforms.passes import BUDGET, push
from duals._transforms.running.attempts import Restart
from duals._transforms.running.call import BoundCall, Flat, Leaves
from duals._transforms.running.counts import find_counts
from duals._transforms.vectors import entries
from duals._tricks.callers import raise_if_signalled
from duals.errors import DualsValueError

# A derivative, applied to leaves whose first axis has this many directions.
Response = Callable[[Leaves, int], Leaves]

_ROUNDING = 64  # in eps: a leak this small beside a point's own response is a step that cancels


class BatchCall(BoundCall):
    """A call whose inputs and outputs all begin with the axes `batch`."""

    def __init__(self, ndim: int, name: str, *call: Any) -> None:
        super().__init__(name, *call)
        find_counts(self)  # which need no batch axes
        shapes = [x.shape for x in self.inputs]
        self.batch: Shape = shapes[0][:ndim] if shapes else ()
        if len(self.batch) < ndim or any(shape[:ndim] != self.batch for shape in shapes):
            raise DualsValueError(
                f"With batch_ndim={ndim}, all that {name} differentiates must begin with the same {ndim} "
                f"batch axes, but it has the shapes {shapes}. Leave a shared parameter out of argnums, or "
                "give each point its own with np.broadcast_to."
            )

    def __call__(self, inputs: Leaves) -> tuple[Leaves, Leaves]:
        outputs, extras = super().__call__(inputs)
        for y in outputs:
            if y.shape[: len(self.batch)] != self.batch:
                raise DualsValueError(
                    f"With batch_ndim={len(self.batch)}, each result of f must begin with the batch shape "
                    f"{self.batch}, but one has the shape {y.shape}. Keep the batch axes first, as "
                    "np.stack(parts, axis=-1) does, and do not sum over them."
                )
        return outputs, extras

    def _as_scalar(self, outputs: Leaves, result: Any) -> Value:
        ndim, tree = len(self.batch), self.output_tree
        if tree is None and outputs[0].shape == self.batch + (1,) * (outputs[0].ndim - ndim):
            return reshaped(outputs[0], self.batch)
        got = f"a {tree.kind.__name__}" if tree else f"shape {outputs[0].shape}"
        raise DualsValueError(
            f"With batch_ndim={ndim}, {self.name} needs one number for each point, in the shape "
            f"{self.batch}, but f returned {got}. Sum over each point's own axes alone, or use "
            "duals.jacobian, or has_aux=True for (result, aux)."
        )


def is_proved(function: Flat, inputs: Leaves, batch: Shape, order: int = 1) -> bool:
    """Whether a trace is running, and no step of `function` could mix the points, up to this `order`."""
    if not running_trace():
        return False
    try:
        with unwitnessed(), Points(make_handle, batch, order) as tag:
            return tag.are_apart(function(list(map(tag.leaf, inputs)))[0])
    except (Unproved, Restart):
        pass
    except Exception as error:  # the probe raises it again, if it matters
        raise_if_signalled(error)
    return False


def pushing(function: Flat, inputs: Leaves) -> Response:
    return lambda seeds, count: push(function, inputs, seeds, (count,))[2]


def refuse_mixing_to_second_order(function: Flat, inputs: Leaves, batch: Shape) -> None:
    """At a minimum, such as a body at rest, the first derivative hides what the second would show."""
    if is_proved(function, inputs, batch, order=2):
        return
    random = np.random.default_rng(1)
    tangents = [random.uniform(0.5, 1.5, x.shape).astype(x.dtype) for x in inputs]

    def with_slope(inputs: Leaves) -> tuple[Leaves, Leaves]:
        outputs, _, slopes = push(function, inputs, tangents)
        return outputs + slopes, []

    refuse_mixing(pushing(with_slope, inputs), inputs, batch)


def refuse_mixing(respond: Response, models: Leaves, batch: Shape) -> None:
    """Raise unless `respond`, which takes leaves like `models`, keeps the points apart."""
    if math.prod(batch) > 1 and any(x.size for x in models) and _is_suspect(respond, models, batch):
        _hold_still(respond, models, batch)


def _is_suspect(respond: Response, models: Leaves, batch: Shape) -> bool:
    scales = _scales(batch, min(np.finfo(x.dtype).maxexp for x in models) // 4)
    suspect = False
    for response in _responses(respond, models, scales, np.random.default_rng(0), 1):
        suspect = suspect | quiet().run(_disagrees, response, scales)
    return expect(unwrap(suspect), False)


def _disagrees(response: Any, scales: Any) -> Any:
    first, *others = (response[at] * _padded(1 / scale, response.ndim - 1) for at, scale in enumerate(scales))
    return np.any(sum(abs(other - first) for other in others) != 0)


@functools.lru_cache(maxsize=4)
def _scales(batch: Shape, reach: int) -> Any:
    """A row of ones, then a row for each digit of a point's number, whose numerals are ±2ᵏ."""
    random, powers = np.random.default_rng(0), np.exp2(np.arange(-reach, reach))
    rows, rest = [np.ones(batch)], np.arange(math.prod(batch)).reshape(batch)
    while rest.any():
        rest, digit = np.divmod(rest, 2 * powers.size)
        rows.append(random.permutation(np.concatenate([powers, -powers]))[digit])
    return np.array(rows)


def _hold_still(respond: Response, models: Leaves, batch: Shape) -> None:
    """For any two points, some direction moves the first and not the second. One more moves none."""
    random, numbers = np.random.default_rng(0), np.arange(math.prod(batch)).reshape(batch)
    bits = [numbers >> bit & 1 == 1 for bit in range((numbers.size - 1).bit_length())]
    moving = np.array([*bits, *(~bit for bit in bits)])
    step = max(1, BUDGET // entries(models))
    controls = _responses(respond, models, np.zeros((1, *batch)), random, 1)
    sizes = [(0.0, 0.0)] * len(controls)
    for start in range(0, len(moving), step):
        masks = moving[start : start + step]
        responses = _responses(respond, models, masks, random, len(masks))
        sizes = [quiet().run(_tallied, *size, y, masks) for size, y in zip(sizes, responses, strict=True)]
    for (own, leak), control in zip(sizes, controls, strict=True):
        mixed = quiet().run(_exceeds, leak, own, control[0])
        if np.any(mixed):
            point = np.argwhere(peek(unwrap(mixed)))[0]
            raise DualsValueError(
                f"batch_ndim={len(batch)} needs independent points, but f mixes them, at the point "
                f"{point[: len(batch)].tolist()} for one. Look for a sum, mean, max, roll or product across "
                "the batch axes. If the mixing is meant, leave out batch_ndim or use duals.sparse_jacobian; "
                "if the shared value is meant as a constant, pass it through duals.stop_gradient."
            )


def _tallied(own: Any, leak: Any, response: Any, masks: Any) -> tuple[Any, Any]:
    size, moves = abs(response), _padded(masks, response.ndim)
    return own + np.where(moves, size, 0).sum(0), leak + np.where(moves, 0, size).sum(0)


def _exceeds(leak: Any, own: Any, control: Any) -> Any:
    """A NaN is a leak too, unless it comes when nothing moves at all, as it can from a solve."""
    allowed = _ROUNDING * np.finfo(control.dtype).eps * np.where(np.isfinite(own), own, 0)
    return ~(leak <= allowed) & ~np.isnan(control)


def _responses(respond: Response, models: Leaves, scales: Any, random: Any, vectors: int) -> list[Any]:
    """To `vectors` random vectors times `scales`, as arrays that carry no derivative."""
    seeds = []
    for x in models:
        vector = random.uniform(0.5, 1.5, (vectors, *(1,) * (scales.ndim - 1), *x.shape[scales.ndim - 1 :]))
        vector = (vector * (1 + 0.7j) if x.dtype.kind == "c" else vector).astype(x.dtype)
        seeds.append(vector * _padded(scales, vector.ndim).astype(x.dtype))
    return [wrap(detach(y)) for y in respond(seeds, len(scales))]


def _padded(x: Any, ndim: int) -> Any:
    return x.reshape(x.shape + (1,) * (ndim - x.ndim))
