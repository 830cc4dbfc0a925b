"""SciPy's root finders and minimisers. SciPy finds the point, and `_solvers.root` its derivatives."""

from collections.abc import Callable
from typing import Any

from duals._scipy.calls import Call
from duals._scipy.optimize import fits, minima, roots

SOLVERS: dict[str, Callable[[Call], Any]] = {
    **dict.fromkeys(
        ("brentq", "brenth", "ridder", "bisect", "toms748", "root_scalar", "newton"), roots.scalar
    ),
    **dict.fromkeys(
        ("fsolve", "root", "fixed_point", "newton_krylov", "anderson", "broyden1", "broyden2"), roots.system
    ),
    **dict.fromkeys(("minimize_scalar", "golden", "brent", "fminbound"), minima.scalar),
    **dict.fromkeys(("minimize", "fmin", "fmin_bfgs", "fmin_cg", "fmin_powell"), minima.general),
    **dict.fromkeys(("least_squares", "leastsq"), fits.least_squares),
    **dict.fromkeys(("nnls", "lsq_linear"), fits.linear),
    "curve_fit": fits.curve_fit,
    "Bounds": minima.bounds,
}
