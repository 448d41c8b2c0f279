"""Iterators that feed batches to a `Module`."""

from mxnet.io.arrays import NDArrayIter
from mxnet.io.detection_records import ImageDetRecordIter
from mxnet.io.files import CSVIter, LibSVMIter, MNISTIter, MXDataIter
from mxnet.io.image_records import ImageRecordInt8Iter, ImageRecordIter, ImageRecordUInt8Iter
from mxnet.io.protocol import DataBatch, DataDesc, DataIter
from mxnet.io.wrappers import PrefetchingIter, ResizeIter

ImageRecordIter_v1, ImageRecordUInt8Iter_v1 = ImageRecordIter, ImageRecordUInt8Iter

__all__ = [
    "CSVIter", "DataBatch", "DataDesc", "DataIter", "ImageDetRecordIter", "ImageRecordInt8Iter", "ImageRecordIter",
    "ImageRecordUInt8Iter", "LibSVMIter", "MNISTIter", "MXDataIter", "NDArrayIter", "PrefetchingIter",
    "ResizeIter",
]  # fmt: skip
