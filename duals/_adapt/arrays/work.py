"""Work arrays: real arrays, which others may hold, while an adapted call keeps our numbers in them.

The first such write gives the array's memory a shadow, which is a handle. Adapted code goes on holding the
real array and its views, and swaps each for a view of the shadow wherever it uses one. When the call ends,
the memory gets the plain values.

Other code must not read that memory meanwhile. So `guard` refuses a call that can reach it, and against
whatever `guard` cannot see, it is filled with a NaN that we can recognise.
"""

import gc
import math
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import writing, zeros_like
from duals._adapt.rewriting.source import is_rewritten
from duals._array.foreign.homes import globals_named, is_followed, is_users
from duals._array.handle import Handle, unwrap, wrap
from duals._array.trees import find_handle, map_leaves
from duals._array.trees.containers import ATOMS
from duals._array.views import borrow
from duals._core.session import AdaptedCall, session
from duals._core.tags import Tracer, is_active, peek, running_trace
from duals._core.wrapper import Wrapper
from duals._tricks import unadapted
from duals.errors import DerivativeLostError

# Arithmetic hands on a NaN's payload, and this one fits in a float32.
_MARK = 0x7FFD_EAD0_0000_0000
_POISON = np.array(_MARK, np.uint64).view(np.float64)
_ADVICE = "Make the array inside the function, or write to a copy of it."
_OPAQUE = (types.ModuleType, types.FrameType, types.CodeType, Wrapper, AdaptedCall, threading.Thread)


def _lost(what: str) -> DerivativeLostError:
    return DerivativeLostError(f"An array that was made earlier now holds derivatives, but {what}. {_ADVICE}")


def _address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


class _Shadow:
    def __init__(self, owner: Any, model: Any, call: AdaptedCall) -> None:
        self.owner, self.call = owner, call
        self.memory = owner.ravel("K")
        if not np.may_share_memory(self.memory, owner) or not self.memory.flags.writeable:
            raise _lost("its memory is read-only, or has gaps")
        flat = zeros_like(self.memory, model * 1.0)
        flat[...] = self.memory.copy()
        self.hold(flat)
        self.memory[...] = _POISON

    def hold(self, flat: Any) -> None:
        self.flat, self._views = flat, dict[Any, Any]()

    def view(self, array: Any) -> Any:
        """The handle that stands for `array`."""
        if type(array) is not np.ndarray or array.dtype != self.memory.dtype:
            raise _lost("it is also used through a view of another class or dtype")
        key = (_address(array), array.shape, array.strides)
        if (handle := self._views.get(key)) is None:
            handle = self._views[key] = self._strided(array)
        return handle

    def _strided(self, array: Any) -> Any:
        """Slices and reshapes that reach the same entries, from the longest stride to the shortest."""
        flips = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides)
        array = array[(*flips, ...)]
        axes = sorted((x for x in range(array.ndim) if array.shape[x] > 1), key=lambda x: -array.strides[x])
        steps = [(array.shape[axis], array.strides[axis] // array.itemsize) for axis in axes]
        handle, offset = self.flat, (_address(array) - _address(self.memory)) // array.itemsize
        for at, (count, stride) in enumerate(steps):
            extent = 1 + sum((n - 1) * s for n, s in steps[at + 1 :])
            width = next((w for w in range(extent, stride + 1) if stride % w == 0), 0)
            length = (count - 1) * stride + width
            if not width or (start := min(offset, handle.shape[-1] - length)) < 0:
                raise _lost("it is also used through a view whose entries repeat or interleave")
            rows = handle[..., start : start + length].reshape(*handle.shape[:-1], -1, width)
            handle, offset = rows[..., :: stride // width, :], offset - start
        handle = handle[..., offset]
        if axes != sorted(axes):
            handle = np.transpose(handle, np.argsort(axes).tolist())
        handle = handle if handle.shape == array.shape else handle.reshape(array.shape)
        return handle[flips] if any(flip.step < 0 for flip in flips) else handle


# For all threads, as the memory is. By the identity of the array that owns it.
SHADOWS: dict[int, _Shadow] = {}


def _shadow_of(array: Any) -> _Shadow | None:
    base = array.base
    if base is None or (type(base) is np.ndarray and base.base is None):
        shadow = SHADOWS.get(id(array if base is None else base))
    else:
        shadow = next((x for x in list(SHADOWS.values()) if np.may_share_memory(array, x.memory)), None)
    if shadow and (call := session.call) and shadow.call is not (call.root or call):
        raise _lost("they belong to a call in another thread, which uses the same array")
    return shadow if array.size else None


def current(x: Any) -> Any:
    """The handle for `x` if it is a work array or its `flat`, and otherwise `x`."""
    kind = type(x)
    if kind is np.flatiter and (array := current(x.base)) is not x.base:
        return array.flat
    if SHADOWS and issubclass(kind, np.ndarray) and (shadow := _shadow_of(x)):
        return shadow.view(x)
    return x


def entries(array: Any, order: Iterable[int]) -> Iterator[Any]:
    """One by one, since the loop may turn `array` into a work array halfway."""
    for at in order:
        yield (current(array) if SHADOWS else array)[at]


def resolved(x: Any) -> Any:
    """`current`, for each leaf of `x`."""
    return map_leaves(current, x, (np.ndarray, np.flatiter), tuple)


def claimed(array: Any, written: Any) -> Any:
    """`current`, for an array that is about to take `written`."""
    if type(array) is np.flatiter:
        return array if (whole := claimed(array.base, written)) is array.base else whole.flat
    if type(array) is not np.ndarray or array.dtype.kind not in "fc" or not array.size:
        if session.capture and type(array) is np.ndarray:
            session.capture.before_writing(array)
        return current(array)
    if not array.flags.writeable:
        return array  # for NumPy to refuse
    model = find_handle(written, lambda x: isinstance(x, Handle) and not is_active(borrow(x)))
    call = session.call
    with writing:
        if model is not None and call is not None and call.is_open and not _shadow_of(array):
            if trace := running_trace():
                trace.give_up("it writes to an array that was made before the call")
            owner = array
            while isinstance(owner.base, np.ndarray):
                owner = owner.base
            if owner.dtype != array.dtype:
                raise _lost("it is a view of an array with another dtype")
            if id(owner) in call.lent and call.lent[id(owner)]() is not None:
                raise _lost("it is an alias that came from code that duals does not follow")
            SHADOWS[id(owner)] = _Shadow(np.asarray(owner), model, call.root or call)
    return current(array)


def reaches(start: Any, is_wanted: Callable[[Any], bool], most: float = math.inf) -> bool:
    """Whether code that is given `start` can get at an array or a handle that `is_wanted`.

    It looks at the `most` nearest objects.
    """
    seen, waiting = set(), [start]
    for x in waiting:
        kind = type(x)
        if kind in ATOMS or id(x) in seen or issubclass(kind, _OPAQUE):
            continue
        seen.add(id(x))
        if len(seen) > most:
            break
        if issubclass(kind, Handle | np.ndarray):
            if is_wanted(x):
                return True
            waiting.extend(x.flat if kind is np.ndarray and x.dtype == object else ())
        elif kind is types.GeneratorType and (is_rewritten(x.gi_code) or x.gi_code is entries.__code__):
            continue
        elif issubclass(kind, type):
            waiting += (*vars(x).values(), *x.__bases__) if is_users(x.__module__) else ()
        elif kind is not types.FunctionType:
            waiting.extend([x.base] if kind is np.flatiter else gc.get_referents(x))
        elif not is_rewritten(x.__code__):
            waiting += (*(x.__closure__ or ()), x.__defaults__, x.__kwdefaults__)
            waiting += globals_named(x) if is_followed(x) else ()
    return False


def is_shadowed(x: object) -> bool:
    return not isinstance(x, Handle) and _shadow_of(x) is not None


def guard(name: str, *given: object) -> None:
    """Refuse to run `name`, which we do not follow, if it could read a work array's memory."""
    if SHADOWS and reaches(given, is_shadowed):
        raise _lost(f"{name} holds it too, and would miss them")


def _is_poisoned(x: Any) -> bool:
    value = np.asarray(peek(borrow(x)) if isinstance(x, Handle) else x)
    if value.dtype.kind not in "fc":
        return False
    with np.errstate(all="ignore"):
        parts = np.concatenate([value.real.ravel(), value.imag.ravel()]).astype(np.float64)
    return bool(np.any(parts.view(np.uint64) << 1 == (_MARK << 1) % 2**64))


def handed_over(result: Any, call: AdaptedCall) -> Any:
    """The result of `call`, for a caller that we do not follow."""
    if not any(x.call is (call.root or call) for x in list(SHADOWS.values())):
        return result
    result = resolved(result)
    guard("the object that the function returns", result)
    is_float = isinstance(result, float) and not isinstance(result, Handle)
    if _is_poisoned(result) if is_float else reaches(result, _is_poisoned):
        raise _lost("code that duals does not follow has read it")
    return result


def settle(call: AdaptedCall, is_failing: bool) -> None:
    """Take off the derivatives that end with `call`, and give back each array that has none left."""
    problem, ended = None, call.own_tags()
    with writing:
        for key, shadow in list(SHADOWS.items()):
            if shadow.call is not (call.root or call) or (call.parent and not ended):
                continue
            value = before = unwrap(shadow.flat)
            while isinstance(value, Tracer) and (not call.parent or (value.tag.scope or value.tag) in ended):
                value = value.primal
            if value is not before and (name := unadapted.plain_caller()):
                problem = f"{name} is not adapted, and would miss them if it read the array"
            if isinstance(value, Tracer):
                shadow.hold(shadow.flat if value is before else wrap(value))
                continue
            if not np.isnan(shadow.memory).all():
                problem = "code that duals does not follow, or another thread, has written to it"
            np.copyto(shadow.memory, value, where=np.isnan(shadow.memory))
            del SHADOWS[key]
    if problem and not is_failing:
        raise _lost(problem)
