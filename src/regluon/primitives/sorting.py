"""Stable sorting on NumPy. Its vectorised sort is several times faster than its stable one, given keys with no ties."""

from __future__ import annotations

import numpy as np

from regluon.primitives.constants import INDEX

FEWEST_PACKED, SHORTEST_PACKED = 512, 8
"""In all, and in a line. Packing does not pay for less."""
BLOCK = 1 << 15
"""Elements sorted at once. Larger temporaries leave the cache, and the allocator returns them to the system."""


def stable_order(lines: np.ndarray) -> np.ndarray:
    """The positions that sort the last axis, with NaN last. Each key is an element's rank, above its position."""
    length = lines.shape[-1]
    if lines.size > max(length, BLOCK):
        rows, order, step = lines.reshape(-1, length), np.empty(lines.shape, INDEX), max(1, BLOCK // length)
        for start in range(0, len(rows), step):
            order.reshape(rows.shape)[start : start + step] = stable_order(rows[start : start + step])
        return order
    if lines.size >= FEWEST_PACKED and length >= SHORTEST_PACKED and lines.itemsize >= 4:
        ranks, bits = _ranks(lines), (length - 1).bit_length()
        largest = 1 << 31 if ranks.itemsize == 4 else max(-int(ranks.min()), int(ranks.max()))
        dropped = max(0, largest.bit_length() + bits - 63)
        keys = np.left_shift(ranks >> dropped if dropped else ranks, bits, dtype=INDEX, order="C")
        keys |= np.arange(length)
        keys.sort()
        # Where ranks lost their low bits, the order holds if what is left of them differs.
        if not dropped or ((keys[..., 1:] ^ keys[..., :-1]) >> bits).all():
            keys &= (1 << bits) - 1
            return keys
    return np.argsort(lines, kind="stable").astype(INDEX, copy=False)


def _ranks(x: np.ndarray) -> np.ndarray:
    """Signed integers that are in the same order."""
    ranks = x.view(f"i{x.itemsize}")
    limits = np.iinfo(ranks.dtype)
    if x.dtype.kind != "f":
        return ranks if x.dtype.kind == "i" else ranks ^ limits.min
    signs = ranks >> (limits.bits - 1)
    ranks = ranks & limits.max
    ranks ^= signs
    ranks -= signs  # From sign and magnitude to two's complement, in which the two zeros are one.
    ranks[np.isnan(x)] = limits.max
    return ranks
