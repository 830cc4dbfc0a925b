"""For each class of scalar handle and each layout, the subclass of short numbers."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray, stack

from duals._array.handle import NUMBERS, SCALARS, STACKERS, Handle, short_vector
from duals._array.methods import UFUNC_METHODS
from duals._array.short.layouts import Layout, put_together, side_by_side, taken_apart
from duals._array.short.steps import Kinds, Method, method
from duals._core.notes import is_watched
from duals._core.tags import MakeHandle
from duals._core.types import DOUBLE
from duals._modes.forward import ForwardTracer
from duals._tricks.classes import set_class
from duals.errors import DualsTypeError

_BINARY: dict[str, Any] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "mod": np.remainder,
    "pow": np.power,
}
_UNARY: dict[str, Any] = {"__neg__": np.negative, "__pos__": np.positive, "__abs__": np.absolute}
_COMPARISONS = ("__lt__", "__le__", "__gt__", "__ge__", "__eq__", "__ne__")
# A short number has no slots of its own, so that it can change its class. In those of any handle it keeps its
# `_parts`, and its `_tracer` once that has been needed.
_TRACER, _PARTS = vars(Handle)["_value"], vars(Handle)["_view"]
_get_tracer, _get_parts = _TRACER.__get__, _PARTS.__get__

# By the class of handle. The subclasses for a NumPy scalar and for a Python float come in pairs.
_classes: dict[tuple[type, Layout], type] = {}


def short_handle(base: type, tracer: ForwardTracer) -> Any:
    """A short number of the class `base` for the scalar `tracer`, or None if it cannot be one."""
    if (tracer.tag.hook and hasattr(tracer, "hooked")) or (found := taken_apart(tracer)) is None:
        return None
    return short_number(base, *found, tracer)


def short_number(
    base: type, layout: Layout, parts: tuple[Any, ...], tracer: ForwardTracer | None = None
) -> Any:
    handle: Any = object.__new__(_classes.get((base, layout)) or short_class(base, layout))
    handle._parts, handle._tracer = parts, tracer
    return handle


def parts_of(x: object) -> Any:
    """Those of a short number of one tag. Of anything else, None."""
    return _get_parts(x) if type(x) in STACKERS else None


def reading_entries(base: type, make_handle: MakeHandle, general: Method) -> Method:
    """A ``__getitem__`` that takes an entry of a vector straight to a short number."""

    def __getitem__(self: Any, key: Any) -> Any:
        if type(key) is not int:
            return general(self, key)
        x = self._value if (view := self._view) is None else None if view.steps else view.borrow()
        if type(x) is not ForwardTracer:
            return general(self, key)
        tag, primal, tangent = x.tag, x.primal, x.tangent
        if type(primal) is type(tangent) is ndarray and primal.dtype is DOUBLE and primal.ndim == 1:
            is_ours = tag.make_handle is make_handle and tag.alive and not (tag.hook or tag.sees_each_step)
            if is_ours and (kind := _classes.get((base, (directions := tag.directions,)))):
                entry = kind()
                entry._tracer = None
                if directions:
                    entry._parts = (tag, float(primal[key]), *tangent[:, key].tolist())
                else:
                    entry._parts = tag, float(primal[key]), tangent.item(key)
                return entry
        return general(self, key)

    return __getitem__


def short_class(base: type, layout: Layout) -> type:
    if (base, layout) not in _classes:
        is_a_transforms = base in SCALARS
        numpys = base.__base__ if base in NUMBERS else base
        bases = [numpys, *(kind for kind in list(NUMBERS) if kind.__base__ is numpys)]
        made = [_subclass(kind, layout) for kind in bases]
        for kind in made:
            _add_methods(Kinds(layout, kind, made[0], made[-1]))
        if is_a_transforms:
            SCALARS.update(made)
            NUMBERS.update(made[1:])
        _classes.update({(kind.__base__, layout): kind for kind in made})  # type: ignore[misc]
    return _classes[base, layout]


def _subclass(base: Any, layout: Layout) -> type:
    def value(self: Any) -> ForwardTracer:
        tracer: ForwardTracer | None = _get_tracer(self)
        if tracer is None:
            tracer = self._tracer = put_together(layout, _get_parts(self))
        return tracer

    def stacked(items: Any) -> ForwardTracer | None:
        parts: list[Any] = []
        for item in items:
            if type(item) is not kind:
                return None
            parts += _get_parts(item)
        return side_by_side(layout, parts, len(items))

    def give_a_view(self: Any, view: Any) -> None:
        """NumPy writes to a result that it has asked for as an array, by an ``out=...`` that we never see."""
        set_class(self, base)
        self._view = view

    members = {"_tracer": _TRACER, "_parts": _PARTS, "_value": property(value), "__doc__": base.__doc__}
    members["_view"] = property(lambda self: None, give_a_view)
    if base not in SCALARS:
        members["__setitem__"] = _refuse_a_write
    kind = type(base.__name__, (base,), {"__slots__": (), "__module__": base.__module__, **members})
    if len(layout) == 1:
        STACKERS[kind] = stacked
    return kind


def _refuse_a_write(self: Any, key: Any, item: Any) -> None:
    raise DualsTypeError("A scalar cannot be assigned to by index.")


class _OnFirstUse:
    """A method that is written when it is first needed."""

    def __init__(self, kind: type, name: str, write: Callable[[], Method]) -> None:
        self._kind, self._name, self._write = kind, name, write

    def __get__(self, instance: object, owner: type) -> Any:
        setattr(self._kind, self._name, written := self._write())
        return written.__get__(instance, owner)


class _Ufuncs(dict[Any, Method]):
    """For each ufunc, a method that gives None for anything unusual."""

    def __init__(self, kinds: Kinds, is_reflected: bool) -> None:
        self._kinds, self._is_reflected = kinds, is_reflected

    def __missing__(self, ufunc: Any) -> Method:
        # Not one from np.frompyfunc, which may make many.
        if not isinstance(ufunc, np.ufunc) or ufunc.nin > 2 or not any("d" in loop for loop in ufunc.types):
            return _nothing
        return self.setdefault(ufunc, method(self._kinds, ufunc, _nothing, False, self._is_reflected))


def _nothing(*_: Any) -> None:
    return None


def _comparison(of_floats: Method, general: Method, depth: int) -> Method:
    """For a hand-built number. Outside any transform, nobody asks whether it is too close to call."""

    def compare(self: Any, other: Any) -> Any:
        parts, kind = self._parts, type(other)
        if parts[depth - 1].alive and not is_watched():
            if kind is float or (kind is int and abs(other) < 2**53):
                return np.bool_(of_floats(parts[depth], other))
            if kind is type(self) and other._parts[:depth] == parts[:depth]:
                return np.bool_(of_floats(parts[depth], other._parts[depth]))
        return general(self, other)

    return compare


def _add_methods(kinds: Kinds) -> None:
    kind: Any = kinds.own
    base = kind.__base__

    def add(name: str, ufunc: Any, general: str, is_reflected: bool = False) -> None:
        how = getattr(base, general), name.startswith("__"), is_reflected
        setattr(kind, name, _OnFirstUse(kind, name, functools.partial(method, kinds, ufunc, *how)))

    for name, ufunc in _BINARY.items():
        add(f"__{name}__", ufunc, f"__{name}__")
        add(f"__i{name}__", ufunc, f"__{name}__")
        add(f"__r{name}__", ufunc, f"__r{name}__", is_reflected=True)
    for name, ufunc in (_UNARY | {ufunc.__name__: ufunc for ufunc in UFUNC_METHODS}).items():
        add(name, ufunc, name)

    for name in () if base in SCALARS else _COMPARISONS:
        setattr(kind, name, _comparison(getattr(float, name), getattr(base, name), len(kinds.layout)))

    as_first, as_second, general = _Ufuncs(kinds, False), _Ufuncs(kinds, True), base.__array_ufunc__

    def __array_ufunc__(self: Any, ufunc: Any, method: str, first: Any, *rest: Any, **options: Any) -> Any:
        if not options and method == "__call__":
            if not rest:
                result = as_first[ufunc](first)
            else:
                result = as_first[ufunc](self, *rest) if first is self else as_second[ufunc](*rest, first)
            if result is not None:
                return result
        return general(self, ufunc, method, first, *rest, **options)

    def __array_function__(self: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        vector = short_vector(args[0]) if function is stack and len(args) == 1 and not kwargs else None
        if vector is not None:
            return vector.tag.make_handle(vector)
        return base.__array_function__(self, function, types, args, kwargs)

    kind.__array_ufunc__, kind.__array_function__ = __array_ufunc__, __array_function__
