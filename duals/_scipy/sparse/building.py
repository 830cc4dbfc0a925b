"""SciPy's constructors of sparse matrices, on our numbers."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from duals._array.handle import Handle, as_array, as_value, unwrap
from duals._array.trees import find_handle
from duals._core.tags import Tracer
from duals._core.types import Value
from duals._rules.structure import converted, reshaped
from duals._scipy.sparse import entries
from duals._scipy.sparse.entries import STORED, Entries
from duals._scipy.sparse.matrix import TrackedMatrix, as_matrix, combined, entries_of, plain_key


def _in_dtype(a: Entries, dtype: Any) -> Any:
    matrix = as_matrix(a)
    return matrix if dtype is None or np.dtype(dtype) == a.data.dtype else matrix.astype(dtype)


class _Numbering:
    """Puts numbers in place of all the entries in nested lists of matrices, arrays and scalars."""

    def __init__(self) -> None:
        self.parts, self._count = list[Value](), 0

    def __call__(self, x: Any) -> Any:
        if x is None:
            return None
        if isinstance(x, list | tuple) or (type(x) is np.ndarray and x.dtype == object):
            return [self(item) for item in x]
        first = self._count + 1
        if sparse.issparse(x):
            a = entries.distinct(entries_of(x))
            values, numbers = a.data, a.numbered(first)
        else:
            values = as_value(x)
            numbers = np.arange(first, first + values.size, dtype=float).reshape(values.shape)
            numbers = (numbers if isinstance(values, Tracer) else numbers * (values != 0))[()]
        self.parts.append(reshaped(values, (values.size,)))
        self._count += values.size
        return numbers


def _arranged(original: Any, first: Any, /, *args: Any, dtype: Any = None, **kwargs: Any) -> Any:
    """For a function that only puts the entries of its first argument in their places."""
    numbering = _Numbering()
    result = original(numbering(first), *plain_key(args), **plain_key(kwargs))
    return _in_dtype(entries.decoded(result, entries.joined(numbering.parts)), dtype)


def _constructed(
    kind: Any, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False, **options: Any
) -> Any:
    shape, format = plain_key(shape), kind.__name__[:3]
    if not isinstance(arg1, tuple):
        is_whole = sparse.issparse(arg1) and not options
        if is_whole and shape in (None, arg1.shape):
            return _in_dtype(entries.as_kind(entries_of(arg1), kind), dtype)
        return _arranged(
            kind, arg1 if sparse.issparse(arg1) else as_array(arg1), shape=shape, dtype=dtype, **options
        )
    data, structure = arg1[0], plain_key(arg1[1:])
    is_a_length = isinstance(data, Handle) and unwrap(data).dtype.kind in "iu" and not unwrap(data).ndim
    if find_handle(data) is None or is_a_length:
        return kind((plain_key(data), *structure), shape, dtype, copy, **options)
    if format not in STORED:
        return _arranged(
            lambda numbers: kind((numbers, *structure), shape, **options), as_array(data), dtype=dtype
        )
    values, is_listed = as_value(data), len(structure) == 1
    pattern = STORED["coo" if is_listed else format](
        (np.ones(values.shape, bool), *structure), shape, copy=True
    )
    a = Entries(kind, pattern, values, may_repeat=is_listed or not pattern.has_canonical_format)
    if is_listed and format != "coo":
        return _in_dtype(entries.distinct(a), dtype)
    if dtype is not None and np.dtype(dtype) != values.dtype:
        return as_matrix(a._replace(data=converted(values, np.dtype(dtype))))
    return TrackedMatrix(a, data if isinstance(data, Handle) and not copy else None)


def _kron(original: Any, A: Any, B: Any, format: str | None = None) -> Any:
    a, b = entries_of(A), entries_of(B)
    if not any(isinstance(x, sparse.sparray) for x in (A, B)):  # a dense one is of the other's family
        a, b = (
            x if sparse.issparse(y) else entries.as_kind(x, sparse.coo_matrix) for x, y in ((a, A), (b, B))
        )
    return as_matrix(entries.kronecker(a, b, format))


def _kronsum(original: Any, A: Any, B: Any, format: str | None = None) -> Any:
    eye = sparse.eye_array if any(isinstance(x, sparse.sparray) for x in (A, B)) else sparse.eye
    for x in (A, B):
        original(entries_of(x).empty(), [[0]])  # for the errors
    terms = _kron(None, eye(B.shape[0]), A, format), _kron(None, B, eye(A.shape[0]), format)
    return combined("add", *terms).asformat(format)


def _find(original: Any, A: Any) -> Any:
    listed = A.tocsr().tocoo()
    return listed.row, listed.col, listed.data


def _by_first_name(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        return function(original, *args, **kwargs) if args else function(original, kwargs.pop(name), **kwargs)

    return call


_FIRST_NAMES = {"diags": "diagonals", "diags_array": "diagonals", "spdiags": "data", "block_diag": "mats"}
_FIRST_NAMES |= dict.fromkeys(("bmat", "block_array", "hstack", "vstack"), "blocks")
_FIRST_NAMES |= dict.fromkeys(("tril", "triu"), "A")
_FORMATS = (*STORED, "lil", "dok", "dia", "bsr")

# Each takes the original first.
BUILDERS: dict[str, Callable[..., Any]] = {
    **{name: _by_first_name(first, _arranged) for name, first in _FIRST_NAMES.items()},
    "kron": _kron,
    "kronsum": _kronsum,
    "find": _find,
}
BUILDERS |= {f"{x}_{y}": _constructed for x in _FORMATS for y in ("matrix", "array")}
BUILDERS |= dict.fromkeys(("issparse", "isspmatrix", *(f"isspmatrix_{x}" for x in _FORMATS)), operator.call)
