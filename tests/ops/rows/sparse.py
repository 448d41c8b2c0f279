"""What the operators for sparse arrays mean on dense values. tests/sparse covers their kernels."""

import numpy as np

from ops.table import Bad, Draw, Row

draw = Draw()
TABLE = draw(4, 3)

ROWS = [
    Row("cast_storage", [TABLE], lambda x: x, stype="default"),
    Row("_sparse_retain", [TABLE, np.int32([2, 9, 1, 2, -1])], lambda x, i: x * [[0], [1], [1], [0]]),
    Row("_contrib_getnnz", [np.float32([[0, 2], [1, 3]])], lambda x: np.array([1, 2]), axis=1),
    Row("_contrib_SparseEmbedding", [np.int32([3, 0, 3]), TABLE], lambda i, x: x[i], input_dim=4, output_dim=3),
    Row("_scatter_elemwise_div", [TABLE, abs(draw(4, 3)) + 1], np.divide),
    Row("_scatter_plus_scalar", [TABLE], lambda x: x + 2, scalar=2),
    Row("_scatter_minus_scalar", [TABLE], lambda x: x - 2, scalar=2),
    Bad("cast_storage", [draw(3)], "only a matrix", stype="csr"),
]
