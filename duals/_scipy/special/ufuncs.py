"""The ufuncs of scipy.special. Importing this imports SciPy, so it waits for the first such ufunc."""

from collections.abc import Callable
from typing import Any

from scipy import special

from duals._core.operations import Elementwise, enter
from duals._core.types import Value
from duals._rules import exponential, ladders, powers
from duals._scipy.special import (
    bessel,
    beta,
    carlson,
    cylindrical,
    distributions,
    elliptic,
    error,
    faddeeva,
    gamma,
    harmonics,
    hypergeometric,
    logarithmic,
    noncentral,
    polynomials,
    shapes,
    transcendental,
    zeta,
)

_FAMILIES = (
    *(bessel, beta, carlson, cylindrical, distributions, elliptic, error, faddeeva, gamma, harmonics),
    *(hypergeometric, logarithmic, noncentral, polynomials, shapes, transcendental, zeta),
)
_OPERATIONS = {
    member.name: member
    for family in _FAMILIES
    for name, member in vars(family).items()
    if isinstance(member, Elementwise) and not name.startswith(("_", "revalued"))
}
# The results of these two are complex whatever the input, unlike that of any operation in the table.
enter(x for x in (*_OPERATIONS.values(), *bessel.AIRY) if x not in (faddeeva.wofz, logarithmic.lambertw))

_BY_NAME: dict[str, Callable[..., Value]] = {
    **_OPERATIONS,
    **{name: rule for family in _FAMILIES for name, rule in getattr(family, "RULES", {}).items()},
    # Ufuncs that are another operation in disguise.
    "cbrt": powers.cbrt,
    "exp2": exponential.exp2,
    "expm1": exponential.expm1,
    "log1p": exponential.log1p,
    "i0": ladders.i0,
}


def find(ufunc: Any) -> Callable[..., Value] | None:
    """The function of values that stands for `ufunc`, if it is SciPy's and has a rule."""
    name = ufunc.__name__
    return (
        _BY_NAME.get(name) if getattr(special._ufuncs, name, None) is ufunc else harmonics.generalised(ufunc)
    )
