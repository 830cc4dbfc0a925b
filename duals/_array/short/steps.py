"""The methods of short numbers, written by running forward mode on the names of their parts.

Anything unusual, such as a kink, a zero divisor, an overflow or another kind of operand, goes to the general
method, which knows the conventions and gives NumPy's warnings.
"""

import contextlib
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
from duals._core.notes import Notes, Setting
from duals._core.script import Script
from duals._core.tags import OUTSIDE
from duals._core.types import Value
from duals._modes.forward import Forward, ForwardTracer
from duals._modes.source import NAMES, Named, Source, Unwritable
from duals._tricks.callers import raise_if_signalled

Method = Callable[..., Any]

_SAMPLES = {"a": np.float64(0.7), "b": np.float64(0.3)}  # on no kink
_SUMS, _PRODUCTS = (np.add, np.subtract, np.negative, np.positive), (np.multiply, np.square)


class Kinds(NamedTuple):
    """The classes of short number that a method meets."""

    layout: Layout
    own: type  # of `self`
    numpys: type  # for a NumPy scalar. If `own` is another, it stands for a Python float
    pythons: type


def method(
    kinds: Kinds, ufunc: Any, general: Method, is_an_operator: bool, is_reflected: bool = False
) -> Method:
    """`ufunc` of a short number, and perhaps of one more operand. It gives what `general` would."""
    script = Script(**NAMES, general=general, new=object.__new__, parts=vars(Handle)["_view"].__get__)
    tags = [f"tag{at}" for at in range(len(kinds.layout))]
    own, numpys = script.refer(kinds.own if is_an_operator else kinds.numpys), script.refer(kinds.numpys)
    # A transform's handle tests the name of each attribute, and a `Dual` has a constructor for users.
    made, is_a_transforms = numpys, kinds.own in SCALARS
    if own != numpys:  # an operator on two of Python's numbers gives another
        made = own if ufunc.nin == 1 else f"{numpys} if kind is {numpys} or kind is float64 else {own}"

    def unpacked(operand: str, letter: str, tags: list[str]) -> str:
        names = ", ".join([*tags, *_names(letter, kinds.layout)])
        return f"{names} = parts({operand})" if is_a_transforms else f"{names} = {operand}._parts"

    def step(ufunc: Any, letters: str, active: str, *tests: str) -> list[str]:
        lines, ways = [], _written(script, ufunc, kinds.layout, letters, active, is_an_operator)
        for before, condition, results in ways:
            lines += [
                *before,
                f"if {' and '.join([condition, *tests, f'{tags[-1]}.alive'])}:",
                f"    result = ({made})()" if is_a_transforms else f"    result = new({made})",
                f"    result._parts = {', '.join([*tags, *results])}",
                "    result._tracer = None",
                "    return result",
            ]
        return lines or ["pass"]

    if ufunc.nin == 1:
        operands, body = ["self"], step(ufunc, "a", "a")
    else:
        letters, others = "ba" if is_reflected else "ab", [f"other_{tag}" for tag in tags]
        same = [f"{other} is {tag}" for other, tag in zip(others, tags, strict=True)]
        is_short = " or ".join(f"kind is {script.refer(kind)}" for kind in dict.fromkeys(kinds[1:]))
        # For an int, SciPy may have another loop.
        is_other = "kind is int or " * (ufunc is getattr(np, ufunc.__name__, None)) + "kind is float64"
        by_a_constant = step(ufunc, letters, "a")
        cases = {
            is_short: [unpacked("other", "b", others), *step(ufunc, letters, "ab", *same)],
            "kind is float": ["b0 = other", *by_a_constant],
            is_other: ["b0 = float(other)", *by_a_constant],
        }
        if ufunc is np.power and not is_reflected:
            cases = {"kind is int and other == 2": step(np.square, "a", "a"), **cases}
        if is_reflected:  # which Python asks only if the other is not one of ours
            cases[is_short] = cases.pop(is_short)
        operands, body = ["self", "other"], ["kind = type(other)"]
        for at, (test, lines) in enumerate(cases.items()):
            body += [f"{'elif' if at else 'if'} {test}:", *_indented(lines)]
    last = ["except (ArithmeticError, ValueError):", "    pass", f"return general({', '.join(operands)})"]
    return script.function(operands, [unpacked("self", "a", tags), "try:", *_indented(body), *last])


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
        return Named(source, _SAMPLES[letter], f"{letter}{places}")
    return ForwardTracer(tags[-1], *(_nested(source, letter, half, tags[:-1]) for half in places))


def _parts(y: Value, tags: Sequence[Forward]) -> list[Value]:
    if not tags:
        return [y]
    halves = *tags[-1].primals([y]), tags[-1].tangent(y)
    return [part for half in halves for part in _parts(half, tags[:-1])]


@contextlib.contextmanager
def _apart() -> Iterator[None]:
    """From the call that is running. Every kink is then noted, and a step that has any other effect fails."""
    was_strict, policy.strict = policy.strict, False
    notes = Notes(Setting())
    notes.is_unread, outer, notes.outer = False, notes.outer, None
    try:
        with notes:
            try:
                yield
            finally:
                notes.outer = outer
    except Exception as error:
        raise_if_signalled(error)
        raise Unwritable from None
    finally:
        policy.strict = was_strict
    if notes.doubts:
        raise Unwritable
