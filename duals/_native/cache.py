"""The variants of one compiled function: finding one, adding one, and knowing when not to."""

import collections
import dataclasses
import functools
import time
import warnings
import weakref
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from duals._array.trees import flatten
from duals._core import script
from duals._core.conventions import errors_matter, open_blocks, policy, sealed
from duals._core.debugging import debugging
from duals._core.tags import running_trace
from duals._native.arguments import Arguments, HasLabels
from duals._native.misses import (
    CarriesDerivative,
    Fault,
    Miss,
    NeedsCare,
    OnATie,
    Unrolling,
    Unsettled,
    Untraceable,
)
from duals._native.signature import Signature, is_count, is_object
from duals._rules.arithmetic import has_nan
from duals._transforms.running.attempts import Restart, attempts
from duals._tricks.callers import level_outside, raise_if_signalled
from duals.errors import DualsError

if TYPE_CHECKING:  # these load LLVM
    from duals._native.specialising import Lessons
    from duals._native.variant import Variant

MOST_VARIANTS = 32
MOST_PINNED = 4  # variants of one signature that each hold for just one value of a float
_MOST_WASTED = 8  # variants in a row that were out of date before their second use
_MOST_HISTORIES = 1024
# Compiling costs hundreds of plain calls. So in a full cache, all but the first shapes wait until they recur.
_FREE_SHAPES, _SIGHTINGS = 128, 8
# So many calls are plain ones before the next trace. What changed may have settled, and the rest seldom does.
_WAIT_IF_UNSETTLED, _WAIT, _GROWTH = 64, 4096, 16
_PINNED = "a changing float input goes where it cannot be traced, such as into text or compiled code"
_ERRSTATE = "np.errstate asks for more than warnings"
_TIES = "a comparison often hangs on how a sum was rounded"
_FEW_TIES = 16  # that the report passes over
_NOTHING, _OPENED = object(), object()


@dataclasses.dataclass
class _History:
    """Of one signature."""

    lessons: "Lessons"
    branches: int = 0  # variants made because the data went another way
    wasted: int = 0
    failures: int = 0  # traces in a row
    wait: int = 0


class Cache:
    def __init__(self, f: Callable[..., Any], owner: Any) -> None:
        self._f, self._owner = f, weakref.ref(owner)
        self._arguments = Arguments(f)
        # By signature. Here the most recently used comes last, and in each list it comes first.
        self.variants: dict[Hashable, list[Variant]] = {}
        self._histories: dict[Hashable, _History] = {}
        self.fallbacks: dict[str, None] = {}
        self.unrolled: dict[str, None] = {}
        self.seconds = 0.0
        self._sightings = collections.Counter[Hashable]()  # of calls with no variant, by signature and ints
        self._has_warned, self._ties, self._shapes = False, 0, 0

    def clear(self) -> None:
        self.variants.clear()

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        if open_blocks[0] and (policy.strict or debugging.is_on or running_trace()):
            return self._f(*args, **kwargs)
        if errors_matter():
            self.fallbacks[_ERRSTATE] = None
            return self._f(*args, **kwargs)
        call = failure = None
        try:
            call = self._arguments.signature(args, kwargs)
            if (result := self._run(call)) is not _NOTHING:
                return self.call(*args, **kwargs) if result is _OPENED else result
        except CarriesDerivative:
            pass
        except HasLabels:
            self.fallbacks["it is differentiated by another library's array, such as a Series"] = None
        except OnATie:
            self._ties += 1
            if self._ties > _FEW_TIES:
                self.fallbacks[_TIES] = None
        except Untraceable as error:
            failure = error.with_traceback(None)
        if failure and not isinstance(failure, Unsettled) and self._arguments.close(call):
            return failure.results[0] if failure.results else self.call(*args, **kwargs)
        # If `f` is at fault, this raises its own error, and nothing is remembered.
        results = (failure and failure.results) or (self._f(*args, **kwargs),)
        if failure is not None:
            self._note_failure(call, failure)
        return results[0]

    def _run(self, call: Signature) -> Any:
        result, current, missed = self._run_known(call)
        if result is not _NOTHING:
            return result
        known = None if current else self.variants.get(call.key)
        if known and self._arguments.open_others(call, known[0].objects):
            self.variants.pop(call.key, None)
            return _OPENED
        history = self._history(call.key)
        if history.wait:
            history.wait -= 1
            return _NOTHING
        if missed and not any(variant.pins_ints for variant in missed):
            history.branches += 1
        elif (current or call.key not in self.variants) and not self._has_earned_room(call, not current):
            return _NOTHING
        if history.branches >= MOST_VARIANTS and missed:
            raise Untraceable(f"its branches have needed more than {MOST_VARIANTS} variants")
        if sum(variant.pins_floats for variant in missed) >= MOST_PINNED:
            raise Untraceable(_PINNED)
        if known:
            history.lessons.note_changes(known[0].facts)
            history.branches, history.wasted = 0, history.wasted + 1
            if history.wasted > _MOST_WASTED:
                history.wasted -= 2  # which leaves room for one more try
                history.failures += not history.failures
                raise Unsettled("something that it reads, and that cannot be an input, changes in every call")
        careful = any(variant.careful or variant.needs_care for variant in missed)
        try:
            return attempts(functools.partial(self._run_new, call, history), careful=careful)
        finally:
            history.lessons.bodies = {}
            self.unrolled |= history.lessons.unrolled

    def _has_earned_room(self, call: Signature, is_another_shape: bool) -> bool:
        """Whether to evict a variant for `call`. The more often it has been compiled, the longer it waits."""
        if len(self._sightings) >= _MOST_HISTORIES:
            self._sightings.clear()
        key = call.key, *(call.leaves[at] for at in call.places(is_count))
        self._sightings[key] += 1
        count = self._sightings[key]
        self._shapes += is_another_shape and count == 1
        if sum(map(len, list(self.variants.values()))) < MOST_VARIANTS:
            return True
        if count == 1:
            return is_another_shape and self._shapes <= _FREE_SHAPES
        return count >= _SIGHTINGS and count.bit_count() == 1

    def _run_known(self, call: Signature) -> tuple[Any, bool, list["Variant"]]:
        """The result, whether any variant is up to date, and those that fit the call but not its data."""
        variants, missed = self.variants.get(call.key, []), []
        current = [variant for variant in variants if variant.is_current(call)] or _alike(variants, call)
        for variant in current:
            if (inputs := variant.inputs(call)) is None:
                continue
            if (result := self._tried(variant, inputs)) is not _NOTHING:
                self._use(call.key, variant)
                if (history := self._histories.get(call.key)) and history.wasted:
                    history.wasted = history.failures = 0
                return result, True, []
            missed.append(variant)
            if variant.needs_care:
                break
        return _NOTHING, bool(current), missed

    def _tried(self, variant: "Variant", inputs: list[Any]) -> Any:
        try:
            return variant.run(*inputs)
        except OnATie:
            raise
        except Miss as miss:  # a failed guard, or a call that raised on this data: f will raise if it should
            variant.needs_care |= isinstance(miss, NeedsCare)
            return _NOTHING
        except Exception as error:
            raise_if_signalled(error)
            raise Fault(error) from error

    def _run_new(self, call: Signature, history: _History, careful: bool) -> Any:
        from duals._native.codegen import machine
        from duals._native.specialising import specialise
        from duals._native.variant import Variant

        start, lessons = time.perf_counter(), history.lessons
        try:
            traced = specialise(self._f, call, lessons)  # with no lock: f may wait for a thread that compiles
            self._arguments.require_copies_to_serve(traced.told_apart)
            while True:
                with machine.lock:
                    variant = Variant(traced, careful, self.call)
                paused = time.perf_counter()
                result = self._tried(variant, [traced.call.leaves[at] for at in traced.call.inputs])
                start += time.perf_counter() - paused  # running is not compiling
                if careful or not variant.needs_care:
                    break
                careful = True
        except OnATie:
            self._use(call.key, variant, is_trusted=not history.wasted)
            raise
        except (Untraceable, DualsError):  # the second is for a setting that is wrong
            raise
        except Exception as error:
            raise_if_signalled(error)
            raise Fault(error) from error
        finally:
            self.seconds += time.perf_counter() - start
        trace = traced.recording.trace
        if trace.has_skipped and not lessons.needs_values and (result is _NOTHING or _has_nan(result)):
            lessons.needs_values = True  # what it took on trust is untrue
            raise Restart(careful=careful)
        if result is _NOTHING and (trace.graph.doubts or (trace.has_loops and lessons.guards_doubts)):
            lessons.guards_doubts = False
            raise Restart(careful=careful)
        if result is _NOTHING and traced.level:  # a call that runs again has met a dead one
            lessons.level = traced.level - 1
            raise Restart(careful=careful)
        if result is _NOTHING and lessons.places:
            raise Unrolling("a trip meets a case that its recording does not cover")
        lessons.level, history.failures = traced.most, history.failures if history.wasted else 0
        # With no result, rounding has flipped a branch that was on its edge.
        self._use(call.key, variant, is_trusted=not history.wasted)
        return result

    def _use(self, key: Hashable, variant: "Variant", is_trusted: bool = True) -> None:
        """Make `variant` the most recent one. If it is not trusted, its next use is still seen here."""
        others = [x for x in self.variants.pop(key, ()) if x is not variant and not x.needs_care]
        self.variants[key] = [variant, *others]
        while len(self.variants) > 1 or len(others) >= MOST_VARIANTS:
            entries = list(self.variants.items())
            if sum(len(variants) for _, variants in entries) <= MOST_VARIANTS:
                break
            oldest, variants = entries[0]
            if variants[1:]:
                self.variants[oldest] = variants[:-1]
            else:
                self.variants.pop(oldest, None)
        if (owner := self._owner()) is not None:
            owner.__call__ = variant.entry if is_trusted else self.call

    def _history(self, key: Hashable) -> _History:
        from duals._native.specialising import Lessons

        if key not in self._histories and len(self._histories) >= _MOST_HISTORIES:
            self._histories.clear()
        return self._histories.get(key) or self._histories.setdefault(key, _History(Lessons()))

    def _note_failure(self, call: Signature | None, failure: Untraceable) -> None:
        if call is not None:
            history = self._history(call.key)
            if isinstance(failure, Unrolling):
                history.lessons.stop_capturing(str(failure))
                self.unrolled |= history.lessons.unrolled
                return
            history.failures += 1
            if isinstance(failure, Unsettled):
                if history.failures == 1:
                    return
                history.wait = _WAIT_IF_UNSETTLED * _GROWTH ** (history.failures - 2)
            else:
                history.wait = _WAIT * _GROWTH ** (history.failures - 1)
        self.fallbacks[str(failure)] = None
        if not self._has_warned:
            self._has_warned = True
            name = getattr(self._f, "__name__", "this function")
            message = f"duals.jit runs {name} as a plain call, since {failure}. See duals.jit_report."
            warnings.warn(message, stacklevel=level_outside(__file__, script.FILENAME))


def _has_nan(result: Any) -> bool:
    leaves = (
        x for x in flatten(result, None)[0] if type(x) is np.ndarray or isinstance(x, float | np.inexact)
    )
    return any(x.dtype.kind in "fc" and sealed().run(has_nan, x) for x in map(np.asarray, leaves))


def _alike(variants: list["Variant"], call: Signature) -> list["Variant"]:
    if not any(variant.takes_alike for variant in variants):
        return []
    from duals._native.state.pickled import state_of

    state = state_of([call.leaves[at] for at in call.places(is_object)])
    return [variant for variant in variants if state and variant.is_alike(state)]
