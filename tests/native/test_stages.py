"""The compiler's folders import each other in one direction."""

import re
from pathlib import Path

import duals._native

STAGES = ["ir", "lowering", "trace", "plan", "codegen", "run"]


def test_a_stage_imports_no_later_one():
    root, later = Path(duals._native.__file__).parent, set()
    for rank, stage in enumerate(STAGES):
        for path in (root / stage).glob("*.py"):
            imported = set(re.findall(r"from duals\._native\.(\w+)", path.read_text("utf-8")))
            later |= {(path.name, other) for other in imported.intersection(STAGES[rank + 1 :])}
    # Whether a product stays native depends on the width of the processor's vectors.
    assert later == {("products.py", "codegen")}
