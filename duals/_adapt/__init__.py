"""`adapt`: derivatives through calls that NumPy's dispatch cannot reach."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from duals._adapt.runtime.calls import Adapted

F = TypeVar("F", bound=Callable[..., Any])


def adapt(f: F) -> F:
    """`f`, with ``np.zeros``, ``math.sin``, ``float`` and the like made differentiable.

    It runs a copy of `f` whose calls go to substitutes, and does the same for the functions
    of yours that `f` reaches. Nothing global is patched. On plain numbers it returns what `f` does.

    Transforms and `jit` do this by themselves. It is needed only for hand-built numbers, such as a `Dual`.

    Parameters
    ----------
    f
        A function, method, `functools.partial`, callable object or transform. Code whose
        source cannot be found runs as it is, and raises if it would lose a derivative.

    Examples
    --------
    >>> import math
    >>> def f(x):
    ...     out = np.zeros(2)
    ...     out[0] = math.exp(x)
    ...     return out
    >>> duals.adapt(f)(duals.Dual(0.0, 1.0)).tangent
    array([1., 0.])
    """
    return cast(F, Adapted(f))
