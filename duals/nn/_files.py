"""Networks as .npz files. docs/networks.md describes the format."""

import io
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from duals.errors import DualsTypeError, DualsValueError
from duals.nn._activations import NAMED, Activation, label, name_of
from duals.nn._network import Network

_VERSION = 1


def save(network: Network, path: str | os.PathLike[str]) -> None:
    """Write `network` to exactly `path`, as .npz. If that fails, an earlier file there is left whole.

    Raises
    ------
    TypeError
        If an activation is a function that has no name in `Network`, since a file holds no code.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     duals.nn.save(duals.nn.Network.random([2, 1], ["tanh"]), f"{folder}/network.npz")
    ...     duals.nn.load(f"{folder}/network.npz")
    <Network 2 -> 1 tanh>
    """
    if not isinstance(network, Network):
        raise DualsTypeError(f"save takes a Network and then a path, not {type(network).__name__} first.")
    checked = Network(network.params, network.activations)  # they may have been edited
    names = [_stored_name(activation, at) for at, activation in enumerate(checked.activations)]
    arrays: dict[str, Any] = {"format_version": _VERSION, "activations": np.array(names)}
    for at, layer in enumerate(checked.params):
        arrays |= {f"{key}_{at}": _plain(np.asarray(array)) for key, array in layer.items()}
    target = Path(path).resolve()
    # Not from tempfile, which leaves its file behind if Ctrl-C comes just as it is made or removed.
    draft = target.with_name(f".{target.name[:50]}.{os.urandom(8).hex()}")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            np.savez(file, allow_pickle=False, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _stored_name(activation: Activation, at: int) -> str:
    if name := name_of(activation):
        return name
    raise DualsTypeError(
        f"The activation {label(activation)} of layer {at} cannot be saved: a file holds no code, only the "
        f"names {', '.join(NAMED)}. Nothing was written. To keep the parameters, save "
        'Network(network.params, ["identity"] * len(network.params)), and later make '
        "Network(load(path).params, activations)."
    )


def _plain(array: Any) -> Any:
    if array.dtype.kind not in "iuf":
        raise DualsTypeError(f"A saved network's parameters must be plain real arrays, not of {array.dtype}.")
    return array


def load(path: str | os.PathLike[str]) -> Network:
    """The network that `save` wrote to `path`. Nothing in the file is unpickled.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     duals.nn.save(duals.nn.Network.random([2, 1], ["tanh"]), f"{folder}/network.npz")
    ...     duals.nn.load(f"{folder}/network.npz").params[0]["bias"]
    array([0.])
    """
    content = io.BytesIO(Path(path).read_bytes())
    try:
        with np.lib.npyio.NpzFile(content, allow_pickle=False) as file:
            # NumPy stops reading a member at the end of its array, which can skip the checksum.
            if file.zip is not None and (member := file.zip.testzip()):
                raise ValueError(f"{member} fails its checksum")
            version = file["format_version"].item()
            if type(version) is not int or version < 1:
                raise ValueError(f"the format version is {version!r}")
            if version <= _VERSION:
                activations = file["activations"].tolist()
                layers = range(len(activations))
                params = [{key: _plain(file[f"{key}_{at}"]) for key in ("weights", "bias")} for at in layers]
                return Network(params, activations)
    except Exception as error:  # zipfile, zlib and NumPy raise many kinds on a damaged file
        raise DualsValueError(f"{path} is damaged, or was not written by duals.nn.save: {error}") from error
    raise DualsValueError(
        f"{path} has format version {version}, and this duals reads up to {_VERSION}. Upgrade duals."
    )
