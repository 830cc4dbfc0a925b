"""The problems on arrays of GradBench (github.com/gradbench/gradbench), in plain NumPy with seeded inputs.

Each entry of ARRAYS builds a Case. Data are arguments, so that no compiler can fold them. The NumPy side is
not to be edited to suit duals.
"""

import itertools
import math
from functools import partial

import numpy as np

import duals
from tests.benchmarks.cases import beside_jax, x64


def logsumexp(v):
    top = np.max(v, axis=-1, keepdims=True)
    return top[..., 0] + np.log(np.sum(np.exp(v - top), axis=-1))


def gmm(d, k, n=1000, m=0, gamma=1.0, by_loop=False):
    """The gradient of the log posterior of a Gaussian mixture with full covariances."""
    rng = np.random.default_rng(0)
    args = (
        rng.normal(size=k),
        rng.uniform(size=(k, d)),
        rng.normal(size=(k, d)),
        rng.normal(size=(k, d * (d - 1) // 2)),
        rng.normal(size=(n, d)),
    )
    cols, rows = np.triu_indices(d, 1)
    diagonal, dof = np.arange(d), d + m + 1
    log_gamma = d * (d - 1) / 4 * math.log(math.pi) + sum(math.lgamma((dof - j) / 2) for j in range(d))
    constant = k * (dof * d * math.log(gamma / 2**0.5) - log_gamma) - n * d / 2 * math.log(2 * math.pi)

    def f(alpha, mu, q, lower, x):
        Q = np.zeros_like(q, shape=(k, d, d))
        Q[:, rows, cols] = lower
        Q[:, diagonal, diagonal] = np.exp(q)
        if by_loop:
            squares = np.stack([np.sum(((x - mu[j]) @ Q[j].T) ** 2, axis=1) for j in range(k)], axis=1)
        else:
            squares = np.sum(np.einsum("kij,nkj->nki", Q, x[:, None] - mu) ** 2, axis=2)
        beta = alpha + np.sum(q, axis=1) - 0.5 * squares
        prior = m * np.sum(q) - gamma**2 / 2 * np.sum(Q**2)
        return constant + np.sum(logsumexp(beta)) - n * logsumexp(alpha) + prior

    def for_jax():
        jax, jnp = x64()

        def g(alpha, mu, q, lower, x):
            def component(mu, q, lower):
                Q = jnp.diag(jnp.exp(q)).at[rows, cols].set(lower)
                return jnp.sum(q) - 0.5 * jnp.sum(((x - mu) @ Q.T) ** 2, axis=1)

            beta = alpha[:, None] + jax.vmap(component)(mu, q, lower)
            prior = m * jnp.sum(q) - gamma**2 / 2 * (jnp.sum(jnp.exp(q) ** 2) + jnp.sum(lower**2))
            return constant + jnp.sum(jax.nn.logsumexp(beta, axis=0)) - n * jax.nn.logsumexp(alpha) + prior

        return jax.grad(g, (0, 1, 2, 3))

    return beside_jax(args, lambda: duals.grad(f, argnums=(0, 1, 2, 3)), for_jax)


def ba(n, m, p):
    """Bundle adjustment: the nonzero blocks of the Jacobian, by camera, point and weight."""
    rng = np.random.default_rng(1)
    camera = np.array([-0.8, -1.1, -0.8, 35, 40, 54, 420, 6, -8, 0.09, 0.003])
    args = (
        camera * rng.uniform(0.9, 1.1, (n, 11)),
        rng.uniform(0, 8, (m, 3)),
        rng.uniform(0.2, 1, p),
        rng.uniform(200, 800, (p, 2)),
        np.arange(p) % n,
        np.arange(p) % m,
    )

    def reprojection(cam, X, w, feature, np=np):
        rotation, centre, focal = cam[..., :3], cam[..., 3:6], cam[..., 6:7]
        angle = np.sqrt(np.sum(rotation**2, axis=-1, keepdims=True))
        axis, v = rotation / angle, X - centre
        along = np.sum(axis * v, axis=-1, keepdims=True)
        v = v * np.cos(angle) + np.cross(axis, v) * np.sin(angle) + axis * along * (1 - np.cos(angle))
        u = v[..., :2] / v[..., 2:]
        r2 = np.sum(u**2, axis=-1, keepdims=True)
        u = u * (1 + cam[..., 9:10] * r2 + cam[..., 10:11] * r2**2)
        return w[..., None] * (focal * u + cam[..., 7:9] - feature)

    def weight_error(w):
        return 1 - w**2

    def derive():
        blocks = duals.jacobian(reprojection, argnums=(0, 1, 2), batch_ndim=1)
        slope = duals.derivative(weight_error)
        return lambda cams, X, w, features, ci, xi: (*blocks(cams[ci], X[xi], w, features), slope(w))

    def for_jax():
        jax, jnp = x64()
        blocks = jax.vmap(jax.jacrev(partial(reprojection, np=jnp), (0, 1, 2)))
        slope = jax.vmap(jax.grad(weight_error))
        return lambda cams, X, w, features, ci, xi: (*blocks(cams[ci], X[xi], w, features), slope(w))

    return beside_jax(args, derive, for_jax)


def llsq(n, m=128):
    """The gradient of the squared error of a polynomial fitted to sign(t)."""

    def f(x, t):
        return 0.5 * np.sum((np.sign(t) - np.polyval(x[::-1], t)) ** 2)

    def for_jax():
        jax, jnp = x64()
        return jax.grad(lambda x, t: 0.5 * jnp.sum((jnp.sign(t) - jnp.polyval(x[::-1], t)) ** 2))

    return beside_jax(
        (np.random.default_rng(4).random(m), np.linspace(-1, 1, n)), lambda: duals.grad(f), for_jax
    )


def lse(n):
    """The gradient of the logarithm of a sum of exponentials."""

    def f(x):
        top = np.max(x)
        return top + np.log(np.sum(np.exp(x - top)))

    def for_jax():
        jax, jnp = x64()

        def g(x):
            top = jax.lax.stop_gradient(jnp.max(x))
            return top + jnp.log(jnp.sum(jnp.exp(x - top)))

        return jax.grad(g)

    return beside_jax((np.random.default_rng(5).uniform(-100, 100, n),), lambda: duals.grad(f), for_jax)


def kmeans(k, n, d):
    """Newton's direction: the gradient over the Hessian's diagonal, which is its product with ones."""
    points = np.random.default_rng(6).random((n, d))

    def f(centres, points):
        return np.sum(np.min(np.sum((points[:, None] - centres) ** 2, axis=2), axis=1))

    def derive():
        def direction(centres, points):
            slope, curvature = duals.jvp(lambda c: duals.grad(f)(c, points), centres, np.ones((k, d)))
            return slope / curvature

        return direction

    def for_jax():
        jax, jnp = x64()

        def g(c, p):
            return jnp.sum(
                jnp.min(jnp.sum(p**2, axis=1)[:, None] - 2 * p @ c.T + jnp.sum(c**2, axis=1), axis=1)
            )

        return lambda c, p: jnp.divide(*jax.jvp(lambda c: jax.grad(g)(c, p), (c,), (jnp.ones_like(c),)))

    return beside_jax((points[-k:].copy(), points), derive, for_jax)


def det(size):
    """The gradient of a determinant by recursive expansion in minors."""

    def f(A):
        def minor(row, cols):
            if len(cols) == 1:
                return A[row, cols[0]]
            total = 0.0
            for j, col in enumerate(cols):
                term = A[row, col] * minor(row + 1, cols[:j] + cols[j + 1 :])
                total = total - term if j % 2 else total + term
            return total

        return minor(0, tuple(range(size)))

    def for_jax():  # the same tree, a level at a time, with no minor shared
        jax, jnp = x64()
        levels = [np.arange(size)[None]]
        for width in range(size, 1, -1):
            keep = np.array(list(itertools.combinations(range(width), width - 1))[::-1])
            levels.append(levels[-1][:, keep].reshape(-1, width - 1))

        def g(A):
            value = jnp.ones(len(levels[-1]))
            for row, cols in reversed(list(enumerate(levels))):
                value = (A[row][cols] * value.reshape(cols.shape)) @ (-1.0) ** np.arange(cols.shape[1])
            return value[0]

        return jax.grad(g)

    return beside_jax((np.random.default_rng(7).random((size, size)),), lambda: duals.grad(f), for_jax)


PARENTS = [-1] + [0 if joint == 0 else 4 * finger + joint for finger in range(5) for joint in range(4)] + [0]


def ht(count, vertices=544):
    """Hand tracking, the simple kind: the Jacobian of skinned vertices by 26 pose parameters."""
    rng, bones = np.random.default_rng(8), len(PARENTS)
    rest, unbind = np.eye(4) + np.vstack([0.1 * rng.normal(size=(3, 4)), np.zeros(4)]) * rng.normal(
        size=(2, bones, 1, 1)
    )
    weights = rng.random((vertices, bones)) ** 8
    args = (
        rng.normal(scale=0.3, size=26),
        rest,
        unbind,
        np.c_[rng.normal(size=(vertices, 3)), np.ones(vertices)],
        weights / weights.sum(axis=1, keepdims=True),
        rng.integers(0, vertices, count),
        rng.normal(size=(count, 3)),
    )
    bend, spread = np.full((2, bones), 26)  # which entry of theta turns each bone; 26 is an appended zero
    for finger in range(5):
        bend[2 + 4 * finger : 5 + 4 * finger] = 6 + 4 * finger + np.array([0, 2, 3])
        spread[2 + 4 * finger] = 7 + 4 * finger

    def f(theta, rest, unbind, base, weights, matches, points, np=np):
        def matrix(rows):
            return np.stack([np.stack(row, axis=-1) for row in rows], axis=-2)

        angles = np.concatenate([theta, np.zeros(1)])
        cx, sx, cz, sz = (
            np.cos(angles[bend]),
            np.sin(angles[bend]),
            np.cos(angles[spread]),
            np.sin(angles[spread]),
        )
        o, i = np.zeros(bones), np.ones(bones)
        relative = rest @ matrix(
            [[cz, -sz * cx, sz * sx, o], [sz, cz * cx, -cz * sx, o], [o, sx, cx, o], [o, o, o, i]]
        )
        absolute = []
        for bone, parent in enumerate(PARENTS):
            absolute.append(relative[bone] if parent < 0 else absolute[parent] @ relative[bone])
        blended = np.tensordot(weights, (np.stack(absolute) @ unbind)[:, :3], axes=1)
        v = np.einsum("vij,vj->vi", blended, base)
        angle = np.linalg.norm(theta[:3])
        axis = theta[:3] / angle
        v = (
            v * np.cos(angle)
            + np.cross(axis, v) * np.sin(angle)
            + np.outer(v @ axis, axis) * (1 - np.cos(angle))
        )
        return points - (v + theta[3:6])[matches]

    return beside_jax(args, lambda: duals.jacobian(f), lambda: x64()[0].jacfwd(partial(f, np=x64()[1])))


ARRAYS = {
    "gmm_small": partial(gmm, 2, 5),
    "gmm_large": partial(gmm, 32, 50),
    "gmm_large_by_loop": partial(gmm, 32, 50, by_loop=True),
    "ba_small": partial(ba, 49, 7776, 31843),
    "ba_large": partial(ba, 257, 65132, 225911),
    "llsq_small": partial(llsq, 128),
    "llsq_large": partial(llsq, 16392),
    "lse_small": partial(lse, 2500),
    "lse_large": partial(lse, 1280000),
    "kmeans_small": partial(kmeans, 10, 1000, 8),
    "kmeans_large": partial(kmeans, 100, 10000, 16),
    "det": partial(det, 5),
    "ht_small": partial(ht, 100),
    "ht_large": partial(ht, 12800),
}
