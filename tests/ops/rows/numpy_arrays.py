"""Rows for the operators of mx.np that make, fold, rearrange, edit and search arrays."""

import numpy as np

from ops.table import Bad, Draw, Row

draw = Draw(32)
vector, matrix, cube = draw(4), draw(3, 4), draw(2, 3, 4)
counts = np.array([[2, 0, 1], [0, 0, 2], [2, 0, 1]], np.int32)
places = np.array([3, 0, 3], np.int64)

CREATION = [
    Row("_npi_zeros", [], lambda: np.zeros((2, 3)), shape=(2, 3)),
    Row("_npi_ones", [], lambda: np.ones(3), shape=3, dtype="int8"),
    Row("_npi_full_like", [matrix], lambda x: np.full_like(x, 2.5), fill_value=2.5),
    Row("_npi_arange", [], lambda: [np.arange(1, 8, 3)], start=1, stop=8, step=3),
    Row("_npi_eye", [], lambda: np.eye(3, 4, 1), N=3, M=4, k=1),
    Row("_npi_identity", [], lambda: np.identity(3), shape=(3, 3)),
    Row("_npi_indices", [], lambda: np.indices((2, 3)), dimensions=(2, 3)),
    Row("_npi_logspace", [], lambda: np.logspace(1, 3, 4, base=2), start=1, stop=3, num=4, base=2),
    Row("_npi_hanning", [], lambda: np.array([0, 0.5, 1, 0.5, 0]), M=5),
    Row("_npi_hamming", [], lambda: np.array([0.08, 0.54, 1, 0.54, 0.08]), M=5),
    Row("_npi_blackman", [], lambda: np.array([0, 0.34, 1, 0.34, 0]), M=5),
    Row("_npi_diag_indices_from", [counts], lambda x: np.array(np.diag_indices_from(x))),
]

REDUCTIONS = [
    Row("_np_sum", [cube], lambda x: x.sum((0, 2), initial=1), axis=(0, 2), initial=1),
    Row("_np_sum", [counts > 0], lambda x: x.sum(1), axis=1),
    Row("_np_prod", [matrix], lambda x: x.prod(1, keepdims=True), axis=1, keepdims=True),
    Row("_npi_mean", [cube], lambda x: x.mean(-1), axis=-1),
    Row("_npi_mean", [counts], lambda x: x.mean(0), axis=0),
    Row("_npi_var", [cube], lambda x: x.var(1, ddof=1), axis=1, ddof=1),
    Row("_npi_std", [cube], lambda x: x.std((0, 1)), axis=(0, 1)),
    Row("_np_max", [matrix], lambda x: x.max(0, initial=0.5), axis=0, initial=0.5),
    Row("_np_min", [matrix], lambda x: x, axis=()),
    Row("_np_any", [counts], lambda x: x.any(0), axis=0),
    Row("_np_all", [counts], lambda x: x.all(0), axis=0),
    Row("_npi_argmax", [counts], lambda x: x.argmax(0), axis=0),
    Row("_npi_argmin", [matrix], lambda x: x.argmin(keepdims=True), keepdims=True),
    Row("_npi_average", [cube, draw.between(1, 2, 3)], lambda x, w: np.average(x, 1, w), axis=1),
    Row("_npi_average", [cube], lambda x: np.average(x, 1, returned=True), axis=1, weighted=False, returned=True),
    Row("_npi_percentile", [cube], lambda x: np.percentile(x, 35, (0, 2)), axis=(0, 2), q_scalar=35),
    Row(
        "_npi_percentile",
        [matrix, np.array([0, 40, 100], np.float32)],
        lambda x, q: np.percentile(x, q, 1, method="higher", keepdims=True),
        axis=1,
        interpolation="higher",
        keepdims=True,
    ),
    Bad("_npi_percentile", [matrix], "between 0 and 100", q_scalar=101),
    Bad("_npi_average", [matrix, vector], "weights must have", axis=0),
]

SHAPES = [
    Row("_np_copy", [matrix], lambda x: x),
    Row("_np_reshape", [cube], lambda x: x.reshape(4, -1), newshape=(4, -1)),
    Row("_np_squeeze", [draw(1, 3, 1)], lambda x: x[0], axis=0),
    Row("_np_transpose", [cube], lambda x: x.transpose(2, 0, 1), axes=(-1, 0, 1)),
    Row("_np_moveaxis", [cube], lambda x: np.moveaxis(x, (0, 1), (-1, 0)), source=(0, 1), destination=(-1, 0)),
    Row("_npi_broadcast_to", [draw(3, 1)], lambda x: np.broadcast_to(x, (2, 3, 4)), shape=(2, -2, 4)),
    Row("_npi_flip", [cube], np.flip, axis=None),
    Row("_np_roll", [cube], lambda x: np.roll(x, (1, -5), (1, 2)), shift=(1, -5), axis=(1, 2)),
    Row("_np_roll", [matrix], lambda x: np.roll(x, 5), shift=5),
    Row("_npi_rot90", [cube], lambda x: np.rot90(x, -1, (2, 1)), k=-1, axes=(2, 1)),
    *(Row(f"_np_atleast_{rank}d", [vector, matrix], getattr(np, f"atleast_{rank}d")) for rank in (1, 2, 3)),
    Row("_npi_concatenate", [matrix, counts], lambda *xs: np.concatenate(xs, 1), axis=1),
    Row("_npi_concatenate", [matrix, vector], lambda *xs: np.concatenate(xs, None), axis=None),
    Row("_npi_stack", [vector, draw(4)], lambda *xs: np.stack(xs, -1), axis=-1),
    Row("_npi_vstack", [matrix, vector], lambda *xs: np.vstack(xs)),
    Row("_npi_hstack", [vector, draw(2)], lambda *xs: np.hstack(xs)),
    Row("_npi_dstack", [vector, draw(4)], lambda *xs: np.dstack(xs)),
    Row("_npi_column_stack", [matrix, draw(3)], lambda *xs: np.column_stack(xs)),
    Row("_npi_hsplit", [vector], lambda x: np.hsplit(x, [1]), indices=(0, 1)),
    Row("_npi_dsplit", [cube], lambda x: np.dsplit(x, 2), indices=(), sections=2),
    Row("_np_diag", [matrix], lambda x: np.diag(x, -1), k=-1),
    Row("_np_diagflat", [draw(2, 2)], lambda x: np.diagflat(x, 1), k=1),
    Row("_np_diagonal", [cube], lambda x: np.diagonal(x, 1, 2, 1), offset=1, axis1=2, axis2=1),
    Row("_np_trace", [cube], lambda x: np.trace(x, 1), offset=1),
    Row("_npi_tril", [cube], lambda x: np.tril(x, 1), k=1),
    Row("_npi_triu", [vector], np.triu),
    Bad("_np_reshape", [matrix], "cannot reshape", newshape=(5, -1)),
    Row("_npi_repeats", [matrix], lambda x: np.repeat(x, range(len(x)), 0), repeats=range(len(matrix)), axis=0),
    Row("_npi_repeats", [matrix], lambda x: np.repeat(x, 2), repeats=(2,)),
    Bad("_npi_repeats", [matrix], "entries", repeats=(1, 2)),
    Bad("_np_transpose", [matrix], "repeat", axes=(0, 0)),
    Bad("_npi_hsplit", [matrix], "equal pieces", indices=(), sections=3),
]


def padded(mode):
    widths = ((0, 4), (5, 1))
    return Row("_npi_pad", [matrix], lambda x: np.pad(x, widths, mode), pad_width=widths, mode=mode)


EDITING = [
    Row("_npi_insert_scalar", [matrix, draw(2, 3)], lambda x, v: np.insert(x, -1, v, 1), int_ind=-1, axis=1),
    Row("_npi_insert_slice", [vector], lambda x: np.insert(x, slice(1, None, 2), 9), start=1, step=2, val=9),
    Row("_npi_insert_tensor", [vector, draw(3), places], lambda x, v, at: np.insert(x, at, v)),
    Row("_npi_delete", [matrix], lambda x: np.delete(x, slice(None, None, -2), 1), step=-2, axis=1),
    Row("_npi_delete", [matrix, places], lambda x, at: np.delete(x, at, 1), axis=1),
    *map(padded, ("constant", "edge", "maximum", "minimum", "reflect", "symmetric")),
    Row("_npi_diff", [matrix], lambda x: np.diff(x, 2), n=2),
    Row(
        "_npi_ediff1d", [matrix, vector], lambda x, end: np.ediff1d(x, end, 7), to_end_arr_given=True, to_begin_scalar=7
    ),
    Bad("_npi_insert_scalar", [vector], "out of range", int_ind=5, val=0),
    Bad("_npi_insert_tensor", [draw(2), places], "out of range", val=0),
    Bad("_npi_pad", [vector], "not negative", pad_width=((1, -1),)),
]

SEARCHING = [
    Row("_npx_nonzero", [counts], np.argwhere),
    Row("_npi_unique", [counts], lambda x: ([0, 1, 2], [1, 2, 0], [4, 2, 3]), return_index=True, return_counts=True),
    Row("_npi_unique", [counts], lambda x: (x[1::-1], [1, 0, 1]), return_inverse=True, axis=0),
    Row("_npi_bincount", [places, draw(3)], lambda x, w: np.bincount(x, w, 6), has_weights=True, minlength=6),
    Bad("_npi_bincount", [-places], "not negative"),
]

ROWS = CREATION + REDUCTIONS + SHAPES + EDITING + SEARCHING
