"""The ufuncs of scipy.special. Importing this imports SciPy, so it waits for the first such ufunc."""

from collections.abc import Callable
from typing import Any

from scipy import special

from duals._core.operations import Elementwise, enter
from duals._core.types import Value
from duals._rules import exponential, ladders, powers
from duals._rules.constant import trunc
from duals._scipy.special import bessel, beta, elliptic, error, faddeeva, gamma, logarithmic, transcendental

_OPERATIONS = {
    member.name: member
    for family in (bessel, beta, elliptic, error, faddeeva, gamma, logarithmic, transcendental)
    for name, member in vars(family).items()
    if isinstance(member, Elementwise) and not name.startswith("_")
}
# The results of these two are complex whatever the input, unlike that of any operation in the table.
enter(x for x in (*_OPERATIONS.values(), *bessel.AIRY) if x not in (faddeeva.wofz, logarithmic.lambertw))

_BY_NAME: dict[str, Callable[..., Value]] = {
    **_OPERATIONS,
    # Ufuncs that are another operation in disguise, or that are wrapped by a public Python function.
    "cbrt": powers.cbrt,
    "exp2": exponential.exp2,
    "expm1": exponential.expm1,
    "log1p": exponential.log1p,
    "i0": ladders.i0,
    "jve": lambda order, x: bessel.jv(order, gamma.real_only("jve", x)),
    "yve": lambda order, x: bessel.yv(order, gamma.real_only("yve", x)),
    "kn": lambda order, x: bessel.kv(trunc(order), x),
    "yn": lambda order, x: bessel.yv(trunc(order), x),
    "airy": lambda x: tuple(part(x) for part in bessel.AIRY),
    "fresnel": lambda x: (transcendental.fresnel_sine(x), transcendental.fresnel_cosine(x)),
    "sici": lambda x: (transcendental.sine_integral(x), transcendental.cosine_integral(x)),
    "_lambertw": logarithmic.lambertw,
    "_zeta": gamma.zeta,
}


def find(ufunc: Any) -> Callable[..., Value] | None:
    """The function of values that stands for `ufunc`, if it is SciPy's and has a rule."""
    name = ufunc.__name__
    return _BY_NAME.get(name) if getattr(special._ufuncs, name, None) is ufunc else None
