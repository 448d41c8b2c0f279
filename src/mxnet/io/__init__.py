"""Iterators that feed batches to a `Module`."""

from mxnet.io.arrays import NDArrayIter
from mxnet.io.protocol import DataBatch, DataDesc, DataIter
from mxnet.io.wrappers import PrefetchingIter, ResizeIter

__all__ = ["DataBatch", "DataDesc", "DataIter", "NDArrayIter", "PrefetchingIter", "ResizeIter"]
