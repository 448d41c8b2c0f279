"""Scores for predictions, accumulated batch by batch."""

from mxnet import ndarray  # noqa: F401  (GluonTS imports it from here.)
from mxnet.metric.arrays import check_label_shapes
from mxnet.metric.base import CompositeEvalMetric, CustomMetric, EvalMetric, alias, create, register
from mxnet.metric.base import from_function as np
from mxnet.metric.means import (
    MAE,
    MSE,
    RMSE,
    Accuracy,
    Caffe,
    CrossEntropy,
    Loss,
    NegativeLogLikelihood,
    Perplexity,
    TopKAccuracy,
    Torch,
)
from mxnet.metric.pooled import F1, MCC, PCC, PearsonCorrelation

__all__ = [
    "F1", "MAE", "MCC", "MSE", "PCC", "RMSE", "Accuracy", "Caffe", "CompositeEvalMetric", "CrossEntropy",
    "CustomMetric", "EvalMetric", "Loss", "NegativeLogLikelihood", "PearsonCorrelation", "Perplexity",
    "TopKAccuracy", "Torch", "alias", "check_label_shapes", "create", "np", "register",
]  # fmt: skip
