"""Derivatives along given directions, which form no whole Jacobian."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, TypeVarTuple, overload

import numpy as np

from duals._array.foreign.wrappers import map_inside
from duals._array.handle import Handle, unwrap, wrap
from duals._array.trees import flatten, unflatten
from duals._core.notes import listeners
from duals._core.types import Argnums, Mode
from duals._core.wrapper import Function
from duals._rules.constant import detach
from duals._transforms import series
from duals._transforms.dense import FEW_FOR_AN_ARRAY
from duals._transforms.matrices import gradient_of
from duals._transforms.passes import MOST_NESTED, TapedCall, push, pushed
from duals._transforms.running.attempts import attempted, witnessed
from duals._transforms.running.call import Begun, BoundCall, Flat, Leaves, matching
from duals._transforms.running.head_start import with_head_start
from duals._transforms.running.nans import debugged
from duals._transforms.transformed import Transformed
from duals._transforms.vectors import entries, uniform, unit_vectors
from duals.errors import DualsIndexError

if TYPE_CHECKING:
    from duals._transforms.signatures import (
        AFloat,
        Array,
        Arrays,
        ArraysOfArrays,
        Carrier,
        Constant,
        Entry,
        First,
        Gives,
        HandBuilt,
        LikeX,
        Many,
        No,
        Numbers,
        OnArray,
        P,
        Plain,
        Real,
        Reals,
        Returns,
        Scalar,
        T,
        Unknown,
    )

Rest = TypeVarTuple("Rest")


def _along(call: BoundCall, order: int, directions: Callable[[], list[Leaves]]) -> Any:
    """The mixed derivative along each of `directions` in turn."""

    def attempt() -> tuple[Leaves, Leaves]:
        function: Flat = call
        for tangents in directions():
            function = pushed(function, tangents)
        return function(call.inputs)

    def line() -> Leaves:  # on which the mixed term shows
        first, *others = directions()
        if not others or others[-1] is first:
            return first
        return [u + 0.7 * v for u, v in zip(first, others[-1], strict=True)]

    return series.as_derivative(call, *attempted(call, attempt, order, line))


def _unit(call: BoundCall, name: str, at: int) -> Leaves:
    call.require_real()
    total = entries(call.inputs)
    if not -total <= at < total:
        raise DualsIndexError(f"The index {name}={at} is out of range: x has {total} entries.")
    return [vector[0] for vector in unit_vectors(call.inputs, at % total, at % total + 1)]


@overload
def derivative(
    f: Returns[P, Unknown], order: int = 1, *, argnums: First = 0, has_aux: No = False
) -> LikeX[P]: ...
@overload
def derivative(
    f: Returns[P, Many], order: int = 1, *, argnums: First = 0, has_aux: No = False
) -> Arrays[P]: ...
@overload
def derivative(
    f: Callable[Concatenate[AFloat, P], Scalar], order: int = 1, *, argnums: First = 0, has_aux: No = False
) -> LikeX[P]: ...
@overload
def derivative(
    f: Returns[P, T], order: int = 1, *, argnums: Argnums = 0, has_aux: bool = False
) -> Gives[P, Any]: ...
def derivative(f: Function, order: int = 1, *, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The derivative of ``f(x + t)`` by the scalar `t`, at ``t = 0``.

    For a scalar `x` this is the ordinary derivative. For an array and an elementwise `f`,
    it is the derivative point by point.

    Parameters
    ----------
    f
        It may return anything. `argnums` and `has_aux` are as for `grad`.
    order
        How many times to differentiate. The time is polynomial in the order, as for `taylor`.

    Examples
    --------
    >>> duals.derivative(lambda x: x**3, order=2)([1.0, 2.0])
    array([ 6., 12.])
    """

    def general(args: tuple[Any, ...], kwargs: dict[str, Any], begun: Begun | None) -> Any:
        call = BoundCall("derivative", f, args, kwargs, argnums, has_aux)
        call.begun = begun
        if order > MOST_NESTED:
            found = debugged(call, lambda: series.high_derivative(call, int(order)))
            return series.as_derivative(call, *found)
        if order > 1:
            return _along(call, order, lambda: [uniform(call.inputs)] * order)
        outputs, extras, changes = attempted(
            call, lambda: push(call, call.inputs, uniform(call.inputs)), order, lambda: uniform(call.inputs)
        )
        if order:
            return series.as_derivative(call, changes, extras)
        return call.with_aux(call.like_outputs(outputs), extras)

    is_usual = type(order) is type(argnums) is int and order == 1 and argnums == 0 and has_aux is False
    run = with_head_start(f, general, "derivative" if is_usual else None, FEW_FOR_AN_ARRAY)
    return Transformed(derivative, f, run, order=order, argnums=argnums, has_aux=has_aux)


@overload
def jacobian_column(
    f: OnArray[P, Many], j: int, *, argnums: First = 0, has_aux: No = False
) -> ArraysOfArrays[P]: ...
@overload
def jacobian_column(
    f: Returns[P, T], j: int, *, argnums: Argnums = 0, has_aux: bool = False
) -> Gives[P, Any]: ...
def jacobian_column(f: Function, j: int, *, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The derivative of `f` by entry `j` of `x`, counted in flat C order. It takes one dual pass.

    Examples
    --------
    >>> duals.jacobian_column(lambda x: x * x[1], 1)([2.0, 3.0])
    array([2., 6.])
    """

    def run(*args: Any, **kwargs: Any) -> Any:
        call = BoundCall("jacobian_column", f, args, kwargs, argnums, has_aux)
        return _along(call, 1, lambda: [_unit(call, "j", j)])

    return Transformed(jacobian_column, f, run, j=j, argnums=argnums, has_aux=has_aux)


@overload
def hessian_entry(
    f: ArraysOfArrays[P], i: int, j: int, *, argnums: First = 0, has_aux: No = False
) -> ArraysOfArrays[P]: ...
@overload
def hessian_entry(
    f: OnArray[P, float], i: int, j: int, *, argnums: First = 0, has_aux: No = False
) -> Entry[P]: ...
@overload
def hessian_entry(
    f: OnArray[P, Many], i: int, j: int, *, argnums: First = 0, has_aux: No = False
) -> ArraysOfArrays[P]: ...
@overload
def hessian_entry(
    f: Returns[P, T], i: int, j: int, *, argnums: Argnums = 0, has_aux: bool = False
) -> Gives[P, Any]: ...
def hessian_entry(f: Function, i: int, j: int, *, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The second derivative by entries `i` and `j` of `x`, in flat C order. It takes one hyper-dual pass.

    Examples
    --------
    >>> print(duals.hessian_entry(lambda x: x[0] ** 2 * x[1], 0, 1)([3.0, 5.0]))
    6.0
    """

    def run(*args: Any, **kwargs: Any) -> Any:
        call = BoundCall("hessian_entry", f, args, kwargs, argnums, has_aux)
        return _along(call, 2, lambda: [_unit(call, "i", i), _unit(call, "j", j)])

    return Transformed(hessian_entry, f, run, i=i, j=j, argnums=argnums, has_aux=has_aux)


@overload
def jvp(
    f: Callable[[float, *Rest], Plain], x: float, v: float, *args: *Rest, has_aux: No = False
) -> tuple[Plain, Plain]: ...
@overload
def jvp(
    f: Callable[[Array, *Rest], Plain],
    x: Array | Numbers,
    v: Reals | Numbers,
    *args: *Rest,
    has_aux: No = False,
) -> tuple[Plain, Plain]: ...
@overload
def jvp(
    f: Callable[[Any, *Rest], object], x: Any, v: Any, *args: *Rest, has_aux: bool = False
) -> tuple[Any, Any]: ...
def jvp(f: Callable[[Any, *Rest], Any], x: Any, v: Any, *args: *Rest, has_aux: bool = False) -> Any:
    """``f(x, *args)`` and the product of its Jacobian with `v`, in one forward pass.

    `v` has the shape and structure of `x`. With `has_aux`, the result is ``((y, aux), Jv)``.

    Examples
    --------
    >>> duals.jvp(np.square, [1.0, 2.0], [1.0, 10.0])
    (array([1., 4.]), array([ 2., 40.]))
    """
    call = BoundCall("jvp", f, (x, *args), {}, 0, has_aux)

    def tangents() -> Leaves:
        return matching(call.input_tree, call.inputs, v, "The tangent v")

    outputs, extras, changes = attempted(call, lambda: push(call, call.inputs, tangents()), along=tangents)
    return call.with_aux(call.like_outputs(outputs), extras), call.like_outputs(changes)


@overload
def vjp(
    f: Callable[[float, *Rest], Plain], x: float, *args: *Rest, has_aux: No = False
) -> tuple[Plain, Callable[[Any], float]]: ...
@overload
def vjp(
    f: Callable[[Array, *Rest], Plain], x: Array | Numbers, *args: *Rest, has_aux: No = False
) -> tuple[Plain, Callable[[Any], Array]]: ...
@overload
def vjp(
    f: Callable[[Any, *Rest], object], x: Any, *args: *Rest, has_aux: bool = False
) -> tuple[Any, Callable[[Any], Any]]: ...
def vjp(f: Callable[[Any, *Rest], Any], x: Any, *args: *Rest, has_aux: bool = False) -> Any:
    """``f(x, *args)`` and its pullback, the function from `u` to the product of `u` with the Jacobian.

    `u` has the structure of the result, and the product that of `x`. The pullback can be called
    many times. With `has_aux`, the result is ``((y, aux), pullback)``. With complex numbers,
    ``pullback(u)`` is the gradient, as from `grad`, of ``np.sum(u * f(x)).real``.

    Examples
    --------
    >>> y, pullback = duals.vjp(lambda x: x * x[0], [2.0, 3.0])
    >>> pullback([0.0, 1.0])
    array([3., 2.])
    """
    call = BoundCall("vjp", f, (x, *args), {}, 0, has_aux)
    taped = attempted(call, lambda: TapedCall(call, call.inputs))

    def pullback(u: Any) -> Any:
        seeds = matching(call.output_tree, taped.outputs, u, "The cotangent u")

        def afresh() -> Leaves:
            return TapedCall(call, call.inputs).gradients(seeds)

        return call.like_inputs(witnessed(call, lambda: taped.gradients(seeds), afresh))

    return call.with_aux(call.like_outputs(taped.outputs), taped.extras), pullback


@overload
def hvp(f: Returns[P, Real], *, mode: Mode = "auto", has_aux: No = False) -> LikeX[Concatenate[Any, P]]: ...
@overload
def hvp(
    f: Returns[P, T], *, mode: Mode = "auto", has_aux: bool = False
) -> Gives[Concatenate[Any, P], Any]: ...
def hvp(f: Function, *, mode: Mode = "auto", has_aux: bool = False) -> Function:
    """The product of the Hessian with a vector, at a few times the cost of `f`.

    The result is called as ``hessp(x, v, *args)``, which is what `scipy.optimize.minimize` takes.

    Examples
    --------
    >>> duals.hvp(lambda x: np.sum(x**3))([1.0, 2.0], [1.0, 1.0])
    array([ 6., 12.])
    """

    def run(x: Any, v: Any, /, *args: Any, **kwargs: Any) -> Any:
        call = BoundCall("hvp", f, (x, *args), kwargs, 0, has_aux)

        def attempt() -> tuple[Leaves, Leaves]:
            tangents = matching(call.input_tree, call.inputs, v, "The vector v")
            return pushed(gradient_of(call, mode), tangents)(call.inputs)

        changes, extras = attempted(call, attempt, 2)
        return call.with_aux(call.like_inputs(changes), extras)

    product: Any = Transformed(hvp, f, run, mode=mode, has_aux=has_aux)
    product.__wrapped__ = run  # its signature is not that of f
    return product  # type: ignore[no-any-return]


@overload
def stop_gradient(x: Constant) -> Constant: ...
@overload
def stop_gradient(x: HandBuilt[Plain]) -> Plain: ...
@overload
def stop_gradient(x: Carrier) -> Any: ...
@overload
def stop_gradient(x: T) -> T: ...
def stop_gradient(x: Any) -> Any:
    """The plain value of `x`, which every transform then treats as a constant.

    Containers keep their structure.

    Examples
    --------
    >>> print(duals.grad(lambda x: x * duals.stop_gradient(x))(3.0))
    3.0
    """
    leaves, tree = flatten(x, None)
    return unflatten(tree, (map_inside(_stopped, leaf) for leaf in leaves))


def _stopped(x: Any) -> Any:
    if not isinstance(x, Handle) and not (isinstance(x, np.ndarray) and x.dtype == object):
        return x
    value = detach(unwrap(x))
    for notes in listeners():
        notes.has_stops = True
        if notes.shift and value.dtype.kind in "fc":
            value = value * (1 + notes.shift) + notes.shift
    return wrap(value)
