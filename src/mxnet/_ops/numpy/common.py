"""The dtype rules of `mx.np`, and base classes that several families of its operators share."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from mxnet._ops.common import counting_dtype
from mxnet._ops.schema import FLOAT32 as FLOAT32
from mxnet._ops.schema import INT64 as INT64
from mxnet._ops.schema import Dtypes, Operator
from mxnet.base import MXNetError
from regluon import primitives as P
from regluon.dtypes import is_float, promote_types
from regluon.ir import GraphError, Value, placeholder
from regluon.primitives.reduction import normalize_axes


def common_dtype(dtypes: Sequence[np.dtype]) -> np.dtype:
    """The widest float among the dtypes, however wide the integers beside it; otherwise as in NumPy."""
    floats = [dtype for dtype in dtypes if is_float(dtype)]
    return functools.reduce(promote_types, floats or dtypes)


def promoted(*operands: Value) -> list[Value]:
    dtype = common_dtype([x.dtype for x in operands])
    return [P.cast(x, dtype) for x in operands]


def floating(x: Value) -> Value:
    """Integers and booleans as float32."""
    return x if is_float(x.dtype) else P.cast(x, FLOAT32)


def counted(x: Value) -> Value:
    """Booleans as int64."""
    return P.cast(x, counting_dtype(x.dtype))


def with_rank(x: Value, rank: int) -> Value:
    """`x`, with as many leading axes of length 1 as it needs to have `rank` axes."""
    return P.reshape(x, (1,) * (rank - x.ndim) + x.shape)


def to_end(x: Value, axes: Sequence[int]) -> Value:
    """`x`, with `axes` last and in that order."""
    chosen = normalize_axes(axes, x.ndim)
    return P.transpose(x, [*(axis for axis in range(x.ndim) if axis not in chosen), *axes])


class Promoting(Operator):
    """Base of operators whose dtype is that of a formula on their inputs' elements: by default, the common one."""

    def of_elements(self, *elements: Value) -> Value:
        return promoted(*elements)[0]

    def natural_dtype(self, inputs: Dtypes) -> np.dtype | None:
        elements = [placeholder((), dtype) for dtype in inputs if dtype is not None]
        try:
            return self.of_elements(*elements).dtype if len(elements) == len(inputs) else None
        except GraphError as error:
            raise MXNetError(f"{self.name} cannot take inputs of {', '.join(map(str, inputs))}") from error
