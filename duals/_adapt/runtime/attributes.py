"""Attributes that run the user's code: properties, other descriptors, `__getattr__` and its kin."""

import functools
import types
import weakref
from typing import Any

import numpy as np

from duals._adapt.arrays.subclasses import inherited
from duals._adapt.arrays.work import SHADOWS, claimed, current, guard, resolved
from duals._adapt.runtime import calls
from duals._adapt.runtime.operators import Operand
from duals._adapt.runtime.protocols import MISSING, PLAIN, bound, leads_to_user, lookup, method
from duals._array.foreign.homes import home, is_users

_PARTS = {"__get__": "fget", "__set__": "fset", "__delete__": "fdel"}
_HOOKS = ("__getattr__", "__getattribute__", "__setattr__", "__delattr__")
_WRITE_ENTRIES = ("flat", "real", "imag")
_runs_code: dict[int, dict[str, bool]] = {}  # by the identity of a class, which it does not keep alive


def _action(entry: Any, name: str) -> Any:
    """The user's function behind a descriptor's `__get__`, `__set__` or `__delete__`, adapted; or None."""
    function = lookup(type(entry), name)
    if function is not vars(property)[name]:
        return functools.partial(calls.callee(function), entry) if leads_to_user(function) else None
    if not leads_to_user(part := getattr(entry, _PARTS[name])):
        return None
    adapted = calls.callee(part)
    return (lambda x, kind=None: entry if x is None else adapted(x)) if name == "__get__" else adapted


def _is_users_descriptor(entry: Any) -> bool:
    if isinstance(entry, property) and any(leads_to_user(getattr(entry, x)) for x in _PARTS.values()):
        return True
    return any(leads_to_user(lookup(type(entry), name)) for name in _PARTS)


def _may_run_code(kind: type, name: str) -> bool:
    if (names := _runs_code.get(id(kind))) is None:
        names = _runs_code[id(kind)] = {}
        weakref.finalize(kind, _runs_code.pop, id(kind), None)
    if (known := names.get(name)) is None:
        is_mangled = name.startswith("__") and not name.endswith("__")
        known = (
            (is_mangled and is_users(kind.__module__))
            or _is_users_descriptor(lookup(kind, name))
            or any(leads_to_user(lookup(kind, hook)) for hook in _HOOKS)
        )
        names[name] = known
    return known


def _inherited(x: Any, name: str) -> Any:
    """The entry that ``super().name`` finds."""
    bases = x.__self_class__.__mro__ if x.__self_class__ else (x.__thisclass__,)
    later = bases[bases.index(x.__thisclass__) + 1 :]
    return next((vars(base)[name] for base in later if name in vars(base)), MISSING)


def owner(x: Any, name: str) -> Any:
    """What adapted code reads the attribute `name` from, in place of `x`."""
    kind = type(x)
    if kind in PLAIN:
        return x
    if kind is super:
        x = inherited(x)
        return Proxy(x) if _is_users_descriptor(_inherited(x, name)) else x
    if _may_run_code(kind, name) or (issubclass(kind, type) and _may_run_code(x, name)):
        return Proxy(x)
    if SHADOWS and kind is np.ndarray:
        return current(x) if name in ("real", "imag") else x  # views of another dtype
    if SHADOWS and home(kind.__module__) == "library" and isinstance(lookup(kind, name), property):
        guard(f"a {kind.__name__}", x)
    return x


def target(x: Any, name: str) -> Any:
    """What adapted code sets or deletes the attribute `name` of, in place of `x`."""
    writes_entries = name in _WRITE_ENTRIES and isinstance(x, np.ndarray)
    return Proxy(x) if writes_entries or _may_run_code(type(x), name) else x


def plain_get(x: Any, name: str, /) -> Any:
    """``object.__getattribute__``, or the like of whichever built-in class `x` is based on."""
    kind = type(x)
    if kind is super:
        get = _action(_inherited(x, name), "__get__")
        instance = None if x.__self__ is x.__self_class__ else x.__self__
        return get(instance, x.__self_class__) if get else getattr(x, name)
    entry = lookup(kind, name)
    is_data = any(lookup(type(entry), part) is not MISSING for part in ("__set__", "__delete__"))
    if issubclass(kind, type):
        own = lookup(x, name)
        if not is_data and (get := _action(own, "__get__")):
            return get(None, x)
    else:
        entries = object.__getattribute__(x, "__dict__") if kind.__dictoffset__ else None
        own = entries.get(name, MISSING) if isinstance(entries, dict) else MISSING
    if (is_data or own is MISSING) and (get := _action(entry, "__get__")):
        return get(x, kind)
    return _not_the_users(kind, "__getattribute__")(x, name)


def _not_the_users(kind: type, name: str) -> Any:
    return next(f for base in kind.__mro__ if (f := vars(base).get(name)) and not leads_to_user(f))


def plain_set(x: Any, name: str, value: Any, /) -> None:
    """``object.__setattr__``."""
    if put := _action(lookup(type(x), name), "__set__"):
        put(x, value)
    else:
        object.__setattr__(x, name, value)


def get(x: Any, name: str, /, *default: Any) -> Any:
    x = inherited(x) if type(x) is super else x
    if len(default) > 1 or not isinstance(name, str) or type(owner(x, name)) is not Proxy:
        return getattr(x, name, *default)
    try:
        try:
            first = method(x, "__getattribute__")
            return first(name) if first else plain_get(x, name)
        except AttributeError:
            if (last := lookup(type(x), "__getattr__")) is MISSING:
                raise
        return calls.callee(bound(last, x, type(x)))(name)
    except AttributeError:
        if not default:
            raise
    return default[0]


def has(x: Any, name: str, /) -> bool:
    return get(x, name, MISSING) is not MISSING


def _change(hook: str, action: str, x: Any, name: str, *value: Any) -> None:
    if found := method(x, hook):
        found(name, *value)
    elif type(lookup(type(x), hook)) is types.WrapperDescriptorType and (
        found := _action(lookup(type(x), name), action)
    ):
        found(x, *value)
    else:
        (setattr if value else delattr)(x, name, *value)


def put(x: Any, name: str, value: Any, /) -> None:
    if name in _WRITE_ENTRIES and isinstance(x, np.ndarray):
        x = claimed(x, value := resolved(value))
    _change("__setattr__", "__set__", x, name, value)


def remove(x: Any, name: str, /) -> None:
    _change("__delattr__", "__delete__", x, name)


class Proxy:
    """Python mangles private names and orders the steps. The access itself comes here."""

    __slots__ = ("held",)

    def __init__(self, x: Any) -> None:
        _hold(self, x)

    def __getattribute__(self, name: str) -> Any:
        return get(held(self), name)

    def __setattr__(self, name: str, value: Any) -> None:
        put(held(self), name, value)

    def __delattr__(self, name: str) -> None:
        remove(held(self), name)


held, _hold = vars(Proxy)["held"].__get__, vars(Proxy)["held"].__set__


class Updated(Proxy):
    """The `a` of ``a.b += c``."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        return Operand(get(held(self), name))


def unbound(wrapper: Any) -> Any:
    """The stand-in for a method of `object` or `property` that a user's override hands on to, or None."""
    kind, name = wrapper.__objclass__, wrapper.__name__
    if kind is object:
        return {"__getattribute__": plain_get, "__setattr__": plain_set}.get(name)
    if kind is not property or name not in _PARTS:
        return None

    def run(entry: Any, x: Any, /, *args: Any) -> Any:
        part = getattr(entry, _PARTS[name])
        if part is None or x is None:
            return vars(property)[name](entry, x, *args)
        return calls.callee(part)(x, *(args if name == "__set__" else ()))

    return run
