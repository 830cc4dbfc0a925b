"""The callable that a transform, `adapt` or `jit` returns."""

import functools
import sys
import types
from collections.abc import Callable
from typing import Any

from duals.errors import DualsTypeError

Function = Callable[..., Any]


class Wrapper:
    """``maker(inner, **options)``. It has the name and signature of `inner`, and pickles as that call."""

    __slots__ = ("__dict__", "__weakref__")
    _adapts = False  # whether it runs an adapted copy of `inner`

    def __init__(self, maker: Function, inner: Function, **options: Any) -> None:
        if not callable(inner):
            raise DualsTypeError(f"{maker.__name__} takes a function, not {type(inner).__name__}.")
        functools.update_wrapper(self, inner, updated=())  # type: ignore[arg-type]
        self._maker, self._inner, self._options = maker, inner, options

    def _around(self, inner: Function) -> Any:
        """The same wrapper around another function."""
        return self._maker(inner, **self._options)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)  # type: ignore[arg-type]

    def __reduce__(self) -> str | tuple[Function, tuple[Function]]:
        # Used as a decorator, this has taken the name by which `inner` would be pickled.
        name: str = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is self:
            return name
        maker = functools.partial(self._maker, **self._options) if self._options else self._maker
        return maker, (self._inner,)

    def __repr__(self) -> str:
        return f"duals.{self._maker.__name__}({getattr(self._inner, '__name__', self._inner)})"


class Equivalent(Wrapper):
    """A wrapper that gives what `inner` gives, and so has its attributes, such as an event's `terminal`."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._inner, name)
