"""The way to a user's function through a wrapper that has no Python source of its own."""

import contextlib
import dis
import gc
import itertools
import types
from typing import Any

import numpy as np

from duals._adapt.arrays.numpy_calls import packed
from duals._adapt.arrays.promotable import PromotableArray, call, find_model, real_arrays
from duals._adapt.arrays.work import is_shadowed, reaches
from duals._adapt.rewriting.source import original_of
from duals._adapt.runtime import attributes, calls
from duals._adapt.runtime.protocols import leads_to_user
from duals._adapt.substitutes.faithful import values
from duals._array.functions.common import as_dtype
from duals._array.handle import Handle, as_array
from duals._array.python_numbers import as_number
from duals._array.trees.containers import ATOMS
from duals._core.session import session
from duals._core.types import Value
from duals._core.wrapper import Function
from duals.errors import DerivativeLostError


def rebuilt(
    f: types.FunctionType, code: types.CodeType, closure: Any, names: Any = None
) -> types.FunctionType:
    function = types.FunctionType(
        code, f.__globals__ if names is None else names, f.__name__, f.__defaults__, closure
    )
    function.__kwdefaults__, function.__qualname__ = f.__kwdefaults__, f.__qualname__
    return function


def with_cell(f: types.FunctionType, old: object, new: object) -> types.FunctionType:
    """A copy of `f` whose closure has `new` in place of `old`."""
    cells = list(f.__closure__ or ())
    for at, cell in enumerate(cells):
        with contextlib.suppress(ValueError):  # an empty cell
            if cell.cell_contents is old:
                cells[at] = types.CellType(new)
    return rebuilt(f, f.__code__, tuple(cells))


def forwarding(f: types.FunctionType) -> Function:
    """Code with no source, with its globals adapted if all are functions, as in a generated wrapper."""
    named = {name: f.__globals__.get(name) for name in f.__code__.co_names}
    is_a_shell = all(type(x) is types.FunctionType and leads_to_user(x) for x in named.values())
    if not named or not is_a_shell or not _only_reads_globals(f.__code__):
        return f
    names = {**f.__globals__, **{name: calls.HandedOut(x) for name, x in named.items()}}  # type: ignore[arg-type]
    return rebuilt(f, f.__code__, f.__closure__, names)


def _only_reads_globals(code: types.CodeType) -> bool:
    """And has no inner function, which could do so later."""
    steps = {step.opname for step in dis.get_instructions(code)}
    return not steps & {"STORE_GLOBAL", "DELETE_GLOBAL", "MAKE_FUNCTION", "IS_OP"}


class _Object:
    """For the ``object.__setattr__(self, ...)`` of a frozen dataclass."""

    @staticmethod
    def __setattr__(proxy: Any, name: str, value: Any) -> None:  # type: ignore[override]
        attributes.plain_set(attributes.held(proxy), name, value)


class _Initialised(attributes.Proxy):
    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        return calls.callee(attributes.get(attributes.held(self), name))  # only ever `__post_init__`


def generated_init(f: types.FunctionType) -> Function:
    """A dataclass's `__init__` only sets attributes and calls `__post_init__`, so a proxy sees it all."""

    def run(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        init = with_cell(f, object, _Object)
        for field in type(self).__dataclass_fields__.values():
            if leads_to_user(field.default_factory):
                init = with_cell(init, field.default_factory, calls.callee(field.default_factory))
        return init(_Initialised(self), *args, **kwargs)

    return run


def _is_live(x: Any) -> bool:
    return (isinstance(x, Handle) and type(x) is not PromotableArray) or is_shadowed(x)


def call_cached(f: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What depends on our numbers must not outlive the call, so it goes to a cache that ends with it."""
    given = (*args, *kwargs.values())
    live = [type(x) not in ATOMS and reaches(x, _is_live) for x in given]
    if not any(live) and not reaches(f.__wrapped__, is_shadowed):
        if not session.capture:
            return f(*args, **kwargs)
        misses, result = f.cache_info().misses, f(*args, **kwargs)
        if f.cache_info().misses > misses:
            session.capture.after_caching(f)
        return result
    memo = session.call.memo.setdefault(f, {}) if session.call else {}
    key = (*kwargs, *(id(x) if is_live else (type(x), x) for x, is_live in zip(given, live, strict=True)))
    if key not in memo:
        entry = (given, calls.callee(f.__wrapped__)(*args, **kwargs))  # `given` keeps the ids apart
        if f.cache_parameters()["maxsize"] == 0:
            return entry[1]
        memo[key] = entry
    return memo[key][1]  # type: ignore[index]


def clear_cache(f: Any) -> None:
    if session.call:
        session.call.memo.pop(f, None)
    f.cache_clear()


def _objects(x: Any) -> Any:
    """An array of objects with the entries of `x`."""
    if find_model(x) is None:
        return real_arrays(x)
    x = as_array(x)
    objects = np.empty(x.shape, object)
    for place in np.ndindex(x.shape):
        objects[place] = x[place] if place else x
    return objects


def python_function_of(ufunc: np.ufunc) -> Any:
    """What `np.frompyfunc` was given, which only the collector can list; or None."""
    is_made_so = ufunc.__name__.endswith(" (vectorized)")
    return next(filter(callable, gc.get_referents(ufunc)), None) if is_made_so else None


def call_frompyfunc(ufunc: np.ufunc, name: str, /, *args: Any, **kwargs: Any) -> Any:
    identity = {} if ufunc.identity is None else {"identity": ufunc.identity}
    adapted = np.frompyfunc(calls.callee(python_function_of(ufunc)), ufunc.nin, ufunc.nout, **identity)
    return getattr(adapted, name)(*map(_objects, args), **kwargs)


def call_vectorized(f: Any, pyfunc: Function, /, *args: Any, **kwargs: Any) -> Any:
    """NumPy runs the loop, on the positions of our entries and the plain values of the results."""
    if not callable(f.pyfunc):  # as a decorator that has had only its options
        return f(*args, **kwargs)
    given = {
        at: x if at in f.excluded else packed(real_arrays(x)) for at, x in (*enumerate(args), *kwargs.items())
    }
    ours = {}
    for at, x in given.items():
        if at not in f.excluded and issubclass(type(x), Handle):
            ours[at], given[at] = np.ravel(x), np.arange(x.size).reshape(x.shape)
        elif at not in f.excluded and getattr(x, "ndim", 0) > 1:
            given[at] = np.asanyarray(x, order="C")  # the order of the loop
    results: list[Any] = []
    found: list[Value] = []

    def entry(at: Any, x: Any) -> Any:
        if at not in ours:
            return x
        return as_number(ours[at][x]) if type(x) is int else ours[at][x]

    def step(*args: Any, **kwargs: Any) -> Any:
        keywords = {name: entry(name, x) for name, x in kwargs.items()}
        results.append(pyfunc(*itertools.starmap(entry, enumerate(args)), **keywords))
        return real_arrays(results[-1]) if find_model(results[-1]) is None else values(results[-1], found)

    loop = np.vectorize(step, f.otypes, excluded=f.excluded, cache=f.cache, signature=f.signature)
    box: list[Any] = [loop(*map(given.get, range(len(args))), **{name: given[name] for name in kwargs})]
    if not found:
        return call(box.pop, (), {})
    is_many = type(box[0]) is tuple
    models = box[0] if is_many else box
    if not f.signature:
        del results[: -models[0].size]  # the call that found the dtype
    columns = zip(*results, strict=True) if is_many else [results]
    outputs = tuple(map(_gathered, columns, models))
    return outputs if is_many else outputs[0]


def _gathered(results: Any, model: Any) -> Any:
    if model.dtype.kind == "O" and len(results) == model.size:
        return np.fromiter(results, object).reshape(model.shape)
    if type(model) is not np.ndarray or model.dtype.kind not in "biufc":
        raise DerivativeLostError("np.vectorize can hold a derivative only in a plain array of numbers.")
    return np.reshape(as_dtype(list(results), model.dtype), model.shape).copy()


def call_numba(f: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Compiled code takes plain numbers. Ours go to the Python that it was compiled from."""
    if not reaches((args, kwargs), _is_live):
        return call(f, args, kwargs)
    if hasattr(f, "py_func"):
        return calls.callee(f.py_func)(*args, **kwargs)
    each = np.frompyfunc(calls.callee(f._dispatcher.py_func), f.nin, 1)
    inputs, outputs = args[: f.nin], (*args[f.nin :], *kwargs.values())
    result = each(*map(_objects, map(calls.callee(np.asarray), inputs)))
    result = as_array(result.tolist() if type(result) is np.ndarray else result)
    return calls.callee(np.positive)(result, *args[f.nin :], **kwargs) if outputs else result


def for_a_compiler(f: Function, /, *args: Any, **kwargs: Any) -> Any:
    """numba reads bytecode, so it gets that of the user's own text."""

    def plain(x: Any) -> Any:
        if type(x) is not types.FunctionType or (code := original_of(x.__code__)) is x.__code__:
            return x
        return rebuilt(x, code, x.__closure__)

    is_cast = type(f).__name__ in ("Float", "Complex", "Integer")  # numba.float64(x)
    if is_cast and find_model(args) is not None:
        return calls.callee(np.dtype(str(f)).type)(*args)
    return call(f, tuple(map(plain, args)), kwargs)
