"""What the walk has to know about kinds of object."""

import builtins
import datetime
import decimal
import fractions
import functools
import gc
import io
import operator
import pathlib
import pickle
import random
import re
import sys
import threading
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from duals._adapt.runtime.calls import Adapted
from duals._adapt.runtime.libraries import reaches_our_numbers
from duals._array.foreign.homes import home, is_entered, is_users
from duals._native.compiled import Compiled
from duals._native.state.facts import Reading
from duals._native.state.pickled import has_own_pickling
from duals._transforms.transformed import Transformed

IMMUTABLE = (
    *(int, float, complex, str, bytes, type(None), type(...), range, slice, np.number, np.bool_, np.dtype),
    *(np.datetime64, np.timedelta64, np.ufunc, type(np.concatenate), re.Pattern, decimal.Decimal),
    *(datetime.date, datetime.time, datetime.timedelta, types.CodeType, types.GenericAlias),
    *(types.MemberDescriptorType, types.GetSetDescriptorType, types.WrapperDescriptorType),
    *(types.MethodDescriptorType, types.ClassMethodDescriptorType),
)
_INERT: tuple[type, ...] = (*IMMUTABLE, fractions.Fraction, pathlib.PurePath, np.errstate, np.finfo, np.iinfo)
_INERT += (type(threading.Lock()), type(threading.RLock()))
# Packages whose objects and code only report, or only wait. What they read does not reach a result.
BYSTANDERS = frozenset(
    {"logging", "warnings", "tqdm", "traceback", "linecache", "inspect", "importlib", "_frozen_importlib"}
    | {"_frozen_importlib_external", "concurrent", "multiprocessing", "typing", "IPython", "ipykernel"}
)

# Immutable callables, with the attributes from which each can be built again.
PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    **dict.fromkeys((Transformed, Compiled, Adapted), ("_inner",)),
}
# Immutable too, with parts that only the collector can list.
WRAPPERS = {
    *(types.BuiltinFunctionType, types.MethodWrapperType, types.MappingProxyType, property, staticmethod),
    *(classmethod, operator.itemgetter, operator.attrgetter, operator.methodcaller),
    *map(type, ({}.keys(), {}.values(), {}.items())),
}
_NEWEST = 16

_IS_HEAP_TYPE, _IS_SEALED = 1 << 9, 1 << 7 | 1 << 8  # in a type's flags
_HAVE_NO_STATE = {"builtins", "abc", "typing", "enum", "types", "collections", "collections.abc"}


def _module(kind: type) -> str:
    module = kind.__module__
    return module if isinstance(module, str) else ""


def is_inert(x: Any) -> bool:
    """Whether nothing in `x` can change a result."""
    kind = type(x)
    if issubclass(kind, io.IOBase):
        return x is sys.stdout or x is sys.stderr or x.closed or not x.readable()
    if x is vars(builtins):  # the names that code uses are followed one by one
        return True
    if issubclass(kind, _INERT):
        return not is_users_class(kind)
    if _is_scipys_constant(x):
        return True
    package = _module(kind).partition(".")[0]
    if package in ("concurrent", "multiprocessing"):  # whose other objects carry data
        return kind.__name__.endswith(("Executor", "Pool", "Lock"))
    return package in BYSTANDERS or x is sys.stdout or x is sys.stderr


def is_scipys_own(x: Any) -> bool:
    """Whether `x` is one of SciPy's functions in the form of an object, as `scipy.stats.norm` is."""
    module = _module(type(x))
    return module.startswith("scipy.") and any(x is other for other in vars(sys.modules[module]).values())


def cached(f: Any) -> tuple[dict[Any, Any], list[Any]]:
    """The dict of an `lru_cache`, and the keys and results in it, which only the collector can list."""
    parts = [x for x in gc.get_referents(f) if x is not vars(f) and x is not f.__wrapped__]
    entries = [x for x in parts if type(x) is dict][-1]
    if f.cache_parameters()["maxsize"] is None:
        return entries, [*entries, *entries.values()]
    return entries, [x for x in parts if x is not entries]  # here the dict's values are mere links


def telling_keys(f: Any, entries: dict[Any, Any]) -> list[Any]:
    """Those whose entries show that a cache has forgotten nothing. With no bound, it forgets all or none."""
    return list(entries)[-_NEWEST if f.cache_parameters()["maxsize"] is None else 0 :]


def is_users_class(kind: type) -> bool:
    return _is_written_in_python(kind) and is_users(_module(kind))


def is_a_librarys(x: Any) -> bool:
    """Whether `x` is an instance of a library's class, other than a callable or an array."""
    kind = type(x)
    return _is_written_in_python(kind) and not is_users_class(kind) and kind not in PARTS


def is_a_builtin(x: Any) -> bool:
    return getattr(x, "__module__", None) in ("builtins", "io", "_io")


def _is_scipys_constant(x: Any) -> bool:
    """Whether `x` is a sparse factorisation, or a wrapper of BLAS or LAPACK. Other Fortran may have state."""
    if type(x).__name__ != "fortran":
        return type(x).__name__ == "SuperLU"
    name = getattr(x, "__name__", "").removeprefix("function ")
    return any(getattr(sys.modules.get(f"scipy.linalg.{at}"), name, None) is x for at in ("blas", "lapack"))


def _is_written_in_python(kind: type) -> bool:
    if not kind.__flags__ & _IS_HEAP_TYPE or kind.__flags__ & _IS_SEALED:
        return False
    return not isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType) or issubclass(kind, _INERT)


def built_on(kind: type) -> type:
    """The compiled class that holds whatever an instance has besides attributes."""
    return next(base for base in kind.__mro__ if not _is_written_in_python(base))


def _library_bases(kind: type) -> list[type]:
    return [x for x in kind.__mro__ if not is_users_class(x) and _module(x) not in _HAVE_NO_STATE]


def is_read_by_a_library(kind: type) -> bool:
    return bool(_library_bases(kind)) or _module(kind).startswith("collections")


def pickles_itself(kind: type) -> bool:
    """Whether a library says what the state of its class is, and so leaves out its caches."""
    if is_users_class(kind) or issubclass(kind, np.ndarray) or home(_module(kind)) != "library":
        return False
    return has_own_pickling(kind) and not hasattr(kind, "rmatvec")  # an operator holds the user's functions


def holds_our_numbers(x: Any) -> bool:
    """Whether `x` is a library's object that entered code has filled, as a spline through our numbers is."""
    return is_entered(type(x)) and reaches_our_numbers(x)


def can_be_copied(kind: type, base: type) -> bool:
    """Whether a shallow copy with stand-ins for some arrays would act as the object does."""
    if base not in (object, types.SimpleNamespace, dict, list, tuple) or hasattr(kind, "__del__"):
        return False
    return all(_module(x).startswith(("duals.nn", "duals._scipy")) for x in _library_bases(kind))


def inherited(classes: Iterable[type]) -> set[str]:
    return {name for kind in classes if is_users_class(kind) for name in vars(kind)}


def slot_names(kind: type) -> list[str]:
    entries = [item for x in kind.__mro__ if _is_written_in_python(x) for item in vars(x).items()]
    return [name for name, entry in entries if type(entry) is types.MemberDescriptorType]


def version(handle: Any) -> int:
    """How often one of our arrays has been written to."""
    return handle._view.cell.version if handle._view else 0


def generator_state(x: Any) -> Reading:
    if isinstance(x, random.Random):
        return Reading(x, random.Random.getstate, random.Random.setstate)
    if isinstance(x, np.random.RandomState):  # which also keeps a spare normal draw
        return Reading(
            x, lambda x: pickle.dumps(x.get_state(False)), lambda x, s: x.set_state(pickle.loads(s))
        )
    bits = getattr(x, "bit_generator", x)
    return Reading(bits, lambda x: pickle.dumps(x.state), lambda x, s: setattr(x, "state", pickle.loads(s)))
