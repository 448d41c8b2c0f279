"""Lazy updates, sparse parameters, the key-value store, Module and the iterators."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import autograd, gluon, nd, sym
from mxnet.base import MXNetError

random = np.random.default_rng(0)
WEIGHT, SLOPES, TOUCHED = np.float32(random.normal(size=(6, 3))), np.float32(random.normal(size=(2, 3))), [1, 4]
LAZY = [("sgd", {"momentum": 0.9, "wd": 0.1}), ("adam", {"wd": 0.1}), ("adagrad", {}), ("groupadagrad", {})]
LAZY = [(*case, stype) for case in LAZY for stype in ("default", "row_sparse")] + [("ftrl", {}, "row_sparse")]


def gradient():
    return nd.sparse.row_sparse_array((SLOPES, TOUCHED), shape=WEIGHT.shape)


def stepped(name, options, weight, grad):
    update = mx.optimizer.get_updater(mx.optimizer.create(name, **options))
    for _ in range(2):
        update([0], [grad], [weight])
    return weight.asnumpy()


@pytest.mark.parametrize(("name", "options", "stype"), LAZY)
def test_a_lazy_step_is_the_dense_step_on_the_touched_rows_alone(name, options, stype):
    start = WEIGHT * [[1], [0], [1], [0], [1], [1]]  # A sparse weight lacks one of the touched rows.
    expected = start.copy()
    expected[TOUCHED] = stepped(name, options, nd.array(start[TOUCHED]), nd.array(SLOPES))
    assert_allclose(stepped(name, options, nd.array(start).tostype(stype), gradient()), expected, atol=1e-6)


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
@pytest.mark.parametrize(("name", "options"), [("sgd", {"lazy_update": False}), ("rmsprop", {})])
def test_other_steps_visit_every_row(name, options, stype):
    options = options | {"wd": 0.1}
    expected = stepped(name, options, nd.array(WEIGHT), gradient().tostype("default"))
    assert_allclose(stepped(name, options, nd.array(WEIGHT).tostype(stype), gradient()), expected, atol=1e-6)


def test_a_lazy_step_reaches_a_half_precision_weight_through_its_master():
    start = WEIGHT.astype(np.float16)
    options = {"multi_precision": True, "learning_rate": 1}
    result = stepped("sgd", options, nd.array(start, dtype="float16"), gradient().astype("float16"))
    assert_allclose(result, start - 2 * gradient().asnumpy(), atol=1e-2)


@pytest.mark.parametrize("lazy", [True, False])
def test_update_operators(lazy):
    weight, velocity = nd.array(WEIGHT), nd.ones(WEIGHT.shape).tostype("row_sparse")
    result = nd.sgd_mom_update(weight, gradient(), velocity, lr=1, momentum=0.5, lazy_update=lazy)
    moved = np.isin(np.arange(6), TOUCHED)[:, None] | (not lazy)
    step = 0.5 - gradient().asnumpy()
    assert_allclose(velocity.asnumpy(), np.where(moved, step, 1), atol=1e-6)
    assert_allclose(result.asnumpy(), WEIGHT + moved * step, atol=1e-6)
    assert_array_equal(weight.asnumpy(), WEIGHT)


def train(embedding, hybrid=False, contexts=None, optimizer="sgd"):
    contexts = contexts or [mx.cpu()]
    net = gluon.nn.HybridSequential() if hybrid else gluon.nn.Sequential()
    net.add(embedding, gluon.nn.Dense(1, in_units=3, weight_initializer="ones"))
    net.initialize(ctx=contexts)
    if hybrid:
        net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), optimizer, {"learning_rate": 0.1})

    def step(ids):
        with autograd.record():
            losses = [net(part).square() for part in gluon.utils.split_and_load(nd.array(ids), contexts)]
        autograd.backward(losses)
        trainer.step(len(ids))

    return step


@pytest.mark.parametrize("contexts", [[mx.cpu()], [mx.cpu(0), mx.cpu(1)]])
@pytest.mark.parametrize("kind", ["eager", "hybrid", "stored sparse"])
def test_embeddings_learn_as_dense_ones_do(kind, contexts, tmp_path):
    start = {"weight_initializer": mx.init.Constant(nd.array(WEIGHT))}
    dense, sparse = gluon.nn.Embedding(6, 3, **start), gluon.nn.Embedding(6, 3, sparse_grad=True, **start)
    if kind == "stored sparse":
        sparse = gluon.contrib.nn.SparseEmbedding(6, 3, **start)
    tables = []
    for layer in dense, sparse:
        step = train(layer, kind == "hybrid", contexts)
        for ids in [0, 2, 2, 5], [4, 1, 1, 4]:
            step(ids)
        layer.save_parameters(tmp_path / "table")
        layer.load_parameters(tmp_path / "table", contexts)
        tables.append(nd.load(tmp_path / "table")["weight"].asnumpy())
    assert_allclose(*tables, atol=1e-6)
    assert sparse.weight.list_grad()[0].indices.asnumpy().tolist() == TOUCHED


@pytest.mark.parametrize("kind", ["eager", "hybrid", "stored sparse"])
def test_a_step_allocates_nothing_the_size_of_the_table(kind):
    rows = 2_000_000
    layer = gluon.nn.Embedding(rows, 3, sparse_grad=True, weight_initializer="ones")
    if kind == "stored sparse":
        layer = gluon.contrib.nn.SparseEmbedding(rows, 3, weight_initializer="ones")
    step = train(layer, kind == "hybrid", optimizer="adam")
    step([0, 1, 2, 3])
    tracemalloc.start()
    try:
        step([5, rows - 1, 7, 9])
        gluon.utils.clip_global_norm([layer.weight.grad()], 1e-3)
        layer.weight.zero_grad()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < rows // 2


class Tied(gluon.HybridBlock):
    """Reads its table in a loop, outside it, and as a dense weight."""

    def __init__(self, sparse_grad):
        super().__init__()
        self.table = gluon.nn.Embedding(
            6, 3, sparse_grad=sparse_grad, weight_initializer=mx.init.Constant(nd.array(WEIGHT))
        )
        self.scores = gluon.nn.Dense(6, in_units=3, use_bias=False, params=self.table.params)

    def hybrid_forward(self, F, ids):
        _, total = F.contrib.foreach(lambda i, total: ([], total * self.table(i)), ids, self.table(ids).sum(0))
        return self.scores(total).square()


def test_a_table_with_sparse_and_dense_readers_gets_all_its_gradient():
    gradients = []
    for net in Tied(sparse_grad=False), Tied(sparse_grad=True):
        net.initialize()
        net.hybridize()
        with autograd.record():
            loss = net(nd.array([[0, 2], [2, 5]]))
        loss.backward()
        gradients.append(net.table.weight.grad().asnumpy())
    assert_allclose(*gradients, rtol=1e-5)


def test_a_forward_only_block_on_numpy_arrays_gets_a_sparse_gradient():
    class Lookup(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.table = gluon.nn.Embedding(6, 3, sparse_grad=True)

        def forward(self, ids):
            return self.table(ids) * 2

    with mx.util.np_shape(), mx.util.np_array():
        net = Lookup()
        net.initialize()
        net.hybridize()
        with autograd.record():
            result = net(mx.np.array([4, 1, 4]))
        result.backward()
        assert isinstance(result, mx.np.ndarray)
        assert net.table.weight.grad().data.asnumpy().tolist() == [[2] * 3, [4] * 3]
        gluon.Trainer(net.collect_params(), "adam").step(1)


@pytest.mark.parametrize("axis", [0, -1])
def test_a_csr_batch_is_split_into_csr_parts(axis):
    parts = gluon.utils.split_data(nd.array(WEIGHT).tostype("csr"), 3, batch_axis=axis)
    assert {part.stype for part in parts} == {"csr"}
    assert_array_equal(np.concatenate([part.asnumpy() for part in parts], axis), WEIGHT)


def test_the_store_adds_updates_and_serves_rows():
    store = mx.kv.create("local")
    store.init("w", nd.array(WEIGHT).tostype("row_sparse"))
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
    store.push("w", [gradient(), gradient()])
    out = nd.zeros(WEIGHT.shape, stype="row_sparse")
    store.row_sparse_pull("w", out=out, row_ids=nd.array([[4, 0], [4, 4]]))
    assert out.indices.asnumpy().tolist() == [0, 4]
    assert_allclose(out.data.asnumpy(), [WEIGHT[0], WEIGHT[4] - 2 * SLOPES[1]], atol=1e-6)


@pytest.mark.parametrize("contexts", [[mx.cpu()], [mx.cpu(0), mx.cpu(1)]])
def test_a_module_fits_a_linear_model_to_csr_data(contexts, tmp_path):
    pytest.importorskip("scipy")
    features, truth = np.tile(np.eye(4, 6), (2, 1)), np.arange(6.0)
    batches = mx.io.NDArrayIter(
        nd.array(features).tostype("csr"), {"y": features @ truth}, 4, shuffle=True, last_batch_handle="discard"
    )
    weight = sym.var("w", shape=(6, 1), stype="row_sparse", init=mx.init.One())
    net = sym.LinearRegressionOutput(sym.dot(sym.var("data", stype="csr"), weight), sym.var("y"))
    module = mx.mod.Module(net, label_names=["y"], context=contexts)
    module.fit(batches, eval_metric="mse", num_epoch=25, optimizer_params={"learning_rate": 2})
    module.save_checkpoint(str(tmp_path / "linear"), 0)
    learned = mx.model.load_checkpoint(str(tmp_path / "linear"), 0)[1]["w"]
    assert learned.stype == "row_sparse"
    assert_allclose(learned.asnumpy().ravel(), [0, 1, 2, 3, 1, 1], atol=1e-3)


def libsvm(tmp_path, text, **options):
    (tmp_path / "data.svm").write_bytes(text.encode())
    return mx.io.LibSVMIter(data_libsvm=tmp_path / "data.svm", data_shape=(3,), batch_size=2, **options)


@pytest.mark.parametrize(
    "text", ["1 0:1 2:3\n-1\n2 1:5\n", "\ufeff# title\r\n+1\tqid:7 2:3e0  0:1. # note\r\n\r\n-1 \r\n2.0 1:5"]
)
def test_libsvm_batches_wrap_round(text, tmp_path):
    first, last = libsvm(tmp_path, text)
    assert first.data[0].stype == "csr" and (first.pad, last.pad) == (0, 1)
    assert [batch.data[0].asnumpy().tolist() for batch in (first, last)] == [
        [[1, 0, 3], [0, 0, 0]],
        [[0, 5, 0], [1, 0, 3]],
    ]
    assert [batch.label[0].asnumpy().tolist() for batch in (first, last)] == [[1, -1], [2, 1]]


def test_a_long_libsvm_file_may_be_plain_only_in_parts(tmp_path):
    table = np.random.default_rng(0).integers(-2, 3, (1000, 3)) / 4
    lines = [" ".join([str(n), *(f"{i}:{x:e}" for i, x in enumerate(row) if x)]) for n, row in enumerate(table)]
    lines[300] += " # a comment"
    batches = list(libsvm(tmp_path, "\n".join(lines)))
    np.testing.assert_array_equal(np.concatenate([batch.data[0].asnumpy() for batch in batches]), table)
    np.testing.assert_array_equal(np.concatenate([batch.label[0].asnumpy() for batch in batches]), range(1000))
    with pytest.raises(MXNetError, match="line 1001: only some lines start with label:weight"):
        libsvm(tmp_path, "\n".join([*lines, "0:1 1:1"]))


def test_libsvm_parts_and_labels_from_a_folder(tmp_path):
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/a").write_text("0\n0\n0 1:7\n")
    (tmp_path / "labels/b").write_text("0 0:8\n")
    options = {"label_libsvm": tmp_path / "labels", "label_shape": (2,), "num_parts": 2, "part_index": 1}
    (batch,) = libsvm(tmp_path, "0\n0\n0 0:1\n0 2:1\n", **options)
    assert batch.label[0].stype == "csr" and batch.label[0].asnumpy().tolist() == [[0, 7], [8, 0]]
    assert batch.data[0].indices.asnumpy().tolist() == [0, 2]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 3:1", "counts from 1"),
        ("1 0:1 0:2", "twice"),
        ("1 0:1,5", "index:value"),
        ("0:1 1:1", "label"),
        ("1,2 0:1", "label"),
        ("1 2 0:1:2", "index:value"),
        ("1 0: :2", "index:value"),
        ("1 0.5:1", "index:value"),
        ("1 0:1e", "index:value"),
    ],
)
def test_libsvm_faults_name_their_line(line, cause, tmp_path):
    with pytest.raises(MXNetError, match=f"data.svm, line 2: .*{cause}"):
        libsvm(tmp_path, f"1 0:1\n{line}\n")
