"""The state that `f` may update in place, saved so that a run which nobody asked for can be undone."""

import gc
from typing import Any

import numpy as np

from duals._array.foreign.homes import is_packaged
from duals._array.trees.containers import set_attribute, stored
from duals._transforms.running.call import BoundCall
from duals._transforms.running.lessons import function_in, words

_MOST_BYTES = 1 << 24
_MOST_ITEMS = 100  # of one list
_DEPTH = 3
_NUMBERS = (float, int, complex, np.float64)


class Saved:
    """Arrays and numbers near `self`, the other arguments and the variables of `f`.

    Only attributes and keys that its code names count, since other threads may be writing to the rest.
    Of a package's object all count, since it is the package's code that names them.
    """

    def __init__(self, call: BoundCall) -> None:
        self._arrays: list[tuple[Any, Any]] = []
        self._slots: list[tuple[dict[Any, Any], Any, Any]] = []
        self._wholes: list[tuple[Any, dict[str, Any]]] = []
        self._seen: set[int] = set()
        self._room = _MOST_BYTES
        function, owner = function_in(call.original)
        self._words = words(function, owner)
        given = [x for at, x in (*enumerate(call.args), *call.kwargs.items()) if at not in call.places]
        if function is not None:
            given += gc.get_referents(*(function.__closure__ or ()))
            given += map(function.__globals__.get, function.__code__.co_names)
        for x in (owner, *given):
            self._save(x, _DEPTH)

    def _save(self, x: Any, depth: int) -> None:
        kind = type(x)
        if not depth or id(x) in self._seen or kind in _NUMBERS:
            return
        self._seen.add(id(x))
        if kind is np.ndarray:
            if x.dtype.kind in "biufc" and x.flags.writeable and x.nbytes <= self._room:
                self._room -= x.nbytes
                self._arrays.append((x, x.copy()))
        elif kind is list or kind is tuple:
            for item in x[:_MOST_ITEMS]:
                self._save(item, depth - 1)
        elif is_packaged(str(kind.__module__)) and not issubclass(kind, type | np.ndarray | dict):
            self._wholes.append((x, before := dict(stored(x))))
            for item in before.values():
                self._save(item, depth - 1)
        elif not callable(x) or depth == _DEPTH:
            entries = x if kind is dict else _attributes(x)
            for key in self._words & entries.keys():
                item = entries.get(key)
                if type(item) in _NUMBERS or type(item) is np.ndarray:
                    self._slots.append((entries, key, item))
                self._save(item, depth - 1)

    def restore(self) -> None:
        for array, before in self._arrays:
            if array.shape == before.shape and array.flags.writeable and not np.array_equal(array, before):
                array[...] = before
        for entries, key, before in self._slots:
            if entries.get(key, before) is not before:
                entries[key] = before
        for x, whole in self._wholes:
            now = stored(x)
            for key in now.keys() - whole.keys():
                _attributes(x).pop(key, None)
            for key in (key for key, before in whole.items() if now.get(key, x) is not before):
                set_attribute(x, key, whole[key])


def _attributes(x: Any) -> dict[str, Any]:
    kind = type(x)
    is_ours = kind.__module__.partition(".")[0] in ("duals", "builtins")  # modules and functions too
    return {} if is_ours or issubclass(kind, type) or not kind.__dictoffset__ else vars(x)
