"""What dataclasses and attrs classes declare. An instance of either is a *record*."""

import dataclasses
import functools
import re
from typing import Any, NamedTuple

# Of an annotation's text: the modules, and what only says how the numbers are held.
_AROUND = re.compile(
    r"ndarray\[tuple\[.*?\]|\w+\.|\b(class\b|None\b|(NDArray|dtype|Optional|Sequence|list|tuple)\[)"
    r"|\b(Final|Literal)\["
)
_INT = re.compile(r"u?int(\d+|p|_|eger)?|\d+")


class Field(NamedTuple):
    keyword: str | None  # by which the constructor takes it, if it does
    is_given: bool  # by that keyword or by a default, so that no code of the class can have computed it
    is_optional: bool  # whether its default is None, which code of the class may replace
    is_int: bool  # whether it is annotated as one, or as an array or a list of them
    is_array: bool  # whether it is annotated as nothing else, so that a list there stands for one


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
        is_private, begins_empty = x.name.startswith("_"), _begins_empty(x)
        is_taken = x.init and not (is_private and begins_empty)
        is_computed = has_hook or is_private or begins_empty or not _has_default(x)
        found[x.name] = Field(
            getattr(x, "alias", x.name) if is_taken else None,
            is_taken or not is_computed,
            has_hook and x.default is None,
            _is_int(x.type),
            _is_array(x.type),
        )
    return found


def _begins_empty(field: Any) -> bool:
    """As a cache does."""
    factory = getattr(field, "default_factory", getattr(field.default, "factory", None))
    return field.default is None or factory in (dict, list)


def _has_default(field: Any) -> bool:
    """One that does not read the other fields."""
    if isinstance(field, dataclasses.Field):
        return field.default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING
    return repr(field.default) != "NOTHING" and not getattr(field.default, "takes_self", False)


def _is_int(annotation: Any) -> bool:
    """From its text, since it may be no more than that."""
    text = re.sub(r"Annotated\[([^,]*),.*", r"\1", str(annotation))
    words = re.findall(r"\w+", _AROUND.sub(" ", text))
    return bool(words) and all(map(_INT.fullmatch, words))


def _is_array(annotation: Any) -> bool:
    text = str(annotation).lower()
    return "array" in text and not re.search("list|sequence|arraylike", text)
