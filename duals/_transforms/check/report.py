"""The result of `check`."""

import dataclasses

VERDICTS = ("agree", "differences unreliable here", "near a kink", "wrong")  # from best to worst
AGREE, UNRELIABLE, KINK, WRONG = range(4)

_MEANINGS = (
    "All methods agree.",
    "Unconfirmed: differences unreliable here. f is too noisy, steep or flat for them, or is not finite.",
    "Unconfirmed: near a kink. The slopes on the two sides differ, or f jumps or is infinitely steep.",
    "A derivative is wrong.",
)


@dataclasses.dataclass(frozen=True, repr=False)
class CheckReport:
    """The result of `check`: true when all methods agree, and a table when printed.

    Attributes
    ----------
    verdict
        ``"agree"``, ``"wrong"``, ``"near a kink"`` or ``"differences unreliable here"``.
    worst
        The name of the worst entry.
    alone
        The method that is alone in its answer there, or None.

    Examples
    --------
    >>> report: duals.CheckReport = duals.check(np.sin, 1.0)
    >>> report.verdict
    'agree'
    """

    __module__ = "duals"  # for a pickle made before anyone has asked for the lazy name

    verdict: str
    worst: str
    alone: str | None
    _table: list[list[str]]
    _notes: list[str]

    def __bool__(self) -> bool:
        return self.verdict == VERDICTS[AGREE]

    def __repr__(self) -> str:
        headline = _MEANINGS[VERDICTS.index(self.verdict)]
        if not self:
            headline += f"\nWorst entry: {self.worst}"
        if self.alone:
            headline += f", where '{self.alone}' stands alone."
        widths = [max(map(len, column)) for column in zip(*self._table, strict=True)]
        table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in self._table]
        return "\n".join([headline, *table, *self._notes])


Report = CheckReport  # stored pickles name this path
