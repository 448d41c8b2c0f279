"""Functions that know their inverse and how they change volume."""

from __future__ import annotations

import math
from collections.abc import Iterable

from mxnet import numpy as np
from mxnet import numpy_extension as npx
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.probability.distributions.utils import (
    Operand,
    logit2prob,
    prob2logit,
    softplus,
    sum_right_most,
)
from mxnet.numpy import ndarray

__all__ = [
    "AbsTransform", "AffineTransform", "ComposeTransform", "ExpTransform", "PowerTransform", "SigmoidTransform",
    "SoftmaxTransform", "TransformBlock", "Transformation",
]  # fmt: skip


class Transformation:
    """Acts on the last `event_dim` axes. A subclass defines `_forward_compute`, `_inverse_compute` and the rest."""

    bijective = False
    event_dim = 0

    def __call__(self, x: ndarray) -> ndarray:
        return self._forward_compute(x)

    def _forward_compute(self, x: ndarray) -> ndarray:
        raise NotImplementedError(f"{type(self).__name__} must define _forward_compute")

    def _inverse_compute(self, y: ndarray) -> ndarray:
        raise NotImplementedError(f"{type(self).__name__} has no inverse")

    def log_det_jacobian(self, x: ndarray, y: ndarray) -> ndarray:
        """log |dy/dx|, at an input and its output."""
        raise NotImplementedError(f"{type(self).__name__} has no log_det_jacobian")

    @property
    def sign(self) -> Operand:
        """1 where the function rises, and -1 where it falls."""
        raise NotImplementedError(f"{type(self).__name__} has no sign")

    @property
    def inv(self) -> Transformation:
        return _Inverse(self)


class TransformBlock(Transformation, HybridBlock):
    """A transformation that has parameters to learn."""


class _Inverse(Transformation):
    sign, inv = property(lambda self: self._original.sign), property(lambda self: self._original)

    def __init__(self, original: Transformation) -> None:
        self._original, self.bijective, self.event_dim = original, original.bijective, original.event_dim

    def _forward_compute(self, x: ndarray) -> ndarray:
        return self._original._inverse_compute(x)

    def _inverse_compute(self, y: ndarray) -> ndarray:
        return self._original(y)

    def log_det_jacobian(self, x: ndarray, y: ndarray) -> ndarray:
        return -self._original.log_det_jacobian(y, x)


class ComposeTransform(Transformation):
    """Each of `parts` in turn."""

    sign = property(lambda self: math.prod(part.sign for part in self._parts))

    def __init__(self, parts: Iterable[Transformation]) -> None:
        self._parts = list(parts)
        self.bijective = all(part.bijective for part in self._parts)
        self.event_dim = max((part.event_dim for part in self._parts), default=0)

    def _forward_compute(self, x: ndarray) -> ndarray:
        for part in self._parts:
            x = part(x)
        return x

    def _inverse_compute(self, y: ndarray) -> ndarray:
        for part in reversed(self._parts):
            y = part.inv(y)
        return y

    def log_det_jacobian(self, x: ndarray, y: ndarray) -> ndarray:
        total = sum_right_most(np.zeros_like(x), self.event_dim)
        for part in self._parts:
            before, x = x, part(x)
            total = total + sum_right_most(part.log_det_jacobian(before, x), self.event_dim - part.event_dim)
        return total


class AffineTransform(Transformation):
    """`loc + scale * x`."""

    bijective, sign = True, property(lambda self: np.sign(self._scale))

    def __init__(self, loc: Operand, scale: Operand, event_dim: int = 0) -> None:
        self._loc, self._scale, self.event_dim = loc, scale, event_dim

    def _forward_compute(self, x: ndarray) -> ndarray:
        return self._loc + self._scale * x

    def _inverse_compute(self, y: ndarray) -> ndarray:
        return (y - self._loc) / self._scale

    def log_det_jacobian(self, x: ndarray, y: ndarray) -> ndarray:
        return sum_right_most(np.zeros_like(y) + np.log(abs(self._scale)), self.event_dim)


class ExpTransform(Transformation):
    bijective, sign = True, 1
    _forward_compute, _inverse_compute = staticmethod(np.exp), staticmethod(np.log)

    def log_det_jacobian(self, x: ndarray, y: ndarray) -> ndarray:
        return x


class PowerTransform(Transformation):
    """`x ** exponent`, for positive x."""

    bijective, sign = True, property(lambda self: np.sign(self._exponent))

    def __init__(self, exponent: Operand) -> None:
        self._exponent = exponent

    def _forward_compute(self, x: ndarray) -> ndarray:
        return x**self._exponent

    def _inverse_compute(self, y: ndarray) -> ndarray:
        return y ** (1 / self._exponent)

    def log_det_jacobian(self, x: ndarray, y: ndarray) -> ndarray:
        return np.log(abs(self._exponent * y / x))


class SigmoidTransform(Transformation):
    bijective, sign = True, 1

    def _forward_compute(self, x: ndarray) -> ndarray:
        return logit2prob(x)

    def _inverse_compute(self, y: ndarray) -> ndarray:
        return prob2logit(y)

    def log_det_jacobian(self, x: ndarray, y: ndarray) -> ndarray:
        return -softplus(x) - softplus(-x)


class SoftmaxTransform(Transformation):
    """Shares along the last axis. Of all inputs that give them, the inverse picks their logarithms."""

    event_dim, _inverse_compute = 1, staticmethod(np.log)

    def _forward_compute(self, x: ndarray) -> ndarray:
        return npx.softmax(x, axis=-1)


class AbsTransform(Transformation):
    """The magnitude. The inverse picks the positive input."""

    _forward_compute = staticmethod(np.abs)

    def _inverse_compute(self, y: ndarray) -> ndarray:
        return y
