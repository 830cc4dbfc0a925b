"""Linear systems, where SciPy's own steps would serve a derivative or `jit` badly."""

from typing import Any

import scipy.signal

from duals._adapt.runtime import calls
from duals._core.session import session
from duals._core.tags import outermost_trace
from duals._core.wrapper import Function
from duals._scipy.rules import replacement


@replacement("scipy.signal.lsim", "scipy.signal.dlsim")
def _simulate(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Their loop over the samples is recorded as a user's is, so that `jit` does not unroll it."""
    if trace := outermost_trace():
        trace.note_hidden_loop()
    return calls.entered(original, session.capture and session.capture.blocks)(*args, **kwargs)


@replacement("scipy.signal.freqresp")
def _freqresp(original: Function, /, system: Any, w: Any = None, *args: Any, **kwargs: Any) -> Any:
    """SciPy would factor the two polynomials, and a repeated root has no derivative."""
    if w is not None and type(system) in (tuple, list) and len(system) == 2:
        system = calls.callee(scipy.signal.TransferFunction)(*system)
    return calls.entered(original)(system, w, *args, **kwargs)
