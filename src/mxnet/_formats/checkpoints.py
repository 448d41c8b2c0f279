"""Which graph goes with which weights.

The epochs `prefix-0001.params`, `prefix-0002.params` and so on share `prefix-symbol.json`. When a save changes that
graph, each other epoch gets a copy of the one that it came with, as `prefix-0001.graph.json`.
"""

from __future__ import annotations

import contextlib
import glob
import json
import os
import re

from mxnet._formats.files import PathLike, atomic_write, delete, path_name, read_bytes, together, write_text

_WEIGHTS = re.compile(r"(.*)-\d{4,}\.params", re.S)


def save_graph(prefix: PathLike, graph: str, weights_file: str) -> None:
    """Write the JSON text `graph` as `prefix-symbol.json`, to go with `weights_file`."""
    name = path_name(prefix)
    shared = f"{name}-symbol.json"
    with together(name):
        if os.path.isfile(shared) and not _is_same_graph(earlier := read_bytes(shared), graph):
            for other in glob.glob(f"{glob.escape(name)}-*.params"):
                is_epoch = (match := _WEIGHTS.fullmatch(other)) and os.path.normpath(match[1]) == os.path.normpath(name)
                is_replaced = os.path.normpath(other) == os.path.normpath(weights_file)
                if is_epoch and not is_replaced and not os.path.exists(_own_graph(other)):
                    with atomic_write(_own_graph(other)) as file:
                        file.write(earlier)
        write_text(shared, graph)


def graph_for(graph_file: PathLike, weights_file: PathLike) -> PathLike:
    """`graph_file`, unless it has replaced the graph that these weights were saved with."""
    weights = path_name(weights_file)
    if (match := _WEIGHTS.fullmatch(weights)) and os.path.isfile(own := _own_graph(weights)):
        is_shared = os.path.realpath(path_name(graph_file)) == os.path.realpath(f"{match[1]}-symbol.json")
        return own if is_shared else graph_file
    return graph_file


def forget_graph(weights_file: PathLike) -> None:
    """As part of a save of new weights, delete the graph that was kept for the old ones."""
    weights = path_name(weights_file)
    if _WEIGHTS.fullmatch(weights) and os.path.isfile(own := _own_graph(weights)):
        delete(own)


def _own_graph(weights: str) -> str:
    return weights.removesuffix(".params") + ".graph.json"


def _is_same_graph(earlier: bytes, graph: str) -> bool:
    """Whatever the layout of the text, and the version that wrote it."""
    if earlier == graph.encode():
        return True
    with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
        old, new = json.loads(earlier), json.loads(graph)
        return all(old[key] == new[key] for key in ("nodes", "heads"))
    return False
