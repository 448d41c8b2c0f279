"""Products of bytes on each instruction set, against sums in int64."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from engine.differential import cached, reference
from regluon import primitives as P
from regluon.runtime import Tensor

SIGNS = [(np.uint8, np.int8), (np.int8, np.int8), (np.int8, np.uint8), (np.uint8, np.uint8)]


def extremes(*shape, dtype):
    """Half of them are at the ends of the type's range, where a sum of two products overflows 16 bits."""
    rng, limits = np.random.default_rng(shape), np.iinfo(dtype)
    ends, others = rng.choice([limits.min, limits.max], shape), rng.integers(limits.min, limits.max + 1, shape)
    return np.where(rng.random(shape) < 0.5, ends, others).astype(dtype)


@pytest.mark.parametrize(("left", "right"), SIGNS)
def test_matrices_of_either_sign(left, right):
    a, b = extremes(19, 70, dtype=left), extremes(70, 37, dtype=right)

    def product(x, y):
        return P.matmul(x, y, wide=True)

    for got in (*reference(product, [a, b]), *cached(product).run([Tensor(a), Tensor(b)])):
        assert got.dtype == np.int32
        assert_array_equal(got, a.astype(np.int64) @ b.astype(np.int64))
