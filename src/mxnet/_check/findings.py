"""What a check reports."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple


class Finding(NamedTuple):
    path: Path
    line: int | None
    """None for a binary file."""
    subject: str
    """What it is about, spelled alike wherever it recurs."""
    message: str
    """What regluon lacks or does differently, and what to do."""
    is_certain: bool = True
    """False where the source does not show that the object is MXNet's, or that the program relies on it."""

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}" if self.line else str(self.path)
