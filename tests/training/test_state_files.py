import argparse
import collections
import dataclasses
import decimal
import enum
import functools
import logging
import math
import os
import pathlib
import pickle
import pickletools
import random
import re

import numpy as np
import pytest

import mxnet as mx
from mxnet import lr_scheduler, nd, optimizer


class Table(lr_scheduler.LRScheduler):
    def __init__(self):
        super().__init__()
        self.rates, self.scale, self.seen = np.arange(6.0).reshape(2, 3).T, np.float32(0.5), {1}

    def __call__(self, num_update):
        return self.rates.flat[num_update] * self.scale


def stepped():
    updater = optimizer.get_updater(optimizer.Adam(lr_scheduler=Table()))
    updater(0, nd.ones(2), nd.ones(2))
    return updater


def load(data):
    updater = optimizer.get_updater(optimizer.SGD())
    updater.set_states(data)
    return updater


@pytest.mark.parametrize("protocol", [0, 2, 3, 4])
def test_every_protocol_that_mxnet_wrote_is_read(protocol):
    original = stepped()
    if protocol < 4:
        del original.optimizer.lr_scheduler.seen
    loaded = load(pickle.dumps((original.states, original.optimizer), protocol))
    weights = nd.ones(2), nd.ones(2)
    for updater, weight in zip((original, loaded), weights):
        updater(0, nd.full(2, -3), weight)
    assert weights[0].asnumpy().tolist() == weights[1].asnumpy().tolist() != [1, 1]


Entry = collections.namedtuple("Entry", "step rate")
Phase = enum.Enum("Phase", "WARM COOL", module=__name__)


@dataclasses.dataclass(frozen=True)
class Limits:
    low: float


class Slotted:
    __slots__ = ("best",)


def halve(rate, times=1):
    return rate / 2**times


@pytest.mark.parametrize(
    "value",
    [
        collections.deque([1, 2], maxlen=3),
        collections.defaultdict(list, a=[1]),
        collections.Counter("aab"),
        collections.OrderedDict(b=1, a=2),
        {((1, 2), 3): frozenset({1j})},
        [Entry(1, 0.5), Limits(0.1), Phase.COOL, range(3), (math.cos, np.float32)],
        argparse.Namespace(folder=pathlib.Path("runs"), rate=decimal.Decimal("0.1")),
        np.dtype("float16"),
        mx.cpu(1),
    ],
    ids=lambda value: type(value).__name__,
)
def test_data_that_a_schedule_gathered_loads_into_a_new_optimizer(value):
    updater = stepped()
    updater.optimizer.lr_scheduler.history = value
    loaded = load(updater.get_states(True)).optimizer.lr_scheduler.history
    assert loaded == value and type(loaded) is type(value)


def test_other_parts_load_where_the_optimizer_in_use_has_such_parts():
    saved, resumed = stepped(), stepped()
    for updater in saved, resumed:
        schedule = updater.optimizer.lr_scheduler
        schedule.noise, schedule.curve, schedule.own = (
            np.random.RandomState(0),
            functools.partial(halve, 8),
            schedule.get_warmup_lr,
        )
        schedule.log, schedule.pattern, schedule.record = logging.getLogger("rates"), re.compile("a+"), Slotted()
    saved.optimizer.lr_scheduler.noise.rand()
    saved.optimizer.lr_scheduler.record.best = 3
    with pytest.raises(mx.MXNetError, match="as they were made for saving"):
        load(saved.get_states(True))
    resumed.set_states(saved.get_states(True))
    schedule = resumed.optimizer.lr_scheduler
    assert schedule.noise.rand() == np.random.RandomState(0).rand(2)[1]
    assert (schedule.curve(2), schedule.record.best, schedule.own.__self__) == (2, 3, schedule)


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    class Creates:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    updater = stepped()
    updater.optimizer.extra = Creates()
    with pytest.raises(mx.MXNetError, match="mkdir"):
        updater.save(tmp_path / "states", dump_optimizer=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("schedule", [os.getcwd, functools.partial(halve, 1), pathlib.Path("a").touch])
def test_a_file_leaves_no_function_of_its_choice_to_be_called_later(schedule):
    with pytest.raises(mx.MXNetError, match="refers to"):
        load(pickle.dumps(({}, optimizer.SGD(lr_scheduler=schedule))))


def test_classes_are_written_under_mxnet_s_paths():
    words = {argument for _, argument, _ in pickletools.genops(stepped().get_states(True)) if isinstance(argument, str)}
    assert {word for word in words if "mxnet" in word} == {"mxnet.optimizer.optimizer", "mxnet.ndarray.ndarray"}


def test_a_file_runs_no_code(tmp_path):
    class Creates:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(mx.MXNetError, match="refers to .*mkdir"):
        load(pickle.dumps({0: Creates()}))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"<html>", "web page"),
        (pickle.dumps([1]), "not of an optimizer's states"),
        (pickle.dumps({0: np.array([None])}), "not numbers"),
        (b"\x80\x04\x8e" + (1 << 50).to_bytes(8, "little"), "truncated"),
        (b"\x80\x02cbuiltins\nbytearray\nJ\xff\xff\xff\x7f\x85R.", "damaged"),
        (b"\x80\x02})" + b"\x85" * 50_000 + b"Ns.", "nested"),
        (b"\x80\x02cmxnet.optimizer.optimizer\nSGD\n}b.", "damaged"),
        (b"\x80\x02}K\x00]q\x00h\x00as.", "nested"),
    ],
    ids=range(9),
)
def test_wrong_files_are_refused_by_name(tmp_path, data, cause):
    (tmp_path / "wrong.states").write_bytes(data)
    with pytest.raises(mx.MXNetError, match=f"wrong.states.*{cause}"):
        stepped().load(tmp_path / "wrong.states")


def test_damaged_files_load_or_are_refused():
    good, chance, refused = stepped().get_states(True), random.Random(0), 0
    for _ in range(500):
        data = bytearray(good)
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] = chance.randrange(256)
        try:
            load(bytes(data))
        except mx.MXNetError:
            refused += 1
    assert refused > 250


def test_a_failed_save_keeps_the_old_file(tmp_path):
    updater, path = stepped(), tmp_path / "a.states"
    updater.save(path)
    before, updater.states[1] = path.read_bytes(), (step for step in ())
    with pytest.raises(TypeError):
        updater.save(path)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]
