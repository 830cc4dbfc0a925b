"""The arrays of xarray and pint, which wrap any array that has NumPy's protocols, and so wrap ours.

By NEP 13 and NEP 18 an array leaves each operation to its wrapper, which comes back with the bare arrays.
"""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

# No protocol tells a wrapper from any other array. With each package goes the attribute for what is inside.
_PACKAGES = {"xarray": "data", "pint": "magnitude"}


@functools.lru_cache(1024)
def _package(kind: type) -> str:
    packages = (str(base.__module__).partition(".")[0] for base in kind.__mro__)
    return next(filter(_PACKAGES.__contains__, packages), "") if hasattr(kind, "__array_ufunc__") else ""


def is_wrapper(kind: type) -> bool:
    return bool(_package(kind))


def has_wrapper(items: Iterable[Any]) -> bool:
    return any(map(_package, map(type, items)))  # type: ignore[arg-type]


def has_units(kind: type) -> bool:
    """Whether it is pint's, to which NumPy dispatches its functions too."""
    return _package(kind) == "pint"


@functools.lru_cache(1024)
def is_labelled(kind: type) -> bool:
    """Whether it is a wrapper that most of NumPy's functions take for its array, as they do a DataArray."""
    return _wraps_one(kind) and not has_units(kind)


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
        return x.copy(deep=False, data=new) if is_labelled(type(x)) else type(x)(new, x.units)
    if is_wrapper(type(x)) and isinstance(x, Mapping):  # a Dataset
        return x.copy(data={name: map_inside(function, inside(item)) for name, item in x.items()})  # type: ignore[attr-defined]
    return function(x)


def arrays_in(x: Any) -> list[Any]:
    """All that `map_inside` would give to its function."""
    if is_wrapper(type(x)) and isinstance(x, Mapping):
        return list(map(bare, x.values()))
    return [bare(x)]
