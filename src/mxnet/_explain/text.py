"""Figures and names as people read them."""

from __future__ import annotations

from collections.abc import Sequence


def scaled(number: float, unit: str = "") -> str:
    """Three digits and a decimal prefix, as in 11.7 MB."""
    for prefix in ("", "k", "M", "G", "T"):
        if number < 999.5 or prefix == "T":
            break
        number /= 1000
    return f"{number:.3g} {prefix}{unit}".rstrip()


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} us"


def shape_text(shape: Sequence[object]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def printable(text: str) -> str:
    """Names come from files, so control characters in them are spelled out."""
    return text if text.isprintable() else "".join(x if x.isprintable() else ascii(x)[1:-1] for x in text)
