"""Loops in native code."""

import concurrent.futures
import sys

import numpy as np
import pytest

import duals
from tests.control.meanings import PYTHON
from tests.processes import printed_by
from tests.staging import assert_compiled_whole
from tests.witness import each_mode

pytestmark = pytest.mark.usefixtures("either_machine")


def power(a, count):
    return duals.scan(lambda x, _: (x * a, None), 1.0, length=count)[0]


@each_mode
def test_one_variant_serves_every_count(mode):
    slope = duals.jit(duals.grad(power, mode=mode))
    for count in 5, 0, 1, 100, 10**6:
        assert slope(1.000001, count) == pytest.approx(count * 1.000001 ** (count - 1), rel=1e-9)
    assert_compiled_whole(slope)
    assert duals.jit_report(slope).variants == 1


def test_integer_division_and_branches():
    def step(state):
        n, count = state
        return n // 2 if n % 2 == 0 else 3 * n + 1, count + 1

    steps = duals.jit(lambda n: duals.while_loop(lambda s: s[0] != 1, step, (n, 0))[1])
    assert [steps(n) for n in (6, 1, 27, 97)] == [8, 0, 111, 118]
    assert_compiled_whole(steps)
    assert duals.jit_report(steps).variants == 1


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.float32, np.complex128, bool])
def test_carries_of_other_dtypes(dtype):
    rows = (np.arange(90).reshape(30, 3) % 7 * (1 + 1j if dtype is np.complex128 else 1)).astype(dtype)
    compiled = duals.jit(
        lambda rows: duals.scan(lambda x, row: (x[::-1] * rows[0] + row, x), rows[1], rows)[0]
    )
    expected = rows[1]
    for row in rows:
        expected = expected[::-1] * rows[0] + row
    for _ in range(2):
        np.testing.assert_allclose(compiled(rows), expected, rtol=1e-6, strict=True)
    assert_compiled_whole(compiled)


def visit(v, places):
    def step(v, i):
        if i < 100:
            v[i] += v[i - 1] ** 2
        return v, None

    return duals.scan(step, v, places)[0].sum()


@pytest.mark.parametrize("f", [visit, duals.grad(visit, mode="reverse")], ids=["value", "reverse"])
@pytest.mark.parametrize("place", [5, -6])
def test_an_index_out_of_range_raises_only_where_it_is_used(f, place):
    compiled, v, places = duals.jit(f), np.full(5, 0.01), np.arange(20) % 9 - 4
    for places[7] in 0, 10**9:
        np.testing.assert_allclose(compiled(v, places), f(v, places))
    assert_compiled_whole(compiled)
    places[7] = place
    with pytest.raises(IndexError, match="out of bounds"):
        compiled(v, places)
    assert v.tolist() == [0.01] * 5


@pytest.mark.parametrize("wrap", [duals.jit, lambda f: f], ids=["compiled", "plain"])
def test_a_recurrent_network_to_second_order(wrap):
    rng = np.random.default_rng(0)
    (w, along), xs = rng.normal(size=(2, 50, 50)) / 7, rng.normal(size=(12, 6, 50))

    def by_hand(w):
        states, gradient = [xs[0] + 0 * w[0]], 0 * w
        for x in xs:
            states.append(np.tanh(states[-1] @ w + x))
        cotangent = np.ones(xs[0].shape)
        for before, after in zip(states[-2::-1], states[::-1], strict=False):
            cotangent = cotangent * (1 - after**2)
            gradient, cotangent = gradient + before.T @ cotangent, cotangent @ w.T
        return gradient

    gradient = duals.grad(lambda w: duals.scan(lambda h, x: (np.tanh(h @ w + x), None), xs[0], xs)[0].sum())
    curvature = by_hand(w + 1e-30j * along).imag / 1e-30
    np.testing.assert_allclose(wrap(gradient)(w), by_hand(w), 0, 1e-11)
    np.testing.assert_allclose(wrap(lambda w: duals.jvp(gradient, w, along)[1])(w), curvature, 0, 1e-10)
    np.testing.assert_allclose(
        wrap(duals.grad(lambda w: np.sum(gradient(w) * along)))(w), curvature, 0, 1e-10
    )


def test_a_gradient_tests_an_index_that_only_the_value_needs():
    def f(a, v, places):
        return duals.scan(lambda x, at: ((x[0] * a, x[1] + v[at]), None), (1.0, 0.0), places)[0][0]

    compiled, v, places = duals.jit(duals.grad(f, mode="reverse")), np.ones(5), np.arange(20) % 5
    assert compiled(1.5, v, places) == pytest.approx(20 * 1.5**19)
    assert_compiled_whole(compiled)
    with pytest.raises(IndexError, match="out of bounds"):
        compiled(1.5, v, places + 1)


def test_python_decides_on_the_result_of_a_loop():
    compiled = duals.jit(duals.grad(lambda a: a**2 if power(a, 1000) > 1 else -a))
    assert [compiled(a) for a in (1.001, 0.5, 1.5, 0.999)] == [2.002, -1, 3, -1]
    assert_compiled_whole(compiled)


def test_calls_do_not_share_their_arrays():
    compiled = duals.jit(lambda x: duals.scan(lambda v, _: (v[::-1] + 1, v), x, length=2000))
    starts = [np.full(3, float(k)) for k in range(16)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(compiled, starts))
    for start, (last, ys) in zip(starts, results, strict=True):
        np.testing.assert_array_equal(last, start + 2000)
        np.testing.assert_array_equal(ys, start + np.arange(2000)[:, None])


def test_a_call_of_numpy_reads_a_table_before_it_is_overwritten():
    def model(loops, x):
        def step(v, i):
            middle = np.median(v[:9])
            v[3], v[i] = i, middle
            return v, None

        v = loops.scan(step, x, np.arange(20, 40))[0]
        largest = np.argmax(v[:5])
        v[0], v[largest] = 99, -1
        return v

    x = np.linspace(1, 2, 100)
    np.testing.assert_array_equal(duals.jit(lambda x: model(duals, x))(x), model(PYTHON, x))


INTERRUPTED = """
import os, signal, threading
import numpy as np
import duals

def spin(x, bound):
    return duals.while_loop(lambda x: x[0] < bound, np.cos, x).sum()

def spin_with_a_call(x, bound):
    return duals.while_loop(lambda x: x[0] < bound, lambda x: np.cos(x) * 0 + np.cos(np.median(x)), x).sum()

def complain(*_):
    raise ValueError

for f in duals.jit(spin), duals.jit(duals.grad(spin)), duals.jit(spin_with_a_call), duals.grad(spin):
    for handler in signal.default_int_handler, complain:
        signal.signal(signal.SIGINT, handler)
        before = f(np.zeros(3), 0.5)
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            f(np.zeros(3), 2.0)
        except BaseException as error:
            print(type(error).__name__, np.all(f(np.zeros(3), 0.5) == before))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="a process cannot send itself Ctrl-C there")
def test_a_signal_stops_an_endless_loop(tmp_path):
    assert printed_by(INTERRUPTED, tmp_path).splitlines() == ["KeyboardInterrupt True", "ValueError True"] * 4
