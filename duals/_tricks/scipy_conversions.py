"""What ``__array__`` gives to SciPy's Python functions, which convert their arguments without dispatch.

Only the stack shows who is asking. A sparse matrix leaves ``A @ x`` to `x` only if `x` converts to a 0-d
object array, so it gets one. Code that would hand an array of objects to C is refused by name.
"""

import functools
import inspect
import sys
from importlib.machinery import ExtensionFileLoader
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NoReturn

import numpy as np

from duals._array.foreign.objects import lost
from duals._array.handle import unwrap
from duals._core.tags import Tracer, is_active, peek, pin
from duals._scipy.special.composites import COMPOSITES, WRAPPERS
from duals._tricks.callers import module_of, outwards
from duals._tricks.decoys import boxed, decoy_for

_LIBRARIES = ("scipy.", "numpy.")  # SciPy may convert through a Python function of NumPy's
_CHECK_TYPES = ("scipy.signal._sigtools", "scipy.interpolate._dierckx")
# Code that would fail on an object array, with a message that is no help.
_NO_OBJECTS = (
    *("scipy._lib._util._asarray_validated", "scipy.interpolate._cubic.", "scipy.special._basic.polygamma"),
    *("scipy.linalg._basic.", "scipy.linalg._decomp", "scipy.sparse.linalg._dsolve."),
    "scipy.stats._distn_infrastructure.",
)


def convert(x: Any) -> Any:
    """What SciPy's code gets for `x`, if that has called ``__array__``. None for the usual object array."""
    for frame in outwards(3):
        module, name = module_of(frame), frame.f_code.co_name
        if not module.startswith(_LIBRARIES):
            break
        if name == "array_namespace" and frame.f_back and module_of(frame.f_back) == WRAPPERS:
            return np.zeros((), x.dtype)  # it only asks whose array this is, and then calls the ufunc on `x`
        if (module, name) == ("scipy._lib._util", "wrapper"):  # the decorator that batches scipy.linalg
            module = getattr(frame.f_locals.get("f"), "__module__", module)
        if module.startswith("scipy.sparse._"):
            if name == "_matmul_dispatch" and frame.f_locals.get("other") is x:
                return boxed(None)
            if is_active(unwrap(x)):
                raise lost("This use of a SciPy sparse matrix", unwrap(x), "If it is small, use a dense one.")
        if f"{module}.{name}".startswith(_NO_OBJECTS) and is_active(unwrap(x)):
            raise lost(_outermost_name(frame) or "This SciPy function", unwrap(x))
        if module.startswith("scipy.") and _reaches_c(frame.f_code, module):
            if is_active(value := unwrap(x)):
                return _refused(value, f"{_public_name(frame, module)} calls compiled code, which", module)
            return np.array(pin(value))
        if module.startswith("scipy.special.") and name in COMPOSITES:
            return decoy_for(x, frame, name)
    return None


def _refused(value: Tracer, subject: str, module: str) -> Any:
    """MINPACK prints an error. So one that shows that `f` needs adapting waits until `f` has returned."""

    def refuse() -> NoReturn:
        raise lost(subject, value)

    notes = value.tag.notes
    if module != "scipy.optimize._minpack_py" or not notes or notes.is_unread or notes.setting.way != "first":
        refuse()
    notes.error = notes.error or lost(subject, value)
    notes.checks.append(refuse)
    return np.array(peek(value))


@functools.cache
def _reaches_c(code: CodeType, module: str) -> bool:
    """Hand-written C may take the pointers in an array of objects for floats, or copy them uncounted."""
    waiting, seen = [(code, vars(sys.modules[module]))], {code}
    while waiting:
        code, names = waiting.pop()
        waiting += [(inner, names) for inner in code.co_consts if type(inner) is CodeType]
        for x in map(names.get, code.co_names):
            if type(x) is ModuleType:
                if _is_unsafe(x):
                    return True
                helpers = list(map(vars(x).get, code.co_names)) if x.__name__.startswith("scipy.") else []
            else:
                helpers = [x]
            for f in (inspect.unwrap(f) for f in helpers if type(f) is FunctionType):
                if type(f) is FunctionType and f.__code__ not in seen and f.__module__.startswith("scipy."):
                    seen.add(f.__code__)
                    waiting.append((f.__code__, f.__globals__))
    return False


def _is_unsafe(module: ModuleType) -> bool:
    is_compiled = isinstance(module.__loader__, ExtensionFileLoader) and module.__name__.startswith("scipy.")
    checks_types = module.__name__ in _CHECK_TYPES or hasattr(module, "__f2py_numpy_version__")
    return is_compiled and not checks_types


def _public_name(frame: FrameType, module: str) -> str:
    return f"{'.'.join(module.split('.')[:2])}'s {frame.f_code.co_qualname.partition('.')[0]}"


def _outermost_name(frame: FrameType | None) -> str | None:
    """Of the function of SciPy's that the user has called, if `frame` runs inside one."""
    name = None
    while frame and (module := module_of(frame)).startswith((*_LIBRARIES, "duals._array.", "duals._adapt.")):
        if module.startswith("scipy.") and not module.startswith("scipy._"):
            name = _public_name(frame, module)
        frame = frame.f_back
    return name


def refuse_conversion(value: Tracer) -> None:
    """Name the SciPy function, if it is one that wants plain floats: the user has no line to rewrite."""
    if name := _outermost_name(sys._getframe(1)):
        raise lost(f"{name} converts to plain floats, which", value)
