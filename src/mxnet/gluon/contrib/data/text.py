"""The WikiText corpora, as pairs of a run of word numbers and the run one word later."""

from __future__ import annotations

from collections import Counter

import numpy as np

from mxnet import ndarray as nd
from mxnet._formats.files import read_text
from mxnet.contrib.text.vocab import Vocabulary
from mxnet.gluon.data._downloaded import DownloadedDataset

__all__ = ["WikiText2", "WikiText103"]

_FILES = {"train": "wiki.train.tokens", "validation": "wiki.valid.tokens", "test": "wiki.test.tokens"}
_END_OF_LINE = "<eos>"


class WikiText2(DownloadedDataset):
    """Two million words of Wikipedia, in runs of `seq_len`. `segment` is "train", "validation" or "test".

    `vocabulary` is `vocab`, or is built from `frequencies`, the counts of the segment's words.
    """

    _namespace = "wikitext-2"
    _archive = ("wikitext-2-v1.zip", "3c914d17d80b1459be871a5039ac23e752a53cbe")

    def __init__(
        self, root: str | None = None, segment: str = "train", vocab: Vocabulary | None = None, seq_len: int = 35
    ) -> None:
        if segment not in _FILES:
            raise ValueError(f"segment must be one of {', '.join(_FILES)}, not {segment!r}")
        self._segment, self._seq_len, self.vocabulary = segment, seq_len, vocab
        super().__init__(root, None)

    def _get_data(self) -> None:
        (path,) = self._unpack(self._archive, [_FILES[self._segment]])
        lines = [line for line in read_text(path).split("\n") if line.strip()]
        self.frequencies = Counter(word for line in lines for word in line.split())
        if self.vocabulary is None:
            self.vocabulary = Vocabulary(self.frequencies, reserved_tokens=[_END_OF_LINE])
        tokens = [word for line in lines for word in (*line.split(), _END_OF_LINE)]
        words = np.array(self.vocabulary.to_indices(tokens), np.int32)
        usable = (len(words) - 1) // self._seq_len * self._seq_len
        self._data, self._label = (
            nd.array(words[shift : shift + usable].reshape(-1, self._seq_len), dtype=np.int32) for shift in (0, 1)
        )


class WikiText103(WikiText2):
    """As `WikiText2`, with a hundred million words."""

    _namespace = "wikitext-103"
    _archive = ("wikitext-103-v1.zip", "0aec09a7537b58d4bb65362fee27650eeaba625a")
