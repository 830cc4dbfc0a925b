"""`check`: forward mode, reverse mode and finite differences, held against each other."""

import contextlib
import copy
import warnings
from collections.abc import Callable
from typing import Any, TypeVarTuple

import numpy as np
from numpy.random import Generator

from duals._core.conventions import strict
from duals._core.notes import unwitnessed
from duals._core.types import Mode
from duals._transforms.check.differences import Array, Direction
from duals._transforms.check.judge import Judgement
from duals._transforms.check.methods import contest, signs
from duals._transforms.check.problem import Problem
from duals._transforms.check.report import KINK, WRONG, CheckReport
from duals._transforms.directional import jvp, vjp
from duals._transforms.running.lessons import as_learned
from duals.errors import DualsError, DualsTypeError, DualsValueError, SingularPointError

Rest = TypeVarTuple("Rest")

_RANDOM_DIRECTIONS = 3
_SMALLEST = 1e-280  # below this, the steps would underflow


def check(
    f: Callable[[Any, *Rest], object], x: Any, *args: *Rest, order: int = 1, against: Any = None
) -> CheckReport:
    """Compare forward mode, reverse mode and extrapolated finite differences at `x`.

    A small derivative is compared entry by entry, and a large one along seeded random directions.

    Parameters
    ----------
    f, x, *args
        As for ``jacobian(f)(x, *args)``. `f` is also called at many points near `x`. A complex entry of
        `x` counts as two real ones.
    order
        1, or 2 for first and second derivatives.
    against
        Your own derivative of that order, to be compared too: a function with the arguments
        of `f`, or its value at `x`. It is laid out as by `jacobian` or `hessian`, or for a complex
        `x` as by `grad`.

    Returns
    -------
    report
        True when all methods agree, and a table when printed. Its ``verdict`` is ``"agree"``,
        ``"wrong"``, ``"near a kink"`` or ``"differences unreliable here"``. Its ``worst`` names the
        worst entry, and ``alone`` the method that is alone in its answer there, or is None.

    Examples
    --------
    >>> bool(duals.check(np.sin, 1.0, against=np.cos))
    True
    >>> report = duals.check(lambda x: x[0] * x[1], [2.0, 3.0], against=lambda x: [x[1], -x[0]])
    >>> report.verdict, report.worst, report.alone
    ('wrong', 'd f / d x[1]', 'against')
    """
    if not callable(f):
        raise DualsTypeError(f"check takes a function, not {type(f).__name__}.")
    if isinstance(order, bool) or order not in (1, 2):
        raise DualsValueError(f"order must be 1 or 2, not {order!r}.")
    # The warnings would be about points near x.
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"), unwitnessed():
        problem = Problem(f, x, args)
        with contextlib.suppress(Exception):  # each mode will say so in its turn
            vjp(f, x, *args)
        problem.f = as_learned(f)
        return _checked(problem, int(order), against)


def _checked(problem: Problem, order: int, against: Any) -> CheckReport:
    modes, notes = _working_modes(problem, needed=against is None or order == 2)
    found = _judged(problem, 1, against if order == 1 else None, modes)
    if order == 2 and found.verdict < KINK:
        second = _judged(problem, 2, against, modes)
        found = second if second.verdict >= found.verdict else found
        # Those differences were of the modes' own first derivative, so it must be right beside x too.
        if found.verdict < KINK and (beside := _judged_beside(problem, modes)).verdict == WRONG:
            return beside.report([*notes, "These are first derivatives at a point just beside x."])
    if not found.contest.entrywise:
        notes.append("Large derivatives are sampled: u, v and w are seeded random vectors.")
    if found.verdict == WRONG and modes:
        try:
            with strict():
                _try_mode(problem, modes[0])
        except SingularPointError:
            notes.append("x is exactly on a singular point of a step in f. duals.strict() names it.")
    return found.report(notes)


def _try_mode(problem: Problem, mode: Mode) -> None:
    if mode == "forward":
        jvp(problem.evaluate, problem.point, np.ones(problem.point.size))
    else:
        vjp(problem.evaluate, problem.point)[1](np.ones(problem.size))


def _working_modes(problem: Problem, needed: bool) -> tuple[list[Mode], list[str]]:
    """The modes that accept `f`, and a note on each that refuses it. Any other failure is raised."""
    modes: list[Mode] = ["forward", "reverse"]
    notes = []
    for mode in tuple(modes):
        try:
            _try_mode(problem, mode)
        except (DualsError, NotImplementedError) as error:
            modes.remove(mode)
            if needed and not modes:
                raise
            notes.append(f"Left out {mode} mode, which refuses f: {error}")
    return modes, notes


def _axis(problem: Problem, at: int) -> Direction:
    vector = np.zeros(problem.point.size)
    vector[at] = 1
    size = abs(float(problem.point[at]))
    return Direction(problem.input_label(at), vector, size if size > _SMALLEST else 0.0, max(size, 1.0))


def _scaled(x: Array, random: Generator) -> Array:
    """A random change in proportion to `x`. Zeros go up, since a domain often starts there."""
    sizes = np.abs(x)[np.abs(x) > _SMALLEST]
    factors = signs(random, x.size)
    typical = min(np.median(sizes), 1.0) if sizes.size else 1.0
    return np.where(np.abs(x) > _SMALLEST, x * factors, typical * np.abs(factors))


def _judged(problem: Problem, order: int, against: Any, modes: list[Mode]) -> Judgement:
    random, x = np.random.default_rng(0), problem.point
    rivals = contest(problem, order, against, modes, random)

    def judge(*directions: Direction) -> Judgement:
        return Judgement(rivals, x, list(directions), lambda: problem.eps)

    def towards(label: str, vector: Array) -> Direction:
        return Direction(label, vector, 1.0, max(1.0, 1 / np.abs(vector).max()))

    if rivals.entrywise:
        return judge(*(_axis(problem, at) for at in range(x.size)))
    directions = [towards(f"v{at}", _scaled(x, random)) for at in range(_RANDOM_DIRECTIONS)]
    found = judge(*directions, *([_axis(problem, rivals.suspect())] if rivals.suspect else []))
    if found.verdict < KINK:
        return found
    # Find an input that is to blame, by halving the part of the direction that is kept.
    vector = found.directions[found.ranking()[0][0]].vector
    inputs = np.flatnonzero(vector)
    while inputs.size > 1:
        first, second = np.array_split(inputs, 2)
        part = np.zeros(x.size)
        part[first] = vector[first]
        inputs = first if judge(towards("v", part)).verdict >= found.verdict else second
    narrowed = judge(_axis(problem, int(inputs[0])))
    return narrowed if narrowed.verdict >= found.verdict else found


def _judged_beside(problem: Problem, modes: list[Mode]) -> Judgement:
    """The first derivative at a nearby point, or at `x` again if `f` refuses that point."""
    beside = copy.copy(problem)
    beside.point = problem.point + 1e-3 * _scaled(problem.point, np.random.default_rng(1))
    try:
        return _judged(beside, 1, None, modes)
    except Exception:
        return _judged(problem, 1, None, modes)
