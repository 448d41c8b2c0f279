"""What quantized operators share: ranges that follow their inputs, and the forms that a result can take."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from mxnet._ops.attributes import Attribute
from mxnet._ops.common import expect
from mxnet._ops.layer import expect_shape
from mxnet._ops.quantized.values import Quantized, bound, gain_for, rounded, step_for, sums_of
from mxnet._ops.schema import FLOAT32, Dtypes, Operator, attr
from mxnet.base import MXNetError
from regluon import primitives as P
from regluon.ir import Scope, Shape, Value
from regluon.ir.origin import current
from regluon.primitives.narrow import INT8, INT32, UINT8, is_byte

RANGED_OUTPUTS = ("output", "min_output", "max_output")
Operand = Quantized | Value


def with_bounds(names: tuple[str, ...]) -> tuple[str, ...]:
    return (*names, *(f"{end}_{name}" for name in names for end in ("min", "max")))


class Calibrated(Operator):
    """Base of operators whose output's range may have been measured beforehand."""

    min_calib_range: float | None = None
    max_calib_range: float | None = None

    def __init__(self, **given: object) -> None:
        super().__init__(**given)
        low, high = self.min_calib_range, self.max_calib_range
        if low is None and high is None:
            return
        if low is None or high is None:
            raise MXNetError(f"{self.name}: {'min' if low is None else 'max'}_calib_range is missing from its range")
        if not (low <= high and max(-low, high) <= np.finfo(FLOAT32).max):
            raise MXNetError(f"{self.name}: the calibrated range [{low}, {high}] is impossible; calibrate it again")

    def calibrated_range(self, dtype: np.dtype) -> tuple[Value, Value] | None:
        low, high = self.min_calib_range, self.max_calib_range
        if low is None or high is None:
            return None
        return (bound(max(low, 0)), bound(max(-low, high))) if dtype == UINT8 else (bound(low), bound(high))


class QuantizedOperator(Operator):
    """Takes its operands, and then the two bounds of each that is quantized."""

    outputs = RANGED_OUTPUTS
    default_dtype = INT8
    bound_names: ClassVar[tuple[str, str]] = ("min_{}", "max_{}")

    compute: ClassVar[Callable[..., Any]]
    """Takes an Operand for each of `operand_names`. Gives a Quantized, or a Value where the result is real."""

    def operand_names(self) -> tuple[str, ...]:
        raise NotImplementedError

    def quantized_names(self) -> tuple[str, ...]:
        return self.operand_names()

    def real(self, operands: Sequence[Value]) -> Value:
        """What it approximates: the result for real operands."""
        raise NotImplementedError

    def range_names(self) -> tuple[str, ...]:
        return tuple(form.format(name) for name in self.quantized_names() for form in self.bound_names)

    def input_names(self) -> tuple[str, ...]:
        return self.operand_names() + self.range_names()

    def parameter_shapes(self, data: Shape) -> Mapping[str, Shape]:
        return dict.fromkeys(self.range_names(), (1,))

    def input_dtypes(self, known: Dtypes) -> Dtypes:
        quantized = self.quantized_names()
        usual = [
            FLOAT32 if name not in quantized else INT8 if name in ("weight", "bias") else None
            for name in self.input_names()
        ]
        return [default if dtype is None else dtype for dtype, default in zip(known, usual)]

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        return [self.result_dtype(inputs), FLOAT32, FLOAT32][: len(self.output_names())]

    def result_dtype(self, inputs: Dtypes) -> np.dtype | None:
        return inputs[0]

    def operands(self, inputs: Sequence[Value]) -> list[Operand]:
        """The operands, with the bounds of each that is quantized beside it."""
        given = dict(zip(self.input_names(), inputs))
        operands: dict[str, Operand] = {name: given[name] for name in self.operand_names()}
        for name in self.quantized_names():
            expect(is_byte(given[name].dtype), f"{name} should be int8 or uint8, not {given[name].dtype}")
            bounds = [form.format(name) for form in self.bound_names]
            for key in bounds:
                expect_shape(key, given[key], 1)
            low, high = (P.cast(given[key], FLOAT32) for key in bounds)
            if name in ("weight", "bias"):  # These ranges come from a file of parameters.
                node = f"node {current.origin.name!r}: " if current.origin else ""
                message = f"{node}{self.name}: the range from {bounds[0]} to {bounds[1]} is impossible"
                high = P.check(high, (low <= high) & (high - low < math.inf), message)
            operands[name] = Quantized(given[name], low, high)
        return list(operands.values())

    def lower(self, *inputs: Value, scope: Scope) -> Operand:
        return self.compute(*self.operands(inputs)) if self.quantized_names() else self.real(inputs)


class QuantizedForm(QuantizedOperator):
    """Base of the quantized forms of ordinary operators, whose attributes and operands they share."""

    of: ClassVar[type[Operator]]

    def __init_subclass__(cls) -> None:
        if "of" in vars(cls) and "inputs" not in vars(cls):
            cls.inputs = with_bounds(cls.of.inputs)

    @classmethod
    @functools.cache
    def schema(cls) -> dict[str, Attribute]:
        return cls.of.schema() | super().schema()

    @functools.cached_property
    def plain(self) -> Any:
        """The ordinary operator: an instance of `of`."""
        return self.of(**{key: getattr(self, key) for key in self.of.schema()})

    def operand_names(self) -> tuple[str, ...]:
        return self.plain.input_names()

    def parameter_shapes(self, data: Shape) -> Mapping[str, Shape]:
        return {**self.plain.parameter_shapes(data), **super().parameter_shapes(data)}

    def real(self, operands: Sequence[Value]) -> Value:
        return predict(self.plain, *operands)


def predict(op: Operator, *inputs: Value) -> Value:
    """An operator's first output, outside training: quantized operators have no other mode."""
    return op.apply(inputs, predicting())[0]


def predicting() -> Scope:
    return Scope(training=False, key_at=lambda _: P.full((), 0, np.uint64))


class Requantizing(QuantizedOperator, Calibrated):
    """Base of operators that give bytes if they are calibrated, or else int32, unless they are asked for floats."""

    @property
    def gives_floats(self) -> bool:
        return getattr(self, "enable_float_output", False) or not self.quantized_names()

    def is_unsigned(self, inputs: Dtypes) -> bool | None:
        """Whether calibrated results are uint8. None if that depends on a dtype that is not known."""
        return False

    def output_names(self) -> tuple[str, ...]:
        return ("output",) if self.gives_floats else RANGED_OUTPUTS

    def result_dtype(self, inputs: Dtypes) -> np.dtype | None:
        if self.gives_floats:
            return FLOAT32 if self.quantized_names() else inputs[0]
        if self.max_calib_range is None:
            return INT32
        return {True: UINT8, False: INT8, None: None}[self.is_unsigned(inputs)]

    def finish(self, scaled: Callable[[Value | float], Value], fine_step: Value, *operands: Quantized) -> Operand:
        """The result, given the function from a gain to the real result times that gain.

        The gain can then join factors that are computed once. `fine_step` is the step of an int32 result.
        """
        if self.gives_floats:
            return scaled(1.0)
        dtype = UINT8 if self.is_unsigned([operand.values.dtype for operand in operands]) else INT8
        if bounds := self.calibrated_range(dtype):
            return Quantized(rounded(scaled(gain_for(step_for(*bounds, dtype))), dtype), *bounds)
        return sums_of(rounded(scaled(gain_for(fine_step)), INT32), fine_step)


class Fused(Requantizing):
    """Base of the operators that oneDNN's passes put in place of several others. They may be in float32."""

    quantized: bool = False
    enable_float_output: bool = False
    subgraphs: tuple[Any, ...] = attr((), parser=tuple)
    """The source graph that it took the place of. This layer of the package only reads its nodes."""

    @property
    def default_dtype(self) -> np.dtype:  # type: ignore[override]
        return INT8 if self.quantized else FLOAT32

    def quantized_names(self) -> tuple[str, ...]:
        return self.operand_names() if self.quantized else ()

    def input_dtypes(self, known: Dtypes) -> Dtypes:
        return super().input_dtypes(known) if self.quantized else Operator.input_dtypes(self, known)
