"""Operators that reshape, cut, join, repeat and create."""

import numpy as np

from ops.table import Bad, Draw, Row

draw = Draw()
X, IMAGE, COLUMN = draw(2, 3, 4), draw(1, 8, 4, 6), draw(3, 1)


def reshaped(op, shape, inputs=(X,), /, **attrs):
    return Row(op, inputs, lambda x, *others: x.reshape(shape), **attrs)


def padded(mode, **options):
    return lambda x: np.pad(x, [(0, 0), (0, 0), (1, 2), (3, 0)], mode, **options)


def blocks_as_channels(x):
    return np.concatenate([x[..., row::2, column::2] for row in (0, 1) for column in (0, 1)], 1)


def undoes_blocks_as_channels(outputs, x):
    np.testing.assert_array_equal(blocks_as_channels(outputs[0]), x)


WIDTHS = (0, 0, 0, 0, 1, 2, 3, 0)

ROWS = [
    reshaped("Reshape", (8, 3), shape=(-1, 0)),
    reshaped("Reshape", (6, 4), shape=(-1, 0), reverse=True),
    reshaped("Reshape", (2, 3, 4, 1), shape=(-2, 1)),
    reshaped("Reshape", (6, 2, 2), shape=(-3, -4, 2, -1)),
    reshaped("Reshape", (2, 6, 2), target_shape=(9, 0, 2), keep_highest=True),
    reshaped("reshape_like", (2, 6, 2), [X, draw(5, 6, 2)], lhs_begin=1, rhs_begin=-2),
    reshaped("Flatten", (2, 12)),
    reshaped("expand_dims", (2, 3, 1, 4), axis=-2),
    reshaped("squeeze", (3,), [COLUMN]),
    reshaped("squeeze", (1,), [draw(1, 1)], axis=(0, 1)),
    Bad("Reshape", [X], "24 elements do not fit", shape=(5, -1)),
    Bad("Reshape", [X], "only one", shape=(-1, -1)),
    Bad("Reshape", [X], "does not have", shape=(0, 0, -3)),
    Bad("Reshape", [X], "two sizes", shape=(-4, 2)),
    Bad("squeeze", [X], "length 1", axis=0),
    Row("transpose", [X], np.transpose),
    Row("transpose", [X], lambda x: x.transpose(1, 2, 0), axes=(1, -1, 0)),
    Row("SwapAxis", [X], lambda x: x.swapaxes(0, 1), dim2=1),
    Row("reverse", [X], lambda x: x[::-1, :, ::-1], axis=(0, 2)),
    Row("space_to_depth", [IMAGE], blocks_as_channels, block_size=2),
    Row("depth_to_space", [IMAGE], holds=undoes_blocks_as_channels, block_size=2),
    Row("shape_array", [X], lambda x: np.array(x.shape), wrt=()),
    Row("size_array", [X], np.size, wrt=()),
    Bad("transpose", [X], "each of 3 axes once", axes=(0, 0, 1)),
    Bad("depth_to_space", [IMAGE], "multiple of 9", block_size=3),
    Row("slice", [X], lambda x: x[1:9, ::-2], begin=(1, None), end=(9, None), step=(None, -2)),
    Row("slice_axis", [X], lambda x: x[..., -3:], axis=-1, begin=-3, end=None),
    Row("slice_like", [X, draw(9, 2)], lambda x, like: x[:, :2], axes=(1,)),
    Row("Concat", [X, draw(2, 1, 4)], lambda *pieces: np.concatenate(pieces, 1)),
    Row("_rnn_param_concat", [draw(3), draw(5)], np.append, dim=0),
    Row("stack", [X, draw(2, 3, 4)], lambda *pieces: np.stack(pieces, -1), axis=-1),
    Row("SliceChannel", [X], lambda x: np.split(x, 2, 2), num_outputs=2, axis=2),
    Row("SliceChannel", [X], lambda x: list(x.swapaxes(0, 1)), num_outputs=3, squeeze_axis=True),
    Row("_split_v2", [X], lambda x: np.split(x, [1], 1), indices=(0, 1)),
    Bad("slice", [X], "one length", begin=(0, 0), end=(1,)),
    Bad("slice_axis", [X], "no range", axis=1, begin=0, end=4),
    Bad("slice_like", [X, draw(2, 3, 5)], "longer"),
    Bad("Concat", [X, COLUMN], "cannot join"),
    Bad("SliceChannel", [X], "equal pieces", num_outputs=2),
    Row("broadcast_to", [COLUMN], lambda x: np.repeat(x, 5, 1), shape=(0, 5)),
    Row("broadcast_axis", [COLUMN], lambda x: np.repeat(x, 2, 1), axis=1, size=2),
    Row("broadcast_like", [COLUMN, X], lambda x, like: np.repeat(x, 4, 1), lhs_axes=(1,), rhs_axes=(-1,)),
    Row("tile", [COLUMN], lambda x: np.tile(x, (2, 2, 3)), reps=(2, 2, 3)),
    Row("repeat", [X], lambda x: np.repeat(x, 2, 1), repeats=2, axis=1),
    Row("repeat", [X], lambda x: np.repeat(x, 3), repeats=3),
    Row("Pad", [X], lambda x: x[:, 1:, :-1], mode="constant", pad_width=(0, 0, -1, 0, 0, -1)),
    Row("Pad", [X], lambda x: x[..., [2, 1, 0, 1]], mode="reflect", pad_width=(0, 0, 0, 0, 2, -2)),
    Row("Pad", [IMAGE], padded("constant", constant_values=2), mode="constant", pad_width=WIDTHS, constant_value=2),
    *(Row("Pad", [IMAGE], padded(mode), mode=mode, pad_width=WIDTHS) for mode in ("edge", "reflect")),
    Bad("broadcast_to", [COLUMN], "cannot broadcast", shape=(6, 2)),
    Bad("tile", [X], "positive", reps=(1, 0)),
    Bad("Pad", [COLUMN], "too short", mode="reflect", pad_width=(0, 0, 1, 1)),
    Row("_zeros", [], lambda: np.zeros((2, 3)), shape=(2, 3)),
    Row("_ones", [], lambda: np.ones(3), shape=3, dtype="int8"),
    Row("_full", [], lambda: np.full(2, 2.5), shape=2, value=2.5),
    Row("_arange", [], lambda: np.arange(5, 1, -1.5).repeat(2), start=5, stop=1, step=-1.5, repeat=2),
    Row("_linspace", [], lambda: np.linspace(1, 2, 4, endpoint=False), start=1, stop=2, num=4, endpoint=False),
    Row("_eye", [], lambda: np.eye(3, 4, -1), N=3, M=4, k=-1),
    Row("_contrib_arange_like", [X], lambda x: np.arange(1, 5), start=1, axis=-1),
    Row("_contrib_index_array", [X], lambda x: np.stack(np.indices(x.shape)[[2, 0]], -1), axes=(2, 0), wrt=()),
    Bad("_zeros", [], "np_shape", shape=(0, 2)),
    Bad("_arange", [], "zero", start=0, stop=1, step=0),
]
