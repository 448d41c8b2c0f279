"""Seeding, and the samplers of `mx.nd.random`."""

from __future__ import annotations

from mxnet._tape.keys import reseed
from mxnet.base import integer_types
from mxnet.context import Context
from mxnet.ndarray.random import *  # noqa: F403


def seed(seed_state: int, ctx: Context | str = "all") -> None:
    """Make random operators repeat their draws, at any thread count. They are not the draws that MXNet made.

    Seeded together, contexts draw different numbers. Seeded alone, any context draws the same ones.
    """
    if not isinstance(seed_state, integer_types):
        raise ValueError(f"a seed must be an integer, not {type(seed_state).__name__}")
    reseed(int(seed_state), None if ctx == "all" else Context(ctx))
