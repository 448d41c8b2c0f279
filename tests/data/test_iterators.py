import struct
from pathlib import Path

import cv2
import numpy as np
import pytest

import mxnet as mx


def epochs(iterator, count, role="data"):
    seen = []
    for _ in range(count):
        seen.append([(getattr(batch, role)[0].asnumpy().ravel().tolist(), batch.pad) for batch in iterator])
        iterator.reset()
    return seen


@pytest.mark.parametrize(
    ("handle", "expected"),
    [
        ("pad", [[([0, 1, 2], 0), ([3, 4, 0], 1)]] * 2),
        ("discard", [[([0, 1, 2], 0)]] * 2),
        ("roll_over", [[([0, 1, 2], 0)], [([3, 4, 0], 2), ([1, 2, 3], 0)]]),
    ],
)
def test_last_batch(handle, expected):
    assert epochs(mx.io.NDArrayIter(np.arange(5), batch_size=3, last_batch_handle=handle), 2) == expected


def test_shuffling_keeps_labels_with_their_data_and_changes_each_epoch():
    iterator = mx.io.NDArrayIter({"x": np.arange(20)}, -np.arange(20), batch_size=20, shuffle=True)
    first = next(iterator)
    iterator.reset()
    order = first.data[0].asnumpy()
    assert sorted(order) == list(range(20)) and (first.label[0].asnumpy() == -order).all()
    assert (next(iterator).data[0].asnumpy() != order).any()


def test_resizing_and_prefetching():
    resized = mx.io.ResizeIter(mx.io.NDArrayIter(np.arange(2)), 3, reset_internal=False)
    other = mx.io.NDArrayIter(np.arange(3))
    joined = mx.io.PrefetchingIter([resized, other], [{"data": "a"}, {"data": "b"}])
    assert [desc.name for desc in joined.provide_data] == ["a", "b"]
    assert epochs(joined, 2) == [[([0], 0), ([1], 0), ([0], 0)], [([1], 0), ([0], 0), ([1], 0)]]


def test_csv_goes_on_after_the_rows_that_filled_the_last_batch():
    Path("x.csv").write_text("0\n1\n2\n3\n4\n")
    iterator = mx.io.CSVIter(data_csv=Path("x.csv"), data_shape=(1,), batch_size=3)
    assert epochs(iterator, 2) == [[([0, 1, 2], 0), ([3, 4, 0], 1)], [([1, 2, 3], 0), ([4, 0, 1], 2)]]


def test_options_are_checked():
    with pytest.raises(mx.MXNetError, match="CSVIter needs data_csv"):
        mx.io.CSVIter(data_shape=(1,), batch_size=1)
    with pytest.warns(UserWarning, match="ignores shufle"), pytest.raises(mx.MXNetError, match="batch_size=0"):
        mx.io.MNISTIter(batch_size=0, shufle=True)


def test_mnist():
    Path("images").write_bytes(struct.pack(">4I", 0x803, 5, 2, 2) + bytes(np.arange(5, dtype="u1").repeat(4)))
    Path("labels").write_bytes(struct.pack(">2I", 0x801, 5) + bytes(range(5)))
    batches = list(mx.io.MNISTIter(image="images", label="labels", batch_size=2))
    assert [batch.data[0].shape for batch in batches] == [(2, 1, 2, 2)] * 2
    assert all((batch.data[0].asnumpy()[:, 0, 0, 0] * 256 == batch.label[0].asnumpy()).all() for batch in batches)
    with pytest.raises(mx.MXNetError, match="labels is not an IDX file of images"):
        mx.io.MNISTIter(image="labels", label="images")


def record_iterator(**options):
    return mx.io.ImageRecordIter(**{"path_imgrec": "photos.rec", "data_shape": (3, 8, 8), "batch_size": 5, **options})


def test_image_records_are_cropped_mirrored_and_normalised(photos):
    batch = next(record_iterator(mirror=True, mean_r=10, mean_b=30, std_g=4, scale=0.5))
    expected = (photos[:, 2:10, 11:3:-1] - [10, 0, 30]) * 0.5 / [1, 4, 1]
    np.testing.assert_allclose(batch.data[0].asnumpy(), expected.transpose(0, 3, 1, 2))
    assert batch.label[0].asnumpy().tolist() == [10, 11, 12, 13, 14] and batch.index.tolist() == [0, 1, 2, 3, 4]


def test_image_records_are_resized_and_shared_out(photos):
    batch = next(
        record_iterator(resize=6, data_shape=(3, 6, 8), dtype="uint8", num_parts=2, part_index=1, batch_size=3)
    )
    expected = np.stack([cv2.resize(photo, (8, 6)) for photo in photos[2:]])
    np.testing.assert_array_equal(batch.data[0].asnumpy(), expected.transpose(0, 3, 1, 2))


def test_a_missing_mean_image_is_computed(photos):
    batch = next(record_iterator(mean_img="mean.bin"))
    np.testing.assert_allclose(batch.data[0].asnumpy().mean(axis=0), 0, atol=1e-4)
    assert list(mx.nd.load("mean.bin")) == ["mean_img"]


@pytest.mark.parametrize(
    "augmentation",
    [
        {"rand_crop": True, "pad": 2},
        {"rand_mirror": True},
        {"shuffle": True},
        {"max_rotate_angle": 30, "max_shear_ratio": 0.1, "min_random_scale": 0.5, "max_aspect_ratio": 0.2},
        {"random_resized_crop": True, "min_random_area": 0.1, "min_aspect_ratio": 0.75, "max_aspect_ratio": 1.33},
        {"min_crop_size": 4, "max_crop_size": 12},
        {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4},
        {"random_h": 36, "random_s": 50, "random_l": 50},
        {"pca_noise": 0.1},
        {"max_random_contrast": 0.1, "max_random_illumination": 5},
    ],
    ids=lambda options: next(iter(options)),
)
def test_augmentation_follows_the_seed_and_not_the_threads(photos, augmentation):
    one, three, reseeded = (
        epochs(record_iterator(preprocess_threads=threads, seed=seed, **augmentation), 2)
        for threads, seed in [(1, 1), (3, 1), (3, 2)]
    )
    assert one == three != reseeded and one[0] != one[1]


@pytest.mark.parametrize(
    "augmentation",
    [
        {"rand_mirror_prob": 1},
        {"rand_pad_prob": 1, "max_pad_scale": 2, "fill_value": 0, "resize_mode": "fit"},
        {"rand_crop_prob": 1, "min_crop_scales": (0.5, 0.7), "num_crop_sampler": 2, "min_crop_overlaps": 0.1},
    ],
    ids=lambda options: next(iter(options)),
)
def test_detection_records_keep_boxes_on_their_objects(augmentation):
    pixels = np.zeros((40, 50, 3), np.uint8)
    pixels[8:20, 5:30] = 255
    with mx.recordio.MXRecordIO("boxes.rec", "w") as writer:
        writer.write(mx.recordio.pack_img((0, [2, 5, 3, 0.1, 0.2, 0.6, 0.5], 0, 0), pixels, 1, ".png"))
    options = {"data_shape": (3, 100, 100), "batch_size": 8, "label_pad_width": 9, **augmentation}
    batch = next(mx.io.ImageDetRecordIter(path_imgrec="boxes.rec", **options))
    for image, label in zip(batch.data[0].asnumpy(), batch.label[0].asnumpy()):
        rows, columns = np.nonzero(image[0] > 127)
        box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) / np.tile(label[2:0:-1], 2)
        np.testing.assert_allclose(label[3:], [7, 2, 5, 3, *box, -1, -1], atol=0.02)
    assert not np.allclose(batch.label[0].asnumpy()[:, 7], 0.1)


@pytest.mark.parametrize("option", ["brightness", "contrast", "saturation"])
def test_a_colour_jitter_scales_the_distance_from_its_grey(option):
    colours = np.array([[[120, 100, 80], [90, 110, 140]]], np.uint8)
    with mx.recordio.MXRecordIO("photos.rec", "w") as writer:
        writer.write(mx.recordio.pack_img((0, 0, 0, 0), colours[..., ::-1], 1, ".png"))
    luma = colours @ [[0.299], [0.587], [0.114]]
    grey = {"brightness": 0, "contrast": luma.mean(), "saturation": luma}[option]
    before = (colours - grey).ravel().astype(float)
    for image in next(record_iterator(data_shape=(3, 1, 2), **{option: 0.5})).data[0].asnumpy():
        after = (image.transpose(1, 2, 0) - grey).ravel()
        factor = after @ before / (before @ before)
        assert 0.48 < factor < 1.52 and np.abs(after - factor * before).max() < 1


def test_epochs_that_are_decoded_ahead_follow_the_resets(photos):
    iterator = record_iterator(batch_size=3)
    assert epochs(iterator, 2, "label") == [
        [([10, 11, 12], 0), ([13, 14, 10], 1)],
        [([11, 12, 13], 0), ([14, 10, 11], 2)],
    ]
    next(iterator)
    iterator.reset()
    assert next(iterator).label[0].asnumpy().tolist() == [10, 11, 12]


def test_a_crop_keeps_as_much_of_an_object_as_its_sampler_asks():
    with mx.recordio.MXRecordIO("boxes.rec", "w") as writer:
        writer.write(mx.recordio.pack_img((0, [2, 5, 0, 0.25, 0.25, 0.75, 0.75], 0, 0), np.zeros((80, 80, 3), "u1")))
    options = {"rand_crop_prob": 1, "min_crop_scales": 0.625, "max_crop_scales": 0.625, "max_crop_trials": 200}
    options |= {"min_crop_object_coverages": 1, "data_shape": (3, 4, 4), "batch_size": 16}
    boxes = next(mx.io.ImageDetRecordIter(path_imgrec="boxes.rec", **options)).label[0].asnumpy()[:, 7:]
    np.testing.assert_allclose(boxes[:, 2:] - boxes[:, :2], 0.8, atol=1e-6)
    assert len(np.unique(boxes[:, 0])) > 1


def test_a_bad_image_is_reported_with_its_file():
    with mx.recordio.MXRecordIO("photos.rec", "w") as writer:
        writer.write(mx.recordio.pack((0, 1, 0, 0), b"<html>"))
    with pytest.raises(mx.MXNetError, match=r"byte 0 of photos\.rec.*web page"):
        next(record_iterator())


def test_batches_are_cut_along_the_layouts_n():
    steps = np.arange(12).reshape(2, 3, 2)
    iterator = mx.io.NDArrayIter(steps, steps[..., 0], batch_size=2, layout="TNC")
    assert iterator.provide_data == [("data", (2, 2, 2))] and iterator.provide_label == [("softmax_label", (2, 2))]
    assert [batch.data[0].asnumpy().tolist() for batch in iterator] == [steps[:, n].tolist() for n in ([0, 1], [2, 0])]


def test_shuffled_examples_roll_over_with_none_lost():
    iterator = mx.io.NDArrayIter(np.arange(7), batch_size=5, shuffle=True, last_batch_handle="roll_over")
    seen = [row for epoch in epochs(iterator, 5) for rows, _ in epoch for row in rows]
    assert [sorted(seen[start : start + 7]) for start in range(0, 35, 7)] == [list(range(7))] * 5


@pytest.mark.parametrize(("largest", "dtype"), [(255, np.float32), (2**24 + 1, np.int64)])
def test_shuffling_makes_floats_of_integers_that_fit(largest, dtype):
    batch = next(mx.io.NDArrayIter(mx.nd.array([largest], dtype="int64"), shuffle=True))
    assert batch.data[0].dtype == dtype and batch.data[0].asscalar() == largest


@pytest.mark.parametrize("angles", ["180", [180], "180,180"])
def test_angles_come_from_a_list(photos, angles):
    batch = next(record_iterator(rotate_list=angles, data_shape=(3, 12, 16)))
    turned = photos[:, :0:-1, :0:-1].transpose(0, 3, 1, 2)  # About the middle of the frame, not of its pixels.
    np.testing.assert_array_equal(batch.data[0].asnumpy()[..., 1:, 1:], turned)


def test_chunks_of_records_are_shuffled():
    with mx.recordio.MXRecordIO("photos.rec", "w") as writer:
        for number in range(8):
            writer.write(mx.recordio.pack_img((0, number, 0, 0), np.zeros((400, 400, 3), np.uint8), img_fmt=".bmp"))
    orders = [
        next(record_iterator(batch_size=8, shuffle_chunk_size=1, shuffle_chunk_seed=seed)).label[0].asnumpy()
        for seed in range(3)
    ]
    assert all(sorted(order) == list(range(8)) and (order[1::2] == order[::2] + 1).all() for order in orders)
    assert len({tuple(order) for order in orders}) > 1


def test_records_in_several_files_with_labels_from_a_list(photos):
    Path("labels.lst").write_text("".join(f"{number}\t{number} {-number} 99\n" for number in range(5)))
    options = {"path_imgrec": "photos.rec;photos.rec", "path_imglist": "labels.lst", "label_width": 2}
    labels = [batch.label[0].asnumpy().tolist() for batch in record_iterator(**options)]
    assert labels == [[[number, -number] for number in range(5)]] * 2


def test_an_index_whose_keys_repeat_loses_no_record(photos):
    offsets = [line.split()[1] for line in Path("photos.idx").read_text().splitlines()]
    Path("photos.idx").write_text("".join(f"0\t{offset}\n" for offset in offsets))
    files = {"path_imgrec": "photos.rec", "path_imgidx": "photos.idx"}
    for iterator in record_iterator(**files), mx.image.ImageIter(5, (3, 8, 8), **files):
        assert next(iterator).label[0].asnumpy().tolist() == [10, 11, 12, 13, 14]
    assert len(mx.gluon.data.RecordFileDataset("photos.rec")) == 5


def test_detection_records_drop_empty_boxes_and_need_no_sampler(photos):
    box = [3, 0.25, 0.25, 0.5, 0.5]
    with mx.recordio.MXRecordIO("boxes.rec", "w") as writer:
        writer.write(mx.recordio.pack_img((0, [2, 5, 1, 0.5, 0.5, 0.5, 1, *box], 0, 0), photos[0]))
    options = {"num_crop_sampler": 0, "rand_crop_prob": 1, "min_crop_scales": [], "max_pad_scale": 0}
    batch = next(mx.io.ImageDetRecordIter(path_imgrec="boxes.rec", data_shape=(3, 4, 4), batch_size=1, **options))
    assert batch.label[0].asnumpy().tolist() == [[3, 4, 4, 7, 2, 5, *box, *[-1] * 5]]
