"""The rounds of a recursive CTE.

The fragments of its step read the working table. When they have run, `Loop.advance` keeps their
rows and makes those the working table, and the executor runs the same fragments again.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from time import perf_counter

from thalweg.algebra.relations import Read
from thalweg.algebra.scalars import Buffer, Column
from thalweg.algebra.tables import LOCAL
from thalweg.cancellation import checkpoint
from thalweg.engines.duckdb.dialect import DuckDbDialect
from thalweg.engines.sql.writing.writer import FromItem, write
from thalweg.execution.fragments import Fragment
from thalweg.execution.records import Record
from thalweg.execution.workspace import Workspace

# A round's fan-out is judged as if it had so many more keys, with a row each. The first keys are
# few, and often those of a hub.
_TYPICAL_KEYS = 100
_serial = count()  # the queries of one explicit transaction share a connection


class Loop:
    def __init__(self, fragment: Fragment, workspace: Workspace, records: Sequence[Record]) -> None:
        """The `fragment` gathers the rounds. The query's `records` grow as it runs."""
        assert fragment.rounds is not None
        self.fragment = fragment
        self.recursion, self.body = fragment.rounds
        self.rounds = 0  # that are done
        self.rows = 0  # found so far
        self._workspace = workspace
        self._records = records
        self._table = f"thalweg_rounds_{next(_serial)}"
        self._began: float | None = None
        self._moved = 0  # rows offered to the sources, and fetched from them
        self._offered: dict[Fragment, int] = {}  # in the latest round
        self._fan_out: dict[Fragment, float] = {}  # rows fetched for each one offered

    def affords(self, fragment: Fragment) -> bool:
        """Whether to start a fragment of the body, or else to fetch the step's tables whole."""
        checkpoint()
        if self._began is None:
            self._began = perf_counter()
            self._begin()
        patience = self.recursion.patience
        used = self.rounds / patience.rounds
        if fragment.engine != LOCAL:
            changing = {self.recursion.buffer, *(part.buffer for part in self.body)}
            offered = self._offered[fragment] = sum(map(self._size, fragment.needs & changing))
            if offered:  # a last round that asks for nothing is not worth giving up
                expected = offered * (1 + self._fan_out.get(fragment, 0.0))
                used += (self._moved + expected) / patience.rows
        return used <= 1 and perf_counter() - self._began <= patience.seconds

    def advance(self) -> bool:
        """End a round, and say whether there is another. If not, the result can be read."""
        for fragment, offered in self._offered.items():
            fetched = self._size(fragment.buffer)
            self._moved += offered + fetched
            self._fan_out[fragment] = (fetched + _TYPICAL_KEYS) / (offered + _TYPICAL_KEYS)
        self.rounds += 1
        rows = self._next_rows(self.body[-1].buffer, self.recursion.step)
        if self.recursion.distinct:
            rows += f" EXCEPT SELECT * EXCLUDE (round) FROM {self._table}"
        self._keep(f"INSERT INTO {self._table} SELECT *, {self.rounds} FROM ({rows})")
        buffers = self._workspace.buffers
        if not self._working_rows:
            buffers[self.fragment.buffer] = FromItem.named(self._table, self.recursion.columns)
            return False
        for fragment in self.body:
            self._workspace.forget(fragment.buffer)
        return True

    def _begin(self) -> None:
        rows = self._next_rows(self.recursion.buffer, self.recursion.start)
        if self.recursion.distinct:
            rows = f"SELECT DISTINCT * FROM ({rows})"
        self._keep(f"CREATE TEMP TABLE {self._table} AS SELECT *, 0 AS round FROM ({rows})")

    def _next_rows(self, buffer: Buffer, columns: Sequence[Column]) -> str:
        stored = tuple(self._workspace.buffers[buffer].columns)
        read = Read(buffer, stored, stored)
        return write(read, columns, DuckDbDialect(), self._workspace.buffers)

    def _keep(self, statement: str) -> None:
        """Store a round's rows, and make them the working table."""
        [(self._working_rows,)] = self._workspace.cursor.execute(statement).fetchall()
        self.rows += self._working_rows
        latest = f"(FROM {self._table} WHERE round = {self.rounds})"
        working = FromItem.named(latest, self.recursion.start)
        self._workspace.forget(self.recursion.buffer)
        self._workspace.buffers[self.recursion.buffer] = working

    def _size(self, buffer: Buffer) -> int:
        if buffer is self.recursion.buffer:
            return int(self._working_rows)
        return next(r.rows for r in reversed(self._records) if r.buffer is buffer and not r.target)


def over_all_rounds(records: Sequence[Record], fragments: Sequence[Fragment]) -> list[Record]:
    """The records, with one total for each journey that the rounds of a recursion repeated."""
    repeated = {fragment.buffer for fragment in fragments if fragment.repeated}
    totals: dict[object, Record] = {}
    for record in records:
        is_repeated = (record.target or record.buffer) in repeated
        journey = (record.movement, record.buffer, record.target) if is_repeated else record
        if (total := totals.get(journey)) is None:
            totals[journey] = record
        else:
            totals[journey] = replace(
                total,
                finished=total.started + total.seconds + record.seconds,
                rows=total.rows + record.rows,
                bytes=total.bytes + record.bytes,
                statements=total.statements + record.statements,
            )
    return list(totals.values())
