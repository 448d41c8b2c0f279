"""Transformations that take any real number into the set that a constraint allows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mxnet.gluon.probability.distributions import constraint
from mxnet.gluon.probability.transformation import (
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    SigmoidTransform,
    SoftmaxTransform,
    Transformation,
)

Factory = Callable[[Any], Transformation]


class domain_map:  # noqa: N801
    """Call it with a constraint, to get a transformation from the factory that is registered for its class."""

    def __init__(self) -> None:
        self._factories: dict[type, Factory] = {}

    def register(
        self, constraint: constraint.Constraint | type[constraint.Constraint], factory: Factory | None = None
    ) -> Factory | Callable[[Factory], object]:
        """Without `factory`, this is a decorator."""
        if factory is None:
            return lambda factory: self.register(constraint, factory)
        self._factories[constraint if isinstance(constraint, type) else type(constraint)] = factory
        return factory

    def __call__(self, constraint: constraint.Constraint) -> Transformation:
        for kind in type(constraint).__mro__:
            if kind in self._factories:
                return self._factories[kind](constraint)
        raise NotImplementedError(f"no transformation leads to {type(constraint).__name__}")


def _into_range(allowed: constraint.Range) -> Transformation:
    low, high = allowed._lower_bound, allowed._upper_bound
    if isinstance(allowed, constraint.Whole):
        raise NotImplementedError("no smooth transformation leads to whole numbers")
    if low is None:
        return ComposeTransform([] if high is None else [ExpTransform(), AffineTransform(high, -1)])
    if high is None:
        return ComposeTransform([ExpTransform(), AffineTransform(low, 1)])
    return ComposeTransform([SigmoidTransform(), AffineTransform(low, high - low)])


biject_to, transform_to = domain_map(), domain_map()
"""The transformations of the first can be inverted."""

for _map in biject_to, transform_to:
    _map.register(constraint.Real, lambda _: ComposeTransform([]))
    _map.register(constraint.Range, _into_range)
transform_to.register(constraint.Simplex, lambda _: SoftmaxTransform())
