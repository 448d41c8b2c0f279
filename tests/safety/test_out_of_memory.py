"""Whatever copies an array says so with an MXNetError when there is no room."""

import sys

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd
from safety.capped import Capped

SIDE = 8192
COPIES = {
    "copy": lambda x: x.copy(),
    "as_in_context": lambda x: x.as_in_context(mx.cpu(1)),
    "strided index": lambda x: x[:, ::-1],
    "index by array": lambda x: x[np.arange(SIDE)],
    "assignment": lambda x: x.__setitem__(slice(None), np.broadcast_to(1.0, x.shape)),
    "asnumpy": lambda x: x.asnumpy(),
    "asarray": np.asarray,
    "attach_grad": lambda x: x.attach_grad(),
}


def attempt(name):
    x = nd.zeros((SIDE, SIDE))
    with pytest.raises(mx.MXNetError, match="out of memory"):
        COPIES[name](x)
    return x[0, :2].asnumpy().tolist()


@pytest.mark.skipif(sys.platform != "linux", reason="caps on memory need Linux")
@pytest.mark.parametrize("name", COPIES)
def test_a_copy_without_room(name):
    with Capped(attempt, memory=6 * SIDE * SIDE) as capped:
        assert capped(name) == [0, 0]
