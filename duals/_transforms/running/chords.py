"""Whether the chords of a function along a line show a slope that its derivative has missed.

The steps shrink from coarse to fine, and each output is settled as soon as one step explains it: a right
slope usually takes one sample, and a true kink two. An output is accused only if its chords are steady at
two steps, agree on both sides where it has two, and still differ from the slope.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from duals._core.types import Value

FIRST_STEP = 1e-2  # relative to the point
_RATIO = 4.3  # not a power of two, with which rounding errors would repeat from step to step
_FINEST_AT_ZERO = 1e-22  # where the point gives no scale
_TOLERANCE = 2e-5  # relative, on a slope
# A flat zone that holds a step as long as this is part of the model. That of `isclose` is a little narrower.
_MEANT, _MEANT_BY_NAME = 1e-4, 1e-3
_ABOVE_ROUNDING = 1e-6  # a slope that should be zero, and is too large for shares that do not quite cancel
_DETOURS = 14


class Hidden(NamedTuple):
    order: int
    claim: float
    estimate: float


class _Side(NamedTuple):
    """A sample at one step. Each field has a row for each order from 1, and a column for each output."""

    chord: Value
    slope: Value  # the derivative at the far end of the chord
    noise: Value  # in the chord, from rounding


def _steps(eps: float, at_zero: bool) -> Iterator[float]:
    step = FIRST_STEP
    while step > (_FINEST_AT_ZERO if at_zero else 100 * eps):
        yield step
        step /= _RATIO


def _supports(side: _Side, claim: Value, eps: float) -> Value:
    """Whether the function leaves its tangent as a power of the step. The square is the trapezoidal rule."""
    bend, turn = side.chord - claim, side.slope - claim
    allowed = 0.002 * abs(turn) + max(_TOLERANCE, 100 * eps) * abs(side.chord) + side.noise
    power = np.clip(np.rint(2 * turn / bend) / 2, 1.5, 8)
    return (np.fmin(abs(bend - turn / 2), abs(bend - turn / power)) <= allowed) & np.isfinite(allowed)


def _is_a_kink(right: _Side, left: _Side) -> Value:
    """Two straight sides that differ. The orders above then have a jump."""
    bend = np.maximum(abs(right.chord - right.slope), abs(left.chord - left.slope))
    return np.logical_or.accumulate(bend + right.noise + left.noise < 0.05 * abs(right.chord - left.chord))


def _gap(estimate: Value, claim: Value) -> Value:
    return np.where(np.isnan(claim), abs(estimate), abs(estimate - claim))


def _accusation(sides: list[_Side], claim: Value, allowed: float) -> tuple[Value, Value]:
    """The steady estimate against `claim`, or NaN; and the mean of the slopes nearby.

    `sides` has the right and left samples of one step, and then those of the next.
    """
    chords, slopes, noises = (np.array(field) for field in zip(*sides, strict=True))
    exists = np.isfinite(chords[2:])
    exists = np.concatenate([exists, exists])

    def mean(x: Value) -> Value:
        return np.sum(x, 0, where=exists) / exists.sum(0)

    def spread(x: Value) -> Value:
        return np.max(abs(x - mean(x)), 0, where=exists, initial=0)

    estimate = mean(np.concatenate([(_RATIO * chords[2:] - chords[:2]) / (_RATIO - 1)] * 2))
    gap = _gap(estimate, claim)
    # Flat chords may only mean that rounding has absorbed the change, unless the slopes nearby are flat too.
    is_flat = ~np.any(slopes, 0, where=exists) & (abs(claim) > _ABOVE_ROUNDING)
    scale = np.where(is_flat, gap, np.minimum(gap, abs(estimate)))
    # With one side only, a slope that creeps to infinity, as that of x log x does, could pass for steady.
    allowed = np.where(exists.all(0), allowed, 0.002) * scale
    is_steady = (spread(chords) + mean(noises) < allowed) & (spread(slopes) < 0.3 * gap)
    return np.where(is_steady, estimate, np.nan), mean(slopes)


class Evidence(NamedTuple):
    """What is known of the function, beside its samples."""

    at_zero: bool  # whether the line moves an entry that is zero
    rounding: float  # how far the point itself may be off, as a step
    kinds: set[str]  # of the doubts
    has_stairs: bool  # whether it rounds on purpose
    is_meant: Callable[[], bool]  # whether its slope is free to differ from its chords


class Inquiry:
    """`derivatives(step, detour)` has a row for each order from 0, and `centre` is that at step 0.

    With a `detour` number, the point is off the line, while the derivatives are still along it. A finer step
    that supports the slope overrules a coarser one, but for the treads of stairs, and for a narrow zone that
    a tolerance has cut out of a smooth function.
    """

    has_met_a_kink = False

    def __init__(
        self, derivatives: Callable[..., Value], centre: Value, eps: float, evidence: Evidence
    ) -> None:
        self._derivatives, self._eps, self._evidence = derivatives, eps, evidence
        self._values, self._claim = centre[:-1], centre[1:]
        self._is_open = np.logical_and.accumulate(np.isfinite(self._values)) & ~np.isinf(self._claim)
        self._sides: list[_Side] = []  # of the last two steps
        # For each accused output, what the chords say, and the slope nearby.
        self._estimate, self._nearby = np.full((2, *self._claim.shape), np.nan)
        self._is_cut_out = np.zeros(self._claim.shape, bool)

    def hidden_slope(self) -> Hidden | None:
        evidence = self._evidence
        may_be_stairs = bool(evidence.kinds - {"convention", "spectrum"}) and not evidence.has_stairs
        for step in _steps(self._eps, evidence.at_zero):
            self._sample(step)
            if not self._is_open.any():
                break
            if evidence.is_meant():
                return None
            if len(self._sides) == 4:
                self._accuse(step, 0.05 if may_be_stairs else 0.005)
                if may_be_stairs and (hidden := self._convicted(self._is_open & self._persists())):
                    return hidden
        if np.isnan(self._estimate).all():
            return None
        return self._convicted(self._is_cut_out | (self._is_open & ~(self._persists() & evidence.has_stairs)))

    def _gap(self) -> Value:
        return _gap(self._estimate, self._claim)

    def _persists(self) -> Value:
        """Whether the slope is missed beside the point too."""
        return abs(self._nearby - self._estimate) > 0.3 * self._gap()

    def _sample(self, step: float) -> None:
        for signed in (step, -step):
            if not self._is_open.any():
                return
            there = self._derivatives(signed)
            size = abs(there[:-1]) + abs(self._values)
            error = self._eps * size + self._evidence.rounding * abs(there[1:])
            side = _Side((there[:-1] - self._values) / signed, there[1:], 4 * error / step)
            self._sides = [*self._sides[-3:], side]
            self._acquit(_supports(side, self._claim, self._eps), step, self._sides[-3:-2])
        if self._is_open.any():
            is_a_kink = _is_a_kink(*self._sides[-2:])
            self.has_met_a_kink |= bool(np.any(is_a_kink & self._is_open))
            self._acquit(is_a_kink, step, self._sides[-4:-2])

    def _acquit(self, is_explained: Value, step: float, before: list[_Side]) -> None:
        """`before` has the samples one step further out."""
        if np.isnan(self._estimate).all():
            self._is_open &= ~is_explained
            return
        gap, kinds = self._gap(), self._evidence.kinds
        is_explained = is_explained & self._is_open & ~(self._sides[-1].noise > 0.1 * gap)
        self._is_open &= ~is_explained
        if step > (_MEANT_BY_NAME if "tolerance" in kinds else _MEANT):
            return
        if "spectrum" in kinds and "decision" not in kinds:  # a narrow zone of lower rank is meant
            return
        for side in before:
            # Just outside a backlash the slope is full, but the chord falls short by the width of the zone.
            has_slope = abs(side.slope - self._estimate) < 0.1 * gap
            has_chord = abs(side.chord - side.slope) < 0.01 * gap + side.noise
            is_cut_out = (
                (has_slope & has_chord) | (~has_slope & ("decision" in kinds)) | ("tolerance" in kinds)
            )
            self._is_cut_out |= is_explained & is_cut_out & ~self._persists()

    def _accuse(self, step: float, allowed: float) -> None:
        estimate, nearby = _accusation(self._sides, self._claim, allowed)
        suspects = self._is_open & np.isnan(self._estimate) & ~np.isnan(estimate)
        gap = _gap(estimate, self._claim)
        # A kink can be straight on each line through it, as a median is. Its slopes still differ all round.
        for detour in range(1, _DETOURS + 1):
            if not suspects.any():
                return
            there = self._derivatives(step / _RATIO, detour)  # outside the domain, a NaN may be a constant
            is_a_kink = suspects & np.isfinite(there[:-1]) & (abs(there[1:] - nearby) > 0.1 * gap)
            self._is_open &= ~is_a_kink
            suspects &= ~is_a_kink
        self._estimate[suspects], self._nearby[suspects] = estimate[suspects], nearby[suspects]

    def _convicted(self, which: Value) -> Hidden | None:
        for at in map(tuple, np.argwhere(which & ~np.isnan(self._estimate))[:1]):
            return Hidden(int(at[0]) + 1, float(self._claim[at]), float(self._estimate[at]))
        return None
