"""Random arrays."""

from mxnet import _release
from mxnet._ops.samplers import NAMES, Samplers
from mxnet.ndarray.dispatch import functions as _functions
from mxnet.ndarray.ndarray import NDArray  # noqa: F401

__all__ = NAMES
__getattr__, __dir__ = _functions.namespace(__name__, "_random_")

_samplers = Samplers(_functions)
uniform, normal, randn, randint = _samplers.uniform, _samplers.normal, _samplers.randn, _samplers.randint
poisson, exponential, gamma = _samplers.poisson, _samplers.exponential, _samplers.gamma
negative_binomial, generalized_negative_binomial = _samplers.negative_binomial, _samplers.generalized_negative_binomial
binomial, categorical = _samplers.binomial, _samplers.categorical
multinomial = _samplers.counts if _release.MULTINOMIAL_COUNTS else categorical
shuffle, rand_zipfian = _samplers.shuffle, _samplers.rand_zipfian
