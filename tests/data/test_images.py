import io
import json

import cv2
import numpy as np
import pytest
from PIL import Image

import mxnet as mx
from mxnet.gluon.data.vision import transforms


def image_of(pixels):
    return mx.nd.array(pixels, dtype=pixels.dtype)


def test_reading(photos):
    np.testing.assert_array_equal(mx.image.imread("0.png").asnumpy(), photos[0])
    np.testing.assert_array_equal(mx.image.imread("0.png", to_rgb=False).asnumpy(), photos[0, ..., ::-1])
    assert mx.image.imread("0.png", flag=0).shape == (12, 16, 1)
    with pytest.raises(mx.MXNetError, match=r"photos\.rec.*RecordIO"):
        mx.image.imread("photos.rec")


def test_geometry(photos):
    source = image_of(photos[0])
    np.testing.assert_array_equal(
        mx.image.resize_short(source, 6, 3).asnumpy(), cv2.resize(photos[0], (8, 6), None, 0, 0, 3)
    )
    cropped, box = mx.image.center_crop(source, (5, 4))
    assert box == (5, 4, 5, 4) and (cropped.asnumpy() == photos[0, 4:8, 5:10]).all()
    cropped, (x, y, width, height) = mx.image.random_crop(source, (5, 4))
    assert (cropped.asnumpy() == photos[0, y : y + height, x : x + width]).all()
    assert mx.image.center_crop(source, (40, 20))[1] == (0, 2, 16, 8)
    bordered = mx.image.copyMakeBorder(source, 1, 0, 0, 2, value=7).asnumpy()
    np.testing.assert_array_equal(bordered, np.pad(photos[0], [(1, 0), (0, 2), (0, 0)], constant_values=7))
    with pytest.raises(mx.MXNetError, match="does not start within"):
        mx.image.fixed_crop(source, 16, 0, 7, 2)


def test_rotation():
    pixels = np.random.rand(2, 3, 5, 5).astype(np.float32)
    turned = mx.image.imrotate(mx.nd.array(pixels), mx.nd.array([90, 180])).asnumpy()
    np.testing.assert_allclose(turned, [np.rot90(pixels[i], i + 1, (1, 2)) for i in range(2)], atol=1e-5)


def test_colour_jitter_leaves_an_even_grey_alone():
    grey = mx.nd.full((2, 2, 3), 100)
    for augmenter in (mx.image.ContrastJitterAug(0.9), mx.image.SaturationJitterAug(0.9), mx.image.HueJitterAug(0.9)):
        np.testing.assert_allclose(augmenter(grey).asnumpy(), 100, rtol=1e-5)
        assert not np.allclose(augmenter(mx.nd.array(np.eye(3)[None] * [1, 2, 3])).asnumpy()[0, 0], [1, 0, 0])


def test_augmenters_describe_themselves():
    steps = mx.image.CreateAugmenter((3, 4, 5), rand_mirror=True, mean=np.arange(3))
    assert [json.loads(step.dumps())[1] for step in steps] == [
        {"size": [5, 4], "interp": 2}, {"p": 0.5}, {"type": "float32"}, {"mean": [0, 1, 2], "std": None},
    ]  # fmt: skip


@pytest.mark.parametrize(
    "source",
    [
        {"path_imgrec": "photos.rec"},
        {"path_imgrec": "photos.rec", "path_imgidx": "photos.idx", "path_imglist": "photos.lst"},
        {"path_imglist": "photos.lst"},
        {"imglist": [[10 + number, f"{number}.png"] for number in range(5)]},
    ],
)
def test_image_iterator(photos, source):
    first, last = mx.image.ImageIter(3, (3, 12, 16), **source)
    assert (first.pad, last.pad, last.label[0].asnumpy().tolist()) == (0, 1, [13, 14, 10])
    np.testing.assert_array_equal(first.data[0].asnumpy(), photos[:3].transpose(0, 3, 1, 2))


def test_images_roll_over(photos):
    iterator = mx.image.ImageIter(3, (3, 4, 4), path_imgrec="photos.rec", last_batch_handle="roll_over")
    assert len(list(iterator)) == 1
    iterator.reset()
    assert [batch.label[0].asnumpy().tolist() for batch in iterator] == [[13, 14, 10], [11, 12, 13]]


@pytest.mark.parametrize(
    "augmenter",
    [mx.image.DetHorizontalFlipAug(1), mx.image.DetRandomCropAug(), mx.image.DetRandomPadAug(pad_val=0)],
    ids=lambda augmenter: type(augmenter).__name__,
)
def test_boxes_follow_their_objects(augmenter):
    pixels = np.zeros((40, 50, 3), np.uint8)
    pixels[8:20, 5:30] = 255
    original = np.array([[3, 0.1, 0.2, 0.6, 0.5]], np.float32)
    for _ in range(20):
        image, label = augmenter(image_of(pixels), original)
        rows, columns = np.nonzero(image.asnumpy()[..., 0])
        box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) / np.tile(image.shape[1::-1], 2)
        np.testing.assert_allclose(label, [[3, *box]], atol=1e-6)
    assert not np.allclose(label, original)


def test_detection_labels_are_padded(photos):
    box = [1, 0.25, 0.25, 0.5, 0.75]
    iterator = mx.image.ImageDetIter(2, (3, 6, 6), imglist=[[2, 5, *box, "0.png"], [3, 5, 9, *box, *box, "1.png"]])
    assert next(iterator).label[0].asnumpy().tolist() == [[box, [-1] * 5], [box, box]]
    other = iterator.sync_label_shape(mx.image.ImageDetIter(1, (3, 6, 6), imglist=[[2, 5, *box, "0.png"]]))
    assert other.provide_label == [("label", (1, 2, 5))]
    (drawing,) = other.draw_next(color=(1, 2, 3), thickness=1)
    assert drawing[1, 1].tolist() == [3, 2, 1]


def test_transforms(photos):
    steps = [transforms.CenterCrop((10, 8)), transforms.CropResize(1, 2, 4, 3), transforms.ToTensor()]
    result = transforms.Compose([*steps, transforms.Normalize(0.5, (1, 2, 4))])(image_of(photos[0]))
    expected = (photos[0, 4:7, 4:8] / 255 - 0.5) / [1, 2, 4]
    np.testing.assert_allclose(result.asnumpy(), expected.transpose(2, 0, 1), atol=1e-6)


def encoded(kind, orientation=1):
    """A picture 16 wide and 8 high. A camera's JPEG lacks the JFIF header that libraries write."""
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    ramp = np.broadcast_to(np.arange(0, 256, 16, np.uint8)[:, None], (8, 16, 3))
    Image.fromarray(ramp).save(buffer, "PNG" if kind == "png" else "JPEG", exif=exif)
    content = buffer.getvalue()
    return content[:2] + content[20:] if kind == "camera" else content


@pytest.mark.parametrize(
    ("kind", "decoded", "recorded"), [("png", False, False), ("jfif", False, True), ("camera", True, True)]
)
def test_photos_are_turned_where_mxnet_turned_them(kind, decoded, recorded):
    assert mx.image.imdecode(encoded(kind, 6)).shape == ((16, 8, 3) if decoded else (8, 16, 3))
    with mx.recordio.MXRecordIO("photo.rec", "w") as writer:
        writer.write(mx.recordio.pack((0, 0, 0, 0), encoded(kind, 3)))
    row = next(mx.io.ImageRecordIter(path_imgrec="photo.rec", data_shape=(3, 8, 16), batch_size=1)).data[0][0, 0, 0]
    assert bool(row[0] > row[-1]) == recorded


def test_a_jpeg_needs_no_end_marker():
    whole = encoded("jfif")
    np.testing.assert_array_equal(mx.image.imdecode(whole[:-2]).asnumpy(), mx.image.imdecode(whole).asnumpy())


@pytest.mark.parametrize("interp", range(5))
def test_any_number_of_channels(interp):
    bands = np.random.rand(7, 9, 133).astype(np.float32)
    expected = np.dstack([cv2.resize(bands[..., band], (4, 5), interpolation=interp) for band in range(133)])
    for resized in (
        mx.image.imresize(image_of(bands), 4, 5, interp),
        mx.nd.image.resize(image_of(bands), (4, 5), 0, interp),
    ):
        np.testing.assert_allclose(resized.asnumpy(), expected, atol=1e-5)
    bordered = mx.image.copyMakeBorder(image_of(bands), 1, 0, 0, 0, values=range(133)).asnumpy()
    assert (bordered[0] == np.arange(133)).all() and (bordered[1:] == bands).all()


def test_a_crop_is_cut_at_the_edge_and_passes_gradients():
    source = mx.nd.ones((2, 3, 1))
    source.attach_grad()
    with mx.autograd.record():
        box = mx.image.fixed_crop(source, 1, 1, 5, 5)
    box.backward()
    assert source.grad.asnumpy()[..., 0].tolist() == [[0, 0, 0], [0, 1, 1]]


def test_color_normalize_works_in_place():
    source = mx.nd.full((1, 1, 3), 10)
    mx.image.color_normalize(source, mx.nd.array([2, 4, 6]), 2)
    assert source.asnumpy().tolist() == [[[4, 3, 2]]]


def test_parts_are_equal_and_a_small_one_fills_its_batch(photos):
    parts = [mx.image.ImageIter(5, (3, 4, 4), path_imgrec="photos.rec", num_parts=2, part_index=i) for i in range(2)]
    batches = [[(batch.label[0].asnumpy().tolist(), batch.pad) for batch in part] for part in parts]
    assert batches == [[([10, 11, 10, 11, 10], 3)], [([12, 13, 12, 13, 12], 3)]]


def test_a_list_labels_indexed_records_by_their_keys(photos):
    with mx.recordio.MXIndexedRecordIO("keyed.idx", "keyed.rec", "w") as writer:
        writer.write_idx(3, mx.recordio.pack_img((0, 0, 0, 0), photos[0]))
    iterator = mx.image.ImageIter(1, (3, 4, 4), 1, "keyed.rec", "photos.lst", path_imgidx="keyed.idx")
    assert next(iterator).label[0].asscalar() == 13


def test_mirroring_a_photo_channel_by_channel():
    pixels = np.random.randint(0, 256, (120, 130, 3), np.uint8)
    np.testing.assert_array_equal(mx.nd.image.flip_left_right(image_of(pixels)).asnumpy(), pixels[:, ::-1])
