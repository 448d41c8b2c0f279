"""What a program overrides in an iterator, an augmenter or a data set must be what runs."""

import gzip
import struct
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from mxnet.gluon.data import vision

BOX = [1, 0.25, 0.25, 0.5, 0.75]


def values(arrays):
    return arrays[0].asnumpy().tolist()


def csv_iterator():
    Path("x.csv").write_text("0\n1\n2\n")
    return mx.io.CSVIter(data_csv="x.csv", data_shape=(1,), batch_size=2)


@pytest.mark.parametrize(
    "make",
    [
        lambda: mx.io.NDArrayIter(np.arange(3), batch_size=2),
        lambda: mx.io.ResizeIter(mx.io.NDArrayIter(np.arange(3), batch_size=2), 2),
        lambda: mx.contrib.io.DataLoaderIter([(mx.nd.ones(2), mx.nd.ones(2))] * 2),
        csv_iterator,
    ],
)
def test_batches_are_made_from_the_getters(make):
    iterator = make()
    iterator.getpad, iterator.getindex, iterator.getlabel = lambda: 7, lambda: "ids", lambda: [mx.nd.full(2, 5)]
    assert [(batch.pad, batch.index, values(batch.label)) for batch in iterator] == [(7, "ids", [5, 5])] * 2


def test_rows_taken_at_the_cursor_stay_with_their_labels():
    class Doubled(mx.io.NDArrayIter):
        def getdata(self):
            return [self.data[0][1][self.cursor : self.cursor + self.batch_size] * 2]

    iterator = Doubled(np.arange(8), np.arange(8), batch_size=4, shuffle=True)
    for _ in range(2):
        for batch in iterator:
            assert values(batch.label) == iterator.idx[iterator.cursor :][:4].tolist()
            assert values(batch.data) == [2 * label for label in values(batch.label)]
        iterator.reset()


def test_a_prefetched_batch_describes_itself():
    class Growing(mx.io.DataIter):
        provide_data, provide_label = [("data", (1, 0))], []

        def next(self):
            shape = (1, self.provide_data[0][1][1] + 1)
            self.provide_data = [("data", shape)]
            return mx.io.DataBatch([mx.nd.ones(shape)])

    iterator = mx.io.PrefetchingIter(Growing())
    assert [next(iterator).provide_data for _ in range(3)] == [[("data", (1, width))] for width in (1, 2, 3)]


def test_an_image_iterator_goes_through_its_steps(photos):
    class Custom(mx.image.ImageIter):
        def iter_next(self):
            return bool(self.next())

        def postprocess_data(self, datum):
            return super().postprocess_data(datum) + 1

        def _batchify(self, batch_data, batch_label, start=0):
            filled = super()._batchify(batch_data, batch_label, start)
            batch_label[start:filled] *= -1
            return filled

    batch = next(Custom(2, (3, 12, 16), path_imgrec="photos.rec"))
    assert values(batch.label) == [-10, -11]
    np.testing.assert_array_equal(batch.data[0].asnumpy(), photos[:2].transpose(0, 3, 1, 2) + 1.0)


def test_a_subclass_with_other_channels_starts_from_colour(photos):
    class Green(mx.image.ImageIter):
        def check_data_shape(self, data_shape):
            assert data_shape[0] == 1

    batch = next(Green(1, (1, 12, 16), path_imgrec="photos.rec", aug_list=[lambda image: image[:, :, 1:2]]))
    np.testing.assert_array_equal(batch.data[0].asnumpy()[0, 0], photos[0, ..., 1])


def test_a_detection_iterator_is_asked_for_its_label_shape(photos):
    class Roomy(mx.image.ImageDetIter):
        def _estimate_label_shape(self):
            return 3, 5

    batch = next(Roomy(1, (3, 6, 6), imglist=[[2, 5, *BOX, "0.png"]]))
    assert values(batch.label) == [[BOX, [-1] * 5, [-1] * 5]]


@pytest.mark.parametrize("base", [mx.image.DetRandomCropAug, mx.image.DetRandomPadAug])
def test_a_subclass_moves_its_own_labels(base):
    augmenter = type("Marked", (base,), {"_update_labels": lambda *_: "moved"})()
    assert augmenter(mx.nd.ones((20, 20, 3)), np.array([BOX]))[1] == "moved"


def test_a_subclass_flips_its_key_points():
    class WithPoint(mx.image.DetHorizontalFlipAug):
        def _flip_label(self, label):
            super()._flip_label(label)
            label[:, 5] = 1 - label[:, 5]

    _, label = WithPoint(1)(mx.nd.ones((2, 2, 3)), np.array([[*BOX, 0.25]]))
    assert label.tolist() == [[1, 0.5, 0.25, 0.75, 0.75, 0.75]]


def test_a_subclass_of_mnist_names_its_own_files():
    class Letters(vision.MNIST):
        def __init__(self):
            self._train, self._namespace = True, "letters"
            self._train_data, self._train_label = ("letters.gz", ""), ("classes.gz", "")
            super(vision.MNIST, self).__init__(".", None)

    Path("letters.gz").write_bytes(gzip.compress(struct.pack(">4I", 0x803, 1, 1, 1) + b"\5"))
    Path("classes.gz").write_bytes(gzip.compress(struct.pack(">2I", 0x801, 1) + b"\x19"))
    assert [(image.asscalar(), label) for image, label in Letters()] == [(5, 25)]
