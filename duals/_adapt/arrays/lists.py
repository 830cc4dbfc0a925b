"""What adapted code has to know of the lists that a recorded loop has filled."""

from typing import Any

from duals._array.trees import map_leaves


class ListStandIn:
    """Stands for a list whose items are the rows of arrays. NumPy can take those whole."""

    __slots__ = ()
    __class__ = property(lambda self: list)

    def real(self) -> list[Any]:
        """The list itself, for which it stands from now on."""
        raise NotImplementedError

    def rows(self) -> Any:
        """The form of its items and the one array that has them all, or None if there is no such array."""
        raise NotImplementedError

    def length(self) -> Any:
        """An int, or the stand-in for one."""
        raise NotImplementedError

    def reduced(self, function: Any) -> Any:
        """What `sum`, `math.prod`, `min` or `max` gives, or None if it has to take the items one by one."""
        raise NotImplementedError

    def whole(self) -> Any:
        """An array with the same entries, or else a list."""
        raise NotImplementedError


def real_lists(x: Any) -> Any:
    return map_leaves(lambda found: found.real(), x, ListStandIn)


def for_numpy(x: Any) -> Any:
    return map_leaves(lambda found: found.whole(), x, ListStandIn, ())
