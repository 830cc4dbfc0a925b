"""``python -m tests.whole.test_operations_page`` prints docs/operations.md from the registry."""

import subprocess
import sys
import textwrap

from tests.processes import ROOT

INTRODUCTION = """\
# Operations

<!-- Written by: python -m tests.whole.test_operations_page > docs/operations.md -->

This is the registry: every operation that has a derivative rule, by [class](architecture.md). Each works in
every mode and at every order. The other [NumPy functions](numpy.md#what-is-supported) and
[SciPy functions](scipy.md) that duals supports are composed of these, and `duals.registry.operations()` gives
the same list. Names that are not NumPy's or SciPy's are steps inside rules, and may change."""
CLASSES = {
    "elementwise": "Entry by entry, with a partial for each operand.",
    "linear": "Each is its own derivative, and has a transpose.",
    "bilinear": "Products, with a transpose for each factor.",
    "general": "Each has one Jacobian-vector product, which reverse mode transposes.",
    "constant": "Piecewise constant, so their results carry no derivative.",
}


def listed(lead, names):
    return textwrap.fill(f"{lead} " + ", ".join(f"`{name}`" for name in sorted(names)) + ".", 110).strip()


def page():
    import duals
    import duals._scipy.sparse.products
    from duals._core.tags import TABLE

    ours = duals.registry.operations()
    import duals._scipy.special.ufuncs

    parts = [INTRODUCTION]
    for kind, meaning in CLASSES.items():
        parts += [f"## {kind.capitalize()}", meaning, listed("", (x for x in ours if ours[x] == kind))]
    parts += ["## For `scipy.special`", listed("All are elementwise:", TABLE.keys() - ours.keys())]
    kinked = (name for name, operation in TABLE.items() if operation.kink)
    parts += ["## With a kink", listed("A [convention](conventions.md#kinks) gives the slope there:", kinked)]
    return "\n\n".join(parts)


def test_the_page_is_current():
    # In a process of its own, since other tests add to the registry.
    command = [sys.executable, "-m", "tests.whole.test_operations_page"]
    written = subprocess.check_output(command, cwd=ROOT, text=True)
    assert (ROOT / "docs" / "operations.md").read_text("utf-8") == written, __doc__


if __name__ == "__main__":
    print(page())
