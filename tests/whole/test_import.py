"""Importing duals changes nothing else in the process. Each test starts an interpreter of its own."""

from tests.processes import printed_by


def test_it_loads_no_extra(tmp_path):
    script = "import sys, duals; print({'scipy', 'llvmlite', 'graphviz', 'tqdm'} & set(sys.modules))"
    assert printed_by(script, tmp_path) == "set()"


def test_a_plain_derivative_loads_neither_the_rewriter_nor_the_compiler(tmp_path):
    script = "import sys, duals; duals.grad(abs)(1.0); print(*sys.modules)"
    lazy = ("duals._adapt.r", "duals._native", "duals._solvers", "duals._scipy")
    assert [name for name in printed_by(script, tmp_path).split() if name.startswith(lazy)] == []


SETTINGS = """
import atexit, builtins, copyreg, gc, logging, math, os, random, signal, sys, threading, warnings
import numpy as np

def settings():
    return {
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
            {name: id(x) for name, x in vars(module).items() if callable(x)}
            for module in (builtins, math, np, np.linalg)
        ],
    }

before = settings()
from duals import *  # which loads the lazy names too
print([name for name, value in settings().items() if value != before[name]])
"""


def test_it_changes_no_setting(tmp_path):
    assert printed_by(SETTINGS, tmp_path) == "[]"
