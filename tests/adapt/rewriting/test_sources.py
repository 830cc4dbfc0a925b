"""Code that does not come from a file."""

import doctest
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
from scipy import stats

import duals
from tests.adapt.derivatives import X, assert_followed

SCALE = 2.0


def evaluates(x):
    first = eval(" math.sin(x[0]) * SCALE")
    scope = {"math": math}
    exec("def g(t):\n    return math.exp(t)\ny = g(t)", scope, local := {"t": x[1]})
    return [first, local["y"], local["g"](x[2]), eval("float(t)", {"t": x[2]})]


def test_eval_and_exec():
    assert_followed(evaluates)
    with pytest.raises(SyntaxError):
        duals.adapt(lambda: eval("1 +"))()


def test_a_long_formula():
    text = " + ".join(f"math.sin({n} * x)" for n in range(500))
    assert duals.grad(duals.adapt(lambda x: eval(text)))(0.0) == sum(range(500))


def test_jit_sees_what_each_text_reads(monkeypatch):
    compiled = duals.jit(duals.grad(duals.adapt(lambda x: eval("math.sin(x)") * eval("SCALE"))))
    assert compiled(0.0) == compiled(0.0) == 2
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert compiled(0.0) == 3


@pytest.mark.heavy
@pytest.mark.parametrize("module", ["numpy", "math", "scipy"])
def test_lambdify(module):
    sympy = pytest.importorskip("sympy")
    a, b, c = sympy.symbols("a b c")
    formulas = [sympy.exp(a) * sympy.sqrt(b), sympy.Piecewise((a**2, c > 1), (b, True)), sympy.Max(a, b * c)]
    formulas = formulas if module == "math" else sympy.Matrix(formulas)
    g = sympy.lambdify((a, b, c), formulas, module, cse=True)
    assert_followed(lambda x: g(*x))


DEFINITION = "def f(x):\n    return k * math.sin(x)\n"
SLOPE = "print('slope', duals.grad(duals.adapt(f))(0.0))\n"
START = "import math, duals\nk = 3\n"


def printed(*arguments, **options):
    path = os.pathsep.join([str(Path(duals.__file__).parents[1]), *sys.path])
    environment = {**os.environ, "PYTHONPATH": path, "PYTHON_HISTORY": os.devnull}
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, env=environment, **options
    )
    return done.stdout + done.stderr


def test_cells_with_magics(tmp_path):
    pytest.importorskip("IPython")
    cells = [START, f"%%time\n{DEFINITION}", SLOPE, f"%%capture\n%%time\n{DEFINITION}!echo\n", SLOPE]
    cells += [f"%%timeit -n1 -r1\nk = 3\n{DEFINITION}{SLOPE}", "%time f = lambda x: k * float(x)", SLOPE]
    script = f"import IPython; shell = IPython.InteractiveShell(ipython_dir={str(tmp_path)!r})\n"
    script += f"for cell in {cells!r}: shell.run_cell(cell)"
    assert printed("-c", script).count("slope 3.0") == 4


def test_a_command():
    assert "slope 3.0" in printed("-c", START + DEFINITION + SLOPE)


def test_the_prompt():
    text = printed("-i", input=f"{START}{DEFINITION}\n{SLOPE}")
    assert ("slope 3.0" if sys.version_info >= (3, 13) else "its source cannot be found") in text


def test_a_doctest():
    text = ">>> def f(x):\n...     return math.sin(x)\n>>> print(duals.grad(duals.adapt(f))(0.0))\n1.0\n"
    test = doctest.DocTestParser().get_doctest(text, {"math": math, "duals": duals}, "example", None, 0)
    assert doctest.DocTestRunner().run(test).failed == 0


def notes(f):
    with pytest.raises(duals.DerivativeLostError) as caught:
        duals.jacobian(duals.adapt(f))(X)
    return getattr(caught.value, "__notes__", [])


class Hashed:
    def __init__(self, t):
        self.t = t

    def __hash__(self):
        return hash(math.exp(self.t))


def test_a_note_names_the_cause_and_only_a_true_one():
    unseen = eval("lambda t: math.sin(t)")
    (note,) = notes(lambda x: duals.grad(lambda t: unseen(t))(x[0]))
    assert "<lambda> (<string>, line 1): its source cannot be found" in note
    (note,) = notes(lambda x: {Hashed(x[0])})
    assert "Hashed.__hash__" in note
    assert notes(lambda x: stats.levy_stable.pdf(x, 1.5, 0.0)) == []
    assert notes(lambda x: x.tobytes()) == []


def test_text_inherits_future_imports():
    lazy = "from __future__ import annotations\n"
    inner = "exec('def g(t: unknown): return math.sin(t)', globals())"

    def f(x, start):
        exec(start + inner, scope := {"math": math})
        return scope["g"](x)

    assert duals.grad(duals.adapt(f))(0.0, lazy) == 1
    if sys.version_info < (3, 14):  # from which on annotations are always lazy
        with pytest.raises(NameError):
            duals.grad(duals.adapt(f))(0.0, "")
