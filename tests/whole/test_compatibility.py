"""What was released stays. Lines may be added to these tables, and none changed."""

import inspect
import operator
import pickle
import tomllib
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import duals
from tests.processes import ROOT, printed_by

FIXTURES = Path(__file__).parents[1] / "fixtures"
UNARY = "abs arccos arccosh arcsin arcsinh arctan arctanh cbrt cos cosh exp exp2 expm1 log log10 log1p log2"
UNARY += " sin sinh sqrt square tan tanh"
BINARY = "arctan2 hypot logaddexp maximum minimum power"
GRAD = "(f, argnums=0, *, mode='auto', has_aux=False, chunk=None, batch_ndim=0)"
JACOBIAN = GRAD[:-1] + ", executor=None, progress=False)"
SIGNATURES = {
    **dict.fromkeys(UNARY.split(), "(x, /)"),
    **dict.fromkeys(BINARY.split(), "(a, b, /)"),
    "where": "(condition, if_true, if_false, /)",
    "sum": "(x, /, axis=None, *, keepdims=False)",
    "Dual": "(value, tangent)",
    "Dual.variables": "(x)",
    "HyperDual": "(value, eps1, eps2, eps12)",
    "grad": GRAD,
    "value_and_grad": GRAD,
    "jacobian": JACOBIAN,
    "value_and_jacobian": JACOBIAN,
    "hessian": JACOBIAN,
    "value_grad_and_hessian": JACOBIAN,
    "derivative": "(f, order=1, *, argnums=0, has_aux=False)",
    "taylor": "(f, order, *, argnums=0, has_aux=False)",
    "jacobian_column": "(f, j, *, argnums=0, has_aux=False)",
    "hessian_entry": "(f, i, j, *, argnums=0, has_aux=False)",
    "jvp": "(f, x, v, *args, has_aux=False)",
    "vjp": "(f, x, *args, has_aux=False)",
    "hvp": "(f, *, mode='auto', has_aux=False)",
    "sparse_jacobian": "(f, argnums=0, *, sparsity=None, mode='auto', has_aux=False)",
    "sparse_hessian": "(f, argnums=0, *, sparsity=None, has_aux=False)",
    "curve_jacobian": "(model, *, mode='auto')",
    "root": "(residual, guess, *params, solver=None, batch_ndim=0)",
    "scan": "(f, init, xs=None, length=None)",
    "while_loop": "(cond, body, init)",
    "vmap": "(f, in_axes=0, out_axes=0)",
    "check": "(f, x, *args, order=1, against=None)",
    "flatten": "(x)",
    "propagate": "(f, x, *args, std=None, cov=None)",
    "fit_covariance": "(residual, x, *args, absolute_sigma=False)",
    "adapt": "(f)",
    "jit": "(f)",
    "jit_report": "(compiled)",
    "stop_gradient": "(x)",
    "strict": "()",
    "debug_nans": "()",
    "reverse.Var": "(value, name=None)",
    "reverse.Var.backward": "(self, seed=None, /)",
    "reverse.Var.graph": "(self, seed=None, /, **names)",
    "registry.operations": "()",
    "registry.elementwise": "(*partials)",
    "registry.general": "(jvp)",
    "registry.black_box": "(vjp)",
    "nn.Network": "(params, activations)",
    "nn.Network.random": "(sizes, activations, *, seed=0)",
    "nn.SGD": "(learning_rate=0.01, momentum=0.9)",
    "nn.SGD.step": "(self, params, gradient)",
    "nn.Adam": "(learning_rate=0.001, beta1=0.9, beta2=0.999, eps=1e-08)",
    "nn.Adam.step": "(self, params, gradient)",
    "nn.squared_loss": "(outputs, targets)",
    "nn.cross_entropy": "(logits, targets)",
    "nn.train": "(network, x, y, *, loss='squared_loss', optimizer=None, epochs=10, batch_size=32, seed=0, "
    "progress=False)",
    "nn.save": "(network, path)",
    "nn.load": "(path)",
}
OTHER_NAMES = {"DualsError", "DerivativeLostError", "Numeric", "nn", "registry", "reverse"}
OTHER_NAMES |= {"ConvergenceError", "SingularPointError"}
OTHER_NAMES |= {"NumericArray", "Transformed", "CheckReport", "JitReport", "Uncertain"}


def test_the_public_names():
    modules = ("nn", "registry", "reverse")
    found = {*duals.__all__, *(f"{name}.{x}" for name in modules for x in getattr(duals, name).__all__)}
    methods = {name for name in SIGNATURES if name.rpartition(".")[0] in SIGNATURES}
    assert found == SIGNATURES.keys() - methods | OTHER_NAMES
    assert {name for name in dir(duals) if not name.startswith("_")} == {*duals.__all__}


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature(name):
    def bare(parameter):
        default = parameter.default
        default = default.__name__ if inspect.isfunction(default) else default
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(operator.attrgetter(name)(duals)).parameters.values()
    assert str(inspect.Signature(map(bare, parameters))) == SIGNATURES[name]


def test_the_attributes_of_reports():
    compiled, checked = duals.jit_report(duals.jit(abs)), duals.check(np.sin, 1.0)
    assert {*vars(compiled)} == {"variants", "compile_time", "numpy_calls", "fallbacks", "unrolled"}
    assert {name for name in vars(checked) if not name.startswith("_")} == {"verdict", "worst", "alone"}


def test_the_build_takes_the_version_from_the_package():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    source = (ROOT / settings["tool"]["hatch"]["version"]["path"]).read_text("utf-8")
    assert "version" in settings["project"]["dynamic"]
    assert f'\n__version__ = "{duals.__version__}"' in source


def test_results_pickled_by_the_first_release():
    """Never write this file again."""
    stored = pickle.loads((FIXTURES / "results_1.pickle").read_bytes())
    compiled, agree, wrong, error = (stored[name] for name in ("jit", "agree", "wrong", "diverged"))
    assert type(compiled) is duals.JitReport and (compiled.variants, compiled.fallbacks) == (1, ())
    assert compiled.unrolled == ()
    assert "left to NumPy: opaque" in str(compiled)
    assert type(agree) is type(wrong) is duals.CheckReport and agree and not wrong
    assert "Worst entry: d f / d x[1], where 'against' stands alone." in str(wrong)
    assert isinstance(error, duals.DualsError) and isinstance(error, FloatingPointError)
    assert "epoch 4" in str(error) and error.history == pytest.approx([1, 4e120, 1.6e241])
    assert stored["network"]([1.0, -1.0]) == pytest.approx(np.tanh(1 - 2 + 0.5))


REPORTS = """
import pickle, duals
reports = duals.check(abs, 1.0), duals.jit_report(duals.jit(abs))
stored = pickle.dumps(reports)
print(b"duals._" in stored, pickle.loads(stored) == reports)
"""


def test_a_report_pickles_by_its_public_name_before_that_is_first_used(tmp_path):
    assert printed_by(REPORTS, tmp_path) == "False True"


def test_numbers_pickled_by_the_first_release():
    """Never write this file again. `tests/nn/test_files.py` does the same for a saved network."""
    stored = pickle.loads((FIXTURES / "numbers_1.pickle").read_bytes())
    assert repr(stored["scalar"] * duals.Dual(2.0, 1.0)) == "Dual(3.0, -2.5)"
    array = stored["array"]
    assert (array.value.tolist(), array.tangent.tolist(), array.dtype) == ([1, 2], [3, 4], np.float32)
    assert repr(stored["nested"]) == "Dual(Dual(1.0, 2.0), Dual(3.0, 4.0))"
    x, y = stored["variables"]
    assert (x * y).partials.tolist() == [5, 2]
    assert repr(stored["hyper"] ** 2) == "HyperDual(4.0, 4.0, 12.0, 8.0)"
    parts = operator.attrgetter("value", "eps1", "eps2", "eps12")(stored["hyper array"])
    assert np.array_equal(parts, [[1, 2], [1, 0], [0, 1], [4, 5]])


BUILT_IN_BASES = {
    Exception: "DualsError",
    TypeError: "DerivativeLostError ReverseOnlyError ForwardOnlyError DualsTypeError NotNumericError",
    RuntimeError: "ConvergenceError LeakedNumberError",
    ValueError: "DualsValueError",
    IndexError: "DualsIndexError",
    AttributeError: "DualsAttributeError",
    MemoryError: "DualsMemoryError",
    ImportError: "MissingExtraError",
    FloatingPointError: "SingularPointError",
}


def test_errors_pickled_by_the_first_release():
    """Never write this file again."""
    stored = pickle.loads((FIXTURES / "errors_1.pickle").read_bytes())
    bases = {name: base for base, names in BUILT_IN_BASES.items() for name in names.split()}
    assert stored.keys() == bases.keys()
    for name, error in stored.items():
        assert (type(error).__name__, str(error)) == (name, "text")
        assert isinstance(error, duals.DualsError) and isinstance(error, bases[name])


# Never write this file again either. It has a pickle for each name, which refers to fixtures/functions.py.
FUNCTIONS = pickle.loads((FIXTURES / "functions_1.pickle").read_bytes())
X = np.array([1.0, 2.0, 3.0])
BATCH = np.array([X, -2 * X])
HIDDEN = np.tanh([-1.5, 1.0])  # the network is 2 tanh(x0 - x2 + 0.5) - 3 tanh(x1 / 2) + 1
SLOPES = [2, -3] * (1 - HIDDEN**2)
DECAY = np.stack([np.exp(-X / 2), -2 * X * np.exp(-X / 2)], axis=1)


def diagonal(entries):
    return scipy.sparse.diags_array(entries, format="csr")


CALLS = {  # the arguments, and the result
    "grad": ((X,), 3 * X**2),
    "grad, keywords": ((2.0, X), (6 * X**2, "aux")),
    "grad, argnums": ((1.0, 2.0, 0.5), tuple(DECAY[0])),
    "grad, batch": ((BATCH,), 3 * BATCH**2),
    "grad, partial": ((X,), (6 * X**2, "aux")),
    "grad, method": ((X,), 5 * X),
    "grad, decorator": ((X,), 3 * X**2),
    "value_and_grad": ((X,), (36.0, 3 * X**2)),
    "value_and_grad, keywords": ((2.0, X), ((72.0, "aux"), 6 * X**2)),
    "jacobian": ((X,), np.diag(np.cos(X))),
    "jacobian, keywords": ((2.0, X), (np.diag(4 * X), "aux")),
    "jacobian, batch": ((BATCH,), np.cos(BATCH)[:, None] * np.eye(3)),
    "value_and_jacobian": ((X,), (np.sin(X), np.diag(np.cos(X)))),
    "value_and_jacobian, keywords": ((2.0, X), ((2 * X**2, "aux"), np.diag(4 * X))),
    "hessian": ((X,), np.diag(6 * X)),
    "hessian, keywords": ((2.0, X), (np.diag(12 * X), "aux")),
    "hessian, batch": ((BATCH,), 6 * BATCH[:, None] * np.eye(3)),
    "derivative": ((1.0,), np.cos(1)),
    "derivative, keywords": ((2.0, 0.5), (8 * np.e, "aux")),
    "taylor": ((0.0,), [1, 1, 1 / 2]),
    "taylor, keywords": ((2.0, 0.0), ([1, 2, 2, 4 / 3], "aux")),
    "jacobian_column": ((X,), [0, np.cos(2), 0]),
    "jacobian_column, keywords": ((2.0, X), ([0.0, 0.0, 12.0], "aux")),
    "hessian_entry": ((X,), 0.0),
    "hessian_entry, keywords": ((2.0, X), (36.0, "aux")),
    "hvp": ((X, -X), -6 * X**2),
    "hvp, keywords": ((X, -X), (-6 * X**2, "aux")),
    "curve_jacobian": ((X, 2.0, 0.5), DECAY),
    "curve_jacobian, keywords": ((X, 2.0, 0.5), DECAY),
    "jacobian of grad": ((X,), np.diag(6 * X)),
    "derivative of derivative": ((1.0,), -np.cos(1)),
    "sparse_jacobian": ((X,), diagonal(np.cos(X))),
    "sparse_jacobian, called": ((X,), diagonal(np.cos(X))),
    "sparse_jacobian, keywords": ((2.0, X), (diagonal(4 * X), "aux")),
    "sparse_jacobian, sparsity, called": ((X,), diagonal(np.cos(X))),
    "sparse_jacobian, wide sparsity": ((X,), diagonal(np.cos(X))),
    "sparse_hessian": ((X,), diagonal(6 * X)),
    "sparse_hessian, called": ((X,), diagonal(6 * X)),
    "sparse_hessian, keywords": ((2.0, X), (diagonal(12 * X), "aux")),
    "sparse_hessian, sparsity, called": ((X,), diagonal(6 * X)),
    "sparse_jacobian of grad": ((X,), diagonal(6 * X)),
    "adapt": ((X,), np.sin(X)),
    "adapt, decorator": ((1.0,), np.e),
    "adapt of grad": ((X,), np.cos(X)),
    "jacobian of adapt, called": ((X,), np.diag(np.cos(X))),
    "sparse_jacobian of adapt": ((X,), diagonal(np.cos(X))),
    "jit": ((X,), 36.0),
    "jit, decorator": ((X,), X**2),
    "jit of grad, called": ((2.0, X), (6 * X**2, "aux")),
    "jit of grad of adapt": ((X,), np.cos(X)),
    "jit of sparse_hessian, called": ((X,), diagonal(6 * X)),
    "grad of jit": ((X,), 3 * X**2),
    "jit of a network": ((X,), [HIDDEN @ [2, -3] + 1]),
    "jit of jacobian of a network": ((X,), [[SLOPES[0], SLOPES[1] / 2, -SLOPES[0]]]),
}


def assert_same(found, expected):
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, str):
        assert found == expected
    elif scipy.sparse.issparse(expected):
        assert isinstance(found, scipy.sparse.csr_array)
        assert_same(found.toarray(), expected.toarray())
    else:
        np.testing.assert_allclose(found, expected, rtol=1e-14, strict=True)


@pytest.mark.parametrize("name", FUNCTIONS | CALLS)
def test_functions_pickled_by_the_first_release(name):
    args, expected = CALLS[name]
    function = pickle.loads(FUNCTIONS[name])
    assert_same(function(*args), expected)
    if name.startswith("jit"):
        report = duals.jit_report(function)
        assert report.variants and not report.fallbacks


def test_a_pickled_function_keeps_what_its_values_do_not_show(capsys):
    assert pickle.loads(FUNCTIONS["sparse_jacobian, wide sparsity"])(X).nnz == 6
    assert repr(pickle.loads(FUNCTIONS["adapt"])(duals.Dual(np.zeros(1), np.ones(1)))[0]) == "Dual(0.0, 1.0)"
    pickle.loads(FUNCTIONS["jacobian, keywords"])(2.0, X)
    assert "100%" in capsys.readouterr().err  # progress=True
