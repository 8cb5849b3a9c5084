"""The saved results as Markdown and a chart."""

import json
from pathlib import Path

from benchmarks import startup, tables
from benchmarks.chart import chart
from benchmarks.results import RESULTS, RaceResult
from benchmarks.targets import TARGETS


def report(chart_file: Path | None, per_query: bool) -> str:
    results = sorted(map(RaceResult.read, RESULTS.glob("*.json")), key=_position)
    if not results:
        raise SystemExit(f"No complete run is saved in {RESULTS}")
    if chart_file:
        chart_file.write_text(chart([r for r in results if not r.workload.endswith("-planning")]))
    machines = "; ".join(sorted({result.machine for result in results}))
    parts = [tables.overview(results), f"Times are geometric means. Measured on {machines}."]
    if startup.SAVED.exists():
        rows = json.loads(startup.SAVED.read_text())
        parts += ["### The first query", tables.markdown(startup.HEADINGS, rows)]
    for result in results if per_query else []:
        rows = map(tables.query_cells, result.queries)
        parts += [f"### {result.title}", tables.markdown(tables.QUERY_HEADINGS, rows)]
    return "\n\n".join(parts)


def _position(result: RaceResult) -> tuple[int, str]:
    places = (place for place, target in enumerate(TARGETS) if target.is_for(result))
    return next(places, len(TARGETS)), result.title
