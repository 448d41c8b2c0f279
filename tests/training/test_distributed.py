import importlib.util
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from training import ranks

LAUNCHER = shutil.which("mpiexec", path=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))
pytestmark = pytest.mark.skipif(not (LAUNCHER and importlib.util.find_spec("mpi4py")), reason="needs MPI")


def launch(task, folder):
    command = [LAUNCHER, "-n", "2", sys.executable, ranks.__file__, task]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=240)


def test_two_ranks_match_one_process(tmp_path):
    job = launch("train", tmp_path)
    assert job.returncode == 0, job.stderr
    first, second = (np.load(tmp_path / f"rank{rank}.npz") for rank in range(2))
    alone = mx.kv.create("local")
    ways = {"trainer": ranks.with_trainer, "horovod": ranks.with_trainer, "module": ranks.with_module}
    for name, train in (ways | {"embedding": ranks.with_embedding, "deferred": ranks.with_trainer}).items():
        assert_array_equal(first[name], second[name])
        assert_allclose(first[name], train(alone), atol=1e-6)
    assert first["sums"].tolist() == second["sums"].tolist() == [3]


@pytest.mark.parametrize(("task", "cause"), [("raise", "a bad batch"), ("exit", "exited early"), ("differ", "differ")])
def test_a_failing_rank_ends_the_job(tmp_path, task, cause):
    job = launch(task, tmp_path)
    assert job.returncode != 0 and cause in job.stderr
