import io
import os
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mxnet as mx
from mxnet import nd
from mxnet._formats import npz, params
from mxnet._formats.stored_arrays import Sparse

V1, V2, V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
VALUES = struct.pack("<2f", 1, -2)
CSR = Sparse("csr", (2, 3), np.float32([5, 6]), (np.int64([0, 1, 2]), np.int64([2, 0])))
ROWS = Sparse("row_sparse", (4, 2), np.float32([[5, 6]]), (np.int64([3]),))


def one_array(record):
    return struct.pack("<3Q", 0x112, 0, 1) + record + struct.pack("<2Q", 1, 1) + b"w"


def written(write, *args, **kwargs):
    file = io.BytesIO()
    write(file, *args, **kwargs)
    return file.getvalue()


LAYOUTS = {
    "v0": one_array(struct.pack("<IIiii", 1, 2, 1, 0, 0) + VALUES),
    "v1": one_array(struct.pack("<Iiqiii", V1, 1, 2, 1, 0, 0) + VALUES),
    "v2": one_array(struct.pack("<Iiiqiii", V2, 0, 1, 2, 1, 0, 0) + VALUES),
    "v3": one_array(struct.pack("<Iiiqiii", V3, 0, 1, 2, 1, 0, 0) + VALUES),
    "gpu": one_array(struct.pack("<Iiiqiii", V2, 0, 1, 2, 2, 3, 0) + VALUES),
    "npz": written(np.savez, w=np.float32([1, -2])),
    "compressed_big_endian_npz": written(np.savez_compressed, w=np.array([1, -2], ">f4")),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("np_shape", [False, True])
def test_every_layout_loads(layout, np_shape):
    with mx.np_shape(np_shape):
        loaded = nd.load_frombuffer(LAYOUTS[layout])["w"]
    assert loaded.asnumpy().tolist() == [1, -2] and loaded.dtype is np.float32 and loaded.context == mx.cpu()


def test_bfloat16_is_read_and_written_as_it_is(tmp_path):
    content = one_array(struct.pack("<Iiiqiii2H", V2, 0, 1, 2, 1, 0, 12, 0x3F80, 0xC000))
    loaded = nd.load_frombuffer(content)
    assert loaded["w"].asnumpy().tolist() == [1, -2] and loaded["w"].dtype.__name__ == "bfloat16"
    nd.save(tmp_path / "w", loaded)
    assert (tmp_path / "w").read_bytes() == content


def test_save_writes_the_v2_layout(tmp_path):
    nd.save(tmp_path / "w", {"w": nd.array([1, -2])})
    assert (tmp_path / "w").read_bytes() == LAYOUTS["v2"]


def test_a_list_of_every_dtype_survives(tmp_path):
    arrays = [nd.array([[0, 1]], dtype=dtype) for dtype in mx.base.FLAG_OF_DTYPE]
    nd.save(tmp_path / "größe", arrays)
    for saved, loaded in zip(arrays, nd.load(tmp_path / "größe"), strict=True):
        assert loaded.dtype is saved.dtype and loaded.asnumpy().tolist() == [[0, 1]]


def test_a_scalar_loads_only_under_its_own_convention(tmp_path):
    with mx.np_shape():
        nd.save(tmp_path / "s", nd.ones(()))
        assert nd.load(tmp_path / "s")[0].shape == ()
    with pytest.raises(mx.MXNetError, match="np_shape on"):
        nd.load(tmp_path / "s")


def test_unnamed_numpy_files_load_as_lists():
    matrix = np.arange(6).reshape(2, 3).T
    assert_array_equal(nd.load_frombuffer(written(np.save, matrix))[0].asnumpy(), matrix)
    assert [x.size for x in nd.load_frombuffer(written(np.savez, matrix, matrix[0]))] == [6, 2]


def sparse_npz(file):
    with zipfile.ZipFile(file, "w") as archive:
        parts = {"data": CSR.values, "indptr": CSR.indices[0], "indices": CSR.indices[1], "shape": np.int64(CSR.shape)}
        for name, part in parts.items():
            archive.writestr(f"w/{name}.npy", written(np.save, part))
        archive.writestr("w/format.npy", b"\x93NUMPY not a header\ncsr")


@pytest.mark.parametrize(
    ("content", "saved"),
    [(written(params.write, {"w": CSR}), CSR), (written(params.write, {"w": ROWS}), ROWS), (written(sparse_npz), CSR)],
    ids=["csr", "row_sparse", "npz"],
)
def test_sparse_records_are_parsed(content, saved):
    loaded = params.read(io.BytesIO(content), "file")["w"]
    assert (loaded.stype, loaded.shape) == (saved.stype, saved.shape)
    for got, expected in zip((loaded.values, *loaded.indices), (saved.values, *saved.indices), strict=True):
        assert_array_equal(got, expected)


def test_a_sparse_record_whose_values_were_counted_too_early_loads():
    content = written(params.write, [CSR]).replace(struct.pack("<iiq", 2, 1, 2), struct.pack("<iiq", 2, 1, 0), 1)
    assert params.read(io.BytesIO(content), "file")[0].values.tolist() == [5, 6]


BROKEN = {
    "empty": b"",
    "LFS": b"version https://git-lfs.github.com/spec/v1\n",
    "HTML": b"\n<html><body>404</body></html>",
    "JSON": '{"nodes": []}'.encode("utf-16"),
    "gzip": b"\x1f\x8b\x08\x00",
    "truncated: an array": one_array(struct.pack("<Iii2qiii", V2, 0, 2, 2**40, 2**40, 1, 0, 0)),
    "truncated: an array of shape .268435456": one_array(struct.pack("<Iiiqiii", V2, 0, 1, 2**28, 1, 0, 0)),
    "truncated: it claims": struct.pack("<3Q", 0x112, 0, 2**60),
    "the limit is 32": one_array(struct.pack("<Iii", V2, 0, 2**30)),
    "dtype flag 99": one_array(struct.pack("<Iiiqiii", V2, 0, 1, 2, 1, 0, 99)),
    "do not fit": written(params.write, [ROWS]).replace(struct.pack("<q", 3), struct.pack("<q", 4)),
    "no array of numbers": written(np.save, np.array([print], object)),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_file_is_refused_with_its_name_and_the_cause(tmp_path, cause):
    path = tmp_path / "model.params"
    path.write_bytes(BROKEN[cause])
    tracemalloc.start()
    try:
        with pytest.raises(mx.MXNetError, match=f"model.params: .*{cause}"):
            nd.load(path)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_an_archive_that_unpacks_to_too_much_is_refused(monkeypatch):
    monkeypatch.setattr(npz, "ALWAYS_UNPACKED", 1000)
    with pytest.raises(mx.MXNetError, match="limit"):
        nd.load_frombuffer(written(np.savez_compressed, w=np.zeros(1 << 18)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_cut_at_any_byte_is_refused(layout):
    for length in range(len(LAYOUTS[layout])):
        with pytest.raises(mx.MXNetError):
            nd.load_frombuffer(LAYOUTS[layout][:length])


def test_mutated_files_load_or_are_refused():
    """REGLUON_FUZZ_PARAMS sets the number of files, for a longer run."""
    random = np.random.default_rng(0)
    samples = [*LAYOUTS.values(), written(params.write, [CSR, ROWS]), written(sparse_npz), written(np.save, np.eye(2))]
    count, refused = int(os.environ.get("REGLUON_FUZZ_PARAMS", 3000)), 0
    for trial in range(count):
        content = bytearray(samples[trial % len(samples)])
        for position in random.integers(len(content), size=random.integers(1, 4)):
            content[position] = random.choice([0, 1, 0x7F, 0xFF, random.integers(256)])
        try:
            params.read(io.BytesIO(content), "file")
        except mx.MXNetError:
            refused += 1
    assert count / 4 < refused < count
