"""Parameter servers, which are not supported. Launch scripts import this whatever their role."""

from mxnet._support.absent import refuse_calls
from mxnet.kvstore._launchers import this_launch as _this_launch

globals().update(refuse_calls(__name__, "KVStoreServer", "there are no parameter servers; use 'dist_sync' on MPI"))


def _init_kvstore_server_module() -> None:
    """MXNet's servers served from here, and its workers returned at once. So this raises in all but a worker."""
    _this_launch()
