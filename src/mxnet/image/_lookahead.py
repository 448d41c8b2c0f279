"""Decoding images before an iterator asks for them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from concurrent.futures import Future

import numpy as np

from mxnet._formats import pictures
from mxnet._support.threads import ThreadPool
from mxnet.base import MXNetError
from regluon.settings import thread_count

_MOST_THREADS = 4


class Lookahead:
    """Results are found by the encoded bytes, so a wrong guess of what comes next costs only time."""

    def __init__(self) -> None:
        self._owner = os.getpid()
        self._threads = ThreadPool(min(thread_count(), _MOST_THREADS), "decode")
        self._expected: dict[tuple[bytes, int], Future[np.ndarray]] = {}

    def __reduce__(self) -> tuple[type[Lookahead], tuple[()]]:
        return Lookahead, ()

    def expect(self, images: Iterable[bytes], channels: int) -> None:
        """Start on these, in place of any that were not asked for. Small ones are quicker without threads."""
        self._expected = {}
        for encoded in images if self._owner == os.getpid() else ():  # A fork leaves the threads behind.
            if len(encoded) < pictures.SMALL_BYTES:
                return
            self._expected[encoded, channels] = self._threads.submit(_decode, encoded, channels, "an image")

    def decode(self, encoded: bytes, channels: int, origin: str) -> np.ndarray:
        """RGB or grey pixels."""
        is_expected = self._expected and self._owner == os.getpid() and isinstance(encoded, bytes)
        if is_expected and (future := self._expected.pop((encoded, channels), None)) and not future.cancel():
            with contextlib.suppress(MXNetError):  # Decoding again gives an error that names the origin.
                return future.result()
        return _decode(encoded, channels, origin)


def _decode(encoded: bytes, channels: int, origin: str) -> np.ndarray:
    return pictures.swap_red_and_blue(pictures.decode_channels(encoded, channels, origin))
