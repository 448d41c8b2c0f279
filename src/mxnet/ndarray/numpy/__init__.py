"""`mx.nd.np`, which is `F.np` in a `hybrid_forward`: the functions of `mx.np`."""

from mxnet.numpy._namespaces import mirror

__getattr__, __dir__ = mirror(__name__, "mxnet.numpy")
