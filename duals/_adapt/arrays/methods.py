"""Gives `PromotableArray` the methods, operators and NumPy hooks of an ndarray, when imported."""

import operator
from typing import Any

import numpy as np

from duals._adapt.arrays.numpy_calls import call_method, call_numpy, packed
from duals._adapt.arrays.promotable import PromotableArray, adopt, call, fill, find_model, real_arrays
from duals._array.trees.containers import ATOMS
from duals._core.wrapper import Function


def _array_ufunc(self: Any, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    return call_numpy(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **options)


def _array_function(self: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if find_model((args, kwargs)) is None and real_arrays(args) is args and real_arrays(kwargs) is kwargs:
        return function._implementation(*args, **kwargs)  # we are in a container that `real_arrays` skips
    return call_numpy(function, *args, **kwargs)


def _method(name: str) -> Function:
    return lambda self, /, *args, **kwargs: call_method(name, self, *args, **kwargs)


def _attribute(name: str) -> property:
    def put(self: Any, item: Any) -> None:
        if (model := find_model(item)) is None:
            getattr(self, name)[...] = item
        else:
            setattr(fill(self, model), name, item)

    return property(lambda self: call(operator.attrgetter(name), (self,), {}), put)


def _direct(name: str) -> Function:
    method = getattr(np.ndarray, name)
    return lambda self, *args: adopt([method(self._array, *args)])


def _binary(function: Function, reflected: bool = False) -> Function:
    def method(self: Any, other: Any) -> Any:
        if type(other) is PromotableArray:
            other = other._array
        elif type(other) not in ATOMS:
            other = packed(other)
        return adopt([function(other, self._array) if reflected else function(self._array, other)])

    return method


def _in_place(function: Function) -> Function:
    def method(self: Any, other: Any) -> Any:
        if (model := find_model(other)) is not None:
            return function(fill(self, model), other)
        function(self._array, real_arrays(other))
        return self

    return method


setattr(PromotableArray, "__array_ufunc__", _array_ufunc)  # noqa: B010
setattr(PromotableArray, "__array_function__", _array_function)  # noqa: B010
for _name, _member in vars(np.ndarray).items():
    if callable(_member) and not _name.startswith("_"):
        setattr(PromotableArray, _name, _method(_name))
for _name in ("T", "mT", "real", "imag"):
    setattr(PromotableArray, _name, _attribute(_name))
for _name in ("neg", "pos", "abs", "copy", "len", "bool", "int", "float", "complex", "contains"):
    setattr(PromotableArray, f"__{_name}__", _direct(f"__{_name}__"))
for _name in ("repr", "str", "format", "divmod", "rdivmod"):
    setattr(PromotableArray, f"__{_name}__", _direct(f"__{_name}__"))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"):
    setattr(PromotableArray, f"__{_name}__", _binary(getattr(operator, _name)))
    setattr(PromotableArray, f"__r{_name}__", _binary(getattr(operator, _name), reflected=True))
    setattr(PromotableArray, f"__i{_name}__", _in_place(getattr(operator, f"i{_name}")))
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(PromotableArray, f"__{_name}__", _binary(getattr(operator, _name)))
setattr(PromotableArray, "__buffer__", lambda self, flags: memoryview(self._array))  # noqa: B010
