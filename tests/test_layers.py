import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = [
    ("errors", "_typing", "_extras", "_core"),
    ("_rules",),
    ("_modes",),
    ("_array",),
    ("_numbers", "_functions", "_drawing", "_history", "_user_operations", "reverse", "registry"),
    ("_adapt",),
    ("_transforms",),
    ("_native",),
    ("nn",),
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}


def imports():
    """Pairs of dotted names below the package, split up: who imports, and what."""
    for path in ROOT.glob("duals/**/*.py"):
        importer = path.relative_to(ROOT / "duals").with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for top, *rest in ((prefix + alias.name).split(".") for alias in node.names):
                    if top == "duals" and rest and rest[0] in RANK and importer != ("__init__",):
                        yield importer, rest


def test_a_layer_imports_no_later_one():
    assert [(who, what) for who, what in imports() if RANK[what[0]] > RANK[who[0]]] == []


def test_no_interpreter_imports_another():
    assert [(who, what) for who, what in imports() if who[0] == what[0] == "_modes"] == []
