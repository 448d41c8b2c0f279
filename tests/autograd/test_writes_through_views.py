"""A recorded write that another array sees through shared memory never loses a gradient in silence."""

import pytest

import mxnet as mx
from mxnet import autograd, nd


def variable(values):
    x = nd.array(values)
    x.attach_grad()
    return x


WRITES = {
    "row": lambda z, x: z[0].__setitem__(slice(None), x * 2),
    "variable": lambda z, x: z[0].__setitem__(slice(None), x),
    "view of a view": lambda z, x: z.reshape(4)[:2].__setitem__(slice(None), x),
    "out": lambda z, x: nd.square(x, out=z[0]),
    "copyto": lambda z, x: (x * 2).copyto(z[0]),
    "then a constant": lambda z, x: (x.copyto(z[0]), z.__setitem__(1, 5)),
    "then in place": lambda z, x: (x.copyto(z[0]), z.__imul__(2)),
    "then from itself": lambda z, x: (x.copyto(z[0]), z.__setitem__(slice(None), z * 2 + 1)),
}
READS = {"whole": lambda z: z.sum(), "row": lambda z: z[0].sum(), "head": lambda z: z}


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("write", WRITES)
def test_reading_the_base_is_refused(write, read):
    x, z = variable([1, 2]), nd.zeros((2, 2))
    with autograd.record():
        WRITES[write](z, x)
        heads = [READS[read](z), x.sum()]
    with pytest.raises(mx.MXNetError, match="read through another that shares its memory"):
        autograd.backward(heads)


def test_reading_an_earlier_view_is_refused():
    x, z = variable([[1, 2]]), nd.zeros((1, 2))
    with autograd.record():
        first = z[0][:1]
        z[:] = x * 2
        y = first + x.sum()
    with pytest.raises(mx.MXNetError, match="shares its memory"):
        y.backward()


def test_the_view_itself_has_the_gradient_and_a_detached_base_has_none():
    x, z = variable([1, 2]), nd.zeros((2, 2))
    with autograd.record():
        row = z[0]
        row[:] = x * 2
        y = (row * z.detach()[0]).sum() + nd.stop_gradient(z).sum()
    y.backward()
    assert x.grad.asnumpy().tolist() == [4, 8]


def test_a_state_may_be_carried_from_one_backward_pass_to_the_next():
    w, states, gradients = variable([2]), nd.ones((2, 1)), []
    for _ in range(3):
        with autograd.record():
            y = states[0] * states[1] * w
            states[0][:] = y
            states[1][:] = y
        y.backward()
        gradients.append(w.grad.asscalar())
    assert gradients == [1, 2 * 2, 8 * 8]
