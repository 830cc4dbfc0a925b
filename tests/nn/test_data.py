"""What every entry point does with data that is not a plain array of floats."""

import numpy as np
import pandas as pd
import pytest

import duals
from duals import nn

DATA = np.array([[0, 200], [250, 3], [20, 100]])
WEIGHTS = np.array([[2, 1], [1, 3]])


def layers(weights):
    return [{"weights": weights, "bias": np.zeros(len(weights), np.uint8)}]


def trained(x, y):
    return nn.train(nn.Network.random([2, 2], ["identity"]), x, y, epochs=2)


ENTRIES = {
    "inputs": lambda a: nn.Network(layers(WEIGHTS.astype(np.uint8)), ["identity"])(a),
    "weights": lambda a: nn.Network(layers(a), ["identity"])(WEIGHTS.astype(np.uint8)),
    "outputs": lambda a: nn.squared_loss(a, DATA[::-1].astype(np.uint8)),
    "targets": lambda a: nn.squared_loss(DATA[::-1].astype(np.uint8), a),
    "logits": lambda a: nn.cross_entropy(a, [0, 1, 0]),
    "weights of classes": lambda a: nn.cross_entropy(DATA[::-1].astype(np.uint8), a),
    "examples": lambda a: trained(a, DATA),
    "their targets": lambda a: trained(DATA, a),
    "SGD": lambda a: nn.SGD().step([{"bias": a}], [{"bias": a}])[0]["bias"],
    "Adam": lambda a: nn.Adam().step([{"bias": a}], [{"bias": a}])[0]["bias"],
}
CLEAN = {
    "bytes": DATA.astype(np.uint8),
    "shorts": DATA.astype(np.int16),
    "lists": DATA.tolist(),
    "read-only": np.broadcast_to(DATA, DATA.shape),
    "a matrix": DATA.view(np.matrix),
    "nothing masked": np.ma.array(DATA, mask=False),
    "a frame": pd.DataFrame(DATA.astype(np.uint8), index=[2, 0, 1]),
    "a nullable frame": pd.DataFrame(DATA, dtype="UInt8"),
}
MASKED = np.ma.masked_equal(DATA, 3)
each_entry = pytest.mark.parametrize("entry", ENTRIES.values(), ids=ENTRIES)


@each_entry
@pytest.mark.parametrize("data", CLEAN.values(), ids=CLEAN)
def test_gives_what_floats_give(entry, data):
    np.testing.assert_allclose(entry(data), entry(DATA.astype(float)), rtol=1e-13)


@each_entry
@pytest.mark.parametrize(
    "data",
    [MASKED, list(MASKED), list(map(list, MASKED)), pd.DataFrame(MASKED.tolist(), dtype="UInt8")],
    ids=["array", "rows", "entries", "frame"],
)
def test_refuses_what_is_masked(entry, data):
    with pytest.raises(duals.DualsError, match="masked or missing"):
        entry(data)


@pytest.mark.parametrize("compile_", [lambda f: f, duals.jit])
def test_bytes_and_booleans_do_not_wrap(compile_):
    loss = compile_(lambda a, b: nn.squared_loss(a, b))
    assert loss(np.array([[0]], np.uint8), np.array([[20]], np.uint8)) == 400
    assert loss(np.array([[False, True]]), np.array([[True, False]])) == 2
    assert compile_(lambda a: nn.cross_entropy(a, [0]))(np.array([[-100, 100]], np.int8)) == 200


def test_bytes_leave_a_network_in_single_precision():
    network = nn.Network(layers(WEIGHTS.astype(np.float32)), ["tanh"])
    assert network(DATA.astype(np.uint8)).dtype == np.float32
