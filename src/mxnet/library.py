"""Compiled extension libraries, which are not supported."""

from mxnet._support.absent import NO_C_API, refuse_calls

globals().update(refuse_calls(__name__, "load", NO_C_API))
