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


rerun = _Rerun()


def splitting_if_needed(function: Callable[..., T], *args: Any) -> T:
    try:
        return function(*args)
    except NeedsSplitting:
        before, rerun.splitting = rerun.splitting, True
    try:
        return function(*args)
    finally:
        rerun.splitting = before
