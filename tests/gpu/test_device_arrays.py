"""Arrays on a GPU behave as NumPy's do, whether they are small enough to start on the host or not."""

import copy
import gc
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import autograd, nd
from mxnet.context import gpu_backend

GPU = mx.gpu()
KEYS = [2, slice(1, 3), (1, 2), (slice(None), 1), (..., slice(None, None, -2)), ([0, 3, 1],), (None, [1, 2], [0, 1])]


@pytest.fixture(params=[5, 2000], ids=["small", "large"])
def values(request):
    return np.random.default_rng(0).standard_normal((4, 3, request.param)).astype(np.float32)


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_selecting_assigning_and_their_gradient(values, key):
    x = nd.array(values, GPU)
    x.attach_grad()
    with autograd.record():
        part = x[key]
    part.backward()
    counts = np.zeros_like(values)
    counts[key] = 1
    assert_array_equal(part.asnumpy(), values[key])
    assert_array_equal(x.grad.asnumpy(), counts)
    x[key] = part * 2
    values[key] *= 2
    assert_array_equal(x.asnumpy(), values)


def test_views_write_through_and_copies_do_not(values):
    x = nd.array(values, GPU)
    row, flat, twin, read = x[1], x.reshape((-1,)), x.copy(), x.asnumpy()
    row += 1
    flat[0] = 7
    x *= 2
    assert_array_equal(twin.asnumpy(), values)
    assert_array_equal(read, values)
    values[1] += 1
    values.flat[0] = 7
    assert_array_equal(flat.asnumpy(), values.ravel() * 2)
    assert_array_equal(row.asnumpy(), values[1] * 2)


def test_an_update_in_place_spares_copies_and_recorded_calls(values):
    weight = nd.array(values, GPU)
    weight.attach_grad()
    twin = weight.copy()
    with autograd.record():
        y = nd.square(weight)
    for _ in range(2):
        mx.optimizer.SGD(learning_rate=1).update(0, weight, nd.ones_like(weight), None)
    y.backward()
    assert_allclose(weight.asnumpy(), values - 1 - 1, atol=1e-6)
    assert_array_equal(twin.asnumpy(), values)
    assert_array_equal(weight.grad.asnumpy(), values * 2)


def test_gradients_follow_copies_between_devices(values, pair):
    x = nd.array(values)
    x.attach_grad()
    with autograd.record():
        y = (x.as_in_context(pair[0]) * 2).as_in_context(pair[1]) * 3
    y.backward()
    assert (y.context, x.grad.context) == (pair[1], mx.cpu())
    assert_array_equal(x.grad.asnumpy(), np.full(values.shape, 6))


def test_operands_on_two_devices_are_refused(pair):
    for first, second in (pair, pair[::-1], (GPU, mx.cpu()), (mx.cpu(), GPU)):
        with pytest.raises(mx.MXNetError, match="one device"):
            nd.ones(3, first) + nd.ones(3, second)
        with pytest.raises(mx.MXNetError, match="one device"):
            nd.exp(nd.ones(3, first), out=nd.ones(3, second))


def test_pickles_and_deep_copies_stay_on_their_gpu(values):
    for x in nd.array(values, GPU), mx.np.array(values, ctx=GPU):
        for twin in pickle.loads(pickle.dumps(x)), copy.deepcopy(x):
            assert (type(twin), twin.context) == (type(x), GPU)
            assert_array_equal((twin + x).asnumpy(), values * 2)


def test_a_file_puts_arrays_back_where_they_were_if_it_can(tmp_path, monkeypatch):
    nd.save(path := str(tmp_path / "x"), {"here": nd.arange(3), "there": nd.arange(3, ctx=GPU)})
    assert [x.context for x in nd.load(path).values()] == [mx.cpu(), GPU]
    monkeypatch.setenv("REGLUON_GPU_AS_CPU", "1")
    assert [(x.context, x.asnumpy().tolist()) for x in nd.load(path).values()] == [(mx.cpu(), [0, 1, 2])] * 2


def test_dlpack_shares_the_devices_memory(values):
    import jax.numpy as jnp

    x = nd.array(values, GPU)
    outside = jnp.from_dlpack(x)
    assert outside.unsafe_buffer_pointer() == x.lend().unsafe_buffer_pointer()
    assert_array_equal(nd.from_dlpack(x.to_dlpack_for_read()).asnumpy(), values)
    x[0] = 1
    assert_array_equal(outside, values)


def test_memory_is_taken_by_results_and_given_back():
    gc.collect()
    before, total = mx.context.gpu_memory_info()
    y = nd.ones((1024, 1024), GPU) + 1
    y.wait_to_read()
    assert total >= before >= mx.context.gpu_memory_info()[0] + (4 << 20)
    del y
    assert before - mx.context.gpu_memory_info()[0] < 1 << 20


@pytest.mark.parametrize("side", [1 << 22, 1 << 26])
def test_the_call_after_running_out_of_memory_works(side):
    with pytest.raises(mx.MXNetError, match="out of memory"):
        nd.ones((side, side), GPU).wait_to_read()
    with pytest.raises(mx.MXNetError, match="out of memory"):
        nd.broadcast_to(nd.ones((1, 1), GPU), (side, side)).wait_to_read()
    assert nd.ones((256, 256), GPU).sum().asscalar() == 65536
    nd.waitall()


def test_jax_is_left_as_the_program_set_it():
    import jax.numpy as jnp

    assert (nd.ones((256, 256), GPU, "float64") / 3).asnumpy()[0, 0] == 1 / 3
    assert jnp.ones(1).dtype == np.float32


def test_memory_that_another_library_lends_is_never_donated(values):
    import jax

    outside = jax.device_put(values, gpu_backend(0).device.handle)
    x = nd.NDArray.wrap(gpu_backend(0).borrow(outside), GPU)
    x[0] = 1
    assert_array_equal(outside, values)
    assert_array_equal(x.asnumpy()[1:], values[1:])


def test_outputs_that_repeat_an_input_have_memory_of_their_own(values):
    x = mx.sym.var("x")
    given = nd.array(values, GPU)
    first, second, third = mx.sym.Group([mx.sym.identity(x), x * 2, x * 2]).eval(GPU, x=given)
    first[0], second[0] = 0, 0
    assert_array_equal(given.asnumpy(), values)
    assert_array_equal(third.asnumpy(), values * 2)


def test_a_maximum_keeps_nan(values):
    values[1, 1, 1] = np.nan
    assert np.isnan(mx.sym.max(mx.sym.var("x")).eval(GPU, x=nd.array(values, GPU))[0].asscalar())
