"""The scaling of losses for float16, which is not supported."""

from mxnet._support.absent import NO_AMP, refuse_calls

globals().update(refuse_calls(__name__, "LossScaler", NO_AMP))
