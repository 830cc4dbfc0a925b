"""`vmap`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from duals._array.trees import flatten
from duals._array.trees.containers import contents, is_container, with_items
from duals._control import recording
from duals._control.recording import Recorder, staged_or_stepwise
from duals._control.structure import (
    Rows,
    Structure,
    as_operand,
    is_never_one,
    is_numeric,
    is_one_sequence,
    rows_at,
)
from duals._core.conventions import quiet
from duals._core.types import Value
from duals._core.wrapper import Function
from duals._loops.lanes import Lanes, moved
from duals._loops.loop import ZERO, Values
from duals._loops.maps import mapped
from duals._rules.indexing import index
from duals._rules.structure import along, is_any
from duals._transforms.transformed import Transformed, is_integer
from duals.errors import DualsTypeError, DualsValueError

if TYPE_CHECKING:
    from duals._transforms.signatures import Mapped


def _parts(axes: Any, x: Any, name: str) -> Iterator[tuple[Any, Any]]:
    """Each int or None in `axes`, and the part of `x` that it is for."""
    if axes is None or is_integer(axes):
        yield axes, x
        return
    for own, item in _paired(axes, x, name):
        yield from _parts(own, item, name)


def _paired(axes: Any, x: Any, name: str) -> Iterator[tuple[Any, Any]]:
    keys, own = contents(axes)
    found, items = contents(x) if is_container(type(x)) else ((), [])
    if not is_container(type(x)) or len(own) != len(items) or (keys and set(keys)) != (found and set(found)):
        got = (
            f"{len(items)} items" if found is None else f"the keys {list(found)}" if found else "no container"
        )
        raise DualsValueError(f"{name} has {axes!r} in a place where the call has {got}.")
    return zip([own[keys.index(key)] for key in found] if keys and found else own, items, strict=True)


def _with_parts(axes: Any, x: Any, parts: Iterator[Any]) -> Any:
    if axes is None or is_integer(axes):
        return next(parts)
    return with_items(x, [_with_parts(own, item, parts) for own, item in _paired(axes, x, "")])


def _axis(axis: int, ndim: int, name: str) -> int:
    if not -ndim <= axis < ndim:
        advice = " Pass an argument that all calls share by position, with None." if name == "in_axes" else ""
        raise DualsValueError(f"{name} names axis {axis} of an array that has {ndim} axes.{advice}")
    return axis % ndim


class _Arguments:
    """Those of one call. The mapped arrays are `sequences`, with the mapped axis first."""

    def __init__(self, in_axes: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._given = args, kwargs
        self._axes = (in_axes if isinstance(in_axes, tuple | list) else (in_axes,) * len(args), 0)
        self._parts: list[tuple[Structure | None, Any]] = []
        self.sequences: list[Value] = []
        for axis, part in _parts(self._axes, self._given, "in_axes"):
            structure, items = (None, []) if axis is None else Structure.of(part, is_one_sequence, "")
            values = list(map(as_operand, items))
            self._parts.append((structure, len(values) if structure else part))
            self.sequences += [moved(x, _axis(axis, x.ndim, "in_axes"), 0) for x in values]
        lengths = [x.shape[0] for x in self.sequences]
        if len(set(lengths)) != 1:
            got = f"they have the lengths {lengths}" if lengths else "there is none"
            raise DualsValueError(f"vmap needs mapped arrays of one length along their axes, but {got}.")
        self.count: int = lengths[0]
        self.shared = [part for structure, part in self._parts if structure is None]

    def call(self, f: Function, rows: Values) -> Any:
        given = iter(rows)
        parts = (x if own is None else own.filled([next(given) for _ in range(x)]) for own, x in self._parts)
        args, kwargs = _with_parts(self._axes, self._given, parts)
        return f(*args, **kwargs)


def _placed(out_axes: Any, structure: Structure, results: Values) -> Any:
    """With the mapped axis of each result where it is wanted."""
    numbered = structure.filled([np.intp(at) for at in range(len(results))])
    results = list(results)
    for axis, part in _parts(out_axes, numbered, "out_axes"):
        for at in filter(is_numeric, flatten(part, is_never_one)[0]):
            y = results[at]
            results[at] = _shared(y) if axis is None else moved(y, 0, _axis(axis, y.ndim, "out_axes"))
    return structure.result(results)


def _shared(y: Value) -> Value:
    if not y.shape[0]:
        raise DualsValueError("out_axes has None for a result, but there is no call to give one.")
    first = index(y, key=along(-y.ndim, 0))
    if is_any((y != first) & ((y == y) | (first == first))):
        raise DualsValueError("out_axes has None for a result that differs between the calls.")
    return first


def _check_axes(axes: Any, name: str) -> None:
    if not all(axis is None or is_integer(axis) for axis in flatten(axes, is_never_one)[0]):
        raise DualsTypeError(f"{name} must be an int, None, or a container of them, not {axes!r}.")


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Mapped:
    """`f` for each row of its arguments, with the results stacked. It runs as operations on whole arrays.

    `f` may use `if`, `scan`, `while_loop` and transforms.

    Parameters
    ----------
    in_axes
        The axis to map, or None for an argument that all calls share. A tuple has an item for each argument,
        which may be a container like that argument. Keyword arguments are mapped along axis 0.
    out_axes
        Likewise, where the mapped axis goes in the results.

    Examples
    --------
    >>> def bent(x, power):
    ...     return x**power if x > 0 else -x
    >>> duals.vmap(duals.grad(bent), in_axes=(0, None))([-1.0, 2.0, 3.0], 2)
    array([-1.,  4.,  6.])
    """
    _check_axes(in_axes, "in_axes")
    _check_axes(out_axes, "out_axes")
    if is_container(type(in_axes)) and not isinstance(in_axes, tuple | list):
        raise DualsTypeError(f"in_axes needs an item for each argument. For just one, write ({in_axes!r},).")

    def run(*args: Any, **kwargs: Any) -> Any:
        given = _Arguments(in_axes, args, kwargs)
        sequences, count = given.sequences, given.count

        def stepwise() -> tuple[Rows, Values]:
            outputs = Rows("result")
            for at in range(count):
                outputs.add(given.call(f, rows_at(sequences, at)))
            return outputs, outputs.stacked()

        def staged(recorder: Recorder) -> tuple[Rows, Values]:
            outputs, rows = Rows("result"), list(map(recording.one_row, sequences))
            recorded, _ = recorder.record(f, lambda f, *rows: outputs.items_in(given.call(f, rows)), (), rows)
            if not count:
                return outputs, [np.zeros((0, *y.shape), y.dtype) for y in recorded.routine.outputs]
            with recorder.running():
                values = [ZERO, *map(Lanes, sequences), *recorded.captured]
                return outputs, quiet().run(mapped, recorded.routine, values, count)

        roots, is_worth_it = [f, *given.shared], count > recording.FEW_TRIPS
        outputs, results = staged_or_stepwise(roots, count, is_worth_it, staged, stepwise, at_once=True)
        return _placed(out_axes, outputs.structure, results)

    return Transformed(vmap, f, run, in_axes=in_axes, out_axes=out_axes)  # type: ignore[return-value]
