"""Fuzzing targets for the file parsers. A refusal must be an MXNetError that names the file."""

import gzip
import io
import json
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np

import mxnet as mx
from mxnet import nd, sym

NAME = "mutant"
WORDS = [struct.pack("<q", n) for n in (0, 1, -1, 33, 2**31, 2**32, 2**62, -(2**63))]
WORDS += [struct.pack("<I", n) for n in (0, 1, 2, 2**31, 2**32 - 1, 0xF993FAC8, 0xF993FAC9, 0xF993FACA, 0xCED7230A)]
WORDS += [b"9" * 25, b"-1", b"1e999", b"nan", b"\xff\xfe", b"\xef\xbb\xbf", *(bytes([c]) for c in b'\0\t\n\r",;()[]{}')]
JUNK = [None, True, -1, 0, 1, 2, 7, 2**70, 1.5, [], {}, [[]], [0, 0], [[0, 0]], ["int", 1], {"nodes": [], "heads": []}]
JUNK += ["", "0", "-1", "9" * 19, "(0,)", "(-2, 9)", "nan", "None", "{", "\ud800", "null", "Concat", "_foreach", "RNN"]


def mutate_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, source = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        patch = rng.choice([rng.randbytes(1), rng.choice(WORDS), content[source : source + rng.randrange(24)]])
        content[at : at + rng.choices([len(patch), 0, 8, len(content)], [20, 2, 2, 1])[0]] = patch
    return bytes(content)


def mutate_tree(tree, rng):
    """Replace or delete one value, anywhere in a JSON document."""
    places, pending = [], [tree]
    while pending:
        holder = pending.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            if isinstance(holder[key], dict | list):
                pending.append(holder[key])
    (holder, key), (other, other_key) = rng.choices(places, k=2)
    if rng.random() < 0.15:
        del holder[key]
    else:
        holder[key] = json.loads(json.dumps(other[other_key] if rng.random() < 0.3 else rng.choice(JUNK)))


def saved(save, *arguments, **keywords):
    with open("sample", "wb") as file:
        save("sample" if save.__module__.startswith("mxnet") else file, *arguments, **keywords)
    return Path("sample").read_bytes()


class Files:
    """`samples` lists pairs of a file's content and the function that reads it."""

    refusals = (mx.MXNetError,)

    def mutate(self, rng):
        content, read = rng.choice(self.samples)
        return self.damage(content, rng), read

    def damage(self, content, rng):
        return mutate_bytes(content, rng)

    def use(self, mutant):
        content, read = mutant
        Path(NAME).write_bytes(content)
        try:
            read(NAME)
        except mx.MXNetError as error:
            assert NAME in str(error), f"the file is not named in: {error}"
            raise


def read_arrays(name):
    loaded = nd.load(name)
    for array in loaded.values() if isinstance(loaded, dict) else loaded:
        # A sparse array of any size fits in a small file.
        if array is not None and max(array.size, 0, *array.shape) < 1 << 20:
            array.asnumpy()


class Weights(Files):
    def __init__(self):
        eye = np.eye(3, dtype=np.float32)
        with mx.np_shape(True):
            contents = [saved(nd.save, {"scalar": nd.ones(()), "empty": nd.ones((0, 2), dtype="int8")})]
        contents += [
            saved(nd.save, {"arg:w": nd.array(eye), "aux:größe": nd.ones(2, dtype="float16")}),
            saved(nd.save, [nd.array(eye).tostype(stype) for stype in ("csr", "row_sparse")]),
            struct.pack("<3Q2I3i2fQ", 0x112, 0, 1, 1, 2, 2, 0, 0, 1.5, 2.5, 0),  # The oldest layout, from a GPU.
            saved(np.save, eye.T),
            saved(np.savez, w=eye, b=np.arange(2)),
            saved(np.savez_compressed, eye),
            saved(np.savez, **{"m/format": np.bytes_("csr"), "m/shape": [3, 3], "m/data": eye[0]} | self.csr_indices),
        ]
        self.samples = [(content, read_arrays) for content in contents]

    csr_indices = {"m/indices": [0, 1, 2], "m/indptr": [0, 1, 2, 3]}

    def damage(self, content, rng):
        if not content.startswith(b"PK") or rng.random() < 0.4:
            return mutate_bytes(content, rng)
        packed = io.BytesIO()  # A member that is packed again passes its checksum, and so reaches the parser.
        with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(packed, "w") as new:
            chosen = rng.choice(old.namelist())
            for name in old.namelist():
                new.writestr(name, mutate_bytes(old.read(name), rng) if name == chosen else old.read(name))
        return packed.getvalue()


def read_symbol(name):
    graph = sym.load(name)
    return graph.list_arguments(), graph.list_outputs(), graph.attr_dict(), graph.tojson()


class Symbols(Files):
    def __init__(self):
        x = sym.var("x", shape=(2, 2, 4, 4), dtype="float32", lr_mult=2, init=mx.init.One())
        layers = sym.concat(*sym.split(sym.BatchNorm(sym.Convolution(x, kernel=(3, 3), num_filter=2)), 2))
        graphs = [
            sym.SoftmaxOutput(layers.reshape(0, -1) + sym.zeros((0, 8))),
            sym.RNN(x, state_size=2, num_layers=1, mode="lstm", state_outputs=True),
            sym._internal._CachedOp(x, subgraph=sym.relu(sym.var("r")).tojson()),
            sym.contrib.foreach(lambda row, total: (row, total + row), x, x.sum(axis=0))[1],
            sym.contrib.while_loop(lambda y: y.sum() < 9, lambda y: (y, y + 1), x, max_iterations=3)[0],
            sym.contrib.cond(x.sum() > 0, lambda: x + 1, lambda: -x),
        ]
        texts = [graph.tojson() for graph in graphs]
        texts.append(texts[0].replace('"attrs": {"mxnet_version": ["int", 10901]}', '"attrs": {}'))
        self.samples = [(text.encode(), read_symbol) for text in texts]

    def damage(self, content, rng):
        if rng.random() < 0.2:
            return mutate_bytes(content, rng)
        tree = json.loads(content)
        for _ in range(rng.choice([1, 1, 2, 3])):
            mutate_tree(tree, rng)
        return json.dumps(tree).encode()


def read_states(name):
    store = mx.kv.create()
    store.set_optimizer(mx.optimizer.SGD())
    store.load_optimizer_states(name)


class States(Files):
    def __init__(self):
        schedule = mx.lr_scheduler.MultiFactorScheduler(step=[2, 4], factor=np.float32(0.5))
        schedule.table = np.eye(2)
        contents = []
        for optimizer in (mx.optimizer.Adam(0.01, lr_scheduler=schedule), mx.optimizer.SGD(momentum=0.5)):
            updater = mx.optimizer.get_updater(optimizer)
            updater(0, nd.ones(2), nd.ones(2))
            contents += [pickle.dumps((updater.states, optimizer), protocol) for protocol in (0, 2, 4)]
            contents.append(updater.get_states())
        self.samples = [(content, read_states) for content in contents]


def read_records(name):
    for record in iter(mx.recordio.MXRecordIO(name, "r").read, None):
        mx.recordio.unpack(record, origin=name)


def read_index(name):
    reader = mx.recordio.MXIndexedRecordIO(name, f"{name}.rec", "r")
    return [reader.read_idx(key) for key in reader.keys]


class Records(Files):
    def __init__(self):
        with mx.recordio.MXIndexedRecordIO("sample.idx", f"{NAME}.rec", "w") as writer:
            for key, payload in enumerate([b"", b"abcde", b"abcd" + struct.pack("<I", 0xCED7230A) + b"e"]):
                writer.write_idx(key, mx.recordio.pack((0, [1, 2], key, 0), payload))
        labels = struct.pack(">2I", 0x801, 2) + b"ab"
        Path(f"{NAME}.images").write_bytes(struct.pack(">4I", 0x803, 2, 1, 1) + b"ab")

        def csv(dtype):
            return lambda name: list(mx.io.CSVIter(data_csv=name, data_shape=(2,), batch_size=1, dtype=dtype))

        def mnist(name):
            return list(mx.io.MNISTIter(image=f"{name}.images", label=name, batch_size=1, silent=True))

        self.samples = [
            (Path(f"{NAME}.rec").read_bytes(), read_records),
            (Path("sample.idx").read_bytes(), read_index),
            (b"0\t1.5\ta.jpg\n1\t2\tb c.jpg\n", lambda name: mx.image.ImageIter(1, (3, 4, 4), path_imglist=name)),
            (b'a,b\r\n1,"2"\r\n3e1,-4.0\r\n', csv("float32")),
            ("1;2.0\n30;-4\n".encode("utf-16"), csv("int32")),
            (
                b"1 0:0.5 2:1\n0 1:2\n",
                lambda name: list(mx.io.LibSVMIter(data_libsvm=name, data_shape=(3,), batch_size=1)),
            ),
            (labels, mnist),
            (gzip.compress(labels, mtime=0), mnist),
        ]


TARGETS = {"weights": Weights, "symbols": Symbols, "states": States, "records": Records}
