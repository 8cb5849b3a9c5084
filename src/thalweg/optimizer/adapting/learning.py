"""Draw lessons from the fragments of a running plan."""

from __future__ import annotations

from collections.abc import Mapping

from thalweg.algebra.plan import Step, Timing
from thalweg.algebra.relations import Materialize, Read, Relation, Scan, walk
from thalweg.algebra.runtime_filters import key_set_filters
from thalweg.algebra.scalars import Buffer
from thalweg.algebra.tables import Table
from thalweg.engines.interface import Engine
from thalweg.optimizer.estimates.estimate import error_of
from thalweg.optimizer.history.fingerprints import Fingerprints
from thalweg.optimizer.history.lessons import SIZED, Lessons, Overrun, Size, Work, fragment_digest
from thalweg.optimizer.history.store import History
from thalweg.optimizer.tuning import (
    DOMINANT_SHARE,
    MEMORABLE_ERROR,
    TIMED_SECONDS,
)


class Learner:
    def __init__(
        self, history: History, lessons: Lessons, buffered: Mapping[Buffer, Relation]
    ) -> None:
        """The plan was made with `lessons`, and reads what earlier plans have `buffered`."""
        self._history = history
        self._lessons = lessons
        self._buffered = buffered

    def finished(self, top: Step, rows: int, timing: Timing | None, engine: Engine) -> None:
        if error_of(top.rows, rows) >= MEMORABLE_ERROR:
            self._note_size(top.operator, rows)
        elif timing:
            work = Timing(*[seconds - engine.profile.latency for seconds in timing])
            if work.estimated >= TIMED_SECONDS and work.actual > 0:
                self._note_timing(top, work, engine)

    def overran(self, top: Step, overrun: Overrun) -> None:
        if table := self._first_table(top.operator):
            digest = fragment_digest(top, Fingerprints(self._buffered))
            self._history.note_overrun(table, digest, overrun)

    def _note_size(self, relation: Relation, rows: int) -> None:
        fingerprints = Fingerprints(self._buffered)
        table = self._first_table(relation)
        is_sized = isinstance(fingerprints.essence(relation), SIZED)
        if table and is_sized and not (relation.props.volatile or self._is_reduced(relation)):
            digest, operands = Fingerprints(self._buffered, keys=False).of(relation)
            self._history.note_size(table, digest, Size(rows, operands))

    def _note_timing(self, top: Step, timing: Timing, engine: Engine) -> None:
        """Only a fragment that is mostly one kind of work tells that kind's speed."""
        sending = timing.sending / timing.estimated
        if sending >= DOMINANT_SHARE:
            work = Work.SENDING
        elif 1 - sending >= DOMINANT_SHARE:
            work = Work.PROBING if _probes(top, engine) else Work.READING
        else:
            return
        assumed = self._lessons.slowness.get(engine.name, {}).get(work, 1.0)
        self._history.note_timing(engine, work, assumed * timing.actual / timing.estimated)

    def _operators(self, relation: Relation) -> list[Relation]:
        """All that went into a relation, in this plan and in those before it."""
        operators, pending = [], [relation]
        while pending:
            for node in walk(pending.pop()):
                operators.append(node)
                if isinstance(node, Read) and node.buffer in self._buffered:
                    pending.append(self._buffered[node.buffer])
        return operators

    def _first_table(self, relation: Relation) -> Table | None:
        scans = (node for node in self._operators(relation) if isinstance(node, Scan))
        return next((scan.table for scan in scans), None)

    def _is_reduced(self, relation: Relation) -> bool:
        """Whether keys from outside have taken rows from it, so that its size is not its own."""
        operators = self._operators(relation)
        inside = {node.buffer for node in operators if isinstance(node, Materialize | Read)}
        conditions = (p for node in operators if isinstance(node, Scan) for p in node.predicates)
        return any(filter.key_set.buffer not in inside for filter in key_set_filters(conditions))


def _probes(top: Step, engine: Engine) -> bool:
    """Whether the source was expected to find its rows through an index."""
    for step in top.walk():
        if step.subsumed:
            return True
        if isinstance(scan := step.operator, Scan) and step.engine == engine.name:
            keyed = (filter.args for filter in key_set_filters(scan.predicates))
            if any(engine.indexed(scan.table, arg) for args in keyed for arg in args):
                return True
    return False
