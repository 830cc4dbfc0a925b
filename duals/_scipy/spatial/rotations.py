"""Rotations and rigid transforms. SciPy has each compiled function in Python too, and that is entered.

A few of those take a short cut at special values, which is right for the value but not for the slope.
"""

import functools
from typing import Any

import numpy as np

from duals._adapt.arrays.promotable import call
from duals._adapt.runtime import calls
from duals._adapt.substitutes.faithful import is_finite, outcome, pin_all
from duals._array.dispatch import on_values
from duals._array.handle import as_value
from duals._core.tags import derivative_order
from duals._core.wrapper import Function
from duals._scipy.parts import fixed, guard, moves, ours, valued
from duals._scipy.rules import loaded, replacement

_ROTATION, _RIGID = "scipy.spatial.transform._rotation", "scipy.spatial.transform._rigid_transform"
_IN_PYTHON = {
    _ROTATION: """align_vectors apply approx_equal as_matrix as_mrp as_quat as_rotvec compose_quat
        from_davenport from_euler from_mrp from_quat from_rotvec inv magnitude mean setitem""",
    _RIGID: """apply as_dual_quat as_exp_coords compose_transforms from_dual_quat
        from_exp_coords from_matrix from_rotation from_translation inv mean normalize_dual_quaternion
        setitem""",
}
_CLOSE = 1e-6  # far above rounding, so that compiled code decides alike
_MOST_STEPS = 20


def _in_python(home: str, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return calls.entered(loaded(f"{home}_xp.{name}"))(*args, **kwargs)


def _by_its_python(home: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """The compiled function rejects some values that are not finite, which the one in Python lets through."""
    result = _in_python(home, original.__name__, *args, **kwargs)
    if not all(map(is_finite, ours(args, kwargs, result))):
        pin_all(ours(args, kwargs))
        outcome(original, args, kwargs)
    return result


for _home, _names in _IN_PYTHON.items():
    replacement(*(f"{_home}_cy.{name}" for name in _names.split()))(functools.partial(_by_its_python, _home))


@replacement(f"{_ROTATION}_cy.as_euler", f"{_ROTATION}_cy.as_davenport")
def _angles(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """The two versions may give half a turn with different signs."""
    angles = _by_its_python(_ROTATION, original, *args, **kwargs)
    sizes = abs(fixed(angles))
    if np.all((abs(sizes - np.pi) > _CLOSE) & (abs(sizes - 180) > _CLOSE)):
        return angles
    return valued(angles, call(on_values(original), args, kwargs | {"suppress_warnings": True}))


def _nearest_rotation(matrix: Any) -> Any:
    """By Newton's steps, each of which doubles the orders that are exact. An SVD would have equal values."""
    further = derivative_order(as_value(matrix)).bit_length()
    for _ in range(_MOST_STEPS):
        if np.all(abs(fixed(matrix) @ fixed(matrix).mT - np.eye(3)) < _CLOSE):
            break
        matrix = _towards_a_rotation(matrix)
    for _ in range(further + 1):
        matrix = _towards_a_rotation(matrix)
    return matrix


def _towards_a_rotation(matrix: Any) -> Any:
    """The mean of the matrix, scaled to a determinant of 1, and of its transposed inverse."""
    cofactors = np.cross(np.roll(matrix, -1, -2), np.roll(matrix, -2, -2))
    scale = np.cbrt(np.sum(matrix[..., :1, :] * cofactors[..., :1, :], -1, keepdims=True))
    return (matrix + cofactors / scale) / (2 * scale)


@replacement(f"{_ROTATION}_cy.from_matrix", f"{_ROTATION}_xp.from_matrix")
def _from_matrix(original: Function, matrix: Any, assume_valid: bool = False) -> Any:
    """SciPy leaves a rotation as it is, but takes the matrices beside it to the nearest one."""
    outcome(original, (matrix, assume_valid), {})
    if not assume_valid:
        guard(np.linalg.det(fixed(matrix)) > 0)
        matrix = _nearest_rotation(matrix)
    return _in_python(_ROTATION, "from_matrix", matrix, assume_valid=True)


def _power(home: str, exp: str, log: str, original: Function, x: Any, n: Any) -> Any:
    """SciPy has special cases for the powers 0, 1 and −1."""
    if not moves(n):
        return _in_python(home, "pow", x, n)
    outcome(original, (x, n), {})
    return _in_python(home, exp, n * _in_python(home, log, x))


for _home, _exp, _log in (
    (_ROTATION, "from_rotvec", "as_rotvec"),
    (_RIGID, "from_exp_coords", "as_exp_coords"),
):
    replacement(f"{_home}_cy.pow", f"{_home}_xp.pow")(functools.partial(_power, _home, _exp, _log))
