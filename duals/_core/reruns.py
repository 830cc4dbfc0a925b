"""Running `f` a second time, with repeated eigenvalues moved slightly apart.

``V f(w) Vᵀ`` is smooth where eigenvalues repeat, but its derivative is there only as the limit of
(f(wᵢ) − f(wⱼ)) / (wᵢ − wⱼ). Splitting `w` supplies that, at the price of half its digits, so it
is done only once `f` has shown that it needs it. By then `f` has used `w`, and must start again.
"""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from duals.errors import SingularPointError

T = TypeVar("T")


class NeedsSplitting(SingularPointError):
    """A transform answers this by running `f` again. Elsewhere it reaches the user."""


class _Rerun(threading.local):
    splitting = False
    checks: list[Callable[[], None]] | None = None  # to be made once the running `f` has returned


rerun = _Rerun()


def _checked(function: Callable[..., T], args: tuple[Any, ...]) -> T:
    checks: list[Callable[[], None]] = []
    outer, rerun.checks = rerun.checks, checks
    try:
        result = function(*args)
    finally:
        rerun.checks = outer
    for check in checks:
        check()
    return result


def splitting_if_needed(function: Callable[..., T], *args: Any) -> T:
    try:
        return _checked(function, args)
    except NeedsSplitting:
        before, rerun.splitting = rerun.splitting, True
    try:
        return _checked(function, args)
    finally:
        rerun.splitting = before
