"""`mx.npx`: what networks need beyond NumPy's interface. Each operator takes `mx.np` arrays or symbols."""

# ruff: noqa: F401
from mxnet.context import Context, cpu, cpu_pinned, current_context, gpu, gpu_memory_info, num_gpus
from mxnet.device import Device, current_device
from mxnet.ndarray import to_dlpack_for_read, to_dlpack_for_write, waitall
from mxnet.numpy._invoke import functions as _functions
from mxnet.numpy_extension._layers import activation, fully_connected
from mxnet.numpy_extension.control_flow import cond, foreach, while_loop
from mxnet.numpy_extension.utils import from_dlpack, from_numpy, load, save, savez
from mxnet.util import (
    get_cuda_compute_capability,
    is_np_array,
    is_np_default_dtype,
    is_np_shape,
    np_array,
    np_shape,
    reset_np,
    set_np,
    set_np_default_dtype,
    use_np,
    use_np_array,
    use_np_shape,
)

__getattr__, __dir__ = _functions.namespace(__name__, "_npx_")
