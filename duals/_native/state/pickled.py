"""The state of an object whose insides cannot be followed, as `pickle` gives it."""

import io
import pickle
import random
import types
from typing import Any, NamedTuple

import numpy as np

from duals._array.foreign.homes import is_users
from duals._array.handle import Handle
from duals._native.misses import CarriesDerivative
from duals._native.signature import is_unique
from duals._native.state.facts import Reading

GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)


class Pickled(NamedTuple):
    """Equal for objects in the same state."""

    data: bytes
    apart: list[Any]  # the things inside that count by identity

    def copy(self) -> Any:
        unpickler = _Unpickler(io.BytesIO(self.data))
        unpickler.apart = self.apart
        return unpickler.load()


def pickled(thing: Any) -> Pickled:
    stream = io.BytesIO()
    pickler = _Pickler(stream)
    pickler.apart = []
    pickler.dump(thing)
    return Pickled(stream.getvalue(), pickler.apart)


class State(Reading):
    """Unless something in it counts by identity, `pickle` alone can tell that it is the same, and sooner."""

    def __init__(self, holder: Any) -> None:
        super().__init__(holder, pickled, _unpickle_into)
        self._bare = _dumped(holder) if all(map(_has_a_lasting_name, self.value.apart)) else None

    def holds(self) -> bool:
        return (self._bare is not None and _dumped(self.holder) == self._bare) or super().holds()


def _dumped(thing: Any) -> bytes | None:
    try:
        return pickle.dumps(thing, pickle.HIGHEST_PROTOCOL)
    except Exception:
        return None


def _has_a_lasting_name(thing: Any) -> bool:
    is_named = isinstance(thing, type | types.FunctionType | types.BuiltinFunctionType)
    return is_named and not is_users(thing.__module__)


def _unpickle_into(x: Any, state: Pickled) -> None:
    earlier = state.copy()
    if hasattr(x, "__dict__"):
        vars(x).update(vars(earlier))
    elif hasattr(x, "__setstate__"):
        x.__setstate__(earlier.__reduce_ex__(2)[2])


def state_of(thing: Any) -> Pickled | None:
    try:
        return pickled(thing)
    except Exception:  # what cannot be pickled is the same only as itself
        return None


def has_own_pickling(kind: type) -> bool:
    return any(getattr(kind, name) is not getattr(object, name) for name in ("__getstate__", "__reduce__"))


def _may_omit(kind: type) -> bool:
    """A user's own pickling may leave out something that `f` reads."""
    return is_users(kind.__module__) and has_own_pickling(kind)


class _Pickler(pickle.Pickler):
    apart: list[Any]

    def persistent_id(self, thing: Any) -> int | None:
        if isinstance(thing, Handle):
            raise CarriesDerivative
        if is_unique(thing) or isinstance(thing, (types.FunctionType, *GENERATORS)) or _may_omit(type(thing)):
            self.apart.append(thing)
            return len(self.apart) - 1
        return None


class _Unpickler(pickle.Unpickler):
    apart: list[Any]

    def persistent_load(self, at: int) -> Any:
        return self.apart[at]
