"""Names for the types that recur in MXNet's signatures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import DTypeLike

__all__ = ["Attributes", "Axes", "DTypeLike", "Scalar", "Shape", "ShapeLike"]

Scalar = int | float | np.number | np.bool_
Shape = tuple[int, ...]
ShapeLike = int | Sequence[int]
Axes = int | Sequence[int] | None
Attributes = Mapping[str, object]
"""An operator's settings by name, as a caller gave them."""
