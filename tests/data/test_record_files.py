import gzip
import os
import pickle
import random
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from mxnet._formats import lists, mnist, tables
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


def test_an_exception_in_a_with_block_puts_the_old_file_back_and_keeps_the_new():
    write([b"old"])
    with pytest.warns(match="unfinished"), pytest.raises(KeyError), mx.recordio.MXRecordIO("x.rec", "w") as writer:
        writer.write(b"new")
        raise KeyError
    assert (read(), read("x.rec.unfinished"), len(os.listdir())) == ([b"old"], [b"new"], 2)


def test_records_can_be_read_as_they_are_written():
    write([b"old"])
    writer, reader = mx.recordio.MXRecordIO("x.rec", "w"), mx.recordio.MXRecordIO("x.rec", "r")
    for record in RECORDS:
        writer.write(record)
        assert (reader.read(), reader.read()) == (record, None)
    assert read("x.rec.before-save") == [b"old"]
    writer.close()
    assert os.listdir() == ["x.rec"]


@pytest.mark.parametrize("ending", ["1 / 0", "exit(1)", "os._exit(0)"])
def test_a_script_that_ends_with_a_writer_open_loses_no_records(ending):
    write([b"the old and longer record"])
    script = "import os, mxnet as mx; w = mx.recordio.MXIndexedRecordIO('x.idx', 'x.rec', 'w'); w.write_idx(7, b'new')"
    subprocess.run([sys.executable, "-c", f"{script}; {ending}"], capture_output=True)
    assert mx.recordio.MXIndexedRecordIO("x.idx", "x.rec", "r").read_idx(7) == b"new"
    write([b"a second run"])
    assert read("x.rec.before-save") == [b"the old and longer record"]


def test_a_record_file_can_be_rewritten_from_itself():
    write(RECORDS)
    write(record[::-1] for record in iter(mx.recordio.MXRecordIO("x.rec", "r").read, None))
    assert read() == [record[::-1] for record in RECORDS]


@pytest.mark.parametrize("path", ["parts", "parts/0.rec;parts/1.rec;parts/2.rec", r"parts/\d\.rec", "parts#cache"])
def test_shards_are_read_end_to_end(path):
    os.mkdir("parts")
    for number, records in enumerate([RECORDS[:2], [], RECORDS[2:]]):
        write(records, f"parts/{number}.rec")
    file = RecordFile(path)
    assert [file.read(offset)[0] for _, offset in file.index()] == RECORDS


def pipe_of(content):
    source, sink = os.pipe()
    os.write(sink, content)
    return f"/dev/fd/{source}", sink


def test_a_pipe_is_read_as_its_records_come_or_else_spooled():
    name, sink = pipe_of(write(RECORDS))
    reader = mx.recordio.MXRecordIO(name, "r")
    assert [reader.read() for _ in RECORDS] == RECORDS
    os.close(sink)
    assert reader.read() is None

    name, sink = pipe_of(write(RECORDS))
    os.close(sink)
    file = RecordFile(name)
    assert [file.read(offset)[0] for _, offset in file.index()[::-1]] == RECORDS[::-1]


def test_any_text_is_a_key_and_may_be_repeated():
    keys = ["# one", "NA", "a\tb; c", '"q', " 007", "", "NA"]
    with mx.recordio.MXIndexedRecordIO("x.idx", "x.rec", "w", key_type=str) as writer:
        for key in keys:
            writer.write_idx(key, key.encode())
        with pytest.raises(mx.MXNetError, match="line break"):
            writer.write_idx("a\nb", b"")
    reader = mx.recordio.MXIndexedRecordIO("x.idx", "x.rec", "r", key_type=str)
    assert reader.keys == keys == [reader.read_idx(key).decode() for key in keys]


def test_keyed_access_goes_through_a_subclasss_read_and_write():
    class Reversing(mx.recordio.MXIndexedRecordIO):
        def write(self, buf):
            super().write(buf[::-1])

        def read(self):
            return super().read()[::-1]

    with Reversing("x.idx", "x.rec", "w") as writer:
        writer.write_idx(0, b"abc")
    assert (read(), Reversing("x.idx", "x.rec", "r").read_idx(0)) == ([b"cba"], b"abc")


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
        b"A title,\n,\n1.5,2\n-3,40\n",
        "größe,wert\n1.5,2\n-3,40\n".encode("latin-1"),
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
    ((key, label, name),) = lists.read_images("x.lst")
    assert (key, label.tolist(), name) == (7, [1, 2], "café, 1; b.jpg")


@pytest.mark.parametrize("line", ["7\t1 2\ta.jpg", "7\t1\t2", "7 1 2 3 my photo.jpg", "7,1,2,a.jpg"])
def test_a_list_gives_as_many_labels_as_are_asked_for(line):
    Path("x.lst").write_text(f"{line}\n{line}\n")
    assert [(key, labels.tolist()) for key, labels, _ in lists.read_images("x.lst", 2)] == [(7, [1, 2])] * 2


def test_an_id_cannot_stand_for_two_images():
    Path("x.lst").write_text("0\t1\ta.jpg\n0\t1\tb.jpg\n")
    with pytest.raises(mx.MXNetError, match="line 2: id 0 is used twice"):
        lists.read_images("x.lst")


def test_csv_in_shards_with_options():
    os.mkdir("parts")
    for name, text in {"a": "y:p:q\n9:1:2\n", "b": "y:p:q\n", "c": "9:3:4", "_SUCCESS": "", ".a.crc": "?"}.items():
        Path("parts", name).write_text(text)
    assert tables.read_csv("parts?delimiter=:&label_column=0", 2, np.dtype("float32")).tolist() == [[1, 2], [3, 4]]
    with pytest.raises(mx.MXNetError, match="'delimitr' is not one of"):
        tables.read_csv("parts?delimitr=:", 2, np.dtype("float32"))


def test_csv_integers_are_exact_and_fractions_are_cut():
    Path("x.csv").write_text(f"{2**63 - 1},-3.9\n")
    assert tables.read_csv("x.csv", 2, np.dtype("int64")).tolist() == [[2**63 - 1, -3]]


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("1:0.5 0:2\n-1:2 qid:4 1:3\n", ""),
        ("1,0:2,\n-1;1:3 # a remark\n", ""),
        ("1 1:2\n-1 2:3\n", "?indexing_mode=1"),
        ("1 1:2\n-1 2:3\n", "?indexing_mode=-1"),
        ("1 0:2\n-1 1:3\n", "?indexing_mode=-1"),
    ],
)
def test_libsvm_dialects(text, option):
    Path("x.svm").write_text(text)
    (batch,) = mx.io.LibSVMIter(data_libsvm="x.svm" + option, data_shape=(2,), batch_size=2)
    assert (batch.data[0].asnumpy().tolist(), batch.label[0].asnumpy().tolist()) == ([[2, 0], [0, 3]], [1, -1])


@pytest.mark.parametrize("text", ["a 1\rb 2\r", "2 1\r\na 1\r\nb 2\r\n"])
def test_word_vectors_with_any_line_end_and_of_one_number(text):
    Path("vectors").write_bytes(text.encode())
    assert mx.contrib.text.embedding.CustomEmbedding("vectors").idx_to_vec.asnumpy().tolist() == [[0], [1], [2]]


def _read_image_records(name):
    file = RecordFile(name)
    return [mx.recordio.unpack(file.read(offset)[0], origin=name) for _, offset in file.index()]


def _read_idx(name):
    Path("images").write_bytes(struct.pack(">4I", 0x803, 2, 1, 1) + b"ab")
    return mnist.read_examples("images", name)


LABEL_FILE = struct.pack(">2I", 0x801, 2) + b"ab"
PARSERS = {
    "rec": (_read_image_records, lambda: write([mx.recordio.pack((0, [1, 2], 3, 0), each) for each in RECORDS])),
    "idx": (lambda name: lists.read_index(name, int), lambda: b"0\t0\n1\t40\n2\t96\n"),
    "lst": (lists.read_images, lambda: b"0\t1.5\ta.jpg\n1\t2\tb c.jpg\n"),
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
