"""Exact derivatives of ordinary NumPy code."""

import importlib as _importlib
import typing as _typing_module

from duals._core.conventions import strict
from duals._core.debugging import debug_nans
from duals._numbers.dual import Dual, HyperDual
from duals._numbers.functions import (
    Numeric,
    abs,
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    cbrt,
    cos,
    cosh,
    exp,
    exp2,
    expm1,
    hypot,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    maximum,
    minimum,
    power,
    sin,
    sinh,
    sqrt,
    square,
    sum,
    tan,
    tanh,
    where,
)
from duals._numbers.protocols import NumericArray
from duals._transforms.directional import (
    derivative,
    hessian_entry,
    hvp,
    jacobian_column,
    jvp,
    stop_gradient,
    vjp,
)
from duals._transforms.matrices import (
    grad,
    hessian,
    jacobian,
    value_and_grad,
    value_and_jacobian,
    value_grad_and_hessian,
)
from duals._transforms.transformed import Transformed
from duals.errors import ConvergenceError, DerivativeLostError, DualsError, SingularPointError

if _typing_module.TYPE_CHECKING:
    from duals import nn, registry, reverse
    from duals._adapt import adapt
    from duals._control.mapping import vmap
    from duals._control.sequences import scan, while_loop
    from duals._native.compiled import JitReport, jit, jit_report
    from duals._solvers.root import root
    from duals._transforms.check import check
    from duals._transforms.check.report import CheckReport
    from duals._transforms.curves import curve_jacobian
    from duals._transforms.flat import flatten
    from duals._transforms.series import taylor
    from duals._transforms.sparse import sparse_hessian, sparse_jacobian
    from duals._transforms.uncertainty import Uncertain, fit_covariance, propagate

__version__ = "0.1.0"  # the build reads it from here

__all__ = [
    "CheckReport",
    "ConvergenceError",
    "DerivativeLostError",
    "Dual",
    "DualsError",
    "HyperDual",
    "JitReport",
    "Numeric",
    "NumericArray",
    "SingularPointError",
    "Transformed",
    "Uncertain",
    "abs",
    "adapt",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "cbrt",
    "check",
    "cos",
    "cosh",
    "curve_jacobian",
    "debug_nans",
    "derivative",
    "exp",
    "exp2",
    "expm1",
    "fit_covariance",
    "flatten",
    "grad",
    "hessian",
    "hessian_entry",
    "hvp",
    "hypot",
    "jacobian",
    "jacobian_column",
    "jit",
    "jit_report",
    "jvp",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "maximum",
    "minimum",
    "nn",
    "power",
    "propagate",
    "registry",
    "reverse",
    "root",
    "scan",
    "sin",
    "sinh",
    "sparse_hessian",
    "sparse_jacobian",
    "sqrt",
    "square",
    "stop_gradient",
    "strict",
    "sum",
    "tan",
    "tanh",
    "taylor",
    "value_and_grad",
    "value_and_jacobian",
    "value_grad_and_hessian",
    "vjp",
    "vmap",
    "where",
    "while_loop",
]

# These load on first use, which keeps `import duals` quick.
_LAZY = {
    "adapt": "duals._adapt",
    "check": "duals._transforms.check",
    "CheckReport": "duals._transforms.check.report",
    "curve_jacobian": "duals._transforms.curves",
    "fit_covariance": "duals._transforms.uncertainty",
    "flatten": "duals._transforms.flat",
    "propagate": "duals._transforms.uncertainty",
    "Uncertain": "duals._transforms.uncertainty",
    "root": "duals._solvers.root",
    "sparse_hessian": "duals._transforms.sparse",
    "sparse_jacobian": "duals._transforms.sparse",
    "taylor": "duals._transforms.series",
    "scan": "duals._control.sequences",
    "while_loop": "duals._control.sequences",
    "vmap": "duals._control.mapping",
    "jit": "duals._native.compiled",
    "jit_report": "duals._native.compiled",
    "JitReport": "duals._native.compiled",
}
_SUBMODULES = ("nn", "registry", "reverse")


def _publish(name: str, member: object) -> None:
    """Pickles name the public home of each class and function, so that internals can move."""
    member.__module__ = __name__
    globals()[name] = member


if not _typing_module.TYPE_CHECKING:

    def __getattr__(name):
        if name in _SUBMODULES:
            return _importlib.import_module(f"duals.{name}")
        if name not in _LAZY:
            raise AttributeError(f"module 'duals' has no attribute {name!r}")
        _publish(name, getattr(_importlib.import_module(_LAZY[name]), name))
        return globals()[name]

    def __dir__():
        return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})


for _name in set(__all__) & set(globals()):
    _publish(_name, globals()[_name])
