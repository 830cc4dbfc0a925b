"""Random loop programs give the same staged as unrolled, and agree with complex steps.

``print(source(seed))`` shows a program.
"""

import itertools

import numpy as np
import pytest

import duals
from duals._loops import logs, maps, reversal
from tests.loops.programs import Program, complex_steps, points, source, sparse_source
from tests.staging import always_staged, assert_compiled_whole  # noqa: F401
from tests.witness import MODES

pytestmark = pytest.mark.usefixtures("always_staged")
NESTINGS = list(itertools.product(MODES, MODES))


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-10 * (1 + abs(expected).max()), strict=True)


def total(f):
    return lambda x: np.sum(np.sin(f(x)))


def second(f, outer, inner):
    return duals.jacobian(duals.grad(total(f), mode=inner), mode=outer)


def assert_first_order(program, x, modes=MODES):
    expected = complex_steps(program.plain, x)
    for mode in modes:
        value, jacobian = duals.value_and_jacobian(program.staged, mode=mode)(x)
        assert_close(value, program.plain(x))
        assert_close(jacobian, expected)


@pytest.fixture
def little_memory(monkeypatch):
    """Each level of checkpoints then has four rows, and a few lanes make a block."""
    monkeypatch.setattr(reversal, "BUDGET", 1)
    monkeypatch.setattr(maps, "MOST_ENTRIES", 300)
    monkeypatch.setattr(maps, "_FEW_LANES", 2)


@pytest.mark.parametrize("seed", range(18))
def test_values_and_jacobians(seed):
    program, (x, other) = Program(source(seed, loops=1 + seed % 3)), points(seed)
    assert_close(program.staged(other), program.plain(other))
    assert_close(duals.jacobian(program.unrolled)(x), complex_steps(program.plain, x))
    assert_first_order(program, x)


@pytest.mark.parametrize("seed", range(100, 108))
def test_second_order_in_all_four_nestings(seed):
    program, (x, _) = Program(source(seed, loops=1 + seed % 2)), points(seed)
    expected = second(program.unrolled, "forward", "forward")(x)
    for nesting in NESTINGS:
        assert_close(second(program.staged, *nesting)(x), expected)


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize("seed", range(220, 250))
def test_checkpoints_and_blocks(seed):
    program, (x, _) = Program(source(seed, loops=1 + seed % 2)), points(seed)
    assert_first_order(program, x, ["reverse"])
    if seed % 4 == 3:
        expected = second(program.unrolled, "forward", "forward")(x)
        assert_close(second(program.staged, *NESTINGS[1 + seed // 4 % 3])(x), expected)


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize(
    ("seed", "module", "name", "shows_it"),
    [
        (231, logs, "worth_logging", bool),
        (229, reversal, "_rows", lambda levels: len(levels) > 2),
        (
            243,
            maps,
            "concatenate",
            lambda joined: joined.size,
        ),  # which joins the last lanes to the whole blocks
    ],
    ids=["a log", "three levels", "blocks and a rest"],
)
def test_those_programs_reach(seed, module, name, shows_it, monkeypatch):
    seen, original = [], getattr(module, name)

    def noting(*args, **kwargs):
        result = original(*args, **kwargs)
        seen.append(shows_it(result))
        return result

    monkeypatch.setattr(module, name, noting)
    duals.grad(total(Program(source(seed, loops=1 + seed % 2)).staged), mode="reverse")(points(seed)[0])
    assert any(seen)


@pytest.mark.parametrize("seed", [309, 321, 323, 331, 339, 340])  # which have one in a loop
def test_transforms_of_random_functions_inside_loops(seed):
    program, (x, _) = Program(source(seed, loops=2, has_transforms=True)), points(seed)
    assert_close(duals.jacobian(program.staged, mode=MODES[seed % 2])(x), duals.jacobian(program.unrolled)(x))


@pytest.mark.parametrize("seed", range(400, 408))
def test_compiled_first_order(seed, request):
    if seed % 4 == 3:
        request.getfixturevalue("little_memory")
    program = Program(source(seed, loops=1 + seed % 2))
    compiled = duals.jit(duals.value_and_jacobian(program.staged, mode=MODES[seed % 3 > 0]))
    for x in points(seed):
        value, jacobian = compiled(x)
        assert_close(value, program.plain(x))
        assert_close(jacobian, complex_steps(program.plain, x))
    assert_compiled_whole(compiled)


@pytest.mark.parametrize(("seed", "nesting"), list(enumerate(NESTINGS, 500)))
def test_compiled_second_order(seed, nesting):
    program = Program(source(seed, loops=1))
    compiled = duals.jit(second(program.staged, *nesting))
    for x in points(seed):
        assert_close(compiled(x), second(program.unrolled, "forward", "forward")(x))
    assert_compiled_whole(compiled)


@pytest.mark.parametrize("seed", range(600, 606))
def test_sparse_derivatives_of_mapped_programs(seed):
    program = Program(sparse_source(seed))
    jacobian, hessian = duals.sparse_jacobian(program.staged), duals.sparse_hessian(total(program.staged))
    for x in np.random.default_rng(seed).uniform(-1, 1, (2, 8)):
        got = jacobian(x)
        assert_close(got.toarray(), complex_steps(program.plain, x))
        assert got.nnz <= 3 * got.shape[0]
    assert_close(hessian(x).toarray(), second(program.unrolled, "forward", "forward")(x))
