"""Automatic mixed precision, which is not supported. Training scripts import it whether or not they use it."""

from mxnet._support.absent import refuse_calls, refuse_names

_NAMES = """
    convert_bucketing_module convert_hybrid_block convert_model convert_symbol init init_trainer scale_loss unscale
"""
_REASON = "regluon has no automatic mixed precision, so run the model in float32"

globals().update(refuse_calls(__name__, _NAMES, _REASON))
__getattr__ = refuse_names(__name__, _REASON)
