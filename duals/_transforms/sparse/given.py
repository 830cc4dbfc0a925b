"""A pattern that the user gives, and the random probe that holds each result against it."""

import functools
from typing import Any

import numpy as np

from duals._core.conventions import quiet
from duals._core.types import Value
from duals._transforms.passes import TapedCall, push
from duals._transforms.running.call import Flat, Leaves
from duals._transforms.running.repeats import precision
from duals._transforms.sparse.assembly import called, widened
from duals._transforms.sparse.sets import scipy_sparse
from duals._transforms.vectors import flattened, unflattened
from duals.errors import DualsTypeError, DualsValueError


def as_pattern(sparsity: Any) -> Any:
    """A boolean CSR array of our own. A zero that a sparse matrix stores is part of its pattern."""
    sparse = scipy_sparse()
    if not sparse.issparse(sparsity):
        try:
            sparsity = np.asarray(sparsity)
        except ValueError as error:
            raise DualsValueError("sparsity is ragged: its rows differ in length.") from error
    if sparsity.dtype.kind not in "biufc" or sparsity.ndim != 2:
        raise DualsTypeError(
            "sparsity must be a SciPy sparse matrix or a 2-D array of numbers or booleans, "
            f"but it has shape {sparsity.shape} and dtype {sparsity.dtype}."
        )
    stored = sparse.coo_array(sparsity if sparse.issparse(sparsity) else sparsity != 0)
    return sparse.csr_array((np.ones(stored.nnz, bool), stored.coords), stored.shape)


@functools.lru_cache(maxsize=2)
def _probe(size: int) -> Value:
    """Away from zero, and exact in single precision."""
    rng = np.random.default_rng(0)
    return (rng.uniform(0.5, 1.5, size) * rng.choice([-1, 1], size)).astype(np.float32)


def verify(pattern: Any, entries: Value, function: Flat, inputs: Leaves, forward: bool) -> None:
    """Compare the product of the matrix and a random vector with one more pass of `function`."""
    if forward:
        outputs, _, product = push(function, inputs, unflattened(_probe(pattern.shape[1]), inputs))
    else:
        taped = TapedCall(function, inputs)
        outputs = taped.outputs
        product = taped.rows(unflattened(_probe(pattern.shape[0]), outputs))
    compare = functools.partial(_compare, pattern, forward, precision(*inputs, *outputs))
    called(compare, inputs, entries, flattened(product))


def _compare(pattern: Any, forward: bool, eps: float, entries: Value, product: Value) -> Value:
    def times(data: Value, vector: Value) -> Value:
        matrix = scipy_sparse().csr_array((widened(data), pattern.indices, pattern.indptr), pattern.shape)
        return matrix @ vector if forward else matrix.T @ vector

    def faults() -> Value:
        probe = _probe(pattern.shape[forward])
        expected, scale = times(entries, probe), times(abs(entries), abs(probe))
        # The second term is for rows whose terms cancel, as they do between an FFT and its inverse.
        noise = eps**0.5 * scale + 16 * eps * scale.max(initial=0, where=np.isfinite(scale))
        return np.flatnonzero((abs(product - expected) > noise) | (np.isfinite(expected) & np.isnan(product)))

    if (wrong := quiet().run(faults)).size:
        lines = ("row" if forward else "column") + "s" * (wrong.size > 1)
        listed = ", ".join(map(str, wrong[:5])) + (f" and {wrong.size - 5:,} more" if wrong.size > 5 else "")
        raise DualsValueError(
            f"The given sparsity misses entries that are not zero at this point: a random probe disagrees in "
            f"{lines} {listed}. Add them, or leave sparsity out, and the pattern is found for you."
        )
    return np.True_
