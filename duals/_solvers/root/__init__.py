"""`duals.root`: its arguments, and a solver of the user's."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from duals._adapt.runtime.calls import Adapted, itself
from duals._array.boundary import as_float_input, as_owned_result
from duals._array.handle import wrap
from duals._array.trees import flatten
from duals._core.conventions import quiet
from duals._core.tags import Tracer
from duals._core.types import Shape, Value
from duals._core.wrapper import Function
from duals._rules.constant import detach
from duals._rules.structure import converted, reshaped
from duals._solvers.callbacks import Callback, Values, as_a_guess, for_user
from duals._solvers.root.implicit import root_of
from duals._solvers.sources import Source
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
    guess = as_a_guess(guess)
    if flatten(guess)[1] is not None or (start := detach(as_float_input(guess))).dtype.kind == "c":
        raise DualsTypeError("root takes one real number or array as its guess. Join the unknowns in one.")
    if not is_integer(batch_ndim) or not 0 <= batch_ndim <= start.ndim:
        raise DualsValueError(
            f"batch_ndim={batch_ndim!r} must count leading axes of the guess, whose shape is {start.shape}."
        )
    if not start.size:
        return as_owned_result(start)
    batch = start.shape[:batch_ndim]
    source = Source("root", functools.partial(_equations, batch), (itself(residual), params))
    callback, parameters = source.as_it_suits([start])

    def search() -> Value:
        found = start if solver is None else _solution(solver, callback, list(map(detach, parameters)), start)
        return root_of(callback, parameters, found, start, "search" if solver is None else "polish", batch)

    if callback.routine is None:
        return as_owned_result(source.searched(search, start))
    source.leave_at(z := search())
    return as_owned_result(z)


def _equations(batch: Shape, things: tuple[Any, ...], z: Value) -> Value:
    result = Adapted(things[0])(for_user(z), *things[1])
    if result is None or flatten(result)[1] is not None or (r := as_float_input(result)).dtype.kind == "c":
        raise DualsTypeError("The residual must return one real number or array. Join the equations in one.")
    if r.size != z.size:
        raise DualsValueError(
            f"root needs as many equations as unknowns, but the residual has {r.size} and the guess {z.size}."
        )
    if r.shape[: len(batch)] != batch:
        raise DualsValueError(
            f"With batch_ndim={len(batch)}, the residual must begin with the axes {batch}, but has {r.shape}."
        )
    return r


def _solution(solver: Function, callback: Callback, parameters: Values, start: Value) -> Value:
    """The zero that `solver` finds."""

    def f(z: Any) -> Any:
        z = converted(as_float_input(z), start.dtype)
        r = quiet().run(callback, reshaped(z, start.shape), *parameters)
        r = reshaped(r if callback.routine else detach(r), z.shape)
        return wrap(r) if isinstance(r, Tracer) else np.array(r)[()]

    result = Adapted(solver)(f, for_user(start))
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
    return reshaped(converted(detach(as_float_input(found)), start.dtype), start.shape)
