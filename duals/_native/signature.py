"""Which parts of a call are inputs to compiled code, and which select a specialisation."""

import enum
import types
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from duals._array.handle import Handle
from duals._array.python_numbers import EXACT_INTS
from duals._array.trees import Tree, containers, flatten, unflatten
from duals._native.misses import CarriesDerivative, Untraceable
from duals.errors import DualsValueError

# Immutable, and equal only to values that behave the same.
SIMPLE = (type(None), bool, int, str, bytes, type(...))
_BY_IDENTITY = (types.ModuleType, np.ufunc, type, enum.Enum)


class Signature(NamedTuple):
    """The leaves of ``(args, kwargs, values)``, where `values` are what `f` reads from its surroundings.

    Calls with one `key` differ only in their inputs, their ints and their objects.
    """

    key: Hashable
    leaves: list[Any]
    tree: Tree | None
    inputs: tuple[int, ...]  # places among the leaves
    opens: frozenset[type]  # the classes of record that are containers here. Other records are objects

    def places(self, test: Callable[[Any], bool]) -> list[int]:
        """Those of the leaves that pass `test` and are no inputs."""
        inputs = set(self.inputs)
        return [at for at, leaf in enumerate(self.leaves) if at not in inputs and test(leaf)]

    def with_values(self, values: Sequence[Any]) -> "Signature":
        args, kwargs, _ = unflatten(self.tree, self.leaves)
        return signature(args, kwargs, self.opens, values) if values else self

    def with_inputs(self, places: Iterable[int]) -> "Signature":
        return self._replace(inputs=tuple(sorted({*self.inputs, *places})))


def is_input(leaf: Any) -> bool:
    if type(leaf) is float:
        return True
    if type(leaf) in (np.ndarray, np.memmap):
        return leaf.dtype.kind in "biufc" and leaf.dtype.isnative
    return issubclass(type(leaf), np.inexact)


def is_count(leaf: Any) -> bool:
    """Whether `leaf` is an int that can be an input."""
    return type(leaf) in (int, np.int64) and -EXACT_INTS < leaf < EXACT_INTS


def is_unique(thing: Any) -> bool:
    """Whether `thing` is like no other object."""
    if type(thing) is types.BuiltinFunctionType:  # a method is made anew each time that it is named
        return thing.__self__ is None or isinstance(thing.__self__, types.ModuleType)
    return type(thing) is object or issubclass(type(thing), _BY_IDENTITY)


def is_value(leaf: Any) -> bool:
    """Whether `leaf` is the same as any equal one of its type."""
    return type(leaf) in SIMPLE or issubclass(type(leaf), np.integer | np.bool_)


def is_object(leaf: Any) -> bool:
    return not (is_input(leaf) or is_value(leaf))


def signature(
    args: tuple[Any, ...], kwargs: dict[str, Any], opens: frozenset[type], values: Sequence[Any] = ()
) -> Signature:
    whole = args, kwargs, tuple(values)
    try:
        leaves, tree = flatten(whole, None, opens)
    except DualsValueError:
        raise Untraceable("it takes a container that contains itself") from None
    key = (tree, key_types(whole, tree), *map(_key, leaves))
    return Signature(key, leaves, tree, tuple(at for at, leaf in enumerate(leaves) if is_input(leaf)), opens)


def key_types(x: Any, tree: Tree | None) -> tuple[type, ...]:
    """What tells ``{1: a}`` from ``{1.0: a}``. Refuses a container that is more than its items."""
    if tree is None:
        return ()
    if has_own_state(x):
        raise Untraceable(f"it takes or returns a {type(x).__name__}, which holds more than its items")
    found = tuple(map(type, tree.keys or ()))
    for item, child in zip(containers.contents(x)[1], tree.children, strict=True):
        if child is not None:
            found += key_types(item, child)
    return found


def has_own_state(x: Any) -> bool:
    kind = type(x)
    if kind in containers.PLAIN or not issubclass(kind, containers.PLAIN) or not containers.base_of(kind):
        return False
    # A variant's entry looks again only at a container with a __dict__, so slots count even while empty.
    return bool(containers.attributes(x)) if kind.__dictoffset__ else containers.can_have_attributes(kind)


def _key(leaf: Any) -> object:
    kind = type(leaf)
    if kind is float or is_count(leaf):
        return kind
    if isinstance(leaf, Handle):
        raise CarriesDerivative
    if is_input(leaf):  # its layout decides whether a reshape is a view
        return kind, leaf.shape, leaf.dtype, leaf.flags.c_contiguous or leaf.strides
    if kind is types.FunctionType:
        return leaf.__code__
    return (kind, leaf) if is_value(leaf) or is_unique(leaf) else kind
