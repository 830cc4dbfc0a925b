"""Python's operators, for operands that are the user's objects or work arrays.

Rewritten code calls `do_add`, `do_iadd`, `do_lt`, `do_neg` and so on, which are made at the end of this file.
"""

import array
import collections
import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from duals._adapt.arrays.lists import ListStandIn, for_numpy
from duals._adapt.arrays.numpy_calls import packed
from duals._adapt.arrays.promotable import PromotableArray, find_model, writing
from duals._adapt.arrays.subclasses import can_be_imitated, lifted
from duals._adapt.arrays.work import SHADOWS, claimed, resolved
from duals._adapt.runtime import calls
from duals._adapt.runtime.protocols import (
    MISSING,
    PLAIN,
    bound,
    checked,
    is_sparse_kind,
    iterated,
    leads_to_user,
    lookup,
    method,
    shell,
)
from duals._array.handle import SCALARS, Handle, unwrap
from duals._array.trees.containers import ATOMS
from duals._core.session import session
from duals._core.tags import is_staged
from duals._core.wrapper import Function

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "matmul": "@", "truediv": "/", "floordiv": "//", "mod": "%"}
_SYMBOLS |= {"pow": "** or pow()", "lshift": "<<", "rshift": ">>", "and": "&", "or": "|", "xor": "^"}
_COMPARISONS = {"lt": ("gt", "<"), "le": ("ge", "<="), "gt": ("lt", ">"), "ge": ("le", ">=")}
_COMPARISONS |= {"eq": ("eq", "=="), "ne": ("ne", "!=")}
_SEQUENCES = (list, tuple, str, bytes, bytearray, collections.deque, array.array)
_JOINS = {"__add__", "__iadd__", "__mul__", "__imul__", "__rmul__"}
_SEEN_BY_NUMPY = {"__array__", "__array_ufunc__", "__array_priority__", "__array_interface__", "__getitem__"}
_SEEN_BY_NUMPY |= {"__array_struct__", "__buffer__", "__array_wrap__"}
_ARRAY = np.ndarray
_SETS = {dict, set, frozenset, range, list, tuple}
_NESTS = {list, tuple}  # in which an operand of an array may have a work array

HOOKS: dict[Function, Function] = {}  # by the function of `operator`, or the builtin, that does the same


class Operand:
    """Holds a value, so that Python's own operators on it come to our hooks."""

    __slots__ = ("value",)
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, value: Any) -> None:
        self.value = value

    def __contains__(self, item: Any) -> Any:
        return contains(self.value, item.value)

    def __format__(self, spec: str) -> Any:
        if not spec and lookup(type(self.value), "__format__") is object.__format__:
            return str(self)
        return HOOKS[format](self.value, spec)


def _inside(x: Any) -> Any:
    return x.value if type(x) is Operand else x


def operand(x: Any) -> Any:
    """What adapted code tests or formats in place of `x`."""
    return x if type(x) in PLAIN else Operand(x)


def _attempts(names: tuple[str, ...], a: Any, b: Any, compares: bool) -> Iterator[tuple[str, Any, Any]]:
    """The methods that Python tries, with their operands. `names` ends with the plain and the reflected."""
    *in_place, plain, reflected = names
    left, right = type(a), type(b)
    order = [(plain, a, b), (reflected, b, a)]
    if left is right:
        order = order if compares else order[:1]
    elif left in right.__mro__ and (compares or lookup(right, reflected) is not lookup(left, reflected)):
        order.reverse()
    order[:0] = ((name, a, b) for name in in_place)
    yield from sorted(order, key=lambda step: _joins(type(step[1]), step[0], (plain, reflected)))


def _joins(kind: type, name: str, pair: tuple[str, str]) -> bool:
    """Concatenation and repetition come last, unless a subclass's own methods have made them arithmetic."""
    if name not in _JOINS or getattr(lookup(kind, name), "__objclass__", None) not in _SEQUENCES:
        return False
    if name in pair:
        return not any(leads_to_user(lookup(kind, other)) for other in pair)
    return kind in _SEQUENCES or name != "__iadd__"


def _entry(x: Any, name: str) -> Any:
    entry = lookup(type(x), name)
    return _unequal if entry is object.__ne__ and leads_to_user(lookup(type(x), "__eq__")) else entry


def _unequal(a: Any, b: Any) -> Any:
    equal = method(a, "__eq__")(b)
    return equal if equal is NotImplemented else not operand(equal)


def _is_opaque(x: Any) -> bool:
    """Whether NumPy takes `x` for one entry, and applies Python's operator to it."""
    kind = type(x)
    return not issubclass(kind, int | float | complex) and not any(hasattr(x, n) for n in _SEEN_BY_NUMPY)


def _dispatch(native: Function, names: tuple[str, ...], symbol: str, a: Any, b: Any) -> Any:
    """Python's rules, for operands of which one at least is not plain."""
    if (can_be_imitated(type(a)) or can_be_imitated(type(b))) and (model := find_model((a, b))) is not None:
        a, b = a if names[2:] else lifted(model, a), lifted(model, b)  # a write must reach the original
    theirs = [_entry(a, name) for name in names[:-1]] + [_entry(b, names[-1])]
    if not any(entry is _unequal or leads_to_user(entry) for entry in theirs):
        _note(a, b)
        if is_sparse_kind(type(a)) or is_sparse_kind(type(b)):
            from duals._scipy.sparse import operated

            if (result := operated(names[0].strip("_"), a, b)) is not NotImplemented:
                return result
        return native(*_readable(a, b))
    compares = names[0].strip("_") in _COMPARISONS
    for name, x, other in _attempts(names, a, b, compares):
        entry, kind = _entry(x, name), type(x)
        if entry is MISSING:
            continue
        if entry is _unequal:
            result = _unequal(x, other)
        elif leads_to_user(entry):
            result = calls.callee(bound(entry, x, kind))(other)
        else:
            x = x._array if kind is PromotableArray and name in names[-2:] else checked(x)
            is_numpys = issubclass(type(x), np.ndarray | np.generic | PromotableArray) and _is_opaque(other)
            entry = _entry(x, name)
            result = bound(entry, x, type(x))(Operand(other) if is_numpys else other)
        if result is not NotImplemented:
            return result
    if symbol in ("==", "!="):
        return (a is b) == (symbol == "==")
    kinds = f"{_name(a)!r} and {_name(b)!r}"
    if compares:
        raise TypeError(f"{symbol!r} not supported between instances of {kinds}")
    raise TypeError(f"unsupported operand type(s) for {symbol}: {kinds}")


def _name(x: Any) -> str:
    kind = calls.type_of(type)(x)
    return f"numpy.{kind.__name__}" if kind.__module__ == "numpy" else str(kind.__name__)


def _note(*operands: Any) -> None:
    for x in operands:
        if type(x) not in PLAIN and issubclass(type(x), Handle):
            method(x, "")  # which adds its class to the plain ones


def _readable(a: Any, b: Any) -> tuple[Any, Any]:
    if issubclass(type(a), ListStandIn) or issubclass(type(b), ListStandIn):
        a, b = for_numpy((a, b)) if isinstance(a, np.ndarray) or isinstance(b, np.ndarray) else (a, b)
    if not SHADOWS:
        return a, b
    if isinstance(a, np.ndarray | Handle) or isinstance(b, np.ndarray | Handle):
        a, b = resolved((a, b))
    return checked(a), checked(b)


def _binary(native: Function, names: tuple[str, ...], symbol: str) -> Function:
    def hook(a: Any, b: Any, /) -> Any:
        if type(a) in PLAIN and type(b) in PLAIN and not (SHADOWS and {type(a), type(b)} & _NESTS):
            return native(a, b)
        if type(a) is _ARRAY and type(b) in (list, tuple):  # NumPy would make objects of our numbers
            b = packed(b)
        elif type(b) is _ARRAY and type(a) in (list, tuple):
            a = packed(a)
        if (
            not SHADOWS
            and (type(a) in PLAIN or type(a) is _ARRAY)
            and (type(b) in PLAIN or type(b) is _ARRAY)
        ):
            return native(a, b)
        return _dispatch(native, names, symbol, a, b)

    return hook


def _in_place(native: Function, names: tuple[str, ...], symbol: str) -> Function:
    def hook(a: Any, b: Any, /) -> Any:
        if type(a) in PLAIN and (type(b) in ATOMS if SHADOWS else type(b) in PLAIN or type(b) is _ARRAY):
            return native(a, b)
        if type(a) is np.ndarray and (shadow := claimed(a, b := resolved(b) if SHADOWS else b)) is not a:
            with writing:
                result = hook(shadow, b)
            return a if result is shadow else result
        return (native if type(a) is _ARRAY and type(b) in ATOMS else general)(a, b)

    general = functools.partial(_dispatch, native, names, symbol)
    return hook


def _unary(native: Function, *names: str) -> Function:
    """The first of `names` that the class has decides. Python's own function checks what it returns."""

    def hook(*args: Any, **kwargs: Any) -> Any:
        if not args or type(x := args[0]) in PLAIN:
            return native(*args, **kwargs)
        for name in names:
            if found := method(x, name):
                found = functools.partial(_decided, found) if name == "__bool__" else found
                return native(shell(**{name: found}), *args[1:], **kwargs)
            if lookup(type(x), name) not in (MISSING, object.__str__, object.__format__):
                break
        return native(x if native is len else checked(x), *args[1:], **kwargs)

    return hook


def _decided(test: Function) -> Any:
    """Under `jit`, a comparison gives a stand-in where `__bool__` must give a bool."""
    return bool(truth) if isinstance(truth := test(), Handle) else truth


def contains(container: Any, item: Any, /) -> Any:
    if type(container) in PLAIN:
        is_a_lookup = type(container) in _SETS and type(item) in SCALARS and is_staged(unwrap(item))
        return (
            bool(session.capture.holds(container, item))
            if is_a_lookup and session.capture
            else item in container
        )
    if found := method(container, "__contains__"):
        return bool(found(item))
    has_own = lookup(type(container), "__contains__") is not MISSING
    return item in (checked(container) if has_own else iterated(container))


def _modulo(a: Any, b: Any) -> Any:
    return a % b  # spelled out, since our numbers look for this instruction to tell that they become text


def _modulo_in_place(a: Any, b: Any) -> Any:
    a %= b
    return a


def _install(name: str, hook: Function, reflected: bool = False) -> None:
    globals()[f"do_{name}"] = HOOKS[getattr(operator, f"__{name}__")] = hook
    setattr(Operand, f"__{name}__", lambda self, *other: hook(self.value, *map(_inside, other)))
    if reflected:
        setattr(Operand, f"__r{name}__", lambda self, other: hook(other, self.value))


for _op, _symbol in _SYMBOLS.items():
    _names = (f"__{_op}__", f"__r{_op}__")
    _install(_op, _binary(_modulo if _op == "mod" else getattr(operator, _names[0]), _names, _symbol), True)
    _native = _modulo_in_place if _op == "mod" else getattr(operator, f"__i{_op}__")
    _install(f"i{_op}", _in_place(_native, (f"__i{_op}__", *_names), f"{_symbol.split()[0]}="))
for _op, (_mirror, _symbol) in _COMPARISONS.items():
    _install(_op, _binary(getattr(operator, _op), (f"__{_op}__", f"__{_mirror}__"), _symbol))
for _op in ("neg", "pos", "invert", "abs"):
    _install(_op, _unary(getattr(operator, _op), f"__{_op}__"))
HOOKS[divmod] = _binary(divmod, ("__divmod__", "__rdivmod__"), "divmod()")
HOOKS[operator.contains] = contains
HOOKS[abs] = HOOKS[operator.abs]
HOOKS[bool] = _unary(bool, "__bool__", "__len__")
HOOKS[str] = _unary(str, "__str__", "__repr__")
for _builtin in (len, round, int, repr, format, next, reversed):
    HOOKS[_builtin] = _unary(_builtin, f"__{_builtin.__name__}__")
for _builtin in (bool, str, repr):
    setattr(Operand, f"__{_builtin.__name__}__", lambda self, hook=HOOKS[_builtin]: hook(self.value))
