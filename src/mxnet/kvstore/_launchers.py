"""What a launcher told this process about its job, so that a worker never trains alone in silence."""

from __future__ import annotations

import os
from typing import NamedTuple

from mxnet.base import MXNetError

_ADVICE = "Start the job with `mpiexec -n N python train.py`, using the mpiexec of the MPI that mpi4py loads"
_MXNET = "MXNet's launcher"

_LAUNCHERS = (  # The innermost first: mpiexec may run inside a SLURM step, and MXNet's launcher may call mpirun.
    ("Open MPI's mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("MVAPICH's mpirun", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"),
    ("an MPI launcher", "PMI_SIZE", "PMI_RANK"),
    ("horovodrun", "HOROVOD_SIZE", "HOROVOD_RANK"),
    ("jsrun", "JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_RANK"),
    (_MXNET, "DMLC_NUM_WORKER", "DMLC_WORKER_ID"),
    ("SLURM (try `srun --mpi=pmi2` or `--mpi=pmix`)", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
    ("a PMIx launcher", "PMIX_SIZE", "PMIX_RANK"),
    ("Cray's launcher", "PALS_LOCAL_SIZE", "PALS_RANKID"),
)
"""Who sets which variables to the number of processes, and to this one's place among them.

SLURM_NTASKS is not among them, since a batch script has it too, and may well run one process.
"""


class Launch(NamedTuple):
    launcher: str
    least_size: int


def this_launch() -> Launch | None:
    """How this process was started, if as a part of a job. It raises where MPI cannot join that job."""
    role = os.environ.get("DMLC_ROLE", "worker")
    if role != "worker":
        raise MXNetError(f"{_MXNET} started this process as a {role}, but there are only workers here. {_ADVICE}")
    for launcher, *variables in _LAUNCHERS:
        size, rank = (int(text) if (text := os.environ.get(name, "")).isdecimal() else 0 for name in variables)
        if size or rank:
            if launcher == _MXNET and size > 1:
                raise MXNetError(f"{_MXNET} started {size} workers, but there are no parameter servers. {_ADVICE}")
            return Launch(launcher, max(size, rank + 1))
    return None


def check_joined(launch: Launch | None, size: int, library: str) -> None:
    """Raise unless MPI's world of `size` ranks is the job that was launched."""
    if launch and size == 1 < launch.least_size:
        raise MXNetError(
            f"{launch.launcher} started at least {launch.least_size} processes, but {library} has not joined this one"
            f" to the others, so it would train alone. {_ADVICE}"
        )
