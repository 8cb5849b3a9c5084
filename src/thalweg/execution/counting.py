"""The rows of each operator, which no engine reports in the plan's own terms.

Once the query has finished and been timed, each operator's subtree is counted by its engine, over
the same snapshot, buffers and keys.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import duckdb
import pyarrow as pa

from thalweg.algebra.plan import Step, Transfer
from thalweg.algebra.relations import (
    Aggregate,
    Materialize,
    Project,
    Read,
    Relation,
    Sort,
    Subquery,
    Window,
    With,
    walk,
)
from thalweg.algebra.scalars import AggregateCall, Buffer, Column
from thalweg.algebra.tables import LOCAL
from thalweg.algebra.types import BIGINT
from thalweg.engines.interface import Unshippable
from thalweg.errors import DataError
from thalweg.execution.executor import Execution
from thalweg.execution.fragments import Fragment
from thalweg.recursion import recursive

_KEEP_THEIR_ROWS = (Project, Window, Sort, Subquery)


class CountingExecution(Execution):
    in_sources = False

    def count_in_sources(self) -> None:
        """Keep the snapshots open until the execution is stopped. Call it before `prepare`."""
        self.in_sources = self._fetcher.held = True

    def counts(self) -> dict[Step, int]:
        """Rows by operator of the last plan, where counting again must give the same answer."""
        made: Counter[Buffer] = Counter()  # over all the rounds of a recursion
        for record in self.journal.records:
            made[record.buffer] += record.rows if record.target is None else 0
        counts: dict[Step, int] = {}
        self._transaction.commit()  # or a count that fails would take the buffers with it
        for top, fragment in self._current.of_step.items():
            counts[top] = made[fragment.buffer]
            if fragment.repeated or fragment.rounds:
                continue  # only the last round's buffers are left
            for step, relation in _within(top, fragment.relation):
                if isinstance(relation, Read):
                    counts[step] = made[relation.buffer]
                elif step not in counts and (rows := self._count(fragment, relation)) is not None:
                    counts[step] = rows
                if step in counts and isinstance(step.operator, (With, *_KEEP_THEIR_ROWS)):
                    same_rows = (
                        step.inputs[-1] if isinstance(step.operator, With) else step.inputs[0]
                    )
                    counts[same_rows] = counts[step]
        return counts

    @recursive
    def _count(self, fragment: Fragment, relation: Relation) -> int | None:
        if relation.props.outer or relation.props.volatile:
            return None
        total = Column("rows", BIGINT)
        counting = Aggregate(
            relation, (), ((total, AggregateCall("count", (), BIGINT)),), partial=True
        )
        counter = Fragment(fragment.engine, counting, (total,), fragment.buffer, 1, fragment.cost)
        # It may fail on a row that the query itself never reached.
        with suppress(DataError, Unshippable, duckdb.DataError, duckdb.InvalidInputException):
            return self._locally(counter) if fragment.engine == LOCAL else self._in_source(counter)
        return None

    def _locally(self, counter: Fragment) -> int | None:
        workspace = self._workspace
        if any(
            isinstance(r, Read) and r.buffer in workspace.streams for r in walk(counter.relation)
        ):
            return None
        return int(workspace.cursor.sql(workspace.sql(counter)).fetchall()[0][0])

    def _in_source(self, counter: Fragment) -> int | None:
        sent = self._requests.get(counter.buffer)
        assert isinstance(counter.relation, Aggregate)
        if not (self.in_sources and sent and self._engines[counter.engine].runs(counter.relation)):
            return None
        request = counter.request(sent.shipped, sent.keys)
        fetch = self._fetcher.opened(counter.engine).fetch(request)
        batches = [batch for part in fetch.parts for batch in part.batches()]
        counts = self._workspace.cursor.from_arrow(pa.Table.from_batches(batches, fetch.schema))
        decoded = fetch.decoders[0].replace("{0}", "#1")
        return int(counts.aggregate(f"coalesce(sum({decoded}), 0)").fetchall()[0][0])


@recursive
def _within(step: Step, relation: Relation) -> Iterator[tuple[Step, Relation]]:
    """The steps of one fragment, parents first, each with the part of the fragment that it is."""
    yield step, relation
    if isinstance(step.operator, With):
        yield from _within(step.inputs[1], relation)
    elif not isinstance(step.operator, Transfer | Materialize):
        for pair in zip(step.inputs, relation.inputs, strict=True):
            yield from _within(*pair)
