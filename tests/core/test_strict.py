"""How far `duals.strict` reaches. The conventions that it refuses are tested with their rules."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import duals


def is_strict():
    try:
        duals.grad(abs)(0.0)
    except duals.SingularPointError:
        return True
    return False


def test_blocks_nest():
    with duals.strict():
        with duals.strict():
            assert is_strict()
        assert is_strict()
    assert not is_strict()


def test_an_error_ends_the_block():
    with pytest.raises(duals.SingularPointError), duals.strict():
        duals.grad(abs)(0.0)
    assert not is_strict()


def test_it_holds_for_its_own_thread():
    with ThreadPoolExecutor(1) as pool:
        assert not pool.submit(is_strict).result()  # so the thread starts outside the block
        with duals.strict():
            assert is_strict()
            assert not pool.submit(is_strict).result()


def test_it_holds_for_a_hand_built_number():
    x = duals.Dual(0.0, 1.0)
    assert abs(x).tangent == 0
    with duals.strict(), pytest.raises(duals.SingularPointError):
        abs(x)
