"""Models that call SciPy's solvers. Each entry of SOLVERS builds a Case.

The SciPy side is not to be edited to suit duals.
"""

import itertools

import numpy as np
from scipy import integrate, ndimage, sparse
from scipy.sparse.linalg import spsolve

import duals
from tests.benchmarks.cases import Case, casadi_call, jax_jit, x64


def _trajectory(rates, start, parameters, *, times, scales, stiff, rtol, atol):
    """The gradient of Σ (scales · y(t))² over `times`. `rates` takes `exp` from the library that calls it."""
    start, scales = np.array(start, float), np.array(scales, float)
    options = {"method": "BDF" if stiff else "RK45", "t_eval": times, "rtol": rtol, "atol": atol}

    def size(p):
        states = integrate.solve_ivp(rates, (0, times[-1]), start, args=(p,), **options).y
        return np.sum((states.T * scales) ** 2)

    def with_diffrax():
        jax, jnp = x64()
        import diffrax

        def size(p):
            solution = diffrax.diffeqsolve(
                diffrax.ODETerm(lambda t, y, p: jnp.array(rates(t, y, p, jnp.exp))),
                diffrax.Kvaerno5() if stiff else diffrax.Tsit5(),
                t0=0,
                t1=times[-1],
                dt0=None,
                y0=jnp.asarray(start),
                args=p,
                saveat=diffrax.SaveAt(ts=times),
                stepsize_controller=diffrax.PIDController(rtol=rtol, atol=atol),
                adjoint=diffrax.ForwardMode(),  # the quicker mode, with so few parameters
            )
            return jnp.sum((solution.ys * scales) ** 2)

        return jax_jit(jax.jacfwd(size))

    def with_cvodes():
        import casadi

        count = parameters.size
        t, y, p = casadi.SX.sym("t"), casadi.SX.sym("y", start.size), casadi.SX.sym("p", count)
        equations = {"t": t, "x": y, "p": p, "ode": casadi.vertcat(*rates(t, y, p, casadi.exp))}
        flow = casadi.integrator("flow", "cvodes", equations, 0, times, {"reltol": rtol, "abstol": atol})
        point = casadi.MX.sym("point", count)
        total = casadi.sumsqr(casadi.diag(scales) @ flow(x0=start, p=point)["xf"])
        forward = casadi.jtimes(total, point, casadi.DM.eye(count))
        call = casadi_call([point], casadi.densify(forward))
        return lambda p: call(p).data

    peers = {"diffrax": with_diffrax, "casadi": with_cvodes}
    return Case((parameters,), lambda: duals.grad(size), peers, rtol=1000 * rtol)


def epidemic():
    """An SEIR model over 120 days, in which contacts wane."""

    def rates(t, y, p, exp=np.exp):
        infections = p[0] * exp(-p[3] * t) * y[0] * y[2]
        onsets, recoveries = p[1] * y[1], p[2] * y[2]
        return [-infections, infections - onsets, onsets - recoveries, recoveries]

    start, p, days = [0.999, 0, 0.001, 0], np.array([0.5, 0.2, 0.1, 0.004]), np.linspace(1, 120, 120)
    return _trajectory(rates, start, p, times=days, scales=[0, 0, 1, 0], stiff=False, rtol=1e-8, atol=1e-11)


def stiff_kinetics():
    """Robertson's three reactions over seven decades of time, by the logarithms of their constants."""

    def rates(t, y, logs, exp=np.exp):
        slow = exp(logs[0]) * y[0]
        fast = exp(logs[1]) * y[1] ** 2
        back = exp(logs[2]) * y[1] * y[2]
        return [back - slow, slow - fast - back, fast]

    logs, times = np.log([0.05, 2e7, 1.5e4]), np.geomspace(1e-3, 1e4, 30)
    return _trajectory(
        rates, [1, 0, 0], logs, times=times, scales=[1, 1e4, 1], stiff=True, rtol=1e-7, atol=1e-11
    )


def distances():
    """Comoving distances to 500 redshifts, each by `quad`. JAX has 21 fixed nodes and no error control."""
    redshifts = np.linspace(0.02, 2, 500)

    def inverse_hubble(z, cosmology):
        matter, w = cosmology[0], cosmology[1]
        return (matter * (1 + z) ** 3 + (1 - matter) * (1 + z) ** (3 * (1 + w))) ** -0.5

    def misfit(cosmology):
        comoving = [integrate.quad(inverse_hubble, 0, z, args=(cosmology,))[0] for z in redshifts]
        return np.sum((np.log(np.array(comoving)) - np.log(redshifts)) ** 2)

    def with_jax():
        jax, jnp = x64()
        abscissae, weights = np.polynomial.legendre.leggauss(21)
        grid = np.outer(redshifts, (1 + abscissae) / 2)

        def misfit(cosmology):
            comoving = inverse_hubble(grid, cosmology) @ weights * (redshifts / 2)
            return jnp.sum((jnp.log(comoving) - np.log(redshifts)) ** 2)

        return jax_jit(jax.grad(misfit))

    point = np.array([0.3, -0.9])
    return Case((point,), lambda: duals.grad(misfit), {"jax": with_jax}, rtol=1e-7, allowance=3)


def _square_stiffness(poisson=0.3):
    """Of a bilinear unit square in plane stress. Its corners are (0, 0), (0, 1), (1, 0) and (1, 1)."""
    hooke = np.array([[1, poisson, 0], [poisson, 1, 0], [0, 0, (1 - poisson) / 2]]) / (1 - poisson**2)
    total = np.zeros((8, 8))
    for x, y in itertools.product(0.5 + np.array([-1, 1]) / np.sqrt(12), repeat=2):
        by_x, by_y = np.kron([-1, 1], [1 - y, y]), np.kron([1 - x, x], [-1, 1])
        strain = np.kron(by_x, [[1, 0], [0, 0], [0, 1]]) + np.kron(by_y, [[0, 0], [0, 1], [1, 0]])
        total += strain.T @ hooke @ strain / 4
    return total


def topology(length=120, height=40):
    """Half an MBB beam: its compliance by the density of each element, filtered and penalised."""
    element = _square_stiffness()
    numbering = np.arange(2 * (length + 1) * (height + 1)).reshape(length + 1, height + 1, 2)
    cells = np.array([numbering[i : i + 2, j : j + 2].ravel() for i, j in np.ndindex(length, height)])
    rows, columns = (index.ravel() for index in np.broadcast_arrays(cells[:, :, None], cells[:, None]))
    held = np.zeros(numbering.shape, bool)
    held[0, :, 0] = held[-1, 0, 1] = True  # the plane of symmetry, and a roller
    moving, force = numbering[~held], np.zeros(numbering.size)
    force[numbering[0, -1, 1]] = -1
    offsets = np.arange(-2, 3)
    kernel = (2.4 - np.hypot(offsets[:, None], offsets)).clip(0)

    def blur(field):
        return ndimage.convolve(field, kernel, mode="constant")

    coverage = blur(np.ones((length, height)))

    def displace(filtered):
        entries = np.outer(1e-9 + filtered.ravel() ** 3, element).ravel()
        matrix = sparse.coo_matrix((entries, (rows, columns)), shape=(force.size, force.size)).tocsc()
        displacement = np.zeros(force.size)
        displacement[moving] = spsolve(matrix[moving][:, moving], force[moving])
        return displacement

    def compliance(design):
        return force @ displace(blur(design) / coverage)

    def by_hand(design):
        """The problem is self-adjoint, so one solve is enough."""
        filtered = blur(design) / coverage
        local = displace(filtered)[cells]
        energies = np.einsum("ei,ei->e", local @ element, local).reshape(design.shape)
        return blur(-3 * filtered**2 * energies / coverage)

    design = np.random.default_rng(0).uniform(0.3, 0.7, (length, height))
    peers = {"by hand": lambda: by_hand}
    return Case((design,), lambda: duals.grad(compliance), peers, rtol=1e-7, allowance=1.5)


def source_inversion(side=100):
    """A misfit by the strength q in each cell, where the model solves -Δu = q exp(u) in a Newton loop."""
    second = (side + 1) ** 2 * sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(side, side))
    diffusion, wanted = sparse.kronsum(second, second, format="csc"), 0.05

    def steady(strengths):
        u = np.zeros(side**2)
        while True:
            heating = strengths * np.exp(u)
            imbalance = diffusion @ u - heating
            if np.max(np.abs(imbalance)) <= 1e-9:
                return u
            u = u - spsolve(diffusion - sparse.diags(heating), imbalance)

    def misfit(strengths):
        return np.sum((steady(strengths) - wanted) ** 2)

    def by_hand(strengths):
        u = steady(strengths)
        tangent = diffusion - sparse.diags(strengths * np.exp(u))
        return spsolve(tangent.T, 2 * (u - wanted)) * np.exp(u)

    strengths = np.random.default_rng(0).uniform(1, 3, side**2)
    peers = {"by hand": lambda: by_hand}
    return Case((strengths,), lambda: duals.grad(misfit), peers, rtol=1e-7, allowance=1.5)


SOLVERS = {
    build.__name__: build for build in (epidemic, stiff_kinetics, distances, topology, source_inversion)
}
