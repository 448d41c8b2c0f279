"""Operators that exist for sparse arrays. These are their meanings on dense values; `mxnet._sparse` has the kernels."""

from __future__ import annotations

from typing import Literal

import numpy as np

from mxnet._ops import binary  # noqa: F401  It enters the operators that the scatter family derives from.
from mxnet._ops.common import MixedTypes, ShapeConvention, derive, expect
from mxnet._ops.indexing import Embedding
from mxnet._ops.schema import INT64, lookup, operator
from mxnet._ops.shape_rules import SameShape
from regluon import primitives as P
from regluon.ir import Value


@operator("cast_storage")
class CastStorage(SameShape):
    """The same values in another storage type. Zeros are dropped on the way into a sparse one."""

    stype: Literal["csr", "default", "row_sparse"]

    def lower(self, data: Value) -> Value:
        expect(self.stype != "csr" or data.ndim == 2, "only a matrix can be csr")
        return data


@operator("_sparse_retain")
class Retain(MixedTypes):
    """The rows of `data` that `indices` names, in their places, with zeros in all others."""

    inputs = ("data", "indices")
    independent = ("indices",)

    def lower(self, data: Value, indices: Value) -> Value:
        expect(data.ndim, "a scalar has no rows")
        rows = P.reshape(P.cast(indices, np.int64), (indices.size,))
        inside = P.cast((rows >= 0) & (rows < data.shape[0]), np.int64)
        mentions = P.scatter_add(inside, rows, 0, data.shape[0])
        return P.where(P.reshape(mentions > 0, data.shape[:1] + (1,) * (data.ndim - 1)), data, 0)


@operator("_contrib_getnnz")
class CountStored(ShapeConvention):
    """How many values a csr array stores, in all or along `axis`. Of any other array, how many are not zero."""

    fixed_dtype = INT64
    axis: int | None = None

    def lower(self, data: Value) -> Value:
        return self.boxed(P.reduce_sum(P.cast(P.not_equal(data, 0), np.int64), self.axis, False))


@operator("_contrib_SparseEmbedding")
class SparseEmbedding(Embedding):
    """An `Embedding` whose gradient is row_sparse. It is always deterministic."""

    deterministic: bool = False


for _name in ("elemwise_div", "_plus_scalar", "_minus_scalar"):
    _doc = f"`{_name}`, but only where a sparse first input stores values."
    derive(lookup(_name), [f"_scatter_{_name.lstrip('_')}"], _doc)
