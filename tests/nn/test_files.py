import shutil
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


@pytest.fixture
def earlier(tmp_path):
    """A file that the test must leave as it is, and alone in its folder."""
    path = Path(shutil.copy(FIXTURE, tmp_path))
    yield path
    assert path.read_bytes() == FIXTURE.read_bytes()
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("function", [np.tanh, duals.tanh])
def test_a_function_that_has_a_name_is_saved_by_it(tmp_path, function):
    network = nn.load(FIXTURE)
    nn.save(nn.Network(network.params, [function, "identity"]), tmp_path / "network.npz")
    assert is_the_fixture(nn.load(tmp_path / "network.npz"))


def tanh(z):
    return 2 * np.tanh(z)


@pytest.mark.parametrize("function", [np.sin, lambda z: z, tanh])
def test_any_other_function_is_refused(earlier, function):
    with pytest.raises(TypeError, match=f"{function.__name__} of layer 1 cannot be saved") as caught:
        nn.save(nn.Network.random([1, 2, 1], ["relu", function]), earlier)
    assert isinstance(caught.value, duals.DualsError) and "To keep the parameters" in str(caught.value)


def test_a_write_that_the_system_cuts_short(earlier):
    resource = pytest.importorskip("resource")
    network, limits = nn.Network.random([1000, 1000], ["tanh"]), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            nn.save(network, earlier)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize("step", ["os.chmod", "numpy.savez", "os.fsync", "os.replace"])
def test_a_failure_at_any_step(earlier, monkeypatch, step, error):
    def fail(*args, **kwargs):
        raise error

    monkeypatch.setattr(step, fail)
    with pytest.raises(error):
        nn.save(nn.Network.random([1, 1], ["tanh"]), earlier)


def test_saving_keeps_the_permissions_and_follows_a_link(tmp_path):
    path, link = Path(shutil.copy(FIXTURE, tmp_path)), tmp_path / "link"
    path.chmod(0o600)
    link.symlink_to(path)
    nn.save(nn.Network.random([1, 1], ["relu"]), link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert nn.load(path).activations == ("relu",)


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
