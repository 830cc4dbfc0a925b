"""What each method says about a derivative: entry by entry if it is small, or else in projection."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from duals._core.types import Mode, Shape
from duals._transforms.check.differences import Array
from duals._transforms.check.problem import Problem
from duals._transforms.directional import hvp, jvp, vjp
from duals._transforms.matrices import grad, jacobian

_MOST_INPUTS = {1: 100, 2: 30}  # for each order, up to which every entry is checked
_MOST_ENTRIES = 1_000_000
_MOST_OUTPUTS = 5_000  # a reverse Jacobian costs the square of this
_PROJECTIONS = 2
_ALL = slice(None)


class Method(NamedTuple):
    """``along(x, vectors)`` has a line for each vector, with the derivative of the outputs `rows`."""

    along: Callable[[Array, Array], Any]
    rows: slice = _ALL


class Contest(NamedTuple):
    """The methods compete to differentiate `function`, whose outputs `label` names."""

    function: Callable[[Array], Array]
    label: Callable[[int], str]
    methods: dict[str, Method]
    entrywise: bool = False
    suspect: Callable[[], int] | None = None  # the input on which `against` looks worst


def contest(problem: Problem, order: int, against: Any, modes: list[Mode], random: Generator) -> Contest:
    inputs = problem.point.size
    few_entries = problem.size <= _MOST_OUTPUTS and problem.size * inputs**order <= _MOST_ENTRIES
    if inputs <= _MOST_INPUTS[order] and few_entries:
        return _entrywise(problem, order, against, modes)
    project = _projected_first if order == 1 else _projected_second
    return project(problem, against, modes, random)


def _offered(methods: dict[str, Method], against: Any, modes: list[Mode]) -> dict[str, Method]:
    return {name: methods[name] for name in [*modes, *(() if against is None else ("against",))]}


def _entrywise(problem: Problem, order: int, against: Any, modes: list[Mode]) -> Contest:
    """Its methods ignore `vectors`, which are the unit vectors: a product would spread any NaN."""
    inputs = problem.point.size

    def by_mode(mode: Mode) -> Method:
        derivative = jacobian(problem.evaluate, mode=mode)
        if order == 2:
            derivative = jacobian(derivative, mode="forward")  # as `hessian` does
        return Method(lambda x, vectors: derivative(x).reshape(-1, inputs).T)

    def function(x: Array) -> Any:
        if order == 1:
            return problem.evaluate(x, True)
        return jacobian(problem.evaluate, mode=modes[0] if len(modes) == 1 else "auto")(x, True).ravel()

    def label(row: int) -> str:
        if order == 1:
            return f"d {problem.output_label(row)} /"
        return f"d2 {problem.output_label(row // inputs)} / d {problem.input_label(row % inputs)}"

    methods: dict[str, Method] = {mode: by_mode(mode) for mode in modes}
    methods["against"] = Method(lambda x, vectors: problem.given(against, x, order).reshape(-1, inputs).T)
    return Contest(function, label, _offered(methods, against, modes), entrywise=True)


def signs(random: Generator, shape: int | Shape) -> Array:
    """Random numbers of size near 1, so that no entry is left out by chance."""
    numbers: Array = random.choice([-1.0, 1.0], shape) * random.uniform(0.5, 1.5, shape)
    return numbers


def _weights(problem: Problem, count: int, random: Generator) -> Array:
    """Rows u that give every output about the same weight in u·f, however they are scaled."""
    if problem.size == 1:
        return np.ones((1, 1))
    x = problem.point
    centre = problem.evaluate(x, True)
    change = problem.evaluate(x + 1e-9 * np.where(x == 0, 1, x * signs(random, x.size)), True) - centre
    scale = np.fmax(np.abs(centre), 1e9 * np.abs(change))
    sizes: Array = np.where((scale > 1e-200) & (scale < np.inf), scale, 1)
    return signs(random, (count, problem.size)) / sizes


def _projected_first(problem: Problem, against: Any, modes: list[Mode], random: Generator) -> Contest:
    """The outputs are f and then u·f, on which reverse mode is held to u·(Jv) = (Jᵀu)·v."""
    weights = _weights(problem, _PROJECTIONS, random)
    own = problem.size if problem.size > 1 else 0

    def extended(outputs: Array) -> Array:
        return np.concatenate([outputs[:own], weights @ outputs])

    def pulled(x: Array) -> Array:
        return np.array(list(map(vjp(problem.evaluate, x)[1], weights)))

    def suspect() -> int:
        ours, theirs = pulled(problem.point), weights @ problem.given(against, problem.point, 1)
        gap = np.abs(ours - theirs) / (np.abs(ours) + 1e-6 * np.abs(ours).max())
        return int(gap.max(axis=0).argmax())

    methods = {
        "forward": Method(lambda x, vectors: [extended(jvp(problem.evaluate, x, v)[1]) for v in vectors]),
        "reverse": Method(lambda x, vectors: vectors @ pulled(x).T, slice(own, None)),
        "against": Method(lambda x, vectors: extended(problem.given(against, x, 1) @ vectors.T).T),
    }
    return Contest(
        lambda x: extended(problem.evaluate(x, True)),
        lambda row: f"d {problem.output_label(row)} /" if row < max(own, 1) else f"d u{row - own}.f /",
        _offered(methods, against, modes),
        suspect=suspect if against is not None and "reverse" in modes else None,
    )


def _projected_second(problem: Problem, against: Any, modes: list[Mode], random: Generator) -> Contest:
    """The outputs are the gradient of u·f, if reverse mode can give it, and then its slope along w."""
    (weights,) = _weights(problem, 1, random)
    w = signs(random, problem.point.size) * np.where(problem.point == 0, 1, problem.point)
    own = w.size if "reverse" in modes else 0
    name = problem.output_label(0) if problem.size == 1 else "u.f"

    def scalar(x: Any, widened: bool = False) -> Any:
        return np.sum(weights * problem.evaluate(x, widened))

    def slope(x: Any, widened: bool = False) -> Any:
        return jvp(scalar, x, w, widened)[1]

    def extended(gradient: Array) -> Array:
        return np.append(gradient[:own], w @ gradient)

    def given(x: Array, vectors: Array) -> list[Array]:
        return list(map(extended, vectors @ np.tensordot(weights, problem.given(against, x, 2), 1).T))

    methods = {
        "forward": Method(lambda x, vectors: [[jvp(slope, x, v)[1]] for v in vectors], slice(own, None)),
        "reverse": Method(lambda x, vectors: [extended(hvp(scalar, mode="reverse")(x, v)) for v in vectors]),
        "against": Method(given),
    }
    return Contest(
        lambda x: extended(grad(scalar, mode="reverse")(x, True)) if own else np.array([slope(x, True)]),
        lambda row: f"d2 {name} / d {problem.input_label(row) if row < own else 'w'}",
        _offered(methods, against, modes),
    )
