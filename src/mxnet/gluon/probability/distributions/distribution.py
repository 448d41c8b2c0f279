"""What every distribution offers, and what the built-in ones share."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, ClassVar

import numpy

from mxnet import numpy as np
from mxnet._support.types import Shape
from mxnet.gluon.probability.distributions.constraint import Constraint, is_dependent
from mxnet.gluon.probability.distributions.utils import (
    Operand,
    as_shape,
)
from mxnet.ndarray import NDArray
from mxnet.numpy import ndarray
from mxnet.numpy._types import Size
from mxnet.util import or_default
from regluon.dtypes import is_float

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Distribution", "ExponentialFamily"]


class derived:  # noqa: N801
    """A property that yields to an attribute of its name, for a parameter that may be given in another form.

    It keeps no result, which might have been computed outside a recording or inside a trace.
    """

    def __init__(self, compute: Callable[..., ndarray]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type | None = None) -> ndarray:
        return self if instance is None else self._compute(instance)  # type: ignore[return-value]


class Distribution:
    """A batch of distributions, each over values that fill the last `event_dim` axes.

    With `validate_args`, parameters are checked against `arg_constraints`, and values against `support`.
    A subclass sets its parameters as attributes before it calls this constructor.
    """

    has_grad = False
    """Whether gradients flow from samples to the parameters."""
    has_enumerate_support = False
    support: Constraint | None = None
    arg_constraints: ClassVar[Mapping[str, Constraint]] = {}
    _validate_args = False

    def __init__(self, event_dim: int | None = None, validate_args: bool | None = None) -> None:
        self.event_dim = event_dim
        if validate_args is not None:
            self._validate_args = validate_args
        for name, wanted in self.arg_constraints.items() if self._validate_args else ():
            if name in vars(self) and not is_dependent(wanted):
                setattr(self, name, wanted.check(vars(self)[name]))

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Choose for all distributions that are not told themselves."""
        if value not in (True, False):
            raise ValueError(f"validate_args is True or False, not {value!r}")
        Distribution._validate_args = value

    def _validate_samples(self, value: ndarray) -> ndarray:
        return self.support.check(value) if self._validate_args and self.support else value

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {what}")

    def sample(self, size: Size = None) -> ndarray:
        """Draw values. `size` is the shape to which the batch is broadcast, and by default its own."""
        raise self._lacks("sample")

    def sample_n(self, size: Size = None) -> ndarray:
        """Draw `size` values from each distribution, along new axes in front."""
        raise self._lacks("sample_n")

    def log_prob(self, value: ndarray) -> ndarray:
        """The logarithm of the density, or of the probability."""
        raise self._lacks("log_prob")

    def pdf(self, value: ndarray) -> ndarray:
        return np.exp(self.log_prob(value))

    def cdf(self, value: ndarray) -> ndarray:
        """The probability of at most `value`."""
        raise self._lacks("cdf")

    def icdf(self, value: ndarray) -> ndarray:
        """The inverse of `cdf`."""
        raise self._lacks("icdf")

    def broadcast_to(self, batch_shape: Size) -> Distribution:
        """The same distributions, repeated to fill a larger batch."""
        raise self._lacks("broadcast_to")

    def enumerate_support(self) -> ndarray:
        """Every possible value, along a new first axis."""
        raise self._lacks("enumerate_support")

    @property
    def mean(self) -> ndarray:
        raise self._lacks("mean")

    @property
    def variance(self) -> ndarray:
        raise self._lacks("variance")

    @property
    def stddev(self) -> ndarray:
        return np.sqrt(self.variance)

    def entropy(self) -> ndarray:
        """In nats."""
        raise self._lacks("entropy")

    def perplexity(self) -> ndarray:
        return np.exp(self.entropy())

    def __repr__(self) -> str:
        shapes = (f"{name}: {np.shape(vars(self)[name])}" for name in self.arg_constraints if name in vars(self))
        return f"{type(self).__name__}({', '.join([*shapes, f'event_dim: {self.event_dim}'])})"


class ExponentialFamily(Distribution):
    """Marks the distributions whose log-density is linear in their natural parameters."""


class Parametric(Distribution):
    """A distribution that is nothing but its parameters, which it holds as arrays of floats.

    A subclass defines `_log_prob`, and `_draw` unless it has an `icdf` to apply to uniform noise.
    """

    _event_dim: ClassVar[int] = 0
    _event_ranks: ClassVar[Mapping[str, int]] = {}
    """How many last axes of a parameter are not the batch's, if any."""

    def __init__(self, validate_args: bool | None, **parameters: Operand | None) -> None:
        given = {name: value for name, value in parameters.items() if value is not None}
        arrays = [value for value in given.values() if isinstance(value, NDArray)]
        self._dtype = next((x.dtype for x in arrays if is_float(numpy.dtype(x.dtype))), None)
        self._ctx = arrays[0].ctx if arrays else None
        self._names = tuple(given)
        vars(self).update({name: self._as_floats(value) for name, value in given.items()})
        super().__init__(self._event_dim, validate_args)

    def _as_floats(self, value: Operand) -> ndarray:
        if isinstance(value, NDArray):
            array = value.as_np_ndarray()
            return array if is_float(array.dtype) else array.astype(or_default(self._dtype))
        if numpy.ndim(value):
            return np.array(value, or_default(self._dtype), self._ctx)
        return np.full((), value, or_default(self._dtype), ctx=self._ctx)

    def _require_one(self, **forms: Operand | None) -> None:
        if sum(value is not None for value in forms.values()) != 1:
            raise ValueError(f"{type(self).__name__} takes exactly one of {', '.join(forms)}")

    def _split_shape(self, name: str) -> tuple[Shape, Shape]:
        shape = vars(self)[name].shape
        batch_rank = len(shape) - self._event_ranks.get(name, 0)
        return shape[:batch_rank], shape[batch_rank:]

    @property
    def batch_shape(self) -> Shape:
        return numpy.broadcast_shapes(*(self._split_shape(name)[0] for name in self._names))

    def _filled(self, value: Operand) -> ndarray:
        """A statistic that does not depend on every parameter, for each distribution of the batch."""
        return np.broadcast_to(self._as_floats(value), self.batch_shape)

    def broadcast_to(self, batch_shape: Size) -> Self:
        wider = copy.copy(self)
        for name in self._names:
            setattr(wider, name, np.broadcast_to(vars(self)[name], as_shape(batch_shape) + self._split_shape(name)[1]))
        return wider

    def sample(self, size: Size = None) -> ndarray:
        shape = self.batch_shape if size is None else as_shape(size)
        if numpy.broadcast_shapes(shape, self.batch_shape) != shape:
            raise ValueError(f"a batch of shape {self.batch_shape} cannot be broadcast to the size {shape}")
        return self._draw(shape)

    def sample_n(self, size: Size = None) -> ndarray:
        return self._draw(as_shape(size) + self.batch_shape)

    def _unit_noise(self, shape: Shape) -> ndarray:
        """Uniform, and never so near 0 or 1 that a logarithm is infinite."""
        step = float(numpy.finfo(or_default(self._dtype)).eps) / 2
        return np.clip(np.random.uniform(size=shape, dtype=self._dtype, ctx=self._ctx), step, 1 - step)

    def _normal_noise(self, shape: Shape) -> ndarray:
        return np.random.normal(size=shape, dtype=self._dtype, ctx=self._ctx)

    def _draw(self, shape: Shape) -> ndarray:
        """Values for the batch, broadcast to this shape."""
        return self.icdf(self._unit_noise(shape))

    def log_prob(self, value: Operand) -> ndarray:
        return self._log_prob(self._validate_samples(self._as_floats(value)))

    def _log_prob(self, x: ndarray) -> ndarray:
        raise self._lacks("log_prob")
