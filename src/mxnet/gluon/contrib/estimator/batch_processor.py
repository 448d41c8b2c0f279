"""What an estimator does with one batch."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mxnet import autograd
from mxnet.context import Context
from mxnet.gluon.utils import split_and_load
from mxnet.ndarray import NDArray

if TYPE_CHECKING:
    from mxnet.gluon.contrib.estimator.estimator import Estimator

Parts = list[NDArray]
"""One array for each context."""
Outcome = tuple[Parts, Parts, Parts, Parts]


class BatchProcessor:
    """Handles batches of (data, label). Both methods return the data, labels, predictions and losses."""

    def _get_data_and_label(self, batch: Parts, ctx: list[Context], batch_axis: int = 0) -> tuple[Parts, Parts]:
        return split_and_load(batch[0], ctx, batch_axis), split_and_load(batch[1], ctx, batch_axis)

    def evaluate_batch(self, estimator: Estimator, val_batch: Parts, batch_axis: int = 0) -> Outcome:
        """Run the validation network and its loss."""
        inputs, labels = self._get_data_and_label(val_batch, estimator.context, batch_axis)
        predictions = list(map(estimator.val_net, inputs))
        return inputs, labels, predictions, list(map(estimator.val_loss, predictions, labels))

    def fit_batch(self, estimator: Estimator, train_batch: Parts, batch_axis: int = 0) -> Outcome:
        """Run the network and its loss, and compute gradients. A handler applies them."""
        inputs, labels = self._get_data_and_label(train_batch, estimator.context, batch_axis)
        with autograd.record():
            predictions = list(map(estimator.net, inputs))
            losses = list(map(estimator.loss, predictions, labels))
        autograd.backward(losses)
        return inputs, labels, predictions, losses
