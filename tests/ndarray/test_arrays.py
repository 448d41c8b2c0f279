import contextlib
import copy
import inspect
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import nd
from mxnet.ndarray import dispatch

VALUES = np.arange(1, 7, dtype=np.float32).reshape(2, 3)


def test_array_copies_and_defaults_to_float32():
    source = np.arange(3)
    x = nd.array(source)
    source[0] = 9
    assert x.dtype is np.float32 and x.asnumpy().tolist() == [0, 1, 2]
    assert nd.array(x.astype("int8")).dtype is np.int8
    assert nd.array([x, x]).shape == (2, 3)
    assert repr(x) == "\n[0. 1. 2.]\n<NDArray 3 @cpu(0)>"


@pytest.mark.parametrize("source", ["text", [[1], [1, 2]], object()])
@pytest.mark.filterwarnings("ignore:Creating an ndarray from ragged")
def test_array_refuses_what_is_not_numbers(source):
    with pytest.raises(TypeError, match="cannot make an array"):
        nd.array(source)


@pytest.mark.parametrize("shape", [(), (0, 2)])
def test_scalar_and_empty_shapes_need_np_shape(shape):
    with pytest.raises(mx.MXNetError, match="np_shape"):
        nd.zeros(shape)
    with mx.np_shape():
        assert nd.ones(shape).shape == shape


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: a + b,
        lambda a, b: a - b,
        lambda a, b: a * b,
        lambda a, b: a / b,
        lambda a, b: a % b,
        lambda a, b: a**b,
        lambda a, b: a < b,
        lambda a, b: a >= b,
        lambda a, b: a == b,
        lambda a, b: a != b,
    ],
)
def test_python_operators_broadcast_and_take_numbers(formula):
    x = nd.array(VALUES)
    assert_allclose(formula(x, x[0]).asnumpy(), formula(VALUES, VALUES[0]), rtol=1e-6)
    for number in (2, 2.5, np.float32(3)):
        assert_allclose(formula(x, number).asnumpy(), formula(VALUES, number), rtol=1e-6)
        assert_allclose(formula(number, x).asnumpy(), formula(number, VALUES), rtol=1e-6)


def test_integer_arrays_convert_numbers_as_c_does():
    assert (nd.array([3], dtype="int32") * 1.9).asscalar() == 3
    assert (nd.array([1], dtype="uint8") * -1).asscalar() == 255
    assert (nd.array([1], dtype="int64") + (2**53 + 2)).asscalar() == 2**53 + 3


def test_new_numbers_and_indices_build_no_new_operators():
    x = nd.arange(50)
    x * 0.5
    before = dispatch._eager.cache_info().misses
    assert [(x[i] * (i / 2)).asscalar() for i in range(50)] == [i * i / 2 for i in range(50)]
    assert dispatch._eager.cache_info().misses == before


def test_in_place_operators_write_through_views():
    x = nd.array(VALUES)
    row = x[1]
    row *= 2
    x += nd.ones((1, 3))
    assert row.asnumpy().tolist() == [9, 11, 13]
    with pytest.raises(mx.MXNetError):
        row += x


def test_mixed_dtypes_and_foreign_operands_are_refused():
    with pytest.raises(mx.MXNetError, match="broadcast_add"):
        nd.ones(2) + nd.ones(2, dtype="float64")
    with pytest.raises(TypeError, match="mx.nd.array"):
        nd.ones(2) + [1, 2]


def test_reshape_is_a_view_and_takes_codes():
    x = nd.zeros((2, 3, 4))
    assert x.reshape(-3, 0).shape == (6, 4)
    assert x.reshape((-1, 0), reverse=True).shape == (6, 4)
    x.reshape(shape=(-1,))[5] = 1
    x.flatten(inplace=True)[1] = 2
    x.flatten()[:] = 7
    assert x.sum().asscalar() == 25
    with pytest.raises(ValueError):
        x.reshape(5, -1)


def test_functions_take_arguments_by_position_and_by_name():
    x, weight, out = nd.array(VALUES), nd.ones((1, 3)), nd.empty((2, 1))
    assert nd.FullyConnected(x, weight, None, 1, True).asnumpy().tolist() == [[6], [15]]
    assert nd.FullyConnected(weight=weight, data=x, no_bias=True, num_hidden=1, out=out, name="fc") is out
    assert out.asnumpy().tolist() == [[6], [15]]
    assert list(inspect.signature(nd.FullyConnected).parameters)[2:5] == ["bias", "num_hidden", "no_bias"]
    assert "num_hidden : int" in nd.FullyConnected.__doc__
    with pytest.raises(TypeError, match="multiple values"):
        nd.relu(x, data=x)
    with pytest.raises(mx.MXNetError, match="axes"):
        nd.sum(x, axes=1)


def test_operators_are_placed_by_their_prefix():
    assert nd.op.relu is nd.relu and nd.linalg.gemm2.__name__ == "gemm2"
    assert "ROIAlign" in dir(nd.contrib) and "_plus_scalar" in dir(nd._internal)
    assert not hasattr(nd, "_plus_scalar") and not hasattr(nd, "ROIAlign")


def test_helpers():
    x = nd.array(VALUES)
    assert_array_equal(nd.maximum(3, x).asnumpy(), np.maximum(3, VALUES))
    assert nd.greater(2, 1) == 1
    assert nd.moveaxis(nd.zeros((2, 3, 4)), 0, -1).shape == (3, 4, 2)
    assert [part.shape for part in nd.split_v2(x, (1,), axis=1)] == [(2, 1), (2, 2)]
    assert nd.concatenate([x, x], axis=1).shape == (2, 6)
    assert nd.onehot_encode(nd.array([1, 0]), nd.empty((2, 2))).asnumpy().tolist() == [[0, 1], [1, 0]]
    special = nd.array([1, np.inf, -np.inf, np.nan])
    for name in ("isnan", "isinf", "isfinite"):
        assert_array_equal(getattr(nd.contrib, name)(special).asnumpy(), getattr(np, name)(special.asnumpy()))


def test_pickle_holds_one_record_and_copies():
    x = nd.array(VALUES, dtype="int32")
    assert b"mxnet.ndarray.ndarray" in pickle.dumps(x)
    assert x.__getstate__()["handle"][:4] == b"\xc9\xfa\x93\xf9"
    for twin in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
        twin += 1
        assert twin.dtype is np.int32
        assert_array_equal(twin.asnumpy(), x.asnumpy() + 1)


def test_dlpack_and_from_numpy_share_memory():
    source = VALUES.copy()
    x = nd.from_numpy(source)
    nd.from_dlpack(x.to_dlpack_for_write())[0, 0] = 9
    assert source[0, 0] == np.from_dlpack(x)[0, 0] == 9 and not source.flags.writeable
    nd.from_numpy(source)[0, 0] = 8
    assert source[0, 0] == 8
    nd.from_numpy(np.frombuffer(bytes(4), np.float32))[0] = 1
    with pytest.raises(ValueError, match="contiguous"):
        nd.from_numpy(VALUES.T)


@pytest.mark.parametrize("borrow", [nd.from_dlpack, nd.from_numpy, lambda source: nd.from_dlpack(Lender(source))])
def test_memory_that_is_lent_read_only_is_not_written(borrow):
    source = VALUES.copy()
    source.flags.writeable = False
    for write in (lambda x: x.__iadd__(1), lambda x: x.__setitem__(0, 9), lambda x: nd.exp(x, out=x)):
        with contextlib.suppress(mx.MXNetError, ValueError, BufferError):
            write(borrow(source))
    np.testing.assert_array_equal(source, VALUES)


class Lender:
    """Another library's array."""

    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


def test_contexts_label_arrays():
    with mx.cpu(2):
        x = nd.ones(2)
    assert (x + 1).context == x[0].context == mx.cpu(2) and mx.current_context() == mx.cpu()
    assert x.as_in_context(mx.cpu(2)) is x and x.as_in_context(mx.cpu()).context == mx.cpu()


@pytest.mark.skipif(mx.context.num_gpus(), reason="there is a GPU")
def test_a_gpu_is_refused_unless_it_may_be_the_cpu(monkeypatch):
    monkeypatch.delenv("REGLUON_GPU_AS_CPU", raising=False)
    with pytest.raises(mx.MXNetError, match="REGLUON_GPU_AS_CPU=1"):
        nd.ones(2, mx.gpu())
    monkeypatch.setenv("REGLUON_GPU_AS_CPU", "1")
    assert (nd.ones(2, mx.gpu(1)) * 2).context == mx.gpu(1)


def test_modes_and_defaults_belong_to_a_thread():
    seen = []

    def look():
        seen.append((mx.current_context(), mx.is_np_shape(), mx.autograd.is_recording(), mx.autograd.is_training()))

    with mx.cpu(3), mx.np_shape(), mx.autograd.record():
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
        look()
    assert seen == [(mx.cpu(), False, False, False), (mx.cpu(3), True, True, True)]


def test_a_seed_repeats_draws_and_contexts_differ():
    def draw(ctx, seeded="all"):
        mx.random.seed(7, seeded)
        return mx.random.uniform(shape=4, ctx=ctx).asnumpy().tolist()

    assert draw(mx.cpu()) == draw(mx.cpu()) != draw(mx.cpu(1))
    assert draw(mx.cpu(1), mx.cpu(1)) == draw(mx.cpu(2), mx.cpu(2))


def test_a_repeated_operator_heeds_shapes_dtypes_and_modes():
    for _ in range(2):
        for shape, dtype in ((2, 3), "float32"), ((3, 2), "float32"), ((2, 3), "int32"):
            values = VALUES.reshape(shape).astype(dtype)
            total = nd.array(values, dtype=dtype) + nd.array(values[:1], dtype=dtype)
            assert total.dtype == values.dtype
            assert_array_equal(total.asnumpy(), values + values[:1])
        x = nd.ones(200)
        assert nd.Dropout(x, p=0.5).asnumpy().all()
        with mx.autograd.train_mode():
            assert not nd.Dropout(x, p=0.5).asnumpy().all()
        x.attach_grad()
        with mx.autograd.record():
            doubled = x + x
        doubled.backward()
        assert_array_equal(x.grad.asnumpy(), 2)
