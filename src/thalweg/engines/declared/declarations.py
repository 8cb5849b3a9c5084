"""What a user writes in place of a table or a database."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf

import duckdb

from thalweg.algebra.tables import Statistics, Table
from thalweg.algebra.types import SqlType, sql_type
from thalweg.engines.declared.kinds import Kind
from thalweg.engines.interface import CostProfile, Visible
from thalweg.errors import QueryError
from thalweg.scratch import scratch_cursor

Names = Sequence[str | Sequence[str]]
"""Lists of columns. A name alone is a list of one."""


@dataclass(frozen=True)
class DeclaredTable:
    """`columns` gives each column's DuckDB type. A key is unique, never null, and has an index."""

    rows: float
    columns: Mapping[str, str]
    keys: Names = ()
    indexes: Names = ()
    not_null: Sequence[str] = ()
    statistics: Mapping[str, Statistics] = field(default_factory=dict)
    file: str | None = None  # the Parquet file or glob of a local table, which a cluster may see

    def table(self, engine: str, kind: Kind, path: Sequence[str], shown: str) -> Table:
        """The table that an engine of this kind would find in its catalog."""
        keys = _lists(self.keys)
        indexes = tuple(dict.fromkeys(keys + _lists(self.indexes)))
        self._check(shown, [name for index in indexes for name in index])
        required = {*self.not_null, *(name for key in keys for name in key)}
        leading = {index[0] for index in indexes}
        known = {key[0]: Statistics(self.rows) for key in keys if len(key) == 1}
        known |= self.statistics
        fields = [
            replace(
                kind.field(shown, name, type_named(type), name in leading),
                nullable=name not in required,
                statistics=known.get(name, Statistics()),
            )
            for name, type in self.columns.items()
        ]
        reference = ".".join(map(kind.quote, path))
        files = () if self.file is None else (self.file,)
        table = Table(engine, shown, reference, tuple(fields), self.rows, keys, indexes)
        return replace(table, files=files, transactional=not kind.is_cluster)

    def _check(self, shown: str, indexed: Sequence[str]) -> None:
        if not self.columns:
            raise QueryError(f"{shown} is declared with no columns")
        if not (isinstance(self.rows, int | float) and 0 <= self.rows < inf):
            raise QueryError(f"{shown} cannot have {self.rows!r} rows")
        for name in (*indexed, *self.not_null, *self.statistics):
            if name not in self.columns:
                raise QueryError(f"{shown} is declared with no column named {name}")


@dataclass(frozen=True)
class DeclaredDatabase:
    """Tables by "name" or "schema.name". With no profile, the kind's own, on a loopback link.

    A cluster may be given its size, as `workers`, and the folders that are `visible` to it.
    """

    kind: str
    tables: Mapping[str, DeclaredTable]
    profile: CostProfile | None = None
    workers: int | None = None  # cores
    visible: Visible = ()


def type_named(name: str) -> SqlType:
    try:
        return sql_type(str(scratch_cursor().sqltype(name)))
    except (duckdb.Error, TypeError):
        raise QueryError(f"{name!r} is not a DuckDB type") from None


def _lists(names: Names) -> tuple[tuple[str, ...], ...]:
    listed = [names] if isinstance(names, str) else names
    return tuple((each,) if isinstance(each, str) else tuple(each) for each in listed if each)
