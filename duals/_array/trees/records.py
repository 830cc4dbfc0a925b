"""What dataclasses and attrs classes declare. An instance of either is a *record*."""

import dataclasses
import functools
import re
from typing import Any, NamedTuple

_INT = re.compile(r"\b[uU]?[iI]nt(\d+|p|_|eger)?\b")
_SHAPE = re.compile(r"ndarray\[tuple\[.*?\]")  # the part of an array's type that is about its axes


class Field(NamedTuple):
    keyword: str | None  # by which the constructor takes it, if it does
    is_int: bool  # whether it is annotated as one, or as an array or a list of them


def declares_fields(kind: type) -> bool:
    """A class that converts to an array stands for that array."""
    is_declared = dataclasses.is_dataclass(kind) or hasattr(kind, "__attrs_attrs__")
    return is_declared and not hasattr(kind, "__array__")


def fields(record: object) -> dict[str, Field]:
    kind: Any = type(record)
    return _fields(kind)


@functools.lru_cache(256)
def _fields(kind: Any) -> dict[str, Field]:
    declared = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else kind.__attrs_attrs__
    return {x.name: Field(getattr(x, "alias", x.name) if x.init else None, _is_int(x.type)) for x in declared}


def _is_int(annotation: Any) -> bool:
    """From its text, since it may be no more than that."""
    text = _SHAPE.sub("", str(annotation))
    return _INT.search(text) is not None and "float" not in text and "complex" not in text
