"""What was released stays. Lines may be added to these tables, and none changed."""

import inspect
import operator
import pickle
from pathlib import Path

import numpy as np
import pytest

import duals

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
    "check": "(f, x, *args, order=1, against=None)",
    "adapt": "(f)",
    "jit": "(f)",
    "jit_report": "(compiled)",
    "stop_gradient": "(x)",
    "strict": "()",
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
    assert {*vars(compiled)} == {"variants", "compile_time", "numpy_calls", "fallbacks"}
    assert {name for name in vars(checked) if not name.startswith("_")} == {"verdict", "worst", "alone"}


def test_numbers_pickled_by_the_first_release():
    """Never write this file again. `tests/nn/test_files.py` does the same for a saved network."""
    stored = pickle.loads((Path(__file__).parent / "fixtures" / "numbers_1.pickle").read_bytes())
    assert repr(stored["scalar"] * duals.Dual(2.0, 1.0)) == "Dual(3.0, -2.5)"
    array = stored["array"]
    assert (array.value.tolist(), array.tangent.tolist(), array.dtype) == ([1, 2], [3, 4], np.float32)
    assert repr(stored["nested"]) == "Dual(Dual(1.0, 2.0), Dual(3.0, 4.0))"
    x, y = stored["variables"]
    assert (x * y).partials.tolist() == [5, 2]
    assert repr(stored["hyper"] ** 2) == "HyperDual(4.0, 4.0, 12.0, 8.0)"
    parts = operator.attrgetter("value", "eps1", "eps2", "eps12")(stored["hyper array"])
    assert np.array_equal(parts, [[1, 2], [1, 0], [0, 1], [4, 5]])
