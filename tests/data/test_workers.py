"""Iterators and loaders work ahead in threads and processes, whatever the program around them does."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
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


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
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
