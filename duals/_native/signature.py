"""Which parts of a call are inputs to compiled code, and which select a specialisation."""

import enum
import hashlib
import io
import pickle
import types
from typing import Any, NamedTuple

import numpy as np

from duals._array.handle import Handle
from duals._native.trace import Untraceable
from duals._transforms.trees import Tree, flatten

# Immutable, and equal only to values that behave the same.
SIMPLE = (type(None), bool, int, str, bytes, type(...))
_BY_IDENTITY = (types.FunctionType, types.BuiltinFunctionType, types.ModuleType, np.ufunc, type, enum.Enum)


class CarriesDerivative(Exception):
    """An argument is one of our numbers, so an outer transform needs to see each step."""


class Signature(NamedTuple):
    key: Any
    leaves: list[Any]
    tree: Tree | None
    inputs: list[Any]


def is_input(leaf: Any) -> bool:
    if type(leaf) is float:
        return True
    if type(leaf) in (np.ndarray, np.memmap):
        return leaf.dtype.kind in "biufc" and leaf.dtype.isnative
    return isinstance(leaf, np.inexact) and not isinstance(leaf, Handle)


def signature(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Signature:
    leaves, tree = flatten((args, kwargs), None)
    key, inputs = [tree], []
    for leaf in leaves:
        if is_input(leaf):
            inputs.append(leaf)
            # The layout decides whether a reshape is a view.
            layout = (
                None
                if type(leaf) is float
                else (leaf.shape, leaf.dtype, leaf.flags.c_contiguous or leaf.strides)
            )
            key.append((type(leaf), layout))  # type: ignore[arg-type]
        else:
            key.append(_fixed(leaf))
    return Signature(tuple(key), leaves, tree, inputs)


def _fixed(leaf: Any) -> Any:
    if isinstance(leaf, Handle):
        raise CarriesDerivative
    if type(leaf) in SIMPLE or isinstance(leaf, (*_BY_IDENTITY, np.integer, np.bool_)):
        return type(leaf), leaf
    # Any other object may have been changed since the last call, so its whole state is the key.
    state = _State()
    try:
        state.dump(leaf)
    except CarriesDerivative:
        raise
    except Exception as error:
        raise Untraceable(f"it cannot tell when an argument of type {type(leaf).__name__} changes") from error
    return type(leaf), hashlib.blake2b(state.stream.getbuffer()).digest(), tuple(state.functions)


class _State(pickle.Pickler):
    def __init__(self) -> None:
        self.stream = io.BytesIO()
        self.functions: list[Any] = []
        super().__init__(self.stream)

    def persistent_id(self, thing: Any) -> int | None:
        if isinstance(thing, Handle):
            raise CarriesDerivative
        if not isinstance(thing, _BY_IDENTITY):
            return None
        self.functions.append(thing)
        return len(self.functions)
