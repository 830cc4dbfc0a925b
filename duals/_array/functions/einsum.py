"""Einstein summation, as a sequence of matrix products."""

import functools
import math
import string
from typing import Any, NamedTuple

import numpy as np

from duals._array.dispatch import implements
from duals._array.functions.common import as_dtype, hollow, scalar_if_0d
from duals._array.functions.diagonals import diagonal_view
from duals._array.handle import as_array, as_value, wrap
from duals._core.types import Shape, Value
from duals._rules import products, structure
from duals.errors import DualsValueError

_LETTERS = string.ascii_uppercase + string.ascii_lowercase  # in the order of NumPy's integer labels


class _Term(NamedTuple):
    """A value with a different letter for each axis."""

    value: Value
    labels: str


def _spelled(labels: Any) -> str:
    return "".join("..." if label is ... else _LETTERS[label] for label in labels)


@functools.lru_cache(maxsize=256)
def _plan(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[str], str, list[Shape]]:
    """The letters of each operand and of the result, with ellipses spelled out, and the order of products."""
    np.einsum(subscripts, *(hollow((1,) * len(shape)) for shape in shapes))  # checks the subscripts
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    given = left.split(",")
    counts = [
        len(shape) - len(labels.replace("...", "")) for labels, shape in zip(given, shapes, strict=True)
    ]
    spare = "".join(letter for letter in _LETTERS if letter not in subscripts)[: max(counts)]
    inputs = [labels.replace("...", spare[len(spare) - n :]) for labels, n in zip(given, counts, strict=True)]
    if not arrow:
        output = "..." + "".join(letter for letter in _LETTERS if left.count(letter) == 1)
    output = output.replace("...", spare)
    sizes: dict[str, int] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        own: dict[str, int] = {}
        for label, size in zip(labels, shape, strict=True):
            if own.setdefault(label, size) != size or (size != 1 and sizes.setdefault(label, size) != size):
                raise DualsValueError(f"The shapes {shapes} do not fit the subscripts {subscripts!r}.")
    if len(shapes) < 3:
        return inputs, output, [(0, 1)] * (len(shapes) - 1)
    formula = f"{','.join(inputs)}->{output}"
    return inputs, output, np.einsum_path(formula, *map(hollow, shapes), optimize=("greedy", 2**62))[0][1:]


def _without_repeats(a: Any, labels: str) -> tuple[Any, str]:
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first = labels.index(label)
            a = diagonal_view(a, 0, first, labels.index(label, first + 1), writable=True)
            labels = labels.replace(label, "", 2) + label
    return a, labels


def _summed(term: _Term, needed: str) -> _Term:
    """`term` without the axes that nothing else needs."""
    x, labels = term
    axes = tuple(at for at, label in enumerate(labels, -len(labels)) if label not in needed)
    if not axes:
        return term
    kept = "".join(label for label in labels if label in needed)
    return _Term(as_value(as_dtype(wrap(structure.total(x, axes=axes)), x.dtype)), kept)


def _arranged(term: _Term, *groups: str) -> Value:
    """The value with one axis for each group of letters. A letter that it lacks has length 1."""
    x, labels = term
    sizes = dict(zip(labels, x.shape, strict=True))
    axes = tuple(labels.index(label) - len(labels) for label in "".join(groups) if label in sizes)
    if axes != tuple(range(-len(labels), 0)):
        x = structure.transpose(x, axes=axes)
    return structure.reshaped(x, tuple(math.prod(sizes.get(label, 1) for label in group) for group in groups))


def _contracted(a: _Term, b: _Term, needed: str) -> _Term:
    a, b = _summed(a, needed + b.labels), _summed(b, needed + a.labels)
    sizes = dict(zip(a.labels + b.labels, a.value.shape + b.value.shape, strict=True))
    batch = "".join(label for label in a.labels if label in b.labels and label in needed)
    inner = "".join(label for label in a.labels if label in b.labels and label not in needed)
    rows = "".join(label for label in a.labels if label not in b.labels)
    columns = "".join(label for label in b.labels if label not in a.labels)
    labels = batch + rows + columns
    if not inner or not rows + columns:  # a stack of products too small for BLAS
        product = wrap(_arranged(a, *labels, *inner)) * wrap(_arranged(b, *labels, *inner))
        return _summed(_Term(as_value(product), labels + inner), labels)
    product = products.matmul(_arranged(a, *batch, rows, inner), _arranged(b, *batch, inner, columns))
    return _Term(structure.reshaped(product, tuple(sizes[label] for label in labels)), labels)


def _squeezed(a: Any, labels: str) -> _Term:
    """Unit axes broadcast against any length, so they go."""
    x = as_value(a)
    kept = "".join(label for label, size in zip(labels, x.shape, strict=True) if size != 1)
    return _Term(structure.reshaped(x, tuple(size for size in x.shape if size != 1)), kept)


@implements(np.einsum)
def einsum(
    *args: Any, dtype: Any = None, order: str = "K", casting: str = "safe", optimize: Any = False
) -> Any:
    if isinstance(args[0], str):
        subscripts, operands = args[0], args[1:]
    else:
        operands = args[: len(args) // 2 * 2 : 2]
        subscripts = ",".join(map(_spelled, args[1::2])) + (
            f"->{_spelled(args[-1])}" if len(args) % 2 else ""
        )
    arrays = [as_array(operand) for operand in operands]
    dtype = dtype or np.result_type(*(array.dtype for array in arrays))
    inputs, output, path = _plan(subscripts, tuple(array.shape for array in arrays))
    pairs = [_without_repeats(as_dtype(a, dtype), labels) for a, labels in zip(arrays, inputs, strict=True)]
    if not path and len(pairs[0][1]) == len(output):  # NumPy gives a view
        return scalar_if_0d(np.transpose(pairs[0][0], [pairs[0][1].index(label) for label in output]))
    terms = [_squeezed(*pair) for pair in pairs]
    for step in path:
        merged, *others = (terms.pop(at) for at in sorted(step, reverse=True))
        while others:
            other = others.pop()
            merged = _contracted(other, merged, output + "".join(term.labels for term in terms + others))
        terms.append(merged)
    return scalar_if_0d(wrap(_arranged(_summed(terms[0], output), *output)))
