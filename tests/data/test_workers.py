"""Iterators and loaders work ahead in threads and processes, whatever the program around them does."""

import multiprocessing
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from mxnet._formats import pictures
from mxnet.gluon.data import DataLoader

COUNT_BATCHES = """
import mxnet as mx
def count():
    sources = [
        mx.io.PrefetchingIter(mx.io.NDArrayIter(mx.nd.ones(5))),
        mx.io.ImageRecordIter(path_imgrec="photos.rec", data_shape=(3, 8, 8), batch_size=1),
        mx.gluon.data.DataLoader(range(5), 1, num_workers=2, thread_pool=True),
        mx.gluon.data.DataLoader(range(5), 1, num_workers=2),
    ]
    print(*(len(list(each)) for each in sources))
"""


def printed_by(program, **variables):
    Path("program.py").write_text(program)
    done = subprocess.run(
        [sys.executable, "program.py"], env=os.environ | variables, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_after_the_main_thread_has_returned(photos):
    later = "import threading\nthreading.Thread(target=lambda: (threading.main_thread().join(), count())).start()"
    assert printed_by(COUNT_BATCHES + later) == ["5"] * 4


def test_on_gevent(photos):
    assert printed_by("from gevent import monkey; monkey.patch_all()" + COUNT_BATCHES + "count()") == ["5"] * 4


def test_an_iterator_that_never_answers_does_not_hold_up_the_exit():
    program = """
import threading, mxnet as mx
inner = mx.io.NDArrayIter(mx.nd.ones(1))
inner.next = threading.Event().wait
kept = mx.io.PrefetchingIter(inner)
print("done")
"""
    assert printed_by(program) == ["done"]


@pytest.mark.parametrize("method", sorted({"spawn", "forkserver"} - {multiprocessing.get_all_start_methods()[0]}))
def test_workers_start_as_the_program_chose_and_use_one_thread(method):
    program = f"""
import multiprocessing, mxnet as mx
from regluon.settings import thread_count
forked = False
def report(examples):
    return forked, thread_count()
if __name__ == "__main__":
    forked = True
    multiprocessing.set_start_method({method!r})
    print(*next(iter(mx.gluon.data.DataLoader([0], 1, batchify_fn=report, num_workers=1))))
"""
    assert printed_by(program, OMP_NUM_THREADS="2") == ["False", "1"]


def test_workers_end_with_a_parent_that_is_killed():
    program = """
import os, signal, mxnet as mx
loader = mx.gluon.data.DataLoader(range(4), 1, num_workers=2)
print(len(list(loader)), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""
    # The output ends only when the workers, which share it, have gone.
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120).stdout.split() == [b"4"]


@pytest.mark.parametrize("thread_pool", [False, True])
def test_workers_follow_a_change_of_batchify(thread_pool):
    weights = np.array([1, 1])
    loader = DataLoader([2, 3], 2, batchify_fn=weights.dot, num_workers=1, thread_pool=thread_pool)
    assert list(loader) == [5]
    weights[1] = 10
    assert list(loader) == [32]
    loader._batchify_fn = lambda examples: max(examples)
    assert list(loader) == [3]


def test_an_error_that_cannot_be_pickled_is_still_reported():
    class Local(Exception):
        pass

    def fail(examples):
        raise Local("bad example")

    with pytest.raises(mx.MXNetError, match="bad example"):
        list(DataLoader([0], 1, batchify_fn=fail, num_workers=1))


@pytest.mark.parametrize("length", [3, 400_000])
def test_batches_of_any_size_arrive_whole_and_writable(length):
    values = np.random.rand(6, length).astype(np.float32)
    loader = DataLoader(values, 2, num_workers=2, batchify_fn=lambda rows: (mx.nd.array(rows), np.array(rows), "text"))
    arrays, plain, texts = zip(*loader)
    for array in arrays:
        array += 1
    np.testing.assert_array_equal(mx.nd.concat(*arrays, dim=0).asnumpy(), values + 1)
    np.testing.assert_array_equal(np.concatenate(plain), values)
    assert texts == ("text",) * 3 and plain[0].flags.writeable


def test_later_epochs_of_small_records_need_no_decoding(photos, monkeypatch):
    batches = mx.io.ImageRecordIter(path_imgrec="photos.rec", data_shape=(3, 12, 16), batch_size=5, mirror=True)
    list(batches)
    monkeypatch.delattr(pictures, "decode_channels")
    for _ in range(6):
        batches.reset()
        (batch,) = batches
        np.testing.assert_array_equal(batch.data[0].asnumpy(), photos[:, :, ::-1].transpose(0, 3, 1, 2))
        batch.data[0][:] = 0


def test_image_iter_decodes_ahead_and_reports_a_bad_image_at_its_own_batch(monkeypatch):
    images = np.random.randint(0, 256, (4, 48, 48, 3), np.uint8)
    for number, image in enumerate(images):
        Path(f"{number}.png").write_bytes(pictures.encode(image[..., ::-1], ".png", 1))
    Path("4.png").write_bytes(bytes(5000))
    ahead, decode = threading.Event(), pictures.decode_channels

    def noting_the_thread(*arguments):
        if threading.current_thread().name == "decode":
            ahead.set()
        return decode(*arguments)

    monkeypatch.setattr(pictures, "decode_channels", noting_the_thread)
    batches = mx.image.ImageIter(2, (3, 48, 48), imglist=[[n, f"{n}.png"] for n in range(6)])
    first = next(batches)
    assert ahead.wait(60)
    both = mx.nd.concat(first.data[0], next(batches).data[0], dim=0)
    np.testing.assert_array_equal(both.asnumpy(), images.transpose(0, 3, 1, 2))
    with pytest.raises(mx.MXNetError, match=r"cannot decode 4\.png"):
        next(batches)


def test_a_lock_is_no_choice_of_a_start_method():
    program = """
import multiprocessing, mxnet as mx
multiprocessing.Lock()
print(*mx.gluon.data.DataLoader([1, 2], 2, batchify_fn=lambda x: sum(x), num_workers=1))
"""
    assert printed_by(program) == ["3"]
