import numpy as np
from scipy import integrate

GRID = np.array([0.0, 0.7, 1.5, 2.1, 3.2])
HEIGHTS = [0.2, 0.9, 1.3, 2.4, 1.8]
BOTH = [*HEIGHTS, *GRID]

WORKS = {
    "trapezoid": (lambda p: integrate.trapezoid(p[:5] ** 2, p[5:]), BOTH),
    "trapezoid: by the step": (lambda p: integrate.trapezoid(np.outer(p, GRID), dx=p[0], axis=0), HEIGHTS),
    "simpson": (lambda p: integrate.simpson(p[:5], x=p[5:]), BOTH),
    "simpson: an even count": (lambda p: integrate.simpson(p[:4], x=p[5:9]), BOTH),
    "simpson: by the step": (lambda p: integrate.simpson(np.outer(p, GRID[1:]), dx=p[1]), HEIGHTS),
    "cumulative_trapezoid": (lambda p: integrate.cumulative_trapezoid(p[:5], p[5:], initial=0), BOTH),
    "cumulative_simpson": (lambda p: integrate.cumulative_simpson(p[:5], x=p[5:], initial=p[0]), BOTH),
    "romb": (lambda p: integrate.romb(np.exp(p), dx=p[0]), HEIGHTS),
    "fixed_quad": (lambda p: integrate.fixed_quad(lambda t: np.exp(-p[0] * t * t), 0, p[1])[0], [0.7, 1.4]),
}
REFUSED = {
    "tanhsinh": (lambda p: integrate.tanhsinh(lambda t: np.exp(-p[0] * t), 0, 1).integral, [0.7]),
}
