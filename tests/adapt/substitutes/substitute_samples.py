"""Calls of each original that has a substitute, on plain data: usual, unusual and wrong."""

import cmath
import itertools
import math
import operator
from typing import NamedTuple

import numpy as np
from scipy import integrate, linalg, ndimage, special, stats

from duals._adapt.substitutes.table import SUBSTITUTES

INF, NAN = math.inf, math.nan
_rng = np.random.default_rng(0)
V, W, M, T = (_rng.uniform(0.2, 0.9, shape) for shape in (3, 4, (3, 3), (2, 3, 3)))
A, BATCH, Z = M + 2 * np.eye(3), T + 2 * np.eye(3), M + 2 * np.eye(3) + 0.3j * T[0]
SINGLE, EMPTY, HOLED = A.astype(np.float32), np.zeros((0, 0)), np.where(np.eye(3, k=2), NAN, A)


class Fixed(NamedTuple):
    value: object


def call(*args, **kwargs):
    return args, kwargs


def each(*samples, **kwargs):
    return [call(sample, **kwargs) for sample in samples]


def vectorized(pyfunc, options, *args, **kwargs):
    return np.vectorize(pyfunc, **options)(*args, **kwargs)


def enclosed(k):
    return np.vectorize(lambda t: math.sin(k * t))(M.T)


def r_(*key):
    return np.r_[key]


def c_(*key):
    return np.c_[key]


def frozen(name, parameters, *args, **kwargs):
    return getattr(stats.norm(*parameters), name)(*args, **kwargs)


def from_generator(x, count):
    items = (2 * t for t in x)
    return np.fromiter(items, float, count), list(items)


def factored(a, b, lower):
    return linalg.cho_solve(linalg.cho_factor(a, lower), b)


ONE = each(0.4, -1.6, 2.3, 900.5, 0.0, 1.0, -INF, NAN, np.float32(0.4), V)
ODD = [*each(np.array(0.4), V[:1], 0.4 + 0.1j, np.complex128(0.4), [0.4]), call(0.4, 0.4, 0.4), call(x=0.4)]
TWO = [call(*pair) for pair in itertools.product([0.7, -2.3, 0.0, INF], [-0.4, 0.0, INF])]
TWO += [
    call(NAN, 1.9),
    call(2.5, 3),
    call(3, 2.5),
    call(2.5, 1.0),
    call(925.5, 9.0),
    call(V, 1.0),
    call(0.5, "1"),
]
CLOSE = [*TWO[::5], call(1.0, 1.1, rel_tol=0.2), call(1.0, 1.0, abs_tol=-1), call(V, 1.0)]
COMPLEX = each(0.4, -1.6 + 0.2j, 2.3 - 1j, 0.0, 1.0, 900 + 1j, INF, complex(NAN, 1), np.float32(0.4), V)
LISTS = each([0.5, 1, 0.25], V, [], V[:0], [1e100, 1.0, -1e100], [INF, -INF], [1e308, 1e308], [0.5, 1j], M)
DATA = [V, M.T, SINGLE, Z, 0.5, np.array(0.5), [0.5, 1], [V, Fixed(V)], [M.T, M.T], [[0.5, 2], V[:2]], V[:0]]
ARRAYS = each(*DATA, [V, W], [0.5, 1j], [np.float32(0.5), 2], (0.5, NAN))
ARRAYS += [call(x, kind) for x in (V, [0.5, 1j], Z, [2.5, NAN]) for kind in (float, "f4", complex, int, "?!")]
ARRAYS += [call(V, dtype=float), call(V, wrong=1), call(a=V), call(object=V)]
ORDERS = [call(x, order=order) for x in (M, M.T, [V, V]) for order in ("C", "f", "A", "K", None, "X")]
COPIES = [call(x, copy=copy) for x in (V, [0.5], 0.5) for copy in (True, False, None, *np._CopyMode)]
COPIES += [call(V, "f4", copy=False), call(M, order="F", copy=False), call(V, ndmin=3), call(V, device="gpu")]
MATRICES = each(A, BATCH, Z, SINGLE, EMPTY, HOLED, -A, np.zeros((2, 2)), A[:2], V, 2.5, [[2.5]], A.tolist())
MATRICES += [call(HOLED, check_finite=False)]
SYSTEMS = [call(a, b) for a in (A, BATCH, Fixed(A), Z, SINGLE) for b in (V, M[:, :2], T, W, M[:, :0])]
SYSTEMS += [call(a, V) for a in (HOLED, A * [1, 0, 1], 2.5, [[2.5]], A[:2], A.tolist())]
SYSTEMS += [
    call(A, V * INF),
    call(A, V * INF, check_finite=False),
    call(Fixed(A), V.tolist(), overwrite_b=True),
]
KINDS = ["gen", "sym", "her", "pos", "diagonal", "tridiagonal", "banded", "upper triangular", "other"]
STRUCTURES = [{"assume_a": kind, "lower": lower} for kind in KINDS for lower in (False, True)]
STRUCTURES += [{"assume_a": "lower triangular"}]
SCORES = each(
    V, M, SINGLE, Z, 0.5, [0.5, 1], V[:0], [0.5, INF], [0.5, -INF], [-INF, -INF], [0.5, NAN], 1e3 * V
)
SCORES += [call(T, axis=axis) for axis in (0, 1, -1, (0, 2), 3)]
PARAMETERS = [(0.3, 1.2), (0.3, V), (M, V), (0.3, -1.0), (NAN, 1.0), (V, W), (0.3,), (1, 2.0), (V[:0], 1.0)]
POINTS = [call(0.4, *parameters) for parameters in PARAMETERS]
POINTS += [*each(V, SINGLE / 4, [0.4, 0], INF, -INF, NAN, 1.0, 40.0), call(V, scale=2.0), call(V, shape=1)]
RULES = [call(y, *x) for y in (V, W, [0.5, 1], V[:1], M, Z) for x in ((), (np.cumsum(V),), (np.cumsum(W),))]
RULES += [call(W, dx=0.3), call(SINGLE, axis=0), call(T, np.cumsum(T, 1), axis=1), call(V[:0]), call(0.5)]
RULES += [call(W, Fixed([0.0, 1.0, 1.0, 2.0])), call(M, axis=2), call(np.tile(V, 2), x=np.arange(6.0) ** 2)]

IMAGE, KERNEL = np.cos(np.arange(12.0)).reshape(4, 3), np.arange(1.0, 7).reshape(3, 2)
FILTERS = [
    call(IMAGE, KERNEL),
    call(IMAGE.astype(np.float32), KERNEL, mode="constant", cval=0.5),
    call(IMAGE, KERNEL[0], mode="wrap", origin=-1, axes=0),
    call([1.0, 2.0, 4.0], [0.5, 1.5j], mode="nearest"),
]

SAMPLES = {
    **dict.fromkeys((f for f in vars(math).values() if id(f) in SUBSTITUTES), ONE),
    **dict.fromkeys((f for f in vars(cmath).values() if id(f) in SUBSTITUTES), COMPLEX),
    **dict.fromkeys((math.atan2, math.copysign, math.fmod, math.pow, math.remainder, cmath.rect), TWO),
    **dict.fromkeys((math.log, math.hypot, math.nextafter), ONE + TWO),
    **dict.fromkeys((math.sin, math.gamma, math.isnan, float), ONE + ODD),
    **dict.fromkeys((math.isclose, cmath.isclose), CLOSE),
    **{np.dtype(code).type: each(0.5, V, [0.5, 1], np.array(0.5), 0.5j, Z) for code in "efdgFDG"},
    **{np.dtype(code).type: each(2.5, 9 * V, NAN, 1e30) for code in "?bhilqBHILQ"},
    **({math.fma: [call(0.1, 10.0, -1.0), call(INF, 0.0, 1.0)]} if hasattr(math, "fma") else {}),
    cmath.log: [*COMPLEX, *TWO[:8]],
    math.ldexp: [call(0.5, i) for i in (3, -3, 2000, -(10**30), 1.0)],
    math.fsum: LISTS,
    math.dist: [call(V, V[::-1]), call([0.5, 1], (2, 0.1)), call(V, W), call([INF], [0.5]), call(V[:0], [])],
    complex: [*COMPLEX, *TWO, call(imag=0.5), call(0.5j, 0.5j)],
    np.complex128: [*COMPLEX, call(0.5, 0.3)],
    **dict.fromkeys((np.array, np.asarray), ARRAYS + ORDERS + COPIES),
    **dict.fromkeys((np.asanyarray, np.ascontiguousarray, np.asfortranarray), ARRAYS[::2]),
    np.asarray_chkfinite: ARRAYS[::2] + ORDERS[::2],
    np.require: ARRAYS[::2]
    + [call(x, None, r) for x in (M, M.T) for r in ("C", ["F", "W"], "O", "CF", ["X"])],
    np.ndenumerate: each(M.T[:2], [0.5, 1], 0.5),
    np.poly1d: [call([0.5, 1]), call(V, True), call(M)],
    np.full: [call(shape, x) for shape in (3, (2, 3), (), 0, -1, 2.0) for x in (0.5, V, 0.5j, [0.5, 1, 2])]
    + [call((2, 3), 2.5, kind, order) for kind in ("f4", int) for order in "CFK"],
    np.full_like: [call(a, x) for a in (M.T, Fixed(T.swapaxes(0, 1)), [1, 2, 3], [0.5]) for x in (2.5, V, 1)]
    + [call(Fixed(V), 0.5, "f4", shape=(2, 2)), call(V, 2.5, int), call(SINGLE, 0.5j)],
    np.fromiter: [call(x, float, count) for x in (V, [0.5, 1, 0.2]) for count in (-1, 0, 2, 4)]
    + [call(M, (float, 3)), call(M, float), call(9 * V, int), call(iter=V, dtype="f4"), call(V)],
    from_generator: [call(V, 2)],
    np.arange: [*each(2.5, -1.5, NAN, V), call(0.5, 3), call(3, 0.2, -0.6), call(0, 1, 0.0), call(stop=2.5)]
    + [call(0.5, 4, 1.2, kind) for kind in (int, "f4", None)]
    + [call(0.5, step=0.2), call(0.5, 2, None)],
    **dict.fromkeys(
        (r_, c_),
        [call(*d, a, b) for d in ((), ("0,2",), ("-1",), ("1,2,0",)) for a, b in ((V, V), (M, M), (0.5, 1))]
        + [call(0.5, V, slice(2)), call([0.5, 1], slice(0, 1, 2j)), call(M, V), call(SINGLE[0], 0.5)]
        + [call(T, T), call(V, "0"), call("x", V), call(V, 1j), call(V[:0], 0.5)],
    ),
    vectorized: [call(math.atan2, {}, *args) for args in ((V, 0.5), (M.T, V), (0.5, 1), (V, W), (V[:0], 1))]
    + [call(lambda t: 1 / (t - t), {}, V), call(lambda t: (t, t > 0.5), {}, V), call(math.modf, {}, [1.5, 2])]
    + [
        call(lambda t: t if t != V[0] and t < 0.6 else 1, {"cache": True}, 2 * V[::-1]),
        call(str, {}, Fixed(V)),
    ]
    + [call(math.sin, {"otypes": kind}, x) for kind in "fd" for x in (V, V[:0])]
    + [call(lambda t, p: t * p[1], {"excluded": {1, "p"}}, V, p=W), call(lambda t, k: t * k, {}, V, k=M)]
    + [call(operator.matmul, {"signature": "(m,n),(n)->(m)"}, T, x) for x in (V, M[:2], W)],
    enclosed: each(0.5),
    linalg.solve: SYSTEMS
    + [call(a, V, **options) for a in (Z, M - 1) for options in STRUCTURES]
    + [call(a, V, transposed=True, **options) for a in (A, Z) for options in STRUCTURES[::3]],
    linalg.solve_triangular: SYSTEMS
    + [call(Z, V, *options) for options in itertools.product((0, "T", 2), (False, True), (False, True))],
    linalg.inv: MATRICES + [call(a, **options) for a in (Z, M - 1) for options in STRUCTURES],
    **dict.fromkeys((linalg.cholesky, linalg.cho_factor), MATRICES + each(A, Z, BATCH, lower=True)),
    linalg.cho_solve: [
        call((args[0], lower), args[1]) for args, _ in SYSTEMS[:25] for lower in (False, True)
    ],
    factored: [call(a, b, lower) for a in (A, BATCH) for b in (V, T) for lower in (False, True)],
    **dict.fromkeys((linalg.det, linalg.expm), MATRICES),
    **dict.fromkeys((special.softmax, special.log_softmax), SCORES),
    special.logsumexp: SCORES
    + [
        call(M, 1, b, keep, sign) for b in (V, -V, Fixed(V * [0, 1, 1])) for keep in (0, 1) for sign in (0, 1)
    ],
    special.polygamma: [
        call(n, x) for n in (0, 2, [0, 1, 3], -1, Fixed(0.5)) for x in (V, 0.5, SINGLE[0], -1.5)
    ],
    **dict.fromkeys((integrate.trapezoid, integrate.simpson), RULES),
    **dict.fromkeys((ndimage.convolve, ndimage.correlate), FILTERS),
    **{getattr(stats.norm, name): POINTS for name in ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf")},
    **{getattr(stats.norm, name): [*POINTS, call(q=0.4)] for name in ("ppf", "isf")},
    **{
        getattr(stats.norm, name): [call(*p) for p in PARAMETERS] for name in ("mean", "median", "std", "var")
    },
    frozen: [call(name, p) for name in ("mean", "var", "misspelt") for p in PARAMETERS]
    + [call("cdf", p, V) for p in (*PARAMETERS, (1, 2), (0.5, 1, 2))]
    + [call("ppf", (0.3, 1.2), q=0.4), call("pdf", (0.3,), 0.4, 0.5), call("pdf", (0.3,), y=0.4)],
}
