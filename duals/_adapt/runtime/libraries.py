"""The gate to a library's function: adapted code goes in if our numbers do, and stops at compiled code.

A call that none of our numbers can reach runs as it is. Otherwise its rule runs, if it has one; or else its
Python, rewritten as the user's is. Compiled code with no rule never gets a number that carries a derivative.
"""

import functools
import types
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import PromotableArray, find_model, real_arrays
from duals._adapt.arrays.work import SHADOWS, is_shadowed, reaches, resolved
from duals._adapt.rewriting.source import is_rewritten
from duals._adapt.runtime import calls
from duals._adapt.runtime.outside import is_callback
from duals._array.foreign.explain import LEFT
from duals._array.foreign.homes import ENTERED, is_entered, is_users
from duals._array.handle import Handle, as_array, unwrap, wrap
from duals._array.trees import find_handle, map_leaves
from duals._array.trees.containers import ATOMS
from duals._core.notes import listeners
from duals._core.operations import Elementwise
from duals._core.session import session
from duals._core.tags import is_active, peek, pin, running
from duals._core.wrapper import Function
from duals._tricks.callers import unwatched
from duals.errors import CompiledCodeError

_MOST_SEARCHED = 2000  # objects, beyond which the call runs as it is, and raises if it converts our numbers
# These only prepare arguments for compiled code, or hold results. Their first use needs no witness.
_WITHOUT_SEARCHES = ("scipy._lib", "scipy.constants", "scipy.fft", "scipy.ndimage")
_rejected = Elementwise(lambda x: x * np.nan, lambda y, x: 0.0, name="a test of the arguments")


def _module_of(f: Any) -> str:
    """Also of a compiled function, whose class does not tell. Fortran's do not say at all."""
    if type(f).__name__ == "fortran":
        return "scipy"
    owner = getattr(f, "__self__", None)
    if type(owner) is types.ModuleType:
        return getattr(owner.__spec__, "name", "")
    module = getattr(getattr(f, "__objclass__", f), "__module__", "")
    return module if isinstance(module, str) else ""


def is_compiled(f: Any) -> bool:
    """Whether a call of `f` begins with no Python."""
    if isinstance(f, type):
        return not any(type(getattr(f, name)) is types.FunctionType for name in ("__new__", "__init__"))
    return type(f) is not types.MethodType and types.FunctionType not in (type(f), type(type(f).__call__))


def is_extension(f: Any) -> bool:
    """Whether `f` is a compiled function of a library that we enter."""
    return is_compiled(f) and not isinstance(f, type) and _module_of(f).partition(".")[0] in ENTERED


def _is_ours(x: Any) -> bool:
    return isinstance(x, Handle) or (bool(SHADOWS) and is_shadowed(x))


def reaches_our_numbers(x: Any) -> bool:
    return reaches(x, _is_ours, _MOST_SEARCHED)


def _is_needed(args: tuple[Any, ...]) -> bool:
    """Whether the call may come to our numbers: by what it is given, or by the user's code in that."""
    for x in args:
        kind = type(x)
        if kind in ATOMS or kind is PromotableArray:
            continue
        if issubclass(kind, Handle) or is_users(kind.__module__) or (callable(x) and _is_a_closure(x)):
            return True
        if kind is types.GeneratorType and is_rewritten(x.gi_code):  # what it will yield cannot be seen
            return True
    return reaches_our_numbers(real_arrays(args))


def _is_a_closure(f: Any) -> bool:
    return calls.is_adapted_code(f) or (is_callback(f) and not is_entered(f))


def gate(f: Any, as_it_is: Function, /, *args: Any, **kwargs: Any) -> Any:
    """A call of the library's `f`. `as_it_is` runs that on real arrays."""
    given = (*args, *kwargs.values())
    is_needed = _is_needed(given)
    # A helper may keep a new array, or return a view of it, which its caller then fills with our numbers.
    if not is_needed and not (session.library and PromotableArray in map(type, given)):
        return as_it_is(*args, **kwargs)
    module = _module_of(f)
    if module.startswith("scipy") and (rule := _scipy_rules().rule_for(f, module)) is not None:
        return (rule if is_needed else as_it_is)(*args, **kwargs)
    if is_compiled(f) and not _only_stores(f):
        return _compiled(f, as_it_is, args, kwargs)
    is_outermost = not session.library
    name = session.library = session.library or _public_name(f, args)
    touched = {id(x): _reference(x) for x in given if is_entered(type(x))}
    for notes in listeners():
        notes.touched.update(touched)
        if not module.startswith(_WITHOUT_SEARCHES):
            notes.entered.add(name)
    try:
        result = calls.entered(f)(*args, **kwargs)
        return _blamed_for_nans(result, given) if is_outermost and running.watcher else result
    except Exception as error:
        vars(error)[LEFT] = name
        raise
    finally:
        session.library = "" if is_outermost else name


def _blamed_for_nans(result: Any, given: tuple[Any, ...]) -> Any:
    """For `debug_nans`. A library answers bad arguments with a constant NaN, which no step has made."""
    causes = [np.sum(as_array(x)) for x in given if isinstance(x, Handle) and unwrap(x).dtype.kind == "f"]
    if not causes or not isinstance(result, float | np.ndarray) or np.result_type(result).kind != "f":
        return result
    is_nan = np.isnan(peek(unwrap(result)))
    return np.where(is_nan, wrap(_rejected(unwrap(sum(causes)))), result)[()] if is_nan.any() else result


def _only_stores(f: Any) -> bool:
    """Whether it is a class that has Python's own constructor, as an error or a dict has."""
    return isinstance(f, type) and not is_entered(getattr(f.__new__, "__self__", None))


@functools.cache
def _scipy_rules() -> Any:
    with unwatched():
        from duals._scipy import rules

    return rules


def _reference(x: Any) -> Callable[[], object]:
    return weakref.ref(x) if hasattr(x, "__weakref__") else lambda: x


def _public_name(f: Any, args: tuple[Any, ...]) -> str:
    name, module = getattr(f, "__name__", type(f).__name__), _module_of(f)
    if name.startswith("function "):
        return f"the Fortran routine {name.removeprefix('function ')}"
    if type(f) is not types.BuiltinFunctionType:  # for which pybind11 makes up a class
        name = getattr(f, "__qualname__", name)
    if "." in name and args and is_entered(type(args[0])):
        name, module = f"{type(args[0]).__name__}.{name.rpartition('.')[2]}", type(args[0]).__module__
    return f"{module.partition('._')[0]}.{name.replace('_gen.', '.')}"


def refusal(f: Any, why: str = "for which duals has no rule") -> CompiledCodeError:
    name = _public_name(f, ())
    subject = (
        f"{session.library} calls compiled code, {name}," if session.library else f"{name} is compiled code"
    )
    return CompiledCodeError(
        f"{subject} {why}, and would drop the derivative. Write this step with NumPy, give it a rule in "
        "duals.registry, or pass its inputs through duals.stop_gradient."
    )


def _compiled(f: Any, as_it_is: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    """Under `jit` it may take what carries no derivative, under a guard on those values."""
    args, kwargs = resolved((args, kwargs))
    if find_handle((args, kwargs), lambda x: isinstance(x, Handle) and not is_active(unwrap(x))) is not None:
        raise refusal(f)
    if find_model((args, kwargs)) is None:
        return as_it_is(*args, **kwargs)
    copies: list[tuple[Any, Any, Any]] = []
    args, kwargs = map_leaves(functools.partial(_pinned, copies), (args, kwargs), Handle)
    result = as_it_is(*args, **kwargs)
    for handle, before, after in copies:
        if not np.array_equal(before, after, equal_nan=True):
            handle[...] = after
    return result


def _pinned(copies: list[tuple[Any, Any, Any]], x: Any) -> Any:
    if type(x) is PromotableArray:
        return x
    value = pin(unwrap(x))
    if type(value) is not np.ndarray:
        return value.item() if x.__class__ in (int, float, bool) else value
    copies.append((x, value, value.copy("K")))
    return copies[-1][2]
