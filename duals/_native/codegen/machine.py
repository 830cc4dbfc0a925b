"""This processor, and LLVM as a way to get code for it. The only importer of llvmlite."""

import contextlib
import ctypes
import functools
import os
import platform
import re
import signal
import sys
import threading
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any, ParamSpec, TypeVar

from duals._core.extras import require
from duals._native.codegen import exponentials
from duals._native.ir.graph import ROUNDINGS

P = ParamSpec("P")
R = TypeVar("R")

llvm: Any = require("llvmlite.binding", "jit", "duals.jit")

# One thread uses LLVM at a time, and a fork waits for it, so that no child inherits a held lock.
lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)

# LLVM turns these intrinsics into calls of libm on a processor that has no instruction for them.
_MAY_BE_CALLS = [name + suffix for name in ROUNDINGS for suffix in ("", "f")]


def _exclusive(function: Callable[P, R]) -> Callable[P, R]:
    """Run `function` under the lock, and hold back Ctrl-C until it has ended.

    llvmlite takes its own lock and hands over its objects in Python, so an exception between two
    of its lines leaves that lock held, or memory with two owners. Every use of it goes through here.
    """

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        with lock:
            handler = signal.getsignal(signal.SIGINT)
            if not callable(handler) or threading.current_thread() is not threading.main_thread():
                return function(*args, **kwargs)
            held: dict[int, FrameType | None] = {}  # the arguments of the handler's call
            try:
                _on_interrupt(held.__setitem__)
                return function(*args, **kwargs)
            finally:
                _on_interrupt(handler)
                if held:
                    handler(*held.popitem())

    return call


def _on_interrupt(handler: Any) -> None:
    with contextlib.suppress(ValueError):  # a subinterpreter has a main thread, but gets no signals
        signal.signal(signal.SIGINT, handler)


class Machine:
    """`lanes` doubles make a vector. A `portable` machine uses no special instructions and no vector math."""

    @_exclusive
    def __init__(self, portable: bool) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self._is_portable = portable
        features: Any = {} if portable else llvm.get_host_cpu_features()
        self._cpu = "" if portable else llvm.get_host_cpu_name()
        self._features = "" if portable else features.flatten()
        self.lanes, self._abi = (
            (8, "e") if features.get("avx512f") else (4, "d") if features.get("avx2") else (2, "b")
        )
        if platform.machine() == "aarch64":
            # These follow the vector calling convention, which passes vectors as the ordinary one does
            # and preserves more registers. So an ordinary call of them is sound.
            self._abi = "n"
        try:
            self._vector_math = None if portable else ctypes.CDLL("libmvec.so.1")
        except OSError:  # it is glibc's
            self._vector_math = None

    def has_its_own(self, name: str) -> bool:
        return name in exponentials.NAMES and not self._is_portable

    def vector_function(self, name: str, arity: int) -> str | None:
        """The symbol of the function `name` of libm, for whole vectors, if there is one."""
        if self.has_its_own(name):
            symbol = exponentials.symbol(name, self.lanes)
            link(symbol, self._exponentials.address(symbol))
            return symbol
        symbol = f"_ZGV{self._abi}N{self.lanes}{'v' * arity}_{name}"
        function = getattr(self._vector_math, symbol, None)
        if function is None:
            return None
        link(symbol, function)
        return symbol

    @functools.cached_property
    def _exponentials(self) -> "Code":
        return self.compile(exponentials.source(self.lanes))

    @_exclusive
    def compile(self, source: str, inlines: bool = False) -> "Code":
        """If it `inlines` the functions that ask for that, what they keep on the stack goes to registers."""
        _free_dropped_code()
        if sys.platform == "win32":
            _link_ucrt(source)
        target = llvm.Target.from_triple(llvm.get_process_triple())
        return Code(source, target.create_target_machine(self._cpu, self._features, opt=1, jit=True), inlines)


def _link_ucrt(source: str) -> None:
    """LLVM looks for a name in every loaded DLL, and may find the old msvcrt's before the one NumPy uses."""
    ucrt = ctypes.CDLL("ucrtbase")
    for name in (*re.findall(r"^declare double @(\w+)\(", source, re.MULTILINE), *_MAY_BE_CALLS):
        if hasattr(ucrt, name):
            link(name, getattr(ucrt, name))


# What LLVM holds for each `Code`, and the keys of those that are gone.
_owned: dict[Any, contextlib.ExitStack] = {}
_dropped: list[Any] = []


class Code:
    """Machine code, made by `Machine.compile`. Once this object is gone, the next compilation frees it.

    A finalizer could not: it runs at any point of any thread, where waiting for the lock may deadlock
    and where Python discards a KeyboardInterrupt. ``list.append`` runs no Python and takes no lock.
    """

    def __init__(self, source: str, target_machine: Any, inlines: bool) -> None:
        with contextlib.ExitStack() as parts:  # closed last to first, so the context outlives its users
            parts.enter_context(target_machine)
            context = parts.enter_context(llvm.create_context())
            module = parts.enter_context(llvm.parse_assembly(source, context))
            module.triple, module.data_layout = target_machine.triple, str(target_machine.target_data)
            module.verify()
            if inlines:
                _inline(module, target_machine)
            self._engine = parts.enter_context(llvm.create_mcjit_compiler(module, target_machine))
            self._engine.finalize_object()
            _owned[weakref.ref(self, _dropped.append)] = parts.pop_all()

    @_exclusive
    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name) or self._engine.get_global_value_address(name))


def _inline(module: Any, target_machine: Any) -> None:
    with (
        llvm.create_pipeline_tuning_options() as options,
        llvm.create_pass_builder(target_machine, options) as builder,
        llvm.create_new_module_pass_manager() as passes,
    ):
        for name in (
            "always_inliner",
            "sroa",
            "instruction_combine",
            "jump_threading",
            "loop_rotate",
            "sinking",
        ):
            getattr(passes, f"add_{name}_pass")()
        passes.run(module, builder)


def _free_dropped_code() -> None:
    while _dropped:
        _owned.pop(_dropped.pop()).close()


@_exclusive
def link(symbol: str, function: Any) -> None:
    """Let compiled code call a ctypes `function`, or use an address, by the name `symbol`."""
    llvm.add_symbol(symbol, ctypes.cast(function, ctypes.c_void_p).value)


_machine = functools.cache(Machine)


def current() -> Machine:
    return _machine(os.environ.get("DUALS_PORTABLE", "0") not in ("", "0"))
