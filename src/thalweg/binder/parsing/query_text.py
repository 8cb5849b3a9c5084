"""The text of a query, and the way from a node of DuckDB's tree back to its place in that text."""

from __future__ import annotations

from collections.abc import Sequence

from thalweg.binder.parsing.long_lists import Run
from thalweg.binder.parsing.serialization import (
    NO_LOCATION,
    Json,
    nodes_in,
)
from thalweg.binder.parsing.tokens import Words, code_tokens
from thalweg.binder.parsing.unparsing import expression_sql, query_sql
from thalweg.binder.syntax import Edit, Span, folded
from thalweg.errors import QueryError

_BEFORE_BARE_TABLE = ("table", "describe", "desc", "show", "summarize")
_LONGEST_EXCERPT = 1_000


class QueryText:
    """DuckDB counts bytes of the text that it parsed. A `Span` counts characters as typed."""

    def __init__(self, parsed: str, insertions: Sequence[Edit], runs: Sequence[Run]) -> None:
        self._text = parsed
        self._data = parsed.encode()
        self._insertions = sorted(insertions)
        self.has_open_pivots = bool(insertions)
        self._runs = runs
        self._bare_tables: dict[tuple[str, ...], list[Span]] | None = None
        self.unconfirmed_runs = {run.start: run for run in runs}
        self._runs_by_start = dict(self.unconfirmed_runs)

    def run_at(self, constant: Json) -> Run | None:
        """The run of constants for which this item of an IN list is the marker."""
        self.unconfirmed_runs.pop(constant["query_location"], None)
        return self._runs_by_start.get(constant["query_location"])

    def surplus(self) -> tuple[Span, ...]:
        starts_and_ends = [(run.start, run.start + len(run.data)) for run in self._runs]
        return tuple(self._as_typed(*map(self._characters, run)) for run in starts_and_ends)

    # Nodes as SQL

    def expression_sql(self, expression: Json) -> str:
        return self._with_runs(expression_sql(expression))

    def query_sql(self, query: Json) -> str:
        return self._with_runs(query_sql(query))

    def _with_runs(self, sql: str) -> str:
        for run in self._runs:
            sql = sql.replace(run.marker, run.data.decode().rstrip())
        return sql

    def excerpt(self, expression: Json) -> str:
        """About what the user wrote, to name a column in a plan. It is not fit to be parsed."""
        located = [
            (node["query_location"], node["query_location"] + node["query_location_length"])
            for node in nodes_in(expression)
            if node.get("query_location", NO_LOCATION) != NO_LOCATION
        ]
        if not located:
            return "column"
        start, end = min(start for start, _ in located), max(end for _, end in located)
        text = self._data[start : min(end, start + _LONGEST_EXCERPT)].decode(errors="ignore")
        unopened = text.count(")") - text.count("(")
        return "(" * unopened + text + ")" * -unopened

    # The places of tables

    def name_span(self, table: Json, path: Sequence[str]) -> Span:
        """Where `shop.orders` stands. The node's own location takes in its alias and sample."""
        if table["query_location"] == NO_LOCATION:
            return self._bare_table(path)
        start, written = self._located(table)
        plain = ".".join(path)
        if written.startswith(plain) and ":" not in written:
            return self._as_typed(start, start + len(plain))
        words = _from_the_name(written)
        first, last = words.tokens[words.position], words.tokens[words.position + 2 * len(path) - 2]
        return self._as_typed(start + first.start, start + last.end)

    def call_span(self, table: Json) -> tuple[Span, str]:
        """Where the call of a table function stands, and its text after the first argument."""
        start, written = self._located(table)
        words = _from_the_name(written)
        first = words.tokens[words.position]
        words.until("(")
        arguments = words.bracketed()
        arguments.until(",")
        last = words.tokens[words.position - 1]
        return self._as_typed(start + first.start, start + last.end), str(arguments.rest())

    def _bare_table(self, path: Sequence[str]) -> Span:
        """DuckDB gives no location for the name in `DESCRIBE t` or `TABLE t`."""
        if self._bare_tables is None:
            self._bare_tables = self._find_bare_tables()
        spans = self._bare_tables.get(tuple(map(folded, path)))
        if not spans:
            raise QueryError(f"Unsupported syntax: write FROM before {'.'.join(path)}")
        return spans.pop(0) if len(spans) > 1 else spans[0]

    def _find_bare_tables(self) -> dict[tuple[str, ...], list[Span]]:
        found: dict[tuple[str, ...], list[Span]] = {}
        words = Words(self._text, code_tokens(self._text))
        for keyword in range(len(words.tokens) - 1):
            words.position = keyword
            if not words.take(*_BEFORE_BARE_TABLE):
                continue
            parts = [words.tokens[words.position]]
            while words.peek(1) == "." and words.peek(2):
                words.position += 2
                parts.append(words.tokens[words.position])
            path = tuple(folded(part.name or part.value) for part in parts)
            found.setdefault(path, []).append(self._as_typed(parts[0].start, parts[-1].end))
        return found

    def _located(self, node: Json) -> tuple[int, str]:
        start = node["query_location"]
        written = self._data[start : start + node["query_location_length"]]
        return self._characters(start), written.decode()

    def _characters(self, byte_count: int) -> int:
        is_ascii = len(self._data) == len(self._text)
        return byte_count if is_ascii else len(self._data[:byte_count].decode())

    def _as_typed(self, start: int, end: int) -> Span:
        for position, _, inserted in self._insertions:
            start -= len(inserted) if start > position else 0
            end -= len(inserted) if end > position else 0
        return start, end


def _from_the_name(table: str) -> Words:
    """The words of an item of FROM, after any `alias:` and LATERAL."""
    words = Words(table, code_tokens(table))
    if words.peek(1) == ":":
        words.position = 2
    words.take("lateral")
    return words
