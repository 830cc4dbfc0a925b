"""Every part of duals finds our numbers in the same places."""

import collections
import functools

import numpy as np
import pytest

import duals
from duals._array.trees import find_handle, map_leaves

Pair = collections.namedtuple("Pair", "a b")


class Scaled(list):
    scale = 1.0


def boxed(x):
    box = np.empty(1, object)
    box[0] = x
    return box


def nested(x, depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), x)


HOLDERS = {
    "dict": lambda x: {"a": x},
    "ordered": lambda x: collections.OrderedDict(a=x),
    "named": lambda x: Pair(1.0, x),
    "subclass": lambda x: Scaled([x]),
    "deque": lambda x: collections.deque([x]),
    "objects": boxed,
    "list in objects": lambda x: boxed([x]),
    "subclass of objects": lambda x: boxed(x).view(np.recarray),
    "deep": lambda x: nested(x, 2000),
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_a_handle_is_found(hold):
    x = duals.Dual(1.0, 1.0)
    assert find_handle([hold(2.0), hold(x)]) is x
    assert find_handle(hold(2.0)) is None
    assert find_handle(hold(x), skips=lambda item: item is x) is None


def test_only_what_changes_is_copied():
    same, changed = [1.0, {"a": b"kept"}], Scaled([np.ones(1)])
    changed.scale = 3.0
    new = map_leaves(np.sum, (same, Pair(changed, "b")), np.ndarray)
    assert new[0] is same
    assert (type(new[1]), type(new[1].a), new[1].a.scale) == (Pair, Scaled, 3)
    assert (type(new[1].a[0]), type(changed[0])) == (np.float64, np.ndarray)
    assert map_leaves(np.sum, [changed], np.ndarray, opens=tuple)[0] is changed


def test_containers_that_contain_each_other():
    nodes = [[np.ones(1)] for _ in range(30)]
    for node in nodes:
        node += nodes
    assert find_handle(nodes) is None
    assert [type(node[0]) for node in map_leaves(np.sum, nodes, np.ndarray)] == [np.float64] * 30
    chain = nested(1.0, 2000)
    assert map_leaves(np.sum, chain, np.ndarray) is chain


def test_numpy_functions_see_into_a_named_tuple():
    x = np.array([2.0, 1.0])
    np.testing.assert_array_equal(duals.grad(lambda x: x[np.lexsort(Pair(x, x))[0]])(x), [0, 1])
    with pytest.raises(duals.DerivativeLostError, match="histogramdd"):
        duals.grad(lambda x: np.histogramdd(Pair(x, x))[0].sum())(x)


def test_jit_keeps_a_list_as_it_was_at_the_call():
    def f(x):
        wanted = [1.0]
        is_wanted = np.isin(x, wanted)
        wanted[0] = 2.0
        return x * is_wanted

    compiled = duals.jit(f)
    for x, want in (([1.0, 2.0], [1, 0]), ([2.0, 1.0], [0, 1])):
        np.testing.assert_array_equal(compiled(np.array(x)), want)


def test_adapted_code_converts_a_deeply_nested_list():
    assert duals.grad(lambda x: np.array(nested(3 * x, 12), float).sum())(1.0) == 3


def test_adapted_code_leaves_a_matrix_of_our_numbers_to_numpy():
    def f(x):
        matrix = np.array([[x, 1.0], [2.0, x]], object).view(np.matrix)
        return np.trace(matrix) + np.dot(matrix, matrix)[0, 0]

    assert duals.grad(duals.adapt(f))(3.0) == 8


def test_aux_has_no_dead_number_in_a_list_in_an_array():
    _, aux = duals.grad(lambda x: (x, {"a": boxed(2 * x), "b": 1}), has_aux=True)(1.0)
    assert (aux["a"].tolist(), aux["b"]) == ([2], 1)
    with pytest.raises(ValueError, match="ragged"):
        duals.grad(lambda x: (x, boxed([x])), has_aux=True)(1.0)


def test_a_rule_is_used_for_our_numbers_in_a_deque():
    rounded = duals.registry.elementwise(lambda y, x: 1.0)(lambda x: np.round(list(x)))
    assert duals.grad(lambda x: rounded(collections.deque([x]))[0])(0.3) == 1


def test_a_dict_is_to_a_rule_what_a_closure_is():
    scaled = duals.registry.elementwise(lambda y, x, p: p["k"], None)(lambda x, p: x * p["k"])
    assert duals.grad(lambda k: scaled(2.0, {"k": k}))(3.0) == 2
    with pytest.raises(duals.DerivativeLostError, match="closes over"):
        duals.grad(lambda k: scaled(k, {"k": k}))(3.0)
