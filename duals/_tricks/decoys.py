"""`scipy.special.logsumexp` and its kin on our numbers, in code that is not adapted.

They dispatch on nothing, so they get a *decoy*: an array of zeros that numbers each NumPy step taken on it.
A rehearsal of the same call shows which step's result SciPy returns, and in the real call that step
gives the result of our own composite. This assumes nothing of SciPy's algorithm, whose derivative
is wrong at ties, and changes nothing outside the call. If the decoy is lost in rehearsal, we raise.
"""

import contextlib
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from duals._array.foreign.objects import lost
from duals._array.handle import Handle, unwrap
from duals._array.trees import map_leaves
from duals._core.conventions import quiet
from duals._scipy.special.composites import COMPOSITES


class _Run:
    """One call of a SciPy function on decoys. `answers` replace the results of the steps so numbered."""

    def __init__(self, frame: FrameType | None, answers: dict[int, Any]) -> None:
        self.frame, self.answers, self.steps = frame, answers, 0

    def step(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        self.steps += 1
        if self.steps in self.answers:
            answer = self.answers.pop(self.steps)
            if not self.answers:
                _current.run = self.frame = None
            return answer
        result = quiet().run(function, *_bare(args), **_bare(kwargs))
        if not isinstance(result, np.ndarray | np.generic):
            return result
        decoy = np.asarray(result).view(_Decoy)
        decoy.run, decoy.number = self, self.steps
        return decoy


class _Current(threading.local):
    run: _Run | None = None


_current = _Current()


class _Decoy(np.ndarray[Any, Any]):
    run: Any
    number: int | None = None  # of the step that made it

    def __array_finalize__(self, parent: Any) -> None:
        self.run = getattr(parent, "run", None)

    def __array_ufunc__(self, *args: Any, **options: Any) -> Any:
        ufunc, method = args[:2]  # which NumPy's stubs take by name in some versions, and not in others
        return self.run.step(getattr(ufunc, method), args[2:], options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self.run.step(function, args, kwargs)

    def __getitem__(self, key: Any) -> Any:
        return self.run.step(np.ndarray.__getitem__, (self, key), {})

    def __setitem__(self, key: Any, item: Any) -> None:
        self.number = None  # an answer in its place would be written to
        np.asarray(self)[_bare(key)] = _bare(item)


def _bare(x: Any) -> Any:
    """`x` with plain arrays for its decoys, boxed or not."""
    return map_leaves(_unboxed, x, np.ndarray)


def _unboxed(x: Any) -> Any:
    x = x[()] if x.dtype == object and not x.ndim else x
    return np.asarray(x) if type(x) is _Decoy else x


def boxed(x: Any) -> Any:
    box = np.empty(1, object)
    box[0] = x
    return box.reshape(())


def decoy_for(x: Any, frame: FrameType, name: str) -> Any:
    """For SciPy's function `name`, which runs in `frame`. None if an array of objects will do."""
    run = _current.run
    if run is None or run.frame not in (frame, None):
        code, function = frame.f_code, frame.f_globals[name]
        arguments = {key: frame.f_locals[key] for key in code.co_varnames[: code.co_argcount]}
        if not any(argument is x for argument in arguments.values()):
            items = arguments[code.co_varnames[0]]
            # NumPy has no exp for a plain float in an object array.
            if (
                np.iterable(items)
                and all(isinstance(item, Handle) for item in items)
                and _takes_objects(function, x)
            ):
                return None
            raise lost(f"scipy.special.{name} of a list", unwrap(x), "Join its items with np.stack first.")
        answers = COMPOSITES[name](**arguments)
        numbers = _rehearse(function, arguments)
        if numbers is None:
            if _takes_objects(function, x):
                return None
            raise lost(f"This call of scipy.special.{name}", unwrap(x))
        pairs = zip(numbers, answers if type(answers) is tuple else (answers,), strict=True)
        run = _current.run = _Run(frame, dict(pairs))
    decoy = np.zeros((1,) * x.ndim, x.dtype).view(_Decoy)
    decoy.run = run
    # The others call np.asarray, which strips a subclass, but np.max takes the decoy out of a 0-d box.
    return decoy if name == "logsumexp" else boxed(decoy)


def _rehearse(function: Callable[..., Any], arguments: dict[str, Any]) -> list[Any] | None:
    """The number of the step behind each result of the call, or None if a result is no decoy."""
    _current.run = _Run(None, {})
    try:
        results = function(**arguments)
    except (TypeError, ValueError):
        return None
    finally:
        _current.run = None
    numbers = [getattr(x, "number", None) for x in (results if type(results) is tuple else [results])]
    return None if None in numbers else numbers


def _takes_objects(function: Callable[..., Any], x: Any) -> bool:
    """Whether the call works on an object array, one scalar at a time. Ties do no harm in softmax."""
    if function.__name__ == "softmax":
        with contextlib.suppress(TypeError, ValueError):
            function(np.asarray(x.ravel()[:1]))
            return True
    return False
