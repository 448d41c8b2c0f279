"""One self-contained HTML page about a network. It has no script, and loads nothing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from importlib import resources

from mxnet import autograd
from mxnet._explain import drawing
from mxnet._explain.drawing import escape
from mxnet._explain.network import LayerFacts, Network
from mxnet._explain.text import duration, scaled, shape_text
from mxnet._formats.files import PathLike, write_text
from mxnet.base import MXNetError
from regluon.runtime import Profile, profile, tracing
from regluon.runtime.inspection import PlanView, view_plan
from regluon.settings import thread_count

_NOISE = 1.2
_MOVING_STEPS = ("copy", "border")
_MOVING_OPERATORS = {"concat", "crop", "expand_dims", "flatten", "pad", "reshape", "slice", "slice_axis", "transpose"}
_LEGEND = (
    '<span class="product">●</span> products <span class="compute">●</span> other arithmetic '
    '<span class="move">●</span> moving data'
)


def write_page(network: Network, title: str, path: PathLike) -> dict[str, float]:
    """Run and time the network, write the page, and return its headline figures."""
    if network.program.is_dynamic:
        raise MXNetError("the network's shapes depend on its data, so it has no one plan to show")
    layers = network.layers()
    with autograd.pause():
        timing = profile(network)
    plan = view_plan(network.program.engine, network.data, network.parameters)
    if plan is None:
        raise MXNetError("the network is interpreted here, not compiled, so it has no plan to show")
    figures = {
        "operators": len(layers),
        "steps": len(plan.steps),
        "parameters": sum(layer.parameters for layer in layers),
        "flops": sum(layer.flops for layer in layers),
        "seconds": timing.seconds,
        "arena_bytes": plan.arena_size,
    }
    inputs = ", ".join(f"{x.name} {shape_text(array.shape)}" for x, array in zip(network.program.data, network.data))
    threads = thread_count()
    style = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    write_text(
        path,
        f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>
<style>:root {{ --row: {drawing.ROW}px; }}\n{style}</style>
<h1>{escape(title)}</h1>
<p>Prediction from {escape(inputs)} on {threads} thread{"s" * (threads != 1)}. {_LEGEND}</p>
<main>
{_headlines(figures)}
<div class="pair">{_operators(layers)}{_steps(plan, timing)}</div>
{_memory(plan)}
{_profile(timing)}
</main>
</html>
""",
    )
    return figures


def _section(heading: str, note: str, content: str) -> str:
    return f"<section><h2>{heading}</h2><p>{note}</p>{content}</section>"


def _headlines(figures: dict[str, float]) -> str:
    tiles = {
        "Time per call": duration(figures["seconds"]),
        "Operators → steps": f"{figures['operators']} → {figures['steps']}",
        "Parameters": scaled(figures["parameters"]),
        "Work in products": scaled(figures["flops"], "FLOP"),
        "Working memory": scaled(figures["arena_bytes"], "B"),
    }
    return "<dl>" + "".join(f"<div><dt>{label}</dt><dd>{text}</dd></div>" for label, text in tiles.items()) + "</dl>"


def _graph(reads: Sequence[Sequence[int]], kinds: Sequence[str], rows: Iterable[tuple[str, str, str]]) -> str:
    items = "".join(
        f'<li title="{number}: {escape(what)} {escape(detail)}">'
        f"<b>{escape(what)}</b><span>{escape(detail)}</span><samp>{figure}</samp></li>\n"
        for number, (what, detail, figure) in enumerate(rows)
    )
    return f'<div class="graph" tabindex="0">{drawing.edges(reads, kinds)}<ol>{items}</ol></div>'


def _operators(layers: Sequence[LayerFacts]) -> str:
    kinds = ["product" if x.flops else "move" if x.operator.lower() in _MOVING_OPERATORS else "compute" for x in layers]
    rows = ((layer.operator, layer.name, ", ".join(map(shape_text, layer.shapes))) for layer in layers)
    graph = _graph([layer.reads for layer in layers], kinds, rows)
    return _section("Before fusion", "The model's operators, with the shapes that they give.", graph)


def _kind(step: str) -> str:
    return "product" if "product" in step else "move" if step.startswith(_MOVING_STEPS) else "compute"


def _steps(plan: PlanView, timing: Profile) -> str:
    times = {row.name: duration(row.seconds / row.runs) for row in timing.rows}
    rows = []
    for name, _, depth in plan.steps:
        what, _, shape = name.partition(" ")
        rows.append(("↳ " * depth + what, shape, times.get(name, "")))
    graph = _graph([step.reads for step in plan.steps], [_kind(step.name) for step in plan.steps], rows)
    return _section("After fusion", "The steps of one call. Work on weights alone is done ahead, once.", graph)


def _memory(plan: PlanView) -> str:
    if not plan.temporaries:
        return _section("Memory plan", "The outermost steps need no temporary buffer.", "")
    apart = scaled(sum(temporary.size for temporary in plan.temporaries), "B")
    note = (
        f"{len(plan.temporaries)} temporary buffers, {apart} in all, share an arena of {scaled(plan.arena_size, 'B')}."
    )
    return _section("Memory plan", note, drawing.memory(plan))


def _profile(timing: Profile) -> str:
    total, peaks = sum(row.seconds for row in timing.rows) or 1, timing.peaks
    lines = []
    for row in timing.rows:
        width = row.seconds / (timing.rows[0].seconds or 1)
        bar = f'<td class="bar {_kind(row.name)}"><div style="width:{width:.1%}"></div>'
        speed = [f"{row.gflops:.0f}", f"{row.gflops / peaks.gflops:.0%}"] if row.flops else ["", ""]
        cells = [f"{row.seconds / total:.1%}", duration(row.seconds), str(row.runs), *speed, f"{row.gbytes:.0f}"]
        lines.append(f"<tr><td>{escape(tracing.labelled(row.name, row.layers))}{bar}<td>{'<td>'.join(cells)}\n")
    head = "<th>".join(["Kernel", "", "Share", "Time", "Runs", "GFLOP/s", "Of peak", "GB/s"])
    note = (
        f"This machine's measured peaks are {peaks.gflops:.0f} GFLOP/s, and {peaks.gbytes:.0f} GB/s from main memory."
    )
    if any(row.gflops > _NOISE * peaks.gflops for row in timing.rows):
        note += " Some kernels beat that, so the machine was busy: treat these times as rough."
    table = f'<div class="table"><table><thead><tr><th>{head}<tbody>{"".join(lines)}</table></div>'
    return _section("Kernel profile", note, table)
