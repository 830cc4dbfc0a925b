"""The methods of short numbers, written by running forward mode on the names of their parts.

Anything unusual, such as a kink, a zero divisor, an overflow or another kind of operand, goes to the general
method, which knows the conventions and gives NumPy's warnings. The product of a `Dual` begins:

    tag0, a0, a1 = self._parts
    kind = type(other)
    if kind is Dual:
        other_tag0, b0, b1 = other._parts
        v0 = a0 * b0
        if 0.0 < v0 * v0 < 1e999 and other_tag0 is tag0 and tag0.alive:
            result = new(Dual)
            result._parts = tag0, v0, b0 * a1 + a0 * b1
            result._tracer = None
            return result
"""

import contextlib
import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from duals._array.handle import SCALARS, Handle
from duals._array.short.layouts import Layout, extents
from duals._array.ufuncs import rule_of
from duals._core.conventions import policy
from duals._core.notes import Notes, Setting, current
from duals._core.script import Script
from duals._core.tags import OUTSIDE
from duals._core.types import Value
from duals._modes.forward import Forward, ForwardTracer
from duals._modes.source import NAMES, Named, Source, Unwritable
from duals._tricks.callers import raise_if_signalled

Method = Callable[..., Any]

_SUMS, _PRODUCTS = (np.add, np.subtract, np.negative, np.positive), (np.multiply, np.square)


class Kinds(NamedTuple):
    """The classes of short number that a method meets."""

    layout: Layout
    own: type  # of `self`
    numpys: type  # for a NumPy scalar. If `own` is another, it stands for a Python float
    pythons: type


def method(kinds: Kinds, ufunc: Any, general: Method, is_an_operator: bool, is_reflected: bool) -> Method:
    """`ufunc` of a short number, and perhaps of one more operand. It gives what `general` would."""
    script = Script(**NAMES, general=general, new=object.__new__, parts=vars(Handle)["_view"].__get__)
    tags = [f"tag{at}" for at in range(len(kinds.layout))]
    own, numpys, pythons = map(script.refer, (kinds.own, kinds.numpys, kinds.pythons))
    # A transform's handle tests the name of each attribute, and a `Dual` has a constructor for users.
    parts_of, new = ("parts({})", "{}()") if kinds.own in SCALARS else ("{}._parts", "new({})")

    def unpacked(operand: str, letter: str, tags: list[str]) -> str:
        return f"{', '.join([*tags, *_names(letter, kinds.layout)])} = {parts_of.format(operand)}"

    @functools.cache
    def ways(ufunc: Any, letters: str, active: str) -> list[tuple[list[str], str, list[str]]]:
        return list(_written(script, ufunc, kinds.layout, letters, active, is_an_operator))

    def step(ufunc: Any, letters: str, active: str, other: str, *tests: str) -> list[str]:
        """An operator on two of Python's numbers gives another. `other` is "python" for one of those."""
        lines = []
        for before, condition, results in ways(ufunc, letters, active):
            lines += [
                *before,
                f"if {' and '.join([condition, *tests, f'{tags[-1]}.alive'])}:",
                f"    result = {new.format(own if is_an_operator and other == 'python' else numpys)}",
                f"    result._parts = {', '.join([*tags, *results])}",
                "    result._tracer = None",
                "    return result",
            ]
        return lines or ["pass"]

    def cases() -> dict[str, list[str]]:
        """For each kind of other operand, the commonest first."""
        letters, others = "ba" if is_reflected else "ab", [f"other_{tag}" for tag in tags]
        same = [f"{other} is {tag}" for other, tag in zip(others, tags, strict=True)]
        ours = {
            f"kind is {kind}": [unpacked("other", "b", others), *step(ufunc, letters, "ab", other, *same)]
            for kind, other in {numpys: "numpy", pythons: "python"}.items()
        }
        plain = {
            "kind is float": ["b0 = other", *step(ufunc, letters, "a", "python")],
            "kind is float64": ["b0 = float(other)", *step(ufunc, letters, "a", "numpy")],
        }
        if ufunc is getattr(np, ufunc.__name__, None):  # for an int, SciPy may have another loop
            plain["kind is int"] = ["b0 = float(other)", *step(ufunc, letters, "a", "python")]
        if is_reflected:
            return plain | ours
        square = (
            {"kind is int and other == 2": step(np.square, "a", "a", "python")} if ufunc is np.power else {}
        )
        return square | ours | plain

    if ufunc.nin == 1:
        operands, body = ["self"], step(ufunc, "a", "a", "python")
    else:
        operands, body = ["self", "other"], ["kind = type(other)"]
        for at, (test, lines) in enumerate(cases().items()):
            body += [f"{'elif' if at else 'if'} {test}:", *_indented(lines)]
    last = ["except (ArithmeticError, ValueError):", "    pass", f"return general({', '.join(operands)})"]
    body = [unpacked("self", "a", tags), "try:", *_indented(body), *last]
    return script.function(operands, body, f"<duals: {ufunc.__name__} of a scalar>")


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _names(letter: str, layout: Layout) -> list[str]:
    return [f"{letter}{at}" for at in range(math.prod(extents(layout)))]


def _written(
    script: Script, ufunc: Any, layout: Layout, letters: str, active: str, is_an_operator: bool
) -> Iterator[tuple[list[str], str, list[str]]]:
    """Each way to try: its lines, the condition under which it is right, and the parts of the result."""
    source = Source(script, is_an_operator)
    try:
        y, *changes = results = _run(source, ufunc, layout, letters, active)
    except Unwritable:
        return
    is_ordinary, has_no_nan = f"0.0 < {y} * {y} < 1e999", "True"
    # A value that is zero may have underflowed, unless an operand is zero too.
    is_zero = " or ".join(f"{y} == {x}0 == 0.0" for x in letters)
    if computed := [text for text in dict.fromkeys(changes) if text in source.lines]:
        has_no_nan = f"(total := {' + '.join(computed)}) == total"  # or zero may have met infinity
    if ufunc in _SUMS:
        conditions = [f"{y} - {y} == 0.0"]
    elif ufunc in _PRODUCTS and len(layout) == 1:  # whose partials are ordinary if their value is
        conditions = [is_ordinary, f"({is_zero}) and {has_no_nan}"]
    else:
        conditions = [f"({is_ordinary} or {is_zero}) and {has_no_nan}"]
    for condition in conditions:
        whole = " and ".join([condition, *(f"not ({text})" for text in source.exceptions)])
        lines, (whole, *parts) = _statements(source.lines, [whole, *results])
        yield lines, whole, parts


def _statements(lines: dict[str, str], needed: list[str]) -> tuple[list[str], list[str]]:
    """For the `needed` expressions, and then those. A name that is used once is written out."""
    texts = list(needed)
    for name, text in reversed(lines.items()):
        uses = [at for at, other in enumerate(texts) for _ in re.findall(rf"\b{name}\b", other)]
        # It is not moved into a choice, whose other arm would then skip its error.
        if len(uses) == 1 and " if " not in texts[uses[0]] and " or " not in texts[uses[0]]:
            texts[uses[0]] = re.sub(rf"\b{name}\b", f"({text})", texts[uses[0]])
        else:
            texts.append(f"{name} = {text}")
    return texts[: len(needed) - 1 : -1], texts[: len(needed)]


def _run(source: Source, ufunc: Any, layout: Layout, letters: str, active: str) -> list[str]:
    """The parts of the result."""
    places = np.arange(math.prod(extents(layout))).reshape(extents(layout))
    found: dict[int, str] = {}
    with _apart(), source:
        tags = [Forward(OUTSIDE.make_handle) for _ in layout]
        for tag in tags:
            tag.hook = tag.notes = None
        # One direction of each tag at a time. Equal lines are written once.
        for chosen in itertools.product(*(range(1, extent) for extent in places.shape)):
            some = places[np.ix_(*([0, at] for at in chosen))]
            operands = [
                _nested(source, x, some, tags) if x in active else _nested(source, x, np.intp(0), [])
                for x in letters
            ]
            y = (rule_of(ufunc) or _no_rule)(*operands)
            if not tags[-1].owns(y) or y.dtype != np.float64:
                raise Unwritable
            found.update(zip(some.ravel().tolist(), map(source.text, _parts(y, tags)), strict=True))
    return [found[at] for at in range(places.size)]


def _no_rule(*_: Value) -> None:
    raise Unwritable


def _nested(source: Source, letter: str, places: Value, tags: Sequence[Forward]) -> Value:
    if not tags:
        return Named(source, np.float64(0), f"{letter}{places}")
    return ForwardTracer(tags[-1], *(_nested(source, letter, half, tags[:-1]) for half in places))


def _parts(y: Value, tags: Sequence[Forward]) -> list[Value]:
    if not tags:
        return [y]
    halves = *tags[-1].primals([y]), tags[-1].tangent(y)
    return [part for half in halves for part in _parts(half, tags[:-1])]


@contextlib.contextmanager
def _apart() -> Iterator[None]:
    """Notes of its own, under which each kink is looked for. Any error or doubt is `Unwritable`."""
    running, was_strict = current.notes, policy.strict
    current.notes, policy.strict = None, False
    try:
        with Notes(Setting()) as notes:
            yield
    except Exception as error:
        raise_if_signalled(error)
        raise Unwritable from None
    finally:
        current.notes, policy.strict = running, was_strict
    if notes.doubts:
        raise Unwritable
