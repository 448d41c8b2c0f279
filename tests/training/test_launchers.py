import pytest

import mxnet as mx
from mxnet.kvstore import _launchers


def join(monkeypatch, variables, size):
    monkeypatch.setattr(_launchers.os, "environ", variables)
    _launchers.check_joined(_launchers.this_launch(), size, "MPICH")


@pytest.mark.parametrize(
    "variables",
    [
        {"DMLC_ROLE": "worker", "DMLC_NUM_WORKER": "2"},
        {"DMLC_ROLE": "server"},
        {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "0"},
        {"SLURM_PROCID": "1"},
        {"OMPI_COMM_WORLD_SIZE": "2"},
        {"PMI_SIZE": "2"},
    ],
)
def test_one_of_several_workers_does_not_train_alone(monkeypatch, variables):
    with pytest.raises(mx.MXNetError, match="mpiexec"):
        join(monkeypatch, variables, 1)


@pytest.mark.parametrize(
    ("variables", "size"),
    [
        ({}, 1),
        ({"SLURM_NTASKS": "4", "SLURM_PROCID": "0"}, 1),
        ({"PMI_SIZE": "1", "SLURM_STEP_NUM_TASKS": "2"}, 1),
        ({"DMLC_ROLE": "worker", "DMLC_NUM_WORKER": "2", "PMI_SIZE": "2"}, 2),
        ({"SLURM_STEP_NUM_TASKS": "2"}, 2),
    ],
)
def test_a_lone_process_and_a_joined_one_go_ahead(monkeypatch, variables, size):
    join(monkeypatch, variables, size)
