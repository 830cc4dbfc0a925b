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

ROOT = Path(__file__).parents[2]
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


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL))


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if code_of(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    # In a process of its own, since a page may add to the registry; from a file, since adapt reads source.
    Path("page.py").write_text(code_of(page), "utf-8")
    run("page.py")


# A pattern for what each script prints. The numbers are from closed forms, or from solving without duals.
PRINTS = {
    "bratu.py": r"stores 50,601 of .* u = 0\.7971",
    "compiled_routine.py": r"All methods agree",
    "gaussian_process.py": r"1\.389 ± 0\.684\n.* 2\.243 ± 0\.453\n.* 0\.102 ± 0\.010",
    "heat_conduction.py": r"diffusivity 0\.210 .* wall 380\.0 K",
    "hyperelasticity.py": r"width 0\.7241, nominal stress 0\.6951 MPa\nYoung's modulus 1\.164",
    "kepler.py": r"54\.664 ± 0\.225\n.* 31\.001 ± 0\.007\n.* 0\.399 ± 0\.003",
    "option_greeks.py": r"delta 0\.6734, gamma 0\.0194, vega 26\.7769, theta -8\.4892",
    "pade.py": r"f 0\.77683620, Padé 0\.77683620",
    "parallel_sensitivities.py": r" 47 cells",
    "quickstart.py": r"duals +\[-18\. +-8\.\]",
    "stiff_kinetics.py": r"BDF: \[1\.78\d+e-02 7\.27\d+e-08 .*\nRadau: \[1\.78\d+e-02 7\.27\d+e-08 ",
}
EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize(
    "name", sorted({path.name for path in EXAMPLES.glob("*.py")} - {"digits.py", "nist.py"})
)
def test_script(name):
    assert re.search(PRINTS[name], run(EXAMPLES / name))


@pytest.mark.heavy
def test_the_digits_script():
    assert float(re.search(r"held-out images: (.*)%", run(EXAMPLES / "digits.py"))[1]) >= 96
    assert Path("digits_loss.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(not NIST.is_dir(), reason=f"NIST's nonlinear regression files are not in {NIST}")
def test_the_nist_script():
    assert "27 of 27" in run(EXAMPLES / "nist.py", NIST)
