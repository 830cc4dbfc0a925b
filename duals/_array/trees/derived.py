"""Attributes that a record's constructor computes from its fields, as in ``__post_init__``.

A copy with other numbers in its fields must have them computed again, or their part of a slope is lost.
Which they are shows only by running the constructor: on the fields as they are, and on fields moved a little.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from duals._array.handle import as_value, wrap
from duals._array.trees import containers, find_handle, flatten, records, unflatten
from duals._array.trees.settings import is_numeric, is_setting, number_kinds
from duals._core.conventions import quiet
from duals._core.notes import unwitnessed
from duals._core.tags import without_derivatives
from duals._core.wrapper import Function
from duals.errors import DualsValueError

Adapter = Callable[[Function], Function]  # makes a constructor fit for our numbers

_NUDGE = 1e-3
_NOTHING = object()


def _is_a_number(leaf: Any) -> bool:
    return not is_setting(leaf) and is_numeric(leaf)


def _mapped(function: Callable[[Any], Any], x: Any) -> Any:
    leaves, tree = flatten(x, lambda _: False)
    return unflatten(tree, [function(leaf) if _is_a_number(leaf) else leaf for leaf in leaves])


def _copied(leaf: Any) -> Any:
    return leaf.copy() if np.ndim(leaf) and hasattr(leaf, "copy") else leaf


def _nudged(leaf: Any) -> Any:
    return leaf * (1 + _NUDGE) + _NUDGE


def _constructed(x: Any, adapt: Adapter, **changes: Any) -> Any:
    """Another record like `x`. The constructor gets copies, since it may rescale them in place."""
    fields = records.fields(x).items()
    given = {field.keyword: changes.get(name, getattr(x, name)) for name, field in fields if field.keyword}
    make = type(x) if find_handle(given) is None else adapt(type(x))
    return make(**_mapped(_copied, given))


def derive(adapt: Adapter, x: Any, names: tuple[str, ...]) -> None:
    """Give the new record `x` the attributes that follow its fields."""
    model = _constructed(x, adapt)
    for name in names:
        containers.set_attribute(x, name, getattr(model, name))


def following(x: Any, items: dict[str, Any], adapt: Adapter) -> tuple[str, ...]:
    """The names of those `items` of the record `x` that follow its fields. Raises where that is unclear."""
    fields = records.fields(x)
    taken = {name for name, field in fields.items() if field.keyword}
    # A function may be a closure over the original.
    names = [
        name for name, item in items.items() if name not in taken and (callable(item) or not is_setting(item))
    ]
    if not names:
        return ()
    with unwitnessed():
        same, again, *moved = quiet().run(_trials, x, {name: items[name] for name in taken}, adapt)
        found = []
        for name in names:
            new = getattr(same, name, _NOTHING)
            if new is _NOTHING and (same is not None or name in fields):  # it has been set from outside
                continue
            varies = any(_differ(new, getattr(other, name, _NOTHING)) for other in moved)
            if not (difference := _differ(new, items[name])):
                found += [name] * varies
                continue
            is_drawn = name in fields and _differ(new, getattr(again, name))  # as a network's weights are
            if difference == "form" or (varies and not is_drawn):
                break
        else:
            return tuple(found)
    raise DualsValueError(
        f"{type(x).__name__}.{name} may depend on the other fields, but it cannot be made again from them by "
        "the constructor. If it does depend on them, make it a property or a functools.cached_property. If "
        "not, make it a field that the constructor takes."
    )


def _trials(x: Any, given: dict[str, Any], adapt: Adapter) -> list[Any]:
    """`x` made twice more, and then with other numbers. None stands for a constructor that has raised."""

    def trial(**changes: Any) -> Any:
        try:
            return _constructed(x, adapt, **changes)
        except Exception:
            return None

    def has_ints(item: Any) -> bool:
        return any(_is_a_number(leaf) and "int" in number_kinds(leaf) for leaf in flatten(item)[0])

    floats = _mapped(lambda leaf: leaf if has_ints(leaf) else _nudged(leaf), given)
    ints = (trial(**{name: _mapped(_nudged, item)}) for name, item in given.items() if has_ints(item))
    return [trial(), trial(), trial(**floats), *(other for other in ints if other is not None)]


def _differ(a: Any, b: Any) -> str:
    """In their "form", in their "values", or else in nothing."""
    if a is b:
        return ""
    (ours, tree), (theirs, other) = flatten(a), flatten(b)
    if tree != other:
        return "form"
    difference = ""
    for x, y in zip(ours, theirs, strict=True):
        if _is_a_number(x) and _is_a_number(y) and np.shape(x) == np.shape(y):
            x, y = (wrap(without_derivatives(as_value(z))) for z in (x, y))
            if not np.allclose(x, y, rtol=1e-9, atol=0, equal_nan=True):
                difference = "values"
        elif x is not y and not (is_setting(x) and is_setting(y) and np.array_equal(x, y)):
            return "form"
    return difference
