"""A finished plan: operators, each placed in an engine, and the transfers between them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from thalweg.algebra.properties import Properties
from thalweg.algebra.relations import Operator, Relation, Scan
from thalweg.algebra.scalars import Buffer, Column, KeySet
from thalweg.algebra.tables import Table
from thalweg.cascades import Unary


@dataclass(eq=False)
class Transfer(Unary[Properties], Operator):
    """Moves rows between DuckDB and a source: as Arrow, or into a database as constants."""

    def _shape(self) -> Properties:
        return Properties(self.input.props.columns, not_null=self.input.props.not_null)


@dataclass(frozen=True, eq=False)
class Step:
    """One operator of a plan. Its operator's inputs are the operators of its inputs."""

    operator: Relation
    engine: str  # where its rows come out
    inputs: tuple[Step, ...]
    rows: float  # estimated
    cost: float  # estimated seconds, inputs included
    note: str = ""
    subsumed: bool = False  # a scan that the step above reads through an index, at its own cost
    props: Properties | None = None  # those of its group in the memo

    def walk(self) -> Iterator[Step]:
        pending = [self]
        while pending:
            yield (step := pending.pop())
            pending.extend(reversed(step.inputs))

    def tables_by_fragment(self) -> list[list[Table]]:
        """The tables that are scanned between each transfer and the next."""
        fragments: list[list[Table]] = [[]]
        pending = [(self, fragments[0])]
        while pending:
            step, tables = pending.pop()
            if isinstance(step.operator, Transfer):
                fragments.append(tables := [])
            elif isinstance(step.operator, Scan):
                tables.append(step.operator.table)
            pending += [(input, tables) for input in step.inputs]
        return fragments


class Computed(NamedTuple):
    """Where a fragment's rows are, and how many."""

    buffer: Buffer
    rows: float


class Timing(NamedTuple):
    """Of a fetch that had its source to itself. All are seconds."""

    actual: float
    estimated: float
    sending: float  # the part of the estimate that is for moving its rows


class Adapter(Protocol):
    """What a running plan may ask of the optimizer. A fragment is known by its `top` step."""

    def is_speculative(self, top: Step, fragment: Relation) -> bool:
        """Whether a fragment could turn out far slower than a plan that only fetches tables."""

    def patience(self, top: Step, estimated: float, scans: Sequence[Scan]) -> float:
        """The seconds after which to give a fragment up, and fetch these scans' tables."""

    def plain_plan(self, scans: Sequence[Scan]) -> PhysicalPlan:
        """A plan for the whole query, in which these scans' sources do nothing speculative."""

    def is_worth_replanning(
        self, top: Step, rows: int, dependent: float, independent: float
    ) -> bool:
        """Given a fragment's actual rows, and the estimated seconds of work that could change.

        The `dependent` work waits for those rows, and the `independent` work does not.
        """

    def rest(self, done: Mapping[Step, Computed]) -> PhysicalPlan | None:
        """A plan that reads what is done, and computes the rest of the query."""

    def note_finished(self, top: Step, rows: int, timing: Timing | None) -> None: ...

    def note_overrun(self, top: Step, seconds: float, plain_seconds: float) -> None: ...


@dataclass(frozen=True, eq=False)
class PhysicalPlan:
    root: Step
    columns: tuple[Column, ...]
    names: tuple[str, ...]
    key_limits: Mapping[KeySet, int] = field(default_factory=dict)  # past this, drop the filter
    minimums: Mapping[Buffer, int] = field(default_factory=dict)  # short of this, fall back
    fallback: Callable[[], PhysicalPlan] | None = None
    without_rounds: Callable[[], PhysicalPlan] | None = None  # for a recursion that runs too long
    after_failure: Callable[[], PhysicalPlan | None] = lambda: None  # of work done ahead of a join
    key_counts: Mapping[KeySet, float] = field(default_factory=dict)  # estimated
    adapter: Adapter | None = None  # with none, it runs as it is
