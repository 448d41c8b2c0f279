"""A record file in which no record is out of reach."""

from __future__ import annotations

from mxnet._formats.files import PathLike
from mxnet.recordio import MXIndexedRecordIO


class NumberedRecords(MXIndexedRecordIO):
    """A reader whose keys are those of the index or, if there is none or its keys repeat, the records' numbers."""

    def __init__(self, index: PathLike | None, records: PathLike) -> None:
        super().__init__(index or "", records, "r")

    def open(self) -> None:
        super().open()
        repeats = len(self.idx) < len(self.keys)
        self.has_stored_keys = bool(self.idx_path) and not repeats
        if repeats:
            self.idx = dict(enumerate(offset for _, offset in self._source.index(self.idx_path)))
            self.keys = list(self.idx)
