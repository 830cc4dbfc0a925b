"""The ways in which compiled code turns out not to serve. None of them reaches the user."""

from typing import Any


class Untraceable(Exception):
    """This call cannot be compiled faithfully. The message says why.

    If a run of `f` stands for the plain call, `results` holds what that returned.
    """

    def __init__(self, reason: str, *results: Any) -> None:
        super().__init__(reason)
        self.results = results


class Fault(Untraceable):
    """The compiler itself has failed."""

    def __init__(self, error: Exception) -> None:
        super().__init__(
            f"duals's own compiler failed, which is a fault in duals and not in your code: {error!r}"
        )


class Unsettled(Untraceable):
    """`f` has changed what it reads, which it may do only at first, as in filling a cache."""


class Unrolling(Unsettled):
    """A recorded loop does not serve. Unless `f` is at fault, the next trace leaves the loops to Python."""


class CarriesDerivative(Exception):
    """An argument is one of our numbers, so an outer transform needs to see each step."""


class Miss(Exception):
    """The program does not hold for these inputs."""


class OnATie(Miss):
    """A decision hangs on how a sum was rounded, so only the plain call can make it."""


class NeedsCare(Miss):
    """A result holds a NaN, which may be a zero times infinity."""
