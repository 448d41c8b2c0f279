import pytest

import mxnet as mx
from mxnet import nd


def pulled(store, key):
    out = nd.zeros(2)
    store.pull(key, out)
    return out.asnumpy().tolist()


def test_a_push_replaces_the_value_with_a_sum_over_contexts():
    store, start = mx.kv.create(), nd.ones(2)
    store.init(["a", "b"], [start, start])
    start[:] = 9
    store.push("a", [nd.full(2, i + 1, ctx=mx.cpu(i)) for i in range(3)])
    assert (pulled(store, "a"), pulled(store, "b")) == ([6, 6], [1, 1])


def test_an_optimizer_takes_pushes_as_gradients(tmp_path):
    store = mx.kv.create("device")
    store.init(0, nd.zeros(2))
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1, momentum=1))
    store.push(0, nd.ones(2))
    store.save_optimizer_states(tmp_path / "s")
    store.push(0, nd.ones(2))
    store.load_optimizer_states(tmp_path / "s")
    store.push(0, nd.zeros(2))
    assert pulled(store, 0) == [-4, -4]


def test_compression_carries_its_error_forward():
    store, sent = mx.kv.create("device"), []
    store.set_gradient_compression({"type": "2bit", "threshold": 1})
    store.init(0, nd.zeros(2))
    for _ in range(3):
        store.push(0, nd.array([0.5, -3]))
        sent.append(pulled(store, 0))
    assert sent == [[0, -1], [1, -1], [0, -1]]


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda store: store.init(0, nd.ones(2)), "already"),
        (lambda store: store.init("a", nd.ones(2)), "all integers or all strings"),
        (lambda store: store.push(1, nd.ones(2)), "not been initialized"),
        (lambda store: store.pull(0, nd.ones(3)), "shape"),
        (lambda store: mx.kv.create("dist_async"), "dist_sync"),
        (lambda store: mx.kv.create("locl"), "no kvstore"),
    ],
)
def test_mistakes_are_named(misuse, cause):
    store = mx.kv.create()
    store.init(0, nd.ones(2))
    with pytest.raises(mx.MXNetError, match=cause):
        misuse(store)
