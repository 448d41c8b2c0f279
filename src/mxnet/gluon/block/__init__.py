"""The base classes of layers and networks."""

from mxnet.gluon.block.arguments import _flatten, _regroup
from mxnet.gluon.block.base import Block
from mxnet.gluon.block.hybrid import HybridBlock
from mxnet.gluon.block.imported import SymbolBlock
from mxnet.gluon.block.naming import _BlockScope

__all__ = ["Block", "HybridBlock", "SymbolBlock", "_BlockScope", "_flatten", "_regroup"]
