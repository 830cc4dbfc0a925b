"""Our own error in place of another library's that hides its cause."""

from duals._array.foreign.homes import is_installed
from duals._array.foreign.operands import LABELS
from duals._core.notes import Notes
from duals._tricks.callers import modules_in
from duals.errors import DerivativeLostError, DualsError

LEFT = "_has_left"  # the attribute in which an error names the entered function that it has come out of
_SUSPECTED = "_is_suspected"  # and that in which it says how our numbers may have caused it
WAY_OUT = "Write that step with NumPy, or give it a rule in duals.registry."
_BY_A_SOLVER = (
    "SciPy's solvers work on plain floats, and would drop the derivative outside adapted code. For a "
    "root, or a minimum as the root of a gradient, use duals.root, which can run this solver for you."
)


def explained(error: Exception, notes: Notes) -> Exception:
    """What to raise for an `error` that has left `f`."""
    if (better := _better(error, notes)) is not None:
        return better.with_traceback(error.__traceback__)
    if not isinstance(error, DualsError) and (cause := _cause(error, notes)):
        vars(error)[_SUSPECTED] = cause
    return error


def refusal_for(error: Exception) -> DerivativeLostError:
    """For an error that `is_suspected`, once a plain call has done without it."""
    return DerivativeLostError(f"{getattr(error, _SUSPECTED)} The error was {type(error).__name__}: {error}")


def is_suspected(error: Exception) -> bool:
    return _SUSPECTED in vars(error)


def _cause(error: Exception, notes: Notes) -> str:
    modules = list(modules_in(error.__traceback__))
    if "duals._transforms.workers" in modules:  # the caller's own pass has taken our numbers
        return ""
    packages = (x.partition(".")[0] for x in modules if is_installed(x))
    library = vars(error).get(LEFT) or next((x for x in packages if x != "duals"), "")
    if not library and not isinstance(error, TypeError | AttributeError) and not notes.has_objects:
        return ""
    if LABELS in notes.doubts:
        return f"f fails under duals, perhaps since {LABELS.what}. {LABELS.way_out}"
    if notes.has_objects and LEFT not in vars(error):
        return (
            "Code that duals does not follow has put derivatives in an array of objects, and a function "
            "has refused that. Write this step with NumPy's functions, joining numbers with np.stack, or "
            "give it a rule in duals.registry."
        )
    if library:
        return f"duals cannot follow {library}, which fails on numbers that carry a derivative. {WAY_OUT}"
    return (
        f"A step of f takes floats, but not numbers that carry a derivative. {WAY_OUT} To log or store a "
        "value, pass duals.stop_gradient(x)."
    )


def _better(error: Exception, notes: Notes) -> Exception | None:
    if not isinstance(refusal := notes.error, DerivativeLostError):
        return None
    if any(module.startswith("scipy.optimize") for module in modules_in(error.__traceback__)):
        return DerivativeLostError(_BY_A_SOLVER)
    # NumPy hides one behind "setting an array element with a sequence".
    return refusal if not isinstance(error, DualsError) and _was_hidden(refusal, error) else None


def _was_hidden(refusal: Exception, error: Exception) -> bool:
    """Whether `error` replaces it, or compiled code has taken it before it reached any Python but ours."""
    if refusal is error.__context__:
        return True
    return next(modules_in(refusal.__traceback__), "duals._array.").startswith("duals._array.")
