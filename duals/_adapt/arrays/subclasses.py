"""Stand-ins for subclasses of ndarray, such as astropy's Quantity, whose memory can hold no derivative.

A stand-in's class has the subclass's Python, on top of `_Array` in place of ndarray. That comes close to
what NumPy does for a subclass but is not the same, so each stand-in leaves a doubt for the witness.
"""

import functools
import inspect
from typing import Any

import numpy as np

from duals._adapt.arrays import promotable
from duals._array.dispatch import leaves_to_a_method
from duals._array.foreign.homes import is_entered, is_users
from duals._array.foreign.wrappers import Subclassed
from duals._array.handle import Handle, unwrap
from duals._array.indexing import fresh
from duals._array.trees import map_leaves
from duals._array.views import is_scalar
from duals._core.notes import Doubt, doubt, innermost
from duals._core.tags import Tracer
from duals._core.wrapper import Function
from duals.errors import NotNumericError

_IMITATED = Doubt(
    "foreign",
    "a subclass of ndarray, such as astropy's Quantity, cannot hold a derivative, and duals only imitates it",
    "Compute with plain arrays: for a quantity, its numbers in the units that you mean.",
)
_OPERATORS: dict[str, Any] = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide}
_OPERATORS |= {"pow": np.power, "floordiv": np.floor_divide, "mod": np.remainder, "matmul": np.matmul}
_OTHERS: dict[str, Any] = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
_OTHERS |= {"eq": np.equal, "ne": np.not_equal, "neg": np.negative, "pos": np.positive, "abs": np.absolute}
_PLAIN_RESULTS = {"item", "tolist", "__len__", "__bool__", "__int__", "__format__", "__str__", "__repr__"}
_SPECIAL = {"__float__", "__complex__", "__copy__", "__deepcopy__"}
_HOOKS = ("__array_ufunc__", "__array_function__")
_OF_EACH_CLASS = {"__dict__", "__weakref__", "__slots__", "__new__", "__init__", "__init_subclass__"}
_OF_EACH_CLASS |= {"__class_getitem__", "__class__", "__abstractmethods__"}


def callee(f: Any, enters: bool = False) -> Any:
    """What adapted code calls for `f`. If this `enters`, the Python of `f`, whoever has written it."""
    from duals._adapt.runtime import calls  # which builds on this module

    return calls.entered(f) if enters else calls.callee(f)


def can_be_imitated(kind: Any) -> bool:
    """Only under a transform, which has a witness."""
    is_a_subclass = isinstance(kind, type) and issubclass(kind, np.ndarray)
    return is_a_subclass and (is_entered(kind) or is_users(kind.__module__)) and bool(innermost())


def _stand_in(kind: Any, array: Any) -> Any:
    doubt(_IMITATED)
    x = object.__new__(_imitation(kind))
    object.__setattr__(x, "_held", fresh(array) if isinstance(array, Handle) and is_scalar(array) else array)
    return x


def _as_a(kind: Any, array: Any) -> Any:
    is_ours = isinstance(array, Handle) and isinstance(unwrap(array), Tracer)
    return _stand_in(kind, array) if is_ours else np.asarray(array).view(kind)


def viewed(array: Any, kind: Any, model: Any = None) -> Any:
    """``array.view(kind)``, with the attributes that follow from `model`."""
    x = _as_a(kind, array)
    callee(x.__array_finalize__)(np.empty(0, array.dtype) if model is None else model)
    return x


def lifted(model: Any, x: Any) -> Any:
    """A stand-in for a real instance that is about to meet our `model`, if it has arithmetic of its own."""
    kind = type(x)
    if not can_be_imitated(kind) or kind.__array_ufunc__ is np.ndarray.__array_ufunc__:
        return x
    if x.dtype.kind not in "fc":
        return x
    held = promotable.zeros_like(x, model * 1.0)  # so that every search for our numbers finds it
    held[...] = np.asarray(x)
    new = _stand_in(kind, held)
    vars(new).update(vars(x))
    return new


def _stand_ins(x: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, x, Subclassed, ())
    return found


def _stripped(x: Any) -> Any:
    return map_leaves(lambda item: item._held, x, Subclassed, ())


def _on_held(function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    """Each result in floats is like the stand-in in its place among the arguments, or else like the first."""
    models = _stand_ins((args, kwargs))
    result = callee(function)(*_stripped(args), **_stripped(kwargs))

    def like(model: Any, y: Any) -> Any:
        if isinstance(model, Subclassed) and isinstance(y, Handle | np.ndarray | np.inexact):
            given = next((x for x in models if x._held is y), None)  # as for out=
            if given is None and y.dtype.kind in "fc":  # type: ignore[union-attr]
                return viewed(y, model.__class__, model)
            return y if given is None else given
        return y

    if not models:
        return result
    if type(result) in (tuple, list):
        return type(result)(map(like, args if len(args) == len(result) else models[:1] * len(result), result))
    return like(models[0], result)


class _Array(Subclassed):
    """What a subclass inherits from ndarray."""

    __hash__ = None  # type: ignore[assignment]

    def _holding(self, array: Any) -> Any:
        x = _as_a(self.__class__, array)
        vars(x).update(vars(self))
        return x

    def __array_finalize__(self, model: Any) -> None:
        pass

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._held, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return _on_held(ufunc if method == "__call__" else getattr(ufunc, method), inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if leaves_to_a_method(function, args) and hasattr(self, function.__name__):
            return callee(function.__wrapped__, enters=True)(*args, **kwargs)
        python = getattr(function, "__wrapped__", None)
        is_a_mixture = len(_stand_ins((args, kwargs))) > 1 and function is not np.broadcast_arrays
        if is_a_mixture and inspect.isfunction(python):  # whose steps bring them to terms, as np.stack's do
            return callee(python, enters=True)(*args, **kwargs)
        while args and args[-1] is np._NoValue:
            args = args[:-1]
        return _on_held(function, args, kwargs)

    def view(self, dtype: Any = None, type: Any = None) -> Any:
        kind = dtype if type is None else type
        if kind is np.ndarray:
            return self._held.view()
        if kind is None or can_be_imitated(kind):
            return viewed(self._held.view(), kind or self.__class__, self)
        return viewed(self._held.view(kind), self.__class__, self)

    def __getitem__(self, key: Any) -> Any:
        item = self._held[key]
        return viewed(item, self.__class__, self) if isinstance(item, np.ndarray) else item

    def __setitem__(self, key: Any, item: Any) -> None:
        self._held[key] = _stripped(item)

    def __iter__(self) -> Any:
        return (callee(self.__getitem__)(at) for at in range(len(self._held)))


def _inherited(name: str) -> Any:
    if name in ("T", "mT", "real", "imag"):
        return property(lambda self: viewed(getattr(self._held, name), self.__class__, self))
    if not callable(getattr(np.ndarray, name)):
        return property(lambda self: getattr(self._held, name))
    if name in _PLAIN_RESULTS:
        return lambda self, *args: getattr(self._held, name)(*args)
    if name in ("__float__", "__complex__"):
        return lambda self: callee(float if name == "__float__" else complex)(self._held)
    return lambda *args, **kwargs: _on_held(functools.partial(_method, name), args, kwargs)


def _method(name: str, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(array, name)(*args, **kwargs)


def _operator(ufunc: Any, order: int = 1, in_place: bool = False) -> Function:
    def method(self: Any, *others: Any) -> Any:
        if any(getattr(type(x), "__array_ufunc__", True) is None for x in others):
            return NotImplemented
        try:
            return callee(ufunc)(*(self, *others)[::order], **({"out": (self,)} if in_place else {}))
        except NotNumericError:
            return NotImplemented

    return method


for _name in dir(np.ndarray):
    if (_name[0] != "_" or _name in _PLAIN_RESULTS or _name in _SPECIAL) and _name not in vars(_Array):
        setattr(_Array, _name, _inherited(_name))
for _name, _ufunc in (_OPERATORS | _OTHERS).items():
    setattr(_Array, f"__{_name}__", _operator(_ufunc))
for _name, _ufunc in _OPERATORS.items():
    setattr(_Array, f"__r{_name}__", _operator(_ufunc, order=-1))
    setattr(_Array, f"__i{_name}__", _operator(_ufunc, in_place=True))


@functools.lru_cache(256)
def _imitation(kind: Any) -> Any:
    if kind is np.ndarray:
        return _Array
    if not issubclass(kind, np.ndarray):
        return kind
    bases = tuple(map(_imitation, kind.__bases__))
    new = type.__new__(type(kind), kind.__name__, bases, {"__class__": property(lambda self: kind)})
    for name, entry in vars(kind).items():
        if name not in _OF_EACH_CLASS:
            setattr(new, name, _entering(entry) if name in _HOOKS and callable(entry) else entry)
    return new


def inherited(parent: Any) -> Any:
    """What ``super()`` is to be in a method that runs on a stand-in. Python's own leads to ndarray."""
    x = parent.__self__
    is_real = isinstance(x, Subclassed) and not issubclass(parent.__thisclass__, Subclassed)
    return super(_imitation(parent.__thisclass__), x) if is_real else parent


def _entering(hook: Function) -> Function:
    """NumPy calls these from C, which would end the adapting."""
    return lambda *args, **kwargs: callee(hook)(*args, **kwargs)
