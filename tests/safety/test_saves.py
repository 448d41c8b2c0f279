"""Every kind of save, with a fault at each of its system calls in turn. Run with -s to see how many are injected."""

import errno
import functools
import itertools
import os
import resource
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon, nd, sym
from mxnet._formats import replacement
from mxnet._formats.replacement import BACKUP
from safety.capped import Capped, Fault

FILE_CALLS = {"open", "chmod", "write", "flush", "fsync", "close", "replace", "truncate", "unlink"}


def network(width):
    net = gluon.nn.Dense(width, in_units=2, prefix="fc_")
    net.initialize(mx.init.Constant(width))
    net.hybridize()
    net(nd.ones((1, 2)))
    return net


def layer(width):
    return sym.FullyConnected(sym.var("data"), num_hidden=width, name="fc")


def ready(module, width):
    module.bind([("data", (1, 2))])
    module.init_params(mx.init.Constant(width))
    module.init_optimizer(optimizer_params={"momentum": 0.5})
    module.forward(mx.io.DataBatch([nd.ones((1, 2))], bucket_key=width, provide_data=[("data", (1, 2))]))
    module.backward([nd.ones((1, width))])
    module.update()
    return module


def store(rate):
    values = mx.kv.create()
    values.set_optimizer(mx.optimizer.SGD(learning_rate=rate))
    return values


def export_onnx(width):
    pytest.importorskip("onnx")
    weights = {"fc_weight": nd.ones((width, 2)), "fc_bias": nd.ones(width)}
    return functools.partial(mx.onnx.export_model, layer(width), weights, [(1, 2)], np.float32, "m.onnx")


def buckets(width):
    return mx.mod.BucketingModule(lambda _: (layer(width), ["data"], None), width)


# Each takes a number, which shows in the content, and prepares a save.
SAVES = {
    "arrays": lambda n: functools.partial(nd.save, "m.params", [nd.ones(n)]),
    "npz": lambda n: functools.partial(mx.npx.savez, "m.npz", mx.np.ones(n)),
    "symbol": lambda n: functools.partial(layer(n).save, "m.json"),
    "parameters": lambda n: functools.partial(network(n).save_parameters, "m.params"),
    "parameter_dict": lambda n: functools.partial(network(n).collect_params().save, "m.params"),
    "block": lambda n: functools.partial(network(n).save, "m"),
    "export": lambda n: functools.partial(network(n).export, "m"),
    "trainer": lambda n: functools.partial(
        gluon.Trainer(network(n).collect_params(), "sgd", {"wd": n}).save_states, "m"
    ),
    "kvstore": lambda n: functools.partial(store(n).save_optimizer_states, "m", True),
    "checkpoint": lambda n: functools.partial(mx.model.save_checkpoint, "m", 0, layer(n), {"w": nd.ones(n)}, {}),
    "module": lambda n: functools.partial(
        ready(mx.mod.Module(layer(n), label_names=None), n).save_checkpoint, "m", 0, 1
    ),
    "buckets": lambda n: functools.partial(ready(buckets(n), n).save_checkpoint, "m", 0),
    "onnx": export_onnx,
}


def folder():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def restore(contents):
    for path in Path().iterdir():
        path.unlink()
    for name, content in contents.items():
        Path(name).write_bytes(content)


@pytest.fixture(params=[*SAVES, "arrays in place", "checkpoint in place"])
def case(request, monkeypatch):
    """A save, and the folder before and after it."""
    kind, *in_place = request.param.split()
    if in_place:
        monkeypatch.setattr(replacement, "_has_ties", lambda path, status: True)
    earlier, save = SAVES[kind](2), SAVES[kind](3)
    earlier()
    old = folder()
    save()
    new = folder()
    assert old != new
    return save, old, new


def with_fault(save, fault, moment):
    """Call `fault` before the save's file operation of this number. Returns whether it had that many."""
    calls = itertools.count()

    def watch(frame, event, function):
        if event == "c_call" and function.__name__ in FILE_CALLS and next(calls) == moment:
            fault()

    sys.setprofile(watch)
    try:
        save()
    finally:
        sys.setprofile(None)
    return next(calls) > moment


def test_a_kill_never_leaves_a_torn_file_or_a_mixed_set(case):
    save, old, new = case
    with Capped(functools.partial(with_fault, save, lambda: os.kill(os.getpid(), signal.SIGKILL))) as run:
        for moment in itertools.count():
            restore(old)
            try:
                assert not run(moment)
                break
            except Fault as fault:
                assert str(fault) == f"ended with status {-signal.SIGKILL}"
            left = {name: content for name, content in folder().items() if not name.endswith(".partial")}
            named = {name: content for name, content in left.items() if content and not name.endswith(BACKUP)}
            if named not in (old, new):
                assert named.items() < old.items() or named.items() < new.items()
                assert {name: left.get(name + BACKUP, left.get(name)) for name in old} == old
    assert moment > 4 and folder() == new
    print(f"{moment} kills")


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()], ids=repr)
def test_an_error_at_any_moment_leaves_the_old_files_or_the_new(case, error):
    save, old, new = case

    def fail():
        raise error

    for moment in itertools.count():
        restore(old)
        try:
            if not with_fault(save, fail, moment):
                break
        except type(error):
            pass
        else:
            assert new.items() <= folder().items()
        assert {name: content for name, content in folder().items() if name in old | new} in (old, new)
    assert moment > 4
    print(f"{moment} errors")


def test_a_disk_that_fills_up_leaves_the_old_files_and_nothing_else(case):
    save, old, new = case
    restore(old)
    limits, largest = resource.getrlimit(resource.RLIMIT_FSIZE), max(map(len, new.values()))
    sizes = {*range(0, largest, largest // 16), largest - 1}
    for size in sizes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            with pytest.raises(mx.MXNetError, match="cannot write m"):
                save()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert folder() == old
    print(f"{len(sizes)} full disks")


def test_a_file_that_stepped_aside_is_pointed_to():
    layer(2).save(f"m-symbol.json{BACKUP}")
    with pytest.raises(mx.MXNetError, match=f"m-symbol.json.*cut short.*{BACKUP}"):
        mx.model.load_checkpoint("m", 0)
