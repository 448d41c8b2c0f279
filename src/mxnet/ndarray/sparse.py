"""Sparse arrays are not supported. Their classes exist for `isinstance` tests; anything else raises."""

from mxnet._absent import AbsentType, refuse_names

__getattr__ = refuse_names(__name__, "sparse arrays are not supported")


class BaseSparseNDArray(AbsentType):
    pass


class CSRNDArray(BaseSparseNDArray):
    pass


class RowSparseNDArray(BaseSparseNDArray):
    pass
