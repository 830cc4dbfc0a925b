"""Sparse matrices that hold our numbers do what SciPy's own do with plain ones."""

import copy
import warnings

import numpy as np
import pytest
from scipy import sparse

import duals
from tests.scipy.solving import agrees, assert_close, compiles, refuses, slopes

pytestmark = pytest.mark.filterwarnings("ignore:the matrix subclass")

ROWS, COLUMNS = np.array([0, 0, 1, 2, 3, 0, 2, 3]), np.array([0, 2, 1, 0, 3, 0, 3, 1])
P = np.linspace(0.5, 2, 8)
DENSE, VECTOR = np.cos(np.arange(16.0)).reshape(4, 4), np.arange(1.0, 5)
OTHER = sparse.csr_array(np.triu(DENSE))
KINDS = [
    getattr(sparse, f"{x}_{y}")
    for x in ("csr", "csc", "coo", "lil", "dok", "dia", "bsr")
    for y in ("array", "matrix")
]

STEPS = {
    "itself": lambda a, p: a,
    "sum": lambda a, p: a + OTHER - (OTHER - 2 * a.T) + sum([a, a]),
    "dense sum": lambda a, p: DENSE - a + p[0],
    "scaled": lambda a, p: -(p[0] * a * 2) / p[1],
    "star": lambda a, p: a * a,
    "star with a vector": lambda a, p: a * p[:4],
    "multiply": lambda a, p: a.multiply(OTHER) + a.multiply(p[:4, None]) + OTHER.multiply(p[:4]),
    "product": lambda a, p: a @ OTHER @ a + OTHER.dot(a),
    "vectors": lambda a, p: np.stack([a @ p[:4], VECTOR @ a, a.dot(VECTOR)]),
    "columns": lambda a, p: a @ DENSE[:, :3] + (DENSE[:3] @ a).T,
    "power": lambda a, p: a**2 + a.power(3) + abs(a.tocsr()).sqrt(),
    "slices": lambda a, p: a.tocsr()[[3, 0, 0]][:, 1:].T.tocsc()[::-1],
    "entries": lambda a, p: np.array([a.tocsr()[0, 0], a.tocsc()[1, 2], a.tolil()[2, 3]]),
    "fancy entries": lambda a, p: a.tocsr()[[0, 1, 2], [0, 0, 3]],
    "a row": lambda a, p: a.tocsr()[0, :] @ p[:4],
    "diagonals": lambda a, p: np.concatenate([a.diagonal(), a.diagonal(-2), [a.trace()]]),
    "sums": lambda a, p: a.sum(0) + a.mean(1) + a.sum(),
    "degrees": lambda a, p: sparse.diags_array(1 / np.asarray(a.sum(axis=1)).ravel()) @ a,
    "dense": lambda a, p: a.todense() * a.todense().T,
    "reshape": lambda a, p: a.reshape((2, 8)),
    "triangles": lambda a, p: sparse.tril(a) - sparse.triu(a, 1, format="csr"),
    "stacks": lambda a, p: sparse.vstack([sparse.hstack([a, OTHER]), sparse.bmat([[OTHER, a]])]),
    "blocks": lambda a, p: sparse.block_diag([a, DENSE * p[0]]) + sparse.block_array([[None, a], [a, None]]),
    "kron": lambda a, p: sparse.kron(a, OTHER) + sparse.kron(DENSE, a) + sparse.kronsum(a, a),
    "copies": lambda a, p: copy.deepcopy(a).copy().astype(complex).conj().real,
    "triplets": lambda a, p: sparse.coo_array((np.sin((b := a.tocsr().tocoo()).data), (b.col, b.row))),
    "rows": lambda a, p: sum(row.sum() ** 2 for row in a.tocsr()),
}


def dense(x):
    return x.toarray() if sparse.issparse(x) else np.asarray(x)


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_each_step_on_each_class(kind, name):
    def f(p):
        result = STEPS[name](kind(sparse.coo_array((p, (ROWS, COLUMNS)), shape=(4, 4))), p)
        return dense(result), [isinstance(result, x) for x in (sparse.sparray, sparse.spmatrix, np.matrix)]

    (value, families), (want, own) = duals.value_and_jacobian(f, has_aux=True, mode="reverse")(P)[0], f(P)
    assert families == own
    assert_close(value, want, 1e-13)
    along = np.cos(np.arange(8.0))
    assert_close(duals.jvp(lambda p: f(p)[0], P, along)[1], slopes(lambda s: f(P + s * along)[0], 0.0), 1e-7)


@pytest.mark.parametrize("name", STEPS)
def test_each_step_in_reverse_and_compiled(name):
    def f(p):
        return dense(STEPS[name](sparse.csr_matrix((p, (ROWS, COLUMNS)), shape=(4, 4)), p))

    compiles(f, [P, P[::-1]], modes=["reverse"])


BUILT = {
    "diags": lambda p: sparse.diags([p[:3], 2 * p[0], [p[1], 0.0, 1]], [-1, 0, 1], shape=(4, 4)),
    "scalars": lambda p: sparse.diags_array(
        [p[0], -2.0, p[1]], offsets=[-1, 0, 1], shape=(4, 5), format="csc"
    ),
    "one diagonal": lambda p: sparse.diags(p),
    "spdiags": lambda p: sparse.spdiags(p.reshape(2, 4), [0, 1], 4, 4),
    "dia": lambda p: sparse.dia_array((p.reshape(2, 4), [0, -1]), shape=(4, 4)),
    "from dense": lambda p: sparse.csc_matrix((p - P).reshape(2, 4)),
    "from lists": lambda p: sparse.lil_array([[p[0], 0], [1, p[1]]]),
    "compressed": lambda p: sparse.csr_array((p[:5], [2, 0, 2, 1, 0], [0, 3, 5]), shape=(2, 3)),
    "listed": lambda p: sparse.csc_array(([p[0], 1.0, p[1] ** 2], ([0, 1, 0], [0, 1, 0]))),
    "single": lambda p: sparse.csr_array((p, (ROWS, COLUMNS)), dtype=np.float32).astype(float),
    "scaled": lambda p: p[0] * OTHER + OTHER / p[1] - sparse.eye(4) * p[2],
}


@pytest.mark.parametrize("name", BUILT)
def test_each_constructor(name):
    def f(p):
        matrix = BUILT[name](p)
        assert isinstance(matrix, type(BUILT[name](P))) and matrix.format == BUILT[name](P).format
        return matrix.toarray()

    agrees(f, P, rtol=1e-3 if name == "single" else 1e-9)
    compiles(lambda p: BUILT[name](p).toarray(), [P], rtol=1e-3, modes=["forward"])


def filled(kind, p):
    matrix = alias = kind((5, 5))
    matrix[0, 0] = 3
    for at in range(4):
        ends = [at, at + 1]
        matrix[np.ix_(ends, ends)] += p[at] * np.array([[1, -1], [-1, 1]])
        matrix[at, -1] += p[4] - P[4]  # a zero with a slope
    matrix[1, :] = 0
    matrix[2:4, 0] = p[5]
    matrix[[0, 4], [3, 1]] = p[6:]
    matrix.setdiag(matrix.diagonal() + p[0])
    matrix *= p[1]
    return alias


@pytest.mark.parametrize("kind", [sparse.lil_matrix, sparse.lil_array, sparse.dok_matrix, sparse.csr_array])
def test_filling(kind):
    with warnings.catch_warnings(action="ignore"):
        agrees(lambda p: filled(kind, p).toarray(), P)
        compiles(lambda p: filled(kind, p).toarray(), [P, 2 * P], modes=["reverse"])


def test_large_writes():
    def f(p):
        matrix = sparse.lil_array(p[0] * sparse.diags_array([1.0, 2.0], offsets=[0, 1], shape=(300, 300)))
        matrix[:20, :] = 0
        matrix[100:200, 100:200] = p[1] * sparse.eye_array(100)
        return matrix.tocsr() @ np.arange(300.0)

    agrees(f, [0.5, 2.0])


def writes_to_data(p):
    a, b, c = OTHER.copy(), OTHER.copy(), p[0] * OTHER
    a.data, turned = a.data * p[1], c.T
    b.data[:8] = p
    c.data[::2] *= p[2]
    return np.stack([a @ VECTOR, b @ VECTOR, turned @ VECTOR, (a + b).diagonal()])


def test_writes_to_the_data():
    agrees(writes_to_data, P)


def test_a_matrix_made_before_the_call_is_scipys_again_after_it():
    matrix = sparse.lil_array(np.eye(2))

    def f(k):
        matrix[0, 1] = k**2
        return (matrix @ np.ones(2)).sum()

    assert duals.grad(f)(3.0) == 6
    assert type(matrix) is sparse.lil_array and matrix.toarray().tolist() == [[1, 9], [0, 1]]
    with warnings.catch_warnings(action="ignore"):
        assert duals.jit(duals.grad(f))(2.0) == 4
    assert type(matrix) is sparse.lil_array and matrix[0, 1] == 4


def test_a_difference_that_cancels_keeps_its_slope():
    agrees(lambda p: (p[0] * OTHER - OTHER * p[1] ** 2) @ VECTOR, [0.25, 0.5])


def test_a_pattern_sees_through_a_matrix():
    jacobian = duals.sparse_jacobian(lambda u: sparse.diags_array([u[1:], u], offsets=[1, 0]) @ u)(
        np.arange(1.0, 500)
    )
    assert jacobian.nnz == 2 * 499 - 1 and jacobian[3, 3] == 8


@pytest.mark.parametrize(
    "step",
    [lambda a: a.max(), lambda a: a > 0, lambda a: sparse.linalg.expm(a), lambda a: a.minimum(1)],
)
def test_any_other_step_is_refused(step):
    refuses(lambda p: dense(step(sparse.csc_array((p, (ROWS, COLUMNS))))), P, duals.DerivativeLostError)
