"""The callable that a transform returns, and the checks on a transform's options."""

import functools
import numbers
import sys
import types
import typing
from collections.abc import Callable
from typing import Any

from duals._typing import Mode
from duals.errors import DualsTypeError, DualsValueError


class Transformed:
    """``transform(f, **options)``. It has the signature of `f`, and pickles as that call."""

    def __init__(
        self, transform: Callable[..., Any], f: Callable[..., Any], run: Callable[..., Any], **options: Any
    ) -> None:
        if not callable(f):
            raise DualsTypeError(f"{transform.__name__} takes a function, not {type(f).__name__}.")
        for name, value in options.items():
            _check(name, value)
        functools.update_wrapper(self, f, updated=())
        self._transform, self._f, self._run, self._options = transform, f, run, options

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._run(*args, **kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Callable[..., Any], tuple[Any]]:
        # Used as a decorator, this has taken the name by which `f` would be pickled.
        name = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is self:
            return name
        return functools.partial(self._transform, **self._options), (self._f,)

    def __repr__(self) -> str:
        return f"duals.{self._transform.__name__}({getattr(self._f, '__name__', self._f)})"


def is_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _check(name: str, value: Any) -> None:
    if name == "mode" and value not in typing.get_args(Mode):
        raise DualsValueError(f"mode must be 'auto', 'forward' or 'reverse', not {value!r}.")
    if name == "argnums":
        items = value if isinstance(value, tuple | list) else [value]
        if not items or not all(map(is_integer, items)):
            raise DualsTypeError(f"argnums must be an int or a tuple of ints, not {value!r}.")
    if name == "executor" and value is not None:
        from concurrent.futures import Executor  # slow to import, and loaded by whoever has one

        if not isinstance(value, Executor):
            raise DualsTypeError(
                f"executor must be a concurrent.futures.Executor, such as ProcessPoolExecutor() or a Dask "
                f"client's get_executor(), not {value!r}."
            )
    if name in ("i", "j", "order", "batch_ndim") or (name == "chunk" and value is not None):
        if not is_integer(value):
            raise DualsTypeError(f"{name} must be an int, not {value!r}.")
        least = {"order": 0, "batch_ndim": 0, "chunk": 1}.get(name, value)
        if value < least:
            raise DualsValueError(f"{name} must be at least {least}, not {value}.")
