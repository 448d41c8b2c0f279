"""Another path to `mx.kvstore.kvstore_server`."""

from mxnet.kvstore.kvstore_server import *  # noqa: F403
from mxnet.kvstore.kvstore_server import _init_kvstore_server_module  # noqa: F401
