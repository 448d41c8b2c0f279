"""The primitives, and the functions that build graphs from them. Names and broadcasting follow NumPy."""

# ruff: noqa: F401
from regluon.ir import Value
from regluon.primitives.assembly import concat, pad, split, stack
from regluon.primitives.constants import constant, full, full_like, iota, size_value, zeros_like
from regluon.primitives.convolution import conv, conv_transpose
from regluon.primitives.elementwise import (
    absolute,
    add,
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    cast,
    cbrt,
    ceil,
    clip,
    copysign,
    cos,
    cosh,
    divide,
    equal,
    erf,
    exp,
    expm1,
    floor,
    invert,
    isnan,
    left_shift,
    less,
    less_equal,
    log,
    log1p,
    maximum,
    minimum,
    mod,
    multiply,
    negative,
    not_equal,
    power,
    relu,
    right_shift,
    rint,
    rsqrt,
    sigmoid,
    sign,
    sin,
    sinh,
    sqrt,
    subtract,
    tan,
    tanh,
    trunc,
    where,
)
from regluon.primitives.host import check, custom_vjp, host, stop_gradient
from regluon.primitives.indexing import argsort, cumsum, gather, scatter_add, take
from regluon.primitives.matmul import matmul
from regluon.primitives.narrow import saturate
from regluon.primitives.normalization import log_softmax, normalize, softmax
from regluon.primitives.pooling import max_pool, sum_pool
from regluon.primitives.random import fold_in, normal, uniform
from regluon.primitives.reduction import (
    argmax,
    argmin,
    reduce_any,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_sum,
)
from regluon.primitives.views import (
    broadcast_shapes,
    broadcast_to,
    expand_dims,
    flip,
    index,
    moveaxis,
    normalize_axis,
    reshape,
    slice_axis,
    transpose,
)

Value.operators.update(
    {op.name: op for op in (add, subtract, multiply, divide, mod, power, less, less_equal, negative, invert)},
    bitwise_and=bitwise_and,
    bitwise_or=bitwise_or,
    bitwise_xor=bitwise_xor,
    index=index,
)
