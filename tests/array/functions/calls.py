"""Calls of NumPy's functions and of ndarray's methods, as source text, and the names that they use.

`a` is 3 x 4, `b` is 3 x 4 too, `c` is 2 x 3 x 4, `m` is 3 x 3, `u` and `v` have 4 entries, `w` has 12,
`s` and `t` are scalars, `z` is complex like `a`, `n` is `a` with some NaN, and `o` is an object array like `v`.
"""
# One row a line keeps the table readable.
# ruff: noqa: E501

import functools

import numpy as np

MASK = np.array([[1, 0, 1, 1], [0, 1, 1, 0], [1, 1, 0, 1]], bool)


def written(target, write):
    target = target * 1
    write(target)
    return target


def names(x):
    a, b = x[:12].reshape(3, 4), x[12:].reshape(3, 4)
    return {
        **{
            "np": np,
            "P": np.polynomial,
            "MASK": MASK,
            "written": written,
            "K": np.arange(12.0).reshape(3, 4),
        },
        **{"windows": np.lib.stride_tricks.sliding_window_view, "a": a, "b": b, "c": x.reshape(2, 3, 4)},
        **{"m": x[:9].reshape(3, 3), "u": x[16:20], "v": x[20:], "w": x[:12], "s": x[0], "t": x[1]},
        **{"z": a + 1j * b, "n": np.where(MASK, a, np.nan), "o": np.array(list(x[20:]))},
    }


@functools.cache
def _compiled(call):
    return compile(call, call, "eval")


def results(call, x):
    """Each array that `call` gives."""

    def leaves(result):
        return (
            [leaf for part in result for leaf in leaves(part)]
            if isinstance(result, tuple | list)
            else [result]
        )

    return leaves(eval(_compiled(call), names(x)))


def _each(template, options):
    return [template.replace("$", option) for option in options.split()]


REDUCTIONS = [
    *_each("np.$(a), np.$(c, (0, -1), keepdims=True), a.$(1)", "sum prod max min mean var std"),
    *_each("np.$(a, 0, where=MASK, initial=0.1), np.$(a[:0], 0, initial=s)", "sum prod amax amin"),
    *_each("np.$(n, 1, where=MASK), np.$(z, 0), np.$(s)", "mean var std sum prod"),
    *_each("np.$(a, 0, None, np.zeros_like(v)), np.$(a, 0, out=np.zeros_like(v))", "sum prod mean std"),
    *_each("np.$(a, 0, None, None, 1, True), np.$(a, correction=1, mean=t)", "var std"),
    *_each(
        "np.$(a), np.$(c, 1), a.$(-1), np.$(z, 0), np.$(s), np.$(a[:0], 1), np.$(w[:7])", "cumsum cumprod"
    ),
    *_each("np.$(a, axis=1, include_initial=True), np.$(v)", "cumulative_sum cumulative_prod"),
    *_each(
        "np.$(n), np.$(n, 1), np.$(n, axis=0, keepdims=True)", "nansum nanprod nanmean nanvar nanmax nanmin"
    ),
    *_each("np.$(n), np.$(n, 1)", "nancumsum nancumprod nanstd nanmedian nanargmax nanargmin"),
    "np.nanvar(n, 1, ddof=1), np.nanquantile(n, [0.2, 0.9], 1), np.nanpercentile(n, 30, method='lower')",
    "np.max(a, 0, np.zeros_like(v), False), np.ptp(a), np.ptp(c, (0, 1), keepdims=True)",
    "np.average(a), np.average(a, 1, v + 2, True), np.average(c, (2, 1), b.T + 2, keepdims=True)",
    "np.average(K, weights=a + 2), np.average(a, 0, returned=True)",
    "np.cov(a), np.cov(u, v, ddof=0), np.cov(a, b, False, True), np.cov(v), np.cov(z)",
    "np.cov(a, fweights=[1, 2, 1, 3]), np.cov(a, fweights=[1, 2, 1, 3], aweights=v + 2)",
    "np.corrcoef(a), np.corrcoef(u, v), np.corrcoef(a, rowvar=False)",
    "np.median(a), np.median(c, (0, 2), keepdims=True), np.median(a, 0), np.median(n, 0)",
    "np.quantile(a, [[0, 0.3, 1]], 1), np.percentile(c, 40, (0, 1), keepdims=True), np.quantile(K, 0.3 + s / 99)",
    *_each(
        "np.quantile(a, [0.05, 0.3, 0.5, 1], 1, method='$')",
        "lower higher nearest midpoint hazen weibull median_unbiased normal_unbiased closest_observation "
        "inverted_cdf averaged_inverted_cdf interpolated_inverted_cdf",
    ),
    "np.quantile(a, [0.3, 0.8], 1, method='inverted_cdf', weights=[1, 5, 2, 1])",
    "np.bincount([0, 3, 3, 1], v), np.bincount([1, 1, 0, 1], weights=v, minlength=5)",
    "np.histogram(w, 3), np.histogram(a, [-0.5, 0, 0.5], weights=b, density=True), np.histogram_bin_edges(w)",
]

UFUNC_METHODS = [
    *_each(
        "np.$.reduce(a), np.$.reduce(c, 2, keepdims=True), np.$.accumulate(a, 1), np.$.accumulate(w[:7])",
        "add multiply maximum minimum fmax logaddexp hypot subtract",
    ),
    *_each(
        "np.$.outer(a, v), np.$.outer(K, s), np.$.reduceat(a, [0, 2, 1], 1)", "add multiply maximum subtract"
    ),
    *_each("written(v, lambda y: np.$.at(y, [0, 2, 0, 0], u))", "add subtract multiply maximum"),
    "written(a, lambda y: np.sin.at(y, ([0, 0], [1, 1]))), written(a, lambda y: np.add.at(y.T, [1, 1], s))",
    "np.logaddexp.reduce(a, None), np.logaddexp.reduce(a, 1, where=MASK), np.hypot.reduce(v[:1])",
    "np.add.reduce(a, 0, None, np.zeros_like(v)), np.logical_and.reduce(a), np.less.outer(u, v)",
]

SHAPES = [
    "np.reshape(a, (2, -1), order='F'), np.ravel(a.T), np.transpose(c, (1, 2, 0)), np.swapaxes(c, 0, 1)",
    "np.moveaxis(c, 0, -1), np.rollaxis(c, 2, 1), np.matrix_transpose(c), np.expand_dims(a, (0, 2))",
    "np.squeeze(a[:1]), np.broadcast_to(v, (2, 4)), np.broadcast_arrays(s, a, K[0]), np.copy(a)",
    "np.astype(a, complex), np.real(z), np.imag(z), np.imag(a), np.real_if_close(a + 0j), np.real_if_close(z)",
    *_each("np.$(s), np.$(v, a, 1.0, c)", "atleast_1d atleast_2d atleast_3d"),
    *_each(
        "np.$([a, K, b]), np.$((u, v)), np.$([u, [s, t, 1, 2]])", "concatenate stack hstack vstack dstack"
    ),
    "np.hstack([s, v, 1]), np.vstack([s, t]), np.column_stack([v, a.T]), np.concatenate([a, v], None)",
    "np.concatenate([u, v], 0, np.zeros_like(w[:8])), np.stack([u, v], 1, dtype=complex, casting='safe')",
    "np.block([[m, a], [v[:3], u]]), np.block([s, v, 1]), np.block([[[s]], [[t]]])",
    "np.append(a, s), np.append(K, b, 0), np.insert(v, 1, s), np.insert(a, [0, 2], t, 1), np.insert(K, 1, v, 0)",
    "np.delete(a, 1, 0), np.delete(w, [0, -1]), np.delete(w, slice(1, None, 3)), np.delete(w, MASK.ravel())",
    "np.split(a, 2, 1), np.split(w, [2, 7]), np.array_split(w, 5), np.unstack(a, axis=1)",
    "np.hsplit(a, 2), np.hsplit(v, [1]), np.vsplit(a, 3), np.dsplit(c, [3])",
    "np.flip(c), np.flip(c, (0, 2)), np.fliplr(a), np.flipud(a), [np.rot90(c, k, (2, 1)) for k in range(4)]",
    "np.roll(a, 5), np.roll(a, -1, 0), np.roll(c, (1, 2), (0, 2)), np.roll(a, (1, 2), 1), np.roll(v[:0], 1)",
    "np.tile(v, 2), np.tile(a, (2, 1, 2)), np.tile(a, 2), np.tile(s, 3), np.resize(v, (3, 3))",
    "np.repeat(a, 2), np.repeat(a, [1, 0, 2], 0), np.repeat(s, 3), a.repeat(2, axis=0)",
    *_each(
        "np.pad(a, ((1, 2), (0, 9)), '$'), np.pad(v, 1, mode='$'), np.pad(v[:1], 2, '$')",
        "constant edge wrap reflect symmetric maximum minimum mean median linear_ramp",
    ),
    *_each(
        "np.pad(a, (2, 9), '$', reflect_type='odd'), np.pad(v[:1], 2, '$', reflect_type='odd')",
        "reflect symmetric",
    ),
    "np.pad(a, 1, constant_values=(s, 2)), np.pad(v, 2, 'linear_ramp', end_values=(s, t))",
    "np.pad(a, 2, 'mean', stat_length=2)",
    "np.diag(v), np.diag(v, -2), np.diag(a, 1), np.diag(a.T, 1), np.diag(a, -5), np.diagflat(a[:2, :2], 1)",
    "np.diagonal(c, -1, 2, 1), c.diagonal(), np.trace(a), np.trace(c, 1, 1, 2), a[:, ::2].trace()",
    "np.tril(a), np.triu(c, 1), np.tril(v, -1), np.triu(n, 4)",
    "windows(w, 3), windows(a, (2, 3)), windows(w, 10), windows(c, 2, axis=1)",
    "np.meshgrid(u, w[:3]), np.meshgrid(u, [1.0, 2.0], v, indexing='ij', sparse=True), np.ix_(u, v)",
    "np.zeros_like(a), np.ones_like(a, shape=2), np.full_like(a, s), np.empty_like(a, shape=0), np.full_like(a, v)",
    "np.zeros_like(a, int), np.full_like(v, 3 * s, int)",
]

CREATION = [
    *_each("written(np.$(3, like=v), lambda y: y.put([0, 2], u))", "zeros ones eye identity tri"),
    "np.empty(0, like=v), np.arange(3.0, like=v), np.arange(3, like=v), np.full((2, 4), v, like=v)",
    *_each(
        "np.$([[s, 1], [2, t]], like=v), np.$(a.T, float, like=v)",
        "array asarray asanyarray ascontiguousarray",
    ),
    "np.asfortranarray(a, like=v), np.array(v, ndmin=2, like=v), np.fromiter((e * e for e in v), float, like=v)",
    "np.fromfunction(lambda i, j: i * s + j, (2, 2), like=v)",
]

SELECTION = [
    "np.where(MASK, a, s), np.where(a > 0), np.select([a > 0.3, a > -0.3], [a * b, s], t)",
    "np.clip(a, -0.3, 0.3), np.clip(K / 12, s, None), a.clip(max=v), np.clip(a, b, b + 0.5, np.zeros_like(a))",
    "np.piecewise(w, [w < -0.3, w > 0.3], [np.sin, t, np.exp])",
    "np.piecewise(s, [s < 0, s >= 0], [lambda y, k: y * k, lambda y, k: y / k], t), np.piecewise(a, [a > 0], [np.sin])",
    "np.choose([0, 2, 1, 0], [u, v, s]), np.choose(MASK * 3, c, mode='clip')",
    "np.take(a, [[0, 5], [5, -1]]), np.take(c, 1, 1), a.take([7, -9], 1, mode='wrap'), np.take(v, [])",
    "np.take_along_axis(a, np.argsort(b), 1), np.take_along_axis(a, np.array([3, 3]), None)",
    "np.compress([1, 0, 1], a, 0), a.compress([0, 1]), np.extract(b > 0, a), np.trim_zeros(np.pad(v, 2), 'f')",
    "np.nan_to_num(n, nan=s), np.nan_to_num(np.where(MASK, a, -np.inf), neginf=-3), np.nan_to_num(z)",
    "np.sort(a), np.sort(a, 0), np.sort(a, None), np.partition(w, 4), np.partition(a, 1, 0), np.sort_complex(v)",
    "np.unique(a), np.unique(np.tile(v, 2), True, True, True), np.unique(a, axis=1), np.unique_all(v)",
    "np.sort(np.unique_values(v)), np.unique_counts(v), np.unique_inverse(v), np.union1d(u, v)",
    "np.setdiff1d(w, w[:3]), np.intersect1d(w, w[3:6], return_indices=True), np.setxor1d(w[:5], w[3:])",
    "np.apply_along_axis(np.cumsum, 0, a), np.apply_along_axis(lambda r, k: np.outer(r, r[:k]), 1, c, 2)",
    "np.apply_along_axis(lambda r: r[0] * r[1], -1, c), np.apply_over_axes(np.sum, c, [0, 2])",
]

CONSTANTS = [
    *_each("np.$(a), np.$(a, 0), a.$(axis=1)", "argmax argmin argsort any all"),
    *_each("np.$(a)", "nonzero flatnonzero argwhere count_nonzero iscomplex isreal isposinf isneginf"),
    *_each("np.$(a)", "shape ndim size iscomplexobj isrealobj tril_indices_from triu_indices_from"),
    *_each("np.$(a, b), np.$(a, a)", "isclose allclose array_equal array_equiv isin"),
    "np.searchsorted(np.sort(w), v), np.digitize(v, [0.0, 0.3]), np.lexsort((u, v)), np.argpartition(v, 1)",
    "np.round(a), np.around(a, 0), a.round(), np.diag_indices_from(m), np.zeros(1, np.result_type(a, 1j))",
    "len(np.array2string(K + 0 * a)), len(np.array_str(K + 0 * a)), len(np.array_repr(K + 0 * a))",
    "np.zeros(1, np.common_type(a)), np.zeros(1, np.min_scalar_type(a)), np.einsum_path('ij,j', a, v)[0][1]",
    "np.ravel_multi_index(np.unravel_index(np.argmax(a), a.shape), a.shape)",
    "np.shares_memory(a, w), np.shares_memory(u, v), np.may_share_memory(a, a * 1), np.can_cast(a.dtype, int)",
]

PRODUCTS = [
    "np.dot(a, v), np.dot(s, a), np.dot(c, a.T), np.dot(w[:3], c), a.dot(b.T), np.dot(u, v), np.dot(a, v, np.zeros_like(w[:3]))",
    "np.vdot(z, a), np.inner(c, a), np.inner(u, v), np.inner(s, v), np.outer(a, v), np.outer([1, 2], u)",
    "np.tensordot(c, a), np.tensordot(c, c, ([2, 0], [2, 0])), np.tensordot(u, v, 0), np.tensordot(u, v, 1)",
    "np.kron(a, m), np.kron(v, m), np.kron(s, v), np.kron(np.eye(2), m)",
    "np.cross(m[0], m[1]), np.cross(m, [1, 2, 3]), np.cross(a, b, axis=0), np.cross(c, m[0], axisa=1, axisc=0)",
    *_each("np.einsum('$', m)", "ii ii->i ij->ji ij-> ij->j ...i->... ji"),
    *_each("np.einsum('$', a, z)", "ij,ij ij,kj ij,ik->kj ij,kl ij,ij->ij ij,ij->i ...j,...j ij,kj->"),
    "np.einsum('bij,bkj->bik', c, c), np.einsum('...j,j', c, v), np.einsum('i...,...', c, v)",
    "np.einsum('ij,jk,kl,l', m, a, K.T, m[0], optimize=True), np.einsum('i,i,i->i', u, v, u), np.einsum(',i', s, v)",
    "np.einsum('k,k->', v, [3.0]), np.einsum('ij,ij->j', a[:1], b), np.einsum('iij,i->ij', m[:, :, None], m[0])",
    "np.einsum(a, [0, 1], v, [1], [0]), np.einsum(c, [..., 27, 1]), np.einsum('ij,jk', a[:, :0], b[:0])",
    *_each(
        "[f(p, q, '$') for f in (np.convolve, np.correlate) for p in (w, v, v[:1]) for q in (u, w[3:9], w[:7], z[0, :3])]",
        "full same valid",
    ),
]

CALCULUS = [
    "np.diff(a), np.diff(c, 2, 1), np.diff(v, prepend=0, append=s), np.diff(v, 5), np.ediff1d(a, s, [1, 2])",
    "np.gradient(a), np.gradient(a, s + 2, axis=1, edge_order=2), np.gradient(a, 2.0, [0, 1, 3, 7])",
    "np.gradient(v, np.cumsum(u + 2), edge_order=2), np.gradient([1, 4, 2], s + 2)",
    "np.trapezoid(a), np.trapezoid(a, v), np.trapezoid(a, b, axis=0), np.trapezoid(K, m[0], axis=0), np.trapezoid(v, dx=s)",
    "np.interp(a, np.sort(u), v), np.interp(a, [-0.5, 0, 0.5], m[0], s, t), np.interp(0.1, [0, 1], z[0, :2])",
    "np.interp(3 * w, u, v, period=2.05), np.interp(s, [0], [t]), np.interp([0, 1, 2], [0, 1, 2], m[0])",
    "np.angle(z), np.angle(z, True), np.angle(a), np.unwrap(9 * a), np.unwrap(a, axis=0, period=0.9)",
    "np.linspace(s, t, 4), np.linspace(0, v, 3, False, True, axis=1), np.linspace(s, 1, 1), np.linspace(s, 1, 0)",
    "np.logspace(s, t, 3), np.logspace(0, 1, 3, base=v + 2, axis=1), np.geomspace(s + 2, 9, 4), np.geomspace(v - 2, -1, 3)",
    "np.polyval(v, a), np.polyval([1, 2], s), np.polyval(v, [1, 2]), np.poly1d([1, 2, 3])(v), np.poly1d(v)(2.0)",
    "np.polyadd(v, w), np.polysub(v, [1]), np.polymul(u, v), np.polydiv(w[:6], [2, s, t]), np.polydiv(u[:2], v + 2)",
    "np.roots(np.stack([s**0, s, -(s**0)])), np.roots(np.pad(v[:2] + 2, (0, 1)))",
    "np.polyder(v), np.polyder(v, 2), np.polyint(v), np.polyint(v, 2, [s, 1]), np.poly(v), np.poly(m)",
    "np.sort(np.roots(np.poly(v + [0, 2, 4, 6])).real), np.vander(v), np.vander(v, 2, True), np.vander(v, 0)",
    "np.polyfit(w, b.ravel(), 2), np.polyfit([0, 1, 3], a, 1, w=m[0] + 2, cov=True), np.polyfit(u, v, 1, full=True)[:4]",
    *_each("np.emath.$(a), np.emath.$(abs(a) / 2 + 0.1)", "sqrt log log2 log10"),
    *_each("np.emath.$(a / 2), np.emath.$(z)", "arcsin arccos arctanh"),
    "np.emath.logn(s + 3, a), np.emath.power(a, 0.5)",
]

WRITES = [
    *_each("written(a, lambda y: np.$(y.T, MASK.T, v[:3]))", "place putmask"),
    "written(a, lambda y: np.put(y, [0, 14, 0], u[:2], 'wrap')), written(a, lambda y: y.put(3, s))",
    "written(a, lambda y: np.fill_diagonal(y, v)), written(w.reshape(6, 2), lambda y: np.fill_diagonal(y, s, True))",
    "written(a, lambda y: np.copyto(y, v, where=MASK)), written(a, lambda y: np.copyto(y[0], b[:1]))",
    "written(a, lambda y: np.put_along_axis(y, np.argmax(b, 1, keepdims=True), s, 1))",
    "written(a, lambda y: y.sort()), written(a, lambda y: y[1].fill(s)), written(w, lambda y: y.partition(3))",
    "written(a, lambda y: y.flat.__setitem__(slice(None, None, 5), v)), written(a, lambda y: setattr(y, 'flat', u))",
    "written(n, lambda y: np.nan_to_num(y, copy=False))",
    "written(a, lambda y: y.resize(2, 6)), written(a.T, lambda y: y.resize((5, 3), refcheck=False))",
    "written(a, lambda y: y[1].base.fill(s)), (a * 1).base is None, np.ldexp(a, 3)",
    "written(z, lambda y: setattr(y, 'real', s)), written(z, lambda y: setattr(y, 'imag', v))",
    *_each("written(m, lambda y: np.einsum('ii->i', $).__imul__(u[:3]))", "y y.T y[::-1]"),
    *_each(
        "written(a, lambda y: $.fill(s))",
        "np.flip(y)[0] np.split(y,3)[1] np.atleast_3d(y)[0] np.rot90(y)[0] y.view()",
    ),
    *_each(
        "written(a, lambda y: $.fill(s))",
        "np.roll(y,0) np.roll(y,(),()) np.tile(y,1) y.repeat(1) np.pad(y,0) y.flat[:] y.cumsum(0)",
    ),
    *_each(
        "written(a, lambda y: $.fill(s))",
        "y.take([0]) np.sort(y) y.flatten() np.hstack([y]) np.block([y]) np.block(y)",
    ),
    *_each(
        "(lambda y: (lambda view: (y.fill(s), view)[1])($))(a * 1)",
        "y.diagonal() y.T.diagonal(1) windows(y,2,1)",
    ),
]

METHODS = [
    "a.T, c.mT, z.real, z.imag, z.conj(), z.conjugate(), a.flatten('F'), a.copy()",
    "a.flat[5], a.T.flat[1:7], list(a.T.flat), a.flat[[1, -1]], np.sum(a.flat), len(a.flat)",
    "a.itemsize, a.nbytes, a.T.strides, a.T.flags.f_contiguous, a.flags['C'], a.size, a.ndim, s.is_integer()",
    "a.astype(complex, 'F'), a.astype(float, copy=False), a.to_device('cpu'), a.nonzero(), np.sort(v).searchsorted(0.0)",
    "s.sum(), s.mean(), s.max(), s.clip(-2, 2), s.reshape(1), s.ravel(), s.squeeze(), s.prod()",
    "sum(v), abs(v), min(v), max(s, t, 0.0), round(s), pow(v, 2), divmod(v, 0.55), sorted(v), list(reversed(v))",
]

# Results that are object arrays, or in NumPy Python floats, and so have a dtype of their own.
OBJECT_ARRAYS = [
    "P.polynomial.polyval(a, v), P.polynomial.polyval2d(u, v, m), P.polynomial.polygrid2d(u, v, K)",
    "P.chebyshev.chebval(v, [1, 2, 3]), P.legendre.legval(0.3, v), P.hermite.hermval(v, u), P.Polynomial([1, 2, 3])(v)",
    "P.Chebyshev([1, 2, 3], domain=[0, 2])(s), P.Polynomial(v)(u), P.polynomial.polyder(v), P.polynomial.polymul(u, v)",
    "np.polyval(v, np.poly1d([1, 2])).coeffs, np.poly([s, t])",
    "a.item(5), a.item(1, 2), s.item(), a.tolist()",
    *_each(
        "np.$([s, t, s * t]), np.$(o), np.$(np.asarray(a), 0)",
        "mean sum prod var std max median average cumsum",
    ),
    "np.mean([u, v], axis=0), np.mean([s, 1.0]), np.nanmean([s, t]), np.sort([s, t]), np.diff([s, t]), np.dot(o, o)",
    "K.dot(v), K[0].dot(v), (K / 12).clip(s, s + 1), (K / 12).clip(v, None), K @ o, o * v, a @ o, np.where(v > 0, o, u)",
    "np.concatenate([o, v]), np.outer(o, u), np.r_[s, v, 0], np.c_[u, v], np.full(2, s), np.interp(o, [-1, 1], u[:2])",
    "np.vectorize(lambda p, q: p * q if p > 0 else p - q)(a, v), np.vectorize(np.sin)(s)",
    "written(o, lambda y: np.copyto(y, u)), written(o, lambda y: np.add.at(y, [0, 0], u[:2]))",
]

if np.lib.NumpyVersion(np.__version__) >= "2.6.0":
    REDUCTIONS += [
        "np.minmax(a), np.minmax(c, (0, -1), keepdims=True), np.minmax(a, 0, where=MASK, initial=(s, 0.1))",
        "np.minmax(a, 0, (np.zeros_like(v), None)), np.minmax(a, 1, initial=t), np.minmax(n, 0)",
    ]
    SELECTION += [
        "np.top_k(w, 3), np.top_k(n, 2, axis=0, mode='smallest'), np.top_k(a, 5, axis=None, sorted=False)",
        "np.top_k(a, 0), np.partition(w, 4, descending=True), np.argpartition(v, 1, descending=True)",
        "np.partition(n, 1, descending=True), np.sort(n, descending=True)",
    ]
else:
    PRODUCTS += ["np.dot(a.T, c), np.append(v, 0)"]  # which warn from then on
    CALCULUS += ["np.poly([s, t])"]  # which then gives an array of objects

NUMPY_DTYPES = [*REDUCTIONS, *UFUNC_METHODS, *SHAPES, *CREATION, *SELECTION, *CONSTANTS, *PRODUCTS, *CALCULUS]
NUMPY_DTYPES += [*WRITES, *METHODS]
CALLS = [*NUMPY_DTYPES, *OBJECT_ARRAYS]
