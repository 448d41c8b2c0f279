"""The switches and contexts of `mx.npx`. Its operators take `mx.np` arrays, which are not supported."""

# ruff: noqa: F401
from mxnet._absent import refuse_names
from mxnet.context import cpu, cpu_pinned, current_context, gpu, num_gpus
from mxnet.util import (
    is_np_array,
    is_np_shape,
    np_array,
    np_shape,
    reset_np,
    set_np,
    use_np,
    use_np_array,
    use_np_shape,
)

__getattr__ = refuse_names(__name__, "mx.np arrays are not supported; use mx.nd")
