"""The Spark engine."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, ClassVar, TypeVar
from weakref import WeakKeyDictionary

from thalweg.algebra.tables import Table
from thalweg.cancellation import abandonable
from thalweg.engines.interface import CostProfile, SourceOptions
from thalweg.engines.spark.catalog import catalog
from thalweg.engines.spark.catalog.fields import usual_field
from thalweg.engines.spark.dialect.dialect import SparkDialect
from thalweg.engines.spark.driver.address import require_url
from thalweg.engines.spark.snapshot import SparkSnapshot
from thalweg.engines.sql.caching import CachingEngine
from thalweg.engines.sql.driver.link import LOOPBACK_LATENCY
from thalweg.engines.sql.engine import Variant
from thalweg.engines.sql.quoting import as_subquery, backquoted
from thalweg.engines.visibility import seen_as
from thalweg.errors import DataError, QueryError, SourceError
from thalweg.lazy import lazy_property

if TYPE_CHECKING:
    from thalweg.engines.spark.driver.connection import Session

T = TypeVar("T")

PROFILE = CostProfile(  # of one core, from timings of Spark 4.3 on TPC-H in Parquet
    statement=0.4,
    scan_row=2e-8,
    scan_byte=3e-9,
    columnar=True,
    join_row=8e-8,
    aggregate_row=6e-8,
    group=5e-7,
    sort_row=2e-8,
    operation=3e-9,
    decimal_operation=1e-7,
    fetch_row=3e-7,
    fetch_value=1.5e-7,
    ship_value=1.5e-6,
    max_shipped_values=50_000_000,
    bandwidth=1e8,
)
_EIGHT_CORES = replace(PROFILE, workers=8, latency=LOOPBACK_LATENCY)
_UNREADABLE = re.compile(r"[\\*?\[\]{}]|/[_.][^/]*$|\._COPYING_$")  # a glob to Spark, or hidden


class SparkEngine(CachingEngine):
    kind = "spark"
    takes_outside_work = True
    parallelizes_statements = True
    counts_shipped_rows = True
    variants: ClassVar[Mapping[str, Variant]] = {
        "spark": Variant(SparkDialect, _EIGHT_CORES, usual_field, transactional=False)
    }

    def __init__(self, name: str, source: object, options: SourceOptions | None = None) -> None:
        super().__init__(name, options)
        if self.options.types:
            raise QueryError(f"{name} is a Spark cluster, whose columns take no other types")
        if isinstance(source, str):
            require_url(name, source)
        try:
            from thalweg.engines.spark.driver import connection
        except ImportError as error:
            raise SourceError(f"{name} needs pip install 'thalweg[spark]': {error}") from None
        self._connection = connection
        self._cluster = connection.Cluster(name, source, self.options)
        self._mirrors: WeakKeyDictionary[Table, Table | None] = WeakKeyDictionary()

    @lazy_property
    def dialect(self) -> SparkDialect:
        return SparkDialect()

    @lazy_property
    def profile(self) -> CostProfile:
        return self._ask(_measured_profile)

    def in_time_zone(self, time_zone: str) -> SparkEngine:
        other = self._copy_for_time_zone(time_zone)
        other._cluster = self._cluster.in_time_zone(time_zone)
        return other

    def session(self) -> Session:
        return self._connection.Session(self._cluster)

    def _ask(self, question: Callable[[Session], T]) -> T:
        """In a session of its own. Closing that stops its work, if the cluster still answers."""
        with closing(self.session()) as session:
            return abandonable(partial(question, session))

    def look_up(self, name: str, schema: str | None) -> Table | None:
        path = [*schema.split("."), name] if schema else [name]
        shown, reference = ".".join([self.name, *path]), ".".join(map(backquoted, path))

        def describe(session: Session) -> Table:
            table = catalog.described(session, self.name, shown, reference)
            return catalog.analyzed(session, table)

        with suppress(self._connection.Missing):
            return self._ask(describe)
        return None

    def table_names(self) -> list[tuple[str | None, str]]:
        return self._ask(catalog.table_names)

    def native(self, sql: str) -> Table:
        shown, reference = f"{self.name}.query", as_subquery(sql)
        return self._ask(lambda session: catalog.described(session, self.name, shown, reference))

    def sees(self, path: str) -> bool:
        return self.seen_as(path) is not None

    def seen_as(self, path: str) -> str | None:
        return seen_as(self.options.visible, path)

    def mirror(self, table: Table) -> Table | None:
        if table not in self._mirrors:
            self._mirrors[table] = self._mirror(table)
        return self._mirrors[table]

    def snapshot(self, tables: Sequence[Table]) -> SparkSnapshot:
        return SparkSnapshot(self, self.session(), tables)

    def close(self) -> None:
        self._cluster.close()

    def _mirror(self, table: Table) -> Table | None:
        """Only the columns that Spark reads as DuckDB does: not those named by a folder."""
        paths = [path for file in table.files if (path := self.seen_as(file))]
        if not paths or len(paths) < len(table.files) or any(map(_UNREADABLE.search, paths)):
            return None
        reference = f"<files of {table.name}>"
        try:
            found = self._ask(
                lambda session: catalog.described(session, self.name, table.name, reference, paths)
            )
        except (SourceError, DataError):  # such as a type that Spark cannot read
            return None
        folders = {key.lower() for file in table.files for key in re.findall("/([^/=]+)=", file)}
        alike = {(f.name, f.type) for f in found.fields if f.read == "{0}"}
        fields = (f for f in table.fields if (f.name, f.type) in alike)
        kept = tuple(field for field in fields if field.name.lower() not in folders)
        return replace(found, fields=kept, rows=table.rows)


def _measured_profile(session: Session) -> CostProfile:
    """A range is split among as many tasks as the cluster has cores."""
    splits = re.search(r"splits=(\d+)", session.explain("SELECT * FROM range(1000000)"))
    began = perf_counter()
    session.schema("SELECT 1")
    return replace(PROFILE, workers=int(splits[1]) if splits else 1, latency=perf_counter() - began)
