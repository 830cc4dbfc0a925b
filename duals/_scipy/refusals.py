"""What the user is told where SciPy would drop a derivative."""

from collections.abc import Iterable

from duals._array.foreign.objects import adapting_helps
from duals._core.tags import Tracer
from duals.errors import DerivativeLostError

REWRITE = "Write it with NumPy, or give it a rule in duals.registry."

# Code that would fail on an object array, with a message that is no help.
NO_OBJECTS = {
    "scipy.sparse.linalg._dsolve.": "Only adapted code can call it.",
    **dict.fromkeys(["scipy.stats._distn_infrastructure.", "scipy.special._basic.polygamma"], REWRITE),
    **dict.fromkeys(
        ["scipy._lib._util._asarray_validated", "scipy.linalg._basic.", "scipy.linalg._decomp"], REWRITE
    ),
}


def lost(subject: str, value: Tracer, way_out: str = REWRITE) -> DerivativeLostError:
    value.tag.note_conversion()  # for which `jit` adapts
    return DerivativeLostError(f"{subject} would drop the derivative. {way_out}{adapting_helps(value)}")


def by_a_solver(modules: Iterable[str]) -> DerivativeLostError | None:
    """In place of an error that has passed through these `modules`."""
    if not any(module.startswith("scipy.optimize") for module in modules):
        return None
    return DerivativeLostError(
        "SciPy's solvers work on plain floats, and would drop the derivative outside adapted code. For a "
        "root, or a minimum as the root of a gradient, use duals.root, which can run this solver for you."
    )
