"""Everything that NumPy lets us override is supported, or refused for a stated reason.

``python -m tests.array.functions.test_coverage`` rewrites the lists in docs/numpy.md.
"""

import importlib
import re
import textwrap
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import overrides

import duals
from duals._array.dispatch import CREATORS, FUNCTIONS
from duals._array.ufuncs import UFUNCS
from tests.array.functions.calls import CALLS

for _module in ("fft", "polynomial", "lib.recfunctions"):  # NumPy lists only what has been imported
    importlib.import_module(f"numpy.{_module}")

REFUSED = {
    "They take integers": "bitwise_count gcd lcm left_shift right_shift packbits unpackbits",
    "They take dates": "busday_count busday_offset datetime_as_string is_busday isnat",
    "A file cannot hold a derivative: save `duals.stop_gradient(x)`": "save savetxt savez savez_compressed",
    "They read constants: leave out `like=`": "frombuffer fromfile fromstring genfromtxt loadtxt",
    "It is about raw memory: use `np.asarray(a, like=x)`": "require",
    "Not written: use `np.digitize` and `np.add.at`": "histogram2d histogramdd",
    "NumPy has replaced it with `np.isin`": "in1d",
}
REFUSED_NAMES = " ".join(REFUSED.values()).split()
# These take text, or arrays with named fields.
REFUSED_MODULES = ("numpy.char", "numpy.strings", "numpy.lib.recfunctions")
# They expose raw memory.
MISSING_ATTRIBUTES = {"ctypes", "data", "setfield"}
# NumPy 2.2 still lists these, but only to say that they have been removed.
GONE_ATTRIBUTES = {"itemset", "newbyteorder", "ptp", "tostring"}
# Supported, but only in NumPy from 2.6 on.
NEW_FUNCTIONS = {"minmax", "top_k"}

PAGE = Path(__file__).parents[3] / "docs" / "numpy.md"


def full_name(function):
    return f"{function.__module__}.{function.__name__}"


def unsupported_functions():
    # By name, since NumPy lists a wrapper of its own for some functions that take like=.
    supported = {
        full_name(function) for function in (*FUNCTIONS, *CREATORS) if hasattr(function, "__module__")
    }
    functions = overrides.get_overridable_numpy_array_functions()
    return [f for f in functions if full_name(f) not in supported and "polynomial" not in f.__module__]


def unsupported_ufuncs():
    """Those outside NumPy's main namespace are private, or take text."""
    return [
        f
        for f in overrides.get_overridable_numpy_ufuncs()
        if f not in UFUNCS and vars(np).get(f.__name__) is f
    ]


def test_each_function_is_supported_or_has_a_reason():
    left = {f.__name__ for f in unsupported_functions() if f.__module__ not in REFUSED_MODULES}
    left |= {ufunc.__name__ for ufunc in unsupported_ufuncs()}
    assert left == {name for name in REFUSED_NAMES if hasattr(np, name)}


def test_unsupported_functions_raise():
    x = duals.Dual(np.ones(2), np.ones(2))
    for function in unsupported_functions():
        with pytest.raises(duals.DerivativeLostError, match=function.__name__):
            x.__array_function__(function, (type(x),), (x,), {})
    for ufunc in unsupported_ufuncs():
        with pytest.raises(duals.DerivativeLostError, match=ufunc.__name__):
            ufunc(*[x] * ufunc.nin)


def test_each_method_and_attribute_is_there():
    x = duals.Dual(np.ones((2, 2)), np.ones((2, 2)))
    missing = {name for name in dir(np.ndarray) if not name.startswith("_") and not hasattr(x, name)}
    assert missing - GONE_ATTRIBUTES == MISSING_ATTRIBUTES


def families():
    """The names of the supported functions, under their headings."""
    found = {"Functions": set(NEW_FUNCTIONS)}
    for function in FUNCTIONS:
        if getattr(np, function.__name__, None) is function:
            found.setdefault("Functions", set()).add(function.__name__)
        elif getattr(np.emath, function.__name__, None) is function:
            found.setdefault("`np.emath`", set()).add(function.__name__)
    found["With `like=`"] = {function.__name__ for function in CREATORS}
    found["Ufuncs"] = {ufunc.__name__ for ufunc in UFUNCS if getattr(np, ufunc.__name__, None) is ufunc}
    return dict(sorted(found.items(), key=lambda family: -len(family[1])))


def test_each_function_is_in_the_table_of_calls():
    called = set(re.findall(r"\w+", " ".join(CALLS)))
    elsewhere = {"sinc", "i0", "fix"}  # tested with the elementwise rules, and deprecated
    elsewhere |= NEW_FUNCTIONS - set(dir(np))
    assert (families()["Functions"] | families()["With `like=`"]) - called <= elsewhere


def listed(names):
    return ", ".join(f"`{name}`" for name in sorted(names))


def current_page():
    supported = "\n\n".join(
        textwrap.fill(f"**{title}:** {listed(names)}", 100) for title, names in families().items()
    )
    rows = [f"| {listed(names.split())} | {reason} |" for reason, names in REFUSED.items()]
    refused = "\n".join(["| Refused | Why |", "|---|---|", *rows])
    page = PAGE.read_text(encoding="utf-8")
    for mark, text in (("supported", supported), ("refused", refused)):
        page = re.sub(f"(?s)(<!-- {mark}:.*?-->).*?(<!-- end -->)", rf"\1\n{text}\n\2", page)
    return page


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == current_page(), __doc__


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
