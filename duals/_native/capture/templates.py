"""What several values of one variable have in common, and the numbers and arrays in which they differ."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np

from duals._adapt.arrays.lists import ListStandIn
from duals._adapt.arrays.promotable import PromotableArray, adopt
from duals._adapt.runtime.protocols import lookup
from duals._array.handle import Handle, as_value, wrap
from duals._array.python_numbers import EXACT_INTS, as_number, is_pythons
from duals._array.tracked import AnyArray
from duals._array.trees import containers
from duals._array.views import is_scalar, layout_of
from duals._core.operations import PYTHON_NUMBERS
from duals._core.session import session
from duals._core.tags import Tracer, is_weak, running_trace
from duals._core.types import DType, Shape, Value
from duals._loops.constants import zeros
from duals._loops.staging import Staged
from duals._native.state import kinds
from duals._native.state.facts import MISSING
from duals._rules.structure import cast, converted, copy, stack

_DEEPEST = 12
# With these words, a loop may tell 1 from 1.0; Python's numbers from NumPy's; and an array from its copy.
_TYPE_TESTS = {"isinstance", "type", "singledispatch", "dispatch", "classes", "full"}
_TYPE_TESTS |= {"signbit", "copysign", "arctan2", "atan2", "angle"}  # since -0 has no sign
_PYTHON_TESTS = {"ZeroDivisionError", "OverflowError", "ArithmeticError", "hasattr", "generic", "floating"}
_PYTHON_TESTS |= {"float16", "float32", "complex64", "int8", "int16", "int32", "uint8", "uint16", "uint32"}
_SHOW_LAYOUT = {"ravel", "reshape", "strides", "flags"}


class Misfit(Exception):
    """The values have no one form. The message completes "it changes ..."."""


class Leaf(NamedTuple):
    shape: Shape
    dtype: DType
    kind: Literal["python", "numpy", "either", "array"]  # a number is "either" if it differs by the path
    item: "Leaf | None" = None  # if it is a long list of numbers, or of such lists

    def value_of(self, x: Any) -> Value:
        if self.item:
            return converted(rows[1], self.dtype) if (rows := _rows_of(x)) else self.item.stacked(x)
        value = as_value(x).copy("K") if type(x) is PromotableArray else as_value(x)
        return cast(value, dtype=self.dtype) if is_weak(value) else converted(value, self.dtype)

    def stacked(self, items: Sequence[Any]) -> Value:
        if not any(issubclass(type(x), Handle | list | ListStandIn) for x in items):
            return np.array(items, self.dtype)
        return stack(*map(self.value_of, items), axis=-1 - len(self.shape))

    def for_user(self, value: Value) -> Any:
        if self.item:
            return session.capture.listed(self.item, value)
        if self.kind == "array" and not (value.ndim and isinstance(value, Tracer)):
            return wrap(copy(value)) if isinstance(value, Tracer) else adopt([np.array(value, order="C")])
        if self.kind == "either" and isinstance(value, Staged):
            running_trace().blurred.add(value.variable)  # type: ignore[union-attr]
        x = value[()] if type(value) is np.ndarray else wrap(value)
        return as_number(x) if self.kind == "python" else x


class Same:
    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def __eq__(self, other: object) -> bool:
        return type(other) is Same and _is_same(self.thing, other.thing)


class Node(NamedTuple):
    kind: type
    keys: tuple[Any, ...] | None
    children: tuple["Template", ...]


Template = Leaf | Same | Node


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and type(a) in (str, bytes, int, range) and bool(a == b))


def is_numeric(x: Any) -> bool:
    kind = type(x)
    if kind is np.ndarray or issubclass(kind, np.generic):
        return x.dtype.kind in "biufc"
    return kind in PYTHON_NUMBERS or issubclass(kind, Handle)


def is_array(x: Any) -> bool:
    """Perhaps with no axes."""
    return type(x) is np.ndarray or (issubclass(type(x), Handle) and not is_scalar(x))


def _is_in_c_order(x: Any) -> bool:
    layout = layout_of(x) if type(x) is not np.ndarray else x
    return bool(layout.flags.c_contiguous) or not any(layout.strides)


def _are_told_apart(classes: set[type]) -> bool:
    words, kinds = session.capture.words, {np.dtype(kind).kind for kind in classes}
    has_kinds = len(kinds) > 1 and ("b" in kinds or not words.isdisjoint(_TYPE_TESTS))
    return has_kinds or (len(classes) > 1 and not words.isdisjoint(_PYTHON_TESTS))


def _leaf(xs: Sequence[Any]) -> Leaf:
    """A number may widen, as from 0 to 0.5. To an array or a float32, that would mean other arithmetic."""
    if any(type(x) is int and abs(x) >= EXACT_INTS for x in xs):
        raise Misfit("a very large integer")
    if len(shapes := {() if is_pythons(x) else x.shape for x in xs}) > 1:
        raise Misfit("the shape of an array")
    own = {x.dtype for x in xs if not is_pythons(x)}
    dtype, (shape,) = np.result_type(*own, *(x.__class__() for x in xs if is_pythons(x))), shapes
    if own - {dtype} and (shape or not own <= {np.dtype(bool), np.dtype(int), np.dtype(float)}):
        raise Misfit("the dtype of an array")
    if not shape and _are_told_apart({x.__class__ for x in xs} - {np.ndarray, AnyArray}):
        raise Misfit("the type of a number")
    if len(shape) > 1 and session.capture.outside.words & _SHOW_LAYOUT and not all(map(_is_in_c_order, xs)):
        raise Misfit("the order of an array in memory")
    if all(map(is_array, xs)):
        return Leaf(shape, dtype, "array")
    return Leaf(shape, dtype, "python" if not own else "either" if any(map(is_pythons, xs)) else "numpy")


def has_identity(x: Any) -> bool:
    """Whether `==` would tell it from a copy."""
    return lookup(type(x), "__eq__") is object.__eq__ and not isinstance(x, list)


def _rows_of(x: Any) -> Any:
    return x.rows() if issubclass(type(x), ListStandIn) else None


def _long_list(xs: Sequence[Any]) -> Leaf | None:
    """If a loop has filled one of `xs` with numbers, it stays one array."""
    found = list(map(_rows_of, xs))
    if not any(found) or not all(isinstance(x, list) for x in xs) or len(set(map(len, xs))) > 1:
        return None
    items = [y for x, rows in zip(xs, found, strict=True) for y in ([blank(rows[0])] if rows else x)]
    is_plain = type(item := aligned(items, every=True)) is Leaf and (item.item or not item.shape)
    return Leaf((len(xs[0]), *item.shape), item.dtype, "array", item) if is_plain else None  # type: ignore[union-attr,arg-type]


def is_open(kind: type) -> bool:
    if containers.is_container(kind):
        return not containers.can_have_attributes(kind)
    is_users = kinds.is_users_class(kind) and kinds.built_on(kind) is object
    return kind is SimpleNamespace or (is_users and kinds.can_be_copied(kind, object))


def contents(x: Any) -> tuple[tuple[Any, ...] | None, list[Any]]:
    if issubclass(type(x), ListStandIn):
        return None, list(x)
    if containers.is_container(type(x)):
        return containers.contents(x)
    found = vars(x) if type(x) is SimpleNamespace else containers.stored(x)
    return tuple(found), list(found.values())


def aligned(xs: Sequence[Any], every: bool = False, depth: int = _DEEPEST) -> Template:
    """With `every`, each number is a leaf, and not just those that differ."""
    is_same, are_numbers = all(_is_same(x, xs[0]) for x in xs), all(map(is_numeric, xs))
    if are_numbers and (every or not is_same):
        return _leaf(xs)
    if (every or not is_same) and (leaf := _long_list(xs)):
        return leaf
    kind, *others = {list if issubclass(type(x), ListStandIn) else type(x) for x in xs}
    can_open = not others and is_open(kind) and depth
    if is_same and not (every and can_open):
        return Same(xs[0])
    if not can_open:
        if any(x is MISSING for x in xs):
            raise Misfit("something that is not always there")
        names = " or ".join(sorted({x.__class__.__name__ for x in xs}))
        raise Misfit(f"a value that is not always a number or an array ({names})")
    opened = list(map(contents, xs))
    if any((keys, len(items)) != (opened[0][0], len(opened[0][1])) for keys, items in opened):
        raise Misfit(f"the size of a {kind.__name__}")
    columns = zip(*(items for _, items in opened), strict=True)
    return Node(kind, opened[0][0], tuple(aligned(column, every, depth - 1) for column in columns))


def parts(template: Template, x: Any) -> Iterator[tuple[Leaf | Node, Any]]:
    """The containers and the leaves of `x`."""
    if not isinstance(template, Same):
        yield template, x
    if isinstance(template, Node):
        for child, item in zip(template.children, contents(x)[1], strict=True):
            yield from parts(child, item)


def leaves_in(template: Template, x: Any) -> list[Any]:
    return [item for part, item in parts(template, x) if isinstance(part, Leaf)]


def mutables_in(template: Template, x: Any) -> list[Any]:
    found = parts(template, x)
    return [
        y for part, y in found if (part.item if isinstance(part, Leaf) else not issubclass(part.kind, tuple))
    ]


def leaves_of(template: Template) -> list[Leaf]:
    if isinstance(template, Node):
        return [leaf for child in template.children for leaf in leaves_of(child)]
    return [template] if isinstance(template, Leaf) else []


def filled(template: Template, items: Iterator[Any]) -> Any:
    if not isinstance(template, Node):
        return next(items) if isinstance(template, Leaf) else template.thing
    children = [filled(child, items) for child in template.children]
    if containers.is_container(template.kind):
        return containers.made(template.kind, template.keys, children)
    base: Any = kinds.built_on(template.kind)
    instance = base.__new__(template.kind)
    for name, child in zip(template.keys or (), children, strict=True):
        containers.set_attribute(instance, name, child)
    return instance


def blank(template: Template) -> Any:
    """Something of this form, with zeros."""
    return filled(template, (x.for_user(zeros(x.shape, x.dtype)) for x in leaves_of(template)))


def fits(new: Any, old: Any) -> bool:
    """Whether two templates are equal, but for numbers that are "either" in one and "numpy" in the other."""
    if type(new) is type(old) is Node:
        return new[:2] == old[:2] and all(map(fits, new.children, old.children))
    if type(new) is type(old) is Leaf:
        is_alike = new.kind == old.kind or {new.kind, old.kind} == {"either", "numpy"}
        return is_alike and new[:2] == old[:2] and fits(new.item, old.item)
    return bool(new == old)
