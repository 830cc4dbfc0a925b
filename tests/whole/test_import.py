"""Importing duals changes nothing else in the process. Each test starts an interpreter of its own."""

import ctypes
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EVERYTHING = "from duals import *"  # which loads the lazy names too


def printed_by(script):
    # A Dask cluster in an earlier test leaves a setting of glibc's allocator behind.
    env = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    return subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=env, text=True).strip()


def test_it_loads_no_extra():
    script = "import sys, duals; print({'scipy', 'llvmlite', 'graphviz', 'tqdm'} & set(sys.modules))"
    assert printed_by(script) == "set()"


SETTINGS = """
import atexit, builtins, copyreg, gc, logging, math, os, random, signal, sys, threading, warnings
import numpy as np

def settings():
    return {{
        "warnings": (warnings.filters[:], warnings.showwarning),
        "NumPy": (np.geterr(), np.geterrcall(), np.getbufsize(), np.get_printoptions()),
        "generators": (random.getstate(), np.random.get_state()[1].tolist()),
        "environment": (dict(os.environ), os.getcwd()),
        "hooks": (sys.excepthook, sys.unraisablehook, sys.displayhook, sys.gettrace(), sys.getprofile()),
        "exit": atexit._ncallbacks(),
        "imports": (sys.path[:], sys.meta_path[:], sys.path_hooks[:]),
        "interpreter": (sys.getrecursionlimit(), gc.isenabled(), gc.get_threshold(), gc.callbacks[:]),
        "signals": [signal.getsignal(number) for number in signal.Signals],
        "threads": threading.enumerate(),
        "logging": (logging.root.level, logging.root.handlers[:]),
        "pickling": dict(copyreg.dispatch_table),
        "functions": [
            {{name: id(x) for name, x in vars(module).items() if callable(x)}}
            for module in (builtins, math, np, np.linalg)
        ],
    }}

before = settings()
{}
print([name for name, value in settings().items() if value != before[name]])
"""


def test_it_changes_no_setting():
    assert printed_by(SETTINGS.format(EVERYTHING)) == "[]"


# Whether glibc maps a large block on its own, which it does until it has freed a larger one.
IS_MAPPED = """
import ctypes
import numpy as np
import duals
{}

class Info(ctypes.Structure):
    _fields_ = [("others", ctypes.c_size_t * 4), ("mapped", ctypes.c_size_t), ("rest", ctypes.c_size_t * 5)]

info = ctypes.CDLL(None).mallinfo2
info.restype = Info
before = info().mapped
block = bytearray(20_000_000)
print(info().mapped - before >= len(block))
"""
needs_glibc = pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or not hasattr(ctypes.CDLL(None), "mallinfo2"),
    reason="the C library is not glibc 2.33 or later",
)


@needs_glibc
@pytest.mark.parametrize("step", [EVERYTHING, "duals.hessian(lambda x: np.sum(x**3))(np.ones(20))"])
def test_it_leaves_the_allocator_alone_and_so_does_a_small_pass(step):
    assert printed_by(IS_MAPPED.format(step)) == "True"


@needs_glibc
@pytest.mark.parametrize("transform", ["derivative(f)", "grad(f, mode='forward')", "grad(f, mode='reverse')"])
def test_a_large_pass_keeps_freed_memory_though_its_input_and_output_are_small(transform):
    step = f"f = lambda a: np.sum(a * np.ones(10_000)); duals.{transform}(1.0)"
    assert printed_by(IS_MAPPED.format(step)) == "False"
