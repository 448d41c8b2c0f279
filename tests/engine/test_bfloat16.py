"""bfloat16 in compiled code, on each instruction set."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from engine.differential import cached, check, draw
from regluon import primitives as P
from regluon.dtypes import bfloat16
from regluon.runtime import Tensor

BFLOAT16 = bfloat16()


@pytest.fixture(autouse=True, params=["host", "avx2", "baseline"])
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("REGLUON_ISA", request.param)


def run(function, *arrays):
    return cached(function).run([Tensor(array) for array in arrays])[0]


def test_rounding_is_to_the_nearest_and_ties_go_to_even():
    upper = np.arange(0x0080, 0x7F80, 3, dtype=np.uint32)  # Of normal numbers.
    upper = np.concatenate([upper, upper | 0x8000, [0, 0x8000, 0x7F7F]]).astype(np.uint32)[:, None]
    lower = np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF, 0x1234])
    lower = np.where(upper & 0x7FFF, lower, 0).astype(np.uint32)
    rounded = run(lambda x: P.cast(x, BFLOAT16), (upper << 16 | lower).view(np.float32))
    assert_array_equal(rounded.view(np.uint16), upper + ((lower > 0x8000) | (lower == 0x8000) & (upper % 2 == 1)))


def test_nan_and_infinity_survive_rounding():
    bits = np.tile(np.uint32([0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF, 0x7F800000, 0xFF800000]), 7)
    rounded = run(lambda x: P.cast(x, BFLOAT16), bits.view(np.float32))
    assert_array_equal(rounded.astype(np.float32), np.tile([np.nan, np.nan, np.nan, np.inf, -np.inf], 7))


def test_every_step_rounds_as_numpy_does():
    a, b = draw(37, 5, dtype=BFLOAT16), draw(5, 37, dtype=BFLOAT16).T.copy()
    got = run(lambda x, y: P.where(x < y, P.relu(x / y) - y, -P.maximum(x, y)), a, b)
    assert_array_equal(
        got.view(np.uint16), np.where(a < b, np.maximum(a / b, a - a) - b, -np.maximum(a, b)).view(np.uint16)
    )


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int32, np.uint8, bool])
def test_casts(dtype):
    check(
        lambda x, y: (P.cast(x, dtype), P.cast(y, BFLOAT16)),
        draw(45, dtype=BFLOAT16),
        draw(45, dtype=dtype),
        gradients=False,
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda x: P.softmax(x, 1) + P.reduce_sum(x, 0, True),
        lambda x: P.transpose(P.concat([x, x * x], 1), (1, 0)),
        lambda x: P.take(x, P.constant([3, 3, 0, 18]), 0),
        lambda x: P.take(P.cumsum(x, 1), P.argsort(x[0], 0), 1),
        lambda x: P.matmul(x, P.transpose(x, (1, 0))),
    ],
    ids=["reductions", "copies", "gather", "host step", "product"],
)
def test_kernels_and_their_gradients(function):
    check(function, draw(19, 35, dtype=BFLOAT16))
