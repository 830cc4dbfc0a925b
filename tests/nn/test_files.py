from pathlib import Path

import numpy as np
import pytest

import duals
from duals import nn

# Written by the first release. Never regenerate it: every later version must open it.
FIXTURE = Path(__file__).parent / "fixtures" / "version_1.npz"


def is_the_fixture(network):
    # tanh of (1 + 4 + 0.5, 3 - 2 - 0.5), weighed by (2, -1), plus 0.25
    return network([1.0, 2.0]) == pytest.approx(2 * np.tanh(5.5) - np.tanh(0.5) + 0.25, rel=1e-15)


def test_a_file_of_version_1_opens():
    assert is_the_fixture(nn.load(FIXTURE))


def test_a_round_trip_is_exact(tmp_path):
    network = nn.Network.random([2] * 13, ["relu", "tanh"] * 6)
    network.params[0]["weights"] = network.params[0]["weights"].astype("f4")
    nn.save(network, tmp_path / "no suffix")
    loaded = nn.load(str(tmp_path / "no suffix"))
    np.testing.assert_equal(loaded.params, network.params)
    assert (loaded.activations, loaded.params[0]["weights"].dtype) == (network.activations, "f4")


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    def full_disk(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    path = tmp_path / "network.npz"
    nn.save(nn.load(FIXTURE), path)
    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError, match="No space"):
        nn.save(nn.Network.random([1, 1], ["tanh"]), path)
    assert is_the_fixture(nn.load(path))
    assert list(tmp_path.iterdir()) == [path]


def test_damage_is_reported_or_harmless(tmp_path):
    path, whole, refused = tmp_path / "network.npz", FIXTURE.read_bytes(), 0
    for at in range(0, len(whole), 7):
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]):
            path.write_bytes(content)
            try:
                assert is_the_fixture(nn.load(path))
            except duals.DualsError as error:
                refused += "is damaged" in str(error)
    assert refused > len(whole) // 7


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "version 2.*Upgrade"),
        ({"format_version": "1"}, "damaged"),
        ({"bias_0": np.array([1.0, None])}, "allow_pickle"),
        ({"bias_0": np.zeros(3)}, "Layer 0"),
        ({"activations": ["tanh"] * 3}, "weights_2"),
    ],
)
def test_a_foreign_or_newer_file_is_explained(tmp_path, change, message):
    with np.load(FIXTURE) as arrays:
        np.savez(tmp_path / "changed.npz", **{**arrays, **change})
    with pytest.raises(duals.DualsError, match=message):
        nn.load(tmp_path / "changed.npz")
