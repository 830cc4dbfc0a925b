"""Taylor coefficients, and the derivatives of high order that come from them."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from duals._array.tracked import hold
from duals._modes.taylor import Taylor
from duals._rules.structure import stack
from duals._transforms import dense
from duals._transforms.attempts import attempted
from duals._transforms.call import Call, Leaves
from duals._transforms.transformed import Transformed
from duals._typing import Argnums, Value

if TYPE_CHECKING:
    from duals._transforms.signatures import Arrays, First, No, P, Real, Returns, T


def _expansion(call: Call, order: int, step: float = 1.0) -> tuple[list[Leaves], Leaves]:
    """For each output, the coefficients of f(x + step · t), and then the extras."""
    slopes = [np.broadcast_to(x.dtype.type(step), x.shape)[()] for x in call.inputs]

    def attempt() -> tuple[Taylor, Leaves, Leaves]:
        with Taylor(hold, max(order, 1)) as tag:
            return tag, *call(list(map(tag.line, call.inputs, slopes)))

    tag, outputs, extras = attempted(call, attempt, order, slopes)
    series = [
        [y.term(k) for k in range(order + 1)] if tag.owns(y) else [y, *[np.zeros(y.shape, y.dtype)] * order]
        for y in outputs
    ]
    return series, tag.primals(tuple(extras))


def _result(call: Call, leaves: Leaves, extras: Leaves) -> Any:
    if len(call.inputs) == 1:
        leaves = [dense.in_precision(leaf, leaf, call.inputs[0]) for leaf in leaves]
    return call.with_aux(call.like_outputs(leaves), extras)


def high_derivative(call: Call, order: int) -> Any:
    """The derivative of f(x + t) of this order, as the caller gets it."""
    # Dividing by order! may use up half the range of floats. A longer step makes up for the rest.
    factorial = math.factorial(order)
    room = min((np.finfo(x.dtype).maxexp for x in call.inputs), default=1024) / 2
    octaves = max(0, math.ceil((math.log2(factorial) - room) / order))
    series, extras = _expansion(call, order, 2.0**octaves)
    factor: Value = float(Fraction(factorial, 2 ** (octaves * order)))
    return _result(call, [terms[order] * factor for terms in series], extras)


@overload
def taylor(f: Returns[P, Real], order: int, *, argnums: First = 0, has_aux: No = False) -> Arrays[P]: ...
@overload
def taylor(
    f: Returns[P, T], order: int, *, argnums: Argnums = 0, has_aux: bool = False
) -> Returns[P, Any]: ...
def taylor(
    f: Callable[..., Any], order: int, *, argnums: Argnums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The Taylor coefficients of ``f(x + t)`` in the scalar `t`, in time polynomial in the order.

    For an array and an elementwise `f`, these are the series point by point.

    Parameters
    ----------
    f
        It may return anything. `argnums` and `has_aux` are as for `grad`.
    order
        The highest power of `t`.

    Returns
    -------
    callable
        It takes the arguments of `f`. Entry k along the first axis of its result is the k-th
        derivative over k!, for k from 0 to `order`.

    Examples
    --------
    >>> duals.taylor(lambda x: 1 / (1 - 2 * x), 4)(0.0)
    array([ 1.,  2.,  4.,  8., 16.])
    """

    def run(*args: Any, **kwargs: Any) -> Any:
        call = Call("taylor", f, args, kwargs, argnums, has_aux)
        series, extras = _expansion(call, int(order))
        return _result(call, [stack(*terms, axis=-1 - terms[0].ndim) for terms in series], extras)

    return Transformed(taylor, f, run, order=order, argnums=argnums, has_aux=has_aux)
