"""The layers that docs/architecture.md describes."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "duals"
LAYERS = [
    ("errors", "_core"),
    ("_rules",),
    ("_modes",),
    ("_array", "_tricks"),
    ("_numbers", "reverse", "registry"),
    ("_adapt",),
    ("_scipy",),
    ("_transforms",),
    ("_native",),
    ("nn",),
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}


def imports():
    """Pairs of dotted names below the package, split up: who imports, and what."""
    for path in PACKAGE.glob("**/*.py"):
        importer = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for top, *rest in ((prefix + alias.name).split(".") for alias in node.names):
                    if top == "duals" and rest and rest[0] in RANK and importer != ("__init__",):
                        yield importer, rest


def test_a_layer_imports_no_later_one():
    later = [(who, what) for who, what in imports() if RANK[what[0]] > RANK[who[0]]]
    assert [(who, what) for who, what in later if what[0] != "_scipy"] == []


def test_no_interpreter_imports_another():
    assert [(who, what) for who, what in imports() if who[0] == what[0] == "_modes"] == []
