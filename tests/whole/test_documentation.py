"""The code in docstrings and in the manual runs, and gives what it shows."""

import doctest
import inspect
import re

import numpy as np
import pytest

import duals
from tests.processes import ROOT, printed_by
from tests.whole.texts import assert_shows, code_of, numbers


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


@pytest.mark.parametrize("name", DOCSTRINGS)
def test_docstring_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(DOCSTRINGS[name], {"np": np, "duals": duals}, name, None, 0)
    assert any(example.want for example in test.examples)
    assert doctest.DocTestRunner(verbose=False).run(test).failed == 0


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    named = {*re.findall(r"^::: duals\.(.*)", page, re.MULTILINE), *re.findall(r"`(\w+)`", page)}
    members = {name for name, x in public_objects().items() if not inspect.ismodule(x)}
    assert {name for name in members if name.rpartition(".")[0] not in members} <= named


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if code_of(page)]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
# A comment on a `print` shows its result, up to any colon, if it starts as numbers or as one of ours does.
SHOWN = r"print\(.*\)  # ((?:[-\d[(]|\w+\()[^:\n]*)"


@each_page
def test_a_page_makes_a_claim_that_can_fail(page):
    assert re.search(rf"^ *(assert|{SHOWN}|print\(error\))", code_of(page), re.MULTILINE)


@each_page
def test_page(page, tmp_path):
    """Its assertions hold, and it prints what it shows. Each `print` runs, so each error shown is raised."""
    lines = code_of(page).splitlines()
    prints = [at for at, line in enumerate(lines) if line.lstrip().startswith("print(")]
    for at in prints:
        lines[at] = lines[at].replace("print(", f"print('<line {at}>', ", 1)
    output = printed_by("\n".join(lines), tmp_path)  # in a process of its own: a page may add to the registry
    _, *parts = re.split(r"<line (\d+)> ?", output)
    printed = dict(zip(map(int, parts[::2]), parts[1::2], strict=True))
    assert [lines[at] for at in prints if at not in printed] == []
    for at in prints:
        if shown := re.search(SHOWN, lines[at]):
            assert_shows(shown[1], numbers(printed[at]), rtol=1e-7)
    for text in re.findall(r"^```\n\n```text\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL):
        assert text.strip() in output
