"""A plan as text: a table whose last column is the tree, and then the SQL that is sent."""

from __future__ import annotations

from collections.abc import Iterator
from textwrap import indent, wrap

from thalweg.algebra.tables import LOCAL
from thalweg.execution import Stats
from thalweg.execution.records import Movement
from thalweg.explain.labels import counted, duration
from thalweg.explain.outline import Change, Flow, Node, Outline
from thalweg.explain.sql_layout import laid_out
from thalweg.terminal import printable

_TREE_WIDTH = 80
_NARROWEST = 48


def to_text(outline: Outline) -> str:
    sections = [plan_as_text(outline)]
    for change in outline.changes:
        sections.append(announced(change))
        if change.outline is not None:
            sections.append(plan_as_text(change.outline))
    if outline.stats is not None:
        sections.append(summary(outline.stats))
    return printable("\n\n".join(sections), "\n")


def plan_as_text(outline: Outline) -> str:
    sections = [_table(outline)]
    for fragment in outline.fragments:
        if fragment.engine != LOCAL and fragment.sql:
            parts = (
                f" as {fragment.statements} statements" if (fragment.statements or 1) > 1 else ""
            )
            taken = [f"  -- {described(f)}" for f in outline.flows if f.target == fragment.name]
            sql = indent(laid_out(fragment.sql), "  ")
            heading = f"{fragment.name}, sent to {fragment.engine}{parts}:"
            sections.append("\n".join([heading, *taken, sql]))
    return printable("\n\n".join(sections), "\n")


def announced(change: Change) -> str:
    return f"The plan changed after {duration(change.at)}. {change.cause}"


def to_shape(root: Node) -> str:
    """The tree with no figures."""
    lines = (f"{first}{_title(node)} [{node.engine}]" for node, first, _ in _tree(root))
    return "\n".join(map(printable, lines))


def summary(stats: Stats) -> str:
    return (
        f"Planned in {duration(stats.planning_seconds)}, "
        f"ran in {duration(stats.running_seconds)}, moved {counted(stats.rows_moved, 'row')}"
    )


def described(flow: Flow) -> str:
    noun = "key" if flow.movement is Movement.KEYS else "row"
    if flow.actual_rows is None or flow.note:
        note = f" ({flow.note})" if flow.note else ""
        return f"about {counted(flow.rows, noun)} of {flow.origin}{note}"
    return f"{counted(flow.actual_rows, noun)} of {flow.origin} (est. {flow.rows:,.0f})"


def _table(outline: Outline) -> str:
    analyzed = outline.stats is not None
    headings = ["Engine", "Est. rows", "Est. time", *(["Rows", "Time"] if analyzed else [])]
    rows = [(headings, ["Operator"])]
    for node, first, rest in _tree(outline.root):
        hanging = rest + ("│   " if node.inputs else "    ")
        width = max(_TREE_WIDTH, len(hanging) + _NARROWEST)
        lines = wrap(_title(node), width, initial_indent=first, subsequent_indent=hanging)
        rows.append((_figures(node)[: len(headings)], lines))
    widths = [max(len(cells[i]) for cells, _ in rows) for i in range(len(headings))]
    text = []
    for (engine, *figures), lines in rows:
        gutter = "  ".join([engine.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
        text += [f"{gutter}  {lines[0]}", *(f"{'':{len(gutter)}}  {line}" for line in lines[1:])]
    return "\n".join(text)


def _figures(node: Node) -> list[str]:
    return [
        printable(node.engine),
        f"{node.rows:,.0f}",
        duration(node.cost) if node.cost else "",
        "" if node.actual_rows is None else f"{node.actual_rows:,}",
        "" if node.actual_seconds is None else duration(node.actual_seconds),
    ]


def _title(node: Node) -> str:
    parts = node.operator, node.detail, node.note and f"({node.note})"
    return printable(" ".join(filter(None, parts)))


def _tree(root: Node) -> Iterator[tuple[Node, str, str]]:
    """Each node, with what precedes its first line and what precedes the lines below it."""
    pending = [(root, "", "")]
    while pending:
        node, first, rest = pending.pop()
        yield node, first, rest
        for input in reversed(node.inputs):
            branch, below = ("└─ ", "   ") if input is node.inputs[-1] else ("├─ ", "│  ")
            pending.append((input, rest + branch, rest + below))
