"""NumPy's functions on handles: the table of composites, and what happens to a function not in it."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from duals._array.foreign.objects import object_array, plain
from duals._array.foreign.wrappers import is_labelled, is_wrapper
from duals._array.handle import SCALARS, Handle, as_value, stored_value, unwrap, wrap
from duals._array.indexing import assign
from duals._array.trees import flatten, map_leaves, unflatten
from duals._core.conventions import quiet
from duals._core.tags import Tracer, give_up, is_active, is_weak, peek
from duals._core.types import Value
from duals._rules.constant import opaque
from duals.errors import DerivativeLostError, DualsTypeError, DualsValueError

F = TypeVar("F", bound=Callable[..., Any])

_NARROW = tuple(map(np.dtype, ("f2", "f4", "c8")))
_HOLE = object()

# A composite takes what the user passed to the NumPy function, and has no rule of its own.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}

# Where a composite's signature has `out`, so that `call_function` can find one passed by position.
OUT_AT: dict[Any, int] = {}

# Functions that make an array ``like=`` a handle. Their composites take that handle first.
CREATORS: dict[Any, Callable[..., Any]] = {}


def implements(*functions: Any) -> Callable[[F], F]:
    """Register a composite. `call_function` deals with ``out=``, so that parameter only holds a place."""

    def register(composite: F) -> F:
        FUNCTIONS.update(dict.fromkeys(functions, composite))
        code = getattr(composite, "__code__", None)
        if code and "out" in code.co_varnames[: code.co_argcount]:
            OUT_AT[composite] = code.co_varnames.index("out")
        return composite

    return register


def if_present(name: str) -> list[Any]:
    """A function that our oldest NumPy lacks."""
    return [getattr(np, name)] if hasattr(np, name) else []


def leaves_to_a_method(function: Any, args: tuple[Any, ...]) -> bool:
    """Whether NumPy would call a method of a labelled array, as for ``np.clip(x, a, b)``."""
    if not args or not is_labelled(type(args[0])):
        return False
    inner = getattr(function, "__wrapped__", None)
    is_thin = getattr(inner, "__globals__", {}).get("__name__") == np.sum.__wrapped__.__globals__["__name__"]  # type: ignore[attr-defined]
    return is_thin or function in (np.real, np.imag)


def dispatched(like: Any, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """``__array_function__``, called on the handle `like`."""
    if len(types) > 1 and any(map(is_wrapper, types)):
        return NotImplemented
    if leaves_to_a_method(function, args):
        return function.__wrapped__(*args, **kwargs)
    return call_function(function, args, kwargs, like)


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], like: Any = None) -> Any:
    composite = FUNCTIONS.get(function)
    if composite is None:
        if function.__module__.startswith("numpy.polynomial"):
            # Plain arithmetic on their arguments. Naming them in the table would import the package.
            return function.__wrapped__(*args, **kwargs)
        if like is None or function not in CREATORS:
            return call_unknown(function, f"{function.__module__}.{function.__name__}", args, kwargs)
        composite, args = CREATORS[function], (like, *args)
    out = kwargs.pop("out", None) if kwargs else None
    if len(args) > 1 and (at := OUT_AT.get(composite, len(args))) < len(args):
        out, args = args[at], (*args[:at], None, *args[at + 1 :])
    try:
        result = composite(*args, **kwargs)
    except TypeError:
        _check_signature(composite, function.__name__, args, kwargs)
        raise
    if out is None and isinstance(result, Handle) and len(args) > 1:
        _require_numpys_precision(function, args, kwargs, result)
    if type(out) is type(result) is tuple:
        return tuple(x if to is None else store(to, as_value(x)) for to, x in zip(out, result, strict=True))
    return result if out is None else store(out, as_value(result))


def _require_numpys_precision(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
) -> None:
    """Beside float32, a Python float gives way in some of NumPy's functions, and widens in others."""
    if not any(type(x) in SCALARS and is_weak(stored_value(x)) for x in args):
        return
    is_narrow = any(isinstance(x, Handle | np.ndarray) and x.dtype in _NARROW for x in args)  # type: ignore[union-attr]
    if is_narrow and not is_active(unwrap(result)):
        given, keywords = map_leaves(_as_given, (args, kwargs), Handle)
        if quiet().run(function, *given, **keywords).dtype != result.dtype:
            give_up(unwrap(result), f"{function.__name__} has a Python number beside a narrow array")


def _as_given(x: Any) -> Any:
    value = unwrap(x)
    return peek(value).item() if is_weak(value) else peek(value)


def _check_signature(composite: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    try:
        inspect.signature(composite).bind(*args, **kwargs)
    except TypeError as error:
        raise DerivativeLostError(
            f"duals cannot differentiate this call of {name}: {error}. "
            "Leave that argument out, or pass the inputs through duals.stop_gradient."
        ) from None


def store(out: Any, value: Value, casting: Any = "same_kind") -> Any:
    """Write a result to ``out=``, and return that."""
    if not isinstance(out, Handle | np.ndarray):
        raise DualsTypeError(f"out= must be an array, not {type(out).__name__}.")
    target: Any = out
    if not np.can_cast(value.dtype, target.dtype, casting):
        raise DualsTypeError(f"Cannot store a result of {value.dtype} in an array of {target.dtype}.")
    if value.ndim > target.ndim:
        raise DualsValueError(f"Cannot store a result of shape {value.shape} in one of shape {target.shape}.")
    if isinstance(out, Handle):
        assign(out, value)
    elif not isinstance(value, Tracer):
        out[...] = value
    elif out.dtype == object:
        out[...] = object_array(value)
    else:
        out[...] = plain(wrap(value), f"Writing to an array of {out.dtype}, as += and out= do,")
    return out


def call_unknown(function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Refuse a function that we cannot differentiate, unless no derivative reaches it."""

    def read_only(x: Handle) -> Value:
        if is_active(unwrap(x)):
            raise DerivativeLostError(
                f"{name} is not differentiable by duals, and would drop the derivative. Write it with "
                "supported functions, give it a rule in duals.registry, or pass its inputs through "
                "duals.stop_gradient."
            )
        return np.asarray(x, x.dtype)  # type: ignore[attr-defined]

    return function(*map_leaves(read_only, args, Handle), **map_leaves(read_only, kwargs, Handle))


def on_values(function: Any, **options: Any) -> Callable[..., Any]:
    """The composite for a `function` whose result is piecewise constant, such as `argsort`."""

    def composite(*args: Any, **kwargs: Any) -> Any:
        leaves, tree = flatten((args, kwargs), None)
        values = [unwrap(x) for x in leaves if _is_operand(x)]
        template = [_HOLE if _is_operand(x) else x for x in leaves]  # `jit` keeps it, without the arrays

        def evaluate(*current: Value) -> Any:
            given = iter(current)
            args, kwargs = unflatten(tree, [next(given) if x is _HOLE else x for x in template])
            return function(*args, **kwargs)

        result = opaque(*values, function=evaluate, name=function.__name__, **options)
        return tuple(map(wrap, result)) if isinstance(result, tuple) else wrap(result)

    return composite


def _is_operand(x: object) -> bool:
    return isinstance(x, Handle) or (isinstance(x, np.ndarray) and x.dtype.kind in "biufcO")
