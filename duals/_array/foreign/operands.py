"""Other libraries' arrays as operands. Each counts as its plain array, which must give the same result."""

from typing import Any

import numpy as np

from duals._core.notes import Doubt, doubt, innermost
from duals.errors import DerivativeLostError, DualsTypeError

LABELS = Doubt(
    "foreign",
    "arithmetic with another library's array, such as a Series or a subclass of ndarray, gives a plain "
    "array here, without that library's methods, alignment by label, skipping of NaN, or defaults for "
    "axis and ddof",
    "Convert your data with .to_numpy() or np.asarray first.",
)


def is_foreign(x: Any) -> bool:
    """Whether `x` converts to an array, but has arithmetic of its own."""
    kind = type(x)
    return (
        not issubclass(kind, np.generic)
        and not (issubclass(kind, np.ndarray) and kind.__module__.startswith("numpy"))
        and hasattr(kind, "__array__")
        and hasattr(kind, "__rmul__")
        and not kind.__module__.startswith("duals.")
        and kind.__module__ != "duals"
    )


def note_foreign(x: Any) -> None:
    """Leave a doubt about taking `x` as an array, or refuse where nothing could check that."""
    name = type(x).__name__
    if isinstance(x, np.ma.MaskedArray | np.matrix):
        raise DualsTypeError(
            f"{name} has arithmetic of its own, which duals does not follow. Pass a plain array: "
            "np.asarray(m) with @ for a matrix, or m.compressed() or m.filled(value) for a masked array."
        )
    protocol = getattr(type(x), "__array_ufunc__", np.ndarray.__array_ufunc__)
    if protocol is not np.ndarray.__array_ufunc__ and (isinstance(x, np.ndarray) or _has_units(x)):
        raise DerivativeLostError(  # adapted code may have a stand-in for it
            f"{name} has arithmetic of its own, which duals does not follow. Pass a plain array: for a "
            "quantity, its numbers in the units that you mean, as from q.m_as(unit) or q.to_value(unit)."
        )
    if not is_foreign(x):
        return
    for notes in innermost():
        notes.has_labels = True
    doubt(LABELS)
    if not innermost() and protocol is not np.ndarray.__array_ufunc__ and not _is_a_plain_column(x):
        raise DualsTypeError(
            f"This {name} has labels or missing entries, which a hand-built number would ignore. "
            f"{LABELS.way_out}"
        )


def _has_units(x: Any) -> bool:
    return hasattr(type(x), "units") or hasattr(type(x), "unit")


def _is_a_plain_column(x: Any) -> bool:
    """Whether `x` is of pandas, and neither its alignment nor its skipping of NaN could matter."""
    if not hasattr(type(x), "iloc"):
        return False
    return all(np.array_equal(axis, np.arange(len(axis))) for axis in x.axes) and not np.any(x.isna())
