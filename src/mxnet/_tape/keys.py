"""The stream of random keys that each context's operators draw from."""

from __future__ import annotations

import os

from mxnet.context import Context
from regluon.runtime import KeyStream

_seed = int.from_bytes(os.urandom(8), "little")
_streams: dict[int, KeyStream] = {}


def stream(ctx: Context) -> KeyStream:
    """A context's stream. Contexts draw different numbers from one seed."""
    device = ctx.device_typeid + 8 * ctx.device_id
    found = _streams.get(device)
    if found is None:
        # The device goes above a seed's 64 bits, and adds nothing for cpu(0).
        found = _streams.setdefault(device, KeyStream(_seed + ((device - 1) << 64)))
    return found


def reseed(seed: int, ctx: Context | None = None) -> None:
    """Restart every context's stream, or one context's with numbers that do not depend on which it is."""
    global _seed
    if ctx is None:
        _seed = seed
        _streams.clear()
    else:
        _streams[ctx.device_typeid + 8 * ctx.device_id] = KeyStream(seed)
