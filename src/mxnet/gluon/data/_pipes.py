"""Sending batches from a worker. Large arrays go from their own memory into their new one, outside the pickle."""

from __future__ import annotations

import contextlib
import io
import math
import os
import pickle
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler
from typing import NamedTuple

import numpy as np

from mxnet.context import cpu
from mxnet.ndarray import NDArray
from regluon.runtime import CPU

_LARGE_BYTES = 1 << 15 if os.name == "posix" else math.inf  # Windows' pipes carry messages, not streams.
_PIPE_BYTES = 1 << 20


class Parcel(NamedTuple):
    pickled: bytes
    buffers: list[memoryview]


class _Pickler(ForkingPickler):
    def reducer_override(self, value: object) -> tuple:
        if isinstance(value, NDArray) and value._is_dense and value.backend is CPU:
            return _rebuild, (type(value), value.host_values())
        return NotImplemented


def _rebuild(kind: type[NDArray], values: np.ndarray) -> NDArray:
    return kind.wrap(np.require(values, requirements=("C", "A", "W")), cpu())


def pack(value: object) -> Parcel:
    file, buffers = io.BytesIO(), []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if is_large := buffer.raw().nbytes >= _LARGE_BYTES:
            buffers.append(buffer.raw())
        return not is_large

    _Pickler(file, pickle.HIGHEST_PROTOCOL, True, stays_inside).dump(value)
    return Parcel(file.getvalue(), buffers)


def unpack(parcel: Parcel) -> tuple:
    return pickle.loads(parcel.pickled, buffers=parcel.buffers)  # From this program's own worker.


def widen(pipe: Connection) -> None:
    """The two ends of a wider pipe wake each other less often. Only Linux has the setting, and may refuse it."""
    with contextlib.suppress(ImportError, AttributeError, OSError):
        import fcntl

        fcntl.fcntl(pipe.fileno(), fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def send(pipe: Connection, parcel: Parcel) -> None:
    pipe.send((parcel.pickled, [len(buffer) for buffer in parcel.buffers]))
    for buffer in parcel.buffers:
        with open(pipe.fileno(), "wb", closefd=False) as stream:
            stream.write(buffer)


def receive(pipe: Connection) -> Parcel:
    pickled, sizes = pipe.recv()
    buffers = [CPU.allocate((size,), np.dtype(np.uint8)).data for size in sizes]
    for buffer in buffers:
        while buffer:
            if not (count := os.readv(pipe.fileno(), [buffer])):
                raise EOFError
            buffer = buffer[count:]
    return Parcel(pickled, buffers)
