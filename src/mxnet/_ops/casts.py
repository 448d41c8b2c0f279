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
from regluon.dtypes import is_float, promote_types
from regluon.ir import Value


def is_mixable(dtype: np.dtype | None) -> bool:
    """Whether mixed precision may convert it: float32, float16 or bfloat16."""
    return dtype is not None and is_float(dtype) and dtype.itemsize <= 4


@operator("Cast", "cast")
class Cast(SameShape):
    """Converts to `dtype`. Floats go to integers by truncation. The gradient is converted back, even from integers."""

    dtype: np.dtype

    def lower(self, data: Value) -> Value:
        result = P.cast(data, self.dtype)
        if is_float(data.dtype) and self.dtype.kind in "iu":
            return P.custom_vjp(result, [data], lambda grad, out, data: [P.cast(grad, data.dtype)])
        return result


@operator("amp_cast")
class AmpCast(Cast):
    """Converts float32, float16 and bfloat16 to `dtype`, and leaves other arrays as they are."""

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        """The result's dtype says nothing of the input's, so a weight that is cast stays float32."""
        return [self.dtype if dtype is None or is_mixable(dtype) else dtype for dtype in inputs]

    def lower(self, data: Value) -> Value:
        return super().lower(data) if is_mixable(data.dtype) else data


@operator("amp_multicast")
class AmpMulticast(Operator):
    """Converts the inputs that `amp_cast` would to the widest dtype among them, or to the narrowest."""

    variadic = "num_outputs"
    num_outputs: int = attr(minimum=1)
    cast_narrow: bool = False

    def input_names(self) -> tuple[str, ...]:
        return numbered(self.num_outputs, "data_")

    def output_names(self) -> tuple[str, ...]:
        return numbered(self.num_outputs)

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        inputs[:] = outputs[:] = list(map(merge, inputs, outputs))

    def input_dtypes(self, known: Dtypes) -> Dtypes:
        """Beside a narrow input, one that is not known is still float32."""
        filled = super().input_dtypes(known)
        return [FLOAT32 if given is None and is_mixable(dtype) else dtype for given, dtype in zip(known, filled)]

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        present = [dtype for dtype in inputs if dtype is not None and is_mixable(dtype)]
        if not present:
            return inputs
        common = (
            min(present, key=lambda x: x.itemsize) if self.cast_narrow else functools.reduce(promote_types, present)
        )
        return [common if is_mixable(dtype) else dtype for dtype in inputs]

    def lower(self, *data: Value) -> Sequence[Value]:
        return [P.cast(x, dtype or x.dtype) for x, dtype in zip(data, self.output_dtypes([x.dtype for x in data]))]


@operator("all_finite")
class AllFinite(Operator):
    """[1] if no element is infinite or NaN, and otherwise [0]."""

    fixed_dtype = FLOAT32
    init_output: bool = True

    def lower(self, *data: Value) -> Value:
        expect(self.init_output, "init_output=False needs an `out` to update, which only an eager call can have")
        flags = (P.reduce_min(P.cast(P.absolute(x) < math.inf, np.float32)) for x in data if is_float(x.dtype))
        return functools.reduce(P.minimum, flags, P.full((1,), 1, np.float32))


@operator("multi_all_finite")
class MultiAllFinite(AllFinite):
    """[1] if no element of any input is infinite or NaN, and otherwise [0]."""

    variadic = "num_arrays"
    num_arrays: int = attr(1, minimum=1)

    def input_names(self) -> tuple[str, ...]:
        return numbered(self.num_arrays, "array_")
