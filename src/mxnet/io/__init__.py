"""Iterators that feed batches to a `Module`."""

from mxnet._support.lazy import names_on_use
from mxnet.io.arrays import NDArrayIter
from mxnet.io.protocol import DataBatch, DataDesc, DataIter
from mxnet.io.wrappers import PrefetchingIter, ResizeIter

__all__ = [
    "CSVIter", "DataBatch", "DataDesc", "DataIter", "ImageDetRecordIter", "ImageRecordInt8Iter", "ImageRecordIter",
    "ImageRecordUInt8Iter", "LibSVMIter", "MNISTIter", "MXDataIter", "NDArrayIter", "PrefetchingIter",
    "ResizeIter",
]  # fmt: skip

__getattr__, __dir__ = names_on_use(
    __name__,
    {
        "mxnet.io.detection_records": "ImageDetRecordIter",
        "mxnet.io.files": "CSVIter LibSVMIter MNISTIter MXDataIter",
        "mxnet.io.image_records": """ImageRecordInt8Iter ImageRecordIter ImageRecordUInt8Iter ImageRecordIter_v1
            ImageRecordUInt8Iter_v1""",
    },
)
