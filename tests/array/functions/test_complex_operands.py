"""Each call that plain NumPy or SciPy takes at a complex point, against differences in both parts."""

import ast
import warnings

import numpy as np
import pytest
from scipy import special

import duals
from duals._scipy.special.ufuncs import find
from tests.array.functions.calls import CALLS, names
from tests.array.functions.linalg.test_numpy_agreement import ANY_SHAPE, NORMS, SQUARE
from tests.witness import MODES, differences

# Many of the calls drop an imaginary part, on plain arrays too.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

_rng = np.random.default_rng(4)
# Entries well apart and off round numbers, so that no step of the differences meets a kink or a cut.
POINT = [1, 1j] @ (
    _rng.permuted([range(24)] * 2, axis=1) * 0.08 - 0.925 + _rng.uniform(-0.003, 0.003, (2, 24))
)
ONLY_REAL = ("digamma", "psi", "ive", "jve", "yve", "spence", "airye", *(f"ellipr{x}" for x in "cdfgj"))


def leaves(result):
    return (
        [leaf for part in result for leaf in leaves(part)] if isinstance(result, tuple | list) else [result]
    )


def function_of(text):
    code = compile(text, text, "eval")
    return lambda z: eval(code, {**names(z), "special": special})


def works_on_plain(text):
    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", DeprecationWarning)
        try:
            function_of(text)(POINT.copy())
        except (TypeError, ValueError, AttributeError, DeprecationWarning):
            return False
    return True


def separate(call):
    """So that one which NumPy refuses does not take the rest of its row with it."""
    whole = ast.parse(call, mode="eval").body
    return map(ast.unparse, whole.elts if isinstance(whole, ast.Tuple) else [whole])


def ufunc_calls(module, prefix, is_wanted=bool):
    for name, ufunc in vars(module).items():
        if isinstance(ufunc, np.ufunc) and is_wanted(ufunc):
            for kinds in [loop[: ufunc.nin] for loop in ufunc.types if "D" in loop[: ufunc.nin]][-1:]:
                operands = ("2 * " + "uv"[at % 2] if kind == "D" else "1.5" for at, kind in enumerate(kinds))
                yield f"{prefix}.{name}({', '.join(operands)})"


FOURIER = ("fft", "ifft", "fft2", "ifftn", "irfft", "irfft2", "hfft", "fftshift")
TEXTS = [
    *(text for call in CALLS for text in separate(call)),
    *ufunc_calls(np, "np"),
    *ufunc_calls(special, "special", lambda ufunc: find(ufunc) and ufunc.__name__ not in ONLY_REAL),
    *(f"np.fft.{name}(a)" for name in FOURIER),
    *separate(
        "np.fft.irfft(a, 5), np.fft.hfft(a, 9), np.sinc(a), special.lambertw(a), a**b, 2**a, a**0.5, a**-2"
    ),
    *separate("a.astype(float), np.nanmax(np.where(MASK, a.imag * 1j - np.inf, np.nan), 0).imag"),
]
TEXTS = list(filter(works_on_plain, dict.fromkeys(TEXTS)))
MATRICES = {
    **{name: (f, (2, 4, 4)) for name, f in SQUARE.items()},
    **{f"{name}, tall": (f, (2, 4, 3)) for name, f in ANY_SHAPE.items()},
    **{f"{name}, wide": (f, (2, 3, 4)) for name, f in (ANY_SHAPE | NORMS).items()},
}


def assert_gradient(g, z, wrap=lambda f: f):
    def whole(z):
        return np.concatenate([*map(np.ravel, leaves(g(z))), [0j]])

    defined = np.isfinite(whole(z.copy()))
    weights = np.exp(1j * np.arange(1, defined.size + 1))

    def loss(z):
        return np.real(np.where(defined, whole(z), 0) @ weights)

    way = np.random.default_rng(0).normal(size=z.shape)
    expected = differences(lambda t: loss(z + (t[0] + 1j * t[1]) * way), [0, 0], 1e-5) @ [1, 1j]
    for mode in MODES:
        value, gradient = wrap(duals.value_and_grad(loss, mode=mode))(z)
        assert value == pytest.approx(loss(z.copy()), rel=1e-9)
        assert gradient.dtype == complex
        assert np.sum(gradient * way) == pytest.approx(expected, rel=1e-6, abs=1e-6)


def matrices(shape):
    real, imag = np.random.default_rng(1).normal(size=(2, *shape))
    return real + 1j * imag


def test_most_calls_take_complex_operands():
    assert len(TEXTS) > 700


@pytest.mark.parametrize("text", TEXTS, ids=lambda text: text[:40])
def test_call(text):
    assert_gradient(function_of(text), POINT)


@pytest.mark.parametrize("name", MATRICES)
def test_linear_algebra(name):
    f, shape = MATRICES[name]
    assert_gradient(f, matrices(shape))


@pytest.mark.parametrize("text", TEXTS[::50], ids=lambda text: text[:40])
def test_compiled_call(text):
    assert_gradient(function_of(text), POINT, duals.jit)


@pytest.mark.parametrize("name", ["solve", "slogdet", "eigh", "svd, tall"])
def test_compiled_linear_algebra(name):
    f, shape = MATRICES[name]
    assert_gradient(f, matrices(shape), duals.jit)


@pytest.mark.parametrize("text", list(ufunc_calls(special, "special", lambda u: u.__name__ in ONLY_REAL)))
def test_a_rule_for_real_operands_refuses(text):
    with pytest.raises(duals.DualsError, match=r"only for real arguments|they are complex"):
        assert_gradient(function_of(text), POINT)
