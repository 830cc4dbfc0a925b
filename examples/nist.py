"""Fit NIST's 27 nonlinear regression reference sets with compiled Jacobians.

Usage: python examples/nist.py FOLDER

FOLDER holds the .dat files of NIST's Statistical Reference Datasets for nonlinear regression.
The exit status is 1 if any result misses its certified value.
"""

import argparse
import re
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

import duals

PARAMETER_TOLERANCE = 1e-6
DEVIATION_TOLERANCE = 1e-8


def saturation(b, x):
    return b[0] * (1 - np.exp(-b[1] * x))


def chwirut(b, x):
    return np.exp(-b[0] * x) / (b[1] + b[2] * x)


def enso(b, x):
    y = b[0]
    for period, cosine, sine in ((12, b[1], b[2]), b[3:6], b[6:9]):
        angle = 2 * np.pi * x / period
        y = y + cosine * np.cos(angle) + sine * np.sin(angle)
    return y


def gauss(b, x):
    peaks = (height * np.exp(-((x - centre) ** 2) / width**2) for height, centre, width in (b[2:5], b[5:8]))
    return b[0] * np.exp(-b[1] * x) + sum(peaks)


def cubic_ratio(b, x):
    return (b[0] + b[1] * x + b[2] * x**2 + b[3] * x**3) / (1 + b[4] * x + b[5] * x**2 + b[6] * x**3)


def lanczos(b, x):
    return b[0] * np.exp(-b[1] * x) + b[2] * np.exp(-b[3] * x) + b[4] * np.exp(-b[5] * x)


MODELS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": saturation,
    "Chwirut1": chwirut,
    "Chwirut2": chwirut,
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "Eckerle4": lambda b, x: b[0] / b[1] * np.exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "ENSO": enso,
    "Gauss1": gauss,
    "Gauss2": gauss,
    "Gauss3": gauss,
    "Hahn1": cubic_ratio,
    "Kirby2": lambda b, x: (b[0] + b[1] * x + b[2] * x**2) / (1 + b[3] * x + b[4] * x**2),
    "Lanczos1": lanczos,
    "Lanczos2": lanczos,
    "Lanczos3": lanczos,
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * np.exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * np.exp(-x * b[3]) + b[2] * np.exp(-x * b[4]),
    "Misra1a": saturation,
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, x: b[0] - b[1] * x[0] * np.exp(-b[2] * x[1]),  # a model of log y
    "Rat42": lambda b, x: b[0] / (1 + np.exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + np.exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - np.arctan(b[2] / (x - b[3])) / np.pi,
    "Thurber": cubic_ratio,
}


class Problem(NamedTuple):
    name: str
    x: np.ndarray
    y: np.ndarray
    starts: np.ndarray
    certified: np.ndarray
    deviations: np.ndarray
    residual_deviation: float

    def residual(self, b):
        return MODELS[self.name](b, self.x) - self.y


def load(folder, name):
    text = (Path(folder) / f"{name}.dat").read_text()
    table = np.loadtxt(re.findall(r"^ *b\d+ *=(.*)$", text, re.MULTILINE)).T
    y, *x = np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:]).T
    spread = float(re.search(r"Residual Standard Deviation: *(\S+)", text)[1])
    return Problem(name, np.squeeze(x), np.log(y) if name == "Nelson" else y, table[:2], *table[2:], spread)


def standard_deviations(problem):
    """With the certified scatter, since rounding the parameters to 11 digits would swamp that of Lanczos1."""

    def weighted(b):
        return problem.residual(b) / problem.residual_deviation

    return np.sqrt(np.diag(duals.fit_covariance(weighted, problem.certified, absolute_sigma=True)))


def errors(problem):
    """The worst relative error in the parameters from each start, and in the standard deviations."""
    jacobian = duals.jit(duals.jacobian(problem.residual))
    limits = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "max_nfev": 5000}
    # A fallback to the plain call warns, and so fails here. Wild trial steps may overflow.
    with warnings.catch_warnings(action="error"), np.errstate(all="ignore"):
        fits = [least_squares(problem.residual, start, jacobian, **limits).x for start in problem.starts]
        deviations = standard_deviations(problem)
    ratios = [fit / problem.certified for fit in fits] + [deviations / problem.deviations]
    return [np.max(np.abs(ratio - 1)) for ratio in ratios]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the folder of NIST's .dat files")
    folder = parser.parse_args().folder
    try:
        problems = [load(folder, name) for name in MODELS]
    except OSError as error:
        parser.error(str(error))
    print(f"Worst relative errors\n{'set':10}{'start 1':>10}{'start 2':>10}{'std dev':>10}")
    passed = 0
    for problem in problems:
        found = errors(problem)
        good = all(np.less_equal(found, [PARAMETER_TOLERANCE, PARAMETER_TOLERANCE, DEVIATION_TOLERANCE]))
        passed += good
        print(f"{problem.name:10}{''.join(f'{error:10.1e}' for error in found)}  {'ok' if good else 'MISS'}")
    print(f"{passed} of {len(problems)} match the certified values.")
    return int(passed < len(problems))


if __name__ == "__main__":
    sys.exit(main())
