"""Whole derivatives: gradients, Jacobians and Hessians."""

from collections.abc import Callable
from typing import Any

from duals._transforms import dense
from duals._transforms.call import Call, Flat, Leaves
from duals._transforms.transformed import Transformed
from duals._transforms.trees import unflatten
from duals._typing import Argnums, Mode

Function = Callable[..., Any]


def _first_order(
    transform: Function, f: Function, scalar: bool, with_value: bool, **options: Any
) -> Function:
    def run(*args: Any, **kwargs: Any) -> Any:
        call = Call(transform.__name__, f, args, kwargs, options["argnums"], options["has_aux"])
        call.require_real()
        call.scalar = scalar
        outputs, extras, blocks = dense.jacobian(call, call.inputs, options["mode"], options["chunk"], scalar)
        derivative = unflatten(call.output_tree, map(call.like_inputs, blocks))
        if with_value:
            return call.with_aux(call.like_outputs(outputs), extras), derivative
        return call.with_aux(derivative, extras)

    return Transformed(transform, f, run, **options)


def grad(
    f: Function, argnums: Argnums = 0, *, mode: Mode = "auto", has_aux: bool = False, chunk: int | None = None
) -> Function:
    """The gradient of a function that returns a scalar.

    Parameters
    ----------
    f
        A function of a float, an array, or nested dicts, tuples and lists of them.
    argnums
        Which argument to differentiate, or a tuple of them. The others pass through.
    mode
        ``"forward"``, ``"reverse"``, or ``"auto"`` for a choice by size.
    has_aux
        Whether `f` returns ``(result, aux)``. You then get ``(gradient, aux)``.
    chunk
        How many directions go through `f` at once. By default, as many as fit a memory budget.

    Returns
    -------
    callable
        It takes the arguments of `f`, and its result has the shape and structure of `x`.

    Examples
    --------
    >>> duals.grad(lambda x: np.sum(x**2))([1.0, 2.0])
    array([2., 4.])
    """
    return _first_order(grad, f, True, False, argnums=argnums, mode=mode, has_aux=has_aux, chunk=chunk)


def value_and_grad(
    f: Function, argnums: Argnums = 0, *, mode: Mode = "auto", has_aux: bool = False, chunk: int | None = None
) -> Function:
    """Like `grad`, but gives ``(value, gradient)``, or with `has_aux`, ``((value, aux), gradient)``.

    This is what `scipy.optimize.minimize` takes with ``jac=True``.

    Examples
    --------
    >>> duals.value_and_grad(lambda x: np.sum(x**2))([1.0, 2.0])
    (np.float64(5.0), array([2., 4.]))
    """
    return _first_order(
        value_and_grad, f, True, True, argnums=argnums, mode=mode, has_aux=has_aux, chunk=chunk
    )


def jacobian(
    f: Function, argnums: Argnums = 0, *, mode: Mode = "auto", has_aux: bool = False, chunk: int | None = None
) -> Function:
    """The Jacobian, of shape ``f(x).shape + x.shape``. The parameters are those of `grad`.

    With containers, the structure of the output is outside that of the input.

    Examples
    --------
    >>> duals.jacobian(lambda x: [x[0] * x[1], x[1] ** 2])([2.0, 3.0])
    array([[3., 2.],
           [0., 6.]])
    """
    return _first_order(jacobian, f, False, False, argnums=argnums, mode=mode, has_aux=has_aux, chunk=chunk)


def value_and_jacobian(
    f: Function, argnums: Argnums = 0, *, mode: Mode = "auto", has_aux: bool = False, chunk: int | None = None
) -> Function:
    """Like `jacobian`, but gives ``(value, jacobian)``, or with `has_aux`, ``((value, aux), jacobian)``.

    Examples
    --------
    >>> duals.value_and_jacobian(np.square)([3.0])
    (array([9.]), array([[6.]]))
    """
    options = {"argnums": argnums, "mode": mode, "has_aux": has_aux, "chunk": chunk}
    return _first_order(value_and_jacobian, f, False, True, **options)


def gradient_of(call: Call, mode: Mode, chunk: int | None = None) -> Flat:
    """The gradient of a scalar `call`, to be differentiated again."""
    call.require_real()
    call.scalar = True

    def gradient(inputs: Leaves) -> tuple[Leaves, Leaves]:
        _, extras, blocks = dense.jacobian(call, inputs, mode, chunk, scalar=True)
        return blocks[0], extras

    return gradient


def hessian(
    f: Function, argnums: Argnums = 0, *, mode: Mode = "auto", has_aux: bool = False, chunk: int | None = None
) -> Function:
    """The Hessian of a scalar function, of shape ``x.shape + x.shape``. The parameters are those of `grad`.

    ``mode="forward"`` uses hyper-dual numbers, and ``mode="reverse"`` is forward over reverse.

    Examples
    --------
    >>> duals.hessian(lambda x: x[0] ** 2 * x[1])([1.0, 3.0])
    array([[6., 2.],
           [2., 0.]])
    """

    def run(*args: Any, **kwargs: Any) -> Any:
        call = Call("hessian", f, args, kwargs, argnums, has_aux)
        dense.refuse_if_too_large(dense.entries(call.inputs), dense.entries(call.inputs))
        _, extras, blocks = dense.by_columns(gradient_of(call, mode, chunk), call.inputs, chunk)
        return call.with_aux(unflatten(call.input_tree, map(call.like_inputs, blocks)), extras)

    return Transformed(hessian, f, run, argnums=argnums, mode=mode, has_aux=has_aux, chunk=chunk)
