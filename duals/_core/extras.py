"""Optional dependencies, imported on first use."""

import importlib
from types import ModuleType

from duals.errors import MissingExtraError


def require(module: str, extra: str, feature: str) -> ModuleType:
    """Import `module`, or say which extra of ours brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{feature} needs {module.partition('.')[0]}, which comes with the extra '{extra}'. "
            f'In a clone of duals, run: pip install ".[{extra}]"'
        ) from error
