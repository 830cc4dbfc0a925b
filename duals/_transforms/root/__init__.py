"""Roots of equations, differentiated by the implicit function theorem.

The root z₀ is found on plain values. With J the constant Jacobian there, each step z ← z − J⁻¹ r(z)
on our numbers leaves the value alone and makes one more order of derivatives right. The steps are
ordinary operations, so they serve every mode, and whatever the residual closes over.
"""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from duals._array.boundary import as_float_input, as_owned_result
from duals._array.handle import Handle, wrap
from duals._array.trees import flatten
from duals._core.conventions import quiet
from duals._core.forms import emptied
from duals._core.notes import unwitnessed
from duals._core.tags import Tracer, derivative_order, peek, pin, running_trace
from duals._core.types import Shape, Value
from duals._core.wrapper import Function
from duals._rules.constant import detach, opaque
from duals._rules.linalg import solve
from duals._rules.structure import converted, copy, reshaped
from duals._transforms.matrices import jacobian
from duals._transforms.root import newton
from duals._transforms.root.closures import Builder, lifted
from duals._transforms.running.lessons import as_learned
from duals._transforms.running.repeats import precision
from duals._transforms.transformed import is_integer
from duals.errors import ConvergenceError, DualsTypeError, DualsValueError

if TYPE_CHECKING:
    from duals._transforms.signatures import Array, Numbers


@overload
def root(
    residual: Function, guess: float, *params: float | Array, solver: Function | None = None
) -> float: ...
@overload
def root(
    residual: Function,
    guess: Array | Numbers,
    *params: float | Array,
    solver: Function | None = None,
    batch_ndim: int = 0,
) -> Array: ...
@overload
def root(
    residual: Function, guess: Any, *params: Any, solver: Function | None = None, batch_ndim: int = 0
) -> Any: ...
def root(
    residual: Function, guess: Any, *params: Any, solver: Function | None = None, batch_ndim: int = 0
) -> Any:
    """The `z` for which ``residual(z, *params)`` is zero, differentiable in every mode and order.

    The derivatives are those of the exact root, not of the iteration that finds it.

    Parameters
    ----------
    residual
        It returns as many real numbers as `z` has. It may close over numbers that are differentiated.
    guess
        A number or an array to start from. The result has its shape, and no derivative by it.
    *params
        Further arguments of `residual`: numbers, arrays, containers of them, or anything else.
    solver
        ``solver(f, guess)`` finds a zero of the plain function ``f(z)``, in place of Newton's method
        with a line search. It returns the zero, or the result object of one of SciPy's solvers.
    batch_ndim
        That many leading axes of `guess` and of the residual index independent systems.

    Raises
    ------
    DualsError
        If no root is found, or the Jacobian at the root is singular. A pole or a jump is no root.

    Examples
    --------
    >>> def cube_root(a):
    ...     return duals.root(lambda z, a: z**3 - a, 1.0, a)
    >>> print(cube_root(8.0), 12 * duals.grad(cube_root)(8.0))
    2.0 1.0
    """
    if not callable(residual) or not (solver is None or callable(solver)):
        raise DualsTypeError("root takes functions as its residual and its solver: root(residual, guess).")
    if flatten(guess)[1] is not None or (start := detach(as_float_input(guess))).dtype.kind == "c":
        raise DualsTypeError("root takes one real number or array as its guess. Join the unknowns in one.")
    if not is_integer(batch_ndim) or not 0 <= batch_ndim <= start.ndim:
        raise DualsValueError(
            f"batch_ndim={batch_ndim!r} must count leading axes of the guess, whose shape is {start.shape}."
        )
    if not start.size:
        return as_owned_result(start)
    rows = math.prod(start.shape[:batch_ndim]), math.prod(start.shape[batch_ndim:])
    # jit will search again on new values, so there, those in closures must be operands as well.
    trace = running_trace()
    values: list[Value] = []
    build = lifted((residual, solver, params), values, deep=trace is not None)
    values = [detach(x) if isinstance(x, Tracer) else x for x in values]
    search = functools.partial(_search, build, trace, batch_ndim, rows)
    z = opaque(start, *values, function=search, name="root", gives=emptied(peek(start)))

    constant, _, constants = build(map(_copy_for_user, values))
    slope = detach(as_float_input(jacobian(constant, batch_ndim=batch_ndim)(wrap(z), *constants)))
    slope = reshaped(slope, (*rows, rows[1]))

    residual = as_learned(residual)

    def equations(z: Value) -> Value:
        return reshaped(_equations(residual(_copy_for_user(z), *params), z), (*rows, 1))

    r = equations(z)
    # jit checks each call, in case the search has seen something else than the traced residual does.
    opaque(z, start, detach(r), slope, function=_verify, name="root", gives=np.True_)
    order = derivative_order(r)
    # Until its turn comes, a high derivative is far off, and an extra step removes what that rounds away.
    for turn in range(order + (order > 2)):
        r = equations(z) if turn else r
        z = z - converted(reshaped(solve(r - detach(r), slope), z.shape), z.dtype)
    return as_owned_result(z)


def _copy_for_user(x: Value) -> Any:
    """`x` for code that may write to it."""
    return copy(x) if type(x) is np.ndarray else wrap(x)


def _equations(result: Any, z: Value) -> Value:
    if result is None or flatten(result)[1] is not None or (r := as_float_input(result)).dtype.kind == "c":
        raise DualsTypeError("The residual must return one real number or array. Join the equations in one.")
    if r.size != z.size:
        raise DualsValueError(
            f"root needs as many equations as unknowns, but the residual has {r.size} and the guess {z.size}."
        )
    return r


def _search(build: Builder, trace: Any, batch_ndim: int, rows: Shape, start: Value, *values: Value) -> Value:
    residual, solver, params = build(map(_copy_for_user, values))
    start, slopes = np.asarray(start), jacobian(residual, batch_ndim=batch_ndim)

    def plain(result: Value) -> Value:
        if isinstance(result, Tracer) and trace is not None and trace.alive:
            trace.give_up("the residual of root reaches a changing number that is not among its params")
        return pin(result)

    def shaped(z: Any) -> Value:
        return np.array(z, start.dtype).reshape(start.shape)[()]

    def f(z: Any) -> Value:
        return np.array(plain(_equations(residual(shaped(z), *params), start))).reshape(np.shape(z))[()]

    def slope(z: Value) -> Value:
        with unwitnessed():  # on the way to the root, a poor slope only costs steps
            return plain(as_float_input(slopes(shaped(z), *params))).reshape(*rows, -1)

    found = start if solver is None else _solution(solver(f, start.copy()[()]), start)
    first, guess = shaped(found).reshape(rows), start.reshape(rows)
    eps = precision(start, quiet().run(f, first))
    z = quiet().run(newton.newton, f, slope, first, guess, eps)
    if solver is not None and not quiet().run(newton.is_polished, f, slope, first, z, guess, eps):
        raise ConvergenceError(
            f"The solver returned a point that is no root: the residual there is {abs(f(first)).max():.3g}. "
            "Tighten its tolerance, start it closer, or keep poles and jumps out of its bracket."
        )
    return shaped(z)


def _solution(result: Any, start: Value) -> Value:
    """The zero in what a solver returned."""
    if isinstance(result, tuple) and result and hasattr(result[-1], "converged"):  # full_output=True
        result = result[-1]
    if not np.all(getattr(result, "success", getattr(result, "converged", True))):
        reason = getattr(result, "message", getattr(result, "flag", "it gave no reason"))
        raise ConvergenceError(f"The solver did not converge: {reason}")
    found = getattr(result, "x", getattr(result, "root", result))
    if found is None or flatten(found)[1] is not None or np.size(found) != start.size:
        raise DualsValueError(
            f"The solver must return the root, in the shape {start.shape} of the guess, or an object "
            "that has it as .x or .root."
        )
    return pin(as_float_input(found)) if isinstance(found, Handle) else found


def _verify(z: Value, start: Value, r: Value, slope: Value) -> Value:
    with np.errstate(all="ignore"):
        eps = precision(z, r)
        if newton.is_singular(slope, eps):
            raise newton.singular()
        step = (newton.inverted(slope) @ r)[..., 0]
        longest = 2 * newton.tolerance(z.reshape(step.shape), start.reshape(step.shape), eps)
        if not np.all(newton.size_of(step) <= longest):
            raise ConvergenceError(
                "The residual is no longer zero at the root that was found. It must be deterministic."
            )
    return np.True_
