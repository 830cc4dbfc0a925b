"""What a function's bytecode names. This needs no source, and covers the branches that do not run."""

import dis
import re
import weakref
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

_GLOBAL = {f"{verb}_{scope}" for verb in ("LOAD", "STORE", "DELETE") for scope in ("GLOBAL", "NAME")}
_GLOBAL |= {"LOAD_FROM_DICT_OR_GLOBALS"}
_STORES = {"STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "STORE_GLOBAL", "STORE_DEREF"}
_LOADS = {*dis.hasname, *dis.hasfree}
_GROWS = ("append", "extend")
_FIELDS = re.compile(r"\.(\w+)(?=[^{}]*\})")  # as in "{0.mass}"
# As in getattr(a.b, "c", d).
_BY_TEXT = re.compile(r"LOAD_\w+ (LOAD_ATTR )*LOAD_CONST (LOAD_\w+ )?(PRE)?CALL")


class Names(NamedTuple):
    variables: frozenset[str]  # global ones
    attributes: frozenset[str]
    words: frozenset[str]  # both of those
    texts: frozenset[str]  # which hasattr, getattr or an import may take as names
    read: frozenset[str]  # used otherwise than as in `a.b[i] += 1` or `a.append(x)`
    keyed: frozenset[tuple[str, str]]  # each name and text in a["b"]
    whole: frozenset[str]  # used in any other way
    stored: frozenset[str]
    imports: frozenset[tuple[str, int]]  # each with its count of leading dots
    # "type", "identity" and "True", which a stand-in would get wrong; "any attribute", by a computed name;
    # "errors", which it may catch; "loops" and patterns of "classes", which it may have.
    asks: frozenset[str]


_known: weakref.WeakKeyDictionary[CodeType, Names] = weakref.WeakKeyDictionary()


def names_in(code: CodeType) -> Names:
    """For `code` alone, without what is nested in it."""
    names = _known.get(code)
    if names is None:
        names = _known[code] = _analysed(code)
    return names


def _span(step: dis.Instruction) -> tuple[Any, Any]:
    """Where a step's source starts and ends. Without that record, it lies nowhere."""
    at = step.positions
    if at is None or at.col_offset is None:
        return object(), ()
    return (at.lineno, at.col_offset), (at.end_lineno, at.end_col_offset)


def _analysed(code: CodeType) -> Names:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    uses = {at: step for at, step in enumerate(steps) if step.opcode in _LOADS}
    loads = [at for at, step in uses.items() if step.opname.startswith(("LOAD", "IMPORT"))]
    keys = {at: steps[at + 1].argval for at in loads if _is_text_key(steps[at + 1 : at + 3])}
    named = [step for step in steps if step.opcode in dis.hasname]
    implied = frozenset(_FIELDS.findall(" ".join(x for x in code.co_consts if type(x) is str and "{" in x)))
    return Names(
        frozenset(step.argval for step in named if step.opname in _GLOBAL),
        frozenset(step.argval for step in named if step.opname not in _GLOBAL) | implied,
        frozenset(step.argval for step in named) | implied,
        frozenset(_words(code.co_consts)),
        frozenset(_read(steps, loads)) | implied,
        frozenset((steps[at].argval, key) for at, key in keys.items()),
        frozenset(steps[at].argval for at in loads if at not in keys) | implied,
        frozenset(step.argval for step in uses.values() if step.opname.startswith(("STORE", "DELETE"))),
        frozenset((x.argval, steps[at - 2].argval) for at, x in uses.items() if x.opname == "IMPORT_NAME"),
        frozenset(_questions(steps)),
    )


def _is_text_key(steps: list[dis.Instruction]) -> bool:
    if len(steps) < 2 or steps[0].opname != "LOAD_CONST" or type(steps[0].argval) is not str:
        return False
    return steps[1].opname == "BINARY_SUBSCR" or (steps[1].opname, steps[1].argrepr) == ("BINARY_OP", "[]")


def _read(steps: list[dis.Instruction], loads: list[int]) -> Iterator[str]:
    """A plain assignment counts too, since it may leave a result for the caller."""
    sums = [_span(step)[0] for step in steps if step.opname == "BINARY_OP" and step.argrepr in ("+=", "-=")]
    stores = [step for step in steps if step.opname in _STORES]
    yield from (step.argval for step in stores if step.opcode in _LOADS and _span(step)[0] not in sums)
    # The loads that lead to the target of a store begin where it does, and end within it.
    targets = {start: end for start, end in map(_span, stores) if start in sums}
    for at in loads:
        (start, end), after = _span(steps[at]), steps[at + 1]
        grows = after.opname in ("LOAD_ATTR", "LOAD_METHOD") and after.argval in _GROWS
        if not grows and (start not in targets or end > targets[start]):
            yield steps[at].argval


def _words(constants: Any) -> Iterator[str]:
    for constant in constants:
        if isinstance(constant, tuple | frozenset):
            yield from _words(constant)
        elif isinstance(constant, str) and constant.replace(".", "_").isidentifier():
            yield constant


def _questions(steps: list[dis.Instruction]) -> Iterator[str]:
    messages = [_span(step) for step in steps if step.opname == "RAISE_VARARGS"]
    for at, step in enumerate(steps):
        if step.opname == "IS_OP":
            other = steps[at - 1]
            if other.opname != "LOAD_CONST":
                yield "identity"
            elif isinstance(other.argval, bool):
                yield "True"
        elif step.opname in _GLOBAL and step.argval in ("getattr", "setattr"):
            is_called = step.opname == "LOAD_GLOBAL" and (step.arg or 0) & 1
            if not is_called or not _BY_TEXT.match(" ".join(x.opname for x in steps[at + 1 : at + 10])):
                yield "any attribute"
        elif step.opname == "MATCH_CLASS":
            yield from ["classes", *["any attribute"] * bool(step.arg or steps[at - 1].argval)]
        elif step.opname == "FOR_ITER" or ("JUMP_BACKWARD" in step.opname and "NO_INT" not in step.opname):
            yield "loops"
        elif step.opname == "PUSH_EXC_INFO":
            yield "errors"
        elif step.opname in _GLOBAL and step.argval == "id":
            yield "identity"
        elif step.opname in _GLOBAL and step.argval == "type" and steps[at + 1].argval != "self":
            start, end = _span(step)
            if not end or not any(last and first <= start and end <= last for first, last in messages):
                yield "type"
