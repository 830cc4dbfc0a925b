"""The arrays of xarray and pint, which wrap any array that has NumPy's protocols, and so wrap ours.

By NEP 13 and NEP 18 an array leaves each operation to its wrapper, which comes back with the bare arrays.
"""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

# No protocol tells a wrapper from any other array. With each package goes the attribute for what is inside.
_PACKAGES = {"xarray": "data", "pint": "magnitude", "duals": "_held"}
_remembered: Callable[[Callable[[type], Any]], Callable[[type], Any]] = functools.lru_cache(1024)


class Subclassed:
    """Our own wrapper, which adapted code gets in place of an instance of a subclass of ndarray."""

    __slots__ = ("__dict__", "__weakref__", "_held")
    _held: Any

    def _holding(self, array: Any) -> Any:
        """One like this around another array. If that is plain, a real instance."""
        raise NotImplementedError


@_remembered
def _package(kind: type) -> str:
    if issubclass(kind, Subclassed):
        return "duals"
    packages = {str(base.__module__).partition(".")[0] for base in kind.__mro__} - {"duals"}
    return min(packages & _PACKAGES.keys(), default="") if hasattr(kind, "__array_ufunc__") else ""


def is_wrapper(kind: type) -> bool:
    return bool(_package(kind))


def has_wrapper(items: Iterable[Any]) -> bool:
    return any(map(_package, map(type, items)))


def has_functions(kind: type) -> bool:
    """Whether it is a wrapper to which NumPy dispatches its functions, and not only its ufuncs."""
    return is_wrapper(kind) and hasattr(kind, "__array_function__")


@_remembered
def is_labelled(kind: type) -> bool:
    """Whether it is a wrapper that NumPy converts to its array with no complaint, as it does a DataArray."""
    return _wraps_one(kind) and bool(_package(kind) != "pint")


def _wraps_one(kind: type) -> bool:
    return is_wrapper(kind) and hasattr(kind, _PACKAGES[_package(kind)])


def inside(x: Any) -> Any:
    """What the wrapper `x` holds, which may be another."""
    return getattr(x, _PACKAGES[_package(type(x))])


def bare(x: Any) -> Any:
    """`x` without its labels and units."""
    return bare(inside(x)) if _wraps_one(type(x)) else x


def map_inside(function: Callable[[Any], Any], x: Any) -> Any:
    """`x` with `function` applied to each array that it wraps. If it is no wrapper, ``function(x)``."""
    if _wraps_one(type(x)):
        new = map_inside(function, inside(x))
        if issubclass(type(x), Subclassed):
            return x._holding(new)
        return x.copy(deep=False, data=new) if is_labelled(type(x)) else type(x)(new, x.units)
    if is_wrapper(type(x)) and isinstance(x, Mapping):  # a Dataset
        return x.copy(data={name: map_inside(function, inside(item)) for name, item in x.items()})  # type: ignore[attr-defined]
    return function(x)


def arrays_in(x: Any) -> list[Any]:
    """All that `map_inside` would give to its function."""
    if is_wrapper(type(x)) and isinstance(x, Mapping):
        return list(map(bare, x.values()))
    return [bare(x)]
