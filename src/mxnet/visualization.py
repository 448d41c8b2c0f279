"""Showing a network as a table, a picture, or a page."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mxnet._graph.node import Entry, Node, SourceGraph
from mxnet.base import require
from mxnet.symbol import Symbol

__all__ = ["explain", "plot_network", "print_summary"]

_WEIGHT_ENDINGS = (
    "_weight", "_bias", "_gamma", "_beta", "_parameters", "_moving_mean", "_moving_var",
    "_running_mean", "_running_var",
)  # fmt: skip
_INPUT_COLOUR, _OTHER_COLOUR = "#8dd3c7", "#fccde5"
_COLOURS = {
    "#fb8072": ("Convolution", "Deconvolution", "FullyConnected"),
    "#ffffb3": ("Activation", "LeakyReLU"),
    "#bebada": ("BatchNorm", "LayerNorm"),
    "#80b1d3": ("Pooling",),
    "#fdb462": ("Concat", "Flatten", "Reshape"),
    "#b3de69": ("SoftmaxOutput", "softmax"),
}


def _graph_of(symbol: Symbol) -> SourceGraph:
    if not isinstance(symbol, Symbol):
        raise TypeError(f"expected a Symbol, not {type(symbol).__name__}")
    return symbol._graph


def _inferred(symbol: Symbol, method: str, given: Mapping[str, object] | None) -> dict[Entry, Any]:
    """The shape or dtype of every value in the graph; nothing if `given` is None."""
    if given is None:
        return {}
    found = getattr(symbol.get_internals(), method)(**given)[1]
    if found is None:
        raise ValueError(f"{method} needs more than is given in {dict(given)}")
    return dict(zip(symbol._graph.internals, found))


def _is_weight(node: Node) -> bool:
    return node.op is None and node.name.endswith(_WEIGHT_ENDINGS)


def _crossed(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


def print_summary(
    symbol: Symbol,
    shape: Mapping[str, Sequence[int]] | None = None,
    line_length: int = 120,
    positions: Sequence[float] = (0.44, 0.64, 0.74, 1.0),
) -> None:
    """Print each layer's output shape, number of parameters and inputs. Sizes need the inputs' `shape`.

    `positions` are where the four columns end: in characters, or as shares of `line_length`.
    """
    graph, shapes = _graph_of(symbol), _inferred(symbol, "infer_shape", shape)
    ends = [int(end * line_length if positions[-1] <= 1 else end) for end in positions]
    widths = [end - start for start, end in zip([0, *ends], ends)]

    def print_row(*cells: object) -> None:
        print("".join(f"{cell!s:<{width}.{width}}" for cell, width in zip(cells, widths)))

    def size(weights: set[Entry]) -> int:
        return sum(math.prod(shapes[entry]) for entry in weights if entry in shapes)

    print("_" * line_length)
    print_row("Layer (type)", "Output Shape", "Param #", "Previous Layer")
    print("=" * line_length)
    layers = [node for node in graph.nodes if node.op is not None or node.name in (shape or ("data",))]
    shown, trained = set(layers), set()
    for node in layers:
        weights = {entry for entry in node.inputs if _is_weight(entry[0]) and entry[0] not in graph.auxiliary}
        trained |= weights  # A set, so that shared weights count once.
        sources = [source.name for source, _ in node.inputs if source in shown] or [""]
        output = _crossed(shapes.get((node, 0), ())[1:])
        print_row(f"{node.name}({node.op.name if node.op else 'null'})", output, size(weights), sources[0])
        for source in sources[1:]:
            print_row("", "", "", source)
        print(("=" if node is layers[-1] else "_") * line_length)
    print(f"Total params: {size(trained)}")
    print("_" * line_length)


def _caption(node: Node) -> str:
    op: Any = node.op
    kind = op.name if op else None
    if kind in ("Convolution", "Deconvolution"):
        detail = f"{_crossed(op.kernel)}/{_crossed(op.stride or (1,))}, {op.num_filter}"
    elif kind == "Pooling":
        detail = f"{op.pool_type}, {_crossed(op.kernel)}/{_crossed(op.stride or (1,))}"
    elif kind == "FullyConnected":
        detail = op.num_hidden
    elif kind in ("Activation", "LeakyReLU"):
        detail = op.act_type
    else:
        return node.attrs.get("op_type", node.name)
    return f"{kind}\n{detail}"


def _appearance(node: Node) -> dict[str, str]:
    if node.op is None:
        return {"shape": "oval", "fillcolor": _INPUT_COLOUR}
    return {"fillcolor": next((colour for colour, kinds in _COLOURS.items() if node.op.name in kinds), _OTHER_COLOUR)}


def plot_network(
    symbol: Symbol,
    title: str = "plot",
    save_format: str = "pdf",
    shape: Mapping[str, Sequence[int]] | None = None,
    dtype: Mapping[str, DTypeLike] | None = None,
    node_attrs: Mapping[str, str] | None = None,
    hide_weights: bool = True,
) -> Any:
    """A `graphviz.Digraph` of the symbol. Given the inputs' `shape` or `dtype`, edges show what flows along them.

    `node_attrs` are Graphviz attributes for every node.
    """
    graph = _graph_of(symbol)
    shapes, dtypes = _inferred(symbol, "infer_shape", shape), _inferred(symbol, "infer_type", dtype)
    if repeated := [name for name, count in Counter(node.name for node in graph.nodes).items() if count > 1]:
        problem = (
            "There are multiple variables with the same name in your graph"  # MXNet's wording, which callers match.
        )
        warnings.warn(f"{problem}, and each name is drawn once: {', '.join(repeated)}", RuntimeWarning, stacklevel=2)
    style = {"shape": "box", "style": "filled", "fixedsize": "true", "width": "1.3", "height": "0.8"}
    picture = require("graphviz", extra="viz").Digraph(name=title, format=save_format)
    for node in graph.nodes:
        if hide_weights and _is_weight(node):
            continue
        picture.node(node.name, _caption(node), **{**style, **(node_attrs or {}), **_appearance(node)})
        for entry in node.inputs:
            if not (hide_weights and _is_weight(entry[0])):
                label = _crossed(shapes.get(entry, ())[1:])
                label += f"({np.dtype(dtypes[entry])})" if entry in dtypes else ""
                # Edges point backwards so that the inputs are laid out at the bottom.
                picture.edge(node.name, entry[0].name, label or None, dir="back", arrowtail="open")
    return picture


def explain(block: Any, *inputs: Any, path: Any = "explain.html") -> Any:
    """Write a page about a hybridized block's prediction from `inputs`, and return its path.

    It shows the graph before and after fusion, the memory plan, and the time of each kernel.
    """
    from mxnet._explain.blocks import explain_block  # Showing a symbol should not load Gluon.

    explain_block(block, inputs, path)
    return path
