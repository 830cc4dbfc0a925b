"""The Jacobian of a model in the form that `scipy.optimize.curve_fit` takes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from duals._array.boundary import as_owned_result
from duals._array.handle import as_array, as_value
from duals._core.types import Mode
from duals._rules.structure import expanded, reshaped, stack
from duals._transforms import dense
from duals._transforms.running.attempts import attempted
from duals._transforms.running.call import BoundCall
from duals._transforms.transformed import Transformed
from duals.errors import DualsTypeError, DualsValueError

if TYPE_CHECKING:
    from duals._transforms.signatures import Array, Gives, P, Returns


def curve_jacobian(model: Returns[P, object], *, mode: Mode = "auto") -> Gives[P, Array]:
    """The ``jac=`` of `scipy.optimize.curve_fit`, for ``model(xdata, *params)``.

    Returns
    -------
    callable
        It takes the arguments of `model`, and gives a row for each point and a column for each parameter.

    Examples
    --------
    >>> duals.curve_jacobian(lambda x, a, b: a * x + b)(np.array([1.0, 2.0]), 3.0, 4.0)
    array([[1., 1.],
           [2., 1.]])
    """

    def run(xdata: Any, /, *params: Any, **kwargs: Any) -> Any:
        if not params or any(as_value(param).shape for param in params):
            raise DualsTypeError(
                "curve_jacobian takes xdata and then each parameter as a number: jac(xdata, *params). "
                "For a model of one vector of parameters, use duals.jacobian(model, argnums=1)."
            )
        if type(xdata) in (list, tuple):  # as curve_fit does
            xdata = as_array(xdata) * 1.0
        places = tuple(range(1, len(params) + 1))
        call = BoundCall("curve_jacobian", model, (xdata, *(1.0 * x for x in params)), kwargs, places)
        call.require_real()
        outputs, _, blocks, _ = attempted(call, lambda: dense.jacobian(call, call.inputs, mode, None))
        if call.output_tree is not None:
            raise DualsValueError("curve_jacobian needs a model that returns one array, not a container.")
        table = reshaped(stack(*blocks[0], axis=-1), (outputs[0].size, len(params)))
        if not outputs[0].shape and np.ndim(xdata):  # curve_fit spreads a constant over the points
            table = expanded(table, (np.shape(xdata)[-1], len(params)))
        return as_owned_result(table)

    return Transformed(curve_jacobian, model, run, mode=mode)  # type: ignore[return-value]
