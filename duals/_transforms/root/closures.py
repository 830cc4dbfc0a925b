"""The arrays and numbers that a function closes over, taken out so that others can be put in."""

import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from duals._array.handle import Handle, as_value
from duals._array.trees import find_handle, flatten, unflatten
from duals._array.trees.containers import is_container
from duals._core.types import Value
from duals._core.wrapper import Wrapper
from duals.errors import DualsValueError

Builder = Callable[[Iterator[Any]], Any]


def lifted(thing: Any, values: list[Value], deep: bool, within: tuple[Any, ...] = ()) -> Builder:
    """Append the values in `thing` to `values`, and return what builds a copy of it from others.

    This looks into containers, and if `deep`, into closures, defaults, partials and transforms. A copy
    keeps what each variable holds now, even if a loop goes on to rebind it.
    """
    if isinstance(thing, Handle) or (type(thing) is np.ndarray and _is_numeric(thing)):
        values.append(as_value(thing))
        return next
    if any(thing is outer for outer in within):
        return lambda _: thing

    def inner(part: Any) -> Builder:
        return lifted(part, values, deep, (*within, thing))

    if is_container(type(thing)):
        try:
            leaves, tree = flatten(thing, None)
        except DualsValueError:  # it contains itself
            return lambda _: thing
        builders = list(map(inner, leaves))
        return lambda new: unflatten(tree, [build(new) for build in builders])
    if deep and type(thing) is functools.partial:
        function, args, keywords = map(inner, (thing.func, thing.args, thing.keywords))
        return lambda new: functools.partial(function(new), *args(new), **keywords(new))
    if deep and issubclass(type(thing), Wrapper):
        function = inner(thing._inner)
        return lambda new: thing._around(function(new))
    if deep and type(thing) is types.FunctionType:
        cells = [_lifted_cell(cell, inner) for cell in thing.__closure__ or ()]
        defaults, keywords = inner(thing.__defaults__), inner(thing.__kwdefaults__)

        def build(new: Iterator[Any]) -> Any:
            closure = tuple(cell(new) for cell in cells)
            copy = types.FunctionType(
                thing.__code__, thing.__globals__, thing.__name__, defaults(new), closure
            )
            copy.__kwdefaults__ = keywords(new)
            return copy

        return build
    return lambda _: thing


def _is_numeric(array: np.ndarray[Any, Any]) -> bool:
    return array.dtype.kind in "biufc" or find_handle(array) is not None


def _lifted_cell(cell: types.CellType, lift: Callable[[Any], Builder]) -> Builder:
    try:
        contents = cell.cell_contents
    except ValueError:  # a variable that has no value yet
        return lambda _: cell
    build = lift(contents)
    return lambda new: types.CellType(build(new))
