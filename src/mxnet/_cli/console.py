"""What the subcommands share: reports, progress, and the options that give shapes."""

from __future__ import annotations

import argparse
import contextlib
import math
import re
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mxnet._explain.text import printable
from mxnet.context import Context, cpu

_PATIENCE = 1.0
"""Work that takes fewer seconds than this is not announced."""


class Report(NamedTuple):
    facts: Mapping[str, object]
    """For --json."""
    lines: list[str]
    fault: str = ""
    """If given, the command fails after it has reported."""


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress(activity: str) -> Iterator[None]:
    timer = threading.Timer(_PATIENCE, note, [f"{activity} ..."])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def table(rows: Sequence[Sequence[str]], texts: int) -> list[str]:
    """Aligned lines. The first `texts` columns hold text, and the others figures."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    aligners = [str.ljust] * texts + [str.rjust] * (len(widths) - texts)
    return ["  ".join(align(cell, width) for align, cell, width in zip(aligners, row, widths)).rstrip() for row in rows]


def sizes(text: str) -> tuple[int, ...]:
    """An argument such as 1,3,224,224 or 480x640."""
    if not re.fullmatch(r"[1-9]\d{0,8}([,x][1-9]\d{0,8})*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of positive sizes, such as 3,224,224")
    shape = tuple(map(int, re.split("[,x]", text)))
    if math.prod(shape) >= 1 << 48:
        raise argparse.ArgumentTypeError(f"an array of shape {text} is too large")
    return shape


def positive(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,8}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, shape = text.rpartition("=")
    return name, sizes(shape)


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", type=_device, default=cpu(), help="cpu (the default), gpu, or a GPU such as gpu:1")


def _device(text: str) -> Context:
    if not (match := re.fullmatch(r"(cpu|gpu)(?::(\d{1,4}))?", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not cpu, gpu, or a GPU such as gpu:1")
    return Context(match[1], int(match[2] or 0))


def add_shape_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shape",
        type=_named_shape,
        action="append",
        default=[],
        metavar="[NAME=]SIZES",
        help="an input's shape, such as data=1,3,224,224; repeat it for several (default: one that fits the weights)",
    )
    parser.add_argument("--batch", type=positive, default=1, help="the batch size of a shape that is not given")
