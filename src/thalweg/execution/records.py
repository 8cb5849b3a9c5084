"""What happened while a query ran."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from thalweg.algebra.scalars import Buffer


class Movement(StrEnum):
    FETCH = "fetch"  # from a source
    SHIP = "ship"  # to a source
    KEYS = "keys"  # to a source
    LOCAL = "local"  # computed in DuckDB, and left there


@dataclass(eq=False)
class Record:
    """The rows of one buffer on one journey. Times are seconds since the query began to run."""

    movement: Movement
    source: str
    buffer: Buffer
    estimated_rows: float
    started: float
    finished: float | None = None
    rows: int = 0
    bytes: int = 0
    statements: list[str] = field(default_factory=list, repr=False)
    note: str = ""
    target: Buffer | None = None  # of the fragment that was sent these rows or keys

    @property
    def seconds(self) -> float:
        return 0.0 if self.finished is None else self.finished - self.started


@dataclass(frozen=True)
class PlanChange:
    """A running query has turned to another plan."""

    at: float  # seconds since it began to run
    cause: str


@dataclass
class Stats:
    """They grow for as long as a result is still streaming."""

    planning_seconds: float = 0.0
    records: list[Record] = field(default_factory=list)
    changes: list[PlanChange] = field(default_factory=list)
    reused_plan: bool = False  # it was made for an earlier run of the statement

    @property
    def transfers(self) -> list[Record]:
        return [record for record in self.records if record.movement is not Movement.LOCAL]

    @property
    def rows_moved(self) -> int:
        """Rows fetched from the sources, plus rows and keys sent to them."""
        return sum(record.rows for record in self.transfers)

    @property
    def running_seconds(self) -> float:
        return max((record.finished or 0.0 for record in self.records), default=0.0)
