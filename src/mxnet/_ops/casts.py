"""Changes of dtype, and the overflow checks that training in mixed precision needs."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from mxnet._ops.common import expect, numbered
from mxnet._ops.schema import FLOAT32, Dtypes, Operator, PartialShape, attr, operator
from mxnet._ops.shape_rules import SameShape, merge
from regluon import primitives as P
from regluon.ir import Value

_MIXED_PRECISION = (np.dtype(np.float16), np.dtype(np.float32))


@operator("Cast", "cast")
class Cast(SameShape):
    """Converts to `dtype`. Floats go to integers by truncation. The gradient is converted back, even from integers."""

    dtype: np.dtype

    def lower(self, data: Value) -> Value:
        result = P.cast(data, self.dtype)
        if data.dtype.kind == "f" and self.dtype.kind in "iu":
            return P.custom_vjp(result, [data], lambda grad, out, data: [P.cast(grad, data.dtype)])
        return result


@operator("amp_cast")
class AmpCast(Cast):
    """Converts float16 and float32 to `dtype`, and leaves other arrays as they are."""

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        return [self.dtype if dtype and dtype in _MIXED_PRECISION else dtype for dtype in inputs]

    def lower(self, data: Value) -> Value:
        return super().lower(data) if data.dtype in _MIXED_PRECISION else data


@operator("amp_multicast")
class AmpMulticast(Operator):
    """Converts the float16 and float32 inputs to the widest dtype among them, or to the narrowest."""

    variadic = "num_outputs"
    num_outputs: int = attr(minimum=1)
    cast_narrow: bool = False

    def input_names(self) -> tuple[str, ...]:
        return numbered(self.num_outputs, "data_")

    def output_names(self) -> tuple[str, ...]:
        return numbered(self.num_outputs)

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        inputs[:] = outputs[:] = list(map(merge, inputs, outputs))

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        present = [dtype for dtype in _MIXED_PRECISION if dtype in inputs]
        return [present[0 if self.cast_narrow else -1] if dtype in present else dtype for dtype in inputs]

    def lower(self, *data: Value) -> Sequence[Value]:
        return [P.cast(x, dtype or x.dtype) for x, dtype in zip(data, self.output_dtypes([x.dtype for x in data]))]


@operator("all_finite")
class AllFinite(Operator):
    """[1] if no element is infinite or NaN, and otherwise [0]."""

    fixed_dtype = FLOAT32
    init_output: bool = True

    def lower(self, *data: Value) -> Value:
        expect(self.init_output, "init_output=False needs an `out` to update, which only an eager call can have")
        flags = (P.reduce_min(P.cast(P.absolute(x) < math.inf, np.float32)) for x in data if x.dtype.kind == "f")
        return functools.reduce(P.minimum, flags, P.full((1,), 1, np.float32))


@operator("multi_all_finite")
class MultiAllFinite(AllFinite):
    """[1] if no element of any input is infinite or NaN, and otherwise [0]."""

    variadic = "num_arrays"
    num_arrays: int = attr(1, minimum=1)

    def input_names(self) -> tuple[str, ...]:
        return numbered(self.num_arrays, "array_")
