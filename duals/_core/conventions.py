"""What happens exactly on a singular point: a convention and a doubt, or inside `strict` an error."""

import contextlib
import contextvars
import threading
from collections.abc import Iterator

import numpy as np

from duals._core.notes import Doubt, doubt
from duals._core.tags import Tracer
from duals._core.types import Shaped
from duals._tricks.callers import users_line
from duals.errors import SingularPointError

KINK = Doubt(
    "convention",
    "a step such as abs, norm or maximum is exactly on its kink",
    "Write that part in a smooth form, such as x * x for abs(x)**2, or as a series near this point.",
)
POLE = Doubt(
    "convention",
    "a step such as sqrt has an infinite slope, which meets a zero or another infinity",
    "Write that part in a smooth form, or as a series near this point.",
)

# `quiet().run(function, *args)` runs derivative arithmetic without NumPy's warnings, which are
# about `f` alone. NumPy keeps its error state in a context variable, and entering a copy of a
# context costs a fraction of `np.errstate`.
_silenced = contextvars.Context()
_silenced.run(np.seterr, all="ignore")
((error_state, _silence),) = _silenced.items()
sealed = _silenced.copy  # quicker still, for our own rules, which read no other variable


def quiet() -> contextvars.Context:
    context = contextvars.copy_context()
    context.run(error_state.set, _silence)
    return context


def doubt_if(mask: Shaped | bool, reason: Doubt, place: str = "") -> None:
    """Leave a doubt if any entry of `mask` is true. Under `jit`, whether one is becomes a guard."""
    if isinstance(mask, Tracer):
        mask.tag.note_doubt(mask, (reason, place or users_line()))
        mask = mask.primal
    if mask.any() if type(mask) is np.ndarray else mask:
        doubt(reason, place)


class _Policy(threading.local):
    strict = False


policy = _Policy()

# How many blocks are open, in any thread, in which compiled functions must run as plain ones.
open_blocks = np.zeros(1, np.int64)
_counting = threading.Lock()


@contextlib.contextmanager
def without_native_entries() -> Iterator[None]:
    """Native code reads the count, and leaves each call to Python, which can tell the threads apart."""
    with _counting:
        open_blocks[0] += 1
    try:
        yield
    finally:
        with _counting:
            open_blocks[0] -= 1


def errors_matter() -> bool:
    """Whether `np.errstate` asks for more than a warning."""
    return not {*np.geterr().values()} <= {"ignore", "warn", "print"}


@contextlib.contextmanager
def strict() -> Iterator[None]:
    """Raise wherever a derivative would rest on a convention.

    The conventions are the slope chosen on a kink, and zero times infinity being zero.
    The setting holds for the current thread.

    Examples
    --------
    >>> print(duals.grad(abs)(0.0))
    0.0
    >>> try:
    ...     with duals.strict():
    ...         duals.grad(abs)(0.0)
    ... except duals.DualsError:
    ...     print("on a kink")
    on a kink
    """
    before = policy.strict
    try:
        with without_native_entries():
            policy.strict = True
            yield
    finally:
        policy.strict = before


def refusal(convention: str) -> SingularPointError:
    """The error for a `convention` used inside `strict`."""
    return SingularPointError(
        f"{convention}, so the derivative here rests on a convention, which duals.strict() forbids. "
        "Move off the singular point, or write that step in a smooth form."
    )
