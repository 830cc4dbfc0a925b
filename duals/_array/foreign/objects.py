"""The ways out to NumPy's own arrays and Python's own numbers."""

import sys
import weakref
from typing import Any

import numpy as np

from duals._array.decisions import TEXT
from duals._array.foreign.explain import WAY_OUT
from duals._array.handle import Handle, unwrap, wrap
from duals._array.views import borrow, is_scalar, view_of
from duals._core.notes import Doubt, doubt
from duals._core.tags import Tracer, is_active, peek, pin, running, running_trace
from duals._core.types import Value
from duals._rules.indexing import index
from duals._tricks import callers
from duals.errors import DerivativeLostError

OBJECTS = Doubt(
    "foreign",
    "code that duals does not follow makes an array of objects, in which NumPy knows no NaN, and which it "
    "takes to be real",
    "Build the array with np.stack([a, b]) or np.array([a, b], like=a).",
)


def plain(x: Handle, step: str) -> Value:
    """The NumPy value of `x`, for a `step` that can hold no derivative."""
    value = unwrap(x)
    if is_active(value):
        pin(value)  # a leaked number has a message of its own
        if "scipy" in sys.modules:
            from duals._tricks.scipy_conversions import refuse_conversion

            refuse_conversion(value)
        raise DerivativeLostError(
            f"{step} would drop the derivative. Use NumPy's functions, such as np.sin(x) for math.sin(x) and "
            "np.zeros_like(x) for np.zeros(n); give compiled code a rule in duals.registry; or, for the "
            f"value alone, use duals.stop_gradient(x).{adapting_helps(value)}"
        )
    if isinstance(value, Tracer) and value.dtype.kind in "fc":
        value.tag.note_conversion()
    return pin(value)


def adapting_helps(value: Tracer) -> str:
    """The advice for a hand-built number. A transform has tried that already."""
    if value.tag.notes is not None or running.adapted:
        return ""
    return " duals.adapt(f) makes float, math, np.zeros and SciPy take hand-built numbers."


def lost(subject: str, value: Tracer, way_out: str = WAY_OUT) -> DerivativeLostError:
    """The refusal where a library would convert `value`."""
    value.tag.note_conversion()  # for which `jit` adapts
    return DerivativeLostError(f"{subject} would drop the derivative. {way_out}{adapting_helps(value)}")


def is_muted() -> bool:
    """Whether text goes nowhere, as in a loop that is being recorded."""
    return getattr(running_trace(), "is_muted", False)


def for_text(x: Handle) -> Value:
    value = unwrap(x)
    if is_muted():
        return peek(value)
    if is_active(value):
        doubt(TEXT)
    return pin(value)


def object_array(value: Value) -> Any:
    """An array of dtype object with a scalar for each entry of `value`."""
    _note_objects(value)
    array = np.empty(value.shape, object)
    _fill(array, value)
    return array


def _note_objects(x: Any) -> None:
    if not isinstance(x, Tracer):
        return
    if x.tag.is_staging:
        x = x.primal if is_active(x) else x
    if not is_active(x):
        x.tag.note_objects(x)
        return
    if (notes := x.tag.notes) is not None and x.tag.alive:
        if notes.setting.way == "first":  # the transform now adapts `f`
            notes.error = DerivativeLostError("An array of objects would not act as one of floats does.")
            raise notes.error
        notes.has_objects = True
        doubt(OBJECTS)


def _fill(array: Any, value: Value) -> None:
    for place in np.ndindex(value.shape):
        array[place] = wrap(index(value, key=(..., *place)))


def to_ndarray(x: Any, dtype: Any, copy: bool | None) -> Any:
    """``__array__``. Without a copy the result is read-only, since a write could not reach `x`."""
    is_float = x.dtype.kind in "fc" and not getattr(borrow(x), "is_resting", False)
    if is_float and callers.is_striding(2):
        _require_same_memory(x)
    if is_float and "scipy" in sys.modules:
        from duals._tricks.scipy_conversions import convert

        if (substitute := convert(x)) is not None:
            return substitute
    as_objects = is_float if dtype is None else np.dtype(dtype) == object
    if not as_objects:
        array = np.array(plain(x, f"Conversion to an array of {np.dtype(dtype or x.dtype)}"), dtype)
    elif is_scalar(x):
        _note_objects(unwrap(x))
        array = np.empty((), object)
        array[()] = x
        return array
    else:
        _require_no_nan(borrow(x))
        array = object_array(borrow(x))
    if not copy and not is_scalar(x):
        array.flags.writeable = False
        _mirror(x, array)
    return array


def _require_no_nan(value: Value) -> None:
    """Libraries would miss it among objects, and a hand-built number has no witness that would notice."""
    if is_active(value) and value.tag.notes is None and np.isnan(peek(value)).any():
        raise DerivativeLostError(
            f"This array has a NaN, and {OBJECTS.what}. Use a transform, such as duals.jacobian, or leave "
            "those entries out."
        )


def _require_same_memory(x: Any) -> None:
    """Strides meant for `x` would lead outside an array of objects that is laid out in another way."""
    is_whole = x._view is None or x._view.cell.value.size == x.size
    if not (is_whole and x.itemsize == np.dtype(object).itemsize and x.flags.c_contiguous):
        raise DerivativeLostError(
            "as_strided reads raw memory, which duals follows only for a whole C-contiguous float64 array. "
            "Use np.lib.stride_tricks.sliding_window_view, or index with an array of integers."
        )


def _mirror(x: Handle, array: Any) -> None:
    """Keep `array` equal to `x` for as long as it lives, as a true alias would be."""
    view = view_of(x)

    def refill(array: Any) -> None:
        array.flags.writeable = True
        if array.dtype == object:
            _fill(array, view.borrow())
        else:
            array[...] = plain(wrap(view.borrow()), "Writing to an array that np.asarray has aliased")
        array.flags.writeable = False

    view.cell.live_mirrors().append((weakref.ref(array), refill))
