"""A seeded share of the sweep that docs/accuracy.md reports."""

import pathlib

import numpy as np
import pytest

from tests.rules import sweep
from tests.rules.elementwise_references import REFERENCES, SPECIAL


@pytest.mark.parametrize("name", REFERENCES)
def test_first_and_second_derivatives_across_the_domain(name):
    grid, count = sweep.split(name)[0], 40
    if name in SPECIAL:  # mpmath needs thousands of digits beyond this range, and is slow with them
        grid, count = grid[:, np.all((abs(grid) > 1e-9) | (grid == 0), axis=0)], 5
    if name in ("k0", "k1", "k0e", "k1e"):  # likewise, between its two series
        grid = grid[:, (grid[0] < 5) | (grid[0] > 200)]
    grid = np.random.default_rng(0).permutation(grid, axis=1)[:, :count]
    for order in (1, 2):
        error, place = sweep.worst(sweep.swept(name), order, grid)
        assert error <= sweep.TARGET, (order, place)


def test_the_page_has_every_operation_and_no_unexplained_miss():
    page = (pathlib.Path(__file__).parents[2] / "docs" / "accuracy.md").read_text("utf-8")
    assert [name for name in (*REFERENCES, *sweep.CASES) if f"| `{name}` |" not in page] == []
    assert "Misses" not in page
