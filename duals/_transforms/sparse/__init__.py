"""Jacobians and Hessians as sparse matrices, from a few coloured directions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

import numpy as np

from duals._array.trees import unflatten
from duals._core.types import Argnums, Mode, Value
from duals._core.wrapper import Function
from duals._modes.sparsity import Noted
from duals._transforms.passes import TapedCall
from duals._transforms.running.attempts import attempted
from duals._transforms.running.call import BoundCall, Flat, Leaves
from duals._transforms.sparse import given
from duals._transforms.sparse.plans import Plans
from duals._transforms.sparse.sets import scipy_sparse
from duals._transforms.transformed import Transformed

if TYPE_CHECKING:
    from duals._transforms.signatures import Gives

P = ParamSpec("P")


def _gradient(call: BoundCall) -> Flat:
    call.scalar = True

    def gradient(inputs: Leaves) -> tuple[Leaves, Leaves]:
        taped = TapedCall(call, inputs)
        one: Value = np.ones((), taped.outputs[0].dtype)[()]
        if inputs and isinstance(inputs[0], Noted):
            one = inputs[0].tag.seed(one)
        return taped.rows([one], last=True), taped.extras

    return gradient


def _sparse(transform: Function, f: Function, second: bool, **options: Any) -> Gives[Any, Any]:
    scipy_sparse()
    if options["sparsity"] is not None:
        options["sparsity"] = given.as_pattern(options["sparsity"])
    plans = Plans(options.get("mode", "forward"), options["sparsity"], symmetric=second)

    def run(*args: Any, **kwargs: Any) -> Any:
        call = BoundCall(transform.__name__, f, args, kwargs, options["argnums"], options["has_aux"])
        call.require_real()
        function = _gradient(call) if second else call
        extras, blocks = attempted(call, lambda: plans.derivative(function, call.inputs), 1 + second)
        rows = (unflatten(call.input_tree, row) for row in blocks)
        return call.with_aux(unflatten(call.input_tree if second else call.output_tree, rows), extras)

    return Transformed(transform, f, run, **options)  # type: ignore[return-value]


def sparse_jacobian(
    f: Callable[Concatenate[Any, P], Any],
    argnums: Argnums = 0,
    *,
    sparsity: Any = None,
    mode: Mode = "auto",
    has_aux: bool = False,
) -> Gives[P, Any]:
    """The Jacobian as a `scipy.sparse.csr_array`, of shape ``(f(x).size, x.size)``.

    The first call finds the pattern and colours it. Later calls reuse both for as long as `f` takes
    the same steps, so keep the function that this returns. It needs the extra ``scipy``.

    Parameters
    ----------
    f
        As for `jacobian`, and so are `argnums` and `has_aux`. With containers there is a matrix for
        each pair of leaves.
    sparsity
        A sparse or dense matrix to use as the pattern. A random probe checks it in every call.
    mode
        ``"forward"`` colours the columns, ``"reverse"`` the rows, and ``"auto"`` either or both.

    Examples
    --------
    >>> duals.sparse_jacobian(lambda x: np.diff(x**2))([1.0, 2.0, 3.0]).toarray()
    array([[-2.,  4.,  0.],
           [ 0., -4.,  6.]])
    """
    return _sparse(sparse_jacobian, f, False, argnums=argnums, sparsity=sparsity, mode=mode, has_aux=has_aux)


def sparse_hessian(
    f: Callable[Concatenate[Any, P], Any],
    argnums: Argnums = 0,
    *,
    sparsity: Any = None,
    has_aux: bool = False,
) -> Gives[P, Any]:
    """The Hessian of a scalar function as a `scipy.sparse.csr_array`, of shape ``(x.size, x.size)``.

    It is exactly symmetric. The parameters are those of `sparse_jacobian`, and one triangle is
    enough for `sparsity`.

    Examples
    --------
    >>> duals.sparse_hessian(lambda x: x[0] * x[1] + x[2] ** 3)([1.0, 2.0, 3.0]).toarray()
    array([[ 0.,  1.,  0.],
           [ 1.,  0.,  0.],
           [ 0.,  0., 18.]])
    """
    return _sparse(sparse_hessian, f, True, argnums=argnums, sparsity=sparsity, has_aux=has_aux)
