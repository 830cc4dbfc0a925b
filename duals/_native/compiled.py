"""`jit`, and its report."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

from duals._core.extras import require
from duals._core.wrapper import Equivalent
from duals._native.cache import Cache
from duals.errors import DualsTypeError

F = TypeVar("F", bound=Callable[..., Any])


class Compiled(Equivalent):
    """``jit(f)``. Its ``__call__`` is a slot, which holds the entry of the variant last used."""

    __slots__ = ("__call__",)

    def __init__(self, f: Callable[..., Any]) -> None:
        self._cache = Cache(f, self)
        super().__init__(jit, f)
        self.__call__ = self._cache.call

    def __del__(self) -> None:
        self._cache.clear()  # each entry refers to the cache, and this cycle would hold the code for a while


def jit(f: F) -> F:
    """Compile `f`, or any transform of a function, to native code.

    The first call traces and compiles. Arrays and floats are inputs; their shapes and dtypes, and
    other arguments, select a variant, as does the way that each Python branch goes. Python's loops
    compile as loops, with the branches inside them. Each call gives what the plain call would, also
    after a change to something that `f` reads, such as a global or an attribute. Only side effects,
    such as `print`, happen just while it is traced.
    What cannot be compiled faithfully runs as the plain call, with one warning.

    It needs the extra ``jit``.

    Examples
    --------
    >>> slope = duals.jit(duals.grad(lambda x: np.sum(x**2)))
    >>> slope(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    require("llvmlite.binding", "jit", "duals.jit")
    return Compiled(f)  # type: ignore[return-value]


@dataclasses.dataclass(frozen=True)
class JitReport:
    """The result of `jit_report`. It prints as a summary.

    Attributes
    ----------
    variants
        How many are compiled.
    compile_time
        Seconds in all.
    numpy_calls
        The operations that NumPy or SciPy does between native regions.
    fallbacks
        Why any call was a plain one.
    unrolled
        Each loop that could not be compiled as a loop, with its file, its line and the reason.

    Examples
    --------
    >>> report: duals.JitReport = duals.jit_report(duals.jit(np.sin))
    >>> report.variants, report.fallbacks
    (0, ())
    """

    __module__ = "duals"  # for a pickle made before anyone has asked for the lazy name

    variants: int
    compile_time: float
    numpy_calls: tuple[str, ...]
    fallbacks: tuple[str, ...]
    unrolled: tuple[str, ...] = ()

    def __str__(self) -> str:
        lines = [f"variants: {self.variants}", f"compile time: {self.compile_time:.3f} s"]
        lines.append(f"left to NumPy: {', '.join(self.numpy_calls) or 'nothing'}")
        lines += [f"fell back to the plain call: {reason}" for reason in self.fallbacks]
        lines += [f"unrolled {loop}" for loop in self.unrolled]
        return "\n".join(lines)


Report = JitReport  # stored pickles name this path


def jit_report(compiled: Callable[..., Any]) -> JitReport:
    """What `jit` has done for a function so far, as a `JitReport`.

    Examples
    --------
    >>> f = duals.jit(lambda x: x if x > 0 else -x)
    >>> f(1.0), f(-2.0)
    (1.0, 2.0)
    >>> duals.jit_report(f).variants
    2
    """
    compiled = getattr(compiled, "__func__", compiled)
    if not isinstance(compiled, Compiled):
        raise DualsTypeError(f"jit_report takes a result of duals.jit, not {type(compiled).__name__}.")
    cache = compiled._cache
    variants = [variant for variants in list(cache.variants.values()) for variant in variants]
    calls = sorted({name for variant in variants for name in variant.program.calls})
    return JitReport(
        len(variants), cache.seconds, tuple(calls), tuple(cache.fallbacks), tuple(cache.unrolled)
    )
