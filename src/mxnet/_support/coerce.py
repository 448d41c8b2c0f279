"""Arguments that MXNet's API takes in several forms, brought to one."""

from __future__ import annotations

from typing import Any

import numpy as np


def as_list(given: Any) -> list[Any]:
    """Accept nothing, one item, or several."""
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def as_numpy(given: object) -> np.ndarray:
    return given.asnumpy() if hasattr(given, "asnumpy") else np.asarray(given)
