"""Calls whose arguments regluon refuses, or treats otherwise than MXNet did."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable, Iterator

from mxnet._check import catalogue
from mxnet._check.findings import Finding
from mxnet._check.references import Reference
from mxnet._graph.node import HINTS
from mxnet._ops.schema import Operator
from mxnet._support.absent import NO_C_API

_LIBRARY_LOADERS = {"CDLL", "LoadLibrary", "load_library", "dlopen"}
_OPTIONS = ("name", "attr", "out", "ctx")
_TEXTS = {
    r"(s3|hdfs)://.*": "regluon reads only local files, so copy the data or mount it",
    r"dist_async.*": "regluon has no parameter servers, so use dist_sync under mpirun",
}


def check(use: Reference) -> Iterator[Finding]:
    if not use.call or use.is_optional:
        return
    values = [*use.call.args, *(keyword.value for keyword in use.call.keywords)]
    if use.name in _LIBRARY_LOADERS and any("libmxnet" in ast.unparse(value) for value in values):
        yield Finding(use.path, use.line, "libmxnet", f"libmxnet cannot be loaded: {NO_C_API}")
    match [catalogue.find((*route, use.name)) for route in use.owners]:
        case [function] if callable(function):
            subject = ".".join((*use.owners[0], use.name))
            for fault in (*_refused_arguments(function, use.call), *_unsupported(values)):
                yield Finding(use.path, use.line, f"{subject}: {fault}", f"{subject}: {fault}")


def _unsupported(values: list[ast.expr]) -> Iterator[str]:
    texts = [value.value for value in values if isinstance(value, ast.Constant) and isinstance(value.value, str)]
    for text in texts:
        yield from (f"{text!r}: {advice}" for pattern, advice in _TEXTS.items() if re.fullmatch(pattern, text))


def _refused_arguments(function: Callable[..., object], call: ast.Call) -> Iterator[str]:
    keywords = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    if kind := catalogue.operator_behind(function):
        yield from _refused_attributes(kind, keywords)
    elif not any(isinstance(value, ast.Starred) for value in call.args):
        try:
            inspect.signature(function).bind_partial(*call.args, **keywords)
        except TypeError as error:
            yield f"{error}, so remove it"
        except ValueError:  # It has no signature.
            return


def _refused_attributes(kind: type[Operator], keywords: dict[str, ast.expr]) -> Iterator[str]:
    schema = kind.schema()
    is_open = not schema or kind.variadic
    for key, value in keywords.items():
        if key in schema:
            try:
                literal = ast.literal_eval(value)
            except (ValueError, TypeError):
                continue
            try:
                schema[key].parse(literal)
            except (ValueError, TypeError, OverflowError) as error:
                yield f"{key}={literal!r:.80} is refused: {error}"
        elif not (is_open or key in (*kind.inputs, *_OPTIONS) or key.endswith(("__", *HINTS))):
            yield f"there is no argument {key}; it takes {', '.join(schema)}"
