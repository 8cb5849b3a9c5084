"""A plan as plain data, from which every picture of it is drawn."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import NamedTuple

from thalweg.algebra.plan import PhysicalPlan, Step, Transfer
from thalweg.algebra.relations import Materialize, Read, Scan
from thalweg.algebra.scalars import Buffer
from thalweg.algebra.tables import LOCAL
from thalweg.engines.duckdb.dialect import DuckDbDialect
from thalweg.engines.interface import Engine
from thalweg.engines.sql.writing.writer import FromItem, write
from thalweg.execution import Fragments, PlanChange, Record, Stats
from thalweg.execution.fragments import Fragment
from thalweg.execution.records import Movement
from thalweg.execution.rounds import over_all_rounds
from thalweg.explain.labels import Labels, masked
from thalweg.recursion import recursive


class Analysis(NamedTuple):
    """What was learned by running a plan."""

    fragments: Fragments
    stats: Stats
    rows: Mapping[Step, int]  # of the operators that were counted
    later_plans: Mapping[PlanChange, Fragments]


@dataclass
class Node:
    operator: str
    detail: str
    engine: str
    rows: float  # estimated
    cost: float  # estimated seconds, inputs included
    note: str = ""
    fragment: str | None = None  # the one whose rows it passes on, if it only does that
    actual_rows: int | None = None
    actual_seconds: float | None = None  # of a whole fragment, without those that it waited for
    inputs: list[Node] = field(default_factory=list)

    @property
    def own_inputs(self) -> list[Node]:
        """Those in the same fragment."""
        if self.fragment or self.operator == "Recursion":
            return []
        if self.operator == "With":  # whose first input, the shared query, is a fragment by itself
            return self.inputs[1:]
        return self.inputs

    def walk(self) -> Iterator[Node]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending.extend(reversed(node.inputs))


@dataclass
class FragmentOutline:
    """A fragment: one statement's worth of work for one engine."""

    name: str
    engine: str
    kind: str
    tables: list[str]
    sql: str  # with names in place of keys and shipped rows
    root: Node
    started: float | None = None
    finished: float | None = None
    statements: int | None = None  # how many it was sent as


@dataclass
class Flow:
    """Rows or keys that one fragment takes from another."""

    origin: str
    target: str
    movement: Movement
    rows: float  # estimated
    actual_rows: int | None = None
    note: str = ""


class Change(NamedTuple):
    """A change of plan while the query ran."""

    at: float
    cause: str
    outline: Outline | None  # of the new plan, unless only one fragment was replaced


class Outline:
    def __init__(
        self,
        plan: PhysicalPlan,
        engines: Mapping[str, Engine],
        analysis: Analysis | None,
        earlier: Sequence[Fragment] = (),
    ) -> None:
        """The plan may read the fragments of `earlier` plans of the same run."""
        self._engines = engines
        self._key_counts = plan.key_counts
        self._plan_fragments = fragments = analysis.fragments if analysis else Fragments(plan)
        self._records: Sequence[Record] = (
            over_all_rounds(analysis.stats.records, fragments.all) if analysis else ()
        )
        self._counts = analysis.rows if analysis else {}
        self._by_buffer = {fragment.buffer: fragment for fragment in (*earlier, *fragments.all)}
        self._names = _unique_names(self._by_buffer)
        self.stats = analysis.stats if analysis else None
        self.labels = Labels([step.operator for step in plan.root.walk()])
        self.nodes: dict[Step, Node] = {}
        self.root = self._node(plan.root)
        steps = {fragment.buffer: step for step, fragment in fragments.of_step.items()}
        needs = {
            f.buffer: [o.buffer for o in fragments.all if o.buffer in f.needs]
            for f in fragments.all
        }
        in_turn = TopologicalSorter(needs).static_order()
        self.fragments = [
            self._outlined(self._by_buffer[buffer], steps[buffer]) for buffer in in_turn
        ]
        self.flows = [flow for each in fragments.all for flow in self._flows(each)]
        self.changes = [*self._changes(analysis)] if analysis and not earlier else []

    def _changes(self, analysis: Analysis) -> Iterator[Change]:
        earlier = list(analysis.fragments.all)
        for change in analysis.stats.changes:
            outline = None
            if (later := analysis.later_plans.get(change)) is not None:
                outline = Outline(
                    later.plan, self._engines, analysis._replace(fragments=later), earlier
                )
                earlier += later.all
            yield Change(change.at, masked(change.cause), outline)

    @recursive
    def _node(self, step: Step) -> Node:
        operator = step.operator
        node = Node(*self.labels.operator(operator), step.engine, step.rows, step.cost, step.note)
        node.inputs = [self._node(input) for input in step.inputs]
        node.actual_rows = self._counts.get(step)
        if step.subsumed:
            node.note = "read in part"
        if isinstance(operator, Transfer | Materialize):
            self._describe_transfer(node, step)
        elif isinstance(operator, Read):
            node.fragment = self._names[operator.buffer]
        fragment = self._plan_fragments.of_step.get(step)
        if fragment and (record := self._record_of(fragment.buffer)):
            node.actual_rows, node.actual_seconds = record.rows, record.seconds
            node.note = record.note or node.note
        self.nodes[step] = node
        return node

    def _describe_transfer(self, node: Node, step: Step) -> None:
        of_step = self._plan_fragments.of_step
        fragment = next(of_step[below] for below in step.inputs[0].walk() if below in of_step)
        node.fragment, node.actual_rows = self._names[fragment.buffer], node.inputs[0].actual_rows
        if isinstance(step.operator, Materialize):
            return
        if step.engine == LOCAL:
            node.operator, node.detail = "Fetch", f"{fragment.buffer} from {fragment.engine}"
        else:
            node.operator, node.detail = "Ship", f"{fragment.buffer} to {step.engine}"

    def _record_of(self, buffer: Buffer) -> Record | None:
        """Of the work that filled the buffer, if the plan was analyzed."""
        return next((r for r in self._records if r.buffer is buffer and r.target is None), None)

    def _outlined(self, fragment: Fragment, step: Step) -> FragmentOutline:
        scans = (leaf for leaf in fragment.leaves if isinstance(leaf, Scan))
        tables = list(dict.fromkeys(s.table.name.removeprefix(f"{step.engine}.") for s in scans))
        kind, sql = self._engines[fragment.engine].kind, masked(self._sql(fragment))
        name = self._names[fragment.buffer]
        outlined = FragmentOutline(name, fragment.engine, kind, tables, sql, self.nodes[step])
        if record := self._record_of(fragment.buffer):
            outlined.started, outlined.finished = record.started, record.started + record.seconds
            outlined.statements = len(record.statements) or None
        return outlined

    def _sql(self, fragment: Fragment) -> str:
        if fragment.engine != LOCAL:
            return self._engines[fragment.engine].describe(fragment.request({}, {}))
        buffers = {
            read.buffer: FromItem.named(read.buffer.name, self._by_buffer[read.buffer].columns)
            for read in fragment.reads
        }
        return write(fragment.relation, fragment.columns, DuckDbDialect(), buffers)

    def _flows(self, target: Fragment) -> Iterator[Flow]:
        sent = [record for record in self._records if record.target is target.buffer]
        for buffer in dict.fromkeys(read.buffer for read in target.reads):
            origin = self._by_buffer[buffer]
            if target.engine != LOCAL:
                yield self._sent(buffer, target, Movement.SHIP, origin.rows, sent)
                continue
            movement = Movement.LOCAL if origin.engine == LOCAL else Movement.FETCH
            record = self._record_of(buffer)
            rows = record.rows if record else None
            yield Flow(self._names[buffer], self._names[target.buffer], movement, origin.rows, rows)
        for keys in target.key_sets:
            yield self._sent(keys.buffer, target, Movement.KEYS, self._key_counts[keys], sent)

    def _sent(
        self, buffer: Buffer, target: Fragment, movement: Movement, rows: float, sent: list[Record]
    ) -> Flow:
        """Takes its record from `sent`, since one buffer may supply several sets of keys."""
        flow = Flow(self._names[buffer], self._names[target.buffer], movement, rows)
        if record := next((r for r in sent if r.buffer is buffer and r.movement is movement), None):
            sent.remove(record)
            flow.actual_rows, flow.note = record.rows, record.note
        return flow


def _unique_names(buffers: Iterable[Buffer]) -> dict[Buffer, str]:
    """A shared query has the name that the user gave it, which may be taken."""
    named: dict[str, Buffer] = {}
    for buffer in buffers:
        name = buffer.name
        while named.setdefault(name, buffer) is not buffer:
            name += "'"
    return {buffer: name for name, buffer in named.items()}
