"""Chunks of directions as tasks for an executor, and the bar that counts them."""

from __future__ import annotations

import contextlib
import contextvars
import copy
import functools
import os
import pickle
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from duals._core.conventions import policy, strict
from duals._core.extras import require
from duals._core.tags import OUTSIDE, Tracer, running
from duals._transforms.running.call import BoundCall, Flat, Leaves
from duals._transforms.running.repeats import agree, largest, size_of_terms
from duals.errors import DualsTypeError, DualsValueError

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

_IN_A_WORKER = "This was raised in a worker of the executor"
# What a task gives: the outputs of `f` as its worker found them, and the derivatives from each of its passes.
Answer = tuple[Leaves, list[Leaves]]
# The caller's context for each running call. It does not pickle, so tasks in this process look it up here.
_contexts: dict[str, contextvars.Context] = {}


class Progress:
    def __init__(self, total: int, shown: bool) -> None:
        self._bar = None
        if shown:
            self._bar = require("tqdm.auto", "progress", "A progress bar").tqdm(total=total, unit="direction")

    def advance(self, count: int) -> None:
        if self._bar is not None:
            self._bar.update(count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()


SILENT = Progress(0, False)


def portable(call: BoundCall) -> Flat:
    """`call` in a form that pickles and that threads can share, since a run leaves no record in it."""
    return functools.partial(_run_a_copy, copy.copy(call))


def _run_a_copy(call: BoundCall, inputs: Leaves) -> tuple[Leaves, Leaves]:
    return copy.copy(call)(inputs)


def carry_derivatives(leaves: Leaves) -> bool:
    """As when `f` closes over a `Dual`, whose perturbation means nothing to another process."""
    return any(isinstance(leaf, Tracer) for leaf in leaves)


class Chunks(dict["Future[Answer]", int]):
    """The tasks in order, each with its number of directions."""

    def gathered(
        self, progress: Progress, inputs: Leaves, outputs: Leaves, first: Leaves, axis: int
    ) -> list[Leaves]:
        """The passes of all the tasks. The first task to fail raises at once.

        They must agree with the caller's own `outputs`, and with its derivatives in the `first` direction,
        which show a change that the value hides, as in ``gain * x`` at zero. Directions lie along `axis`.
        """
        from concurrent.futures import as_completed

        for future in as_completed(self):
            with _explaining_pickling():
                future.result()
            progress.advance(self[future])
        answers = [future.result() for future in self]
        passes = [found for _, own in answers for found in own]
        slopes = [part for found in passes for part in found]
        slope, size = largest(slopes), size_of_terms(inputs, outputs, slopes)
        if not all(agree(theirs, outputs, size) for theirs, _ in answers) or not agree(
            [np.take(part, [0], axis) for part in passes[0]], first, slope
        ):
            raise DualsValueError(
                "The executor's workers compute another function than this process does. f may draw random "
                "numbers, or read a global or a context variable that differs there. Pass such values as "
                "arguments, or set globals before the workers start."
            )
        return passes


class Workers(NamedTuple):
    executor: Executor
    function: Flat

    @classmethod
    def usable(cls, executor: Executor, function: Flat, inputs: Leaves) -> Self | None:
        """None under `jit` or another transform, which must see every step itself."""
        is_outermost = running.tag is OUTSIDE and not carry_derivatives(inputs)
        return cls(executor, function) if is_outermost else None

    @contextlib.contextmanager
    def start(
        self, work: Callable[..., Answer], total: int, chunk: int | None, *args: Any
    ) -> Iterator[Chunks]:
        """Submit ``work(function, *args, span)`` for spans that cover `total`. Leaving cancels what waits."""
        # Each task evaluates `f` anew, so by default there are no more of them than could run at once.
        step = chunk or -(-total // max(2, os.cpu_count() or 1))
        bound, chunks = functools.partial(work, self.function, *args), Chunks()
        settings = policy.strict, (np.geterr(), np.geterrcall())
        # The name also makes the tasks unlike any before, whose results Dask would reuse.
        _contexts[name := os.urandom(16).hex()] = contextvars.copy_context()
        try:
            for start in range(0, total, step):
                span = range(start, min(start + step, total))
                with _explaining_pickling():
                    future = self.executor.submit(functools.partial(_task, name, bound, span, *settings))
                chunks[future] = len(span)
            yield chunks
        finally:
            for future in reversed(chunks):  # from the back, so that no worker is handed the next one
                future.cancel()
            del _contexts[name]


def _task(name: str, work: Callable[[range], Answer], span: range, is_strict: bool, errors: Any) -> Answer:
    """Run with the caller's settings, and not those that a forked worker happened to inherit."""
    inherited, policy.strict = policy.strict, False
    try:
        context = _contexts.get(name, contextvars.copy_context()).copy()
        context.run(np.seterr, **errors[0])
        context.run(np.seterrcall, errors[1])
        with strict() if is_strict else contextlib.nullcontext():
            return context.run(work, span)
    except Exception as error:
        error.add_note(f"{_IN_A_WORKER}, on the directions {span[0]} to {span[-1]}.")
        raise
    finally:
        policy.strict = inherited


@contextlib.contextmanager
def _explaining_pickling() -> Iterator[None]:
    """Pickling fails with errors that `f` could raise too. Those of `f` come with a note."""
    try:
        yield
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        if any(note.startswith(_IN_A_WORKER) for note in getattr(error, "__notes__", ())):
            raise
        raise DualsTypeError(
            f"The executor could not pickle f and its arguments for its workers: {error}. Define f at the "
            "top level of a module, not as a lambda or inside a function, and pass what it needs as "
            "arguments that pickle; or use a ThreadPoolExecutor."
        ) from error
