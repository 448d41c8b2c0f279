"""Which operators run in which precision. `amp.init` and the converters read these lists, which may be edited."""

from mxnet.contrib.amp.lists import symbol_bf16, symbol_fp16  # noqa: F401

symbol = symbol_fp16
"""Its name before MXNet 1.7."""
