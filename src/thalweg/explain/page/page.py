"""The sections of the page. Every name and every fragment of SQL passes through `escape`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from html import escape
from importlib.resources import files

from thalweg.algebra.plan import Step
from thalweg.algebra.tables import LOCAL
from thalweg.execution.records import Movement
from thalweg.explain.labels import counted, duration, masked
from thalweg.explain.outline import Change, FragmentOutline, Node, Outline
from thalweg.explain.page.diagram import diagram, subject
from thalweg.explain.reasons import Reason
from thalweg.explain.sql_layout import laid_out
from thalweg.explain.text import announced, described, plan_as_text
from thalweg.recursion import recursive

_COLOURS = 6  # for sources; DuckDB has its own
_MISESTIMATE = 10  # times more or fewer rows than estimated


class Page:
    def __init__(self, sql: str, outline: Outline, reasons: Mapping[Step, Reason]) -> None:
        self._sql = masked(sql)
        self._outline = outline
        self._analyzed = outline.stats is not None
        self._reasons = {id(outline.nodes[step]): reason for step, reason in reasons.items()}
        self._kinds = {fragment.engine: fragment.kind for fragment in outline.fragments}
        sources = sorted(self._kinds.keys() - {LOCAL})
        self._colours = {name: f"e{1 + i % _COLOURS}" for i, name in enumerate(sources)}
        self._colours[LOCAL] = "e0"
        self._fragments = {fragment.name: fragment for fragment in outline.fragments}
        # A notebook may show several plans, whose links must not cross.
        texts = [(fragment.name, fragment.sql) for fragment in outline.fragments]
        prefix = sha256(repr((sql, texts)).encode()).hexdigest()[:8]
        self._anchors = {name: f"plan-{prefix}-{i}" for i, name in enumerate(self._fragments)}

    def document(self) -> str:
        return (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            '<meta name="color-scheme" content="light dark"><title>Query plan</title></head>'
            f'<body style="margin:0">{self.embeddable(whole=True)}</body></html>\n'
        )

    def embeddable(self, whole: bool = False) -> str:
        """Its styles stay inside it. The `_ignore` classes stop Jupyter from typesetting "$"."""
        style = files(__package__).joinpath("style.css").read_text("utf-8")
        cards = "".join(map(self._card, self._outline.fragments))
        operators = (
            f"<h2>Operators</h2>{cards}"
            if whole
            else f"<details><summary>Operators and SQL</summary>{cards}</details>"
        )
        picture = diagram(self._outline, self._colours, self._anchors)
        classes = "thalweg whole" if whole else "thalweg"
        return (
            f'<div class="{classes} tex2jax_ignore mathjax_ignore">'
            f"<style>{style}</style>{self._heading()}"
            f'<div class="overview"><div class="diagram">{picture}</div>{self._timeline()}</div>'
            f"{operators}{''.join(map(self._change, self._outline.changes))}</div>"
        )

    def _change(self, change: Change) -> str:
        """A later plan reads fragments of the earlier ones, so it is shown as text."""
        later = f"<pre>{escape(plan_as_text(change.outline))}</pre>" if change.outline else ""
        return f"<h2>{escape(announced(change))}</h2>{later}"

    def _heading(self) -> str:
        outline = self._outline
        moved = sum(flow.rows for flow in outline.flows if flow.movement is not Movement.LOCAL)
        figures = {"estimated time": duration(outline.root.cost)}
        figures["rows to move"] = f"{moved:,.0f}"
        if (stats := outline.stats) is not None:
            figures["planning"] = duration(stats.planning_seconds)
            figures["running"] = duration(stats.running_seconds)
            figures["rows moved"] = f"{stats.rows_moved:,}"
        shown = "".join(f"<span><b>{value}</b> {name}</span>" for name, value in figures.items())
        legend = "".join(
            f'<span class="chip {self._colours[name]}">{escape(name)}'
            f"{f' ({escape(kind)})' if kind not in name else ''}</span>"
            for name, kind in self._kinds.items()
        )
        return (
            f'<header><h1>Query plan</h1><p class="figures">{shown}</p></header>'
            f'<p class="legend">{legend}<span><i class="rows"></i>rows</span>'
            '<span><i class="keys"></i>join keys</span><span>A thicker line carries more.'
            " Click a box for its SQL.</span></p>"
            f"<details><summary>Query</summary><pre>{escape(self._sql)}</pre></details>"
        )

    def _timeline(self) -> str:
        if (stats := self._outline.stats) is None:
            return ""
        total, lines = stats.running_seconds or 1.0, []
        for fragment in sorted(
            self._outline.fragments, key=lambda fragment: fragment.started or 0.0
        ):
            start, seconds = fragment.started or 0.0, fragment.root.actual_seconds or 0.0
            place = f"margin-left:{start / total:.2%};width:{seconds / total:.2%}"
            lines.append(
                f'<div class="{self._colours[fragment.engine]}">{self._link(fragment.name)}'
                f'<span class="track"><span class="bar" style="{place}"></span></span>'
                f"<span>{duration(seconds)}</span></div>"
            )
        axis = f'<span class="axis"><span>0</span><span>{duration(total)}</span></span>'
        lines.append(f"<div><span></span>{axis}<span></span></div>")
        return f'<div class="timeline"><h2>Timeline</h2>{"".join(lines)}</div>'

    def _link(self, name: str) -> str:
        colour = self._colours[self._fragments[name].engine]
        return f'<a class="chip {colour}" href="#{self._anchors[name]}">{escape(name)}</a>'

    def _card(self, fragment: FragmentOutline) -> str:
        sent = [
            f for f in self._outline.flows if f.target == fragment.name and fragment.engine != LOCAL
        ]
        notes = [f"is sent {' and '.join(map(described, sent))}"] if sent else []
        if (fragment.statements or 1) > 1:
            notes.append(f"ran as {counted(fragment.statements or 1, 'statement')}")
        sql = laid_out(fragment.sql, 120) if fragment.sql else "This engine is sent no SQL."
        columns = "<span>estimated rows</span>"
        if self._analyzed:
            columns += "<span>actual rows</span>"
        return (
            f'<section class="card {self._colours[fragment.engine]}">'
            f'<h3><span class="title"><b>{escape(fragment.name)}</b> in {escape(fragment.engine)}'
            f"<small>{escape('; '.join(notes))}</small></span>{columns}</h3>"
            f'<details><summary>SQL</summary><pre id="{self._anchors[fragment.name]}">'
            f"{escape(sql)}</pre></details>{self._chain(fragment.root)}</section>"
        )

    @recursive
    def _chain(self, top: Node) -> str:
        """Only side inputs are indented, so that twenty joins in a row read as a list."""
        items = [
            f"<li>{self._row(node)}{''.join(map(self._chain, sides))}</li>"
            for node, sides in _main_path(top)
        ]
        return f"<ol>{''.join(items)}</ol>"

    def _row(self, node: Node) -> str:
        if node.fragment is None:
            title = f"<b>{escape(node.operator)}</b> <code>{escape(node.detail)}</code>"
        else:
            tables = subject(self._fragments[node.fragment], 60)
            copy = (
                node.detail.removeprefix(node.fragment.rstrip("'"))
                if node.operator == "Read"
                else ""
            )
            link = self._link(node.fragment) + escape(copy)
            title = f"<b>Rows of</b> {link} <code>{escape(tables)}</code>"
        reason = self._reasons.get(id(node))
        note = f"local, {reason.explanation}" if reason else node.note
        return (
            f'<div class="row"><span class="title">{title} <small>{escape(note)}</small></span>'
            f"<span>{node.rows:,.0f}</span>{_actual(node) if self._analyzed else ''}</div>"
        )


def _actual(node: Node) -> str:
    if node.actual_rows is None:
        return "<span></span>"
    ratio = max(node.actual_rows, 1) / max(node.rows, 1)
    off = f"×{ratio:,.0f}" if ratio > 1 else f"÷{1 / ratio:,.0f}"
    mark = f"<mark>{off}</mark> " if max(ratio, 1 / ratio) >= _MISESTIMATE else ""
    return f"<span>{mark}{node.actual_rows:,}</span>"


def _main_path(node: Node) -> Iterator[tuple[Node, Sequence[Node]]]:
    """Each operator down the main input, with its other inputs."""
    while True:
        inputs = node.own_inputs
        main = (
            max(inputs, key=_height) if node.operator == "Inner join" else next(iter(inputs), None)
        )
        if node.operator != "With":
            yield node, [input for input in inputs if input is not main]
        if main is None:
            return
        node = main


@recursive
def _height(node: Node) -> int:
    return 1 + max(map(_height, node.own_inputs), default=0)
