"""Extrapolated finite differences with an error estimate, which share no rule with the modes.

The right step is unknown, so `f` is sampled on a geometric ladder of steps to either side.
Richardson extrapolation gives a candidate for each rung and depth, and the best is kept.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

RESOLUTION = 5e-4  # differences are reliable if they would show an error of twice this fraction
_EPS = float(np.finfo(float).eps)
_RATIO = 3.7  # not a power of two, with which rounding errors would repeat from rung to rung
_DEPTH = 4
_SAFETY = 8.0
_FINEST, _COARSEST, _FINEST_AT_ZERO = 1e-13, 0.25, 1e-32
_BLOCK = 4096  # outputs analysed at once


class Direction(NamedTuple):
    label: str
    vector: Array
    size: float  # the step along it that changes x by about its own size; 0 where x is 0
    reach: float  # the larger of `size` and the step that changes x by about 1


class Slopes(NamedTuple):
    """Each field has an entry for each output."""

    value: Array
    error: Array
    kink: Array  # the slopes on the two sides differ, or one is infinite, or f jumps
    variation: Array  # the steepest chord that stands clear of the error: a scale for slopes near 0


def rounding_noise(function: Callable[[Array], Array], x: Array, centre: Array, wobble: Array) -> Array:
    """How much each output jitters near `x`: over tiny steps, fourth differences are all rounding."""
    samples = np.array([function(x + x * wobble * (3.1 * _FINEST * k)) for k in range(1, 10)])
    jitter = np.abs(np.diff(samples, 4, axis=0)).max(axis=0) / 8
    noise: Array = np.fmax(_EPS * np.abs(centre), np.where(np.isfinite(jitter), jitter, 0))
    return noise


def slopes(
    function: Callable[[Array], Array], x: Array, along: Direction, centre: Array, noise: Array, claim: Array
) -> Slopes:
    """The derivative of `function`, whose value at `x` is `centre`.

    `claim` only decides between estimates that the samples support but that contradict each other.
    """
    size = along.size or along.reach
    samples: dict[int, list[Array]] = {}

    def on_ladder(finest: float, coarsest: float) -> Slopes:
        ends = [math.floor((math.log(end) - math.log(size)) / math.log(_RATIO)) for end in (finest, coarsest)]
        rungs = range(ends[0], ends[1] + 1)
        steps = np.exp(math.log(size) + math.log(_RATIO) * np.array(rungs))
        for rung, step in zip(rungs, steps, strict=True):
            if rung not in samples:
                samples[rung] = [function(x + side * along.vector) - centre for side in (step, -step)]
        blocks = []
        for start in range(0, centre.size, _BLOCK):
            part = slice(start, start + _BLOCK)
            right, left = (np.array([samples[rung][side][part] for rung in rungs]) for side in (0, 1))
            blocks.append(_estimate(right, -left, steps[:, None], noise[part], claim[part], size))
        return Slopes(*map(np.concatenate, zip(*blocks, strict=True)))

    found = on_ladder(_FINEST * size, _COARSEST * size)
    scale = found.variation.max()
    if not along.size and np.any(found.kink | (found.error > RESOLUTION * scale)):
        return on_ladder(_FINEST_AT_ZERO, _COARSEST * size)
    # Steps larger than x itself are a last resort: f may not expect x to change sign.
    unsettled = (found.error >= 1e-6 * scale) | (np.abs(found.value - claim) > found.error + 1e-7 * scale)
    if size < along.reach and unsettled.any():
        return on_ladder(_FINEST * size, _COARSEST * along.reach)
    return found


def _estimate(right: Array, left: Array, steps: Array, noise: Array, claim: Array, size: float) -> Slopes:
    """`right` is f(x + h) - f(x) and `left` is f(x) - f(x - h), with a row for each step h, rising."""
    noise = np.fmax(noise, np.minimum(*(_stair(side, steps, size) for side in (right, left))))
    ahead, behind = (_extrapolated(side / steps, steps, 1, noise, claim) for side in (right, left))
    central = _extrapolated((right + left) / (2 * steps), steps, 2, noise, claim)

    def conflict(a: Slopes, b: Slopes) -> Array:
        margin = a.error + b.error + 1e-7 * (np.abs(a.value) + np.abs(b.value))
        differ: Array = np.abs(a.value - b.value) > margin
        return differ

    kink = conflict(ahead, behind) | _diverges(right, steps, noise) | _diverges(left, steps, noise)
    value = np.where(ahead.error <= behind.error, ahead.value, behind.value)
    error = np.minimum(ahead.error, behind.error)
    # Central differences are more accurate, but alone they would step over a kink or a narrow peak.
    better = (central.error < error) & ~conflict(central, ahead) & ~conflict(central, behind)
    variation = np.maximum.reduce([ahead.variation, behind.variation, central.variation])
    return Slopes(
        np.where(better, central.value, value), np.where(better, central.error, error), kink, variation
    )


def _stair(changes: Array, steps: Array, size: float) -> Array:
    """The first change, if it comes within a tiny step: an `f` that rounds coarsely starts out flat."""
    first = np.argmax(changes != 0, axis=0)
    height = np.abs(np.take_along_axis(changes, first[None], 0)[0])
    is_flat = (changes[0] == 0) | (changes[0] == changes[1])
    is_stair = is_flat & (steps[first, 0] < 1e-6 * size) & (changes[-1] != changes[0])
    heights: Array = np.where(is_stair, height, 0)
    return heights


def _diverges(changes: Array, steps: Array, noise: Array) -> Array:
    """Whether the chords steepen by a steady factor as the step shrinks, as at a jump or at √0."""
    chords = changes[:5] / steps[:5]
    growth = chords[:-1] / chords[1:]
    steady = (growth.min(axis=0) > 1.1) & (growth.max(axis=0) < 1.05 * growth.min(axis=0))
    diverges: Array = steady & (np.abs(changes[0]) > 1e4 * noise)
    return diverges


def _extrapolated(chords: Array, steps: Array, power: int, noise: Array, claim: Array) -> Slopes:
    """The limit of `chords`, whose error is a series in the step to the `power`."""
    table, candidates = chords, []
    for depth in range(1, _DEPTH + 1):
        table = table[:-1] + (table[:-1] - table[1:]) / (_RATIO ** (power * depth) - 1)
        finest = steps[: len(table) - 1]
        # Whatever f does on finer rungs is noise to this one. That rules out agreement by chance.
        misfit = np.maximum.accumulate(np.abs(np.diff(table, axis=0)) * finest)
        bound = _SAFETY * np.maximum(np.maximum(misfit, misfit[2]), noise) / finest
        chord = np.maximum(np.abs(chords[: len(bound)]), np.abs(chords[depth:-1]))
        clear = np.where(bound < RESOLUTION * chord, chord, 0)
        candidates.append((table[:-1], np.where(np.isnan(bound), np.inf, bound), clear))
    values, errors, variations = map(np.concatenate, zip(*candidates, strict=True))

    def best(errors: Array) -> list[Array]:
        at = errors.argmin(axis=0)[None]
        return [np.take_along_axis(field, at, 0)[0] for field in (values, errors, variations)]

    value, error, variation = best(errors)
    # f can have two slopes at two scales: small steps may round away, and large ones stride over a
    # wave. A rival wins if the first estimate saw only noise, or if it is much nearer to the claim.
    is_rival = (np.abs(values - value) > errors + error) & (errors <= 0.05 * np.abs(values))
    is_rival &= (np.abs(values - claim) < 0.5 * np.abs(value - claim)) | ((variation == 0) & (variations > 0))
    rival, rival_error, _ = best(np.where(is_rival, errors, np.inf))
    wins = is_rival.any(axis=0)
    value, error = np.where(wins, rival, value), np.where(wins, rival_error, error)
    return Slopes(value, error, np.zeros_like(wins), variations.max(axis=0))
