"""What each rank runs for test_distributed.py."""

import sys

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon, nd

OPTIONS = {"learning_rate": 0.1, "momentum": 0.9}


def share(store):
    """This rank's rows of one batch. Each rank draws different first weights."""
    mx.random.seed(store.rank)
    np.random.seed(store.rank)
    rows = np.random.default_rng(0).standard_normal((8, 4))[store.rank :: store.num_workers]
    return nd.array(rows[:, :3]), nd.array(rows[:, 3:])


def with_trainer(store, in_units=3):
    x, y = share(store)
    net = gluon.nn.Dense(1, in_units=in_units)
    net.initialize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", OPTIONS, kvstore=store)
    for _ in range(3):
        with autograd.record():
            loss = (net(x) - y) ** 2
        loss.backward()
        trainer.step(8)
    return np.append(net.weight.data().asnumpy(), net.bias.data().asnumpy())


def with_module(store):
    net = mx.sym.LinearRegressionOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1), name="softmax")
    module, batches = mx.mod.Module(net), mx.io.NDArrayIter(*share(store), batch_size=8 // store.num_workers)
    module.fit(batches, eval_metric="mse", kvstore=store, optimizer_params=OPTIONS, num_epoch=3)
    return np.concatenate([array.asnumpy().ravel() for array in module.get_params()[0].values()])


def with_embedding(store):
    """The ranks touch different rows, and one in common."""
    share(store)
    net = gluon.nn.Embedding(6, 2, sparse_grad=True)
    net.initialize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", OPTIONS, kvstore=store)
    for ids in [0, 1, 2, 2], [4, 3, 4, 0]:
        with autograd.record():
            loss = net(nd.array(ids[store.rank :: store.num_workers])) ** 2
        loss.backward()
        trainer.step(4)
    return net.weight.data().asnumpy()


def sums(store):
    """Arrays of several dtypes, on both sides of a bucket's size."""
    sizes = {"float32": (3, 1 << 19, 200_000, 200_000, 5), "float16": (4,), "int32": (2,)}
    arrays = [nd.full(size, store.rank + 1, dtype=dtype) for dtype, some in sizes.items() for size in some]
    store.pushpull(list(range(len(arrays))), arrays)
    return np.unique(np.concatenate([array.asnumpy() for array in arrays]))


def main(task):
    store = mx.kv.create("dist_sync")
    if task == "raise" and store.rank == 1:
        raise ValueError("a bad batch")
    if task == "exit" and store.rank == 1:
        sys.exit(0)
    store.init(0, nd.ones(2 + store.rank * (task == "differ")))
    horovod = mx.kv.create("horovod")
    results = {"trainer": with_trainer(store), "horovod": with_trainer(horovod), "module": with_module(store)}
    results["deferred"] = with_trainer(store, in_units=0)
    mx.kv.distributed._MESSAGE_BYTES = 1 << 19  # So that the large arrays go in pieces.
    np.savez(f"rank{store.rank}.npz", sums=sums(horovod), embedding=with_embedding(store), **results)


if __name__ == "__main__":
    main(sys.argv[1])
