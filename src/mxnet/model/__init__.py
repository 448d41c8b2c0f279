"""Checkpoints, and `FeedForward`, the interface that came before `Module`."""

from mxnet._checkpoint import load_checkpoint, load_params, save_checkpoint
from mxnet._support.lazy import names_on_use

__all__ = ["BatchEndParam", "FeedForward", "load_checkpoint", "load_params", "save_checkpoint"]

# A program that only loads a model does not wait for all that training needs.
__getattr__, __dir__ = names_on_use(
    __name__,
    {
        "mxnet.kvstore._helpers": """_create_kvstore _create_sparse_kvstore _initialize_kvstore _update_params
            _update_params_on_kvstore _update_params_on_kvstore_nccl""",
        "mxnet.model._feed_forward": "FeedForward",
        "mxnet.module.base_module": "BatchEndParam _multiple_callbacks",
    },
)
