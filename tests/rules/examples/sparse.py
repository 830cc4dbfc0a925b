"""An example for the product with a sparse matrix."""

import numpy as np
import scipy.sparse

import duals._scipy.sparse  # noqa: F401  # which puts its operation in the table

MATRIX = scipy.sparse.csr_array(np.array([[1.0, 0, 2], [0, 0, -3], [4, 5, 0]]))

EXAMPLES = {"sparse_product": lambda x: MATRIX @ x[0] + x[1] @ MATRIX + MATRIX @ x[2, 0]}
