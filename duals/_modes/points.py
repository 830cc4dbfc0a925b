"""An interpreter that follows the batch axes through `f`, to prove that no step mixes their points.

It reads only shapes and couplings, so the proof holds for all values. At a step that it cannot follow it
gives up, which says nothing about `f`.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeGuard

from duals._core.operations import Operation
from duals._core.tags import TABLE, MakeHandle, Tag, Tracer
from duals._core.types import Operands, Params, Shape, Shaped

# From the axes of an operand to those of the result which are the same. All count from the end.
Axes = dict[int, int]


class Unproved(BaseException):
    """Abandons the pass. Not an Exception, so `f` won't catch it."""


class Place(NamedTuple):
    """Of one batch axis in a value: position i on `axis` belongs to point ``i // run % points``."""

    axis: int
    run: int
    points: int


class Placed(Tracer):
    __slots__ = ("places",)

    def __init__(self, tag: "Points", primal: Shaped, places: tuple[Place, ...]) -> None:
        self.tag = tag
        self.primal = primal
        self.places = places


class Points(Tag):
    """Its `degree` is that of the derivative to be taken, since a root takes a step for each order."""

    keeps_loops = True  # so as to give up at once, and not after all the trips

    def __init__(self, make_handle: MakeHandle, batch: Shape, degree: int) -> None:
        super().__init__(make_handle)
        self._batch, self.degree = batch, degree
        self._has_given_up = False

    def owns(self, value: object) -> TypeGuard[Placed]:
        return type(value) is Placed and value.tag is self

    def leaf(self, x: Shaped) -> Placed:
        places = (Place(at - x.ndim, 1, count) for at, count in enumerate(self._batch) if count > 1)
        return Placed(self, x, tuple(places))

    def are_apart(self, outputs: list[Shaped]) -> bool:
        """Whether each point of `outputs` depends on the same point of the leaves alone."""
        return not self._has_given_up and all(
            y.places == self.leaf(y).places for y in filter(self.owns, outputs)
        )

    def _give_up(self, *_: object, **__: object) -> NoReturn:
        self._has_given_up = True
        raise Unproved

    def _step(self, operation: Operation, operands: Operands, params: Params) -> Any:
        rule = _BY_NAME.get(operation.name) or _BY_COUPLING.get(operation.coupling)
        if rule is None or TABLE.get(operation.name) is not operation:  # a user's rule may do anything
            self._give_up()
        y = operation(*self.primals(operands), **params)

        def placed(part: Shaped) -> Placed:
            found = {
                self._moved(x, part.shape, rule(_Case(at, x.shape, part.shape, operands, params)))
                for at, x in enumerate(operands)
                if self.owns(x)
            }
            return Placed(self, part, found.pop()) if len(found) == 1 else self._give_up()

        return tuple(map(placed, y)) if isinstance(y, tuple) else placed(y)

    elementwise = bilinear = general = _step
    control = _give_up

    def linear(self, operation: Operation, operands: Operands, params: Params) -> Any:
        if operation.name not in ("blank", "reshape"):
            return self._step(operation, operands, params)
        x: Any = operands[0]
        y = operation(x.primal, **params)
        if operation.name == "blank":
            return y
        return Placed(self, y, tuple(self._reshaped(place, x.shape, y.shape) for place in x.places))

    def _moved(self, x: Placed, shape: Shape, axes: Axes) -> tuple[Place, ...]:
        for axis, _, _ in x.places:
            if not -len(shape) <= axes.get(axis, 0) < 0 or shape[axes[axis]] != x.shape[axis]:
                self._give_up()
        return tuple(place._replace(axis=axes[place.axis]) for place in x.places)

    def _reshaped(self, place: Place, old: Shape, new: Shape) -> Place:
        run = place.run * math.prod(old[len(old) + place.axis + 1 :])  # in C order, over all the entries
        stride = 1
        for axis in range(-1, -len(new) - 1, -1):
            if run * new[axis] and run % stride == 0 and stride * new[axis] % (run * place.points) == 0:
                return Place(axis, run // stride, place.points)
            stride *= new[axis] or 1
        self._give_up()


class _Case(NamedTuple):
    """The operand number `at`, of this `shape`, in a step whose result has the shape `result`."""

    at: int
    shape: Shape
    result: Shape
    operands: Any
    params: Any

    def same(self, *mixed: int) -> Axes:
        return {axis: axis for axis in range(-len(self.shape), 0) if axis not in mixed}

    def around(self, start: int, stop: int, count: int) -> Axes:
        """Where the result has `count` axes in place of those from `start` to `stop`."""
        before = {axis: axis + stop - start - count for axis in range(-len(self.shape), start)}
        return before | {axis: axis for axis in range(stop, 0)}


def _inverse(axes: Axes) -> Axes:
    return {new: old for old, new in axes.items()}


def _reduced(case: _Case) -> Axes:
    kept = case.same(*case.params.get("axes", (-1,)))
    if case.at or len(case.result) == len(case.shape):
        return {} if case.at else kept
    return dict(zip(kept, range(-len(kept), 0), strict=True))


def _transposed(case: _Case) -> Axes:
    order = case.params["axes"]
    return case.same() | dict(zip(order, range(-len(order), 0), strict=True))


def _sliced(key: Any, shape: Shape) -> Axes:
    """The axes that ``x[key]`` has whole. The key begins with an Ellipsis."""
    axes, old, new = {}, -1, -1
    for item in (*reversed(key[1:]), *[slice(None)] * len(shape)):
        if type(item) is slice and -old <= len(shape) and range(shape[old])[item] == range(shape[old]):
            axes[old] = new
        old, new = old - (item is not None), new - (item is None or type(item) is slice)
    return axes


def _gathered(case: _Case, indices: Any) -> Axes:
    stop = -case.params["trailing"]
    return case.around(stop - len(indices), stop, max(x.ndim for x in indices))


def _scattered(case: _Case) -> Axes:
    return _inverse(_gathered(case._replace(shape=case.result), case.operands[2:]))


_Rule = Callable[[_Case], Axes]
_BY_NAME: dict[str, _Rule] = {
    "copy": _Case.same,
    "broadcast": _Case.same,
    "transpose": _transposed,
    "concatenate": lambda case: case.same(case.params["axis"]),
    "stack": lambda case: case.around(case.params["axis"] + 1, case.params["axis"] + 1, 1),
    "index": lambda case: _sliced(case.params["key"], case.shape),
    "update": lambda case: _inverse(_sliced(case.params["key"], case.result)) if case.at else case.same(),
    "gather": lambda case: _gathered(case, case.operands[1:]),
    "scatter": lambda case: _scattered(case) if case.at else case.same(),
    "diagonal": lambda case: case.around(-2, 0, 1),
    "windows": lambda case: case.around(-1, 0, 2),
}
_BY_COUPLING: dict[str, _Rule] = {
    "entry": _Case.same,
    "choice": _Case.same,
    "reduction": _reduced,
    "axis": lambda case: {} if case.at else case.same(case.params.get("axis", -2)),
    "scan": lambda case: case.same(-1),
    "product": lambda case: case.same(-2 if case.at else -1),
    "convolution": lambda case: case.same(-1),
    "matrices": lambda case: case.same(-2, -1),
    "factor": lambda case: {} if case.at else case.around(-2, 0, len(case.result) - len(case.shape) + 2),
}
