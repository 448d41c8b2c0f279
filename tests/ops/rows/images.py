"""The operators of `nd.image`."""

import colorsys

import numpy as np

from ops.table import Bad, Draw, Row

draw = Draw()
picture, pixels = draw.between(0, 255, 3, 4, 3), draw.indices(256, 2, 3, 4, 3, dtype=np.uint8)
first_component = 55.46 * np.array([-0.5675, -0.5808, -0.5836])


def grey(x):
    return x @ [[0.299], [0.587], [0.114]]


def turned(rgb):
    hue, lightness, saturation = colorsys.rgb_to_hls(*rgb / 255)
    return 255 * np.array(colorsys.hls_to_rgb((hue + 0.3) % 1, lightness, saturation))


def maybe_flipped(axis):
    def holds(outputs, x):
        assert np.array_equal(outputs[0], x) or np.array_equal(outputs[0], np.flip(x, axis))

    return holds


def evenly_scaled(outputs, x):
    factors = outputs[0] / x
    assert np.ptp(factors) < 1e-5 and 0 < abs(factors.mean() - 1) <= 0.5


def evenly_tinted(outputs, x):
    tint = (outputs[0] - x).reshape(-1, 3)
    assert np.ptp(tint, axis=0).max() < 1e-3 and 1e-3 < abs(tint).max() < 10


def is_box_of_picture(outputs, image):
    assert outputs[0].shape == (2, 2, image.shape[-1])
    assert (np.lib.stride_tricks.sliding_window_view(image, outputs[0].shape) == outputs[0]).all((-3, -2, -1)).any()


def is_resized(outputs, image):
    assert outputs[0].shape == (2, 3, image.shape[-1])
    assert image.min() - 1e-4 <= outputs[0].min() <= outputs[0].max() <= image.max() + 1e-4


ROWS = [
    Row("_image_random_crop", [picture], holds=is_box_of_picture, wrt=(), width=2, height=2),
    Row("_image_random_crop", [picture], lambda x: x[-2:, :2], wrt=(), width=2, height=2, xrange=(0, 0), yrange=(1, 1)),
    Row("_image_random_resized_crop", [picture], holds=is_resized, wrt=(), width=3, height=2),
    Row("_image_random_flip_left_right", [picture], lambda x: x[:, ::-1], p=1),
    Row("_image_to_tensor", [pixels], lambda x: x.transpose(0, 3, 1, 2) / 255),
    Bad("_image_to_tensor", [draw(3, 3)], "3 dimensions"),
    Row("_image_normalize", [picture], lambda x: (x - [[[1]], [[2]], [[3]]]) / 4, mean=(1, 2, 3), std=4),
    Bad("_image_normalize", [picture], "1 or 3 entries", mean=(1, 2)),
    Row("_image_crop", [picture], lambda x: x[1:, 2:3], x=2, y=1, width=1, height=2),
    Bad("_image_crop", [picture], "do not fit", x=2, y=1, width=3, height=2),
    Row("_image_resize", [pixels], lambda x: x.repeat(2, 1).repeat(2, 2), size=6, keep_ratio=True, interp=0),
    Row("_image_resize", [picture], lambda x: (x[:, ::2] + x[:, 1::2]) / 2, wrt=(), size=(2, 3)),
    Row("_image_flip_left_right", [picture], lambda x: x[:, ::-1]),
    Row("_image_flip_top_bottom", [pixels], lambda x: x[:, ::-1]),
    Row("_image_random_flip_left_right", [picture], holds=maybe_flipped(1)),
    Row("_image_random_flip_top_bottom", [picture], holds=maybe_flipped(0)),
    Row(
        "_image_random_brightness", [pixels[0]], lambda x: np.minimum(x * 1.5, 255) // 1, min_factor=1.5, max_factor=1.5
    ),
    Row("_image_random_contrast", [picture], lambda x: (x + grey(x).mean()) / 2, min_factor=0.5, max_factor=0.5),
    Row("_image_random_saturation", [picture], lambda x: (x + grey(x)) / 2, min_factor=0.5, max_factor=0.5),
    Row("_image_random_hue", [picture], lambda x: np.apply_along_axis(turned, -1, x), min_factor=0.3, max_factor=0.3),
    Row("_image_random_color_jitter", [picture], holds=evenly_scaled, brightness=0.5, contrast=0, saturation=0, hue=0),
    Row("_image_adjust_lighting", [picture], lambda x: x + first_component / 2, alpha=(0.5, 0, 0)),
    Row("_image_random_lighting", [picture], holds=evenly_tinted),
]
