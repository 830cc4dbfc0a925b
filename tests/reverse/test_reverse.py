import gc
import math
import pickle
import shutil
import sys
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest

import duals
from duals._core.tags import TABLE
from duals.reverse import Var
from tests.witness import differences, each_mode

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz's dot program is not on the PATH")


def worked_example(at=0.8):
    x = Var(at, name="x")
    a = x**2
    b = np.exp(a)
    c = a + b
    d = np.sqrt(c)
    e = np.cos(c)
    return {"x": x, "a": a, "b": b, "c": c, "d": d, "e": e, "f": d + e}


def adjoints_by_hand(x=0.8):
    c = x**2 + math.exp(x**2)
    by_c = 0.5 / math.sqrt(c) - math.sin(c)
    by_a = by_c * (1 + math.exp(x**2))
    return {"x": 2 * x * by_a, "a": by_a, "b": by_c, "c": by_c, "d": 1, "e": 1, "f": 1}


def column(graph, heading):
    header, *lines = str(graph).splitlines()
    starts = [header.index(word) for word in header.split()] + [None]
    at = header.split().index(heading)
    return [line[starts[at] : starts[at + 1]].strip() for line in lines]


def test_every_variable_of_the_worked_example_gets_its_adjoint():
    variables = worked_example()
    variables["f"].backward()
    assert {name: v.grad for name, v in variables.items()} == pytest.approx(adjoints_by_hand(), rel=1e-14)


def with_writes(x):
    z = np.zeros_like(x)
    for i in range(len(x)):
        z[i] = x[i] * z[i - 1] + np.sin(x[i])
    z[1:] *= z[:-1].copy()
    return np.sum(z**2)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(np.tanh(x.reshape(2, 2) @ x[:2]) / x[3]),
        lambda x: np.sum(np.where(x > 0.6, x**x, 2 - x)[[0, 0, 3]]),
        lambda x: abs(np.sum(np.exp(1j * x))),
        lambda x: np.sum(np.linalg.solve(x.reshape(2, 2), x[2:] ** 2)),
        lambda x: np.linalg.slogdet(x.reshape(2, 2))[1],
        lambda x: np.sum(np.array([x[0] * x[1], x[2]]) * x[:2]),
        with_writes,
    ],
)
def test_array_programs_have_the_right_gradient_and_table(f):
    point = np.array([0.9, 0.3, 0.5, 1.4])
    x = Var(point)
    y = f(x)
    y.backward()
    np.testing.assert_allclose(x.grad, differences(f, point), rtol=1e-8)
    assert float(column(y.graph(), "value")[-1]) == pytest.approx(f(point), rel=1e-5)


def test_backward_replaces_and_never_accumulates():
    a, b, other = Var(2.0), Var(5.0), Var(1.0)
    assert a.grad is None
    (3 * other).backward()
    product = a * b
    product.backward()
    product.backward()
    assert (a.grad, b.grad) == (5, 2)
    (a**3).backward()
    assert (a.grad, b.grad, product.grad, other.grad) == (12, 0, 0, 3)


def test_a_view_has_the_view_of_the_gradient():
    x = Var([[1.0, 2.0], [3.0, 4.0]])
    row = x[1]
    (row[0] * row[1] + x[1, 0]).backward()
    assert row.grad.tolist() == [5, 3]
    assert x.T.grad.tolist() == [[0, 5], [0, 3]]
    assert x[1, 0].grad is None  # a new Var, which no backward has seen


def test_a_filled_array_keeps_its_own_adjoint():
    x = Var([1.0, 2.0])
    z = np.zeros_like(x)
    z[0] = x[1] ** 2
    z[1] = x[0]
    (z[0] * z[1]).backward()
    assert (z.grad.tolist(), x.grad.tolist()) == ([1, 4], [4, 4])


def test_an_array_or_complex_result_needs_a_seed():
    x = Var([1.0, 2.0])
    for result in (x * 2, x[0] * 1j):
        with pytest.raises(duals.DualsError, match="needs a real scalar"):
            result.backward()
    with pytest.raises(ValueError, match="seed has the shape"):
        x.backward([1.0])
    with pytest.raises(duals.DerivativeLostError, match="same computation"):
        x.backward(x)
    (x[0] * 3j).backward(-1j)
    assert x.grad.tolist() == [3, 0]


def test_a_var_shares_no_memory_with_its_caller():
    data, weights, seed = np.array([1.0, 2.0]), np.array([3.0, 4.0]), np.ones(2)
    x = Var(data)
    y = x * weights + weights
    data[:] = weights[:] = x.value[:] = 0
    y.backward(seed)
    seed[:] = x.grad[:] = 0
    assert (x.value.tolist(), x.grad.tolist(), y.grad.tolist()) == ([1, 2], [3, 4], [1, 1])
    assert column(y.graph(), "value") == ["[1, 2]", "[3, 8]", "[6, 12]"]


@pytest.mark.parametrize(("value", "dtype"), [(3, "f8"), ([1, 2], "f8"), (np.ones(2, "f4"), "f4")])
def test_dtypes(value, dtype):
    x = Var(value)
    np.sum(x * np.float64(2)).backward()
    assert x.value.dtype == x.grad.dtype == dtype


@pytest.mark.parametrize(
    "step", [lambda: Var(1j), lambda: Var("1"), lambda: float(Var(1)), lambda: pickle.dumps(Var(1))]
)
def test_refusals(step):
    with pytest.raises(duals.DualsError):
        step()


def test_text():
    assert (repr(Var(2)), repr(Var([1, 2])), f"{Var([1, 2]):.2f}") == (
        "Var(2.0)",
        "Var([1., 2.])",
        "Var([1.00, 2.00])",
    )


def slope_of_cube(at):
    x = Var(at)
    (x**3).backward()
    return x.grad


@each_mode
def test_var_nests_with_transforms(mode):
    assert duals.grad(slope_of_cube, mode=mode)(2.0) == 12
    assert duals.hessian(slope_of_cube, mode=mode)(2.0) == 6
    x = Var(2.0)
    duals.grad(lambda t: t**3 * x, mode=mode)(x).backward()
    assert x.grad == 36


def test_var_nests_with_dual_and_itself():
    assert repr(slope_of_cube(duals.Dual(3.0, 1.0))) == "Dual(27.0, 18.0)"
    x = Var(3.0)
    slope_of_cube(x).backward()
    assert x.grad == 18
    (duals.Dual(x, 1.0) ** 4).tangent.backward()
    assert x.grad == 108


def test_a_var_made_inside_a_transform_ends_with_it():
    kept = []
    duals.grad(lambda t: kept.append(Var(t)) or t)(1.0)
    with pytest.raises(duals.DualsError, match="already returned"):
        kept[0].backward()


def test_a_long_tape_is_swept_and_freed_without_recursion():
    y = x = Var(1.0)
    for _ in range(50_000):
        y = y * 1.00001
    y.backward()
    del y
    assert x.grad == pytest.approx(1.00001**50_000)


def test_a_fill_loop_copies_no_array_for_each_entry(monkeypatch):
    copies, evaluate = [], TABLE["copy"].evaluate
    monkeypatch.setattr(TABLE["copy"], "evaluate", lambda x, **p: copies.append(x.size) or evaluate(x, **p))
    x = Var(np.ones(300))
    z = np.zeros_like(x)
    for i in range(300):
        z[i] = z[i - 1] + x[i]
    z[-1].backward()
    z[-1].graph()
    assert x.grad.tolist() == [1] * 300
    assert 0 < sum(copies) < 20 * 300


def test_memory_is_flat_over_repeated_use():
    x = Var(np.ones(1000))

    def traced_after(rounds):
        for _ in range(rounds):
            np.sum(np.sin(x) * Var(np.ones(1000))).backward()
        return tracemalloc.get_traced_memory()[0]

    gc.disable()
    tracemalloc.start()
    try:
        assert -traced_after(50) + traced_after(300) < 24_000  # three arrays
    finally:
        tracemalloc.stop()
        gc.enable()


def test_the_table_of_the_worked_example():
    variables = worked_example()
    graph = variables["f"].graph(**variables)
    assert column(graph, "variable") == list("xabcdef")
    assert column(graph, "operation") == ["input", "square", "exp", "add", "sqrt", "cos", "add"]
    assert column(graph, "parents") == ["", "x", "a", "a, b", "c", "c", "d, e"]
    assert column(graph, "partials")[1:4] == ["1.6", f"{math.exp(0.64):.6g}", "1, 1"]
    assert column(graph, "adjoint") == [f"{adjoint:.6g}" for adjoint in adjoints_by_hand().values()]
    assert graph.dot.count("->") == 8
    assert variables["x"].grad is None


def test_the_table_shows_each_state_of_a_written_array():
    x = Var([1.0, 2.0], name="v0")
    z = x * 2
    z[0] = 7.0
    z[1] = 9.0
    assert column(z.graph(), "value") == ["[1, 2]", "[2, 4]", "[2, 4]", "[7, 4]", "[7, 9]"]
    assert column(z.graph([1, 1]), "adjoint")[2:] == ["[0, 0]", "[1, 0]", "[1, 1]"]
    assert len(set(column(z.graph(), "variable"))) == 5


def test_a_general_operation_is_one_row():
    assert column(np.linalg.inv(Var(np.eye(2))).graph(), "operation") == ["input", "inv"]


@needs_dot
@pytest.mark.parametrize("name", ['a"]; b [label="c', "<b>x</b>", "back\\", "\\N &lt; {a|b}", "θ₁"])
def test_names_stay_text_in_the_picture(name):
    picture = np.sin(Var(1.0, name=name)).graph()._repr_mimebundle_()["image/svg+xml"]
    texts = [node.text for node in ElementTree.fromstring(picture).findall(".//{*}text")]
    assert name in texts
    assert f"v0 = sin({name})" in texts


def test_each_step_shows_its_source_line():
    x = Var([1.0, 2.0])
    y = np.mean(x)
    first = test_each_step_shows_its_source_line.__code__.co_firstlineno
    start, *steps = column(y.graph(), "source")
    assert start == f"test_reverse.py:{first + 1}  x = Var([1.0, 2.0])"
    assert set(steps) == {f"test_reverse.py:{first + 2}  y = np.mean(x)"}


def test_code_with_no_source_shows_its_place():
    names = {"Var": Var}
    exec(compile("x = Var(1.0)\ny = 2 * x", "<typed>", "exec"), names)
    assert column(names["y"].graph(), "source") == ["<typed>:1", "<typed>:2"]


@needs_dot
def test_source_lines_stay_text(tmp_path):
    line = r'y = 2 * Var(1.0)  # "]; <b>&lt; \N \\'
    (path := tmp_path / "a&b.py").write_text(line)
    names = {"Var": Var}
    exec(compile(line, path, "exec"), names)
    graph = names["y"].graph()
    for markup, tag in ((graph.svg(), "text"), (graph._html(), "td")):
        texts = [
            " ".join((x.text or "").split()) for x in ElementTree.fromstring(markup).findall(f".//{{*}}{tag}")
        ]
        assert " ".join(f"a&b.py:1 {line}".split()) in texts


def test_without_graphviz_a_notebook_gets_the_table(monkeypatch):
    monkeypatch.setitem(sys.modules, "graphviz", None)
    graph = Var(1.0, name="<b>\n").graph()
    assert "<td>&lt;b&gt;\\n</td>" in graph._repr_mimebundle_()["text/html"]
    with pytest.raises(ImportError, match="extra 'graph'"):
        graph.svg()


def test_without_the_dot_program_the_error_names_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(duals.DualsError, match="dot program"):
        Var(1.0).graph().svg()
