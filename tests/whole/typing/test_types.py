"""The types that a user's checker sees are precise, and true."""

import runpy
import typing
from pathlib import Path

import mypy.api
import numpy as np
import pytest

import duals
from tests.processes import ROOT
from tests.whole.texts import code_of

SAMPLES = [path for path in Path(__file__).parent.glob("*.py") if not path.name.startswith("test_")]


@pytest.fixture
def page(tmp_path):
    """The manual's example, whose `assert_type` does nothing when it is merely run."""
    path = tmp_path / "page.py"
    path.write_text(code_of(ROOT / "docs" / "types.md"), "utf-8")
    return path


def test_mypy_finds_the_stated_types_and_the_expected_errors(page, monkeypatch):
    monkeypatch.chdir(Path(duals.__file__).parents[1])
    options = ["--strict", "--config-file=", "--follow-imports=silent"]
    output, _, status = mypy.api.run([*options, *map(str, SAMPLES), str(page)])
    assert status == 0, output


def test_only_what_duals_has_made_is_transformed():
    assert isinstance(duals.jit(duals.grad(np.sin)), duals.Transformed)
    assert not any(isinstance(f, duals.Transformed) for f in (np.sin, np.sum, lambda x: x))


def fits(value, annotation):
    kind, parts = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if annotation is typing.Any:
        return True
    if kind is tuple:
        return type(value) is tuple and len(value) == len(parts) and all(map(fits, value, parts))
    if kind is list:
        return type(value) is list and all(fits(item, parts[0]) for item in value)
    if kind is dict:
        return type(value) is dict and all(fits(item, parts[1]) for item in value.values())
    if kind in (duals.Dual, duals.HyperDual):
        return isinstance(value, kind) and fits(value.value, parts[0])
    if isinstance(value, np.ndarray) and parts:
        dtype = parts[-1] if len(parts) == 1 else typing.get_args(parts[1])[0]
        return value.dtype == dtype
    return isinstance(value, kind)


def test_each_stated_type_is_that_of_the_value(page, monkeypatch):
    claims = []
    monkeypatch.setattr(typing, "assert_type", lambda *claim: claims.append(claim))
    for path in (*SAMPLES, page):
        runpy.run_path(str(path))
    assert len(claims) > 150
    assert [claim for claim in claims if not fits(*claim)] == []
