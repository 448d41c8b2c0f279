"""Arrays, and every operator as a function that runs at once."""

# ruff: noqa: F401
from mxnet.ndarray._pictures import imdecode
from mxnet.ndarray.cached_op import CachedOp
from mxnet.ndarray.creation import (
    arange,
    array,
    empty,
    eye,
    from_dlpack,
    from_numpy,
    full,
    linspace,
    ones,
    to_dlpack_for_read,
    to_dlpack_for_write,
    zeros,
)
from mxnet.ndarray.dispatch import functions as _functions
from mxnet.ndarray.dispatch import invoke
from mxnet.ndarray.helpers import (
    add,
    all_finite,
    concatenate,
    divide,
    equal,
    greater,
    greater_equal,
    histogram,
    lesser,
    lesser_equal,
    logical_and,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    modulo,
    moveaxis,
    multi_all_finite,
    multiply,
    not_equal,
    onehot_encode,
    power,
    split_v2,
    subtract,
    true_divide,
    waitall,
)
from mxnet.ndarray.ndarray import _DTYPE_MX_TO_NP, _DTYPE_NP_TO_MX, NDArray
from mxnet.ndarray.utils import load, load_frombuffer, save

__getattr__, __dir__ = _functions.namespace(__name__)
