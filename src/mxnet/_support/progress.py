"""One line on a terminal that shows how far long work has come. Logs and pipes get nothing."""

from __future__ import annotations

import contextlib
import shutil
import sys
import time
from collections.abc import Callable, Iterator

_SECONDS_BETWEEN_UPDATES = 0.2


@contextlib.contextmanager
def meter(activity: str, total: float | None, unit: str) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the amount done so far. The line is erased at the end."""
    terminal = sys.stderr
    if terminal is None or not terminal.isatty():
        yield lambda done: None
        return
    width, due = shutil.get_terminal_size().columns - 1, 0.0

    def write(text: str) -> None:
        print(f"\r{text[-width:]:<{width}}\r", end="", file=terminal, flush=True)

    def show(done: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_UPDATES
            amount = f"{done / total:.0%} of {total:,.1f}" if total else f"{done:,.1f}"
            write(f"{activity}: {amount} {unit}")

    write(activity)
    try:
        yield show
    finally:
        write("")
