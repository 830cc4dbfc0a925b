"""Which of SciPy's solvers and sparse functions adapted code has called, and what takes its place."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

from duals._adapt.arrays.lists import real_lists
from duals._adapt.arrays.promotable import real_arrays
from duals._adapt.arrays.work import resolved
from duals._core.session import session
from duals._core.wrapper import Function
from duals._tricks.callers import unwatched

# They take a function, and only do arithmetic with its results.
_ONLY_ARITHMETIC = {"approx_fprime", "check_grad"}
_WRITES = {"setdiag", "__setitem__"}

# It takes the usual call, the original, and the arguments.
Substitute = Callable[[Function, Any, tuple[Any, ...], dict[str, Any]], Any]


def solver_for(f: Any, as_usual: Function) -> Function | None:
    """`as_usual` calls `f` as any other function of a library."""
    with unwatched():  # it may import much
        substitute = _for_a_method(f) or _for_a_function(f)
    return substitute and functools.partial(_prepared, substitute, as_usual, f)


def _prepared(substitute: Substitute, as_usual: Function, f: Any, /, *args: Any, **kwargs: Any) -> Any:
    given = resolved(real_lists((args, kwargs)) if session.capture else (args, kwargs))
    return substitute(as_usual, f, *given)


def _is_in(package: str, f: Any) -> bool:
    return getattr(sys.modules.get(package), getattr(f, "__name__", ""), None) is f


def _for_a_function(f: Any) -> Substitute | None:
    name = getattr(f, "__name__", "")
    if _is_in("scipy.sparse", f):
        return functools.partial(_if_ours, _table("sparse.building", "BUILDERS").get(name))
    if _is_in("scipy.sparse.linalg", f):
        from duals._scipy.sparse import direct, eigen, iterative, operators

        if name == "LinearOperator":
            return lambda _, __, args, kwargs: operators.constructed(*args, **kwargs)
        if formula := operators.wrapped if name == "aslinearoperator" else direct.FORMULAS.get(name):
            return functools.partial(_if_ours, lambda _, *args, **kwargs: formula(*args, **kwargs))
        solver = iterative.solve if name in iterative.NAMES else eigen.eigsh if name == "eigsh" else None
        return functools.partial(_as_a_call, solver)
    for subpackage in ("optimize", "integrate"):
        if _is_in(f"scipy.{subpackage}", f) and name not in _ONLY_ARITHMETIC:
            # One with no rule may only decide on our numbers, or return at once, and so hide their slope.
            solver = _table(subpackage, "SOLVERS").get(name)
            return functools.partial(_as_a_call, solver) if solver or not isinstance(f, type) else None
    return None


def _table(module: str, name: str) -> dict[str, Any]:
    return getattr(importlib.import_module(f"duals._scipy.{module}"), name)  # type: ignore[no-any-return]


def _for_a_method(f: Any) -> Substitute | None:
    owner, name = getattr(f, "__self__", f), getattr(f, "__name__", "__call__")
    if type(owner).__name__ == "SuperLU":
        from duals._scipy.sparse.direct import with_factors

        return functools.partial(_if_ours, lambda _, *args, **kwargs: with_factors(owner, *args, **kwargs))
    if hasattr(type(owner), "rmatvec") and (method := _table("sparse.operators", "METHODS").get(name)):
        return lambda _, __, args, kwargs: method(owner, *args, *kwargs.values())
    return _on_a_matrix if hasattr(type(owner), "tocsr") else None


def _on_a_matrix(as_usual: Function, f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    from duals._scipy.sparse import has_ours
    from duals._scipy.sparse.matrix import TrackedMatrix, entries_of, promoted

    if not has_ours((owner := f.__self__, args, kwargs)):
        return as_usual(*args, **kwargs)
    if f.__name__ == "dot":
        return TrackedMatrix.dot(owner, *args, **kwargs)
    matrix = promoted(owner) if f.__name__ in _WRITES else TrackedMatrix(entries_of(owner))
    return getattr(matrix, f.__name__)(*args, **kwargs)


def _if_ours(formula: Any, as_usual: Function, f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    from duals._scipy.sparse import has_ours

    if not has_ours((args, kwargs)):
        return as_usual(*args, **kwargs)
    if formula is None:
        return _as_a_call(None, as_usual, f, args, kwargs)
    with unwatched():
        return formula(f, *real_arrays(args), **real_arrays(kwargs))


def _as_a_call(solver: Any, as_usual: Function, f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    from duals._scipy.calls import Call

    try:
        call = Call(f, args, kwargs)
    except (TypeError, ValueError):  # SciPy has the words for that
        return as_usual(*args, **kwargs)
    return solver(call) if solver else call.as_a_constant()
