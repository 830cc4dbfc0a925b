"""The setting under which a result that is not finite is an error."""

import contextlib
import threading
from collections.abc import Iterator

from duals._core.conventions import without_native_entries
from duals._core.notes import current
from duals._core.tags import running_trace


class _Debugging(threading.local):
    is_on = False
    is_checking = False  # whether a call is running whose result will be checked


debugging = _Debugging()


@contextlib.contextmanager
def debug_nans() -> Iterator[None]:
    """Raise if a NaN or an infinity reaches a value or a derivative, and say where it was made.

    It covers every transform and `Var.backward`. A part of a `Dual` or `HyperDual` raises when it is read,
    but names no step. A finite result is what it would be outside the block, so a NaN that `f` masks or
    leaves in `aux` raises nothing. After any other result, `f` runs once more to find the step. Compiled
    functions run as plain calls. The setting holds for the current thread.

    Raises
    ------
    SingularPointError
        It names the step, its file and line, the entry, and the operands there.

    Examples
    --------
    >>> try:
    ...     with duals.debug_nans():
    ...         duals.grad(lambda x: np.sum(np.sqrt(x)))([4.0, 0.0])
    ... except duals.SingularPointError as error:
    ...     print(error)  # doctest: +ELLIPSIS
    The slope becomes inf in sqrt at ..., in entry [1], where the operand is 0.0. It reaches the derivative.
    """
    if trace := running_trace():
        trace.give_up("it uses duals.debug_nans")
    before = debugging.is_on
    try:
        with without_native_entries():
            debugging.is_on = True
            yield
    finally:
        debugging.is_on = before


def is_to_be_checked() -> bool:
    """Only the outermost call is, since its `f` may mask what an inner one gives. A search is not."""
    return debugging.is_on and not debugging.is_checking and not (current.notes and current.notes.is_unread)


@contextlib.contextmanager
def checking() -> Iterator[None]:
    before = debugging.is_checking
    try:
        debugging.is_checking = True
        yield
    finally:
        debugging.is_checking = before
