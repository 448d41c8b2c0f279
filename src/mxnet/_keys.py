"""The stream of random keys that each context's operators draw from."""

from __future__ import annotations

import os

from mxnet.context import Context
from regluon.runtime import KeyStream

_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # Spreads neighbouring device numbers over all 64 bits.
_MASK = (1 << 64) - 1

_seed = int.from_bytes(os.urandom(8), "little")
_streams: dict[tuple[int, int], KeyStream] = {}


def stream(ctx: Context) -> KeyStream:
    """A context's stream. Contexts draw different numbers from one seed."""
    device = ctx.device_typeid, ctx.device_id
    found = _streams.get(device)
    if found is None:
        offset = (device[0] - 1 + (device[1] << 3)) * _GOLDEN_RATIO
        found = _streams.setdefault(device, KeyStream((_seed + offset) & _MASK))
    return found


def reseed(seed: int, ctx: Context | None = None) -> None:
    """Restart every context's stream, or one context's with numbers that do not depend on which it is."""
    global _seed
    if ctx is None:
        _seed = seed
        _streams.clear()
    else:
        _streams[ctx.device_typeid, ctx.device_id] = KeyStream(seed & _MASK)
