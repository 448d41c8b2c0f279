"""CUDA kernels compiled at run time, which are not supported."""

from mxnet._support.absent import NO_GPU, refuse_calls

globals().update(refuse_calls(__name__, "CudaKernel CudaModule", NO_GPU))
