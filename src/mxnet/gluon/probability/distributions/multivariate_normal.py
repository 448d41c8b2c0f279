"""Normal vectors."""

from __future__ import annotations

import math

from mxnet import numpy as np
from mxnet._support.types import Shape
from mxnet.gluon.probability.distributions import constraint
from mxnet.gluon.probability.distributions.distribution import Parametric, derived
from mxnet.numpy import ndarray

__all__ = ["MultivariateNormal"]


def _times(matrix: ndarray, vector: ndarray) -> ndarray:
    return np.matmul(matrix, np.expand_dims(vector, -1)).squeeze(-1)


class MultivariateNormal(Parametric):
    """Vectors around `loc`. Give one of the covariance matrix, its inverse, and its lower Cholesky factor."""

    has_grad = True
    support = constraint.Real()
    arg_constraints = {
        "loc": constraint.Real(),
        "cov": constraint.PositiveDefinite(),
        "precision": constraint.PositiveDefinite(),
        "scale_tril": constraint.LowerCholesky(),
    }
    _event_dim, _event_ranks = 1, {"loc": 1, "cov": 2, "precision": 2, "scale_tril": 2}
    loc: ndarray
    scale_tril = derived(lambda self: np.linalg.cholesky(self.cov))
    precision = derived(lambda self: np.linalg.inv(self.cov))

    def __init__(
        self,
        loc: ndarray,
        cov: ndarray | None = None,
        precision: ndarray | None = None,
        scale_tril: ndarray | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._require_one(cov=cov, precision=precision, scale_tril=scale_tril)
        super().__init__(validate_args, loc=loc, cov=cov, precision=precision, scale_tril=scale_tril)

    @derived
    def cov(self) -> ndarray:
        return np.linalg.inv(self.precision) if "precision" in self._names else self.scale_tril @ self.scale_tril.mT

    def _draw(self, shape: Shape) -> ndarray:
        return self.loc + _times(self.scale_tril, self._normal_noise(shape + self.loc.shape[-1:]))

    def _log_volume(self, factor: ndarray) -> ndarray:
        """The logarithm of the density's normalizer, given `scale_tril`."""
        return (np.log(np.linalg.diagonal(factor)) + math.log(2 * math.pi) / 2).sum(-1)

    def _log_prob(self, x: ndarray) -> ndarray:
        factor = self.scale_tril
        return -np.square(_times(np.linalg.inv(factor), x - self.loc)).sum(-1) / 2 - self._log_volume(factor)

    @property
    def mean(self) -> ndarray:
        return self.loc

    @property
    def variance(self) -> ndarray:
        return np.linalg.diagonal(self.cov)

    def entropy(self) -> ndarray:
        return self._log_volume(self.scale_tril) + self.loc.shape[-1] / 2
