"""Finding a model's files, and telling its inputs from its weights."""

from __future__ import annotations

import glob
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mxnet import ndarray as nd
from mxnet import symbol
from mxnet._explain import Network
from mxnet._formats.checkpoints import graph_for
from mxnet._formats.files import path_name
from mxnet._graph.callable import weights_of
from mxnet._graph.dtypes import infer_dtypes
from mxnet._graph.layers import for_prediction
from mxnet._graph.shapes import ShapeInference, declared_shape, is_whole
from mxnet._graph.typing_rules import declared_dtype
from mxnet.base import MXNetError
from mxnet.context import Context, resolve

Shapes = dict[str, tuple[int, ...]]
T = TypeVar("T")

_CHECKPOINT = re.compile(r"(.*)-(\d{4,})\.params")


class Files(NamedTuple):
    name: str
    graph: Path
    weights: Path | None


def locate(model: str, epoch: int | None) -> Files:
    path = Path(model)
    if path.is_dir():
        return _with_weights(_graph_in(path), epoch)._replace(name=path.resolve().name)
    if path.suffix == ".params" and path.is_file():
        match = _CHECKPOINT.fullmatch(path.name)
        prefix = match[1] if match else path.stem
        return _checkpoint(prefix, path.with_name(f"{prefix}-symbol.json"), path)
    graph = path if path.is_file() else Path(f"{model}-symbol.json")
    if not graph.is_file():
        raise MXNetError(f"{model} is no folder or file, and there is no {graph}")
    return _with_weights(graph, epoch)


def _checkpoint(name: str, graph: Path, weights: Path) -> Files:
    return Files(name, Path(path_name(graph_for(graph, weights))), weights)


def _graph_in(folder: Path) -> Path:
    found = sorted(folder.glob("*symbol.json")) or sorted(folder.glob("*.json"))
    if len(found) != 1:
        listed = ", ".join(path.name for path in found)
        raise MXNetError(f"{folder} holds {listed}; name one" if found else f"{folder} holds no *-symbol.json file")
    return found[0]


def _with_weights(graph: Path, epoch: int | None) -> Files:
    """The checkpoints of the graph's prefix or, if it has none, the one file of weights beside a lone graph."""
    prefix = graph.stem.removesuffix("-symbol")
    matches = (
        (_CHECKPOINT.fullmatch(path.name), path) for path in graph.parent.glob(f"{glob.escape(prefix)}-*.params")
    )
    epochs = {int(match[2]): path for match, path in matches if match and match[1] == prefix}
    if epoch is not None and epoch not in epochs:
        raise MXNetError(f"{prefix} has no weights for epoch {epoch}; it has: {sorted(epochs) or 'none'}")
    if epochs:
        return _checkpoint(prefix, graph, epochs[max(epochs) if epoch is None else epoch])
    is_alone = set(graph.parent.glob("*symbol.json")) <= {graph}
    others = list(graph.parent.glob("*.params" if is_alone else f"{glob.escape(prefix)}.params"))
    return Files(prefix, graph, others[0] if len(others) == 1 else None)


def load_weights(path: Path) -> dict[str, nd.NDArray]:
    """By name, without the arg: and aux: of a checkpoint."""
    arrays = nd.load(str(path)) or {}
    if not isinstance(arrays, dict):
        raise MXNetError(f"the arrays in {path} have no names")
    return {name.removeprefix("arg:").removeprefix("aux:"): array for name, array in arrays.items()}


def listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:6]) + f" and {len(names) - 6} more" * (len(names) > 6)


class Model:
    """`inputs` are the variables that the weights lack, apart from labels, which prediction does not read."""

    def __init__(self, files: Files) -> None:
        self.files = files
        whole = symbol.load(files.graph)
        self.graph = graph = for_prediction(whole.handle)
        saved = load_weights(files.weights) if files.weights else {}
        names = dict.fromkeys(node.name for node in graph.variables)
        self.labels = [name for name in whole.list_inputs() if name not in names]
        # Some checkpoints hold their last batch too.
        self.weights = {name: saved[name] for name in names if name in saved and name != "data"}
        learned = {node.name for node in weights_of(graph)}
        if not files.weights:
            learned |= {node.name for node in graph.variables if node.attrs.keys() & {"__init__", "__lr_mult__"}}
        elif missing := [name for name in names if name in learned and name not in saved]:
            raise MXNetError(f"{files.weights} lacks {listed(missing)}, so it does not belong to {files.graph}")
        self.weight_names = self.weights.keys() | learned - {"data"}
        self.inputs = [name for name in names if name not in self.weight_names]
        if all(re.fullmatch(r"data\d{1,9}", name) for name in self.inputs):  # Gluon numbers a block's arguments.
            self.inputs.sort(key=lambda name: int(name.removeprefix("data")))
        self.outputs = whole.list_outputs()
        known = [
            np.dtype(saved[x.name].dtype) if x.name in self.weights else declared_dtype(x) for x in graph.variables
        ]
        self.dtypes = dict(zip((x.name for x in graph.variables), infer_dtypes(graph, known, complete=True)[0]))

    def require_weights(self) -> None:
        if self.weight_names and not self.weights:
            raise MXNetError(f"there is no .params file for {self.files.graph}")

    def assign(self, entries: Iterable[tuple[str, T]]) -> dict[str, T]:
        """Give each entry to the input that it names, and those without a name to the other inputs in order."""
        entries = list(entries)
        named = {name: entry for name, entry in entries if name}
        if unknown := [name for name in named if name not in (*self.inputs, *self.labels)]:
            raise MXNetError(f"the model has no input {listed(unknown)}; it takes: {listed(self.inputs)}")
        free = [name for name in self.inputs if name not in named]
        if len(entries) > len(named) + len(free):
            raise MXNetError(f"{len(entries)} inputs were given, but the model takes: {listed(self.inputs)}")
        named = {name: entry for name, entry in named.items() if name in self.inputs}
        return named | dict(zip(free, (entry for name, entry in entries if not name)))

    def all_shapes(self, inputs: Shapes) -> Shapes:
        """The shape of every variable. Raises MXNetError if the model does not take these inputs."""
        given, variables = {name: array.shape for name, array in self.weights.items()} | inputs, self.graph.variables
        known = [given[node.name] if node.name in given else declared_shape(node) for node in variables]
        found = ShapeInference(self.graph, known, (), [self.dtypes[node.name] for node in variables]).shapes
        shapes: dict[str, Any] = {node.name: found[node, 0] for node in variables}
        if unknown := [name for name, shape in shapes.items() if not is_whole(shape)]:
            raise MXNetError(f"the shapes of {listed(unknown)} do not follow from the inputs")
        return shapes

    def fits(self, inputs: Shapes) -> bool:
        try:
            self.all_shapes(inputs)
        except MXNetError:
            return False
        return True

    def network(self, inputs: Mapping[str, np.ndarray], ctx: Context | None = None) -> Network:
        """Ready to call. Weights that no file gave are random."""
        shapes = self.all_shapes({name: array.shape for name, array in inputs.items()})
        random, others = (
            np.random.default_rng(0),
            {name: x.as_in_context(resolve(ctx)) for name, x in self.weights.items()},
        )
        for name, shape in shapes.items():
            if name not in others and name not in inputs:
                others[name] = nd.array(_random_weight(random, shape), ctx, self.dtypes[name])
        return Network(self.graph, {name: nd.array(x, ctx, self.dtypes[name]) for name, x in inputs.items()}, others)

    def samples(self, shapes: Shapes) -> dict[str, np.ndarray]:
        """Seeded inputs, whose values also pass for indices, and a vector's for lengths."""
        random = np.random.default_rng(1)
        arrays = {name: 2 * random.random(x, np.float32) if len(x) > 1 else np.ones(x) for name, x in shapes.items()}
        return {name: array.astype(self.dtypes[name]) for name, array in arrays.items()}


def _random_weight(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Small, so that activations stay finite. A vector may be a variance, so it is positive."""
    values = random.random(shape, np.float32)
    return (values - 0.5) * math.prod(shape[1:]) ** -0.5 if len(shape) > 1 else (values + 1) / 100
