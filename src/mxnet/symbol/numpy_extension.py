"""`mx.sym.npx`, which is `F.npx` in a `hybrid_forward`: the functions of `mx.npx`."""

from mxnet.numpy._namespaces import mirror

__getattr__, __dir__ = mirror(__name__, "mxnet.numpy_extension")
