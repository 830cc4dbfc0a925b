"""How one compiled function takes its arguments: what it converts, and which records it opens.

A record begins as an object like any other, whose numbers are constants, since those make the best code. Its
class is opened, so that they are inputs, once it is differentiated or keeps coming with other numbers.
"""

from typing import Any

import numpy as np

from duals._array.boundary import as_float_input
from duals._array.foreign.operands import is_foreign
from duals._array.handle import wrap
from duals._array.trees import Tree, flatten, kinds_in, unflatten
from duals._array.trees.containers import is_record
from duals._array.trees.settings import is_setting, number_kinds
from duals._native.misses import Untraceable
from duals._native.signature import Signature, signature
from duals._transforms.transformed import Transformed
from duals.errors import DualsValueError

_MOST_INPUTS = 500  # of records, beyond which they are data, and best left as constants


class HasLabels(Exception):
    """Only the plain call compares such an input with its array."""


def _taken_apart(x: Any) -> tuple[list[Any], Tree | None]:
    try:
        return flatten(x)
    except DualsValueError:  # it contains itself
        return [], None


def _records(tree: Tree | None) -> frozenset[type]:
    return frozenset(filter(is_record, kinds_in(tree)))


class Arguments:
    def __init__(self, f: Any) -> None:
        argnums = f._options.get("argnums", ()) if isinstance(f, Transformed) else ()
        self._argnums = argnums if isinstance(argnums, tuple | list) else (argnums,)
        self._opens = self._differentiated = self._closed = frozenset[type]()

    def signature(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Signature:
        given = list(args)
        for at in self._argnums:
            if -len(args) <= at < len(args):
                given[at] = self._as_input(args[at])
        return signature(tuple(given), kwargs, self._opens)

    def _as_input(self, x: Any) -> Any:
        """What a transform will turn into floats anyway, such as a list of them, is one input."""
        leaves, tree = _taken_apart(x)
        if any(is_foreign(leaf) and not is_setting(leaf) for leaf in leaves):
            raise HasLabels
        if not leaves:
            return x
        if records := _records(tree):  # whose constructors may look at their lists
            self._differentiated |= records
            self._opens |= records - self._closed
            if complex not in map(type, leaves):
                return x
            return unflatten(
                tree, (np.complex128(leaf) if type(leaf) is complex else leaf for leaf in leaves)
            )
        is_alone = tree is None and len(self._argnums) == 1  # beside others, an int may be a count
        return unflatten(tree, (_converted(leaf, is_alone) for leaf in leaves))

    def open_others(self, call: Signature, known: dict[int, Any]) -> bool:
        """Open the records in `call` that are not the `known` objects. True if there are any."""
        others = [x for at, x in enumerate(call.leaves) if is_record(type(x)) and x is not known.get(at)]
        leaves, tree = _taken_apart(others)
        if sum(len(x) if type(x) in (list, tuple) else 1 for x in leaves) > _MOST_INPUTS:
            return False
        kinds = _records(tree) - self._closed - self._opens
        self._opens |= kinds
        return bool(kinds)

    def require_copies_to_serve(self, told_apart: set[type]) -> None:
        """`f` gets copies of open records, as it does from a transform anyway."""
        if told_apart - self._differentiated:
            raise Untraceable("it could tell a record from its copy")

    def close(self, call: Signature | None) -> bool:
        """After a trace has failed, take records as objects for good. True if there are any."""
        kinds = self._opens if call is None else _records(call.tree)
        kinds = kinds - self._differentiated or kinds
        self._opens, self._closed = self._opens - kinds, self._closed | kinds
        return bool(kinds)


def _converted(leaf: Any, is_alone: bool) -> Any:
    if is_setting(leaf) or is_record(type(leaf)):
        return leaf
    kinds = number_kinds(leaf)
    if "int" in kinds and not (is_alone and len(kinds) == 1):
        return leaf
    return float(leaf) if type(leaf) in (float, int) else wrap(as_float_input(leaf))
