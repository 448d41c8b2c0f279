"""The operators that make use of sparse storage, on symbols."""

from mxnet._sparse import names as _names
from mxnet.symbol.symbol import functions as _functions

__all__ = list(_names.OPERATORS)
__getattr__, __dir__ = _names.finder(_functions, __name__), __all__.copy
