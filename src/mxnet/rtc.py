"""CUDA kernels compiled at run time, which are not supported."""

from mxnet._support.absent import NO_CUDA, refuse_calls

globals().update(refuse_calls(__name__, "CudaKernel CudaModule", NO_CUDA))
