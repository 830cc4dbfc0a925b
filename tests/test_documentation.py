"""Every example that a user can read runs as it stands."""

import doctest
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import duals

ROOT = Path(__file__).parents[1]
NIST = ROOT.parent / "shared" / "data" / "nist-strd"


def public_objects():
    found = {name: getattr(duals, name) for name in duals.__all__}
    for name, module in list(found.items()):
        if inspect.ismodule(module):
            found |= {f"{name}.{member}": getattr(module, member) for member in module.__all__}
    for name, kind in list(found.items()):
        if inspect.isclass(kind):
            found |= {f"{name}.{key}": getattr(kind, key) for key in vars(kind) if not key.startswith("_")}
    return found


DOCSTRINGS = {name: text for name, x in public_objects().items() if ">>>" in (text := x.__doc__ or "")}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", DOCSTRINGS)
def test_docstring_example(name):
    test = doctest.DocTestParser().get_doctest(DOCSTRINGS[name], {"np": np, "duals": duals}, name, None, 0)
    assert doctest.DocTestRunner(verbose=False).run(test).failed == 0


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    named = {*re.findall(r"^::: duals\.(.*)", page, re.MULTILINE), *re.findall(r"`(\w+)`", page)}
    members = {name for name, x in public_objects().items() if not inspect.ismodule(x)}
    assert {name for name in members if name.rpartition(".")[0] not in members} <= named


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def run(script, *args):
    environment = os.environ | {"MPLBACKEND": "Agg", "PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
    command = [sys.executable, script, *args]
    done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name)
def test_page(page):
    # In a process of its own, since a page may add to the registry; from a file, since adapt reads source.
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    Path("page.py").write_text("\n".join(blocks), "utf-8")
    run("page.py")


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.name)
def test_script(script):
    if script.name != "nist.py":
        assert run(script)
    elif NIST.is_dir():
        assert "27 of 27" in run(script, NIST)
    else:
        pytest.skip(f"NIST's nonlinear regression files are not in {NIST}")
