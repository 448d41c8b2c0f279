"""Running out of memory outside an operator."""

from __future__ import annotations

from mxnet.base import MXNetError


class OutOfMemoryError(MXNetError, MemoryError):
    """Programs that search for the largest batch catch either base."""


def out_of_memory(activity: str, cause: MemoryError) -> OutOfMemoryError:
    return OutOfMemoryError(f"{activity}: out of memory. {cause}".strip())
