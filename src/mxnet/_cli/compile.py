"""Compile a model's prediction into the folder that REGLUON_CACHE names, and let every user read that folder."""

from __future__ import annotations

import argparse
import os

from mxnet import symbol
from mxnet._cli.bench import sample_network
from mxnet._cli.console import Report, add_shape_arguments, progress, table
from mxnet._cli.model import Model, locate
from mxnet._explain import Network
from mxnet._explain.text import scaled
from mxnet.base import MXNetError
from mxnet.context import cpu
from mxnet.ndarray import zeros
from regluon.backend import disk_cache
from regluon.settings import thread_count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shape_arguments(parser)


def _predict_with_labels(model: Model, network: Network) -> None:
    arrays = dict(zip((node.name for node in network.program.inputs), (*network.data, *network.parameters)))
    whole = symbol.load(model.files.graph)
    shapes = whole.infer_shape(**{name: array.shape for name, array in arrays.items()})[0]
    arrays |= {name: zeros(shape) for name, shape in zip(whole.list_arguments(), shapes or ()) if name not in arrays}
    whole.bind(cpu(), arrays, aux_states=arrays).forward()


def execute(options: argparse.Namespace) -> Report:
    folder = disk_cache.publish() if os.environ.get("REGLUON_CACHE") else None
    if folder is None:
        raise MXNetError("set REGLUON_CACHE to a folder that you, and nobody else, can write to")
    model = Model(locate(options.model, options.epoch))
    network = sample_network(model, options)
    with progress("compiling"):
        network()
        if model.labels:  # A Module keeps them as inputs, which makes another graph.
            _predict_with_labels(model, network)
    disk_cache.publish()  # The umask may have kept others from reading the new entries.
    sizes = [entry.stat().st_size for entry in folder.iterdir()]
    facts = {"folder": str(folder.parent), "entries": len(sizes), "bytes": sum(sizes), "threads": thread_count()}
    rows = [
        ("cache", f"{folder.parent}: {len(sizes)} entries, {scaled(sum(sizes), 'B')}"),
        ("serves", f"this kind of processor, on {thread_count()} thread{'s' * (thread_count() != 1)}"),
    ]
    return Report(facts, table(rows, 2))
