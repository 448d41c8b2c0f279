"""`mx.np`: NumPy's interface, with gradients. Each function takes arrays or symbols."""

# ruff: noqa: F401, F403
from mxnet.numpy.multiarray import array, asarray, empty, ndarray
