"""What users hold in place of a SciPy sparse matrix whose entries are our numbers."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from duals._adapt.arrays.work import current
from duals._array.handle import Handle, as_array, as_value, unwrap, wrap
from duals._array.trees import map_leaves
from duals._core.session import session
from duals._core.tags import Tracer, is_recording, peek, pin, running_trace, tags_of
from duals._rules.structure import conjugated, converted, sum_of_all
from duals._scipy.sparse import entries, products
from duals._scipy.sparse.arithmetic import OPERATORS, dense_result, refusal
from duals._scipy.sparse.dense import like
from duals._scipy.sparse.entries import STORED, Entries
from duals._scipy.sparse.writes import Writes
from duals._solvers.reach import HOLDERS
from duals._tricks import unadapted
from duals._tricks.callers import unwatched
from duals._tricks.classes import set_class

_MOVES = {"transpose", "reshape", "getrow", "getcol", "asformat", "diagonal", "copy"}
_MOVES |= {f"to{name}" for name in ("csr", "csc", "coo", "lil", "dok", "dia", "bsr")}
# These keep a zero, so they act on the entries alone.
_UFUNCS = {"sqrt", "sin", "tan", "arcsin", "arctan", "sinh", "tanh", "arcsinh", "arctanh", "expm1", "log1p"}
_OF_THE_PATTERN = {"indices", "indptr", "row", "col", "coords", "nnz", "size", "getnnz", "nonzero", "format"}
_OF_THE_PATTERN |= {"has_sorted_indices", "has_canonical_format", "getformat"}


def holds_ours(x: Any) -> bool:
    """Whether `x` is a sparse matrix with our numbers, which the user may have put in SciPy's own `data`."""
    if issubclass(type(x), TrackedMatrix):
        return True
    return sparse.issparse(x) and isinstance(current(getattr(x, "data", None)), Handle)


def entries_of(x: Any) -> Entries:
    """Of any sparse matrix, or of a dense one."""
    if issubclass(type(x), TrackedMatrix):
        return x._entries()  # type: ignore[no-any-return]
    if not sparse.issparse(x):
        return entries.from_dense(sparse.coo_array, as_value(np.atleast_2d(as_array(x))))
    if not holds_ours(x):
        (pattern := entries.stored(x).copy()).sum_duplicates()
        return Entries(type(x), pattern, pattern.data)
    if x.format not in STORED:
        raise refusal(f"A write to the data of a {type(x).__name__}")
    data = unwrap(current(x.data))
    return Entries(type(x), Entries(None, x, data).filled(np.ones(data.size, bool)), data, may_repeat=True)


def as_matrix(a: Entries) -> Any:
    """SciPy's own if the entries are plain."""
    return TrackedMatrix(a) if isinstance(a.data, Tracer) else a.kind(a.filled(a.data))


def plain_key(key: Any) -> Any:
    return map_leaves(lambda x: pin(unwrap(x)), key, Handle)


def combined(name: str, left: Any, right: Any) -> Any:
    """By the operator of this `name`, where one operand at least is sparse."""
    matrix, x = (left, right) if sparse.issparse(left) else (right, left)
    is_simple = not holds_ours(matrix) and not sparse.issparse(x) and not isinstance(x, np.matrix)
    if is_simple and (name == "matmul" or (name == "mul" and sparse.isspmatrix(matrix) and as_value(x).ndim)):
        return products.product(matrix, x, matrix_first=matrix is left)
    with unwatched():
        result = OPERATORS[name](*(entries_of(x) if sparse.issparse(x) else x for x in (left, right)))
        return as_matrix(result) if type(result) is Entries else result


def is_in_place(name: str, matrix: Any, other: Any) -> bool:
    """Whether SciPy changes the `matrix` itself for that operator's augmented assignment."""
    if name in ("add", "sub"):
        return matrix.format in ("lil", "dok")
    return name in ("mul", "truediv") and not sparse.issparse(other) and not as_value(other).ndim


def _operator(name: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if hasattr(other, "matvec"):  # a LinearOperator
            return NotImplemented
        return combined(name, *((other, self) if reflected else (self, other)))

    return method


def _in_place(name: str) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if not is_in_place(name, self, other):
            return NotImplemented
        result = combined(name, self, other)
        self._become(entries.as_kind(entries_of(result), self._kind))
        return self

    return method


class TrackedMatrix:
    """`isinstance` takes it for one of SciPy's class `_kind`.

    Its `_data` is a handle, which users may write to. After a slice or the like it `_is_indirect` until it is
    used: its pattern has the numbers of its entries in `_data`, so that a chain of slices is one gather.
    """

    __class__ = property(lambda self: self._kind)
    __array_ufunc__ = None  # so that arrays leave their operators to us
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, a: Entries, data: Any = None, is_indirect: bool = False) -> None:
        self._kind, self._pattern, self._may_repeat = a.kind, a.pattern, a.may_repeat
        self._data, self._is_indirect = wrap(a.data) if data is None else data, is_indirect
        self._writes: Writes | None = None

    def _entries(self) -> Entries:
        a = Entries(self._kind, self._pattern, unwrap(current(self._data)), self._may_repeat)
        if self._writes is None and not self._is_indirect:
            return a
        a = self._writes.result() if self._writes else a._replace(data=entries.taken(a.data, a.pattern.data))
        if not is_recording():  # which may be undone
            TrackedMatrix.__init__(self, a)
        return a

    def _become(self, a: Entries) -> None:
        _note_change(self)
        TrackedMatrix.__init__(self, a)

    def _with(self, function: Callable[[Any], Any]) -> Any:
        a = entries.distinct(self._entries())
        return as_matrix(a._replace(data=as_value(function(wrap(a.data)))))

    def _moved(self, function: Callable[[Any], Any]) -> Any:
        if self._is_indirect and self._writes is None:
            values, numbers = unwrap(self._data), self._kind(self._pattern.copy())
        else:
            a = entries.distinct(self._entries())
            values, numbers = a.data, a.numbered()
        if (result := function(numbers)) is numbers:
            return self
        if not sparse.issparse(result):
            return like(entries.taken(values, result), result)
        new = Entries(type(result), entries.without_zeros(result), values)
        may_share = {self.format, result.format} <= STORED.keys() and not (self._may_repeat or is_recording())
        is_a_view = may_share and np.may_share_memory(result.data, numbers.data)  # as T is
        if is_a_view and np.array_equal(new.pattern.data, numbers.data):
            return TrackedMatrix(new, self.data)
        return TrackedMatrix(new, is_indirect=True)

    shape = property(lambda self: self._pattern.shape)
    ndim = property(lambda self: self._pattern.ndim)
    dtype = property(lambda self: self._data.dtype)
    T = property(lambda self: self.transpose())
    real, imag = property(lambda self: self._with(np.real)), property(lambda self: self._with(np.imag))

    @property
    def data(self) -> Any:
        if self.format not in STORED:
            raise refusal(f"The data of a {self._kind.__name__}")
        if self._is_indirect or self._writes:
            if is_recording():
                running_trace().give_up("it reads the data of a sparse matrix that it may write to")  # type: ignore[union-attr]
            self._entries()
        return self._data

    @data.setter
    def data(self, values: Any) -> None:
        _note_change(self)
        self._entries()
        self._data = as_array(values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_kind" not in vars(self):
            raise AttributeError(name)
        if name == "format":
            return self._kind.__name__[:3]
        if name in _OF_THE_PATTERN:
            return getattr(self._entries().numbered(), name)
        getattr(self._kind((1, 1)), name)  # for the error
        if name in _UFUNCS:
            return functools.partial(self._with, getattr(np, name))
        if name not in _MOVES:
            raise refusal(f"{self._kind.__name__}.{name}")
        if self._may_repeat and self.format == "coo" and name in ("tocsr", "tocsc"):  # in one step
            return lambda copy=False: as_matrix(
                entries.distinct(self._entries(), type(getattr(self._kind((1, 1)), name)()))
            )
        return lambda *args, **kwargs: self._moved(operator.methodcaller(name, *args, **kwargs))

    def __getitem__(self, key: Any) -> Any:
        key = plain_key(key)
        if self._writes is None or (places := self._writes.selected(key)) is None:
            return self._moved(lambda numbers: numbers[key])
        if not places[0].ndim:
            return wrap(self._writes.entry(*map(int, places)))
        model, (is_there, values) = self._writes.empty[key], self._writes.read(*places)
        numbers = (np.cumsum(is_there) * is_there).astype(float).reshape(model.shape)
        if sparse.issparse(model):
            return as_matrix(entries.decoded(type(model)(numbers), values))
        return like(entries.taken(values, numbers), model)

    def __setitem__(self, key: Any, value: Any) -> None:
        _note_change(self)
        key, self._writes = plain_key(key), self._writes or Writes(self._entries())
        if self.format not in ("csr", "csc", "lil", "dok"):
            self._writes.empty[key] = 1  # for the error, where SciPy has one
        if (places := self._writes.selected(key)) is not None:
            is_sparse = sparse.issparse(value)
            return self._writes.write(
                *places, entries.as_dense(entries_of(value)) if is_sparse else as_value(value)
            )
        a, new = entries.as_kind(self._entries(), sparse.lil_array), entries.distinct(entries_of(value))
        numbers, written = a.numbered(), new.numbered(a.data.size + 1)
        numbers[key] = written if sparse.issparse(value) else written.toarray().reshape(as_value(value).shape)
        values = entries.joined([a.data, converted(new.data, a.data.dtype)])
        return self._become(entries.decoded(self._kind(numbers), values))

    def setdiag(self, values: Any, k: int = 0) -> None:
        values, kind = as_value(values), self._kind
        count = len(self._pattern.diagonal(k)[: values.size if values.ndim else None])
        _note_change(self)
        self._writes = self._writes or Writes(self._entries()._replace(kind=kind))
        rows = np.arange(count) + max(-k, 0)
        self._writes.write(rows, rows + k, as_value(wrap(values)[:count]) if values.ndim else values)

    __add__, __sub__, __mul__, __truediv__, __matmul__, __pow__ = map(
        _operator, ("add", "sub", "mul", "truediv", "matmul", "pow")
    )
    __radd__, __rsub__, __rmul__, __rmatmul__ = (_operator(x, True) for x in ("add", "sub", "mul", "matmul"))
    __iadd__, __isub__, __imul__, __itruediv__ = map(_in_place, ("add", "sub", "mul", "truediv"))
    multiply = _operator("multiply")

    def __neg__(self) -> Any:
        return self._with(operator.neg)

    def __abs__(self) -> Any:
        return self._with(abs)

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(self.shape[0]))

    def __repr__(self) -> str:
        return f"<{self._kind.__name__} of shape {self.shape} that carries derivatives>"

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise refusal()

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __bool__ = __array__

    def __copy__(self, *_: Any) -> Any:
        return self.copy()

    __deepcopy__ = __copy__

    def dot(self, other: Any) -> Any:
        return combined("matmul" if sparse.issparse(other) or as_value(other).ndim else "mul", self, other)

    def power(self, n: Any, dtype: Any = None) -> Any:
        return (self if dtype is None else self.astype(dtype))._with(lambda data: data**n)

    def astype(self, dtype: Any, casting: str = "unsafe", copy: bool = True) -> Any:
        return self._with(lambda data: data.astype(dtype, casting=casting))

    def conjugate(self, copy: bool = True) -> Any:
        return self._with(lambda data: wrap(conjugated(as_value(data))))

    conj = conjugate

    def toarray(self, order: str | None = None) -> Any:
        return wrap(entries.as_dense(self._entries()))

    def todense(self, order: str | None = None) -> Any:
        return dense_result(a := self._entries(), entries.as_dense(a))

    def sum(self, axis: int | None = None) -> Any:
        a = self._entries()
        if not np.ndim(model := a.empty().sum(axis)):
            return wrap(sum_of_all(a.data))
        kept = 1 - axis % 2  # type: ignore[operator]
        return like(entries.added_up(a.shape[kept], a.places()[kept], a.data), model)

    def mean(self, axis: int | None = None) -> Any:
        return self.sum(axis) / int(np.prod(self.shape) if axis is None else self.shape[axis])

    def trace(self, offset: int = 0) -> Any:
        return self.diagonal(offset).sum()

    def sum_duplicates(self) -> None:
        self._become(entries.rearranged(self._entries(), _sorted))

    sort_indices = sum_duplicates

    def eliminate_zeros(self) -> None:
        """They stay, since their slopes may not be zero."""


def _sorted(numbers: Any) -> Any:
    numbers.sum_duplicates()
    return numbers


HOLDERS.add(TrackedMatrix)


@functools.cache
def _in_layout_of(kind: Any) -> type:
    """A class that an instance of SciPy's `kind` can take."""
    while kind.__dictoffset__:
        kind = kind.__base__
    bases = (TrackedMatrix, kind) if kind in (dict, object) else (kind, TrackedMatrix)
    members = {"__module__": __name__, "__class__": vars(TrackedMatrix)["__class__"]}
    made: type = type(kind)("TrackedMatrix", bases, members)
    HOLDERS.add(made)
    return made


def _note_change(matrix: Any) -> None:
    if trace := running_trace():
        trace.note_change(matrix)


def promoted(matrix: Any) -> Any:
    """SciPy's `matrix`, about to take our numbers in place. It turns back when nothing needs them."""
    if not issubclass(type(matrix), TrackedMatrix):
        _note_change(matrix)
        a = entries_of(matrix)
        vars(matrix).clear()
        kind: Any = type(matrix)
        set_class(matrix, _in_layout_of(kind))
        TrackedMatrix.__init__(matrix, a)
        if session.call:
            session.call.tidyings.append(functools.partial(_demote, matrix))
    return matrix


def _demote(matrix: Any) -> None:
    if running_trace() or unadapted.plain_caller():
        return
    a = matrix._entries()
    if all(tag.scope is None for tag in tags_of([a.data])):  # a hand-built number outlives the call
        plain = a.kind(a.filled(peek(a.data)))
        vars(matrix).clear()
        set_class(matrix, a.kind)
        vars(matrix).update(vars(plain))
