"""Taylor coefficients, and the derivatives of high order that come from them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from duals._array.tracked import make_handle
from duals._core.conventions import quiet
from duals._core.types import Argnums, Value
from duals._core.wrapper import Function
from duals._modes.taylor import Taylor
from duals._rules.constant import isfinite, opaque
from duals._rules.structure import is_any, stack, where
from duals._transforms import dense
from duals._transforms.running.attempts import attempted
from duals._transforms.running.call import BoundCall, Leaves
from duals._transforms.running.nans import debugged
from duals._transforms.transformed import Transformed
from duals._transforms.vectors import uniform
from duals.errors import DualsValueError

if TYPE_CHECKING:
    from duals._transforms.signatures import Arrays, First, Gives, No, P, Real, Returns, T

# A series of order n takes n² steps. And derivatives that are all 1 need coefficients as large as exp(n / e).
_MOST_COEFFICIENTS, _MOST_DERIVATIVES = 10_000, 1_000


def _expansion(call: BoundCall, order: int, step: float = 1.0) -> tuple[list[Leaves], Leaves]:
    """For each output, the coefficients of f(x + step · t), and then the extras."""

    def slopes() -> Leaves:
        return uniform(call.inputs, step)

    def attempt() -> tuple[Taylor, Leaves, Leaves]:
        with Taylor(make_handle, max(order, 1)) as tag:
            return tag, *call(list(map(tag.line, call.inputs, slopes())))

    tag, outputs, extras = attempted(call, attempt, order, slopes)
    series = [
        [y.term(k) for k in range(order + 1)] if tag.owns(y) else [y, *[np.zeros(y.shape, y.dtype)] * order]
        for y in outputs
    ]
    return series, tag.primals(extras)


def as_derivative(call: BoundCall, leaves: Leaves, extras: Leaves) -> Any:
    """What the caller gets for a derivative that has the structure of the result."""
    if len(call.inputs) == 1:
        leaves = debugged(call, lambda: [dense.in_precision(leaf, leaf, call.inputs[0]) for leaf in leaves])
    return call.with_aux(call.like_outputs(leaves), extras)


def _refuse_above(limit: int, order: int, name: str, advice: str) -> None:
    if order > limit:
        raise DualsValueError(f"{name} takes an order of at most {limit:,}, not {order:,}. {advice}")


def _scaled(term: Value, order: int, octaves: int) -> Value:
    """term · order! / 2^(octaves · order), in steps, since that factor may be out of range."""
    factorial, most = math.factorial(order), _exponents(term) - 2
    bits = factorial.bit_length() - 1
    exponent = bits - octaves * order
    while abs(exponent) > most:
        part = most if exponent > 0 else -most
        term, exponent = term * 2.0**part, exponent - part
    return term * math.ldexp(factorial / 2**bits, exponent)


def _exponents(x: Value) -> int:
    return int(np.finfo(x.dtype if x.dtype.kind in "fc" else float).maxexp)


def _refuse_faded(terms: Leaves, wanted: Value) -> None:
    """A zero beside a coefficient of ordinary size is one of symmetry. Two in a row are underflow."""

    def both_tiny(before: Value, last: Value) -> Value:
        return np.maximum(abs(before), abs(last)) < np.finfo(last.dtype).tiny

    if is_any(wanted & opaque(*terms[-2:], function=both_tiny, name="derivative")):
        raise DualsValueError(
            f"The derivatives up to order {len(terms) - 1} span more than the range of floats: some steps "
            "overflow while others underflow. Lower the order, or measure x in other units."
        )


def high_derivative(call: BoundCall, order: int) -> tuple[Leaves, Leaves]:
    """The derivative of f(x + t) of this order, and the extras.

    The step is a power of two, which changes no digit. At first it is so long that the last coefficient is
    no smaller than the derivative, so that neither underflows alone. Where that overflows, it shortens.
    """
    _refuse_above(_MOST_DERIVATIVES, order, "derivative", "Beyond that, duals.taylor gives the coefficients.")
    longest = math.ceil(math.log2(math.factorial(order)) / order)
    stride = max(1, min(map(_exponents, call.inputs), default=1024) // order)
    series, extras = _expansion(call, order, 2.0**longest)
    results = [quiet().run(_scaled, terms[-1], order, longest) for terms in series]
    missing = [isfinite(terms[0]) & ~isfinite(terms[-1]) for terms in series]
    for octaves in range(longest - stride, -stride - 1, -stride):
        if not any(map(is_any, missing)):
            break
        for at, terms in enumerate(_expansion(call, order, 2.0**octaves)[0]):
            if is_any(found := missing[at] & isfinite(terms[-1])):
                _refuse_faded(terms, found)
                results[at] = where(found, quiet().run(_scaled, terms[-1], order, octaves), results[at])
                missing[at] = missing[at] & ~found
    return results, extras


@overload
def taylor(f: Returns[P, Real], order: int, *, argnums: First = 0, has_aux: No = False) -> Arrays[P]: ...
@overload
def taylor(f: Returns[P, T], order: int, *, argnums: Argnums = 0, has_aux: bool = False) -> Gives[P, Any]: ...
def taylor(f: Function, order: int, *, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The Taylor coefficients of ``f(x + t)`` in the scalar `t`, in time polynomial in the order.

    For an array and an elementwise `f`, these are the series point by point.

    Parameters
    ----------
    f
        It may return anything. `argnums` and `has_aux` are as for `grad`.
    order
        The highest power of `t`, at most 10,000.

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
        _refuse_above(_MOST_COEFFICIENTS, order, "taylor", "The work grows at least as its square.")
        call = BoundCall("taylor", f, args, kwargs, argnums, has_aux)
        series, extras = debugged(call, lambda: _expansion(call, int(order)))
        return as_derivative(call, [stack(*terms, axis=-1 - terms[0].ndim) for terms in series], extras)

    return Transformed(taylor, f, run, order=order, argnums=argnums, has_aux=has_aux)
