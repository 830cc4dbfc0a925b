"""Substitutes that cannot drift from their originals.

The original runs first, on the plain values. It raises the errors and the warnings, and gives the
result's type, shape, dtype and value. A formula in operations that we know adds only the derivative.
Compiled code runs the formula alone, so under `jit` a guard keeps it to data on which the two agree.
"""

import collections
import functools
from typing import Any, Literal

import numpy as np

from duals._adapt.arrays.promotable import PromotableArray
from duals._array.dispatch import on_values
from duals._array.foreign.wrappers import inside, is_labelled
from duals._array.handle import NUMBERS, Handle, as_value, unwrap, wrap
from duals._array.python_numbers import as_number
from duals._array.trees import map_leaves
from duals._core.conventions import quiet
from duals._core.forms import sample
from duals._core.operations import PYTHON_NUMBERS
from duals._core.tags import Tracer, expect, is_staged, look, peek, pin, without_derivatives
from duals._core.types import Value
from duals._core.wrapper import Function
from duals._rules.constant import isfinite
from duals._rules.revalued import revalued
from duals._rules.structure import converted, is_any, reshaped
from duals.errors import DerivativeLostError

# Where a formula alone gives what its original gives, errors included, to within rounding.
Agreement = Literal["everywhere", "where finite", "in slope only"]


def values(x: Any, found: list[Value] | None = None) -> Any:
    """`x` as the plain call would have it, in arrays that may be overwritten. Our values go to `found`."""
    return map_leaves(functools.partial(_value, [] if found is None else found), x, opens=(list, tuple))


def _value(found: list[Value], x: Any) -> Any:
    kind = type(x)
    if kind is PromotableArray:
        return x._array.copy("K")
    if issubclass(kind, Handle):
        found.append(unwrap(x))
        plain = sample(peek(found[-1])) if is_staged(without_derivatives(found[-1])) else look(found[-1])
        if kind in NUMBERS:
            return plain.item()
        return plain.copy("K") if type(plain) is np.ndarray else plain
    if kind is np.ndarray:
        if x.dtype.kind != "O":
            return x.copy("K")
        before, items = len(found), values(x.tolist(), found)
        return np.array(items) if len(found) > before else x
    if is_labelled(kind):
        return _value(found, inside(x))
    return values(list(x), found) if issubclass(kind, collections.deque) else x


def outcome(
    original: Function,
    args: Any,
    kwargs: dict[str, Any],
    found: list[Value] | None = None,
    off_domain: Any = None,
) -> Any:
    """What `original` returns or raises on the plain values, which go to `found`.

    The body of a loop has only samples. If those are outside the domain, `off_domain` may stand in.
    """
    found = [] if found is None else found
    args, kwargs = values(args, found), kwargs and values(kwargs, found)
    try:
        return original(*args, **kwargs)
    except Exception as error:
        is_sample = any(is_staged(without_derivatives(x)) for x in found)
        if off_domain is not None and is_sample and isinstance(error, ValueError | ArithmeticError):
            return off_domain
        pin_all(found)  # the caller may catch this, and other values may not raise it
        raise


def pin_all(found: list[Value]) -> None:
    for value in filter(is_traced, found):
        pin(value)


def is_traced(value: Value) -> bool:
    """Whether `jit` is recording `value`."""
    return isinstance(without_derivatives(value), Tracer)


def is_finite(value: Value) -> bool:
    finite = isfinite(value)
    return not is_any(~finite) if finite.ndim else expect(finite, True)


def faithful(original: Any, formula: Function, agrees: Agreement = "where finite") -> Function:
    """`original`, with the derivative of `formula`, which takes the same arguments."""
    return functools.partial(_call, original, formula, agrees)


def _call(original: Function, formula: Function, agrees: Agreement, /, *args: Any, **kwargs: Any) -> Any:
    found: list[Value] = []
    is_scalar = agrees == "in slope only" and original.__module__ == "math"
    expected = outcome(original, args, kwargs, found, off_domain=1.0 if is_scalar else None)
    is_many = type(expected) in (tuple, list)
    wanted = expected if is_many else [expected]
    if not any(x.size for x in found) or not np.size(wanted[0]):
        return expected
    try:
        result = quiet().run(formula, *args, **kwargs)
        parts = [_shaped(*pair) for pair in zip(result if is_many else [result], wanted, strict=True)]
    except DerivativeLostError:
        raise
    except (TypeError, ValueError) as error:
        raise DerivativeLostError(
            f"duals cannot differentiate this call of {original.__name__}: {error}. "
            "Write it with NumPy, or pass its inputs through duals.stop_gradient."
        ) from None
    true = wanted
    if traced := list(filter(is_traced, found)):
        if agrees == "in slope only":
            form = {"gives": np.float64(1)} if is_scalar else {}
            true = [unwrap(on_values(original, **form)(*args, **kwargs))]
        elif agrees == "everywhere" or all(map(is_finite, [*traced, *filter(is_traced, parts)])):
            true = [None] * len(parts)
        else:
            pin_all(traced)
    results = list(map(_finished, parts, true, wanted))
    return type(expected)(results) if is_many else results[0]


def with_value(value: Value, expected: Any) -> Any:
    """The plain `expected`, with the derivatives of `value`."""
    return _finished(_shaped(wrap(value), expected), expected, expected)


def _shaped(part: Any, expected: Any) -> Value:
    value = as_value(part)
    if not isinstance(value, Tracer):
        return value
    if type(expected) not in (np.ndarray, *PYTHON_NUMBERS) and not isinstance(expected, np.generic):
        raise TypeError(f"it returns a {type(expected).__name__}")
    model = np.asarray(expected)
    return converted(reshaped(value, model.shape), model.dtype)


def _finished(value: Value, true: Any, expected: Any) -> Any:
    if not isinstance(value, Tracer):
        return expected
    if true is not None and not hasattr(value, "hooked"):  # a magnitude of zero is exact, and is followed
        value = revalued(value, true if isinstance(true, Tracer) else np.asarray(true)[()])
    result = wrap(value)
    if type(expected) is np.ndarray:
        return result if value.ndim else np.copy(result)
    result = result[()] if type(peek(value)) is np.ndarray else result
    return as_number(result) if type(expected) in PYTHON_NUMBERS else result
