"""Checks of a project's models, native code and requirements."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from mxnet import ndarray, symbol
from mxnet._check.findings import Finding
from mxnet._ops.schema import OPERATORS
from mxnet._support.absent import NO_C_API, why_absent
from mxnet.base import MXNetError

_NATIVE_SUFFIXES = {".c", ".cc", ".cpp", ".cu", ".cuh", ".cxx", ".h", ".hpp"}
_HEADER = r'^[ \t]*#[ \t]*include[ \t]*[<"]((?:[\w./]*/)?(?:mxnet(?:-cpp)?/[\w./-]+|c_predict_api\.h))'
_REQUIREMENT = r"^[ \t]*(mxnet(?:[-_](?:cu|mkl|native)\w*)?)[ \t]*(?:[<>=~!;#]|$)"
_OPERATOR = r'"op"\s*:\s*"([^"]*)"'


def check(path: Path) -> Iterator[Finding]:
    if path.suffix == ".json":
        yield from _graph(path)
    elif path.suffix == ".params":
        yield from _weights(path)
    elif path.suffix in _NATIVE_SUFFIXES:
        for line, header in _matches(_HEADER, path):
            yield Finding(path, line, header, f"{header} cannot be included: {NO_C_API}")
    elif path.suffix == ".txt" and "requirements" in path.name:
        for line, package in _matches(_REQUIREMENT, path):
            yield Finding(path, line, package, f"{package} would overwrite regluon's files: require regluon instead")


def _matches(pattern: str, path: Path) -> Iterator[tuple[int, str]]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            yield from ((number, text) for text in re.findall(pattern, line))


def _graph(path: Path) -> Iterator[Finding]:
    if not path.name.endswith("symbol.json") and not any(_matches('"arg_nodes"', path)):
        return
    first_lines = {name: line for line, name in reversed(list(_matches(_OPERATOR, path)))}
    unknown = first_lines.keys() - OPERATORS.keys() - {"null"}
    for name in unknown:
        reason = why_absent(name) or "write it with mx.operator, or export the model without it"
        yield Finding(path, first_lines[name], name, f"operator {name} is not supported: {reason}")
    try:
        if not unknown and "Custom" not in first_lines:  # Only the program can register its own operators.
            symbol.load(path)
    except MXNetError as error:
        node = re.search(r"node '([^']*)'", str(error))
        places = _matches(rf'"name"\s*:\s*"{re.escape(node[1])}"', path) if node else ()
        yield Finding(path, next(iter(places), (1,))[0], "graph", str(error))


def _weights(path: Path) -> Iterator[Finding]:
    try:
        ndarray.load(str(path))
    except MXNetError as error:
        yield Finding(path, None, "weights", str(error))
