"""What the optimizer knows of a stored table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from thalweg.algebra.types import BIGINT, BOOLEAN, SqlType

LOCAL = "duckdb"
"""The name of the embedded engine, which holds files, DataFrames and local tables."""


@dataclass(frozen=True, eq=False)
class Statistics:
    """The values of one column, as the Python objects that literals hold. They affect only cost."""

    distinct: float | None = None
    null_fraction: float = 0.0
    width: float | None = None
    common: Mapping[Any, float] = field(default_factory=dict)  # value to its share of all rows
    histogram: tuple[Any, ...] = ()  # ascending bounds of equally full buckets of the other values
    correlation: float = 0.0  # between value order and storage order


@dataclass(frozen=True, eq=False)
class Field:
    """One column of a table, with the type that it has once copied into DuckDB."""

    name: str
    type: SqlType
    nullable: bool = True
    statistics: Statistics = Statistics()
    stored_type: str = ""  # in the source's own words
    collation: str | None = None  # set where the source's comparison needs care
    read: str = "{0}"  # source SQL that turns the stored value, {0}, into the copied one


ROWID = Field("rowid", BIGINT)
"""A row's place, which any table has without listing it."""

ROUND = Field("round", BOOLEAN)
"""That of the column which ties a recursive CTE's working table to its step. It has no values."""


@dataclass(frozen=True, eq=False)
class Table:
    """A table or view of one engine. An engine may subclass it to remember more."""

    engine: str
    name: str  # as users write it, for plans and errors
    reference: str  # what follows FROM in the engine's own SQL
    fields: tuple[Field, ...]
    rows: float
    keys: tuple[tuple[str, ...], ...] = ()  # enforced, and still unique once copied
    indexes: tuple[tuple[str, ...], ...] = ()  # the leading plain columns of each ordered index
    scan_factor: float = 1.0  # how many times dearer a scan is than the engine's profile says
    files: tuple[str, ...] = ()  # the Parquet files that it is, which a cluster may read too
    transactional: bool = True  # every statement on one snapshot sees the same rows of it
    is_view: bool = False
    # The parts that it is planned and searched in: partitions, child tables or a view's branches.
    partitions: int = field(default=1, kw_only=True)
    # Each column whose value rules partitions out, and how many ways it divides them.
    partition_keys: tuple[tuple[str, int], ...] = field(default=(), kw_only=True)

    def partitions_reached(self, column: str, values: float) -> float:
        """At most how many partitions hold the rows that have one of so many values."""
        ways = dict(self.partition_keys).get(column, 1)
        return max(self.partitions * min(values / ways, 1.0), 1.0)

    def __repr__(self) -> str:
        return self.name
