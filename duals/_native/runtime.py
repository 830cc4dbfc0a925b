"""The bridge from Python to compiled regions: entry.ll and threads.ll, and the tables that drive them."""

import ctypes
import functools
import importlib.resources
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from duals._core.conventions import open_strict_blocks
from duals._native import machine
from duals._typing import Shape
from duals.errors import DualsValueError

ARRAY, FLOAT, FIXED, BYTES = range(4)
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


def _compile(name: str) -> machine.Code:
    source = importlib.resources.files(__package__).joinpath(name).read_text()
    for symbol in re.findall(r"^declare .*@(Py\w+)", source, re.MULTILINE):
        machine.link(symbol, getattr(ctypes.pythonapi, symbol))
    code = machine.Machine(portable=True).compile(source)
    # Never freed: at exit, a helper thread or a builtin may still be using it.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))
    return code


@functools.cache
def _method_definition() -> Any:
    machine.link("duals_strict", open_strict_blocks.ctypes.data)
    name = ctypes.create_string_buffer(b"compiled")
    entry = _compile("entry.ll").address("duals_entry")
    definition = (ctypes.c_uint64 * 4)(ctypes.addressof(name), entry, _FASTCALL_WITH_KEYWORDS, 0)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((name, definition)))
    return definition


@functools.cache
def link_threads() -> None:
    code = _compile("threads.ll")
    machine.link("duals_parallel", code.address("duals_parallel"))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            after_in_child=functools.partial(ctypes.memset, code.address("duals_pool"), 0, _POOL_BYTES)
        )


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
    stack_bytes: int
    releases_gil: bool
    keep: Any  # the code and the constants


_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def builtin(
    region: Region,
    arguments: Sequence[Item],
    results: Sequence[Item] = (),
    is_tuple: bool = False,
    otherwise: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """A function that runs `region`.

    With `otherwise` it returns the results, and passes on any call that does not fit or that raises
    a flag. Without, it returns the flags.
    """
    items = [*arguments, *results]
    shapes = [np.array(item.shape, np.int64) for item in items]
    words = [region.address, len(arguments), len(results), region.frame_size, region.stack_bytes]
    words += [region.releases_gil, id(otherwise) if otherwise else 0, is_tuple]
    for item, shape in zip(items, shapes, strict=True):
        code = int.from_bytes(item.format.encode().ljust(2, b"\0")[:2], sys.byteorder)
        words += [item.kind, item.place, id(item.type) if item.type else 0, id(item.value)]
        words += [item.nbytes, code, shape.size, shape.ctypes.data]
    table = np.array(words, np.uint64)
    holder = (table.ctypes.data, table, shapes, items, region, otherwise)
    function: Callable[..., Any] = _new_builtin(ctypes.addressof(_method_definition()), holder, None)
    return function
