"""The page's pictures, as SVG. Any text enters through `escape`."""

from __future__ import annotations

import heapq
import html
from collections.abc import Sequence

from mxnet._explain.text import printable, scaled
from regluon.runtime.inspection import PlanView

ROW = 20
"""The height of a graph's row in pixels, which the style sheet shares."""
_LANE, _WIDEST_GUTTER = 9, 110
_WIDTH, _HEIGHT, _LEFT, _BOTTOM, _TOP = 1200, 210, 62, 20, 8
_SHADES = 4


def escape(text: str) -> str:
    return html.escape(printable(text))


def _lanes(readers: Sequence[Sequence[int]]) -> list[int]:
    """A column for each row, which stays its own down to its last reader."""
    lanes: list[int] = []
    free: list[int] = []
    busy: list[tuple[int, int]] = []
    for row, later in enumerate(readers):
        while busy and busy[0][0] <= row:
            heapq.heappush(free, heapq.heappop(busy)[1])
        lanes.append(heapq.heappop(free) if free else len(busy))
        heapq.heappush(busy, (max(later, default=row), lanes[-1]))
    return lanes


def edges(reads: Sequence[Sequence[int]], kinds: Sequence[str]) -> str:
    """A dot of class `kinds[i]` for each row, joined to the rows that it reads, in the manner of a commit history."""
    readers: list[list[int]] = [[] for _ in reads]
    for row, sources in enumerate(reads):
        for source in sources:
            readers[source].append(row)
    lanes = _lanes(readers)
    count = max(lanes, default=0) + 1
    pitch = min(_LANE, _WIDEST_GUTTER / count)
    points = [(round(8 + lane * pitch, 1), ROW * row + ROW // 2) for row, lane in enumerate(lanes)]
    strokes = []
    for (x, y), later in zip(points, readers):
        if later:
            strokes.append(f"M{x} {y}V{points[later[-1]][1] - ROW}")
        for to_x, to_y in (points[row] for row in later):
            strokes.append(f"M{x} {to_y - ROW}C{x} {to_y - 4} {x} {to_y} {to_x} {to_y}")
    dots = "".join(f'<circle class="{kind}" cx="{x}" cy="{y}" r="3.5"/>' for (x, y), kind in zip(points, kinds))
    size = f'width="{12 + count * pitch:.0f}" height="{ROW * len(reads)}"'
    return f'<svg class="edges" {size} aria-hidden="true"><path d="{"".join(strokes)}"/>{dots}</svg>'


def memory(plan: PlanView) -> str:
    """Each temporary as a rectangle: steps run to the right, and addresses rise."""
    top = max(max(x.offset + x.size for x in plan.temporaries), 1)
    across, up, floor = (_WIDTH - _LEFT - 14) / len(plan.steps), (_HEIGHT - _BOTTOM - _TOP) / top, _HEIGHT - _BOTTOM
    parts = []
    for quarter in range(5):
        y = floor - up * top * quarter / 4
        parts.append(f'<path class="grid" d="M{_LEFT} {y:.1f}H{_WIDTH}"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y + 4:.1f}" text-anchor="end">{scaled(top * quarter / 4, "B")}</text>')
    for step in range(0, len(plan.steps), len(plan.steps) // 10 + 1):
        x = _LEFT + (step + 0.5) * across
        parts.append(f'<text x="{x:.1f}" y="{_HEIGHT - 4}" text-anchor="middle">step {step}</text>')
    for number, (offset, size, first, last) in enumerate(plan.temporaries):
        height = max(size * up, 1)
        place = f'x="{_LEFT + first * across:.2f}" y="{floor - offset * up - height:.1f}"'
        extent = f'width="{(last - first + 1) * across:.2f}" height="{height:.1f}"'
        tip = f"{scaled(size, 'B')}, steps {first} to {last}, from {escape(plan.steps[first].name)}"
        parts.append(f'<rect class="shade{number % _SHADES}" {place} {extent}><title>{tip}</title></rect>')
    label = "Temporary buffers by step and address"
    return (
        f'<svg class="memory" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{label}">{"".join(parts)}</svg>'
    )
