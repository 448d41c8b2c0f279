"""Compiled extension libraries, which are not supported."""

from mxnet._support.absent import refuse_calls

globals().update(refuse_calls(__name__, "load", "regluon has no C API; use mx.operator or mx.subgraph from Python"))
