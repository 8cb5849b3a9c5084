"""An SVG chart of every query's ratio: a row of dots per race, on a logarithmic axis."""

import math
from collections.abc import Sequence
from html import escape

from benchmarks.results import RaceResult
from benchmarks.tables import times

WIDTH, LEFT, RIGHT, TOP, ROW = 860, 230, 800, 56, 34
WIN, LOSS, INK, GRID = "#2a7ab0", "#d1603d", "#24292f", "#d8dee4"


def chart(results: Sequence[RaceResult]) -> str:
    results = [result for result in results if result.compared]
    ratios = [1.0, *(query.ratio or 1 for result in results for query in result.compared)]
    low, high = math.ceil(math.log2(min(ratios))) - 1, math.floor(math.log2(max(ratios))) + 1
    bottom = TOP + ROW * len(results)

    def x(ratio: float) -> str:
        return f"{LEFT + (RIGHT - LEFT) * (math.log2(ratio) - low) / (high - low):.1f}"

    title = "Times faster than the peer. A dot is a query; the bar is the geometric mean."
    shapes = [_text(16, 28, title, "start")]
    for power in range(low, high + 1):
        tick, colour = x(2**power), GRID if power else INK
        shapes.append(f'<path d="M{tick} {TOP}V{bottom}" stroke="{colour}"/>')
        shapes.append(_text(tick, bottom + 18, f"{2**power:g}x", "middle"))
    for row, result in enumerate(results):
        y, mean = TOP + ROW * row + ROW // 2, result.mean("ratio") or 1
        scale = "" if result.scale == 1 else f", SF {result.scale:g}"
        label = f"{result.workload}, {result.layout}, {result.link}{scale}"
        shapes.append(_text(LEFT - 14, y + 4, label, "end"))
        for query in result.compared:
            ratio = query.ratio or 1
            shapes.append(
                f'<circle cx="{x(ratio)}" cy="{y}" r="4.5" fill="{WIN if ratio >= 1 else LOSS}"'
                f' opacity="0.55"><title>{escape(query.name)}: {times(ratio)}</title></circle>'
            )
        shapes.append(f'<path d="M{x(mean)} {y - 11}v22" stroke="{INK}" stroke-width="3"/>')
        shapes.append(_text(WIDTH - 12, y + 4, times(mean), "end"))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 32}"'
            f' font-family="sans-serif" font-size="13" fill="{INK}">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _text(x: float | str, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'
