"""Every elementwise rule against mpmath, from 1e-300 to 1e300 and beside the ends of its domain.

``python -m tests.rules.sweep`` rewrites the tables in docs/accuracy.md. With names, it prints their rows.
"""

import copy
import functools
import importlib
import itertools
import math
import pathlib
import platform
import sys

import mpmath as mp
import numpy as np
import scipy
from scipy import special

import duals
from duals._array.handle import unwrap, wrap
from duals._core.notes import unwitnessed
from duals._core.tags import TABLE
from tests.rules.elementwise_references import REFERENCES, SPECIAL
from tests.rules.special_references import CASES
from tests.witness import MODES

importlib.import_module("duals._scipy.special.ufuncs")

TARGET = 1e-13
LOOSE_TARGET = 1e-10  # for `CASES`
WELL_CONDITIONED = 100
SMALLEST, LARGEST = 1e-300, 1e300

_TINY = [1e-300, 1e-200, 1e-150, 1e-90, 1e-30, 1e-15, 1e-8, 1e-4, 0.01]
_MIDDLE = [
    0.1,
    0.3,
    0.5,
    0.8,
    0.95,
    1.1,
    1.5,
    1.9,
    2.3,
    3,
    4.5,
    6,
    7,
    10,
    15,
    19,
    23,
    26,
    36,
    50,
    100,
    300,
    650,
]
_HUGE = [1e4, 1e8, 1e15, 1e30, 1e90, 1e150, 1e200, 1e300]
_SPARSE = [1e-300, 1e-160, 1e-90, 1e-9, 0.3, 0.9, 2.5, 30, 400, 1e9, 1e90, 1e160, 1e300]


def _signed(sizes):
    return [*sizes, *(-size for size in sizes)]


def _up_to(limit):
    return [size for size in _TINY + _MIDDLE + _HUGE if size <= limit]


_ORDERS, _SHAPES = [0, 1, 2, 0.5, 2.3, -1.5], [0.3, 1, 2, 7.5, 60]
_WIDE = [1e-100, 1e-8, 0.3, 2.5, 30, 1e8, 1e100]
_DIVISION = [_signed([1e-300, 1e-9, 0.3, 7, 1e4]), [1e-5, 0.7, 30, 1e300]]
# The candidates for each operand, where the default does not serve: a parameter takes the values that
# people use, an oscillating function stops where rounding x leaves no digit, and some have a left half.
GRIDS = {
    **dict.fromkeys(["jv", "yv"], (_ORDERS, _up_to(1e8))),
    "iv": (_ORDERS, _up_to(700)),
    "ive": (_ORDERS, _up_to(1e300)),
    "kv": ([0.5, 2.3, -1.5], _up_to(700)),  # k0 and k1 stand for the whole orders, where mpmath is slow
    "kve": ([0.5, 2.3, -1.5], _up_to(1e300)),
    **dict.fromkeys(["j0", "j1", "sinc", "sine_integral"], (_signed(_up_to(1e15)),)),
    **dict.fromkeys(["y0", "y1", "cosine_integral"], (_up_to(1e15),)),
    **dict.fromkeys(
        [name for name in SPECIAL if name.startswith(("airy", "fresnel"))], (_signed(_up_to(1e4)),)
    ),
    **dict.fromkeys(["gamma", "gammaln", "psi"], (_up_to(1e300) + [-x for x in _up_to(100)],)),
    **dict.fromkeys(["gammainc", "gammaincc", "chdtr", "chdtrc"], (_SHAPES, _up_to(1e4))),
    **dict.fromkeys(["beta", "betaln", "poch"], (_WIDE, _WIDE)),
    **dict.fromkeys(["boxcox", "boxcox1p"], (_SPARSE, _signed([1e-300, 1e-9, 0.3, 2.5]))),
    **dict.fromkeys(["remainder", "fmod"], _DIVISION),
    "rgamma": (_signed(_up_to(100)),),
    "tan": (_signed(_up_to(1e300)),),
    "divide": (_signed(_SPARSE), _signed(_SPARSE)),
    "reciprocal": (_signed(_up_to(1e300)),),
    "fixed_power": (_up_to(1e300), [-7.5, -1, -0.1, 1e-9, 0.1, 1 / 3, 1, 1.7, 3, 40]),
    "ldexp": (_signed(_SPARSE), [-900, -3, 0, 900]),
    "clip": (_signed(_SPARSE), [-1e200, -2, 1e-200], [-1, 1e100]),
    "zeta": ([2, 3.5], _up_to(1e90)),
    "zeta_drop": ([2], [1e-8, 0.3, 30, 1e8], [1e-30, 0.1, 10, 1e9]),
    "betainc": ([0.3, 1, 7.5, 60], [0.5, 2, 90], [*_up_to(0.95), 1 - 1e-8]),
    "stdtr": ([1, 4.5, 60.5], _signed(_up_to(1e4))),
    "hyp0f1": ([0.5, 3], _signed(_up_to(300))),
    "hyp1f1": ([0.5, 3], [1.5], _signed(_up_to(300))),
    "hyp2f1": ([0.5, 2], [1.25], [1.5], [*_signed(_up_to(0.95)), 1 - 1e-8]),
}

# Operation: (which points, the same in words and why).
EXCEPTIONS = {
    "power": (
        lambda a, b: a < 1e-150 and abs(b) < 1e-8,
        "A base below 1e-150 with an exponent below 1e-8: `a**(b - 2)` overflows before it is scaled",
    ),
    "poch": (lambda x, m: max(x, m) < 1e-50, "Both below 1e-50: SciPy's own value has 14 digits"),
    **dict.fromkeys(
        ["ive", "kve", "k1e"],
        (lambda *point: 5 < point[-1] < 30, "`x` from 5 to 30: neighbouring orders cancel in three digits"),
    ),
    "direction_cosine": (
        lambda a, b: max(abs(a), abs(b)) < 1e-150,
        "Both below 1e-150: a step of the third derivative of `hypot` overflows",
    ),
}


class Case:
    """One of `CASES`, with what this file needs of an operation. It calls the ufunc as a user would."""

    def __init__(self, name):
        self.name, (reference, *axes) = name, CASES[name]
        known = functools.cache(lambda bits, *operands: reference(*operands))
        self.reference = lambda *operands: known(mp.mp.prec, *operands)
        stem, _, result = name.rstrip("]").partition("[")
        self.ufunc, self.result = getattr(special._ufuncs, stem, None), int(result) if result else None
        self.differentiable = [isinstance(axis, list) for axis in axes]
        self.domains = [(-1, 1)] * len(axes)  # so that no step crosses one of these
        self.grid = np.array(list(itertools.product(*axes)), float).T

    def __call__(self, *operands):
        kinds = next((types for types in self.ufunc.types if "l" in types), self.ufunc.types[0])
        y = self.ufunc(
            *(x.astype("l") if kind == "l" else wrap(x) for x, kind in zip(operands, kinds, strict=False))
        )
        return unwrap(y if self.result is None else y[self.result])


def swept(name):
    """An operation of the table. Its parameters are constants here, if `CASES` has them."""
    operation = copy.copy(TABLE[name])
    operation.reference = REFERENCES[name]
    if name in CASES or name == "zeta":
        operation.differentiable = (*[False] * (len(operation.partials) - 1), True)
    return operation


def points(operation):
    """The rows are the operands. Each is nudged by its own factor, which keeps them off every tie."""
    axes = []
    for at, (low, high) in enumerate(operation.domains):
        if operation.name in GRIDS:
            axis = GRIDS[operation.name][at]
        else:
            sizes = _up_to(LARGEST) if len(operation.domains) == 1 else _SPARSE
            ends = [end + gap for end in (low, high) if end for gap in _signed([3e-16, 1e-12, 1e-8, 1e-4])]
            axis = [x for x in _signed(sizes) if low < x < high]
        if operation.differentiable[at]:
            axis = [x * (0.9871 - 0.0213 * at) if abs(abs(x) - 1) > 1e-3 else x for x in axis]
        axes.append(axis if operation.name in GRIDS else axis + [x for x in ends if low < x < high])
    grid = np.array(list(itertools.product(*axes)), float).T
    with np.errstate(all="ignore"):
        return grid[:, np.isfinite(operation.evaluate(*grid))]


def exact(operation, point, wrt):
    """A derivative by central differences, with as many digits as it takes. Zero if it underflows."""
    function = getattr(operation, "reference", None) or REFERENCES[operation.name]
    steps = []
    for at in wrt:
        gaps = [abs(point[at] - end) for end in (0, *operation.domains[at])]
        steps.append(mp.ldexp(1, mp.mag(min(1, *filter(None, gaps))) - 48))
    bits = 128 + sum(mp.mag(point[at]) - mp.mag(step) for at, step in zip(wrt, steps, strict=True))
    # With fewer bits than this, a reference may lose a small operand beside a large one.
    enough = bits + max(mp.mag(max(1, *map(abs, point))) - mp.mag(x) for x in (1, *point) if x)
    before = None
    while bits < 20_000:
        with mp.workprec(bits):
            terms = []
            for signs in itertools.product((1, -1), repeat=len(wrt)):
                moved = list(map(mp.mpf, point))
                for at, sign, step in zip(wrt, signs, steps, strict=True):
                    moved[at] += sign * step
                terms.append(math.prod(signs) * function(*moved) / mp.fprod(2 * step for step in steps))
            size = max(map(abs, terms)) or 1 / mp.fprod(steps)  # a zero may be what is left of 1 - 1
            now, noise = mp.fsum(terms), mp.ldexp(size, 16 - bits)
        if abs(now) + noise < 1e-320 and bits >= enough:
            return mp.mpf(0)
        # A reference may cancel within itself, so two precisions must agree.
        if before and abs(now - before) < 1e-20 * abs(now):
            return now
        before = now if abs(now) > 1e20 * noise else None
        bits += 64 if before else bits
    raise ArithmeticError(f"No reference for {operation.name} at {point}")


def condition(operation, point, wrt, value):
    """Σ |x ∂g/∂x| / |g| for the derivative g: how much it magnifies a relative change of its operands."""
    total = 0
    for at in np.flatnonzero(operation.differentiable):
        with mp.workprec(200):
            moved = list(map(mp.mpf, point))
            moved[at] *= 1 - mp.ldexp(1, -56)
            total += abs(exact(operation, moved, wrt) / value - 1) * 2**56
    return float(total)


def computed(operation, grid, wrt):
    """The derivative at every point, once for each nesting of the modes."""

    def function(x):
        rows = zip(x, grid, operation.differentiable, strict=True)
        return wrap(operation(*(unwrap(row) if able else fixed for row, fixed, able in rows)))

    def slope(f, at, mode, x):
        if mode == "reverse":
            return duals.vjp(f, x)[1](np.ones(grid.shape[1]))[at]
        return duals.jvp(f, x, np.outer(np.arange(len(grid)) == at, np.ones(grid.shape[1])))[1]

    results = []
    for modes in itertools.product(MODES, repeat=len(wrt)):
        f = function
        for at, mode in zip(wrt, modes, strict=True):
            f = functools.partial(slope, f, at, mode)
        with np.errstate(all="ignore"), unwitnessed():  # the table is of the rules alone
            results.append(f(grid))
    return np.array(results)


def worst(operation, order, grid):
    """The largest error among the derivatives of this order, and its point."""
    found = []
    for wrt in itertools.combinations_with_replacement(np.flatnonzero(operation.differentiable), order):
        got = np.concatenate([computed(operation, grid, turn) for turn in set(itertools.permutations(wrt))])
        for point, results in zip(grid.T.tolist(), got.T, strict=True):
            value = exact(operation, point, wrt)
            if abs(value) < SMALLEST:
                found.append((0.0 if np.all(abs(results) < 2 * SMALLEST) else math.inf, point, wrt, 0))
            elif abs(value) <= LARGEST:
                with mp.workprec(100):
                    errors = [float(abs(x / value - 1)) if np.isfinite(x) else math.inf for x in results]
                found.append((max(errors), point, wrt, value))
    error, place = 0.0, None
    for relative, point, wrt, value in sorted(found, reverse=True):
        if relative <= error:
            break
        is_judged = value and not (isinstance(operation, Case) and relative < TARGET)  # it is slow
        scale = max(1, condition(operation, point, wrt, value) / WELL_CONDITIONED) if is_judged else 1
        if relative / scale > error:
            error, place = relative / scale, point
    return error, place


def split(name):
    """The ordinary points of an operation, and those that its exception covers."""
    grid = points(swept(name))
    excepted = np.array([name in EXCEPTIONS and EXCEPTIONS[name][0](*point) for point in grid.T], bool)
    return grid[:, ~excepted], grid[:, excepted]


def _figure(error):
    return "no digit" if error >= 0.5 else f"{error:.0e}" if error else "0"


def row(name):
    grid, excepted = split(name)
    results = [worst(swept(name), order, grid) for order in (1, 2)]
    notes = [f"**Misses the target at {place}.**" for error, place in results if error > TARGET]
    if excepted.size:
        first, second = (_figure(worst(swept(name), order, excepted)[0]) for order in (1, 2))
        notes.append(f"{EXCEPTIONS[name][1]}. At {excepted.shape[1]} such points: {first}, {second}.")
    errors = " | ".join(_figure(error) for error, _ in results)
    return f"| `{name}` | {grid.shape[1]} | {errors} | {' '.join(notes)} |"


def case_row(name):
    case = Case(name)
    if case.ufunc is None:
        return f"| `{name}` | 0 | | | Not in this version of SciPy. |"
    results = [worst(case, order, case.grid) for order in (1, 2)]
    notes = [f"**Misses the target at {place}.**" for error, place in results if error > LOOSE_TARGET]
    errors = " | ".join(_figure(error) for error, _ in results)
    return f"| `{name}` | {case.grid.shape[1]} | {errors} | {' '.join(notes)} |"


def report(page):
    versions = f"NumPy {np.__version__}, SciPy {scipy.__version__} and mpmath {mp.__version__}"
    lines = ["", "", f"Measured with {versions} on {platform.system()} {platform.machine()}."]
    for title, names, measure in (
        ("NumPy", set(REFERENCES) - set(SPECIAL), row),
        ("scipy.special", SPECIAL, row),
        ("scipy.special: parameters, inverses and formulas", CASES, case_row),
    ):
        lines += ["", f"### {title}", "", "| Operation | Points | First | Second | Exception |"]
        lines += ["|---" * 5 + "|", *map(measure, sorted(names))]
    heading = "## Worst errors"
    text = page.read_text("utf-8").partition(heading)[0] + heading + "\n".join(lines) + "\n"
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        for names, measure in ((REFERENCES, row), (CASES, case_row)):
            if name in names:
                print(measure(name), flush=True)
    if not sys.argv[1:]:
        report(pathlib.Path(__file__).parents[2] / "docs" / "accuracy.md")
