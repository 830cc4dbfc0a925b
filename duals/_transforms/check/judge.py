"""Deciding, entry by entry, whether the methods agree, and if not, which is to blame."""

import itertools
from collections.abc import Callable

import numpy as np

from duals._transforms.check.differences import RESOLUTION, Array, Direction, Slopes, rounding_noise, slopes
from duals._transforms.check.methods import Contest, signs
from duals._transforms.check.report import AGREE, KINK, UNRELIABLE, VERDICTS, WRONG, CheckReport

_SHOWN = 5
_CLEAR = 4  # how many times their error estimate differences must be off before a method is wrong


def _or_nan(function: Callable[[Array], Array], like: Array) -> Callable[[Array], Array]:
    """`function` at points that the user did not choose, which may be outside its domain."""

    def guarded(x: Array) -> Array:
        try:
            result = function(x)
        except Exception:
            return np.full(like.shape, np.nan)
        return result if result.shape == like.shape and np.isrealobj(result) else np.full(like.shape, np.nan)

    return guarded


def _finite(x: Array) -> Array:
    return np.where(np.isfinite(x), x, 0)


class Judgement:
    """Every array here has a line for each direction and a column for each output."""

    def __init__(
        self, contest: Contest, x: Array, directions: list[Direction], eps: Callable[[], float]
    ) -> None:
        self.contest, self.x, self.directions = contest, x, directions
        self.vectors = np.array([direction.vector for direction in directions])
        self.centre = contest.function(x)
        self.known = {name: np.zeros(self.centre.size, bool) for name in contest.methods}
        for name, method in contest.methods.items():
            self.known[name][method.rows] = True
        self.claims = self._claims(x)
        self.eps = eps()  # only now is the precision of `against` known
        self.claim = np.zeros((len(directions), self.centre.size))
        for name in reversed(self.claims):
            self.claim = np.where(self.known[name], self.claims[name], self.claim)

        random = np.random.default_rng(0)
        function = _or_nan(contest.function, self.centre)
        noise = rounding_noise(function, x, self.centre, signs(random, x.size))
        found = [
            slopes(function, x, along, self.centre, noise, claim)
            for along, claim in zip(directions, self.claim, strict=True)
        ]
        self.slopes = Slopes(*map(np.array, zip(*found, strict=True)))
        self._set_scales()
        self.spread = np.zeros(self.claim.shape)
        self.verdicts = self._verdicts()
        if self.verdicts.any():
            self._measure_spread(signs(random, (4, x.size)))
            self.verdicts = self._verdicts()
        self.verdict = int(self.verdicts.max())

    def _claims(self, x: Array) -> dict[str, Array]:
        claims = {}
        for name, method in self.contest.methods.items():
            claims[name] = np.zeros((len(self.vectors), self.centre.size))
            claims[name][:, method.rows] = method.along(x, self.vectors)
        return claims

    def _set_scales(self) -> None:
        """An entry that is tiny beside the rest of its row or column need not be resolved by itself."""
        reach = np.array([[along.reach] for along in self.directions])
        size = np.array([[along.size or along.reach] for along in self.directions])
        value, error, _, variation = self.slopes
        self.scale = np.maximum((variation * size).max(axis=0) / reach, variation.max(axis=1, keepdims=True))
        is_flat = (error * reach < 1e-10) | ((value == 0) & (self.claim == 0) & (error < np.inf))
        self.reliable = (error <= RESOLUTION * self.scale) | is_flat
        claim = np.abs(_finite(self.claim))
        terms = ((claim * size).max(axis=0) + np.abs(_finite(self.centre))) / size
        self.rounding = 16 * self.eps * np.minimum(terms, claim.max(axis=0))

    def _measure_spread(self, wobbles: Array) -> None:
        """How far the claims move when x changes in its last digits: no method can be held to less."""
        here = np.array(list(self.claims.values()))
        claims = _or_nan(lambda x: np.array(list(self._claims(x).values())), here)
        for wobble in wobbles:
            moved = np.abs(claims(self.x * (1 + 2 * self.eps * wobble)) - here).max(axis=0)
            self.spread = np.maximum(self.spread, 2 * _finite(moved))

    def _excess(self, a: Array, b: Array, error: Array) -> Array:
        """The gap between two answers, as a multiple of what is allowed."""
        relative = min(max(1e-7, 500 * self.eps), 0.01)
        allowed = relative * np.maximum(np.abs(a), np.abs(b)) + self.rounding + self.spread + error
        same = (a == b) | (np.isnan(a) & np.isnan(b))
        ratios: Array = np.where(same, 0, np.nan_to_num(np.abs(a - b) / allowed, nan=np.inf))
        return ratios

    def _verdicts(self) -> Array:
        value, error, kink, _ = self.slopes
        self.gaps: dict[tuple[str, str], Array] = {}
        wrong, off = np.zeros(value.shape, bool), np.zeros(value.shape, bool)
        for (first, a), (second, b) in itertools.combinations(self.claims.items(), 2):
            gap = self._excess(a, b, np.where(self.reliable, error, 0))
            self.gaps[first, second] = gap = np.where(self.known[first] & self.known[second], gap, 0)
            # On a kink the modes share a convention, but the user may have another.
            wrong |= (gap > 1) & (~kink | (np.isfinite(a - b) & (second != "against")))
        decisive = (self.reliable | (error < 0.02 * np.abs(value))) & ~kink
        for name, claim in self.claims.items():
            gap = np.where(self.known[name], self._excess(claim, value, error), 0)
            self.gaps[name, "differences"] = gap
            off |= gap > 1
            wrong |= self.known[name] & decisive & (self._excess(claim, value, _CLEAR * error) > 1)
        shaky = (self.spread > 0.01 * self.scale) & (self.spread > error)
        verdicts = np.select([wrong, kink, off | shaky | ~self.reliable], [WRONG, KINK, UNRELIABLE], AGREE)
        return np.where(np.any(list(self.known.values()), axis=0), verdicts, AGREE)

    def ranking(self) -> list[tuple[int, int]]:
        """The worst few (direction, output), worst first."""
        gaps: Array = np.max(list(self.gaps.values()), axis=0)
        order = np.lexsort((-gaps.ravel(), -self.verdicts.ravel()))[:_SHOWN]
        return [divmod(int(at), self.centre.size) for at in order]

    def _alone(self, entry: tuple[int, int]) -> str | None:
        """The one method that disagrees with all the others, if they agree among themselves."""
        names = [name for name in self.claims if self.known[name][entry[1]]]
        if np.isfinite(self.slopes.error[entry]) and not self.slopes.kink[entry]:
            names.append("differences")
        pairs = list(itertools.combinations(names, 2))
        split = [pair for pair in pairs if self.gaps[pair][entry] > 1]
        blamed = [name for name in names if split and all(name in pair for pair in split)]
        if len(blamed) == 2 and "differences" in names and len(names) == 2:
            return next(name for name in blamed if name != "differences")  # the other is the witness
        return blamed[0] if len(blamed) == 1 else None

    def report(self, notes: list[str]) -> CheckReport:
        entries = self.ranking()
        table = [["entry", *self.claims, "differences", "+/-", "verdict"]]
        for entry in entries:
            line, row = entry
            table.append(
                [
                    f"{self.contest.label(row)} d {self.directions[line].label}",
                    *(
                        f"{claim[entry]:.10g}" if self.known[name][row] else ""
                        for name, claim in self.claims.items()
                    ),
                    f"{self.slopes.value[entry]:.10g}",
                    f"{self.slopes.error[entry]:.0e}",
                    VERDICTS[self.verdicts[entry]],
                ]
            )
        alone = self._alone(entries[0]) if self.verdict == WRONG else None
        return CheckReport(VERDICTS[self.verdict], table[1][0], alone, table, notes)
