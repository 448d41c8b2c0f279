"""The operators, by what they do under bfloat16. Its eight bits are too few for the state of a fused RNN."""

from mxnet.contrib.amp import _families

BF16_FUNCS = [*_families.WEIGHTED_LAYERS]
BF16_FP32_FUNCS, WIDEST_TYPE_CASTS, FP32_FUNCS = _families.sort_operators(BF16_FUNCS)
BF16_USE_FP32_PARAMS = _families.wide_parameters()
CONDITIONAL_FP32_FUNCS = _families.conditions()
LOSS_OUTPUT_FUNCTIONS = _families.loss_layers()
