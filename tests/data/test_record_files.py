import gzip
import os
import pickle
import random
import struct
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from mxnet._formats import mnist, tables
from mxnet._formats.recordio import RecordFile

MAGIC = struct.pack("<I", 0xCED7230A)
RECORDS = [b"", b"abcde", MAGIC, b"a" + MAGIC, b"abcd" + MAGIC + MAGIC + b"e"]


def write(records, name="x.rec"):
    with mx.recordio.MXRecordIO(name, "w") as writer:
        for record in records:
            writer.write(record)
    return Path(name).read_bytes()


def read(name="x.rec"):
    return list(iter(mx.recordio.MXRecordIO(name, "r").read, None))


def test_records_are_split_at_the_magic_number():
    first, last = struct.pack("<I", 1 << 29 | 4), struct.pack("<I", 3 << 29 | 1)
    assert write([b"abcd" + MAGIC + b"e"]) == MAGIC + first + b"abcd" + MAGIC + last + b"e\0\0\0"
    write(RECORDS)
    assert read() == RECORDS


def test_indexed_records_survive_pickling():
    writer = mx.recordio.MXIndexedRecordIO(Path("x.idx"), Path("x.rec"), "w", key_type=str)
    for key, record in zip(["a", "b c", "é", "d,e", "f"], RECORDS):
        writer.write_idx(key, record)
    del writer
    reader = pickle.loads(pickle.dumps(mx.recordio.MXIndexedRecordIO("x.idx", "x.rec", "r", key_type=str)))
    assert reader.keys[1:4] == ["b c", "é", "d,e"]
    assert [reader.read_idx(key) for key in reversed(reader.keys)] == RECORDS[::-1]


def test_an_empty_index_is_refused():
    write(RECORDS)
    Path("x.idx").touch()
    with pytest.raises(mx.MXNetError, match=r"x\.idx lists none"):
        mx.recordio.MXIndexedRecordIO("x.idx", "x.rec", "r")


def test_an_interrupted_writer_leaves_the_old_file():
    write([b"old"])
    with pytest.raises(KeyboardInterrupt), mx.recordio.MXRecordIO("x.rec", "w") as writer:
        writer.write(b"new")
        assert read() == [b"old"]
        raise KeyboardInterrupt
    assert read() == [b"old"] and os.listdir() == ["x.rec"]


def test_a_failed_write_leaves_the_old_file():
    resource = pytest.importorskip("resource")
    write([b"old"])
    writer, limits = mx.recordio.MXRecordIO("x.rec", "w"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(mx.MXNetError, match=r"cannot write x\.rec"):
            writer.write(bytes(1000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    writer.close()
    assert read() == [b"old"] and os.listdir() == ["x.rec"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (MAGIC + struct.pack("<I", 2**29 - 1) + b"abc", "claims 536870911 bytes"),
        (MAGIC + struct.pack("<I", 1 << 29), "truncated"),
        (MAGIC + struct.pack("<I", 2 << 29), "corrupt"),
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
        (b"<!DOCTYPE html>", "web page"),
    ],
)
def test_broken_record_files_are_refused_by_name(content, cause):
    Path("x.rec").write_bytes(content)
    with pytest.raises(mx.MXNetError, match=rf"x\.rec.*{cause}"):
        read()


@pytest.mark.parametrize(
    "content",
    [
        b"1.5,2\n-3,4e1",
        b"\xef\xbb\xbf1.5,2\r\n\r\n-3,40\r\n,\r\n",
        "größe,wert\n1.5,2\n-3,40\n".encode("utf-16"),
        b'Sales, 2020\n\nx;y\n"1.5";2;\n-3; 40;\n',
        b"# comment\n1.5\t2\n-3\t40\n",
        b"  1.5   2\n -3    40\n",
    ],
)
def test_csv_as_people_save_it(content):
    Path("x.csv").write_bytes(content)
    assert tables.read_csv("x.csv", 2, np.dtype("float32")).tolist() == [[1.5, 2], [-3, 40]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,5;2,5\n3;4\n", "line 1.*'1,5'.*point"),
        ("1,2\n3\n", "line 2: found 1 values"),
        ("1,2\n,4\n", "line 2.*empty cell"),
        ("NA,NA\n1,2\n", "line 1.*'NA'"),
        ("x,y\nTrue,False\n1,2\n", "line 2.*'True'"),
        ("1,2\n,\n3,4\n", "line 2: every cell is empty"),
        ("1,2\n#DIV/0!,4\n", "line 2.*DIV"),
        ("1,300\n", "line 1.*uint8"),
        ("a,b\n", "no rows"),
    ],
)
def test_doubtful_csv_is_refused_by_line(text, cause):
    Path("x.csv").write_text(text)
    with pytest.raises(mx.MXNetError, match=rf"x\.csv.*{cause}"):
        tables.read_csv("x.csv", 2, np.dtype("uint8"))


def test_image_lists_keep_odd_file_names():
    Path("x.lst").write_text("id\tlabel\tpath\r\n7\t1\t2\tcafé, 1; b.jpg\r\n", encoding="utf-8-sig")
    ((key, (label, name)),) = tables.read_image_list("x.lst").items()
    assert (key, label.tolist(), name) == (7, [1, 2], "café, 1; b.jpg")


def _read_image_records(name):
    file = RecordFile(name)
    return [mx.recordio.unpack(file.read(offset)[0], origin=name) for offset in file.offsets().values()]


def _read_idx(name):
    Path("images").write_bytes(struct.pack(">4I", 0x803, 2, 1, 1) + b"ab")
    return mnist.read_examples("images", name)


LABEL_FILE = struct.pack(">2I", 0x801, 2) + b"ab"
PARSERS = {
    "rec": (_read_image_records, lambda: write([mx.recordio.pack((0, [1, 2], 3, 0), each) for each in RECORDS])),
    "idx": (tables.read_index, lambda: b"0\t0\n1\t40\n2\t96\n"),
    "lst": (tables.read_image_list, lambda: b"0\t1.5\ta.jpg\n1\t2\tb c.jpg\n"),
    "csv": (lambda name: tables.read_csv(name, 2, np.dtype("float16")), lambda: b'a,b\n1,"2"\n3e1,-4.0\n'),
    "integers": (lambda name: tables.read_csv(name, 2, np.dtype("int8")), lambda: b"1;2.0\n30;-4\n"),
    "ubyte": (_read_idx, lambda: LABEL_FILE),
    "gz": (_read_idx, lambda: gzip.compress(LABEL_FILE, mtime=0)),
}


@pytest.mark.parametrize("kind", PARSERS)
def test_mutated_files_load_or_are_refused_by_name(kind):
    parse, make = PARSERS[kind]
    original, rng, refused = make(), random.Random(kind), 0
    for _ in range(int(os.environ.get("REGLUON_FUZZ_CASES", 300))):
        content = bytearray(original)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(content) + 1)
            patch = rng.choice([rng.randbytes(rng.randrange(3)), MAGIC, b"\xff" * 4, b"9" * 25, b'"', b"\n", b"\0"])
            content[at : at + rng.choice([0, len(patch), len(content)])] = patch
        Path("mutant").write_bytes(content)
        try:
            parse("mutant")
        except mx.MXNetError as error:
            assert "mutant" in str(error)
            refused += 1
    assert refused
