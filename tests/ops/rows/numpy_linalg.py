"""Rows for the products and the linear algebra of mx.np."""

import numpy as np

from ops.table import Bad, Draw, Row

draw = Draw(33)
square = draw(2, 3, 3) + 4 * np.eye(3)
definite = square @ square.swapaxes(1, 2)
tensor = (draw(6, 6) + 5 * np.eye(6)).reshape(2, 3, 6)
triangular = np.triu(square)


def einsum(subscripts, *shapes):
    inputs = [draw(*shape) for shape in shapes]
    return Row("_npi_einsum", inputs, lambda *xs: np.einsum(subscripts, *xs), subscripts=subscripts)


def norm(order, axis, **attrs):
    attrs = attrs or {"ord": order}
    return Row("_npi_norm", [draw(2, 3, 4)], lambda x: np.linalg.norm(x, order, axis), axis=axis, **attrs)


def factors_the_matrix(outputs, a):
    u, s, v = outputs
    np.testing.assert_allclose(u * s[..., None, :] @ v, a, atol=1e-5)
    np.testing.assert_allclose(s, np.linalg.svd(a, compute_uv=False), rtol=1e-4)


def are_eigenpairs(outputs, a):
    values, vectors = outputs
    np.testing.assert_allclose(a @ vectors, vectors * values[..., None, :], atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=-2), 1, rtol=1e-5)


ROWS = [
    Row("_np_dot", [draw(2, 3, 4), draw(2, 4, 5)], np.dot),
    Row("_npi_matmul", [draw(2, 1, 3, 4), draw(3, 4, 2)], np.matmul),
    Row("_npi_matmul", [draw(4), draw(3, 4, 2)], np.matmul),
    Row(
        "_npi_tensordot",
        [draw(2, 3, 4), draw(4, 5, 2)],
        lambda a, b: np.tensordot(a, b, ((2, 0), (0, 2))),
        a_axes_summed=(-1, 0),
        b_axes_summed=(0, 2),
    ),
    Row("_npi_tensordot_int_axes", [draw(2), draw(3)], np.outer, axes=0),
    einsum("bij,bjk->bki", (2, 3, 4), (2, 4, 2)),
    einsum("...ii,a...", (2, 1, 3, 3), (2, 4)),
    einsum("ab,cd,bce->da", (2, 3), (4, 2), (3, 4, 2)),
    Bad("_np_dot", [draw(2, 3), draw(2)], "axes to sum over"),
    Bad("_npi_einsum", [draw(2, 3)], "do not fit", subscripts="i"),
    Bad("_npi_einsum", [draw(2, 3)], "occur in an operand", subscripts="ij->k"),
    Row("_npi_svd", [draw(2, 2, 4)], holds=factors_the_matrix),
    Row("_npi_svd", [draw(4, 2)], holds=factors_the_matrix),
    # These two read one triangle, but their gradient is that of a symmetric change.
    Row("_npi_cholesky", [definite], np.linalg.cholesky, wrt=()),
    Row("_npi_eigh", [definite], holds=are_eigenpairs, wrt=()),
    Row("_npi_eigvalsh", [square], lambda a: np.linalg.eigvalsh(a, "U"), UPLO="U", wrt=()),
    Row("_npi_eig", [triangular], holds=are_eigenpairs, wrt=()),
    Row("_npi_eigvals", [triangular], lambda a: np.diagonal(a, 0, 1, 2), wrt=()),
    Row("_npi_solve", [square, draw(2, 3, 2)], np.linalg.solve),
    Row("_npi_solve", [square, draw(2, 3)], lambda a, b: np.linalg.solve(a, b[..., None])[..., 0]),
    Row("_npi_pinv", [draw(2, 3, 4), np.array([0.01, 0.9], np.float32)], np.linalg.pinv),
    Row("_npi_pinv_scalar_rcond", [draw(4, 2)], np.linalg.pinv),
    Row("_npi_tensorinv", [tensor], np.linalg.tensorinv),
    Row("_npi_tensorsolve", [tensor, draw(6)], lambda a, b: np.linalg.tensorsolve(a, b, (0, 1)), a_axes=(0, 1)),
    *(norm(order, 1) for order in (1, 2, 3, np.inf)),
    *(norm(order, (2, 1)) for order in (-1, 2, np.inf)),
    norm("fro", (0, 2), flag=1),
    norm("nuc", (0, 2), flag=2),
    Bad("_npi_norm", [draw(2, 2)], "no norm of order 3", ord=3),
]
