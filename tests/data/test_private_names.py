"""Names with an underscore that other people's programs use."""

import multiprocessing
import multiprocessing.pool

import numpy as np

import mxnet as mx
from mxnet.gluon import data
from mxnet.gluon.data import dataloader, dataset
from mxnet.gluon.data.vision import transforms
from mxnet.io.utils import _init_data

BATCHES = [[0, 1], [2, 3], [4]]


def listed(batches):
    return [batch.asnumpy().tolist() for batch in batches]


def test_an_epoch_from_a_programs_own_processes():
    with multiprocessing.Pool(1, dataloader._worker_initializer, (range(5), False, False)) as pool:
        epoch = dataloader._MultiWorkerIter(pool, dataloader.default_mp_batchify_fn, BATCHES, prefetch=2)
        assert listed([epoch.next()]) == BATCHES[:1] and (epoch._rcvd_idx, epoch._sent_idx) == (1, 3)
        assert listed(epoch) == BATCHES[1:]


def test_an_epoch_from_a_programs_own_threads():
    options = {"worker_fn": dataloader._thread_worker_fn, "dataset": range(5), "pin_memory": True}
    with multiprocessing.pool.ThreadPool(1) as pool:
        batches = list(dataloader._MultiWorkerIter(pool, dataloader.default_batchify_fn, BATCHES, **options))
    assert listed(batches) == BATCHES and batches[0].context == mx.cpu_pinned()


def test_the_first_loader_sees_changes_between_epochs():
    examples = list(range(5))
    loader = dataloader.DataLoaderV1(examples, 2, num_workers=1)
    assert listed(loader) == BATCHES
    examples[4] = 9
    assert listed(loader)[-1] == [9]


def test_a_loader_outlives_its_terminated_pool():
    loader = data.DataLoader(range(5), 2, num_workers=1)
    list(loader)
    loader._worker_pool.terminate()
    assert listed(loader) == BATCHES


def test_a_data_set_of_a_programs_own_files():
    class Squares(dataset._DownloadedDataset):
        def _get_data(self):
            self._data, self._label = [1, 4], [1, 2]

    assert list(Squares("folder", lambda square, root: square + root)) == [2, 6]


def test_a_record_data_set_follows_its_readers_keys(photos):
    images = data.vision.ImageRecordDataset("photos.rec")
    images._record.keys = [4, 2]
    assert [label for _, label in images] == [14, 12]


def test_a_sampler_follows_its_range():
    sampler = data.SequentialSampler(5)
    sampler._start, sampler._length = 3, 2
    assert list(sampler) == [3, 4]


def test_a_transform_follows_its_settings():
    resize, brighten, picture = transforms.Resize(2), transforms.RandomBrightness(0.5), mx.nd.ones((4, 4, 3))
    assert (resize._size, brighten._args) == (2, (0.5, 1.5))
    resize._size, brighten._args = (3, 1), (2, 2)
    np.testing.assert_array_equal(brighten(resize(picture)).asnumpy(), np.full((1, 3, 3), 2))


def test_arrays_are_named_for_a_programs_own_iterator():
    assert [name for name, _ in _init_data([np.ones(1)] * 2, False, "x")] == ["_0_x", "_1_x"]
    assert _init_data(None, True, "y") == []


def test_one_batch_repeats_once_loading_is_skipped(photos):
    iterator = mx.io.ImageRecordIter(path_imgrec="photos.rec", data_shape=(3, 4, 4), batch_size=1)
    iterator.debug_skip_load()
    assert [next(iterator).label[0].asscalar() for _ in range(7)] == [10] * 7
