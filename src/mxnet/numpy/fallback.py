"""Functions that NumPy itself computes, on the values of arrays. They have no gradient, and take no symbols."""

from __future__ import annotations

import numpy as np

from mxnet._ops.functions import Function
from mxnet.base import MXNetError
from mxnet.numpy import _finance
from mxnet.numpy._invoke import is_symbolic
from mxnet.numpy._protocols import through_numpy
from mxnet.numpy.multiarray import empty, ndarray


def by_numpy(name: str, original: Function) -> Function:
    """A function of NumPy, made to take and return `mx.np` arrays."""

    def function(*args: object, **kwargs: object) -> object:
        if is_symbolic(*args):
            raise MXNetError(f"{name}() is computed by NumPy, so it takes arrays and not symbols")
        like = next((value for value in args if isinstance(value, ndarray)), None)
        return through_numpy(original, empty(0) if like is None else like, args, kwargs)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"NumPy's `{name}`, on the values of arrays. It has no gradient, and cannot be hybridized."
    return function


_IN_EVERY_NUMPY = """
    allclose cumprod nanstd nansum nanvar apply_along_axis apply_over_axes
    argpartition argwhere array_equal array_equiv choose compress corrcoef
    correlate count_nonzero cov digitize divmod extract float_power frexp heaviside histogram2d
    histogram_bin_edges histogramdd i0 interp intersect1d isclose isin ix_ lexsort min_scalar_type modf nanargmax
    nanargmin nancumprod nancumsum nanmax nanmedian nanmin nanpercentile nanprod nanquantile packbits partition
    piecewise poly polyadd polydiv polyfit polyint polymul polysub positive promote_types ptp real result_type rollaxis
    roots searchsorted select setdiff1d setxor1d signbit spacing take_along_axis tril_indices_from trim_zeros
    triu_indices_from union1d unpackbits unwrap vander
"""
_ORIGINALS: dict[str, Function] = {
    **{name: getattr(np, name) for name in _IN_EVERY_NUMPY.split()},
    "in1d": lambda ar1, ar2, *args, **kwargs: np.isin(np.ravel(ar1), ar2, *args, **kwargs),
    "can_cast": lambda from_, to: np.can_cast(from_.dtype if isinstance(from_, np.ndarray) else from_, to),
    **{name: getattr(_finance, name) for name in ("mirr", "npv", "pmt", "ppmt", "pv", "rate")},
    "msort": lambda a: np.sort(a, 0),
    "trapz": vars(np).get("trapezoid") or vars(np)["trapz"],
}

__all__ = sorted(_ORIGINALS)
globals().update({name: by_numpy(name, original) for name, original in _ORIGINALS.items()})
