"""The operators, by what they do under float16."""

from mxnet.contrib.amp import _families

FP16_FUNCS = [*_families.WEIGHTED_LAYERS, "RNN"]
FP16_FP32_FUNCS, WIDEST_TYPE_CASTS, FP32_FUNCS = _families.sort_operators(FP16_FUNCS)
CONDITIONAL_FP32_FUNCS = _families.conditions()
LOSS_OUTPUT_FUNCTIONS = _families.loss_layers()
