"""The table that `Block.summary` prints."""

from __future__ import annotations

import contextlib
from typing import Any

from mxnet.gluon.block.arguments import tensors_in
from mxnet.gluon.parameter import Parameter

_ROW = "{:>20}  {:>42} {:>15}"
_WIDTH = 80


def describe(network: Any, inputs: tuple[object, ...]) -> str:
    """Run `network`, and tabulate the blocks in the order that they finish."""
    blocks = {id(block): block for _, block in network._walk()}.values()
    if any(block._active for block in blocks):
        raise AssertionError(f"{network.name} is hybridized, which hides its layers; call hybridize(False) first")
    rows = [_ROW.format("Input", _shapes(inputs), 0)]
    used: list[Parameter] = []

    def add_row(block: Any, _: object, output: object) -> None:
        own = list(block.params.values())
        rows.append(_ROW.format(f"{type(block).__name__}-{len(rows)}", _shapes(output), _count(own)))
        used.extend(own)

    network(*inputs)  # Deferred shapes are found by calling blocks on symbols, which the hooks should not see.
    with contextlib.ExitStack() as hooks:
        for block in blocks:
            if not hasattr(block, "__len__"):  # A sequence of layers would only repeat its last row.
                hooks.enter_context(block.register_forward_hook(add_row))
        network(*inputs)
    total, unique = _count(used), _count(list(set(used)))
    trained = _count([parameter for parameter in used if parameter.grad_req != "null"])
    totals = [
        "Parameters, counted at each use",
        f"   Total params: {total}",
        f"   Trainable params: {trained}",
        f"   Non-trainable params: {total - trained}",
        f"Shared params: {total - unique}",
        f"Unique parameters in model: {unique}",
    ]
    heading = _ROW.format("Layer (type)", "Output Shape", "Param #")
    return "\n".join(["-" * _WIDTH, heading, "=" * _WIDTH, *rows, "=" * _WIDTH, *totals, "-" * _WIDTH])


def _shapes(value: object) -> str:
    return ", ".join(str(tensor.shape) for tensor in tensors_in(value))


def _count(parameters: list[Parameter]) -> int:
    return sum(parameter._replicas()[0].size for parameter in parameters)
