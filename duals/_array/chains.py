"""The steps from a cell to a view, kept few however many views led there."""

from typing import Any

import numpy as np

from duals._core.operations import Linear
from duals._core.types import Shape
from duals._rules.indexing import Key, index
from duals._rules.structure import reshape, transpose

Step = tuple[Any, dict[str, Any]]


def shortened(steps: tuple[Step, ...], shape: Shape) -> tuple[Step, ...]:
    """The same view of an array of `shape`, with neighbours of one kind merged and idle steps left out."""
    x, kept = np.broadcast_to(False, shape), list[tuple[Linear, dict[str, Any], Shape]]()
    for operation, params in steps:
        before, x = x.shape, operation(x, **params)
        if kept and kept[-1][0] is operation and (merged := _merged(*kept[-1], params)):
            params, before = merged, kept.pop()[2]
        is_in_order = operation is transpose and list(params["axes"]) == sorted(params["axes"])
        if not is_in_order and not (operation is reshape and before == x.shape):
            kept.append((operation, params, before))
    # One step must stay, since an array with none is no view.
    return tuple(step[:2] for step in kept) or ((reshape, {"ndim": len(shape), "shape": shape}),)


def _merged(
    operation: Linear, first: dict[str, Any], shape: Shape, second: dict[str, Any]
) -> dict[str, Any] | None:
    if operation is reshape:
        return {"ndim": first["ndim"], "shape": second["shape"]}
    if operation is transpose:
        return {"axes": tuple(first["axes"][axis] for axis in second["axes"])}
    if operation is index and (key := _merged_keys(first["key"], shape, second["key"])):
        return {"key": key}
    return None


def _merged_keys(first: Key, shape: Shape, second: Key) -> Key | None:
    """The key for ``x[first][second]``. Each has an item for every axis."""
    key, sizes, later = [first[0]], iter(shape), list(second[:0:-1])
    for item in first[1:]:
        chosen = None if item is None else range(next(sizes))[item]
        if isinstance(chosen, int):
            key.append(chosen)
            continue
        while (then := later.pop()) is None:
            key.append(None)
        if chosen is not None:
            key.append(_as_item(chosen[then]))
        elif isinstance(unit := range(1)[then], range):
            if not unit:
                return None  # no key makes a new axis that is empty
            key.append(None)
    return (*key, *later)


def _as_item(chosen: int | range) -> int | slice:
    if isinstance(chosen, int):
        return chosen
    if len(chosen) < 2:  # its step is of no account, and might grow without end
        return slice(chosen[0], chosen[0] + 1) if chosen else slice(0, 0)
    return slice(chosen.start, chosen.stop if chosen.stop >= 0 else None, chosen.step)
