"""The package has the shape that docs/architecture.md describes."""

import ast
import re

import pytest

from tests.processes import ROOT

PACKAGE = ROOT / "duals"
# A trick stands beside the code that it serves.
LAYERS = [
    ("_tricks.callers", "_tricks.allocator", "_tricks.classes", "_tricks.threads", "_tricks.__init__"),
    ("errors", "_core"),
    ("_rules",),
    ("_loops",),
    ("_modes",),
    ("_array",),
    ("_numbers", "reverse", "registry"),
    ("_adapt", "_tricks.unadapted"),
    ("_transforms",),
    ("_native", "_tricks.trace_watch", "_tricks.caught_errors"),
    ("_control",),
    ("_solvers",),
    ("_scipy", "_tricks.scipy_conversions", "_tricks.decoys"),
    ("nn",),
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}
SOURCES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path.read_text("utf-8")
    for path in PACKAGE.glob("**/*.py")
    if path != PACKAGE / "__init__.py"
}


def rank(module):
    parts = module.split(".")
    return RANK[".".join(parts[:2]) if parts[0] == "_tricks" else parts[0]]


def imports():
    """Who imports, what, and whether it does so as it loads. Names are dotted, below the package."""
    for who, source in SOURCES.items():
        tree = ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for name in (prefix + alias.name for alias in node.names):
                    if re.match(r"duals\.(_|errors|reverse|registry|nn)", name):
                        yield who, name.removeprefix("duals."), node in tree.body


IMPORTS = list(imports())


def matching(pattern, *folders):
    return {name for name, text in SOURCES.items() if name.startswith(folders) and re.search(pattern, text)}


def test_a_layer_imports_no_later_one_but_for_scipys_which_loads_on_first_use():
    later = [(what, is_eager) for who, what, is_eager in IMPORTS if rank(what) > rank(who)]
    assert {(rank(what), is_eager) for what, is_eager in later} == {(RANK["_scipy"], False)}


def test_no_interpreter_imports_another():
    assert [x for x in IMPORTS if x[0].startswith("_modes") and x[1].startswith("_modes")] == []


def test_only_the_public_modules_lie_at_the_top():
    assert {path.name for path in PACKAGE.glob("*.py")} == {"__init__.py", "errors.py"}


def test_only_tricks_look_at_frames():
    stack = r"_getframe|currentframe|inspect\.stack|walk_tb|walk_stack|setprofile|settrace|sys\.monitoring"
    found = matching(stack + r"|\.(f_back|f_locals|f_globals|f_code|tb_frame)\b", "")
    assert {name.partition(".")[0] for name in found} == {"_tricks"}


def test_the_core_and_the_modes_know_no_other_library_and_use_no_unchecked_value():
    assert matching(r"(?i)scipy|pandas|xarray|import re\b", "_core", "_modes") == set()
    assert matching(r"\bValue\b", "_core", "_modes") == {"_core.types"}


@pytest.mark.parametrize("folder", sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py")))
def test_each_folder_has_tests_and_a_place_in_the_manual(folder):
    assert list((ROOT / "tests" / folder.lstrip("_")).glob("**/test_*.py"))
    assert f"`{folder}/`" in (ROOT / "docs" / "architecture.md").read_text("utf-8")
