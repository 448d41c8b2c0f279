"""Distributions that are made from another."""

from __future__ import annotations

from collections.abc import Iterable

from mxnet.gluon.probability.distributions import constraint
from mxnet.gluon.probability.distributions.distribution import Distribution
from mxnet.gluon.probability.distributions.utils import (
    as_shape,
    sum_right_most,
)
from mxnet.gluon.probability.transformation import ComposeTransform, Transformation
from mxnet.numpy import ndarray
from mxnet.numpy._types import Size

__all__ = ["Independent", "TransformedDistribution"]


class Independent(Distribution):
    """Takes the last `reinterpreted_batch_ndims` axes of a batch as parts of one value."""

    support = constraint.dependent_property(lambda self: self.base_dist.support)
    mean, variance = property(lambda self: self.base_dist.mean), property(lambda self: self.base_dist.variance)

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, reinterpreted_batch_ndims
        self.has_grad = base_distribution.has_grad
        self.has_enumerate_support = base_distribution.has_enumerate_support and not reinterpreted_batch_ndims
        super().__init__((base_distribution.event_dim or 0) + reinterpreted_batch_ndims, validate_args)

    def broadcast_to(self, batch_shape: Size) -> Independent:
        whole = self.base_dist.batch_shape  # type: ignore[attr-defined]
        within = whole[len(whole) - self.reinterpreted_batch_ndims :]
        wider = self.base_dist.broadcast_to(as_shape(batch_shape) + within)
        return Independent(wider, self.reinterpreted_batch_ndims, self._validate_args)

    def sample(self, size: Size = None) -> ndarray:
        return self.base_dist.sample(size)

    def sample_n(self, size: Size = None) -> ndarray:
        return self.base_dist.sample_n(size)

    def log_prob(self, value: ndarray) -> ndarray:
        return sum_right_most(self.base_dist.log_prob(self._validate_samples(value)), self.reinterpreted_batch_ndims)

    def entropy(self) -> ndarray:
        return sum_right_most(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def enumerate_support(self) -> ndarray:
        return self.base_dist.enumerate_support() if self.has_enumerate_support else super().enumerate_support()


class TransformedDistribution(Distribution):
    """The values of `base_dist` after a transformation, or after each of a list in turn."""

    def __init__(
        self,
        base_dist: Distribution,
        transforms: Transformation | Iterable[Transformation],
        validate_args: bool | None = None,
    ) -> None:
        self._base_dist, self.has_grad = base_dist, base_dist.has_grad
        self._transforms = [transforms] if isinstance(transforms, Transformation) else list(transforms)
        self._whole = ComposeTransform(self._transforms)
        super().__init__(max(base_dist.event_dim or 0, self._whole.event_dim), validate_args)

    def sample(self, size: Size = None) -> ndarray:
        return self._whole(self._base_dist.sample(size))

    def sample_n(self, size: Size = None) -> ndarray:
        return self._whole(self._base_dist.sample_n(size))

    def log_prob(self, value: ndarray) -> ndarray:
        rank, y, log_volume = self.event_dim or 0, self._validate_samples(value), 0
        for step in reversed(self._transforms):
            x = step.inv(y)
            y, log_volume = x, log_volume + sum_right_most(step.log_det_jacobian(x, y), rank - step.event_dim)
        return sum_right_most(self._base_dist.log_prob(y), rank - (self._base_dist.event_dim or 0)) - log_volume

    def _oriented(self, chance: ndarray) -> ndarray:
        """A falling transformation exchanges the two tails."""
        return (chance - 0.5) * self._whole.sign + 0.5

    def cdf(self, value: ndarray) -> ndarray:
        return self._oriented(self._base_dist.cdf(self._whole.inv(value)))

    def icdf(self, value: ndarray) -> ndarray:
        return self._whole(self._base_dist.icdf(self._oriented(value)))
