"""Blocks that report losses beside their result, as a variational layer reports its divergence from a prior."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from typing import Any

from mxnet.gluon.block import HybridBlock
from mxnet.gluon.nn.basic_layers import _Layers

_collected: contextvars.ContextVar[list[object]] = contextvars.ContextVar("losses")
"""The losses of the innermost `forward` that is running."""


class StochasticBlock(HybridBlock):
    """Its `forward` is decorated with `collectLoss`, and calls `add_loss`. After a call, `losses` lists them."""

    _unwatched = HybridBlock._unwatched | {"_losses", "losses"}
    _losses: list[Any] | tuple[()] = ()

    @staticmethod
    def collectLoss(func: Callable[..., object]) -> Callable[..., tuple[object, list[object]]]:
        """Make the losses part of what `forward` returns, so that a graph computes them too."""

        @functools.wraps(func)
        def collecting(*args: object, **kwargs: object) -> tuple[object, list[object]]:
            token = _collected.set([])
            try:
                return func(*args, **kwargs), _collected.get()
            finally:
                _collected.reset(token)

        vars(collecting)["collects_losses"] = True
        return collecting

    def add_loss(self, loss: object) -> None:
        _collected.get().append(loss)

    @property
    def losses(self) -> list[Any]:
        return list(self._losses)

    def __call__(self, *args: object, **kwargs: object) -> Any:
        if not hasattr(self.forward, "collects_losses"):
            raise ValueError(f"decorate the forward of {type(self).__name__} with @StochasticBlock.collectLoss")
        result, vars(self)["_losses"] = super().__call__(*args, **kwargs)
        return result


class StochasticSequential(_Layers, StochasticBlock):
    """Blocks in turn. `losses` has the list of each one that is stochastic."""

    @StochasticBlock.collectLoss
    def forward(self, x: object, *args: object) -> object:
        for block in self._children.values():
            x = block(x, *args)
            x, args = (x[0], tuple(x[1:])) if isinstance(x, list | tuple) else (x, ())
            if isinstance(block, StochasticBlock):
                self.add_loss(block.losses)
        return (x, *args) if args else x
