"""A bar chart of speed-ups as SVG."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape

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
