"""Arrays whose rank the checker knows. It is checked and run as `sample.py` is."""

from typing import TypeVar

import numpy as np

import duals

A = TypeVar("A", bound=duals.NumericArray)


def steps(x: A) -> A:
    return x[1:] - x[:-1]


steps(np.ones(4))
steps(np.linspace(0, 1, 4))
steps(np.zeros((4, 4)))
annotated: duals.NumericArray = np.ones(4)
