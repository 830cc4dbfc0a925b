"""What dataclasses and attrs classes declare. An instance of either is a *record*."""

import dataclasses
import functools
import re
from typing import Any, NamedTuple

# Of an annotation's text: the modules, and what only says how the numbers are held.
_AROUND = re.compile(
    r"ndarray\[tuple\[.*?\]|\w+\.|\b(class\b|None\b|(NDArray|dtype|Optional|Sequence|list|tuple)\[)"
)
_INT = re.compile(r"u?int(\d+|p|_|eger)?")


class Field(NamedTuple):
    keyword: str | None  # by which the constructor takes it, if it does
    is_given: bool  # by that keyword or by a default, so that no code of the class can have computed it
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
    has_hook = hasattr(kind, "__post_init__") or hasattr(kind, "__attrs_post_init__")
    found = {}
    for x in declared:
        keyword = getattr(x, "alias", x.name) if x.init else None
        is_computed = has_hook or getattr(x.default, "takes_self", False) or not _has_default(x)
        found[x.name] = Field(keyword, x.init or not is_computed, _is_int(x.type))
    return found


def _has_default(field: Any) -> bool:
    """A default of None, or under a private name, is how a cache begins."""
    if field.default is None or field.name.startswith("_"):
        return False
    if isinstance(field, dataclasses.Field):
        return field.default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING
    return repr(field.default) != "NOTHING"  # without importing attrs


def _is_int(annotation: Any) -> bool:
    """From its text, since it may be no more than that."""
    words = re.findall(r"\w+", _AROUND.sub(" ", str(annotation)))
    return bool(words) and all(map(_INT.fullmatch, words))
