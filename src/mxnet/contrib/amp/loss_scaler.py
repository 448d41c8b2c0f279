"""Dynamic scaling of the loss, which keeps small gradients within the range of float16."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING

from mxnet._tape.nodes import ModeScope
from mxnet.ndarray.dispatch import functions
from mxnet.ndarray.sparse import BaseSparseNDArray

if TYPE_CHECKING:
    from mxnet.gluon.parameter import Parameter

_LEAST_SCALE = 2.0**-24
"""Gradients that are never finite must not drive the scale to zero."""


class LossScaler:
    """Halves the scale at each overflow, and doubles it after 2000 steps without one."""

    def __init__(self) -> None:
        # Programs set these, and save them with their checkpoints.
        self._loss_scale = self._next_loss_scale = 2.0**16
        self._max_loss_scale = 2.0**24
        self._scale_seq_len = 2000
        self._unskipped = 0

    @property
    def loss_scale(self) -> float:
        return self._loss_scale

    def has_overflow(self, params: Iterable[Parameter]) -> bool:
        """Whether a gradient holds an infinity or NaN. Call it once a step, since it also moves the scale."""
        grads = [grad for p in params if p.grad_req != "null" and p._data is not None for grad in p.list_grad()[:1]]
        stored = [grad.data if isinstance(grad, BaseSparseNDArray) else grad for grad in grads]
        with ModeScope(recording=False, training=None):
            overflowed = bool(stored) and not functions["multi_all_finite"](*stored, num_arrays=len(stored))
        self._unskipped = 0 if overflowed else self._unskipped + 1
        if overflowed:
            self._loss_scale = max(self._loss_scale / 2, _LEAST_SCALE)
            logging.getLogger(__name__).info("a step overflowed, so the loss scale falls to %g", self._loss_scale)
        elif self._unskipped >= self._scale_seq_len:
            self._loss_scale, self._unskipped = min(self._loss_scale * 2, self._max_loss_scale), 0
        self._next_loss_scale = self._loss_scale
        return overflowed
