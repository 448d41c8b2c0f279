"""Convolution, pooling, resizing and warping. The answers come from loops over single pixels."""

import math

import numpy as np

from ops.table import Bad, Draw, Row

draw = Draw()
images, small = draw(2, 4, 5, 6), draw(2, 2, 3, 4)


def taps(space, kernel, stride=1, pad=0, dilate=1):
    """The output's size, and each (window, tap, pixel) whose pixel exists."""
    counts = (np.add(space, np.multiply(pad, 2)) - np.multiply(dilate, np.subtract(kernel, 1)) - 1) // stride + 1
    places = (
        (at, tap, np.multiply(at, stride) + np.multiply(tap, dilate) - pad)
        for at in np.ndindex(*counts)
        for tap in np.ndindex(*kernel)
    )
    return tuple(counts), [(at, tap, tuple(p)) for at, tap, p in places if (p >= 0).all() and (p < space).all()]


def ungrouped(w, groups):
    return np.concatenate(
        [np.concatenate([part * (i == j) for j in range(groups)], 1) for i, part in enumerate(np.split(w, groups))]
    )


def convolve(x, w, b=0, groups=1, **window):
    counts, places = taps(x.shape[2:], w.shape[2:], **window)
    out, w = np.zeros((len(x), len(w), *counts)), ungrouped(w, groups)
    for at, tap, pixel in places:
        out[(..., *at)] += x[(..., *pixel)] @ w[(..., *tap)].T
    return out + np.reshape(b, (-1, *[1] * len(counts)))


def deconvolve(x, w, space, groups=1, **window):
    w = ungrouped(w, groups)
    out = np.zeros((len(x), w.shape[1], *space))
    for at, tap, pixel in taps(space, w.shape[2:], **window)[1]:
        out[(..., *pixel)] += x[(..., *at)] @ w[(..., *tap)]
    return out


def columns(x, kernel, **window):
    counts, places = taps(x.shape[2:], kernel, **window)
    out = np.zeros((*x.shape[:2], *kernel, *counts))
    for at, tap, pixel in places:
        out[(..., *tap, *at)] = x[(..., *pixel)]
    return out.reshape(len(x), -1, math.prod(counts))


def from_columns(x, space, kernel, **window):
    counts, places = taps(space, kernel, **window)
    x = x.reshape(len(x), -1, *kernel, *counts)
    out = np.zeros((*x.shape[:2], *space))
    for at, tap, pixel in places:
        out[(..., *pixel)] += x[(..., *tap, *at)]
    return out


def over(reduce, x, rows, cols):
    """Reduce the cells between the given pairs of bounds."""
    cells = [[reduce(x[..., slice(*r), slice(*c)], (-2, -1)) for c in cols] for r in rows]
    return np.moveaxis(np.array(cells), (0, 1), (-2, -1))


def framed(x, width=1):
    return np.pad(x, [(0, 0), (0, 0), (width, width), (width, width)])


def read(image, y, x):
    """Bilinear interpolation as a sum of tent functions."""
    return (
        np.maximum(1 - abs(np.arange(image.shape[-2]) - y), 0)
        @ image
        @ np.maximum(1 - abs(np.arange(image.shape[-1]) - x), 0)
    )


def resampled(x, ys, xs):
    return np.moveaxis(np.array([[read(x, y, at) for at in xs] for y in ys]), (0, 1), (-2, -1))


def warped(x, grid):
    out = np.zeros((*x.shape[:2], *grid.shape[2:]))
    for n, i, j in np.ndindex(len(x), *grid.shape[2:]):
        out[n, :, i, j] = read(x[n], *(grid[n, ::-1, i, j] + 1) / 2 * np.subtract(x.shape[2:], 1))
    return out


def affine_grid(theta):
    xs, ys = np.meshgrid(np.linspace(-1, 1, 3), np.linspace(-1, 1, 2))
    return np.tensordot(theta.reshape(-1, 2, 3), [xs, ys, np.ones_like(xs)], 1)


def correlated(a, b, compare):
    a, b = framed(a), framed(b)
    shifted = [b[..., 1 + dy : 6 + dy, 1 + dx : 7 + dx] for dy in (-1, 0, 1) for dx in (-1, 0, 1)]
    maps = np.stack([compare(a[..., 1:6, 1:7], other).mean(1) for other in shifted], 1)
    return over(np.mean, maps, [(0, 3), (2, 5)], [(0, 3), (2, 5)])


def deformed(x, offset, mask, w, reader):
    """2 by 2 taps, in two deformable groups of two channels, and two groups of filters."""
    offset, w = offset.reshape(2, 2, 2, 2, 2, 4, 5), ungrouped(w, 2)
    out, mask = np.zeros((2, len(w), 4, 5)), np.broadcast_to(mask, (2, 8, 4, 5)).reshape(2, 2, 2, 2, 4, 5)
    for n, c, r, s, i, j in np.ndindex(2, 4, 2, 2, 4, 5):
        value = reader(x[n, c], *offset[n, c // 2, r, s, :, i, j] + (i + r, j + s))
        out[n, :, i, j] += w[:, c, r, s] * value * mask[n, c // 2, r, s, i, j]
    return out


def read_from_first_pixel(image, y, x):
    return read(image, min(y, 4), min(x, 5)) if 0 <= y < 5 and 0 <= x < 6 else 0


def enlarged(x, scale):
    return x.repeat(scale, 2).repeat(scale, 3)


ROWS = [
    Row(
        "Convolution",
        [images, draw(6, 2, 3, 2), draw(6)],
        lambda *xs: convolve(*xs, groups=2, stride=(2, 1), pad=(1, 0), dilate=(1, 2)),
        kernel=(3, 2),
        num_filter=6,
        num_group=2,
        stride=(2, 1),
        pad=(1, 0),
        dilate=(1, 2),
    ),
    Row(
        "Convolution",
        [draw(2, 3, 6), draw(3, 1, 3)],
        lambda *xs: convolve(*xs, groups=3),
        kernel=(3,),
        num_filter=3,
        num_group=3,
        no_bias=True,
    ),
    Row("Convolution", [draw(2, 3, 2, 4), draw(5, 3, 2, 4), draw(5)], convolve, kernel=(2, 4), num_filter=5),
    Row("Convolution", [draw(1, 2, 3, 3, 3), draw(2, 2, 2, 1, 2), draw(2)], convolve, kernel=(2, 1, 2), num_filter=2),
    Row(
        "Convolution",
        [images, draw(3, 2, 2, 6), draw(3)],
        lambda x, w, b: np.moveaxis(convolve(np.moveaxis(x, 3, 1), np.moveaxis(w, 3, 1), b), 1, 3),
        kernel=(2, 2),
        num_filter=3,
        layout="NHWC",
    ),
    Row("Convolution_v1", [small, draw(3, 2, 2, 2), draw(3)], convolve, kernel=(2, 2), num_filter=3),
    Bad("Convolution", [small, draw(3, 2, 4, 4), draw(3)], "exceeds the input", kernel=(4, 4), num_filter=3),
    Bad(
        "Convolution",
        [images, draw(3, 2, 1, 1), draw(3)],
        "data has 4 channels on axis 1, but .* made for 2",
        kernel=(1, 1),
        num_filter=3,
    ),
    Bad("Convolution", [images, draw(3, 2, 1, 1), draw(3)], "num_group=2", kernel=(1, 1), num_filter=3, num_group=2),
    Bad("Convolution", [images, draw(3, 4, 1, 1), draw(3)], "stride", kernel=(1, 1), stride=(1, 2**40), num_filter=3),
    Bad("Convolution", [images, draw(3, 4, 1), draw(3)], "3 dimensions", kernel=(1,), num_filter=3),
    Row(
        "Deconvolution",
        [small, draw(2, 2, 3, 3)],
        lambda x, w: deconvolve(x, w, (6, 10), 2, stride=2, pad=(1, 0)),
        kernel=(3, 3),
        num_filter=4,
        num_group=2,
        stride=(2, 2),
        pad=(1, 0),
        adj=(1, 1),
    ),
    Row(
        "Deconvolution",
        [small, draw(2, 1, 3, 3), draw(1)],
        lambda x, w, b: deconvolve(x, w, (6, 7), stride=2, pad=1) + b,
        kernel=(3, 3),
        num_filter=1,
        stride=(2, 2),
        target_shape=(6, 7),
        no_bias=False,
    ),
    Bad("Deconvolution", [small, draw(2, 1, 3, 3)], "target_shape", kernel=(3, 3), num_filter=1, target_shape=(9, 9)),
    Row(
        "im2col",
        [small],
        lambda x: columns(x, (2, 2), stride=(1, 2), pad=1, dilate=(2, 1)),
        kernel=(2, 2),
        stride=(1, 2),
        pad=(1, 1),
        dilate=(2, 1),
    ),
    Row(
        "col2im",
        [draw(2, 8, 15)],
        lambda x: from_columns(x, (4, 4), (2, 2), pad=(0, 1)),
        output_size=(4, 4),
        kernel=(2, 2),
        pad=(0, 1),
    ),
    Row(
        "Pooling",
        [images],
        lambda x: over(np.max, x, [(0, 2), (2, 4)], [(0, 2), (1, 4), (3, 6)]),
        kernel=(2, 3),
        stride=(2, 2),
        pad=(0, 1),
    ),
    Row(
        "Pooling",
        [images],
        lambda x: over(np.max, x, [(0, 3), (2, 5)], [(0, 3), (2, 5), (4, 6)]),
        kernel=(3, 3),
        stride=(2, 2),
        pooling_convention="full",
    ),
    Row(
        "Pooling",
        [small],
        lambda x: over(np.mean, framed(x), [(0, 3), (2, 5)], [(0, 3), (2, 5), (4, 6)]),
        kernel=(3, 3),
        stride=(2, 2),
        pad=(1, 1),
        pooling_convention="full",
        pool_type="avg",
    ),
    Row(
        "Pooling",
        [small],
        lambda x: over(np.mean, x, [(0, 2), (1, 3)], [(0, 2), (1, 4)]),
        kernel=(3, 3),
        stride=(2, 2),
        pad=(1, 1),
        pool_type="avg",
        count_include_pad=False,
    ),
    Row(
        "Pooling",
        [small],
        lambda x: over(np.sum, x**2, [(0, 2), (1, 3)], [(0, 4)]) ** 0.5,
        kernel=(2, 4),
        pool_type="lp",
        p_value=2,
    ),
    Row(
        "Pooling",
        [[[[1.0, 5, 2, 3, -4]]]],
        lambda x: np.array([[[5, 3, -4]]]),
        kernel=(3,),
        stride=(2,),
        pooling_convention="same",
    ),
    Row(
        "Pooling",
        [[[[1.0, 5]]]],
        lambda x: np.array([[[1, 0]]]),
        kernel=(1,),
        stride=(2,),
        pooling_convention="full",
        pool_type="avg",
    ),
    Row("Pooling", [images], lambda x: x.sum((1, 2), keepdims=True), global_pool=True, pool_type="sum", layout="NHWC"),
    Row("Pooling", [images], lambda x: x.mean((2, 3), keepdims=True), global_pool=True, pool_type="avg"),
    Row(
        "Pooling", [[[[1.0, 2, 2]]]], lambda x: np.array([[[2]]]), gradient=lambda h, x: h * [0, 1, 0], global_pool=True
    ),
    Bad("Pooling", [images], "kernel should hold"),
    Bad("Pooling", [images], "stride should be positive", kernel=(2, 2), stride=(0, 1)),
    Bad("Pooling", [images], "p_value", kernel=(2, 2), pool_type="lp"),
    Row(
        "Pooling_v1",
        [small],
        lambda x: over(np.max, framed(x), [(0, 3), (2, 5)], [(0, 3), (2, 5)]),
        kernel=(3, 3),
        stride=(2, 2),
        pad=(1, 1),
    ),
    Row(
        "_contrib_AdaptiveAvgPooling2D",
        [images],
        lambda x: over(np.mean, x, [(0, 2), (1, 4), (3, 5)], [(0, 2), (2, 4), (4, 6)]),
        output_size=3,
    ),
    Row("_contrib_AdaptiveAvgPooling2D", [images], lambda x: x.mean((2, 3), keepdims=True)),
    Row(
        "UpSampling",
        [small, draw(2, 1, 1, 2)],
        lambda x, y: np.concatenate([enlarged(x, 2), y.repeat(6, 2).repeat(4, 3)], 1),
        scale=2,
        sample_type="nearest",
    ),
    Row(
        "UpSampling",
        [small, draw(2, 2, 6, 8)],
        lambda x, y: enlarged(x, 2) + y,
        scale=2,
        sample_type="nearest",
        multi_input_mode="sum",
    ),
    Row(
        "UpSampling",
        [small, draw(2, 1, 5, 5)],
        lambda x, w: deconvolve(x, w, (9, 12), 2, stride=3, pad=1),
        scale=3,
        sample_type="bilinear",
        num_filter=2,
    ),
    Row("Crop", [images], lambda x: x[..., 1:3, 2:5], offset=(1, 2), h_w=(2, 3)),
    Row("Crop", [images, draw(1, 1, 2, 2)], lambda x, y: x[..., 1:3, 2:4], center_crop=True),
    Bad("Crop", [images], "cannot cut", offset=(4, 0), h_w=(2, 2)),
    Row(
        "_contrib_BilinearResize2D",
        [small],
        lambda x: resampled(x, np.linspace(0, 2, 4), np.linspace(0, 3, 3)),
        height=4,
        width=3,
    ),
    Row(
        "_contrib_BilinearResize2D",
        [small],
        lambda x: resampled(x, [0, 0.25, 0.75, 1.25, 1.75, 2], [0.5, 2.5]),
        scale_height=2,
        scale_width=0.5,
        align_corners=False,
    ),
    Row("_contrib_BilinearResize2D", [small], lambda x: resampled(x, range(3), np.linspace(0, 3, 5)), mode="to_odd_up"),
    Row("_contrib_BilinearResize2D", [small, draw(1, 1, 1, 2)], lambda x, y: x[..., :1, ::3], mode="like"),
    Row("BilinearSampler", [small, draw(2, 2, 2, 3)], warped),
    Row("GridGenerator", [draw(2, 6)], affine_grid, transform_type="affine", target_shape=(2, 3)),
    Row(
        "GridGenerator", [small], lambda x: (x + np.indices((3, 4))[::-1]) / [[[1.5]], [[1]]] - 1, transform_type="warp"
    ),
    Row(
        "SpatialTransformer",
        [small, draw(2, 6) / 2],
        lambda x, t: warped(x, affine_grid(t)),
        target_shape=(2, 3),
        transform_type="affine",
        sampler_type="bilinear",
    ),
    Row(
        "Correlation",
        [images, draw(2, 4, 5, 6)],
        lambda a, b: correlated(a, b, np.multiply),
        kernel_size=3,
        stride1=2,
        pad_size=1,
    ),
    Row(
        "Correlation",
        [images, draw(2, 4, 5, 6)],
        lambda a, b: correlated(a, b, lambda p, q: abs(p - q)),
        kernel_size=3,
        stride1=2,
        pad_size=1,
        is_multiply=False,
    ),
    Bad("Correlation", [images, images], "odd", kernel_size=2),
    Row(
        "_contrib_DeformableConvolution",
        [images, draw(2, 16, 4, 5), draw(2, 2, 2, 2)],
        lambda x, o, w: deformed(x, o, 1, w, read_from_first_pixel),
        kernel=(2, 2),
        num_filter=2,
        num_group=2,
        num_deformable_group=2,
        no_bias=True,
    ),
    Row(
        "_contrib_ModulatedDeformableConvolution",
        [images, draw(2, 16, 4, 5), draw(2, 8, 4, 5), draw(2, 2, 2, 2), draw(2)],
        lambda x, o, m, w, b: deformed(x, o, m, w, read) + b[:, None, None],
        kernel=(2, 2),
        num_filter=2,
        num_group=2,
        num_deformable_group=2,
    ),
]
