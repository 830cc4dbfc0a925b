"""Programs from the physical sciences and engineering, each a function of three parameters near 1."""

import cmath
import math

import numpy as np
from numpy import zeros
from scipy import linalg, special


def chemical_kinetics(k):
    def rates(c):
        dc = zeros(3)
        dc[0] = -k[0] * c[0] + k[2] * c[1] * c[2]
        dc[2] = k[1] * c[1] ** 2
        dc[1] = -dc[0] - dc[2]
        return dc

    c = np.array([1.0, 0.0, 0.0])
    for _ in range(6):
        c += 0.1 * rates(c + 0.05 * rates(c))
    return c


def heat_stencil(p):
    diffusivity, wall, source = p
    T = 3.0 * np.ones((5, 5))
    T[0, :] = wall
    for _ in range(4):
        inner = T[1:-1, 1:-1]
        inner += 0.1 * diffusivity * (T[2:, 1:-1] + T[:-2, 1:-1] + T[1:-1, 2:] + T[1:-1, :-2] - 4 * inner)
        T[2, 2] += source**2
    return T.mean(axis=1)


def peng_robinson(p):
    T, P, omega = 400 * p[0], 2e6 * p[1], 0.15 * p[2]
    Tr, Pr = T / 369.8, P / 4.25e6
    alpha = (1 + (0.37464 + 1.54226 * omega - 0.26992 * omega**2) * (1 - math.sqrt(Tr))) ** 2
    A, B = 0.45724 * alpha * Pr / Tr**2, 0.0778 * Pr / Tr
    cubic = [1, B - 1, A - 3 * B**2 - 2 * B, B**3 + B**2 - A * B]
    Z = 1.0
    for _ in range(7):
        Z -= np.polyval(cubic, Z) / (3 * Z**2 + 2 * cubic[1] * Z + cubic[2])
    return Z - 1 - math.log(Z - B) - A / (8**0.5 * B) * math.log((Z + 2.414 * B) / (Z - 0.414 * B))


def kepler_orbit(p):
    a, e, M = p[0], 0.3 * p[1], p[2]
    E = M
    while abs(E - e * math.sin(E) - M) > 1e-14:
        E -= (E - e * math.sin(E) - M) / (1 - e * math.cos(E))
    return [a * (math.cos(E) - e), a * math.sqrt(1 - e * e) * math.sin(E)]


def neo_hookean(p):
    F = np.eye(3)
    F[0, 0], F[0, 1], F[2, 1] = p
    J = np.linalg.det(F)
    return 0.5 * (np.trace(F.T @ F) - 3) - np.log(J) + 2 * np.log(J) ** 2


def truss(areas):
    nodes = np.array([[0.0, 0.0], [1.0, 0.0], [2.0, 0.0], [0.8, 1.0]])
    K = np.zeros((8, 8))
    for i, area in enumerate(areas):
        d = nodes[3] - nodes[i]
        length = np.linalg.norm(d)
        b = np.hstack([-d, d]) / length
        dofs = [2 * i, 2 * i + 1, 6, 7]
        K[np.ix_(dofs, dofs)] += area / length * np.outer(b, b)
    return linalg.solve(K[6:, 6:], [1.0, -2.0])


def rlc_circuit(p):
    R, L, C = p
    Y = np.zeros((2, 2), dtype=complex)
    series = 1 / complex(R, 2 * L)
    Y += series * np.array([[1, -1], [-1, 1]])
    Y[0, 0] += 1
    Y[1, 1] += 2j * C
    v = np.linalg.solve(Y, [1, 0])
    return 20 * math.log10(abs(v[1])), cmath.phase(v[1])


def lennard_jones(p):
    r = np.array([[0, 0, 0], [1.2 * p[0], 0, 0], [0.5, 1.1 * p[1], 0], [0.5, 0.4, 1.1 * p[2]]])
    i, j = np.triu_indices(4, 1)
    d2 = np.sum((r[i] - r[j]) ** 2, axis=-1)
    return 4 * np.sum(d2**-6 - d2**-3)


def quantum_well(p):
    x = np.linspace(-2, 2, 7)
    H = np.diag(2 / p[0] + p[1] * x**2 + p[2] * x) - (np.eye(7, k=1) + np.eye(7, k=-1)) / p[0]
    return np.linalg.eigvalsh(H)[:2]


def thin_film(p):
    M = np.identity(2, dtype=complex)
    for n, d in [(1.4 * p[0], p[1]), (2.1, p[2])]:
        M = M @ np.array([[np.cos(n * d), 1j * np.sin(n * d) / n], [1j * n * np.sin(n * d), np.cos(n * d)]])
    B, C = M @ [1, 1.5]
    return abs((B - C) / (B + C)) ** 2


class Link:
    def __init__(self, length, angle):
        c, s = math.cos(angle), math.sin(angle)
        self.pose = np.eye(3)
        self.pose[:2] = [[c, -s, length * c], [s, c, length * s]]


def robot_arm(angles):
    return np.linalg.multi_dot([Link(0.5, angle).pose for angle in angles])[:2, 2]


def step_response(p):
    A = np.array([[0, 1], [-p[0], -p[1]]], dtype=float)
    return linalg.solve(A, linalg.expm(3 * A) - np.eye(2)) @ np.array([0, p[2]])


def pipe_friction(p):
    Re, roughness, f = 1e5 * p[0] * p[1], 1e-3 * p[2] / p[1], 0.02
    for _ in range(8):
        f = (-2 * np.log10(roughness / 3.7 + 2.51 / (Re * np.sqrt(f)))) ** -2
    return 100 * f if Re > 2300 else 6400 / Re


def luminosity_distance(p):
    z = np.linspace(0, p[2], 20)
    return (1 + p[2]) / p[0] * np.trapezoid((0.3 * p[1] * (1 + z) ** 3 + 1 - 0.3 * p[1]) ** -0.5, z)


def well_drawdown(p):
    t = np.array([0.5, 1.0, 4.0])
    return p[0] / (4 * np.pi * p[1]) * special.exp1(p[2] / (4 * p[1] * t))


def spectral_diffusion(p):
    x = np.arange(8) * np.pi / 4
    u = np.fft.rfft(np.exp(p[0] * np.sin(x - p[1])))
    return np.fft.irfft(u * np.exp(-0.1 * p[2] * np.arange(5) ** 2))[:3]


def great_circle(p):
    lat, lon, other = map(math.radians, 40 * p + [0, 5, -20])
    h = math.sin((lat - other) / 2) ** 2 + math.cos(lat) * math.cos(other) * math.sin(lon / 2) ** 2
    return 2 * math.asin(math.sqrt(h))


PLAIN = [lennard_jones, quantum_well, thin_film, pipe_friction, luminosity_distance, well_drawdown]
PLAIN += [spectral_diffusion]
ADAPTED = [chemical_kinetics, heat_stencil, peng_robinson, kepler_orbit, neo_hookean, truss, rlc_circuit]
ADAPTED += [robot_arm, step_response, great_circle]
