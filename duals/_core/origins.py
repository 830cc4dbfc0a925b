"""Where a NaN or an infinity has come from: the search back from one entry, and the words for its end.

An entry that is not finite is *wild*. `_modes/blame.py` gives each a label, which names a `Record` and one
of its entries.
"""

import bisect
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from duals._core.operations import MOVING, Operation
from duals._core.types import Params, Shape
from duals._tricks.callers import Place

V = TypeVar("V")
Array = NDArray[Any]
Entry = tuple[int, ...]

SPAN = 1 << 32  # a label is the number of a record times this, plus a place in its `entries`

_NUMPY_NAMES = {
    "fixed_power": "power",
    "select": "where",
    "linear_solve": "solve",
    "amax": "max",
    "amin": "min",
    "update": "assignment",
    "scatter": "assignment",
}


def known_name(operation: Operation) -> str:
    return _NUMPY_NAMES.get(operation.name, operation.name)


def wild(x: Any) -> Array:
    array = np.asarray(x)
    return np.asarray(~np.isfinite(array)) if array.dtype.kind in "fc" else np.zeros(array.shape, bool)


def likeliest(y: Any, operands: Sequence[Any]) -> Array:
    """For each entry of an elementwise `y`, the first operand that is as wild, or else wild at all, or -1."""
    found = np.full(np.shape(y), -1)
    masks = [wild(x) for x in operands]
    alike = [mask & ((x == y) | ((x != x) & (y != y))) for x, mask in zip(operands, masks, strict=True)]
    for choice in (masks, alike):
        for at in reversed(range(len(operands))):
            found = np.where(choice[at], at, found)
    return found


class Site(NamedTuple):
    """A step of `f`, as the user wrote it. All the arithmetic of its rule is put down to it."""

    operation: Operation
    place: Place
    operands: list[Array]  # none if it only moves entries
    are_data: list[bool]  # whether each is plain

    def __str__(self) -> str:
        inside = self.composite and f", inside {self.composite},"
        return f"{known_name(self.operation)}{inside} at {self.place.file}:{self.place.line}"

    @property
    def composite(self) -> str:
        """The function that the user has called, if this step is only a part of it."""
        return "" if self.place.function == known_name(self.operation) else self.place.function

    def entry(self, shape: Shape, entry: Entry) -> Entry | None:
        """Its own entry, from one of a partial, which may broadcast, or of a tangent, which has more axes."""
        if not self.is_elementwise:
            return None
        own = np.broadcast_shapes(*(x.shape for x in self.operands))
        fits = all(have in (1, want) for have, want in zip(shape[::-1], own[::-1], strict=False))
        return ((0,) * len(own) + entry)[len(entry) :] if fits else None

    @property
    def is_elementwise(self) -> bool:
        return self.operation.coupling == "entry"

    def at(self, entry: Entry | None) -> list[Array]:
        """The operands in this entry, or else whole."""
        if entry is None or not self.is_elementwise:
            return self.operands
        return [np.asarray(x[entry]) for x in np.broadcast_arrays(*self.operands)]


class Evaluation(NamedTuple):
    """One operation on plain values, which is the step of a site itself or a part of its rule."""

    operation: Operation
    operands: list[Array]  # none if it only moves entries
    labels: list[Array | None]
    params: Params
    part: int | None  # of a result that is a tuple

    def culprit(self, entry: Entry, number: complex) -> tuple[int, Entry] | None:
        """The operand, and its entry, that has made this wild `number`. None if it was made here."""
        if self.operation.coupling != "entry":
            return self._by_halving(entry)
        own = [_within(x.shape, entry) for x in self.operands]
        at = int(likeliest(number, [x[place] for x, place in zip(self.operands, own, strict=True)]))
        return None if at < 0 else (at, own[at])

    def _by_halving(self, entry: Entry) -> tuple[int, Entry] | None:
        """Mend all wild entries of the operands but the first few, and find how few still spoil `entry`.

        That needs no rule for each operation, and heeds a zero that beats an infinity.
        """
        if not self.operands:
            return None
        flat = np.concatenate([x.ravel() for x in self.operands])
        starts = np.cumsum([0, *(x.size for x in self.operands)])
        suspects = np.flatnonzero(wild(flat))
        suspects = suspects[np.argsort(~np.isnan(flat[suspects]), kind="stable")]
        spread = np.random.default_rng(0).uniform(0.5, 1, suspects.size)  # equal entries would be singular

        def spoil(count: int, scale: float) -> bool:
            mended = flat.copy()
            mended[suspects[count:]] = scale * spread[count:]
            parts = zip(self.operands, np.split(mended, starts[1:-1]), strict=True)
            operands = [(part if x.dtype.kind == "c" else part.real, x) for x, part in parts]
            return self._is_wild([p.astype(x.dtype).reshape(x.shape)[()] for p, x in operands], entry)

        for scale in (1, 4, -1) if suspects.size else ():  # one may be outside the domain of a user's step
            if count := bisect.bisect(range(suspects.size), False, key=lambda n: spoil(n, scale)):
                place = suspects[count - 1]
                at = int(np.searchsorted(starts, place, "right")) - 1
                return at, _unravelled(place - starts[at], self.operands[at].shape)
        return None

    def _is_wild(self, operands: list[Array], entry: Entry) -> bool:
        try:
            y = self.operation.evaluate(*operands, **self.params)
        except Exception:  # such as a matrix that is no longer positive definite
            return False
        return bool(wild(y if self.part is None else y[self.part])[entry])


class Record(NamedTuple):
    """The wild entries of a value that have not simply inherited a label."""

    shape: Shape
    entries: Array  # flat places
    numbers: Array
    site: Site | None  # None outside `f`
    evaluation: Evaluation | None  # None if the value was given, or came out of a user's rule
    is_value: bool  # of the site, and not its slope
    given_as: str = ""


def explain(records: Mapping[int, Record], label: int) -> str:
    """A sentence on the origin of the entry that has this label."""
    reader = ""  # the step that was visited last
    while True:
        record, at = records[label // SPAN], label % SPAN
        entry, number = _unravelled(record.entries[at], record.shape), record.numbers[at]
        if record.given_as:
            return f"{record.given_as} was already {number}{_in(entry)}.{reader}"
        evaluation = record.evaluation
        culprit = evaluation and evaluation.culprit(entry, number)
        if evaluation is None or culprit is None or (labels := evaluation.labels[culprit[0]]) is None:
            return _made(record, entry, number, culprit)
        label = int(labels[culprit[1]])
        reader = f" It enters {_step(record.site, record, entry)}." if record.site and record.is_value else ""


def _made(record: Record, entry: Entry, number: complex, culprit: tuple[int, Entry] | None) -> str:
    """With a `culprit`, which has no label, a plain operand has brought the `number` in."""
    site, evaluation = record.site, record.evaluation
    if site is None:
        return f"The slope overflows to {number} after the last step, in the precision of the result."
    step, computes = _step(site, record, entry), evaluation is not None and bool(evaluation.operands)
    if record.is_value:
        if evaluation and culprit:
            at, place = culprit
            its = "" if site.is_elementwise else _in(place, "its entry")
            return (
                f"Operand {at + 1} was already {evaluation.operands[at][place]}{its} when it entered {step}."
            )
        # A composite marks the outside of its domain with a `where` and a NaN of its own.
        if computes or (site.operation.coupling == "choice" and site.composite):
            return f"The value becomes {number} in {step}."
        return f"An operand was already {number} when it entered {step}."
    if culprit:  # the rule has used the user's data, or else has made a plain NaN of its own
        for at, x in enumerate(site.at(site.entry(record.shape, entry))):
            if site.are_data[at] and (data := x[wild(x)]).size:
                return f"Operand {at + 1} was already {data[0]} when it entered {step}."
    elif evaluation and computes and _only_overflows(evaluation.operation):
        return f"The slope overflows to {number} in the chain rule of {step}."
    return f"The slope becomes {number} in {step}."


def _only_overflows(operation: Operation) -> bool:
    is_product_or_sum = getattr(operation, "linear", None) in ("jointly", "in each")
    return is_product_or_sum or (operation.kind in ("linear", "bilinear") and operation.passes_nan)


def _step(site: Site, record: Record, entry: Entry) -> str:
    own = entry if record.is_value else site.entry(record.shape, entry)
    texts = [np.array2string(x, threshold=9, edgeitems=2) if x.ndim else str(x) for x in site.at(own)]
    operands = " and ".join(" ".join(text.split()) for text in texts)
    where = f", where the {'operands are' if texts[1:] else 'operand is'} {operands}" if texts else ""
    return f"{site}{',' if own else ''}{_in(own)}{where}"


def _in(entry: Entry | None, what: str = "entry") -> str:
    return f" in {what} {list(entry)}" if entry else ""


def _unravelled(place: int, shape: Shape) -> Entry:
    return tuple(map(int, np.unravel_index(place, shape)))


def _within(shape: Shape, entry: Entry) -> Entry:
    """The entry of an operand of this `shape` that is broadcast to `entry`."""
    return tuple(at % size for at, size in zip(entry[len(entry) - len(shape) :], shape, strict=True))


def causes(operation: Operation, operands: Sequence[V]) -> Sequence[V]:
    """The second operand of `revalued` is no datum of the user's, but a library's version of the first."""
    return operands[:1] if operation.name == "revalued" else operands


def only_moves(operation: Operation, params: Params) -> bool:
    return operation.coupling in MOVING and not params.get("add")
