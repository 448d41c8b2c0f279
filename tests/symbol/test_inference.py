"""Shape and dtype inference."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd, sym


def argument_shapes(symbol, **given):
    return dict(zip(symbol.list_arguments(), symbol.infer_shape_partial(**given)[0]))


def test_parameters_follow_from_the_data():
    net = sym.Convolution(sym.var("x"), kernel=(3, 3), num_filter=4, name="c")
    net = sym.SoftmaxOutput(sym.FullyConnected(sym.BatchNorm(net), num_hidden=5))
    arguments, outputs, states = net.infer_shape(x=(2, 3, 6, 7))
    assert arguments == [(2, 3, 6, 7), (4, 3, 3, 3), (4,), (4,), (4,), (5, 80), (5,), (2,)]
    assert (outputs, states) == ([(2, 5)], [(4,), (4,)])


def test_partial_shapes_merge_in_both_directions():
    hidden = sym.FullyConnected(sym.tanh(sym.var("state", shape=(0, 6))), num_hidden=4, name="h")
    shapes = argument_shapes(hidden + sym.var("x", shape=(7, 0)))
    assert shapes == {"state": (7, 6), "h_weight": (4, 6), "h_bias": (4,), "x": (7, 4)}


def test_operators_without_a_rule_are_lowered_on_symbols():
    tiled = sym.tile(sym.var("x", shape=(0, 3)), reps=(1, 2))
    assert tiled.infer_shape_partial()[1] == [(0, 6)]
    assert argument_shapes(tiled + sym.var("y"), y=(5, 6))["x"] == (5, 3)


def test_a_size_that_only_large_inputs_fix_stays_unknown():
    diagonal = sym.diag(sym.var("x", shape=(0, 100)))
    assert diagonal.infer_shape_partial()[1] == [(0,)]
    assert (diagonal + sym.var("y")).infer_shape_partial(y=(7,))[1] == [(7,)]
    pooled = sym.Pooling(sym.var("x", shape=(0, 3, 0, 2000)), kernel=(1000, 1000), stride=(1000, 1000))
    assert pooled.infer_shape_partial()[1] == [(0, 3, 0, 2)]


def test_dtypes_need_no_shapes():
    assert sym.diag(sym.var("x"), k=300).infer_type(x="float16")[1] == [np.float16]
    assert sym.np.mean(sym.var("x").as_np_ndarray(), axis=7).infer_type(x="int32")[1] == [np.float32]
    with pytest.raises(mx.MXNetError, match=r"dot needs inputs of one dtype, not float32, float64\n"):
        sym.dot(sym.var("a"), sym.var("b")).infer_type(a="float32", b="float64")


def test_unknowns_are_spelled_by_the_shape_convention():
    net = sym.relu(sym.var("x"))
    with pytest.warns(UserWarning, match="x"):
        assert net.infer_shape() == (None, None, None)
    assert net.infer_shape_partial()[1] == [()]
    assert net.infer_shape_partial(x=(0, 2))[1] == [(0, 2)]
    with mx.util.np_shape():
        assert net.infer_shape_partial()[1] == [None]
        assert net.infer_shape_partial(x=(-1, 2))[1] == [(-1, 2)]
        assert net.infer_shape(x=(0, 2))[1] == [(0, 2)]


def test_a_conflict_names_the_node():
    net = sym.elemwise_add(sym.var("a"), sym.var("b"), name="join")
    for a in [(2, 3), (0, 3)]:
        with pytest.raises(mx.MXNetError, match="join"):
            net.infer_shape(a=a, b=(2, 4))
    with pytest.raises(mx.MXNetError, match="join"):
        net.infer_type(a="float16", b="float32")


def test_a_created_array_takes_its_batch_size_from_each_call():
    state = sym.FullyConnected(sym.ones((0, 2)), sym.ones((3, 2)), num_hidden=3, no_bias=True)
    op = nd.CachedOp(state + sym.var("x"))
    for batch in (4, 2, 5, 1):
        np.testing.assert_array_equal(op(nd.ones((batch, 3))).asnumpy(), np.full((batch, 3), 3))


def test_a_range_takes_its_length_from_its_use():
    net = sym.arange(2, step=3, infer_range=True) + sym.var("x")
    assert net.eval(x=nd.zeros(3))[0].asnumpy().tolist() == [2, 5, 8]


def test_an_undetermined_created_array_is_refused():
    with pytest.raises(mx.MXNetError, match="lonely"):
        sym.zeros((0, 2), name="lonely").eval()


def test_dtypes_go_forwards_and_backwards():
    x = sym.var("x")
    assert sym.shape_array(x).infer_type(x="float16")[1] == [np.int64]
    assert (sym.relu(x) + sym.var("y")).infer_type(y="float64") == ([np.float64] * 2, [np.float64], [])
    assert sym.cast(x, dtype="int32").infer_type_partial() == ([None], [np.int32], [])
    assert sym.relu(x).infer_type() == (None, None, None)


def test_shapes_do_not_depend_on_dtypes_agreeing():
    net = sym.var("x") + sym.cast(sym.var("y"), dtype="float16") + sym.var("z", dtype="float64")
    assert net.infer_shape(x=(2,))[0] == [(2,)] * 3


def test_the_private_forms_choose_between_whole_and_partial_inference():
    net = sym.relu(sym.var("x"))
    assert net._infer_shape_impl(True, x=(0, 2))[1] == [(0, 2)]
    assert net._infer_shape_impl(False, (3, 2))[1] == [(3, 2)]
    assert (net._infer_type_impl(True)[1], net._infer_type_impl(False)[1]) == ([None], None)


def test_batched_products_share_their_batch():
    product = sym.batch_dot(sym.var("a"), sym.var("b"), transpose_b=True)
    assert product.infer_shape(a=(0, 2, 6), b=(9, 7, 6))[:2] == ([(9, 2, 6), (9, 7, 6)], [(9, 2, 7)])
    assert product.infer_shape_partial(a=(9, 2, 6), b=(9, 7, 0))[1] == [()]


@pytest.mark.parametrize("axis, expected", [(0, (0, 8)), (1, (0, 2))])
def test_a_slice_is_known_only_where_its_axis_is(axis, expected):
    x = sym.var("x", shape=(0, 8))
    assert sym.slice_axis(x, axis=axis, begin=1, end=3).infer_shape_partial()[1] == [expected]
    assert sym.slice(x, begin=(None,) * axis + (1,), end=(None,) * axis + (3,)).infer_shape_partial()[1] == [expected]


def test_a_repeated_question_follows_a_new_annotation_and_gets_its_own_answer():
    x, y = mx.sym.var("x"), mx.sym.var("y", shape=(2, 3))
    joined = mx.sym.concat(x, y)
    for _ in range(3):
        outputs = joined.infer_shape(x=(2, 1))[1]
        assert outputs == [(2, 4)]
        outputs.clear()
    y._set_attr(__shape__="(2, 5)")
    assert joined.infer_shape(x=(2, 1))[1] == [(2, 6)]
