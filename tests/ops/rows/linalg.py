"""Linear algebra. Operators that need a symmetric input get their gradients checked in test_tensor_operators.py."""

import numpy as np

from ops.table import Bad, Draw, Row

draw = Draw()
SQUARE, WIDE, TALL = draw(2, 3, 3) + 3 * np.eye(3), draw(2, 3, 4), draw(2, 4, 3)


def t(x):
    return x.swapaxes(-1, -2)


DEFINITE = SQUARE @ t(SQUARE)
inv = np.linalg.inv


def is_lq(outputs, a):
    q, factor = outputs
    np.testing.assert_allclose(np.tril(factor) @ q, a, atol=1e-5)
    np.testing.assert_allclose(q @ t(q), [np.eye(3)] * 2, atol=1e-5)


def is_eigendecomposition(outputs, a):
    rows, values = outputs
    np.testing.assert_allclose(t(rows) @ (values[..., None] * rows), a, atol=1e-4)
    assert (np.diff(values) > 0).all() and (rows.max(-1) > -rows.min(-1)).all()


ROWS = [
    Row("diag", [WIDE], lambda x: np.diagonal(x, 1, 2, 1), k=1, axis1=-1, axis2=1),
    Row("diag", [draw(3)], lambda x: np.diag(x, -2), k=-2),
    Row("linalg_extractdiag", [SQUARE], lambda a: np.diagonal(a, -1, 1, 2), offset=-1),
    Row("linalg_makediag", [draw(2, 3)], lambda a: np.stack([np.diag(row, 1) for row in a]), offset=1),
    Row("linalg_extracttrian", [SQUARE], lambda a: a[:, [0, 0, 1, 0, 1, 2], [0, 1, 1, 2, 2, 2]], lower=False),
    Row("linalg_maketrian", [draw(3)], lambda a: np.array([[0, a[0], a[1]], [0, 0, a[2]], [0, 0, 0]]), offset=1),
    Row("linalg_gemm", [WIDE, TALL, SQUARE], lambda a, b, c: 2 * a @ b - c, alpha=2, beta=-1),
    Row("linalg_gemm2", [WIDE, draw(5, 3, 4)], lambda a, b: np.einsum("ibk,jbk->ibj", a, b), transpose_b=True, axis=0),
    Row("linalg_syrk", [WIDE], lambda a: 2 * t(a) @ a, transpose=True, alpha=2),
    Row("linalg_trmm", [SQUARE, WIDE], lambda a, b: t(np.tril(a)) @ b, transpose=True),
    Row("linalg_trmm", [SQUARE, TALL], lambda a, b: b @ np.triu(a), rightside=True, lower=False),
    Row("linalg_trsm", [SQUARE, WIDE], lambda a, b: 2 * inv(np.tril(a)) @ b, alpha=2),
    Row("linalg_trsm", [SQUARE, TALL], lambda a, b: b @ inv(np.tril(a)), rightside=True),
    Row("linalg_potrf", [DEFINITE], np.linalg.cholesky, wrt=()),
    Row("linalg_potri", [np.linalg.cholesky(DEFINITE)], lambda factor: inv(DEFINITE)),
    Row("linalg_sumlogdiag", [DEFINITE], lambda a: np.log(np.diagonal(a, 0, 1, 2)).sum(1)),
    Row("linalg_inverse", [SQUARE], inv),
    Row("linalg_det", [SQUARE[0]], np.linalg.det),
    Row("linalg_slogdet", [-SQUARE], np.linalg.slogdet),
    Row("linalg_gelqf", [WIDE], holds=is_lq),
    Row("linalg_syevd", [DEFINITE], holds=is_eigendecomposition, wrt=()),
    Bad("diag", [WIDE], "no diagonal", k=3),
    Bad("linalg_maketrian", [draw(4)], "triangle"),
    Bad("linalg_gemm2", [WIDE, WIDE], "cannot multiply"),
    Bad("linalg_trsm", [SQUARE, TALL], "3 rows"),
    Bad("linalg_potrf", [-DEFINITE], "positive definite"),
    Bad("linalg_inverse", [np.ones((2, 2))], "Singular"),
    Bad("linalg_det", [WIDE], "square"),
    Bad("linalg_det", [np.eye(2, dtype=np.int32)], "float32"),
]
