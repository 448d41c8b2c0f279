"""Broken files are refused by name and cause, within 256 MiB and five seconds of processor time."""

import gzip
import io
import json
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon, nd, sym
from safety.capped import Capped
from safety.mutated_files import read_records, read_states

READERS = {
    "weights": nd.load,
    "parameters": lambda name: gluon.nn.Dense(1).load_parameters(name),
    "symbol": sym.load,
    "imports": lambda name: gluon.SymbolBlock.imports(name, "data"),
    "states": read_states,
    "records": read_records,
    "csv": lambda name: mx.io.CSVIter(data_csv=name, data_shape=(2,), batch_size=1),
    "list": lambda name: mx.image.ImageIter(1, (3, 4, 4), path_imglist=name),
    "mnist": lambda name: mx.io.MNISTIter(image=name, label=name, batch_size=1),
}


def params(*arrays, count=1):
    return struct.pack("<3Q", 0x112, 0, count) + b"".join(arrays)


def dense(*shape):
    return struct.pack(f"<Iii{len(shape)}q3i", 0xF993FAC9, 0, len(shape), *shape, 1, 0, 0)


def npy(shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return header.getvalue()


def bomb(field):
    """A small archive whose directory gives this size of a member as 3 GiB."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("w.npy", npy((3 << 28,)))
        setattr(archive.infolist()[0], field, (3 << 30) + 128)
    return packed.getvalue()


def graph(*ops, source=0, **fields):
    nodes = [{"op": op, "name": op, "inputs": [[source, 0]], **fields} for op in ops]
    return {"nodes": [{"op": "null", "name": "data", "inputs": []}, *nodes], "heads": [[1, 0]]}


def nested(depth):
    return graph("_CachedOp", subgraphs=[nested(depth - 1)]) if depth else graph("relu")


BROKEN = {
    "truncated weights": ("weights", params(dense(9), bytes(8)), "truncated"),
    "absurd size": ("weights", params(dense(2**31, 2**31)), "truncated"),
    "absurd count": ("weights", params(count=2**60), "truncated"),
    "absurd rank": ("weights", params(dense(*[1] * 99), bytes(12)), "99"),
    "absurd npy": ("weights", npy((2**40,)), "truncated"),
    "zip bomb": ("weights", bomb("file_size"), "limit"),
    "absurd member": ("weights", bomb("compress_size"), "claims"),
    "graph as weights": ("parameters", graph("relu"), "symbol file"),
    "weights as graph": ("imports", params(count=0), "weights"),
    "truncated graph": ("symbol", json.dumps(graph("relu")).encode()[:-9], "truncated"),
    "cycle": ("symbol", graph("relu", source=1), "cycle"),
    "unknown operators": ("symbol", graph("Convolutoin", "rellu"), "nearest: Convolution.*nearest: relu"),
    "many unknown operators": ("symbol", graph(*(f"Layer{n}" for n in range(20_000))), "Layer19999"),
    "deep JSON": ("symbol", b"[" * 10**6, "nested"),
    "deep subgraphs": ("symbol", nested(40), "nested"),
    "absurd outputs": ("symbol", graph("split", attrs={"num_outputs": "9" * 15}), "limit"),
    "absurd pickle": ("states", b"\x80\x04\x8e" + struct.pack("<Q", 2**40), "truncated"),
    "absurd record": ("records", struct.pack("<2I", 0xCED7230A, 2**29 - 1), "claims"),
    "absurd images": ("mnist", gzip.compress(struct.pack(">4I", 0x803, 2**20, 64, 64)), "truncated"),
}
for reader in READERS:
    BROKEN[f"LFS pointer as {reader}"] = reader, b"version https://git-lfs.github.com/spec/v1\noid sha256:0", "LFS"
    BROKEN[f"web page as {reader}"] = reader, b"\n<!DOCTYPE html><title>404</title>", "web page"


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_file_is_refused_under_caps(fault):
    reader, content, cause = BROKEN[fault]
    Path("broken").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())

    def refuse(name):
        with pytest.raises(mx.MXNetError, match=f"{name}.*{cause}"):
            READERS[reader](name)

    with Capped(refuse, memory=256 << 20, seconds=5) as run:
        run("broken")


@pytest.mark.parametrize(
    ("text", "is_heading"),
    [
        ("0,1,2\n0.5,1.25,7\n3,4,5.5\n", True),
        ("0\n1.0\n0.0\n", True),
        ("0,1,2\n3,4,5\n", False),
        ("0.0,1.0,2.0\n3.5,4.0,5.0\n", False),
        ("0\n0.25\n0.5\n", False),
        ("0,1,2\n", False),
    ],
)
def test_a_heading_of_column_numbers_is_told_from_data(text, is_heading):
    Path("x.csv").write_text(text)
    options = {"data_csv": "x.csv", "data_shape": (text.split()[0].count(",") + 1,), "batch_size": 1}
    if is_heading:
        with pytest.raises(mx.MXNetError, match="x.csv, line 1.*heading"):
            mx.io.CSVIter(**options)
    else:
        assert len(list(mx.io.CSVIter(**options))) == text.count("\n")
