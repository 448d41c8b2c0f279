"""Turning sentences into batches of similar length."""

from __future__ import annotations

import bisect
import collections
import itertools
import logging
import random
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from mxnet import ndarray
from mxnet._support.types import DTypeLike
from mxnet.io import DataBatch, DataDesc, DataIter

__all__ = ["BucketSentenceIter", "encode_sentences"]


def encode_sentences(
    sentences: Iterable[Iterable[Hashable]],
    vocab: dict[Hashable, int] | None = None,
    invalid_label: int = -1,
    invalid_key: Hashable = "\n",
    start_label: int = 0,
    unknown_token: Hashable | None = None,
) -> tuple[list[list[int]], dict[Hashable, int]]:
    """Number the words of each sentence, and return the sentences with the vocabulary.

    Without `vocab`, one is built from `start_label` up. With it, a missing word becomes `unknown_token`, or is refused.
    """
    growing = vocab is None
    table = {invalid_key: invalid_label} if vocab is None else vocab
    unused = (label for label in itertools.count(start_label) if label != invalid_label)

    def encode(word: Hashable) -> int:
        if word not in table and not growing:
            if unknown_token is None:
                raise AssertionError(f"{word!r} is not in the vocabulary, and there is no unknown_token")
            word = unknown_token
        if word not in table:
            table[word] = next(unused)
        return table[word]

    return [list(map(encode, sentence)) for sentence in sentences], table


class BucketSentenceIter(DataIter):
    """Shuffled batches for a language model: each label is the next word.

    A sentence is padded with `invalid_label` to the smallest bucket that holds it. By default there is a bucket for
    each length that fills a batch. `layout` is "NT" or "TN".
    """

    def __init__(
        self,
        sentences: Sequence[Sequence[int]],
        batch_size: int,
        buckets: Sequence[int] | None = None,
        invalid_label: int = -1,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: DTypeLike = "float32",
        layout: str = "NT",
    ) -> None:
        super().__init__(batch_size)
        if layout not in ("NT", "TN"):
            raise ValueError(f"layout must be 'NT' or 'TN', got {layout!r}")
        self.data_name, self.label_name, self.invalid_label = data_name, label_name, invalid_label
        self.dtype, self.layout = dtype, layout
        counts = collections.Counter(map(len, sentences))
        lengths = sorted(buckets or (length for length, count in counts.items() if count >= batch_size))

        groups: list[list[Sequence[int]]] = [[] for _ in range(len(lengths) + 1)]
        for sentence in sentences:
            groups[bisect.bisect_left(lengths, len(sentence))].append(sentence)
        if groups[-1]:
            logging.warning("Left out %d sentences that are too long for every bucket", len(groups[-1]))
        self.data = [self._padded(group, length) for group, length in zip(groups, lengths) if group]
        self.buckets = [rows.shape[1] for rows in self.data]
        if not self.buckets:
            raise ValueError(f"no bucket holds a sentence: the buckets are {lengths}")

        self.default_bucket_key = self.buckets[-1]
        self.provide_data, self.provide_label = self._describe(self.default_bucket_key)
        self.idx = [
            (bucket, batch * batch_size)
            for bucket, rows in enumerate(self.data)
            for batch in range(len(rows) // batch_size)
        ]
        self.reset()

    def _padded(self, sentences: Sequence[Sequence[int]], length: int) -> np.ndarray:
        rows = np.full((len(sentences), length), self.invalid_label, self.dtype)
        for row, sentence in zip(rows, sentences):
            row[: len(sentence)] = sentence
        return rows

    def _describe(self, length: int) -> tuple[list[DataDesc], list[DataDesc]]:
        shape = tuple(self.batch_size if axis == "N" else length for axis in self.layout)
        data, label = (DataDesc(name, shape, layout=self.layout) for name in (self.data_name, self.label_name))
        return [data], [label]

    def reset(self) -> None:
        """Start a new epoch, in a new order."""
        self.curr_idx = 0
        random.shuffle(self.idx)
        for rows in self.data:
            np.random.shuffle(rows)

    def next(self) -> DataBatch:
        if self.curr_idx == len(self.idx):
            raise StopIteration
        bucket, start = self.idx[self.curr_idx]
        self.curr_idx += 1
        words = self.data[bucket][start : start + self.batch_size]
        following = np.pad(words[:, 1:], ((0, 0), (0, 1)), constant_values=self.invalid_label)
        data, label = ([ndarray.array(a if self.layout == "NT" else a.T, dtype=self.dtype)] for a in (words, following))
        descriptions = dict(zip(("provide_data", "provide_label"), self._describe(self.buckets[bucket])))
        return DataBatch(data, label, pad=0, bucket_key=self.buckets[bucket], **descriptions)
