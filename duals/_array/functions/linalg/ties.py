"""What may be differentiated where eigenvalues or singular values repeat, and by which means.

| Used, of a cluster | First order       | Second order      | Higher |
|--------------------|-------------------|-------------------|--------|
| nothing            | exact             | exact             | exact  |
| its values         | exact             | split, by a rerun | raises |
| all its vectors    | exact             | exact             | exact  |
| both               | split, by a rerun | split, both ways  | raises |
| some values        | by convention     | raises            | raises |
| some vectors       | raises            | raises            | raises |

Where `coupling` finds that splitting is not needed, "split" is exact instead.
A spectrum with no close values takes none of these paths, and `jit` guards on just that.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from duals._array.functions.linalg import gaps
from duals._array.functions.linalg.coupling import is_uncoupled
from duals._array.functions.linalg.operands import decide
from duals._array.functions.linalg.watched import numbered, watched
from duals._array.handle import wrap
from duals._core.conventions import policy, quiet, refusal
from duals._core.notes import Doubt, current, doubt
from duals._core.tags import OUTSIDE, Tag, expect, running
from duals._core.types import Value
from duals._core.wrapper import Function
from duals._rules.constant import opaque
from duals._rules.structure import where
from duals.errors import NeedsSplitting, SingularPointError

_PROBLEMS = {
    "defective": "This matrix is defective, or nearly: its eigenvectors do not span the space, so its "
    "eigenvalues have no derivatives. Write a symmetric function of them with trace, det or matrix_power.",
    "higher": "Derivatives beyond the second cannot be found from eigenvalues or singular values that are "
    "repeated or this close. Write the function with trace, det or matrix_power, or move off this point.",
    "small": "These eigenvalues or singular values are repeated, and too small beside the rest of the "
    "problem for this derivative to be found. Rescale the matrix, or use slogdet, solve, pinv or trace.",
    "shifted": "These eigenvalues are repeated zeros, and the number added to them is too small beside the "
    "rest of the problem for this derivative to be found. Add it to the diagonal of the matrix instead.",
    "doubtful": "This matrix is so small that it may be rounding error, as a strain is at a pure rotation, "
    "and this derivative cannot be found from its spectrum. Decompose the matrix before the identity is "
    "subtracted from it, or if the entries are meant, use larger units.",
    "close": "Derivatives beyond the first cannot be found from the vectors of eigenvalues or singular "
    "values that are this close. Write the function in terms of the values alone, or move off this point.",
    "null": "The singular vectors of a zero singular value are arbitrary, and have no derivative. "
    "Slice them off first, as in U[:, :rank], or use pinv or lstsq.",
    "part": "A single vector of a repeated eigenvalue or singular value is arbitrary, and has no derivative. "
    "Use all the vectors of that value at once, as in the projector V[:, :2] @ V[:, :2].T.",
    "one": "This eigenvalue or singular value is repeated, so by itself it has no second derivative. "
    "Use a symmetric function of all the equal values, such as their sum.",
    "both": "Second derivatives cannot be found through both a repeated eigenvalue or singular value and its "
    "vectors, if it is this small or has this many neighbours, or for a hand-built number. Write it "
    "in terms of the values alone, or of the vectors alone, or use a matrix function of scipy.linalg.",
    "rerun": "For this derivative, a function of a repeated eigenvalue or singular value has to be run "
    "twice. Differentiate it with duals.jvp, duals.grad or duals.jacobian.",
}

_CLUSTER = Doubt(
    "spectrum",
    "eigenvalues or singular values are repeated",
    "Write the function with slogdet, trace, solve or matrix_power, or move off this point.",
)


class _Flags(NamedTuple):
    """For each value of a spectrum, whether it is..."""

    equal: Value  # equal to another
    tied: Value  # too close to another for the first derivative of a matrix function
    moved: Value  # moved by splitting
    small: Value  # in need of splitting, and unfit for it
    doubtful: Value  # of a matrix that may be nothing but rounding error
    zero: Value  # among several that are zero, in a matrix that is not
    higher: Value  # too close for its own derivative of this order
    close: Value  # too close to one that it does not equal, for its vector's derivative of this order
    null: Value  # a singular value of zero


def _flags(w: Value, a: Value, together: Value, order: int, singular: bool) -> tuple[Value, ...]:
    size, doubtful = gaps.natural_size(w, a), gaps.may_be_rounding(w, a)
    zero = gaps.negligible(w, size)
    null = (abs(w) <= gaps.noise(w, size)) & singular
    tied = gaps.crowded(gaps.close_pairs(w, size, 1) | together) | doubtful
    moved = gaps.crowded(gaps.within(w, gaps.steps(w, size))) | tied | null
    # Values that tail off towards moved zeros suggest a function that looks at that scale.
    disturbed = moved | (moved & zero).any(-1, keepdims=True)
    never = np.zeros(w.shape, bool)
    flags = _Flags(
        equal=gaps.crowded(together),
        tied=tied,
        moved=moved,
        small=disturbed & gaps.too_small(w, size),
        doubtful=doubtful | never,
        zero=zero & ~zero.all(-1, keepdims=True),
        higher=gaps.crowded(gaps.close_pairs(w, size, order - 1)) | moved if order > 2 else never,
        close=(gaps.close_pairs(w, size, order) & ~together).any(-1) if order > 1 else never,
        null=null,
    )
    return tuple(flags)


def _survey(w: Value, a: Value, order: int, singular: bool) -> tuple[Value, Value]:
    """The equal pairs, and whether any value is near enough to another to need a closer look."""
    together, size = gaps.equal_pairs(w), gaps.natural_size(w, a)
    near = gaps.neighbours(w, size, order)
    unusual = np.count_nonzero(near | together) > w.size or gaps.may_be_rounding(w, a).any()
    return together, np.bool_(unusual or (singular and (w <= gaps.noise(w, size)).any()))


def _groups(w: Value, a: Value, together: Value, order: int) -> tuple[Value, Value]:
    """The pairs of neighbours, and the values that are alone in a spectrum that has unequal ones."""
    pairs = gaps.neighbours(w, gaps.natural_size(w, a), order) | together
    return pairs, ~gaps.crowded(pairs) & (pairs != together).any((-2, -1))[..., None]


def _apart(w: Value, a: Value, singular: bool, fine: bool, zeros: bool) -> Value:
    """The split spectrum. Without `zeros`, these stay, for code that drops them by a threshold."""
    size = gaps.natural_size(w, a)
    zero = gaps.negligible(w, size)
    stays = zero & ~zero.all(-1, keepdims=True) & (not zeros)
    return np.where(stays, w, gaps.split(w, (gaps.fine_steps if fine else gaps.steps)(w, size), singular))


class _Uses:
    """Whether values, and whether vectors, of any cluster have been used."""

    def __init__(self, source: Value = None) -> None:
        self.source = source
        self.kinds: set[str] = set()


# One record for a whole transform, since values and vectors may come from separate calls.
_uses: weakref.WeakKeyDictionary[Tag, _Uses] = weakref.WeakKeyDictionary()


def _uses_for(source: Value) -> _Uses:
    """Outside a transform no run ever ends, so there the record is that of the latest matrix."""
    tag = running.tag
    source = source if tag is OUTSIDE else None
    if tag not in _uses or _uses[tag].source is not source:
        _uses[tag] = _Uses(source)
    return _uses[tag]


def quietly(function: Function, *values: Value, **params: Any) -> Any:
    """`function` of the plain `values`, as data, and without NumPy's warnings."""
    return opaque(
        *values,
        function=lambda *plain: quiet().run(function, *plain, **params),
        name="tests of eigenvalues or rank",
    )


def _hit(labels: Value, flag: Value) -> bool:
    return decide(lambda flag: flag.ravel()[labels].any(), flag)


def _refuse(labels: Value, flag: Value, problem: str) -> None:
    if _hit(labels, flag):
        raise SingularPointError(_PROBLEMS[problem])


def _cuts(labels: Value, pairs: Value) -> Value:
    """Whether `labels` name one of some pair and not the other."""
    used = np.zeros(pairs.shape[:-1], bool)
    used.flat[labels] = True
    return (pairs & used[..., None] & ~used[..., None, :]).any()


def _split_pairs(w: Value, a: Value, fine: bool) -> Value:
    return gaps.within(w, (gaps.fine_steps if fine else gaps.steps)(w, gaps.natural_size(w, a)))


def _by_columns(mask: Value, chosen: Value, others: Value) -> Value:
    """A column that only completes the basis has no entry in `mask`."""
    widths = [(0, 0)] * (mask.ndim - 1) + [(0, chosen.shape[-1] - mask.shape[-1])]
    return where(quietly(lambda mask: np.pad(mask, widths)[..., None, :], mask), chosen, others)


class Ties:
    """The close values in the spectrum `w` of `a`, under a derivative of this `order`.

    `source` is the matrix as the user passed it, and `basis` has the eigenvectors of a Hermitian one.
    """

    def __init__(
        self, w: Value, a: Value, source: Value, order: int, singular: bool = False, basis: Value = None
    ) -> None:
        self.w, self.a, self.source, self.order, self.singular = w, a, source, order, singular
        self.together, unusual = quietly(_survey, w, a, order=order, singular=singular)
        self.labels, self.basis = numbered(w.shape), basis
        self.terms = 0
        self.defective: Value = None
        self.unusual = self.split_values = self.split_vectors = False
        if expect(unusual, False):
            self._look_closer()

    def mark_defective(self, defective: Value) -> None:
        self.defective = defective
        if not self.unusual:
            self._look_closer()

    def _look_closer(self) -> None:
        order, singular = self.order, self.singular
        self.unusual = True
        self.terms = order - 1 if decide(lambda pairs: gaps.crowded(pairs).any(), self.together) else 0
        self.flags = _Flags(*quietly(_flags, self.w, self.a, self.together, order=order, singular=singular))
        notes = getattr(self.source, "tag", OUTSIDE).notes or current.notes
        self.uses = _uses_for(self.source)
        self.notes, self.is_wide = notes, notes is not None and notes.setting.splits == order == 2
        self.rerunning = (bool(notes and notes.setting.splits) and order == 1) or self.is_wide
        # Beside a zero singular value, the rule for unsplit vectors is of first order only.
        self.deficient = singular and order > 1 and decide(np.any, self.flags.null)
        # Splitting shifts the gaps of other values too, so it waits for a need, if `f` can be run again.
        self.unsplit_for_now = order == 2 and notes is not None and not notes.setting.splits
        wanted = self.rerunning or (order == 2 and not self.unsplit_for_now)
        self.split_values = self.is_wide or (wanted and not self._exact_unsplit)
        self.split_vectors = (self.rerunning and self.split_values) or self.deficient
        self.used: dict[str, list[Value]] = {"values": [], "vectors": []}
        if self.split_values and notes is not None:
            notes.checks.append(self._refuse_partial_use)

    def _refuse_partial_use(self) -> None:
        """The large terms that splitting brings cancel only over a whole cluster."""
        kind = "vectors" if self.rerunning else "values"
        if not self.used[kind]:
            return
        pairs = quietly(_split_pairs, self.w, self.a, fine=self.singular and not self.rerunning)
        pairs = quietly(gaps.wide_pairs, self.w) if self.is_wide else pairs
        cut = decide(functools.partial(_cuts, np.concatenate(self.used[kind])), pairs)
        if cut and (self.basis is None or not is_uncoupled(self.a, self.w, self.basis, pairs)):
            raise SingularPointError(_PROBLEMS["part" if self.rerunning else "one"])

    @functools.cached_property
    def _exact_unsplit(self) -> bool:
        """This can cost a sweep of the tape, so it is asked only where splitting would be unsound."""
        flags = self.flags
        if self.basis is None or not decide(np.any, flags.small | (flags.zero & flags.moved)):
            return False
        return not decide(np.any, flags.doubtful) and is_uncoupled(self.a, self.w, self.basis, self.together)

    def attached(self, rule: Callable[[Value, Value, int], Value], vectors: bool) -> Value:
        """The values or the `vectors`, from ``rule(spectrum, pairs that count as equal, terms)``."""
        if self.unusual and self.is_wide and self.notes:
            moves, fails = quietly(gaps.wide_moves, self.w)
            if self.deficient or decide(np.any, fails):
                raise SingularPointError(_PROBLEMS["both"])
            self.notes.split_sign = sign = self.notes.split_sign or 1
            return rule(self.w + sign * moves, np.eye(self.w.shape[-1], dtype=bool), 0)
        if self.split_vectors if vectors else self.split_values:
            fine = self.singular and self.order > 1 and not vectors
            apart = quietly(_apart, self.w, self.a, singular=self.singular, fine=fine, zeros=self.order > 1)
            return rule(apart, np.eye(self.w.shape[-1], dtype=bool), 0)
        result = rule(self.w, self.together, self.terms)
        if not self.unusual or self.order == 1:
            return result
        pairs, alone = quietly(_groups, self.w, self.a, self.together, order=self.order)
        if not decide(np.any, alone):
            return result
        # For a value that is alone, any grouping of the others is exact, and this one has no small gap.
        grouped = rule(self.w, pairs, self.order - 1)
        if isinstance(result, tuple):
            return tuple(_by_columns(alone, *sides) for sides in zip(grouped, result, strict=True))
        return _by_columns(alone, grouped, result) if vectors else where(alone, grouped, result)

    def values(self, w: Value) -> Any:
        """The handle for the values."""
        if not self.unusual:
            return wrap(w)
        return watched(w, self.labels, self._use_values, self.w, self._shift if self.split_values else None)

    def _shift(self, labels: Value, shift: Value) -> None:
        def disturbs(w: Value, a: Value, moved: Value, shift: Value) -> Value:
            size = np.broadcast_to(gaps.natural_size(w, a), w.shape)
            zeros = (moved & gaps.negligible(w, size)).ravel()[labels]
            return (zeros & gaps.is_fine_shift(shift, size.ravel()[labels])).any()

        if not self.singular and decide(disturbs, self.w, self.a, self.flags.moved, shift):
            raise SingularPointError(_PROBLEMS["shifted"])

    def _use_values(self, labels: Value) -> None:
        flags = self.flags
        self._refuse_defective(labels)
        if policy.strict and _hit(labels, flags.equal | flags.null):
            raise refusal("An eigenvalue or singular value is repeated, or a singular value is zero")
        overdue = self.unsplit_for_now and _hit(labels, flags.moved) and not self._exact_unsplit
        if self.order == 2 and (self.split_values or overdue) and not self.singular:
            _refuse(labels, flags.doubtful, "doubtful")
            _refuse(labels, flags.small, "small")
        if overdue:
            raise NeedsSplitting(_PROBLEMS["rerun"])
        if self.order > 2:
            _refuse(labels, flags.higher | self.deficient, "higher")
        self._note(labels, "values")

    def use_vectors(self, labels: Value, arbitrary_if_null: bool = False) -> None:
        flags = self.flags
        self._refuse_defective(labels)
        if policy.strict and _hit(labels, flags.equal):
            raise refusal("The vectors of a repeated eigenvalue or singular value are arbitrary")
        _refuse(labels, flags.null & (flags.tied | arbitrary_if_null), "null")
        self._note(labels, "vectors")
        if self.rerunning and self.split_vectors:
            return
        if decide(functools.partial(_cuts, labels), self.together):
            raise SingularPointError(_PROBLEMS["part"])
        _refuse(labels, flags.close | ((flags.tied | (self.order > 2)) & self.deficient), "close")

    def _refuse_defective(self, labels: Value) -> None:
        if self.defective is not None:
            _refuse(labels, self.defective, "defective")

    def _note(self, labels: Value, kind: str) -> None:
        flags = self.flags
        self.used[kind].append(labels.ravel())
        if not _hit(labels, flags.tied):
            return
        doubt(_CLUSTER)
        self.uses.kinds.add(kind)
        if len(self.uses.kinds) < 2 or self.is_wide:
            return
        if self.order > 1:
            error = NeedsSplitting if self.order == 2 and self.notes else SingularPointError
            raise error(_PROBLEMS["both"])
        if self._exact_unsplit:
            return
        _refuse(labels, flags.doubtful, "doubtful")
        _refuse(labels, flags.tied & (flags.small | flags.zero), "small")
        if not self.rerunning:
            raise NeedsSplitting(_PROBLEMS["rerun"])
