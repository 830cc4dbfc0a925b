"""Attributes that a record's constructor computes, as in ``__post_init__``.

A copy with other numbers in its fields must have them computed again, or their part of a slope is lost.
That is sound only if the constructor, given the fields as they are, makes what the record has.
"""

import functools
import gc
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from duals._array.handle import as_value, wrap
from duals._array.trees import containers, find_handle, flatten, kinds_in, records, unflatten
from duals._array.trees.settings import is_numeric, is_setting, number_kinds
from duals._core.conventions import quiet
from duals._core.notes import unwitnessed
from duals._core.tags import without_derivatives
from duals._core.wrapper import Function
from duals.errors import DualsValueError

Adapter = Callable[[Function], Function]  # makes a constructor fit for our numbers

_UNSET = object()


def _constructed(x: Any, adapt: Adapter, without: str | None = None) -> Any:
    """Another record like `x`. The constructor gets copies, since it may rescale them in place."""
    given = {field.keyword: getattr(x, name) for name, field in records.fields(x).items() if field.keyword}
    given |= {without: None} if without else {}
    make = type(x) if find_handle(given) is None else adapt(type(x))
    leaves, tree = flatten(given)
    return make(**unflatten(tree, map(containers.copied, leaves)))


def derive(adapt: Adapter, x: Any, names: tuple[str, ...]) -> None:
    """Give the new record `x` the attributes that follow its fields."""
    model = _constructed(x, adapt)
    for name in names:
        containers.set_attribute(x, name, getattr(model, name))


def following(x: Any, items: dict[str, Any], adapt: Adapter) -> tuple[str, ...]:
    """The names of those `items` of the record `x` that follow its fields. Raises where that is unclear."""
    fields, found = records.fields(x), []

    @functools.cache
    def model(_number: int, without: str | None = None) -> Any:
        """None if the constructor raises."""
        try:
            with unwitnessed():
                return quiet().run(_constructed, x, adapt, without)
        except Exception:
            return None

    for name, item in items.items():
        # Such a function would go on reading the original, of which `x` may be a copy.
        is_bound = callable(item) and any(
            type(part) is type(x) and getattr(part, name, None) is item for part in _held(item)
        )
        if name in fields and fields[name].is_given:
            may_be_filled = fields[name].is_optional and _holds_data(item)  # by the constructor, for None
            if may_be_filled and _agree(getattr(model(0, fields[name].keyword), name, None), item):
                found.append(name)
            elif is_bound:
                raise _unclear(x, name)
            continue
        new = getattr(model(0), name, _UNSET)
        if new is not _UNSET and _agree(new, item):
            found.append(name)
        elif is_bound or _is_remade(new, item):
            raise _unclear(x, name)
        elif is_setting(item):
            continue
        elif new is _UNSET or (name not in fields and new is getattr(type(x), name, _UNSET)):
            if model(0) is None or not _is_a_constant(x, name, items):
                raise _unclear(x, name)
        else:  # it may differ in each instance, as random weights or a serial number do
            is_own = is_numeric(item) and (name in fields or number_kinds(item) == {"int"})
            if not is_own or _agree(new, getattr(model(1), name, new)):
                raise _unclear(x, name)
    return tuple(found)


def _unclear(x: Any, name: str) -> DualsValueError:
    return DualsValueError(
        f"{type(x).__name__}.{name} may depend on the other fields, but it cannot be made again from them by "
        "the constructor. If it does depend on them, make it a property or a functools.cached_property. If "
        "not, make it a public field that the constructor takes."
    )


def _held(f: Any, depth: int = 4) -> list[Any]:
    """The name of the function `f`, and then all that it holds."""
    if isinstance(f, functools.partial):
        name, inner = [getattr(f.func, "__name__", "")], [f.func, f.args, f.keywords]
    elif inspect.ismethod(f):
        name, inner = [f.__name__], [f.__self__]
    elif inspect.isfunction(f):
        name, inner = (
            [f"{f.__qualname__}:{f.__code__.co_firstlineno}"],
            [f.__defaults__, f.__kwdefaults__, gc.get_referents(*f.__closure__ or ())],
        )
    elif type(f) in containers.PLAIN:
        name, inner = [], containers.contents(f)[1]
    else:
        return [f]
    return name + [part for item in inner if depth for part in _held(item, depth - 1)]


def _holds_data(f: Any) -> bool:
    return callable(f) and is_setting(f) and not all(map(is_setting, _held(f)))


def _is_remade(new: Any, f: Any) -> bool:
    """Whether these are two functions from one place in the code, with data of their own."""
    return new is not f and _holds_data(new) and _holds_data(f) and _held(new)[0] == _held(f)[0]


def _is_a_constant(x: Any, name: str, items: dict[str, Any]) -> bool:
    """For an attribute that the constructor has not set this time. A private one is likely to be a cache."""
    item, keywords = items[name], {field.keyword for field in records.fields(x).values()}
    is_private = name.startswith("_") and not name.endswith("__")
    takes_more = not inspect.signature(type(x)).parameters.keys() <= keywords  # such as an InitVar
    is_alias = isinstance(item, np.ndarray) and sum(other is item for other in items.values()) > 1
    if is_private or takes_more or is_alias:
        return False
    return not any(map(containers.is_record, kinds_in(flatten(item)[1])))  # which may be its parent


def _agree(a: Any, b: Any) -> bool:
    if a is b:
        return True
    (ours, tree), (theirs, other) = flatten(a), flatten(b)
    return tree == other and all(map(_are_close, ours, theirs))


def _are_close(a: Any, b: Any) -> bool:
    """But for rounding, which compiled code does in its own way."""
    if _is_remade(a, b):
        return _agree(*([part for part in _held(f) if is_setting(part) or is_numeric(part)] for f in (a, b)))
    if is_setting(a) or is_setting(b) or not is_numeric(a) or not is_numeric(b):
        return a is b or (is_setting(a) and is_setting(b) and bool(np.array_equal(a, b)))
    with unwitnessed():
        a, b = (wrap(without_derivatives(as_value(x))) for x in (a, b))
    return bool(a.shape == b.shape and np.allclose(a, b, rtol=1e-9, atol=0, equal_nan=True))
