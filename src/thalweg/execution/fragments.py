"""Cut a plan at its transfers and buffers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from thalweg.algebra.plan import PhysicalPlan, Step, Transfer
from thalweg.algebra.relations import (
    Filter,
    Materialize,
    Project,
    Read,
    Recursion,
    Relation,
    Scan,
    SetKind,
    SetOperation,
    Sort,
    With,
    map_inputs,
    walk,
)
from thalweg.algebra.runtime_filters import key_set_filters
from thalweg.algebra.scalars import (
    Buffer,
    Column,
    KeySet,
    RuntimeFilter,
    Scalar,
    SortKey,
    columns_of,
    in_order,
)
from thalweg.algebra.sharing import TableKey, merged, read_apart, reader, remote_scans, replaced
from thalweg.algebra.tables import LOCAL, Table
from thalweg.engines.interface import Request
from thalweg.errors import SourceError
from thalweg.recursion import recursive


class Rounds(NamedTuple):
    recursion: Recursion
    body: tuple[Fragment, ...]  # those that depend on the working table, the step's own last


class Selection(NamedTuple):
    """Stored columns of a buffer, sorted by its stored `keys` in the directions of `order`."""

    buffer: Buffer
    columns: list[Column]
    keys: list[Column]
    order: tuple[SortKey, ...]


@dataclass(eq=False)
class Fragment:
    """Work for one engine. Its leaves are that engine's tables, and reads of other fragments."""

    engine: str
    relation: Relation
    columns: tuple[Column, ...]
    buffer: Buffer  # where its rows go
    rows: float  # estimated
    cost: float  # estimated seconds, without the fragments that it reads
    probed: frozenset[Relation] = frozenset()
    top: Step | None = None  # unless it stands in for a fragment that could not be sent
    moving: float = 0.0  # the part of its cost that is for moving its rows
    repeated: bool = False  # it runs in each round of a recursion, so its rows are never final
    rounds: Rounds | None = None  # set on the fragment that gathers the rows of those rounds

    def __post_init__(self) -> None:
        self.leaves = [node for node in walk(self.relation) if not node.inputs]
        self.reads: list[Read] = []
        self.tables: list[Table] = []
        self.key_sets: list[KeySet] = []
        self.needs: set[Buffer] = set()
        for leaf in self.leaves:
            if isinstance(leaf, Read):
                self.reads.append(leaf)
                self.needs.add(leaf.buffer)
            elif isinstance(leaf, Scan):
                self.tables.append(leaf.table)
                for filter in key_set_filters(leaf.predicates):
                    if filter.key_set not in self.key_sets:
                        self.key_sets.append(filter.key_set)
                        self.needs.add(filter.key_set.buffer)

    def as_selection(self) -> Selection | None:
        """If it only picks, renames and sorts the columns of one buffer."""
        relation, columns = self.relation, list[Scalar](self.columns)
        order: tuple[SortKey, ...] = ()
        while not isinstance(relation, Read):
            if isinstance(relation, Project):
                assigned = dict[Scalar, Scalar](relation.assignments)
                columns = [assigned.get(column, column) for column in columns]
            elif isinstance(relation, Sort) and not order:
                order = relation.order
                columns += [key.column for key in order]
            else:
                return None
            relation = relation.input
        stored = dict[Scalar, Column](zip(relation.columns, relation.stored, strict=True))
        picked = [stored[column] for column in columns if column in stored]
        if len(picked) < len(columns):
            return None
        width = len(self.columns)
        return Selection(relation.buffer, picked[:width], picked[width:], order)

    def request(
        self,
        shipped: Mapping[Buffer, pa.Table],
        keys: Mapping[KeySet, pa.Table],
        last: bool = False,
    ) -> Request:
        return Request(
            self.relation, self.columns, self.rows, self.cost, shipped, keys, self.probed, last
        )

    def fallback(self) -> list[Fragment]:
        """Fragments that send less, for when the source cannot take this one.

        Every operator above a shipped input moves to DuckDB, and so does the topmost in any case.
        For `Aggregate(Join(Scan orders, Read shipped))`, the source is left with the scan.
        """
        fragments = self._localized(fetched_once=set())
        apart = read_apart(fragment.tables for fragment in fragments)
        return self._localized(fetched_once=apart) if apart else fragments

    def _localized(self, fetched_once: set[TableKey]) -> list[Fragment]:
        fetches: list[Fragment] = []
        top = (
            _with_fewer_conditions(self.relation)
            if isinstance(self.relation, Scan)
            else self.relation
        )

        def fetch(relation: Relation) -> Fragment:
            columns = in_order(relation.props.columns)
            buffer = Buffer(f"{self.buffer}.{len(fetches) + 1}")
            fetches.append(Fragment(self.engine, relation, columns, buffer, self.rows, self.cost))
            return fetches[-1]

        for key, scans in remote_scans(top).items():
            if key in fetched_once:
                shared = merged(scans)
                buffer = fetch(shared).buffer
                top = replaced(top, {scan: reader(scan, shared, buffer) for scan in scans})

        @recursive
        def localize(relation: Relation) -> Relation:
            if relation is top or any(isinstance(node, Read) for node in walk(relation)):
                return map_inputs(relation, localize)
            fragment = fetch(relation)
            return Read(fragment.buffer, fragment.columns, fragment.columns)

        local = localize(top)
        return [*fetches, Fragment(LOCAL, local, self.columns, self.buffer, self.rows, self.cost)]


def _with_fewer_conditions(scan: Scan) -> Filter:
    """The same rows, with the later half of the scan's conditions above it."""
    conditions = [p for p in scan.predicates if not isinstance(p, RuntimeFilter)]
    if not conditions:
        raise SourceError(f"Even a plain read of {scan.table.name} is too large for its source")
    half = len(conditions) // 2
    late = tuple(conditions[half:])
    early = (*conditions[:half], *(p for p in scan.predicates if isinstance(p, RuntimeFilter)))
    needed = scan.props.columns | columns_of(late)
    return Filter(scan.replace(predicates=early, keep=needed), late, keep=scan.props.columns)


class Fragments:
    """The fragments of a plan, with the one that gives its result last."""

    def __init__(self, plan: PhysicalPlan, earlier: int = 0) -> None:
        """They are numbered after so many of `earlier` plans."""
        self.plan = plan
        self._earlier = earlier
        self.all: list[Fragment] = []
        self.of_step: dict[Step, Fragment] = {}  # by the step that produces their rows
        self._probed = frozenset([step.operator for step in plan.root.walk() if step.subsumed])
        self._add(plan.root, Buffer("result"), plan.columns, 0.0)
        self.root = self.all[-1]

    def _add(
        self, step: Step, buffer: Buffer | None, columns: tuple[Column, ...], moving: float
    ) -> Fragment:
        first = len(self.all)
        relation = self._relation(step)
        cost = step.cost + moving - sum(fragment.cost for fragment in self.all[first:])
        buffer = buffer or Buffer(f"f{self._earlier + len(self.all) + 1}")
        probed = self._probed and self._probed.intersection(walk(relation))
        self.all.append(
            Fragment(step.engine, relation, columns, buffer, step.rows, cost, probed, step, moving)
        )
        self.of_step[step] = self.all[-1]
        return self.all[-1]

    @recursive
    def _relation(self, step: Step) -> Relation:
        match step.operator:
            case Transfer() | Materialize():
                fragment = self._stored(step, None)
                return Read(fragment.buffer, fragment.columns, fragment.columns)
            case With(buffer=buffer):
                self._stored(step.inputs[0], buffer)
                return self._relation(step.inputs[1])
        return step.operator.with_inputs([self._relation(input) for input in step.inputs])

    def _recursion(self, step: Step, recursion: Recursion, buffer: Buffer) -> Fragment:
        """The start fills the working table, so the first round runs like any other fragments."""
        start = self._stored(step.inputs[0], recursion.buffer)
        first = len(self.all)
        last = self._stored(step.inputs[1], None)
        parts, changing = self.all[first:], {start.buffer}
        while more := [f for f in parts if f.buffer not in changing and f.needs & changing]:
            changing.update(fragment.buffer for fragment in more)
        body = tuple([fragment for fragment in parts if fragment.buffer in changing])
        for fragment in (start, *body):
            fragment.repeated = True
        reads = tuple([Read(part.buffer, part.columns, part.columns) for part in (start, last)])
        columns, branches = recursion.columns, (recursion.start, recursion.step)
        union = SetOperation(reads, SetKind.UNION_ALL, columns, branches)
        cost = step.cost - sum([input.cost for input in step.inputs])
        rounds = Rounds(recursion, body)
        self.all.append(Fragment(LOCAL, union, columns, buffer, step.rows, cost, rounds=rounds))
        self.of_step[step] = self.all[-1]
        return self.all[-1]

    def _stored(self, step: Step, buffer: Buffer | None) -> Fragment:
        """The fragment that computes a step's rows. Moving or keeping them needs no other."""
        top = step
        while True:
            if isinstance(step.operator, Materialize) and buffer is None:
                buffer = step.operator.buffer
            elif isinstance(step.operator, Recursion):
                assert buffer is not None
                return self._recursion(step, step.operator, buffer)
            elif not isinstance(step.operator, Transfer):
                columns = in_order(step.operator.props.columns)
                return self._add(step, buffer, columns, top.cost - step.cost)
            step = step.inputs[0]
