"""TensorRT, which is not supported."""

from mxnet._support.absent import NO_CUDA, refuse_calls

globals().update(refuse_calls(__name__, "get_use_fp16 init_tensorrt_params set_use_fp16", NO_CUDA))
