"""Making, converting, writing and saving sparse arrays."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mxnet import nd
from mxnet.base import MXNetError

MATRIX = np.float32([[0, 1, 0], [0, 0, 0], [2, 0, 3], [0, 0, 0]])
each_stype = pytest.mark.parametrize("stype", ["csr", "row_sparse"])


def parts(array):
    return [getattr(array, name).asnumpy().tolist() for name in ("data", "indices", "indptr") if hasattr(array, name)]


def test_only_non_zeros_are_stored():
    assert parts(nd.array(MATRIX).tostype("csr")) == [[1, 2, 3], [1, 0, 2], [0, 1, 1, 3, 3]]
    assert parts(nd.array(MATRIX).tostype("row_sparse")) == [[[0, 1, 0], [2, 0, 3]], [0, 2]]


def test_every_way_of_making_a_matrix_agrees():
    scipy = pytest.importorskip("scipy.sparse")
    sources = [
        MATRIX,
        nd.array(MATRIX),
        scipy.coo_matrix(MATRIX),
        ([1, 2, 3], [1, 0, 2], [0, 1, 1, 3, 3]),
        ([1, 1, 2, 2], ([2, 0, 2, 2], [2, 1, 0, 2])),
    ]
    for source in sources:
        made = nd.sparse.csr_matrix(source, shape=(4, 3))
        assert parts(made) == [[1, 2, 3], [1, 0, 2], [0, 1, 1, 3, 3]]
        assert_array_equal(made.asscipy().toarray(), MATRIX)


def test_indices_out_of_order_compute_rightly_but_fail_the_check():
    rows = nd.sparse.row_sparse_array(([[2, 0, 3], [0, 1, 0]], [2, 0]), shape=(4, 3))
    matrix = nd.sparse.csr_matrix(([1, 3, 2], [1, 2, 0], [0, 1, 1, 3, 3]), shape=(4, 3))
    for array in rows, matrix:
        assert_array_equal((array + array).asnumpy(), 2 * MATRIX)
        array.check_format(full_check=False)
        with pytest.raises(MXNetError, match="ascending"):
            array.check_format()


@pytest.mark.parametrize(
    ("columns", "starts", "cause"),
    [
        ([0, 3], [0, 1, 2], "outside"),
        ([0, -1], [0, 1, 2], "outside"),
        ([0, 1], [0, 3, 2], "rise"),
        ([0, 1], [0, 2], "shape"),
    ],
)
def test_nothing_computes_on_damaged_indices(columns, starts, cause):
    matrix = nd.sparse.csr_matrix(([1, 2], columns, starts), shape=(2, 3))
    for use in matrix.check_format, matrix.asnumpy, lambda: nd.dot(matrix, nd.ones((3, 1))):
        with pytest.raises(MXNetError, match=cause):
            use()


@each_stype
def test_copies_are_independent_and_a_detached_array_is_not(stype):
    array = nd.array(MATRIX).tostype(stype)
    copies, view = [array.copy(), array.astype("float64"), nd.array(array), copy.deepcopy(array)], array.detach()
    array.data[:] = 7
    array *= 2
    array += nd.ones((4, 3))
    assert array.stype == view.stype == stype
    assert_array_equal(view.asnumpy(), 2 * MATRIX + 1)
    for other in copies:
        assert other.stype == stype
        assert_array_equal(other.asnumpy(), MATRIX)


@each_stype
def test_assignment_and_out_keep_the_storage_type(stype):
    array = nd.zeros((4, 3), stype=stype)
    array[:] = MATRIX
    assert parts(array) == parts(nd.array(MATRIX).tostype(stype))
    nd.exp(nd.zeros((4, 3)), out=array)
    assert array.stype == stype and (array.asnumpy() == 1).all()
    array[:] = 0
    assert array.data.size == 0
    with pytest.raises(MXNetError, match="arrays given"):
        nd.exp(nd.zeros((2, 3)), out=array)
    with pytest.raises(ValueError, match="whole"):
        array[1] = 0
    with pytest.raises(MXNetError, match="dense array"):
        array.reshape(12)


def test_rows_of_a_matrix():
    matrix = nd.array(MATRIX).tostype("csr")
    assert_array_equal(matrix[-2].asnumpy(), MATRIX[2:3])
    assert_array_equal(matrix[1:-1].asnumpy(), MATRIX[1:-1])
    assert matrix[3:1].shape == (0, 3)
    with pytest.raises(IndexError):
        matrix[4]


@each_stype
@pytest.mark.parametrize("values", [MATRIX, 0 * MATRIX])
def test_files_and_pickles_keep_the_storage_type(stype, values, tmp_path):
    array = nd.array(values, dtype="float16").tostype(stype)
    nd.save(tmp_path / "a.params", {"a": array})
    for restored in nd.load(tmp_path / "a.params")["a"], pickle.loads(pickle.dumps(array)):
        assert (type(restored), restored.shape, restored.dtype) == (type(array), (4, 3), np.float16)
        assert parts(restored) == parts(array)


def test_arrays_far_larger_than_memory():
    pytest.importorskip("scipy")
    rows = nd.sparse.row_sparse_array(([[1, 2], [3, 4]], [5, 10**14]), shape=(10**15, 2))
    matrix = nd.sparse.csr_matrix(([2, 3], [5, 10**14], [0, 1, 2]), shape=(2, 10**15))
    assert nd.dot(matrix, (rows + rows * rows).abs()).asnumpy().tolist() == [[4, 12], [36, 60]]
    assert nd.dot(matrix, nd.ones((2, 1)), transpose_a=True).indices.asnumpy().tolist() == [5, 10**14]
    assert rows.retain(nd.array([5], dtype="int64")).sum().asscalar() == 3
    with pytest.raises(MXNetError, match="too large to be made dense"):
        rows.exp()
