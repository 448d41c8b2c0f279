"""`mx.np`: NumPy's interface, with gradients. Each function takes arrays or symbols."""

# ruff: noqa: F401, F403
from numpy import (
    bool_,
    dtype,
    e,
    finfo,
    float16,
    float32,
    float64,
    iinfo,
    inf,
    int8,
    int16,
    int32,
    int64,
    nan,
    newaxis,
    pi,
    set_printoptions,
    uint8,
    uint16,
    uint32,
    uint64,
)

from mxnet.numpy import linalg, random
from mxnet.numpy._creation import *
from mxnet.numpy._editing import *
from mxnet.numpy._elementwise import *
from mxnet.numpy._matrices import *
from mxnet.numpy._reductions import *
from mxnet.numpy._searching import *
from mxnet.numpy._shapes import *
from mxnet.numpy._shapes import concatenate as concat
from mxnet.numpy._shapes import transpose as permute_dims
from mxnet.numpy.fallback import *
from mxnet.numpy.multiarray import array, asarray, empty, from_dlpack, ndarray

bool = bool_
NAN = NaN = nan
PINF, NINF, PZERO, NZERO = inf, -inf, 0.0, -0.0

boolean_dtypes = [dtype(bool_)]
integer_dtypes = [dtype(kind) for kind in (int8, int16, int32, int64, uint8, uint16, uint32, uint64)]
floating_dtypes = [dtype(kind) for kind in (float16, float32, float64)]
numeric_dtypes = integer_dtypes + floating_dtypes
