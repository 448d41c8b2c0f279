"""Write a page with the graph before and after fusion, the memory plan, and the kernel profile."""

from __future__ import annotations

import argparse

from mxnet._cli.bench import sample_network
from mxnet._cli.console import Report, add_shape_arguments, progress
from mxnet._cli.model import Model, locate
from mxnet._explain import write_page
from mxnet._explain.text import duration


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FILE.html", help="where to write it (default: the model's name, here)"
    )
    add_shape_arguments(parser)


def execute(options: argparse.Namespace) -> Report:
    model = Model(locate(options.model, options.epoch))
    network, path = sample_network(model, options), options.output or f"{model.files.name}.html"
    with progress("compiling and profiling"):
        figures = write_page(network, model.files.name, path)
    line = f"wrote {path}: {figures['operators']} operators in {figures['steps']} steps, {duration(figures['seconds'])}"
    return Report({"path": path, **figures}, [line])
