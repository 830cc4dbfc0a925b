"""An interpreter that follows each NaN and infinity from the step that made it, entry by entry.

Like the trace of `jit` it lies under all other tags, so it sees the arithmetic of every mode and order as
plain operations. It is also the hook of those tags, and so knows for which step of `f` that is done.
"""

import contextlib
import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeGuard

import numpy as np

from duals._core.conventions import quiet
from duals._core.operations import MOVING, Operation
from duals._core.origins import (
    SPAN,
    Array,
    Evaluation,
    Record,
    Site,
    causes,
    explain,
    likeliest,
    only_moves,
    wild,
)
from duals._core.tags import Hook, MakeHandle, Tag, Tracer, Visit, peek, pin, running, without_derivatives
from duals._core.types import Operands, Params, Shaped
from duals._tricks.callers import Place, users_place
from duals.errors import SingularPointError

# The leaves of the value of `f`, and those of its derivative.
Results = tuple[Sequence[Any], Sequence[Any]]

_AGAIN = "To find the step that made it f must run again, and"
_UNSTEADY = (
    "it has then given another result. Draw random numbers and read iterators outside f, and pass them in."
)
_UNSEEN = (
    "No step that duals follows has made it. f may return it as plain data, or the derivative may be too "
    "large for the precision of the input."
)


class _NeedsArrays(BaseException):
    """Abandons a run before compiled code gets an array of objects where it had floats."""


class Blamed(Tracer):
    """`labels` has one for each wild entry, and 0 elsewhere. It is None if all are finite."""

    __slots__ = ("labels",)

    def __init__(self, tag: "Blame", primal: Shaped, labels: Array | None) -> None:
        self.tag = tag
        self.primal = primal
        self.labels = labels


class _Now(threading.local):
    site: Site | None = None
    awaited: object = None  # what gives the site's value, which every mode computes before the slope
    escaped: Array | None = None  # a label of what its rule has handed to code that we cannot follow


class Blame(Tag):
    differentiates = False
    place: Place | None = None  # of the next step, if that is replayed away from the user's line

    def __init__(self, make_handle: MakeHandle) -> None:
        super().__init__(make_handle)
        self.hook, self.outer = self.hook_for(self), running.tag
        self.records: dict[int, Record] = {}
        self.packed: list[tuple[object, Blamed]] = []  # objects, such as sparse matrices, and their numbers
        self._numbers = itertools.count(1)
        self._inputs: list[int] = []  # the numbers of their records
        self._now = _Now()
        self._sites: dict[int, Site | None] = {}  # by the turn of a node on a tape
        self._copies = weakref.WeakValueDictionary[Hashable, Array]()

    def owns(self, value: object) -> TypeGuard[Blamed]:
        return type(value) is Blamed and value.tag is self

    def input(self, x: Shaped, name: str) -> Blamed:
        labels = self._labelled(x, None, None, given_as=name)
        if labels is not None:
            self._inputs.append(int(labels.max()) // SPAN)
        return Blamed(self, x, labels)

    # The steps of `f`, as the tags above take them.

    def hook_for(self, tag: Tag) -> Hook:
        return functools.partial(self._take, tag)

    def _take(self, tag: Tag, operation: Operation, operands: Operands, params: Params) -> Any:
        step, now = getattr(tag, operation.kind), self._now
        if tag is self and running.tag is self.outer:  # the transform is putting its result together
            return step(operation, operands, params)
        is_outermost = now.site is None
        try:
            if is_outermost:
                for x in operands:
                    if isinstance(x, Tracer):
                        self._adopted(x, "A tangent, or the input of an inner transform,")
                shown = () if operation.coupling in MOVING else causes(operation, operands)
                kept, are_data = list(map(self._kept, shown)), [not isinstance(x, Tracer) for x in shown]
                now.site = Site(operation, self.place or users_place(), kept, are_data)
                now.awaited = operation.evaluate
            y = step(operation, operands, params)
            for part in y if isinstance(y, tuple) else (y,):
                if isinstance(part, Tracer) and is_outermost:
                    self._adopted(part)
                if isinstance(part, Tracer) and (node := getattr(part, "node", None)):
                    self._sites[node.turn] = now.site
            return y
        finally:
            if is_outermost:
                now.site = now.awaited = now.escaped = None

    def visiting(self, visit: Visit) -> Visit:
        def at_its_site(node: Any, cotangent: Shaped) -> None:
            now = self._now
            outer, now.site = now.site, now.site or self._sites.get(node.turn)
            try:
                visit(node, self._adopted(cotangent, "The cotangent"))
            finally:
                now.site = outer

        return at_its_site

    def _adopted(self, x: Shaped, given_as: str = "") -> Shaped:
        """`x` with its plain parts made ours, since plain seeds times plain slopes would overflow unseen."""
        if not isinstance(x, Tracer) or x.tag.order < self.order:
            escaped = None if given_as else self._now.escaped
            return Blamed(self, x, self._labelled(x, escaped, None, given_as=given_as))
        if x.tag is not self:
            x.replace_parts(lambda part: self._adopted(part, given_as))
        return x

    def pin(self, tracer: Tracer) -> Shaped:
        if self._now.site and self.owns(tracer) and tracer.labels is not None:
            self._now.escaped = tracer.labels.max()
        return tracer.primal

    def note_objects(self, tracer: Tracer) -> None:
        if running.watcher is self:  # and not later, for a number that `f` has put in a log
            raise _NeedsArrays

    # The plain operations that those steps come down to.

    def _evaluated(self, operation: Operation, operands: Operands, params: Params) -> Any:
        now, given = self._now, causes(operation, operands)
        values = [np.asarray(peek(x)) for x in given]
        if is_value := now.awaited is operation.evaluate:
            now.awaited = None
        labels = [x.labels if self.owns(x) else None for x in given]
        if operation.writes and params.get("add"):
            # A base of ours hands on its own labels, so a loop of writes need not keep a copy for each.
            hollow = np.broadcast_to(values[0].dtype.type(0), values[0].shape)
            values[0] = hollow if self.owns(operands[0]) else values[0].copy()
        y: Any = operation(*self.primals(operands), **params)

        def blamed(part: Any, at: int | None) -> Any:
            if not issubclass(type(part), np.ndarray | np.generic | Tracer):
                self.packed += [(part, x) for x in operands if self.owns(x) and x.labels is not None][-1:]
                return part
            if not wild(peek(part)).any():  # a constant stays plain, as it is for `f` outside the block
                return part if operation.kind == "constant" else Blamed(self, part, None)
            inherited = self._inherited(operation, peek(part), values, labels, params)
            evaluation = functools.partial(self._evaluation, operation, values, labels, params, at)
            return Blamed(self, part, self._labelled(part, inherited, evaluation, is_value))

        if type(y) is tuple:
            return tuple(map(blamed, y, itertools.count()))
        return blamed(y, None)

    elementwise = linear = bilinear = general = constant = _evaluated

    def _inherited(
        self, operation: Any, y: Array, values: list[Array], labels: list[Array | None], params: Params
    ) -> Array | None:
        """The labels that are quick to pass on, so that most steps need keep no record."""
        if only_moves(operation, params):
            pairs = zip(values[: operation.arity], labels, strict=False)
            moved = [np.zeros(x.shape, np.int64) if own is None else own for x, own in pairs]
            moved[0] = moved[0].copy() if operation.writes else moved[0]
            return np.array(operation.evaluate(*moved, *values[len(moved) :], **params))
        if operation.coupling != "entry":
            return labels[0] if operation.writes else None
        found = np.choose(likeliest(y, values) + 1, [0, *(0 if own is None else own for own in labels)])
        # The input's labels stop here, so that a record shows which step it has entered.
        return np.where(np.isin(found // SPAN, self._inputs), 0, found)

    def _evaluation(
        self, operation: Operation, values: list[Array], labels: list[Any], params: Params, part: int | None
    ) -> Evaluation:
        if only_moves(operation, params):
            return Evaluation(operation, [], [], params, part)
        if operation.writes:
            kept = [values[0], *map(self._kept, values[1:])]
            return Evaluation(operation, kept, [None, *labels[1:]], params, part)
        return Evaluation(operation, list(map(self._kept, values)), labels, params, part)

    def _labelled(
        self,
        y: Shaped,
        inherited: Array | None,
        evaluation: Callable[[], Evaluation] | None,
        is_value: bool = False,
        given_as: str = "",
    ) -> Array | None:
        """The labels of `y`. Wild entries that inherit none get a new record."""
        plain = np.asarray(peek(y))
        if not (mask := wild(plain)).any():
            return None
        labels = np.array(np.where(mask, 0 if inherited is None else inherited, 0), np.int64, order="C")
        if (entries := np.flatnonzero(mask & (labels == 0))).size:
            number, how = next(self._numbers), evaluation() if evaluation else None
            numbers, site = plain.flat[entries], self._now.site
            self.records[number] = Record(plain.shape, entries, numbers, site, how, is_value, given_as)
            labels.flat[entries] = number * SPAN + np.arange(entries.size)
        return labels

    def _kept(self, x: object) -> Array:
        """A copy that is safe from later writes. A matrix used in a loop is copied once."""
        array = np.array(peek(x))
        return self._copies.setdefault((array.shape, array.dtype, hash(array.tobytes())), array)


def require_finite(results: Results, again: Callable[[Blame], Results], make_handle: MakeHandle) -> None:
    """Raise for the first wild entry of `results`. `again` computes them from inputs of the given tag."""
    for which, reached in enumerate(("value", "derivative")):
        for at, leaf in enumerate(results[which]):
            if not (mask := wild(numbers := _numbers_in(leaf))).any():
                continue
            place = int(np.argmax(mask))
            found = f"The {reached} is {np.asarray(numbers).flat[place]}."
            try:
                blame, twins = _followed(again, make_handle)
                twin = twins[which][at]
            except Exception as error:
                raise SingularPointError(f"{found} {_AGAIN} that has failed: {error}") from error
            if (same := wild(_numbers_in(twin))).shape != mask.shape or not same.flat[place]:
                raise SingularPointError(f"{found} {_AGAIN} {_UNSTEADY}")
            twin = next((x for packed, x in blame.packed if packed is twin), without_derivatives(twin))
            if not blame.owns(twin) or twin.labels is None:
                raise SingularPointError(f"{found} {_UNSEEN}")
            origin = quiet().run(explain, blame.records, int(twin.labels.flat[place]))
            raise SingularPointError(f"{origin} It reaches the {reached}.")


def _numbers_in(leaf: Any) -> Any:
    leaf = peek(leaf)
    return leaf.data if hasattr(leaf, "tocsr") else leaf


def _followed(again: Callable[[Blame], Results], make_handle: MakeHandle) -> tuple[Blame, Results]:
    """A user's rule gets handles, which keep each entry's label, or plain arrays if it cannot take those."""

    def run(make_handle: MakeHandle) -> tuple[Blame, Results]:
        try:
            running.watcher = blame = Blame(make_handle)
            return blame, quiet().run(again, blame)
        finally:
            running.watcher = None

    with contextlib.suppress(Exception, _NeedsArrays):
        return run(make_handle)
    return run(lambda tracer: np.array(pin(tracer))[()])
