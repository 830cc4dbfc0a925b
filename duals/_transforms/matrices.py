"""Whole derivatives: gradients, Jacobians and Hessians."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack, overload

from duals._array.trees import unflatten
from duals._core.types import Argnums, Mode, Shape
from duals._core.wrapper import Function
from duals._transforms import batches, dense
from duals._transforms.running.attempts import attempted
from duals._transforms.running.call import Begun, BoundCall, Flat, Leaves
from duals._transforms.running.head_start import Wanted, with_head_start
from duals._transforms.second_order import second_order
from duals._transforms.transformed import Transformed
from duals._transforms.workers import Workers, portable

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from duals._transforms.signatures import (
        AnArray,
        Array,
        Arrays,
        ArraysOfArrays,
        First,
        Gives,
        Gradient,
        LikeX,
        Loss,
        Many,
        No,
        Options,
        P,
        Real,
        Returns,
        Scalar,
        Shaped,
        SharedOptions,
        T,
        Unknown,
        WithGradient,
        WithValue,
        WithValueAndSlope,
    )


_USUAL = {
    "argnums": 0,
    "mode": "auto",
    "has_aux": False,
    "chunk": None,
    "batch_ndim": 0,
    "executor": None,
    "progress": False,
}


def _begin(
    name: str,
    f: Function,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    options: dict[str, Any],
    scalar: bool,
) -> tuple[BoundCall, Shape]:
    """The call, and its batch shape."""
    given = name, f, args, kwargs, options["argnums"], options["has_aux"]
    call = batches.BatchCall(options["batch_ndim"], *given) if options["batch_ndim"] else BoundCall(*given)
    call.scalar = scalar
    return call, call.batch if isinstance(call, batches.BatchCall) else ()


def _first_order(
    transform: Function, f: Function, scalar: bool, with_value: bool, **options: Any
) -> Function:
    mode, chunk, executor = options["mode"], options["chunk"], options.get("executor")

    def general(args: tuple[Any, ...], kwargs: dict[str, Any], begun: Begun | None) -> Any:
        call, batch = _begin(transform.__name__, f, args, kwargs, options, scalar)
        call.begun = begun

        def attempt() -> dense.Jacobian:
            if not scalar:
                call.require_real()
            workers = None if executor is None else Workers.usable(executor, portable(call), call.inputs)
            job = dense.Job(batch, bool(batch), workers, options.get("progress", False), call.has_iterator)
            return dense.jacobian(call, call.inputs, mode, chunk, scalar, job)

        outputs, extras, blocks, is_fresh = attempted(call, attempt)
        derivative = unflatten(call.output_tree, (call.like_inputs(row, is_fresh) for row in blocks))
        if with_value:
            return call.with_aux(call.like_outputs(outputs), extras), derivative
        return call.with_aux(derivative, extras)

    is_usual = all(type(x) is type(_USUAL[name]) and x == _USUAL[name] for name, x in options.items())
    wanted: Wanted = "gradient" if scalar else "jacobian"
    few = dense.FEW_FOR_A_SCALAR if scalar else dense.FEW_FOR_AN_ARRAY
    run = with_head_start(f, general, wanted if is_usual else None, few, with_value)
    return Transformed(transform, f, run, **options)


def _second_order(transform: Function, f: Function, with_value: bool, **options: Any) -> Function:
    how = options["mode"], options["chunk"], options["executor"], options["progress"]

    def run(*args: Any, **kwargs: Any) -> Any:
        call, batch = _begin(transform.__name__, f, args, kwargs, options, scalar=False)
        found = second_order(call, batch, *how)
        if with_value:
            value = call.with_aux(call.like_outputs(found.outputs), found.extras)
            return value, found.jacobian(), found.hessian()
        return call.with_aux(found.hessian(), found.extras)

    return Transformed(transform, f, run, **options)


@overload
def grad(f: Returns[P, Loss], argnums: First = 0, **options: Unpack[Options[No]]) -> Gradient[P]: ...
@overload
def grad(f: Returns[P, T], argnums: Argnums = 0, **options: Unpack[Options[bool]]) -> Gives[P, Any]: ...
def grad(
    f: Function,
    argnums: Argnums = 0,
    *,
    mode: Mode = "auto",
    has_aux: bool = False,
    chunk: int | None = None,
    batch_ndim: int = 0,
) -> Function:
    """The gradient of a function that returns a scalar.

    Parameters
    ----------
    f
        A function of a float, an array, or nested dicts, tuples and lists of them. If any is complex,
        the result L must be real, and the gradient by that one is ∂L/∂Re + i ∂L/∂Im.
    argnums
        Which argument to differentiate, or a tuple of them. The others pass through.
    mode
        ``"forward"``, ``"reverse"``, or ``"auto"`` for a choice by size.
    has_aux
        Whether `f` returns ``(result, aux)``. You then get ``(gradient, aux)``.
    chunk
        How many directions go through `f` at once. By default, as many as fit a memory budget.
    batch_ndim
        How many leading axes of `x` and ``f(x)`` index independent points. They appear once in the
        result, and `f` returns one number for each point. An `f` that mixes the points is refused.

    Returns
    -------
    callable
        It takes the arguments of `f`, and its result has the shape and structure of `x`.

    Examples
    --------
    >>> duals.grad(lambda x: np.sum(x**2))([1.0, 2.0])
    array([2., 4.])
    """
    options = {"argnums": argnums, "mode": mode, "has_aux": has_aux, "chunk": chunk, "batch_ndim": batch_ndim}
    return _first_order(grad, f, True, False, **options)


@overload
def value_and_grad(
    f: Returns[P, Scalar], argnums: First = 0, **options: Unpack[Options[No]]
) -> WithGradient[P, Scalar]: ...
@overload
def value_and_grad(
    f: Returns[P, Loss], argnums: First = 0, **options: Unpack[Options[No]]
) -> WithGradient[P, Any]: ...
@overload
def value_and_grad(
    f: Returns[P, T], argnums: Argnums = 0, **options: Unpack[Options[bool]]
) -> Gives[P, tuple[Any, Any]]: ...
def value_and_grad(
    f: Function,
    argnums: Argnums = 0,
    *,
    mode: Mode = "auto",
    has_aux: bool = False,
    chunk: int | None = None,
    batch_ndim: int = 0,
) -> Function:
    """Like `grad`, but gives ``(value, gradient)``, or with `has_aux`, ``((value, aux), gradient)``.

    This is what `scipy.optimize.minimize` takes with ``jac=True``.

    Examples
    --------
    >>> duals.value_and_grad(lambda x: np.sum(x**2))([1.0, 2.0])
    (np.float64(5.0), array([2., 4.]))
    """
    options = {"argnums": argnums, "mode": mode, "has_aux": has_aux, "chunk": chunk, "batch_ndim": batch_ndim}
    return _first_order(value_and_grad, f, True, True, **options)


@overload
def jacobian(
    f: Returns[P, Unknown], argnums: First = 0, **options: Unpack[SharedOptions[No]]
) -> ArraysOfArrays[P]: ...
@overload
def jacobian(f: Returns[P, Scalar], argnums: First = 0, **options: Unpack[SharedOptions[No]]) -> LikeX[P]: ...
@overload
def jacobian(f: Returns[P, Many], argnums: First = 0, **options: Unpack[SharedOptions[No]]) -> Arrays[P]: ...
@overload
def jacobian(
    f: Returns[P, AnArray], argnums: First = 0, **options: Unpack[SharedOptions[No]]
) -> ArraysOfArrays[P]: ...
@overload
def jacobian(
    f: Returns[P, T], argnums: Argnums = 0, **options: Unpack[SharedOptions[bool]]
) -> Gives[P, Any]: ...
def jacobian(
    f: Function,
    argnums: Argnums = 0,
    *,
    mode: Mode = "auto",
    has_aux: bool = False,
    chunk: int | None = None,
    batch_ndim: int = 0,
    executor: Executor | None = None,
    progress: bool = False,
) -> Function:
    """The Jacobian, of shape ``f(x).shape + x.shape``.

    With containers, the structure of the output is outside that of the input.

    Parameters
    ----------
    f
        It may return anything. `argnums`, `mode`, `has_aux`, `chunk` and `batch_ndim` are as for `grad`.
    executor
        A `concurrent.futures.Executor`, which gets a task for each chunk of directions.
    progress
        Whether to show a bar that counts directions. It needs the extra ``progress``.

    Examples
    --------
    >>> duals.jacobian(lambda x: [x[0] * x[1], x[1] ** 2])([2.0, 3.0])
    array([[3., 2.],
           [0., 6.]])
    """
    options = {"argnums": argnums, "mode": mode, "has_aux": has_aux, "chunk": chunk, "batch_ndim": batch_ndim}
    return _first_order(jacobian, f, False, False, **options, executor=executor, progress=progress)


@overload
def value_and_jacobian(
    f: Returns[P, Unknown], argnums: First = 0, **options: Unpack[SharedOptions[No]]
) -> WithValue[P, Any, Any]: ...
@overload
def value_and_jacobian(
    f: Returns[P, Shaped], argnums: First = 0, **options: Unpack[SharedOptions[No]]
) -> WithValue[P, Shaped, Array]: ...
@overload
def value_and_jacobian(
    f: Returns[P, Real], argnums: First = 0, **options: Unpack[SharedOptions[No]]
) -> WithValue[P, Any, Any]: ...
@overload
def value_and_jacobian(
    f: Returns[P, T], argnums: Argnums = 0, **options: Unpack[SharedOptions[bool]]
) -> Gives[P, tuple[Any, Any]]: ...
def value_and_jacobian(
    f: Function,
    argnums: Argnums = 0,
    *,
    mode: Mode = "auto",
    has_aux: bool = False,
    chunk: int | None = None,
    batch_ndim: int = 0,
    executor: Executor | None = None,
    progress: bool = False,
) -> Function:
    """Like `jacobian`, but gives ``(value, jacobian)``, or with `has_aux`, ``((value, aux), jacobian)``.

    Examples
    --------
    >>> duals.value_and_jacobian(np.square)([3.0])
    (array([9.]), array([[6.]]))
    """
    options = {"argnums": argnums, "mode": mode, "has_aux": has_aux, "chunk": chunk, "batch_ndim": batch_ndim}
    return _first_order(value_and_jacobian, f, False, True, **options, executor=executor, progress=progress)


def gradient_of(call: BoundCall, mode: Mode) -> Flat:
    """The gradient of a scalar `call`, to be differentiated again."""
    call.scalar = True

    def gradient(inputs: Leaves) -> tuple[Leaves, Leaves]:
        _, extras, blocks, _ = dense.jacobian(call, inputs, mode, None, True)
        return blocks[0], extras

    return gradient


@overload
def hessian(f: Returns[P, Unknown], argnums: First = 0, **options: Unpack[SharedOptions[No]]) -> LikeX[P]: ...
@overload
def hessian(f: Returns[P, Scalar], argnums: First = 0, **options: Unpack[SharedOptions[No]]) -> LikeX[P]: ...
@overload
def hessian(f: Returns[P, Many], argnums: First = 0, **options: Unpack[SharedOptions[No]]) -> Arrays[P]: ...  # type: ignore[overload-overlap]
@overload
def hessian(f: Returns[P, Loss], argnums: First = 0, **options: Unpack[SharedOptions[No]]) -> LikeX[P]: ...
@overload
def hessian(
    f: Returns[P, T], argnums: Argnums = 0, **options: Unpack[SharedOptions[bool]]
) -> Gives[P, Any]: ...
def hessian(
    f: Function,
    argnums: Argnums = 0,
    *,
    mode: Mode = "auto",
    has_aux: bool = False,
    chunk: int | None = None,
    batch_ndim: int = 0,
    executor: Executor | None = None,
    progress: bool = False,
) -> Function:
    """The Hessian, of shape ``f(x).shape + x.shape + x.shape``.

    With containers, the structure of the output is outside, and that of the input comes twice within it.
    The parameters are those of `jacobian`. ``mode="forward"`` uses hyper-dual numbers, and
    ``mode="reverse"`` is forward over reverse.

    Examples
    --------
    >>> duals.hessian(lambda x: x[0] ** 2 * x[1])([1.0, 3.0])
    array([[6., 2.],
           [2., 0.]])
    >>> duals.hessian(np.cumprod)([1.0, 2.0, 3.0]).shape
    (3, 3, 3)
    """
    options = {"argnums": argnums, "mode": mode, "has_aux": has_aux, "chunk": chunk, "batch_ndim": batch_ndim}
    return _second_order(hessian, f, False, **options, executor=executor, progress=progress)


@overload
def value_grad_and_hessian(
    f: Returns[P, Unknown], argnums: First = 0, **options: Unpack[SharedOptions[No]]
) -> WithValueAndSlope[P, Any, Any]: ...
@overload
def value_grad_and_hessian(
    f: Returns[P, Scalar], argnums: First = 0, **options: Unpack[SharedOptions[No]]
) -> WithValueAndSlope[P, Scalar, float]: ...
@overload
def value_grad_and_hessian(
    f: Returns[P, Real], argnums: First = 0, **options: Unpack[SharedOptions[No]]
) -> WithValueAndSlope[P, Any, Any]: ...
@overload
def value_grad_and_hessian(
    f: Returns[P, T], argnums: Argnums = 0, **options: Unpack[SharedOptions[bool]]
) -> Gives[P, tuple[Any, Any, Any]]: ...
def value_grad_and_hessian(
    f: Function,
    argnums: Argnums = 0,
    *,
    mode: Mode = "auto",
    has_aux: bool = False,
    chunk: int | None = None,
    batch_ndim: int = 0,
    executor: Executor | None = None,
    progress: bool = False,
) -> Function:
    """Like `hessian`, but gives ``(value, gradient, hessian)``, from the same runs of `f`.

    With `has_aux`, the result is ``((value, aux), gradient, hessian)``. If `f` returns an array or a
    container, its Jacobian takes the place of the gradient.

    Examples
    --------
    >>> duals.value_grad_and_hessian(lambda x: np.sum(x**3))([2.0])
    (np.float64(8.0), array([12.]), array([[12.]]))
    """
    options = {"argnums": argnums, "mode": mode, "has_aux": has_aux, "chunk": chunk, "batch_ndim": batch_ndim}
    return _second_order(value_grad_and_hessian, f, True, **options, executor=executor, progress=progress)
