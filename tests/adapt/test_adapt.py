import cmath
import copy
import functools
import importlib
import math
import pickle
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, linalg, special, stats

import duals
from tests.witness import MODES, differences

X = np.array([0.3, 0.7, 1.2])
TABLE = np.array([2.0, 3.0, 5.0])


def spd(x):
    return np.outer(x, x[::-1]) / 4 + np.diag(2 + x)


def filled(make):
    def f(x):
        out = make()
        view = out[1:]
        out[1] = x[0] * x[1]
        view[-1] += x[2] ** 2
        out *= x[0]
        return np.concatenate([out.ravel(), view.ravel()])

    return f


def written_by_numpy(x):
    a, b, c = np.zeros(3), np.ones((3, 3)), np.eye(3)
    np.add.at(a, [0, 0, 2], x * x)
    np.multiply(x[0], x, out=b[1])
    c.flat[::4] += x[1]
    assert isinstance(a, np.ndarray)
    return a + b @ c


def read_then_written(x):
    a = np.ones(3)
    y = a * x + x / a
    a[np.argmax(x)] = x[1]
    return y * a + TABLE[np.argsort(x)] * (type(a) is np.ndarray)


def written_by_rows(x):
    grid, _ = np.meshgrid(TABLE, TABLE)
    for row, entry in zip(grid, x, strict=True):
        row[1:] = entry**2
    np.fill_diagonal(grid, x**3)
    return grid


class Base:
    def __init__(self, k):
        self.row = np.zeros(2)
        self.row[0] = math.sin(k)

    def __call__(self, y):
        return self.row * math.exp(y)


class Child(Base):
    def __call__(self, y):
        return super().__call__(y) + float(y)


@np.errstate(all="ignore")
def decorated(x):
    return math.log(x[0], x[2])


def threaded(x):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(filled(lambda: np.ones(3)), [x, 2 * x]))[1]


IDIOMS = [
    *map(filled, [lambda: np.zeros(3), lambda: 300 * np.ones(3), lambda: np.zeros(6).reshape(3, 2)]),
    *map(filled, [lambda: np.linspace(0, 1, 3), lambda: np.arange(3) * 0.5, lambda: TABLE.copy()]),
    *map(filled, [lambda: -TABLE, lambda: np.eye(3).T, lambda: np.ones((3, 2), order="F")]),
    filled(lambda: copy.deepcopy(TABLE)),
    read_then_written,
    written_by_rows,
    written_by_numpy,
    decorated,
    threaded,
    lambda x: Child(x[0])(x[1]),
    lambda x: list(map(math.sin, x)),
    lambda x: functools.partial(math.atan2, x[0])(x[1]),
    lambda x: [math.gamma(x[0]), math.gamma(-x[1]), math.lgamma(x[2]), math.erf(x[0]), math.erfc(x[1])],
    lambda x: [math.fsum(v * v for v in x), math.hypot(*x), math.dist(x, TABLE), math.modf(x[2])[0]],
    lambda x: abs(cmath.exp(complex(x[0], x[1])) + cmath.sqrt(-x[2])),
    lambda x: np.asarray(x, dtype=float) * np.float64(x[0]) + np.full(3, x[1]) + np.asarray_chkfinite(x),
    lambda x: np.sin([x[0], 1.0]) * np.mean([x[1], 2.0]) + np.array([x[2], 1], float),
    lambda x: TABLE.dot(x * x) + np.r_[0.0, x] + np.vectorize(math.cos)(x).sum(),
    lambda x: [getattr(stats.norm, n)(x[0], x[1], x[2]) for n in ("cdf", "sf", "pdf", "logpdf", "ppf")],
    lambda x: stats.norm(x[0], scale=x[1]).logcdf(TABLE / 5) + stats.norm(1, 2).cdf(x),
    lambda x: linalg.solve(spd(x), x) + linalg.solve(spd(x), x, assume_a="pos"),
    lambda x: linalg.solve_triangular(spd(x), x, trans="T", lower=True),
    lambda x: linalg.cholesky(spd(x)) + linalg.inv(spd(x)) * linalg.det(spd(x)),
    lambda x: linalg.cho_solve(linalg.cho_factor(spd(x)), x),
    lambda x: linalg.expm(-spd(x)),
    lambda x: integrate.simpson(x * x, dx=x[0]) + integrate.trapezoid(x * x, x),
    lambda x: special.logsumexp([x[0], x[1]]) * special.softmax(x),
]


@pytest.mark.parametrize("f", IDIOMS)
def test_idioms_match_differences(f):
    adapted = duals.adapt(f)
    assert type(adapted(X)) is type(f(X))
    np.testing.assert_array_equal(adapted(X), f(X))
    for mode in MODES:
        value, slope = duals.value_and_jacobian(adapted, mode=mode)(X)
        np.testing.assert_allclose(value, f(X), rtol=1e-12, atol=1e-14)
        np.testing.assert_allclose(slope, differences(f, X), rtol=1e-8, atol=1e-9)
    compiled = duals.jit(duals.jacobian(adapted))
    for x in (X, 1.1 * X):
        np.testing.assert_allclose(compiled(x), differences(f, x), rtol=1e-8, atol=1e-9)


def energy(x):
    return math.exp(x) * float(x)


def test_transforms_nest_either_way():
    for f in (
        duals.adapt(duals.grad(energy)),
        duals.grad(duals.adapt(energy)),
        duals.adapt(duals.jit(duals.grad(energy))),
        duals.adapt(lambda x: duals.grad(energy)(x)),
        duals.adapt(lambda x: duals.jvp(energy, x, 1.0)[1]),
        pickle.loads(pickle.dumps(duals.adapt(duals.grad(energy)))),
    ):
        assert f(1.0) == pytest.approx(2 * math.e)
        assert duals.grad(f)(1.0) == pytest.approx(3 * math.e)


def test_hand_built_numbers_come_back_as_such():
    result = duals.adapt(lambda k: Base(k).row)(duals.Dual(0.0, 1.0))
    assert type(result) is duals.Dual
    np.testing.assert_array_equal(result.tangent, [1, 0])


@dataclass
class State:
    field: object = None


def test_no_stand_in_outlives_the_call():
    def f(state):
        state.field = np.ones(2)
        frame = pd.DataFrame({"a": np.zeros(2)})
        frame["b"] = 2 * state.field
        return {"state": State(np.zeros(2)), "b": frame["b"].sum()}

    state = State()
    result = duals.adapt(f)(state)
    assert type(state.field) is type(result["state"].field) is np.ndarray
    assert result["b"] == 4


def test_an_array_that_a_library_holds_refuses_our_numbers():
    def f(x):
        out = np.zeros(2)
        series = pd.Series(out, copy=False)
        out[0] = x
        return series.sum()

    with pytest.raises(duals.DerivativeLostError, match="still holds"):
        duals.grad(duals.adapt(f))(1.0)


def test_math_raises_as_on_floats_and_shows_the_users_line():
    with pytest.raises(ValueError, match=r"math domain|nonnegative") as caught:
        duals.grad(duals.adapt(lambda x: math.sqrt(-x)))(1.0)
    assert any(
        frame.name == "<lambda>" and "sqrt(-x)" in frame.line for frame in traceback.extract_tb(caught.tb)
    )


def test_an_edited_file_is_named(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_model.py").write_text("def f(x):\n    return 2 * float(x)\n")
    module = importlib.import_module("edited_model")
    (tmp_path / "edited_model.py").write_text("def f(x):\n    return 3 * float(x)\n")
    assert duals.adapt(module.f)(1.0) == 2
    with pytest.raises(duals.DerivativeLostError, match=r"could not adapt f \(.*line 2\).*edited"):
        duals.grad(duals.adapt(lambda x: module.f(x)))(1.0)


CELL = """
import math, sys, duals
f, g = lambda x: math.erf(x), lambda x: 3 * math.sin(x)
print(duals.grad(duals.adapt(g))(0.0), duals.grad(duals.adapt(f))(0.0) > 1, "scipy" in sys.modules)
"""


@pytest.mark.parametrize("notebook", [False, True])
def test_scripts_and_notebook_cells(tmp_path, notebook):
    text = f"import sys; sys.path.insert(0, {duals.__path__[0] + '/..'!r})\n"
    if notebook:
        text += f"import IPython; IPython.InteractiveShell().run_cell({CELL!r})"
    (tmp_path / "run.py").write_text(text if notebook else text + CELL)
    done = subprocess.run([sys.executable, tmp_path / "run.py"], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["3.0", "True", "False"]


def out_by_position(x):
    z = np.zeros(2)
    np.cumsum(x, 0, None, z)
    return z


def out_of_a_method(x):
    z = np.zeros(2)
    x.cumsum(out=z)
    return z


def parts_of_a_complex_array(x):
    z = np.zeros(2, complex)
    z.real, z.imag = x[0], x * [0, 1]
    return z.real + z.imag


@pytest.mark.parametrize("f", [out_by_position, out_of_a_method, parts_of_a_complex_array])
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_other_ways_to_write_to_a_new_array(f, mode):
    np.testing.assert_array_equal(duals.jacobian(duals.adapt(f), mode=mode)([2.0, 3.0]), np.tri(2))
