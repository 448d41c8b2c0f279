"""Arrays that store only their non-zeros, and the operators that make use of that."""

from mxnet._sparse import names as _names
from mxnet.context import Context  # noqa: F401
from mxnet.ndarray.dispatch import functions as _functions
from mxnet.ndarray.ndarray import NDArray  # noqa: F401
from mxnet.ndarray.sparse._arithmetic import add, divide, multiply, subtract
from mxnet.ndarray.sparse._arrays import BaseSparseNDArray, CSRNDArray, RowSparseNDArray
from mxnet.ndarray.sparse._creation import array, csr_matrix, empty, row_sparse_array, zeros

__all__ = ["BaseSparseNDArray", "CSRNDArray", "RowSparseNDArray", "array", "csr_matrix", "empty", "row_sparse_array"]
__all__ += ["add", "divide", "multiply", "subtract", "zeros"]
__all__ += _names.OPERATORS
__getattr__, __dir__ = _names.finder(_functions, __name__), __all__.copy
