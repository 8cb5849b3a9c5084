"""What one execution has done so far: its records, and its changes of plan."""

from __future__ import annotations

from collections.abc import Iterable
from time import perf_counter

import pyarrow as pa

from thalweg.algebra.plan import PhysicalPlan
from thalweg.algebra.scalars import Buffer
from thalweg.engines.interface import Request
from thalweg.execution.fragments import Fragment, Fragments
from thalweg.execution.key_bounds import sent_for
from thalweg.execution.records import Movement, PlanChange, Record


class Journal:
    def __init__(self, first: Fragments) -> None:
        self.records: list[Record] = []
        self.changes: list[PlanChange] = []
        self.later_plans: dict[PlanChange, Fragments] = {}
        self._began = perf_counter()
        self._estimates: dict[Buffer, float] = {}
        self._key_counts = dict(first.plan.key_counts)
        self._expect(first.all)

    def clock(self) -> float:
        return perf_counter() - self._began

    def record(self, movement: Movement, source: str, buffer: Buffer) -> Record:
        """Of a journey that begins now."""
        self.records.append(Record(movement, source, buffer, self._estimates[buffer], self.clock()))
        return self.records[-1]

    def note_request(self, fragment: Fragment, request: Request) -> None:
        for buffer, rows in request.shipped.items():
            self._note_sent(Movement.SHIP, fragment, buffer, rows)
        for key_set in fragment.key_sets:
            keys = sent_for(key_set, request)
            self._note_sent(Movement.KEYS, fragment, key_set.buffer, keys, "dropped: too many")
            self.records[-1].estimated_rows = self._key_counts[key_set]

    def note_kept_local(self, fragment: Fragment, stand_ins: list[Fragment], cause: str) -> None:
        for read in fragment.reads:
            self._note_sent(Movement.SHIP, fragment, read.buffer, None, f"kept local: {cause}")
        self.changes.append(PlanChange(self.clock(), f"{fragment.buffer} kept local: {cause}"))
        self._expect(stand_ins)

    def note_new_plan(self, plan: PhysicalPlan, cause: str) -> Fragments:
        """Its fragments, which are numbered after those of the earlier plans."""
        self.changes.append(change := PlanChange(self.clock(), cause))
        fragments = self.later_plans[change] = Fragments(plan, earlier=len(self._estimates))
        self._key_counts |= plan.key_counts
        self._expect(fragments.all)
        return fragments

    def _expect(self, fragments: Iterable[Fragment]) -> None:
        self._estimates |= {fragment.buffer: fragment.rows for fragment in fragments}

    def _note_sent(
        self,
        movement: Movement,
        to: Fragment,
        buffer: Buffer,
        rows: pa.Table | None,
        refusal: str = "",
    ) -> None:
        record = self.record(movement, to.engine, buffer)
        record.finished, record.target = record.started, to.buffer
        if rows is None:
            record.note = refusal
        else:
            record.rows, record.bytes = len(rows), rows.get_total_buffer_size()
