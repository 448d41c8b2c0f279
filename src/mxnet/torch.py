"""The bridge to Lua's Torch, which is empty, as it was in MXNet's published builds."""

from mxnet._support.absent import refuse_names

__getattr__ = refuse_names(__name__, "regluon has no bridge to Lua's Torch, so use the functions of mx.nd")
