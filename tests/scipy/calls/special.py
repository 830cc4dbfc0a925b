"""The Python functions of scipy.special. Its ufuncs are in tests/scipy/special and tests/rules."""

import numpy as np
from scipy import special

X, ANGLES = [0.4, 1.3, -2.1], [0.9, 0.5]
INSIDE, POSITIVE, DEGREES = [0.3, -0.6, 0.85], [0.4, 1.3, 5.2], np.arange(4)[:, None]


def parts(*arrays):
    flat = np.concatenate([np.ravel(z) for z in arrays])
    return np.concatenate([flat.real, flat.imag])


WORKS = {
    "logsumexp": (lambda x: special.logsumexp(x[:2] * DEGREES, b=x[1:] ** 2, axis=1), X),
    "softmax": (special.softmax, X),
    "log_softmax": (special.log_softmax, X),
    "polygamma": (lambda x: special.polygamma(DEGREES, x + 1), POSITIVE),
    "multigammaln": (lambda x: special.multigammaln(x + 1, 3), POSITIVE),
    "zeta": (lambda x: special.zeta(x[1:] + 1, x[0] + 1), POSITIVE),
    "zeta: Riemann's": (special.zeta, [0.4, 2.3, -2.1]),
    "lambertw": (lambda x: parts(special.lambertw(x, 1)), POSITIVE),
    "softplus": (special.softplus, X),
    "sinc": (special.sinc, X),
    "diric": (lambda x: special.diric(x, 4), X),
    "comb": (lambda x: special.comb(x + 3, 2), POSITIVE),
    "perm": (lambda x: special.perm(x + 3, 2), POSITIVE),
    "factorial": (special.factorial, POSITIVE),
    "spherical_jn": (lambda x: special.spherical_jn(DEGREES, x), X),
    "spherical_jn: derivative": (lambda x: special.spherical_jn(2, x, derivative=True), X),
    "spherical_jn: complex": (lambda x: parts(special.spherical_jn(2, x * (1 + 0.5j))), X),
    "spherical_yn": (lambda x: special.spherical_yn(1, x), X),
    "spherical_in": (lambda x: special.spherical_in(2, x), X),
    "spherical_kn": (lambda x: special.spherical_kn(1, x), X),
    "jvp": (lambda x: special.jvp(x[0], x[1:], 2), POSITIVE),
    "yvp": (lambda x: special.yvp(1, x + 1), POSITIVE),
    "ivp": (lambda x: special.ivp(1, x), POSITIVE),
    "kvp": (lambda x: special.kvp(1, x + 1), POSITIVE),
    "h1vp": (lambda x: parts(special.h1vp(1, x + 1)), POSITIVE),
    "h2vp": (lambda x: parts(special.h2vp(1, x + 1)), POSITIVE),
    "legendre_p": (lambda x: special.legendre_p(DEGREES, x, diff_n=2), INSIDE),
    "assoc_legendre_p": (lambda x: special.assoc_legendre_p(3, 2 * DEGREES - 3, x), INSIDE),
    "assoc_legendre_p: normalised": (
        lambda x: special.assoc_legendre_p(2, DEGREES - 1, x, norm=True),
        INSIDE,
    ),
    "assoc_legendre_p: other cut": (
        lambda x: parts(special.assoc_legendre_p(3, DEGREES - 1, x + 0.5j, branch_cut=3)),
        X,
    ),
    "sph_legendre_p": (lambda x: special.sph_legendre_p(3, DEGREES - 1, x, diff_n=2), X),
    "sph_harm_y": (lambda x: parts(special.sph_harm_y(2, DEGREES - 2, *x)), ANGLES),
    "sph_harm_y: derivatives": (lambda x: parts(*special.sph_harm_y(3, 1, *x, diff_n=2)), ANGLES),
    "assoc_laguerre": (lambda x: special.assoc_laguerre(x[1:], 3, x[0]), X),
    "roots_jacobi": (lambda x: parts(*special.roots_jacobi(3, x[0], x[1])), POSITIVE),
    "legendre": (lambda x: special.legendre(4)(x), INSIDE),
    "hermite": (lambda x: special.hermite(3)(x), X),
    "chebyt": (lambda x: special.chebyt(4)(x), INSIDE),
    "jacobi": (lambda x: special.jacobi(3, 0.5, 1.5)(x), INSIDE),
    "genlaguerre": (lambda x: special.genlaguerre(3, 0.5)(x), X),
}

REFUSED = {
    "legendre_p_all": (lambda x: special.legendre_p_all(3, x), INSIDE),
    "sph_harm_y_all": (lambda x: parts(special.sph_harm_y_all(2, 2, *x)), ANGLES),
    "assoc_legendre_p: with diff_n": (lambda x: special.assoc_legendre_p(3, 1, x, diff_n=1), INSIDE),
    "riccati_jn": (lambda x: special.riccati_jn(2, x[0])[0], POSITIVE),
    "mathieu_a": (lambda x: special.mathieu_a(2, x), POSITIVE),
    "pbdv": (lambda x: special.pbdv(1.5, x)[0], X),
    "wright_bessel": (lambda x: special.wright_bessel(0.5, 1.5, x), POSITIVE),
    "kolmogorov": (special.kolmogorov, POSITIVE),
}
