"""Boxes, anchors, proposals and region pooling. The answers are worked by hand, or come from plain loops."""

import math

import numpy as np

from ops.rows.spatial import over, read
from ops.table import Bad, Draw, Row

draw = Draw()
maps = draw(2, 4, 5, 6)
rois = np.float32([[1, 1.2, 0.6, 9.4, 6.2], [0, -4, 3, 5, 14]])
anchors = np.array([[[0, 0, 0.5, 0.5], [0, 0, 0.5, 0.4], [0, 0, 1, 1], [0.5, 0.5, 1, 1]]])
candidates = np.array([[0, 0.5, 0, 0, 4, 4], [1, 0.4, 0, 0, 4, 4], [0, 0.9, 0, 1, 4, 4], [0, 0.3, 5, 5, 6, 6.0]])


def answer(*outputs):
    return lambda *inputs: tuple(np.array(output) for output in outputs)


def only(*rows):
    return lambda x: np.vstack([x[list(rows)], np.full((len(x) - len(rows), 6), -1)])


def read_near(image, y, x):
    height, width = image.shape[-2:]
    return read(image, np.clip(y, 0, height - 1), np.clip(x, 0, width - 1)) * (-1 <= y <= height and -1 <= x <= width)


def cell_means(image, size, place, ratio=None):
    """2 by 2 cells of a region of `size`; `place` takes fractions of the region to pixels."""
    rows, cols = ((np.arange(2 * n) + 0.5) / (2 * n) for n in (ratio or math.ceil(side / 2) for side in size))
    samples = np.array([[read_near(image, *place(np.array([y, x]))) for x in cols] for y in rows])
    return np.moveaxis(samples.reshape(2, len(rows) // 2, 2, len(cols) // 2, -1).mean((1, 3)), -1, 0)


def aligned(x, regions, ratio=None, shift=0):
    def crop(image, x1, y1, x2, y2):
        size = np.array([y2 - y1, x2 - x1]) / 2
        return cell_means(x[int(image)], size, lambda at: np.array([y1, x1]) / 2 - shift + at * size, ratio)

    return np.array([crop(*region) for region in regions])


def own_channels(pooled):
    return np.einsum("rcijij->rcij", pooled.reshape(len(pooled), -1, 2, 2, 2, 2))


def rotated(x, regions):
    image, cx, cy, width, height, degrees = regions[0].astype(float)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    turn = np.array([[cos, -sin], [sin, cos]])
    return cell_means(x[int(image)], (height, width), lambda at: (cy, cx) + turn @ ((at - 0.5) * (height, width)))[None]


def shifted_cells(x, regions, trans):
    """One sample a cell, in the region that runs from 0.5 to 4.5 both ways."""
    out = np.zeros((1, 1, 2, 2))
    for i, j in np.ndindex(2, 2):
        out[0, 0, i, j] = read(x[1, 2 * i + j], *(0.5 + 2 * np.array([i, j]) + 0.4 * trans[0, ::-1, i, j]))
    return out


def mask_targets(boxes, masks, matches, classes):
    crop = aligned(masks[0, :, None], [[1, *boxes[0, 0] * 2]], ratio=2)
    return np.tile(crop, (1, 1, 3, 1, 1)), np.ones((1, 1, 3, 2, 2)) * [[[0]], [[0]], [[1]]]


proposal_inputs = [
    np.float32([[[[0, 0, 0]], [[0.6, 0.9, 0.7]]]]),
    np.zeros((1, 4, 1, 3), np.float32),
    np.float32([[16, 48, 1]]),
]
proposal_settings = {"scales": (2,), "ratios": (1,), "rpn_post_nms_top_n": 3, "rpn_min_size": 4}
detection_inputs = [
    np.array([[[0.1, 0.5, 0.999, 0.2], [0.6, 0.3, 0, 0.1], [0.3, 0.2, 0, 0.7]]]),
    np.zeros((1, 16)),
    anchors,
]
objects = np.array([[[2, 0, 0, 0.5, 0.5], [-1, -1, -1, -1, -1]]])
second_offsets = [0, 1.25, 0, 5 * math.log(1.25)]

ROWS = [
    Row("_contrib_box_iou", [anchors[0, :2], anchors[0, 1:]], answer([[0.8, 0.25, 0], [1, 0.2, 0]]), wrt=()),
    Row("_contrib_box_iou", [[[1.0, 1, 2, 2]], [[2.0, 1, 2, 2]]], answer([[1 / 3]]), wrt=(), format="center"),
    Row("_contrib_box_nms", [candidates], only(2, 1, 3), wrt=(), id_index=0),
    Row("_contrib_box_nms", [candidates], only(2, 3), id_index=0, force_suppress=True),
    Row("_contrib_box_nms", [candidates], only(2), wrt=(), id_index=0, topk=2),
    Row("_contrib_box_nms", [candidates], only(1), wrt=(), id_index=0, background_id=0),
    Row(
        "_contrib_box_nms",
        [candidates[2:]],
        answer([[0, 0.9, 2, 2.5, 4, 3], [-1] * 6]),
        valid_thresh=0.35,
        out_format="center",
    ),
    Bad("_contrib_box_nms", [candidates], "separate columns", coord_start=3),
    Row(
        "_contrib_bipartite_matching", [[[0.9, 0.8, 0.0], [0.7, 0.1, 0.2]]], answer([0, 2], [0, -1, 1]), threshold=0.05
    ),
    Row(
        "_contrib_bipartite_matching",
        [[[0.9, 0.8, 0.0], [0.7, 0.6, 0.2]]],
        answer([2, -1], [-1, -1, 0]),
        threshold=0.5,
        is_ascend=True,
    ),
    Row(
        "_contrib_box_encode",
        [[[-1.0, 1]], [[0.0, 1]], anchors[:, :2], anchors[:, 2::-2], [0.0, 0, 0, 0], [0.1, 0.1, 0.2, 0.2]],
        answer([[[0] * 4, second_offsets]], [[[0] * 4, [1] * 4]]),
        wrt=(),
    ),
    Row(
        "_contrib_box_decode",
        [[[second_offsets]], anchors[:, 1:2]],
        answer(anchors[:, :1]),
        wrt=(),
        std0=0.1,
        std1=0.1,
        std2=0.2,
        std3=0.2,
        format="corner",
    ),
    Row(
        "_contrib_MultiBoxPrior",
        [draw(1, 1, 1, 2)],
        answer(
            [[[x - w, 0.5 - h, x + w, 0.5 + h] for x in (0.25, 0.75) for w, h in ((0.1, 0.2), (0.05, 0.1), (0.2, 0.1))]]
        ),
        sizes=(0.4, 0.2),
        ratios=(1, 4),
    ),
    Row(
        "_contrib_MultiBoxTarget",
        [anchors, objects, draw(1, 3, 4)],
        answer([[0] * 4 + second_offsets + [0] * 8], [[1] * 8 + [0] * 8], [[3, 3, 0, 0]]),
        wrt=(),
    ),
    Row(
        "_contrib_MultiBoxTarget",
        [anchors, objects, [[[0.0, -9, 1, -1], [0, 0, 0, 0]]]],
        answer([[0] * 16], [[1] * 4 + [0] * 12], [[3, -1, -1, 0]]),
        wrt=(),
        overlap_threshold=0.9,
        negative_mining_ratio=1,
    ),
    Row(
        "_contrib_MultiBoxDetection",
        detection_inputs,
        answer([[[1, 0.7, *anchors[0, 3]], [0, 0.6, *anchors[0, 0]], [-1, 0.3, *anchors[0, 1]], [-1] * 6]]),
        wrt=(),
    ),
    Bad(
        "_contrib_MultiBoxDetection",
        [detection_inputs[0], draw(1, 12), anchors],
        r"loc_pred should have shape \(1, 16\)",
    ),
    Row(
        "_contrib_Proposal",
        proposal_inputs,
        answer([[0, 8, 0, 39, 15], [0, 24, 0, 47, 15], [0, 0, 0, 23, 15]], [[0.9], [0.7], [0.6]]),
        output_score=True,
        **proposal_settings,
    ),
    Row(
        "_contrib_MultiProposal",
        [np.concatenate([x, x]) for x in proposal_inputs],
        answer([[image, 8, 0, 39, 15] for image in (0, 0, 0, 1, 1, 1)]),
        threshold=0.3,
        **proposal_settings,
    ),
    Row(
        "ROIPooling",
        [maps, rois],
        lambda x, r: np.array(
            [
                over(np.max, x[1], [(0, 2), (2, 4)], [(1, 4), (3, 6)]),
                over(np.max, x[0], [(2, 5)] * 2, [(0, 1), (1, 4)]) * [[1], [0]],
            ]
        ),
        pooled_size=(2, 2),
        spatial_scale=0.5,
    ),
    Bad("ROIPooling", [maps[:1], rois], "index below", pooled_size=(2, 2), spatial_scale=0.5),
    Row("_contrib_ROIAlign", [maps, rois], aligned, pooled_size=(2, 2), spatial_scale=0.5),
    Row(
        "_contrib_ROIAlign", [maps, np.float32([[0, -190, -3, 200, 9]])], aligned, pooled_size=(2, 2), spatial_scale=0.5
    ),
    Row(
        "_contrib_ROIAlign",
        [maps, rois],
        lambda x, r: aligned(x, r, 2, 0.5),
        pooled_size=(2, 2),
        spatial_scale=0.5,
        sample_ratio=2,
        aligned=True,
    ),
    Row(
        "_contrib_ROIAlign",
        [maps, rois],
        lambda x, r: own_channels(aligned(x, r)),
        pooled_size=(2, 2),
        spatial_scale=0.5,
        position_sensitive=True,
    ),
    Row(
        "_contrib_ROIAlign",
        [maps, np.float32([[-1, 0, 0, 2, 2], [0, 50, 50, 60, 60]])],
        answer(np.zeros((2, 4, 1, 1))),
        pooled_size=(1, 1),
        spatial_scale=1,
    ),
    Row("_contrib_RROIAlign", [maps, np.float32([[1, 3, 2, 5, 3, 30]])], rotated, pooled_size=(2, 2), spatial_scale=1),
    Row(
        "_contrib_PSROIPooling",
        [maps, rois[:1]],
        lambda x, r: own_channels(over(np.mean, x[1:], [(0, 2), (2, 4)], [(0, 3), (2, 5)])),
        spatial_scale=0.5,
        output_dim=1,
        pooled_size=2,
    ),
    Row(
        "_contrib_PSROIPooling",
        [maps, rois[:1]],
        lambda x, r: over(np.mean, x[1:], [(0, 2), (2, 4)], [(0, 3), (2, 5)]),
        spatial_scale=0.5,
        output_dim=4,
        pooled_size=2,
        group_size=1,
    ),
    Row(
        "_contrib_DeformablePSROIPooling",
        [maps, np.float32([[1, 1, 1, 4, 4]]), draw.between(-1, 1, 1, 2, 2, 2)],
        shifted_cells,
        spatial_scale=1,
        output_dim=1,
        group_size=2,
        pooled_size=2,
        trans_std=0.1,
    ),
    Row(
        "_contrib_mrcnn_mask_target",
        [[[[0.5, 1, 4, 3.5]]], maps[:1], [[1.0]], [[2.0]]],
        mask_targets,
        wrt=(),
        num_rois=1,
        num_classes=3,
        mask_size=(2, 2),
    ),
]
