"""Whose code a module holds: the user's, a library's or Python's own."""

import functools
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from duals._core.codes import nested

# Packages that run as they are, on real arrays. Any other Python code counts as the user's.
_LIBRARIES = frozenset(
    {"duals", "numpy", "scipy", "pandas", "matplotlib", "sklearn", "sympy", "mpmath", "numba", "llvmlite"}
    | {"jax", "jaxlib", "torch", "autograd", "casadi", "xarray", "h5py", "astropy", "statsmodels", "tqdm"}
    | {"pytest", "_pytest", "hypothesis", "IPython", "_hashlib", "_struct", "zlib"}
    | {"dask", "narwhals", "threadpoolctl"}  # which the others ask about their arguments and their threads
)

# Those of them that are rewritten too, for a call that can reach our numbers.
ENTERED = frozenset({"scipy", "sklearn", "statsmodels", "astropy", "xarray"})
# But the slope of a solver's steps is not that of its answer, and sparse matrices have stand-ins.
_SOLVERS = ("scipy.optimize", "scipy.integrate", "scipy.sparse", "scipy.odr", "scipy.differentiate")
_NO_SOLVERS = ("scipy.integrate._quadrature.", "scipy.optimize._optimize.rosen")

# Code that stands between two pieces of the user's. Rewriting it carries us across.
_GLUE = {
    "contextlib": ("",),
    "functools": (
        *("singledispatch", "_singledispatchmethod_get", "cached_property", "partialmethod"),
        *("_lt_from", "_le_from", "_gt_from", "_ge_from"),
    ),
    "dataclasses": ("replace", "_replace"),
    "copy": ("replace",),
    "collections": ("UserDict", "UserList"),
    "collections.abc": ("",),
    "numpy._core.fromnumeric": ("_wrap",),  # between np.sum(x) and x.sum()
    "numpy.lib._shape_base_impl": ("apply_along_axis",),
    "numpy.lib._function_base_impl": ("piecewise",),
    "threading": ("Thread.run", "Timer.run"),
    "typing": ("_BaseGenericAlias.__call__",),
    **dict.fromkeys(
        ("attr._make", "attr._funcs", "attr.converters", "attr.validators", "attr.setters"), ("",)
    ),
}
# Users' functions whose globals may carry any module's name.
_GENERATED = ("<lambdifygenerated", "<doctest ")


@functools.cache
def home(module: str | None) -> str:
    package = str(module or "").partition(".")[0]
    if package in _LIBRARIES or not isinstance(module, str | None):  # as for Cython's classes
        return "library"
    if package.startswith("namedtuple_") or package in ("attr", "attrs"):  # which only make classes
        return "standard"
    if package not in sys.stdlib_module_names:
        return "user"
    # The user's own signal.py or code.py has the name of a standard module, but not its place.
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    is_standard = not file.endswith(".py") or file.startswith(functools.__file__.removesuffix("functools.py"))
    return "standard" if is_standard else "user"


def is_users(module: str | None) -> bool:
    return home(module) == "user"


@functools.cache
def is_installed(module: str) -> bool:
    """Whether it belongs to a package that the user has probably not written, though it may count so."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return home(module) == "library" or "site-packages" in file or "dist-packages" in file


def is_packaged(module: str) -> bool:
    """Whether it is an installed package's whose Python may run on our numbers."""
    return _is_entered(module, "") or (is_users(module) and is_installed(module))


def is_entered(x: Any) -> bool:
    """Whether `x` is a function or a class of a library that adapted code goes into."""
    if type(x) is FunctionType:
        # A decorator's code is at home elsewhere than the solver that it stands for.
        is_a_solver = _is_a_solver(f"{x.__module__}.{x.__qualname__}")
        return not is_a_solver and _is_entered(x.__globals__.get("__name__"), x.__code__.co_qualname)
    return isinstance(x, type) and _is_entered(x.__module__, "")


@functools.cache
def _is_entered(module: object, name: str) -> bool:
    place = f"{module}.{name}"
    return place.partition(".")[0] in ENTERED and not _is_a_solver(place)


def _is_a_solver(place: str) -> bool:
    return place.startswith(_SOLVERS) and not place.startswith(_NO_SOLVERS)


def is_followed(f: Any) -> bool:
    """Whether `f` is a function to rewrite for any call."""
    if type(f) is not FunctionType:
        return False
    module, code = f.__globals__.get("__name__", ""), f.__code__
    return (
        home(module) == "user"
        or code.co_filename.startswith(_GENERATED)
        or code.co_qualname.startswith(_GLUE.get(module, ()))
        or str(module).startswith("numpy.polynomial.")  # plain arithmetic, after np.array
    )


def globals_named(f: FunctionType) -> Iterator[Any]:
    """Those that its code names, and the attributes that it names of the user's modules, and of SciPy."""
    for code in nested(f.__code__):
        for x in map(f.__globals__.get, code.co_names):
            yield x
            if type(x) is ModuleType and (is_users(x.__name__) or x.__name__ == "scipy"):
                yield from map(vars(x).get, code.co_names)
