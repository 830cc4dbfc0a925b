"""Our own error in place of another library's that hides its cause."""

import re
import sys

from duals._array.foreign.operands import LABELS
from duals._core.notes import Notes
from duals._tricks.callers import modules_in
from duals.errors import DerivativeLostError, DualsAttributeError, DualsError

LEFT = "_has_left"  # the attribute in which an error names the entered function that it has come out of

# How NumPy and SciPy refuse an array of objects.
_REFUSED = re.compile(
    r"dtype\('O'\)|not supported for the input types|loop of ufunc does not support|[Oo]bject arrays are not"
    r"|^'(float|int|numpy\.\w+)' object has no attribute '(arctan2|hypot|fmod|shape)'"
    r"|Unsupported (dtype|data type).* object|input type 'object'|ObjectDType"
)


def explained(error: Exception, notes: Notes) -> Exception:
    """What to raise for an `error` that has left `f`."""
    better = _better(error, notes)
    return error if better is None else better.with_traceback(error.__traceback__)


def _better(error: Exception, notes: Notes) -> Exception | None:
    if isinstance(notes.error, DerivativeLostError) and "scipy" in sys.modules:
        from duals._scipy.refusals import by_a_solver

        if refusal := by_a_solver(modules_in(error.__traceback__)):
            return refusal
    if isinstance(error, DualsError):
        return None
    if isinstance(notes.error, DerivativeLostError) and _was_hidden(notes.error, error):
        return notes.error  # as NumPy's "setting an array element with a sequence" does
    if LABELS in notes.doubts and type(error) is AttributeError and str(error).startswith("'Tracked"):
        return DualsAttributeError(f"{error}, since {LABELS.what}. {LABELS.way_out}")
    kinds = TypeError | AttributeError | ValueError | RuntimeError
    if notes.has_objects and isinstance(error, kinds) and _REFUSED.search(str(error)):
        return DerivativeLostError(
            "Code that duals does not follow has put derivatives in an array of objects, and a function "
            "has refused that. Write this step with NumPy's functions, joining numbers with np.stack, or "
            f"give it a rule in duals.registry. It said: {error}"
        )
    return None


def _was_hidden(refusal: Exception, error: Exception) -> bool:
    """Whether `error` replaces it, or compiled code has taken it before it reached any Python but ours."""
    if refusal is error.__context__:
        return True
    return next(modules_in(refusal.__traceback__), "duals._array.").startswith("duals._array.")
