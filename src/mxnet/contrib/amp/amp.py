"""Automatic mixed precision, which is not supported. Training scripts import it whether or not they use it."""

from mxnet._support.absent import NO_AMP, refuse_calls

_NAMES = """
    convert_bucketing_module convert_hybrid_block convert_model convert_symbol init init_trainer
    list_conditional_fp32_ops list_fp32_ops list_loss_output_functions list_lp16_fp32_ops list_lp16_ops
    list_lp16_use_fp32_params list_widest_type_cast scale_loss unscale
"""

globals().update(refuse_calls(__name__, _NAMES, NO_AMP))
_amp_initialized = False
"""Libraries read this to choose constants that fit float16."""
