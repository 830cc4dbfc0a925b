"""The inner loops of ufuncs, which native code calls for NumPy's own bits, or for a special function."""

import ctypes
import functools
import sys
from typing import Any, NamedTuple

import numpy as np

# Those of our operations whose ufunc in scipy.special needs no interpreter. Boost's do, for their warnings.
SCIPYS = ["gamma", "gammaln", "rgamma", "psi", "zeta", "poch", "beta", "betaln", "gammainc", "gammaincc"]
SCIPYS += ["log_ndtr", "ndtri", "erfcx", "i0e", "i1e", "j0", "j1", "k0e", "k1e"]


class InnerLoop(NamedTuple):
    """Two addresses, and the bytes from one entry to the next in each operand and in the result."""

    function: int
    data: int
    steps: tuple[int, ...]


class _Ufunc(ctypes.Structure):
    """How PyUFuncObject, a public struct of NumPy's C API, goes on after the object header."""

    _fields_ = (
        *((name, ctypes.c_int) for name in ("nin", "nout", "nargs", "identity")),
        *((name, ctypes.POINTER(ctypes.c_void_p)) for name in ("functions", "data")),
        ("ntypes", ctypes.c_int),
    )


def inner_loop(ufunc: Any, dtype: Any, repeats: list[bool]) -> InnerLoop | None:
    """The loop for operands of `dtype`, of which some repeat one value.

    None for another library's ufunc, whose loop might need the interpreter.
    """
    if not isinstance(ufunc, np.ufunc) or ufunc is not vars(np).get(ufunc.__name__, False):
        return None
    return _loop(ufunc, dtype, repeats)


@functools.cache
def scipys_loop(name: str) -> InnerLoop | None:
    """In double precision. SciPy wraps the ufunc for Hurwitz's zeta in a function."""
    ufunc = getattr(sys.modules.get("scipy.special._ufuncs"), "_zeta" if name == "zeta" else name, None)
    return _loop(ufunc, np.dtype(float), [False] * ufunc.nin) if isinstance(ufunc, np.ufunc) else None


def _loop(ufunc: np.ufunc, dtype: Any, repeats: list[bool]) -> InnerLoop | None:
    fields = _Ufunc.from_address(id(ufunc) + object.__basicsize__)
    types = f"{dtype.char * ufunc.nin}->{dtype.char}"
    if (fields.nin, fields.nargs, fields.ntypes) != (ufunc.nin, ufunc.nargs, ufunc.ntypes):
        return None
    if types not in ufunc.types or not fields.functions[at := ufunc.types.index(types)]:
        return None
    steps = tuple(0 if repeated else dtype.itemsize for repeated in (*repeats, False))
    return InnerLoop(fields.functions[at], (fields.data and fields.data[at]) or 0, steps)
