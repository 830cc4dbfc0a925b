"""The callable that a transform returns, and the checks on a transform's options."""

import abc
import numbers
import typing
from typing import Any

from duals._core.types import Mode
from duals._core.wrapper import Equivalent, Function, Wrapper
from duals.errors import DualsTypeError, DualsValueError


class Transformed(Wrapper, metaclass=abc.ABCMeta):
    """The function that a transform returns, such as ``grad(f)``, also after `jit` or `adapt`.

    It has the name and the signature of `f`, and pickles if `f` does. The class is for annotations and
    `isinstance`: only transforms make one.

    Examples
    --------
    >>> def slope() -> duals.Transformed:
    ...     return duals.grad(np.sin)
    >>> slope()
    duals.grad(sin)
    """

    def __init__(self, transform: Function, f: Function, run: Function, **options: Any) -> None:
        # This is ``transform(f, **options)``, whose calls go to `run`.
        super().__init__(transform, f, **options)
        for name, value in options.items():
            _check(name, value)
        self._run = run

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._run(*args, **kwargs)


Transformed.register(Equivalent)  # to a type checker, `jit` and `adapt` return what they are given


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
