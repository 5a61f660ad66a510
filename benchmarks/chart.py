"""The manual's charts, as SVG. As a program, it draws the int8 table of docs/benchmarks.md."""

from __future__ import annotations

import argparse
import math
import re
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).resolve().parents[1] / "docs"

Bar = tuple[str, float, bool]
LEFT, WIDTH, ROW = 430, 400, 22


def bar_chart(title: str, bars: Sequence[Bar]) -> str:
    """Each bar is a label, a ratio and whether it stands out. The scale is logarithmic."""
    top = math.ceil(math.log10(max(ratio for _, ratio, _ in bars)))
    bottom = 40 + ROW * len(bars)

    def place(ratio: float) -> int:
        return round(LEFT + WIDTH * math.log10(max(ratio, 1)) / max(top, 1))

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {LEFT + WIDTH + 50} {bottom + 28}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="22" font-weight="bold">{escape(title)}</text>',
    ]
    for power in range(top + 1):
        x = place(10**power)
        parts.append(f'<path d="M{x} 36V{bottom}" stroke="#ccc"/>')
        parts.append(f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{10**power}x</text>')
    for row, (label, ratio, stands_out) in enumerate(bars):
        y, end = 40 + ROW * row, place(ratio)
        colour = "#2b6cb0" if stands_out else "#90b8e0"
        parts.append(f'<text x="{LEFT - 8}" y="{y + 12}" text-anchor="end">{escape(label)}</text>')
        parts.append(f'<rect x="{LEFT}" y="{y}" width="{end - LEFT}" height="16" fill="{colour}"/>')
        parts.append(f'<text x="{end + 6}" y="{y + 12}">{ratio:.3g}x</text>')
    return "\n".join([*parts, "</svg>\n"])


class Panel(NamedTuple):
    """A model, with each contender's milliseconds and accuracy."""

    model: str
    metric: str
    points: Mapping[str, tuple[float, float]]


# Shapes as well as colours tell the contenders apart.
MARKERS = {
    "Graft int8": '<circle r="5" fill="#0b62c4"/>',
    "Graft float32": '<circle r="4.5" fill="none" stroke="#0b62c4" stroke-width="1.5"/>',
    "OpenVINO int8": '<path d="M-5.5 4.5h11L0-6z" fill="#d95f02"/>',
    "ORT int8": '<path d="M-4-4l8 8M-4 4l8-8" stroke="#333" stroke-width="2"/>',
}
PANEL, PLOT_LEFT, PLOT_WIDTH, PLOT_BOTTOM, PLOT_HEIGHT = 176, 40, 122, 200, 115


def text(x: float, y: float, content: str, anchor: str = "middle", weight: str = "normal") -> str:
    return (
        f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-weight="{weight}">'
        f"{escape(content)}</text>"
    )


def marker(name: str, x: float, y: float) -> str:
    return f'<g transform="translate({x:.1f} {y:.1f})">{MARKERS[name]}</g>'


def axis_end(largest: float) -> float:
    """The next round number whose half is round too."""
    unit = 10.0 ** math.floor(math.log10(largest))
    return next(x * unit for x in (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10) if x * unit >= largest)


def scatter(panel: Panel, offset: int) -> list[str]:
    """Both axes start at 0, so that small differences look small."""
    left, top = offset + PLOT_LEFT, PLOT_BOTTOM - PLOT_HEIGHT
    max_rate = axis_end(max(1000 / ms for ms, _ in panel.points.values()))
    max_score = axis_end(max(score for _, score in panel.points.values()))
    middle = left + PLOT_WIDTH / 2
    parts = [
        text(middle, top - 28, panel.model, weight="bold"),
        text(middle, top - 13, panel.metric),
        text(middle, PLOT_BOTTOM + 33, "images per second"),
    ]
    for share in 0, 0.5, 1:
        x, y = left + share * PLOT_WIDTH, PLOT_BOTTOM - share * PLOT_HEIGHT
        parts += [
            f'<path d="M{x} {top}v{PLOT_HEIGHT}M{left} {y}h{PLOT_WIDTH}" stroke="#ddd"/>',
            text(x, PLOT_BOTTOM + 17, f"{share * max_rate:g}"),
            text(left - 6, y + 4, f"{share * max_score:g}", "end"),
        ]
    for name, (ms, score) in panel.points.items():
        x = left + PLOT_WIDTH * 1000 / ms / max_rate
        parts.append(marker(name, x, PLOT_BOTTOM - PLOT_HEIGHT * score / max_score))
    return parts


def speed_accuracy_chart(processor: str, panels: Sequence[Panel]) -> str:
    width = PANEL * max(len(panels), 5) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {PLOT_BOTTOM + 66}"'
        ' font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" rx="6" fill="white"/>',
        text(12, 24, "Accuracy against speed: up and right is better", "start", "bold"),
        text(12, PLOT_BOTTOM + 56, f"Batch 1 on one core: {processor}", "start"),
    ]
    for number, name in enumerate(MARKERS):
        x = width - 460 + 118 * number
        parts += [marker(name, x, 20), text(x + 10, 24, name, "start")]
    for number, panel in enumerate(panels):
        parts += scatter(panel, PANEL * number)
    return "\n".join([*parts, "</svg>\n"])


def published_panels() -> list[Panel]:
    """From the table whose second column is the metric. Its cells are like `9.3 (0.364)`."""
    page = (DOCS / "benchmarks.md").read_text()
    lines = page[page.index("| Model | Metric |") :].split("\n\n")[0].splitlines()
    head, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    panels = []
    for row in rows:
        points = {}
        for name, cell in zip(head, row, strict=True):
            if name in MARKERS:
                ms, score = map(float, re.findall(r"[\d.]+", cell))
                points[name] = ms, score
        panels.append(Panel(row[0], row[1], points))
    return panels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, nargs="?", default=DOCS / "int8.svg")
    parser.parse_args().output.write_text(speed_accuracy_chart("AMD Zen 5", published_panels()))


if __name__ == "__main__":
    main()
