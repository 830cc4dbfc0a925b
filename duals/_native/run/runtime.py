"""The bridge from Python to compiled regions: the .ll files, and the tables that drive them."""

import ctypes
import functools
import importlib.resources
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from duals._core.conventions import error_state, errors_matter, open_blocks
from duals._core.types import Shape
from duals._native.codegen import machine
from duals._native.state.facts import CONTEXT, MEMORY, Fact, Row, Slot
from duals.errors import DualsValueError

ARRAY, FLOAT, FIXED, BYTES, SAME, INT = range(6)
_NO_ARGUMENTS = 0x04
_FASTCALL_WITH_KEYWORDS = 0x80 | 0x02
_POOL_BYTES = 64


class Item(NamedTuple):
    """An argument or a result of a region, as entry.ll describes it."""

    kind: int
    place: int
    type: Any
    value: Any = None
    nbytes: int = 0
    format: str = ""
    shape: Shape = ()
    source: Slot | None = None


def _compile(name: str) -> machine.Code:
    source = importlib.resources.files(__package__).joinpath(name).read_text()
    for symbol in re.findall(r"^declare .*@(Py\w+)", source, re.MULTILINE):
        machine.link(symbol, getattr(ctypes.pythonapi, symbol))
    code = machine.Machine(portable=True).compile(source)
    # Never freed: at exit, a helper thread or a builtin may still be using it.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))
    return code


def _definition(address: int, convention: int) -> int:
    """A PyMethodDef, which is never freed."""
    name = ctypes.create_string_buffer(b"compiled")
    definition = (ctypes.c_uint64 * 4)(ctypes.addressof(name), address, convention, 0)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((name, definition)))
    return ctypes.addressof(definition)


@functools.cache
def _definitions() -> tuple[int, int]:
    """Those of a checker and of an entry."""
    checks = _compile("checks.ll")
    for name in ("duals_holds", "duals_fetch"):
        machine.link(name, checks.address(name))
    entry = _definition(_compile("entry.ll").address("duals_entry"), _FASTCALL_WITH_KEYWORDS)
    return _definition(checks.address("duals_checker"), _NO_ARGUMENTS), entry


class _Unhindered(Fact):
    """No thread asks for plain calls, and `np.errstate` asks for no more than warnings."""

    def __init__(self) -> None:
        self._zero = np.zeros_like(open_blocks)
        self._harmless = ctypes.py_object(object())  # the last such state, which needs no second look

    def holds(self) -> bool:
        if errors_matter():
            return False
        self._harmless.value = error_state.get()
        return True

    def rows(self) -> Iterator[Row]:
        yield Row(MEMORY, 0, open_blocks.ctypes.data, self._zero.ctypes.data, self._zero.nbytes)
        yield Row(CONTEXT, 0, id(error_state), id(self), ctypes.addressof(self._harmless))


UNHINDERED = _Unhindered()


def _rows(facts: Iterable[Fact]) -> Any:
    return np.array([row for fact in facts for row in fact.rows()], np.uint64)


def checker(facts: Sequence[Fact]) -> Callable[[], bool]:
    """A builtin that tells whether all of `facts` hold."""
    rows = _rows(facts)
    return _new_builtin(_definitions()[0], (rows.ctypes.data, len(rows), rows, facts), None)


@functools.cache
def link_threads() -> None:
    code = _compile("threads.ll")
    machine.link("duals_parallel", code.address("duals_parallel"))
    if hasattr(os, "register_at_fork"):
        forget_threads = functools.partial(ctypes.memset, code.address("duals_pool"), 0, _POOL_BYTES)
        os.register_at_fork(after_in_child=forget_threads)


@functools.cache
def link_signals() -> None:
    machine.link("duals_is_interrupted", _compile("signals.ll").address("duals_is_interrupted"))


def thread_limit() -> int:
    setting = os.environ.get("DUALS_NUM_THREADS")
    if not setting:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not setting.isdecimal() or not int(setting):
        raise DualsValueError(f"DUALS_NUM_THREADS must be a positive integer, not {setting!r}.")
    return int(setting)


class Region(NamedTuple):
    address: int
    frame_size: int
    stack_bytes: int  # of the arena, or 0 if the caller passes it
    releases_gil: bool
    keep: Any  # the code and the constants


_Maker = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
_new_builtin: Callable[..., Callable[..., Any]] = _Maker(("PyCFunction_NewEx", ctypes.pythonapi))


def builtin(
    region: Region,
    arguments: Sequence[Item],
    results: Sequence[Item] = (),
    is_tuple: bool = False,
    otherwise: Callable[..., Any] | None = None,
    facts: Sequence[Fact] = (),
) -> Callable[..., Any]:
    """A function that runs `region`.

    With `otherwise` it returns the results, and passes on any call that does not fit, that finds one
    of `facts` untrue or that raises a flag. Without, it returns the flags.
    """
    items = [*arguments, *results]
    shapes = [np.array(item.shape, np.int64) for item in items]
    words = [region.address, len(arguments), len(results), region.frame_size, region.stack_bytes]
    rows, sources = _rows(facts), [_rows([item.source] if item.source else []) for item in items]
    words += [region.releases_gil, id(otherwise) if otherwise else 0, is_tuple]
    words += [rows.ctypes.data, len(rows), sum(item.source is None for item in arguments)]
    for item, shape, source in zip(items, shapes, sources, strict=True):
        code = int.from_bytes(item.format.encode().ljust(2, b"\0")[:2], sys.byteorder)
        words += [item.kind, item.place, id(item.type) if item.type else 0, id(item.value)]
        words += [item.nbytes, code, shape.size, shape.ctypes.data, source.ctypes.data]
    table = np.array(words, np.uint64)
    holder = (table.ctypes.data, table, shapes, items, region, otherwise, facts, rows, sources)
    return _new_builtin(_definitions()[1], holder, None)
