"""A plan as a tree of text."""

from __future__ import annotations

from collections.abc import Iterator

from thalweg.execution import Record
from thalweg.execution.records import Movement
from thalweg.explain.outline import Node


def to_text(root: Node) -> str:
    fetches = [node for node in root.walk() if node.sql]
    numbers = {id(node): number for number, node in enumerate(fetches, 1)}
    lines = list(_lines(root, "", "", numbers))
    for number, node in enumerate(fetches, 1):
        lines += ["", f"[{number}] Sent to {node.inputs[0].engine}:", f"    {node.sql}"]
    return "\n".join(lines)


def _lines(node: Node, first: str, rest: str, numbers: dict[int, int]) -> Iterator[str]:
    reference = f"[{numbers[id(node)]}]" if node.sql else ""
    title = " ".join(filter(None, (node.operator, node.detail, reference)))
    # A scan that its parent reads through an index has no cost of its own.
    facts = [node.engine, node.note, f"{node.rows:,.0f} rows", node.cost and duration(node.cost)]
    actuals = "".join(f"; {_actual(record)}" for record in node.records)
    yield f"{first}{title}  ({', '.join(fact for fact in facts if fact)}{actuals})"
    for input in node.inputs:
        branch, below = ("└─ ", "   ") if input is node.inputs[-1] else ("├─ ", "│  ")
        yield from _lines(input, rest + branch, rest + below, numbers)


def _actual(record: Record) -> str:
    if record.movement is Movement.KEYS:
        return f"keys of {record.buffer} {record.note or f'sent: {record.rows:,}'}"
    if record.movement is Movement.SHIP:
        return record.note or f"actual {record.rows:,} rows"
    parts = f", {len(record.statements)} statements" if len(record.statements) > 1 else ""
    return f"actual {record.rows:,} rows in {duration(record.seconds)}{parts}"


def duration(seconds: float) -> str:
    return (
        f"{seconds * 1e3:.3g} ms"
        if 1e-5 <= seconds < 0.9995
        else f"{seconds:,.2f} s"
        if seconds > 0.5
        else "0 ms"
    )
