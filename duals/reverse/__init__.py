"""Reverse mode by hand: compute with `Var`, call `backward`, and read each `grad`."""

from typing import Any

import numpy as np

from duals._array.boundary import as_float_input, as_owned_result, detached, placement, shared_tag
from duals._array.handle import new_handle, wrap
from duals._array.tracked import Sized
from duals._array.views import borrow
from duals._core.tags import Tracer, leaked
from duals._core.types import Value
from duals._modes.tape import Taped
from duals._rules.structure import converted
from duals.errors import DerivativeLostError, DualsTypeError, DualsValueError
from duals.reverse._drawing import Graph
from duals.reverse._history import History, rows

__all__ = ["Var"]


class Var(Sized):
    """A scalar or an array that records what is computed from it.

    It works with Python's operators and NumPy's functions, and every result is a `Var` too.

    Parameters
    ----------
    value
        A real scalar or array, which is copied. It may be a `Dual`, a `Var` or a transform's own
        number, and `grad` then carries that derivative.
    name
        What `graph` calls it.

    Examples
    --------
    >>> x, y = duals.reverse.Var(2.0), duals.reverse.Var([1.0, 3.0])
    >>> f = np.sum(x * y**2)
    >>> f.backward()
    >>> print(f.value, x.grad, y.grad)
    20.0 10.0 [ 4. 12.]
    """

    __slots__ = ()

    def __new__(cls, value: Any, name: str | None = None) -> "Var":
        primal = detached(as_float_input(value))
        if primal.dtype.kind == "c":
            raise DualsTypeError(
                "A Var needs a real value. Make one for the real part and one for the imaginary part, "
                "and join them as a + 1j * b."
            )
        leaf: Any = shared_tag(History, _var, *placement(primal)).leaf(primal)
        leaf.node.name = None if name is None else str(name)
        number: Var = wrap(leaf)
        return number

    @property
    def value(self) -> Any:
        """A copy of the value."""
        return as_owned_result(_taped(borrow(self)).primal)

    @property
    def grad(self) -> Any:
        """The derivative of the result on which `backward` was called, in the shape of `value`.

        Intermediate results have one too. It is zero if the result does not depend on this `Var`,
        and None if no `backward` has run since this `Var` was computed. For a view, such as
        ``x[1:]`` or ``x.T``, it is the same view of ``x.grad``.
        """
        view = self._view
        whole = _taped(self._value if view is None else view.cell.value)
        adjoint = whole.tag.adjoint(whole.node)
        if adjoint is None:
            return None
        for operation, params in view.steps if view else ():
            adjoint = operation(adjoint, **params)
        return as_owned_result(adjoint)

    def backward(self, seed: Any = None, /) -> None:
        """Set the `grad` of everything that this result was computed from.

        Gradients never accumulate: a call replaces the results of every earlier call with which
        it shares an input. It can be repeated.

        Parameters
        ----------
        seed
            Needed unless this is a real scalar. It has the shape of `value`, and the gradients
            are then those of ``np.sum(seed * self).real``.

        Examples
        --------
        >>> x = duals.reverse.Var([1.0, 2.0])
        >>> (x**2).backward([1.0, 10.0])
        >>> x.grad
        array([ 2., 40.])
        """
        end = _taped(borrow(self))
        cotangent = _cotangent(end, seed)
        if cotangent is None:
            raise DualsValueError(
                f"backward() needs a real scalar, but this Var is {end.dtype} of shape {end.shape}. "
                "Reduce it to one, as with np.sum, or pass a seed of that shape: backward(u)."
            )
        end.tag.backward(end, cotangent)

    def graph(self, seed: Any = None, /, **names: "Var") -> Graph:
        """The computation of this result, step by step, with the line of each. It changes no `grad`.

        Parameters
        ----------
        seed
            As for `backward`. Without one, the adjoints of an array result are left out.
        **names
            Names for any of the variables. The others are numbered.

        Returns
        -------
        graph
            It prints as a table, and a notebook shows it as a picture. ``.dot`` is the picture's
            DOT text, and ``.svg()`` draws it.

        Examples
        --------
        >>> x = duals.reverse.Var(3.0, name="x")
        >>> a = x * x
        >>> print((2 * a).graph(a=a))  # doctest: +ELLIPSIS
        variable  operation  parents  value  partials  adjoint  source
        x         input               3                12       ...:1  x = duals.reverse.Var(3.0, name="x")
        a         multiply   x, x     9      3, 3      2        ...:1  a = x * x
        v0        multiply   2, a     18     2         1        ...:1  print((2 * a).graph(a=a))...
        """
        named = {}
        for name, variable in names.items():
            if not isinstance(variable, Var):
                raise DualsTypeError(f"graph() names Vars, but {name!r} is a {type(variable).__name__}.")
            named[_taped(borrow(variable)).node] = name
        end = _taped(borrow(self))
        return Graph(rows(end.node, _cotangent(end, seed), named))

    def __repr__(self) -> str:
        return format(self) if borrow(self).tag.alive else "Var(leaked from a finished transform)"

    def __format__(self, spec: str) -> str:
        value = self.value
        if type(value) is not np.ndarray:
            return f"Var({value:{spec}})"
        formatter: Any = {"all": f"{{:{spec}}}".format} if spec else None
        return f"Var({np.array2string(value, separator=', ', prefix='Var(', formatter=formatter)})"

    def __reduce__(self) -> Any:
        raise DerivativeLostError("A pickled Var would lose its tape. Pickle its .value or .grad instead.")


def _var(taped: Taped) -> Any:
    return new_handle(Var, taped)


def _taped(value: Value) -> Value:
    if not value.tag.alive:
        raise leaked()
    if not isinstance(value.tag, History):
        raise DualsTypeError("A number of another kind was written to this Var. Read it by index.")
    return value


def _cotangent(end: Taped, seed: Any) -> Value:
    """Where a sweep starts, or None if that takes a `seed` and there is none."""
    if seed is None:
        return np.ones(end.shape, end.dtype)[()] if end.size == 1 and end.dtype.kind != "c" else None
    layer = cotangent = as_float_input(seed)
    if cotangent.shape != end.shape:
        raise DualsValueError(f"The seed has the shape {cotangent.shape}, where {end.shape} is needed.")
    while isinstance(layer, Tracer):
        if layer.tag is end.tag:
            raise DerivativeLostError("A seed cannot be a Var of the same computation. Pass its .value.")
        layer = layer.primal
    return detached(converted(cotangent, end.dtype))
