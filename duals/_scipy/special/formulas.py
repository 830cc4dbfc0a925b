"""Rules for a ufunc that is a formula in other operations, or the inverse of one."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from duals._core.conventions import quiet
from duals._core.operations import PYTHON_NUMBERS, Constant, Elementwise, Rule
from duals._core.types import Value
from duals._rules.arithmetic import chain
from duals._rules.revalued import revalued
from duals._rules.structure import converted
from duals.errors import DerivativeLostError


def ufunc_named(name: str) -> Any:
    """SciPy's ufunc. Private ones come and go, and a rule for one that is gone is never found."""

    def absent(*_: Value) -> Value:
        raise DerivativeLostError(f"This derivative needs {name}, which this version of SciPy lacks.")

    return getattr(special._ufuncs, name, absent)


@functools.cache
def constant(name: str) -> Constant:
    return Constant(ufunc_named(name))


def like(evaluate: Rule, formula: Rule) -> Rule:
    """The value is from `evaluate`, and the derivatives from `formula`, which gets inexact operands."""
    plain = Constant(evaluate)

    def rule(*operands: Value) -> Value:
        known = plain(*operands)
        precision = np.finfo(known.dtype).dtype

        def inexact(x: Value) -> Value:
            dtype = np.result_type(precision, 1j) if np.iscomplexobj(x) else precision
            return dtype.type(x) if type(x) in PYTHON_NUMBERS else converted(x, dtype)

        return revalued(quiet().run(formula, *map(inexact, operands)), known)

    return rule


def formulas(**by_name: Rule) -> dict[str, Rule]:
    return {name: like(ufunc_named(name), formula) for name, formula in by_name.items()}


def inverse(name: str, slopes: Sequence[Rule], operands: str, own: str) -> Elementwise:
    """The ufunc that solves p = f(...) for one operand, by the implicit function theorem.

    `slopes` are the partials of f. Its `operands` and the ufunc's `own` are named by a letter each.
    """
    (unknown,) = set(operands) - set(own)

    def partial(letter: str, y: Value, *values: Value) -> Value:
        given = {unknown: y, **dict(zip(own, values, strict=True))}

        def slope(by: str) -> Value:
            return slopes[operands.index(by)](given["p"], *(given[x] for x in operands))

        # At an end of the support both slopes may vanish, and the end stays where it is.
        return 1.0 / slope(unknown) if letter == "p" else -chain(slope(letter), 1.0 / slope(unknown))

    return Elementwise(ufunc_named(name), *(functools.partial(partial, letter) for letter in own))
