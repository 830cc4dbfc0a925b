"""This processor, and LLVM as a way to get code for it. The only importer of llvmlite."""

import ctypes
import functools
import os
import weakref
from typing import Any

from duals._extras import require

llvm: Any = require("llvmlite.binding", "jit", "duals.jit")
llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


class Machine:
    """`lanes` doubles make a vector. A `portable` machine uses no special instructions and no vector math."""

    def __init__(self, portable: bool) -> None:
        features: Any = {} if portable else llvm.get_host_cpu_features()
        self._cpu = "" if portable else llvm.get_host_cpu_name()
        self._features = "" if portable else features.flatten()
        self.lanes, self._abi = (
            (8, "e") if features.get("avx512f") else (4, "d") if features.get("avx2") else (2, "b")
        )
        try:
            self._vector_math = None if portable else ctypes.CDLL("libmvec.so.1")
        except OSError:  # it is glibc's
            self._vector_math = None

    def vector_function(self, name: str, arity: int) -> str | None:
        """The symbol of libm's `name` for whole vectors, if there is one."""
        symbol = f"_ZGV{self._abi}N{self.lanes}{'v' * arity}_{name}"
        function = getattr(self._vector_math, symbol, None)
        if function is None:
            return None
        link(symbol, function)
        return symbol

    def compile(self, source: str) -> "Code":
        target = llvm.Target.from_triple(llvm.get_process_triple())
        return Code(source, target.create_target_machine(self._cpu, self._features, opt=1, jit=True))


class Code:
    """Machine code, which is freed with this object."""

    def __init__(self, source: str, target_machine: Any) -> None:
        context = llvm.create_context()
        module = llvm.parse_assembly(source, context)
        module.triple, module.data_layout = target_machine.triple, str(target_machine.target_data)
        module.verify()
        self._engine = llvm.create_mcjit_compiler(module, target_machine)
        # The collector could otherwise free the context before the engine that uses it.
        weakref.finalize(self, _free, self._engine, context).atexit = False
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name) or self._engine.get_global_value_address(name))


def _free(engine: Any, context: Any) -> None:
    engine.close()
    context.close()


def link(symbol: str, function: Any) -> None:
    """Let compiled code call a ctypes `function`, or use an address, by the name `symbol`."""
    llvm.add_symbol(symbol, ctypes.cast(function, ctypes.c_void_p).value)


_machine = functools.cache(Machine)


def current() -> Machine:
    return _machine(os.environ.get("DUALS_PORTABLE", "0") not in ("", "0"))
