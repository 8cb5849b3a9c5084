"""Figures as text, for the terminal and as Markdown."""

from collections.abc import Iterable, Sequence

from benchmarks.results import QueryResult, RaceResult
from benchmarks.targets import TARGETS

QUERY_HEADINGS = [
    "Query",
    "Thalweg ms",
    "Peer ms",
    "Ratio",
    "Planning ms",
    "Rows moved",
    "Est. error",
    "Notes",
]
NOTE_WIDTH = 300


def milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds * 1000:.2f}" if seconds < 0.01 else f"{seconds * 1000:,.1f}"


def times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:,.2f}x" if ratio < 10 else f"{ratio:,.1f}x"


def query_cells(query: QueryResult) -> list[str]:
    notes = list(query.notes)
    if query.times_psycopg:
        driver = milliseconds(query.psycopg_seconds)
        notes.append(f"{times(query.times_psycopg)} psycopg's {driver} ms")
    return [
        query.name,
        milliseconds(query.seconds),
        milliseconds(query.peer_seconds),
        times(query.ratio),
        milliseconds(query.planning_seconds),
        "-" if query.rows_moved is None else f"{query.rows_moved:,}",
        times(query.estimation_error),
        "; ".join(" ".join(note.split())[:NOTE_WIDTH] for note in notes),
    ]


def terminal_row(cells: Sequence[str]) -> str:
    name, *figures, note = cells
    return f"{name:<22}{''.join(f'{figure:>13}' for figure in figures)}  {note}".rstrip()


def race_summary(result: RaceResult) -> str:
    means = [
        milliseconds(result.mean("seconds")),
        milliseconds(result.mean("peer_seconds")),
        times(result.mean("ratio")),
        milliseconds(result.mean("planning_seconds")),
    ]
    lines = [terminal_row(["Geometric mean", *means, ""])]
    if result.compared:
        lines.append(f"Worst ratio: {_worst(result)}. Both sides answered {_answered(result)}.")
    if result.failures:
        lines.append(f"Wrong or failed, and left out of the means: {' '.join(result.failures)}")
    return "\n".join(lines)


def markdown(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def overview(results: Iterable[RaceResult]) -> str:
    """One Markdown row per race, beside its target."""
    headings = ["Workload", "Layout", "Link", "Scale", "Peer", "Queries", "Thalweg ms", "Peer ms"]
    headings += ["Ratio", "Worst ratio", "Target (worst)"]
    rows = [
        [
            result.workload,
            result.layout,
            result.link,
            f"{result.scale:g}",
            result.peer,
            _answered(result),
            milliseconds(result.mean("seconds")),
            milliseconds(result.mean("peer_seconds")),
            times(result.mean("ratio")),
            _worst(result),
            _verdict(result),
        ]
        for result in results
    ]
    return markdown(headings, rows)


def _answered(result: RaceResult) -> str:
    return f"{len(result.compared)} of {len(result.queries)}"


def _worst(result: RaceResult) -> str:
    return next((f"{times(query.ratio)} ({query.name})" for query in result.compared), "-")


def _verdict(result: RaceResult) -> str:
    for target in TARGETS:
        if target.is_for(result) and result.complete:
            verdict = "met" if target.is_met_by(result) else "missed"
            worst = f" ({target.worst:g}x)" if target.worst else ""
            return f"{target.mean:g}x{worst}: {verdict}"
    return "-"
