"""Whose code a module holds: the user's, a library's or Python's own."""

import functools
import sys

# Packages that get real arrays and are never rewritten. Any other Python code counts as the user's.
_LIBRARIES = frozenset(
    {"duals", "numpy", "scipy", "pandas", "matplotlib", "sklearn", "sympy", "mpmath", "numba", "llvmlite"}
    | {"jax", "jaxlib", "torch", "autograd", "casadi", "xarray", "h5py", "astropy", "statsmodels", "tqdm"}
    | {"pytest", "_pytest", "hypothesis", "IPython", "_hashlib", "_struct", "zlib"}
)


@functools.cache
def home(module: str | None) -> str:
    package = (module or "").partition(".")[0]
    if package in _LIBRARIES:
        return "library"
    if package.startswith("namedtuple_"):  # the methods that it generates
        return "standard"
    if package not in sys.stdlib_module_names:
        return "user"
    # The user's own signal.py or code.py has the name of a standard module, but not its place.
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    is_standard = not file.endswith(".py") or file.startswith(functools.__file__.removesuffix("functools.py"))
    return "standard" if is_standard else "user"


def is_users(module: str | None) -> bool:
    return home(module) == "user"
