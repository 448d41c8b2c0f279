"""Sets of values that parameters and samples must lie in."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy

from mxnet import numpy as np
from mxnet.gluon.probability.distributions.utils import Operand, constraint_check
from mxnet.numpy import ndarray

_TOLERANCE = 1e-4
"""How far rounding may take a sum from 1, or a matrix from symmetry."""


class Constraint:
    """A subclass defines `check`."""

    _wanted: ClassVar[str] = "valid"

    def _holds(self, value: ndarray) -> ndarray:
        raise NotImplementedError(f"{type(self).__name__} must define check")

    def check(self, value: ndarray) -> ndarray:
        """The value, or a ValueError. Use the result: a graph drops a check that nothing depends on."""
        return value * constraint_check()(self._holds(value), f"Constraint violated: values must be {self._wanted}")


class _Dependent(Constraint):
    def check(self, value: ndarray) -> ndarray:
        raise ValueError("this constraint depends on a distribution's parameters, so ask an instance for it")


class dependent_property(property, _Dependent):  # noqa: N801
    """A property that gives a constraint, and that on its class stands for one which is not known yet."""


def is_dependent(constraint: Constraint) -> bool:
    return isinstance(constraint, _Dependent)


class Real(Constraint):
    _wanted = "numbers, not NaN"

    def _holds(self, value: ndarray) -> ndarray:
        return value == value


class Boolean(Constraint):
    _wanted = "0 or 1"

    def _holds(self, value: ndarray) -> ndarray:
        return (value == 0) | (value == 1)


class Range(Constraint):
    """Values between two bounds, either of which may be None."""

    _lower_bound: Operand | None = None
    _upper_bound: Operand | None = None
    _above, _below = staticmethod(operator.ge), staticmethod(operator.le)

    def _holds(self, value: ndarray) -> ndarray:
        sides = (self._above, self._lower_bound), (self._below, self._upper_bound)
        return functools.reduce(operator.and_, (test(value, bound) for test, bound in sides if bound is not None))


class Interval(Range):
    _wanted = "within their interval"

    def __init__(self, lower_bound: Operand, upper_bound: Operand) -> None:
        self._lower_bound, self._upper_bound = lower_bound, upper_bound


class HalfOpenInterval(Interval):
    _below = staticmethod(operator.lt)


class OpenInterval(HalfOpenInterval):
    _above = staticmethod(operator.gt)


class UnitInterval(Interval):
    _wanted = "between 0 and 1"

    def __init__(self) -> None:
        super().__init__(0, 1)


class GreaterThanEq(Range):
    _wanted = "at least their lower bound"

    def __init__(self, lower_bound: Operand) -> None:
        self._lower_bound = lower_bound


class GreaterThan(GreaterThanEq):
    _wanted, _above = "above their lower bound", staticmethod(operator.gt)


class LessThanEq(Range):
    _wanted = "at most their upper bound"

    def __init__(self, upper_bound: Operand) -> None:
        self._upper_bound = upper_bound


class LessThan(LessThanEq):
    _wanted, _below = "below their upper bound", staticmethod(operator.lt)


class Positive(GreaterThan):
    _wanted = "positive"

    def __init__(self) -> None:
        super().__init__(0)


class NonNegative(GreaterThanEq):
    _wanted = "at least 0"

    def __init__(self) -> None:
        super().__init__(0)


class Whole(Range):
    """Comes before a range among a class's bases, and narrows it to whole numbers."""

    def __init_subclass__(cls) -> None:
        cls._wanted = f"whole and {cls._wanted}"

    def _holds(self, value: ndarray) -> ndarray:
        return super()._holds(value) & (value % 1 == 0)


# fmt: off
class IntegerInterval(Whole, Interval): ...
class IntegerHalfOpenInterval(Whole, HalfOpenInterval): ...
class IntegerOpenInterval(Whole, OpenInterval): ...
class IntegerGreaterThan(Whole, GreaterThan): ...
class IntegerGreaterThanEq(Whole, GreaterThanEq): ...
class IntegerLessThan(Whole, LessThan): ...
class IntegerLessThanEq(Whole, LessThanEq): ...
class PositiveInteger(Whole, Positive): ...
class NonNegativeInteger(Whole, NonNegative): ...
# fmt: on


class Simplex(Constraint):
    _wanted = "at least 0, and add up to 1 along the last axis"

    def _holds(self, value: ndarray) -> ndarray:
        return (value >= 0) & (abs(value.sum(-1, keepdims=True) - 1) < _TOLERANCE)


class LowerTriangular(Constraint):
    _wanted = "lower triangular matrices"

    def _holds(self, value: ndarray) -> ndarray:
        return np.tril(value) == value


class LowerCholesky(LowerTriangular):
    _wanted = "lower triangular matrices with a positive diagonal"

    def _holds(self, value: ndarray) -> ndarray:
        return super()._holds(value) & (np.linalg.diagonal(value) > 0)[..., None]


class PositiveDefinite(Constraint):
    _wanted = "symmetric, positive definite matrices"

    def _holds(self, value: ndarray) -> ndarray:
        is_symmetric = abs(value - value.mT) <= _TOLERANCE * abs(value).max((-2, -1), keepdims=True)
        return is_symmetric & (np.linalg.eigvalsh(value) > 0)[..., None]


class Cat(Constraint):
    """A constraint for each stretch of an axis. The stretches have `lengths`, by default 1."""

    def __init__(
        self, constraint_seq: Iterable[Constraint], axis: int = 0, lengths: Sequence[int] | None = None
    ) -> None:
        self._constraints, self._axis = list(constraint_seq), axis
        self._lengths = [1] * len(self._constraints) if lengths is None else list(lengths)
        if len(self._lengths) != len(self._constraints):
            raise ValueError(f"there are {len(self._constraints)} constraints, but {len(self._lengths)} lengths")

    def check(self, value: ndarray) -> ndarray:
        if value.shape[self._axis] != sum(self._lengths):
            raise ValueError(f"axis {self._axis} of {value.shape} must have length {sum(self._lengths)}")
        parts = np.split(value, numpy.cumsum(self._lengths[:-1]).tolist(), self._axis)
        return np.concatenate([each.check(part) for each, part in zip(self._constraints, parts)], self._axis)


class Stack(Constraint):
    """A constraint for each slice along an axis."""

    def __init__(self, constraint_seq: Iterable[Constraint], axis: int = 0) -> None:
        self._constraints, self._axis = list(constraint_seq), axis

    def check(self, value: ndarray) -> ndarray:
        slices = np.moveaxis(value, self._axis, 0)
        if len(slices) != len(self._constraints):
            raise ValueError(f"axis {self._axis} of {value.shape} must have length {len(self._constraints)}")
        return np.stack([each.check(slices[i]) for i, each in enumerate(self._constraints)], self._axis)
