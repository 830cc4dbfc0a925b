"""Run by `tox -e bare`, away from the checkout: the installed package works with NumPy alone."""

import importlib.resources
import importlib.util
from pathlib import Path

import numpy as np

import duals

assert "site-packages" in duals.__file__
assert not any(map(importlib.util.find_spec, ["scipy", "llvmlite", "graphviz", "tqdm"]))
SOURCE = Path(__file__).parents[1] / "duals"
for pattern in ("py.typed", "*.pyi", "*.ll"):
    names = [path.relative_to(SOURCE).as_posix() for path in SOURCE.rglob(pattern)]
    assert names and all(importlib.resources.files(duals).joinpath(name).is_file() for name in names), names
assert all(getattr(duals, name) for name in duals.__all__)

t = np.linspace(0, 5, 50)


def residual(p):
    out = np.zeros(len(t))
    out[:] = p[0] * np.exp(-p[1] * t) - 2 * np.exp(-0.7 * t)
    return out


p = np.ones(2)
for _ in range(10):
    r, J = duals.value_and_jacobian(duals.adapt(residual))(p)
    p -= np.linalg.lstsq(J, r)[0]
assert np.allclose(p, [2, 0.7])
assert duals.check(lambda x: np.linalg.det(np.outer(x, x) + np.eye(2)), p, order=2)
assert np.isclose(duals.derivative(lambda a: duals.root(lambda z: z**2 - a, 1.0), 5)(1.0), 105 / 32)

y = duals.reverse.Var(1.0) * 2
network = duals.nn.Network.random([1, 1], ["tanh"])
NEEDS = [
    ("jit", lambda: duals.jit(residual)),
    ("scipy", lambda: duals.sparse_jacobian(residual)),
    ("scipy", lambda: duals.sparse_hessian(np.sum)),
    ("graph", lambda: y.graph().svg()),
    ("progress", lambda: duals.jacobian(np.sin, progress=True)(p)),
    ("progress", lambda: duals.nn.train(network, t[:, None], t[:, None], progress=True)),
]
for extra, use in NEEDS:
    try:
        use()
    except ImportError as error:
        assert f'pip install ".[{extra}]"' in str(error), error
    else:
        raise AssertionError(f"this ran without the extra {extra}")
print("duals works with NumPy alone.")
