"""The rules for SciPy's compiled code, and for the thin wrappers around it. All its other Python is entered.

A rule is registered under dotted names, and runs only if the call can reach one of our numbers. A name that
this version of SciPy lacks matches nothing, so whatever compiled code has taken its place is refused.
The rule for a method takes `self` first.
"""

import collections
import functools
import importlib
import itertools
import re
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from duals._adapt.arrays.promotable import call
from duals._adapt.runtime import calls, items
from duals._adapt.runtime.outside import call_outside
from duals._adapt.substitutes.faithful import Agreement, faithful, values
from duals._array.dispatch import on_values
from duals._array.handle import Handle
from duals._core.conventions import quiet
from duals._core.wrapper import Function
from duals._scipy.special.composites import behind_wrapper
from duals._tricks.callers import unwatched

F = TypeVar("F", bound=Function)

# Our module with the rules for each subpackage, which is loaded when that is first entered.
MODULES = {name: name for name in ("fft", "interpolate", "linalg", "ndimage", "signal", "spatial", "stats")}
MODULES["special"] = "special.functions"

# By the last part of the name, and then the whole. Each takes the original, and then its arguments.
RULES: dict[str, dict[str, Function]] = collections.defaultdict(dict)

_FUSED = re.compile(r"^__pyx_fuse_\d+")  # starts the name of one of Cython's functions, for a given type


def replacement(*names: str) -> Callable[[F], F]:
    """``rule(original, *args, **kwargs)`` runs in its place, on the arguments as adapted code holds them."""

    def register(rule: F) -> F:
        for name in names:
            RULES[name.rpartition(".")[2]][name] = rule
        return rule

    return register


def formula(*names: str, agrees: Agreement = "where finite", writes: int | None = None) -> Callable[[F], F]:
    """The original gives the value and the errors, and this NumPy code with its arguments the derivative.

    If the original `writes` its result into the argument at that place, the formula returns it instead.
    Our numbers must be among the arguments, or in lists or tuples there. Under `jit` the formula runs alone.
    """

    def register(function: F) -> F:
        def rule(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            if writes is None:
                return call(faithful(original, function, agrees), args, kwargs)
            out = args[writes]
            args = (*args[:writes], np.zeros(out.shape, out.dtype), *args[writes + 1 :])
            filled = functools.wraps(original)(lambda *a, **k: (original(*a, **k), a[writes])[1])
            return items.put(out, ..., call(faithful(filled, function, agrees), args, kwargs))

        replacement(*names)(rule)
        return function

    return register


def piecewise_constant(*names: str) -> None:
    """These write to nothing, and give indices, counts or truths. `jit` calls them again."""
    replacement(*names)(lambda original, /, *a, **k: call(on_values(original), a, k))


def loaded(name: str) -> Any:
    """What has this dotted name in the modules that are loaded, or None."""
    if name in sys.modules or "." not in name:
        return sys.modules.get(name)
    owner, _, last = name.rpartition(".")
    found = getattr(loaded(owner), last, None)
    return getattr(found, "__func__", found)


@functools.cache
def _register(subpackage: str) -> None:
    with unwatched():
        importlib.import_module(f"duals._scipy.{MODULES[subpackage]}")


def rule_for(f: Any, module: str) -> Function | None:
    """For `f` from that `module`. One that names no subpackage may be of any."""
    if (inner := behind_wrapper(f)) is not None:
        return cast(Function, calls.callee(inner))
    package = f"{module}.".split(".")[1]
    for name in [package] if package else MODULES:
        if name in MODULES and f"scipy.{name}" in sys.modules:
            _register(name)
    last = getattr(f, "__name__", "").removeprefix("function ")  # as Fortran's are called
    last, is_fused = _FUSED.subn("", last)
    for name, rule in RULES.get(last, {}).items():
        # With SCIPY_ARRAY_API=1, a public function may only wrap the one that its neighbours call.
        found = loaded(name)
        if (
            f is found
            or f is getattr(found, "__wrapped__", None)
            or (is_fused and name == f"{module}.{last}")
        ):
            return functools.partial(call_outside, f, functools.partial(_applied, rule, f))
    return None


def _applied(rule: Function, original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """With ``overwrite_b=True`` and the like, our array gets the result that SciPy would leave in it."""
    if not any(name.startswith("overwrite") and flag for name, flag in kwargs.items()):
        return rule(original, *args, **kwargs)
    copies, options = values(args), values(kwargs)
    result, plain = rule(original, *args, **kwargs), quiet().run(original, *copies, **options)
    parts = zip(*(x if isinstance(x, tuple) else (x,) for x in (plain, result)), strict=True)
    for (there, part), (copy, given) in itertools.product(parts, zip(copies, args, strict=True)):
        is_ours = isinstance(given, Handle) and type(copy) is type(there) is np.ndarray and given.flags.forc  # type: ignore[attr-defined]
        if is_ours and there.shape == copy.shape and np.shares_memory(there, copy) and np.all(there == copy):
            given[...] = part
    return result
