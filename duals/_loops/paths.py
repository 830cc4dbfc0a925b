"""A Python function as a routine: each of its paths is recorded, and branches join them."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from duals._core.forms import hollow
from duals._core.notes import innermost
from duals._core.tags import is_active, outermost_trace
from duals._core.types import DType, Value
from duals._loops.constants import zeros
from duals._loops.loop import INDEX, ZERO, Function, Values, only_if, repeat
from duals._loops.pruning import checks, pruned
from duals._loops.routine import Routine, Step, Variable, form_of, looked_up, replay, variables
from duals._loops.schedule import Unforeseen, overwrites
from duals._loops.staging import Abandoned, Decision, Mark, Staged, Staging, forbid
from duals._rules.constant import detach, logical_not
from duals._rules.structure import converted, reshaped
from duals._tricks.callers import raise_if_signalled, unwatched


class Recorded(NamedTuple):
    routine: Routine
    captured: list[Value]  # for its last inputs
    has_transforms: bool


class _Path(NamedTuple):
    entries: list[Any]  # steps and decisions
    outputs: list[Value] | None  # or else it cannot be recorded to its end
    reason: str = ""


class Trial:
    """Around a recording, whose failure ends here. Python then runs that code, and meets any real error.

    It fails by being `Abandoned`, or with one of these `errors`.
    """

    failure: type[BaseException] | None = None
    reason = ""

    def __init__(self, *errors: type[Exception]) -> None:
        self._failures = (Abandoned, *(errors or [Exception]))
        self._earlier = {notes: notes.error for notes in innermost()}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: Any, _: object) -> bool:
        is_outer = kind is Abandoned and error.staging.alive  # it is that of a loop around this one
        if is_outer or not isinstance(error, self._failures):
            return False
        raise_if_signalled(error)
        self.failure, self.reason = kind, error.reason if kind is Abandoned else str(error)
        for notes, before in self._earlier.items():
            notes.error = before
        return True


def stage(
    staging: Staging,
    function: Function,
    forms: Values,
    varies: Sequence[bool],
    watching: Callable[[Staging], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext,
) -> Recorded:
    """`function` on values of these `forms`, of which some carry derivatives.

    Each run of it is made inside `watching`. Raises `Abandoned`.
    """
    inputs, paths = [Variable(x.shape, x.dtype) for x in forms], list[_Path]()
    with staging:
        while not paths or staging.turn_back():
            given = list(map(staging.tracer, inputs, forms, varies))
            paths.append(_followed(staging, functools.partial(function, *given), watching))
        ended = [path.outputs for path in paths if path.outputs is not None]
        if not ended:
            staging.give_up(paths[0].reason)
        if len({tuple(x.shape for x in outputs) for outputs in ended}) > 1:
            staging.give_up("the shape of its result depends on a decision")
    inputs += staging.captures
    paths = _without_idle_effects(paths, staging) if staging.subjects else paths
    if len(paths) == 1:
        routine = Routine(inputs, paths[0].entries, ended[0])
    else:
        joined = functools.partial(_joined, paths, 0, _models(ended), inputs)
        with _unwatched(paths):
            forms = [hollow(x.shape, x.dtype) for x in inputs]
            routine = stage(Staging(set()), joined, forms, [False] * len(inputs)).routine
    captured = list(staging.captures.values())
    return Recorded(pruned(routine, routine.outputs, checks), captured, staging.has_transforms)


def _unwatched(paths: list[_Path]) -> contextlib.AbstractContextManager[None]:
    with unwatched():
        is_ours = Routine((), [x for path in paths for x in path.entries if type(x) is Step], ()).is_ours
    return unwatched(is_ours)


def _models(ended: list[list[Value]]) -> list[Variable]:
    return [Variable(x[0].shape, np.result_type(*(y.dtype for y in x))) for x in zip(*ended, strict=True)]


class Part(Protocol):
    """Of a body. Each run starts from the same state."""

    def run(self) -> Values:
        """Follow one path. Its outputs come later."""

    def undo(self) -> None:
        """Note what the run has done if it has ended, and put that back."""

    def outputs(self) -> Sequence[Callable[[], Values]] | None:
        """For each run that has ended, a way to what it has changed. None if those cannot be joined."""


def joined(staging: Staging, mark: Mark, part: Part) -> Values | None:
    """The outputs of `part` after all its paths, so that these do not multiply with those of the rest.

    With only one path, that run stands, and the `mark` says so. Otherwise None means that it has not run.
    """
    paths = list[_Path]()
    with staging.aside(mark):
        while not paths or staging.turn_back():
            try:
                paths.append(last := _followed(staging, part.run))
                if last.outputs is not None and Decision not in map(type, last.entries):
                    mark.joins = False
                    return None
            finally:
                if mark.joins is not False:
                    part.undo()
        ended = [at for at, path in enumerate(paths) if path.outputs is not None]
        if (functions := part.outputs() if ended else None) is None:
            return None
        marks = []
        for at, function in zip(ended, functions, strict=True):
            staging.resume(paths[at].entries)
            marks.append(list(map(is_active, values := function())))
            outputs = list(map(staging.operand, values))
            paths[at] = _Path(staging.own_path(), outputs)
    mark.joins, paths = True, _without_idle_effects(paths, staging)
    made = {x for path in paths for step in path.entries if type(step) is Step for x in step.results}
    known = list(dict.fromkeys(x for path in paths for x in _used(path, 0) if x not in made))
    models = _models([path.outputs for path in paths if path.outputs is not None])
    with _unwatched(paths):
        results = _joined(paths, 0, models, known, *(staging.tracer(x, form_of(x), False) for x in known))
    return [
        staging.tracer(y.variable, y.primal, any(varies)) if type(y) is Staged else y
        for y, *varies in zip(results, *marks, strict=True)
    ]


def _followed(
    staging: Staging, function: Function, watching: Callable[[Staging], Any] = contextlib.nullcontext
) -> _Path:
    earlier = {notes: notes.error for notes in innermost()}
    try:
        with watching(staging):
            outputs = list(map(staging.operand, function()))
        staging.finish_path()
        if any(notes.error is not error for notes, error in earlier.items()):
            staging.give_up("it catches an error of duals'")
        return _Path(staging.own_path(), outputs)
    except Abandoned as abandoned:
        if abandoned.staging is not staging or abandoned.is_final:
            raise
        return _Path(staging.own_path(), None, abandoned.reason)
    except (Exception, SystemExit) as error:
        raise_if_signalled(error)
        if refusal := getattr(outermost_trace(), "refusal", None):  # after which nothing watches the body
            raise refusal from None
        return _Path(
            staging.own_path(),
            None,
            str(error) if type(error) is Unforeseen else f"recording it raised {error!r}",
        )
    finally:
        for notes, before in earlier.items():  # the run in Python meets the same error, if it is a real one
            notes.error = before


def _without_idle_effects(paths: list[_Path], staging: Staging) -> list[_Path]:
    sloping = set[Variable]()
    for path in paths:
        sloping.update(variables(path.outputs or ()))
        for step in reversed(path.entries):
            if (
                type(step) is Step
                and step.operation.kind != "constant"
                and not sloping.isdisjoint(step.results)
            ):
                sloping.update(variables(step.operands))
    idle = {key for key, (step, x) in staging.subjects.items() if step.is_effect and x not in sloping}
    return [path._replace(entries=[x for x in path.entries if id(x) not in idle]) for path in paths]


def _joined(paths: list[_Path], at: int, models: Values, known: list[Variable], *given: Value) -> Values:
    """The outputs of `paths`, which agree before entry number `at`, from the `known` variables' values."""
    values, entries = dict(zip(known, given, strict=True)), paths[0].entries
    fork = next((k for k in range(at, len(entries)) if type(entries[k]) is Decision), len(entries))
    replay(entries[at:fork], values)
    if fork == len(entries):
        outputs = looked_up(paths[0].outputs or (), values)
        return [_widened(x, model.dtype) for x, model in zip(outputs, models, strict=True)]
    condition = reshaped(values[entries[fork].condition], ())
    arms = [[path for path in paths if path.entries[fork].outcome is outcome] for outcome in (True, False)]
    for failing, other in (arms, arms[::-1]):
        if all(path.outputs is None for path in failing):
            forbid(condition if failing is arms[0] else logical_not(condition), reason=failing[0].reason)
            return _joined(other, fork + 1, models, list(values), *values.values())
    starts = _starts([path for path in paths if path.outputs is not None], fork, models, values)
    used = (x for path in paths for x in _used(path, fork + 1) if x in values and x not in starts)
    captures = list(dict.fromkeys(used))
    state = [values.get(x, zeros(x.shape, x.dtype)) for x in starts]
    for is_taken, arm in zip((condition, logical_not(condition)), arms, strict=True):
        given, (path, *others) = (*state, *looked_up(captures, values)), arm
        if others or [x.dtype for x in path.outputs or ()] != [x.dtype for x in models]:
            function = functools.partial(_joined, arm, fork + 1, models, starts + captures)
            state = only_if(is_taken, function, state, given[len(state) :])
        else:  # which needs no second recording
            body = Routine(
                [Variable((), INDEX), *starts, *captures], path.entries[fork + 1 :], path.outputs or ()
            )
            state = repeat(body, ZERO, detach(is_taken, dtype=INDEX), given, most=1)[1]
    return state


def _widened(x: Value, dtype: DType) -> Value:
    """In the dtype that the paths have in common."""
    wide = converted(x, dtype)
    if x.dtype.kind in "iu" and dtype.kind in "fc":
        forbid(abs(wide) >= 2 ** (np.finfo(dtype).nmant + 1), reason="one branch gives a very large integer")
    return wide


def _used(path: _Path, start: int) -> Iterator[Variable]:
    for entry in path.entries[start:]:
        yield from [entry.condition] if type(entry) is Decision else variables(entry.operands)
    yield from variables(path.outputs or ())


def _starts(paths: list[_Path], fork: int, models: Values, known: dict[Variable, Value]) -> list[Variable]:
    """For each output, the value that every path writes or adds to, or else a new variable.

    A branch that starts from that value keeps a table in place, and a running total recognisable.
    """
    sources: dict[Variable, Values] = {}
    for step in (x for path in paths for x in path.entries[fork:] if type(x) is Step):
        if step.body:
            sources.update({x: [old] for x, old in zip(step.results[1:], step.operands[2:], strict=False)})
        elif step.operation.name in ("add", "subtract") or overwrites(step):
            sources[step.results[0]] = step.operands[: 1 + (step.operation.name == "add")]

    def origins(x: Value) -> list[Variable]:
        found, waiting = dict[Variable, None](), [x]
        while waiting:
            if type(x := waiting.pop()) is Variable and x not in found:
                found[x] = None
                waiting += reversed(sources.get(x, ()))
        return [x for x in found if x in known]

    starts: list[Variable] = []
    for model, outputs in zip(models, zip(*(path.outputs or () for path in paths), strict=True), strict=True):
        first, *others = map(origins, outputs)
        common = (x for x in first if x not in starts and all(x in other for other in others))
        fitting = (x for x in common if (x.shape, x.dtype) == (model.shape, model.dtype))
        starts.append(next(fitting, Variable(model.shape, model.dtype)))
    return starts
