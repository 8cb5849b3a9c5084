"""The systems under test. Each runs in a worker process, and times itself there.

The peer's virtual environment imports this module too, so each system imports its own libraries.
"""

import json
import pickle
import sys
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from importlib import metadata, resources
from typing import Any
from urllib.parse import urlsplit

import duckdb

from testbed.parameters import PARAMETER, Values
from testbed.placement import Placement, oracle_over

DIGEST = """count(*),
    sum(coalesce(TRY_CAST(COLUMNS(*) AS DOUBLE), length(COLUMNS(*)::VARCHAR)))"""
"""Stands for a result that is too large to compare row by row."""


@dataclass
class Timing:
    seconds: float
    columns: list[str]
    types: list[str]
    rows: list[Any]
    details: dict[str, Any] = field(default_factory=dict)


class System(ABC):
    name: str
    session: Any

    @abstractmethod
    def __init__(self, placement: Placement, remember: bool) -> None:
        """With `remember`, a system may keep the plans of earlier runs."""

    def title(self) -> str:
        return self.name

    def warm_up(self, sql: str) -> None:
        """Load the catalogs and statistics that a query needs, without running it."""
        self.session.execute(f"EXPLAIN {sql}").fetchall()

    def time_rows(self, sql: str, values: Values | None = None) -> Timing:
        start = time.perf_counter()
        result = self.run(sql, values)
        rows = result.fetchall()
        seconds = time.perf_counter() - start
        return Timing(seconds, *self.heading(result), rows, self.details(result))

    def time_series(
        self, sql: str, series: list[Values], least_runs: int, seconds: float
    ) -> list[Timing]:
        """A run with each of the values in turn. Those after the first go on for so long."""
        timings = [self.time_rows(sql, series[0])]
        deadline = time.perf_counter() + seconds
        for values in series[1:]:
            if len(timings) > least_runs and time.perf_counter() > deadline:
                break
            timings.append(self.time_rows(sql, values))
        return timings

    def time_arrow(self, sql: str) -> Timing:
        start = time.perf_counter()
        result = self.session.sql(sql)
        table = self.to_arrow(result)
        seconds = time.perf_counter() - start
        digest = duckdb.connect().from_arrow(table).aggregate(DIGEST)
        types = [str(kind) for kind in digest.types]
        return Timing(seconds, digest.columns, types, digest.fetchall(), self.details(result))

    def run(self, sql: str, values: Values | None) -> Any:
        return self.session.execute(sql, values)

    def heading(self, result: Any) -> tuple[list[str], list[str]]:
        """The names and types of the columns. A peer's are not checked."""
        return [], []

    def to_arrow(self, result: Any) -> Any:
        return result.to_arrow_table()

    def details(self, result: Any) -> dict[str, Any]:
        return {}


class Thalweg(System):
    def __init__(self, placement: Placement, remember: bool) -> None:
        self.name = f"Thalweg {metadata.version('thalweg')}"
        self.session = placement.connect(remember=remember)

    def warm_up(self, sql: str) -> None:
        self.session.explain(sql)

    def explain(self, sql: str) -> str:
        return str(self.session.explain(sql, analyze=True))

    def run(self, sql: str, values: Values | None) -> Any:
        return self.session.sql(sql, values)

    def heading(self, result: Any) -> tuple[list[str], list[str]]:
        return list(result.columns), [str(kind) for kind in result.types]

    def to_arrow(self, result: Any) -> Any:
        return result.to_arrow()

    def details(self, result: Any) -> dict[str, Any]:
        stats = result.stats
        return {
            "planning_seconds": stats.planning_seconds,
            "rows_moved": stats.rows_moved,
            "transfers": [
                {"source": t.source, "estimated_rows": t.estimated_rows, "rows": t.rows}
                for t in stats.transfers
            ],
        }


class DuckDB(System):
    """DuckDB with each database attached, and every setting at its default but the progress bar."""

    def __init__(self, placement: Placement, remember: bool) -> None:
        self.name = f"DuckDB {duckdb.__version__}" + (" ATTACH" if placement.databases else "")
        self.session = oracle_over(placement.local, time_zone=placement.time_zone)
        self.session.execute("SET enable_progress_bar = false")
        for name, url in placement.databases.items():
            self._attach(name, url)
        for view in placement.views:
            self.session.execute(view)

    def run(self, sql: str, values: Values | None) -> Any:
        """With parameters, `execute` is the quicker of DuckDB's two calls."""
        return self.session.execute(sql, values) if values else self.session.sql(sql)

    def _attach(self, name: str, url: str) -> None:
        engine = {"postgresql": "postgres", "mysql": "mysql", "": "sqlite"}[urlsplit(url).scheme]
        _load_extension(self.session, f"{engine}_scanner")
        address = url.replace("'", "''")
        self.session.execute(f"ATTACH '{address}' AS {name} (TYPE {engine}, READ_ONLY)")


class PostgresAlone(System):
    """The query sent whole to PostgreSQL, which holds all of its tables, by plain psycopg."""

    def __init__(self, placement: Placement, remember: bool) -> None:
        import psycopg

        self.session = psycopg.connect(placement.databases["postgres_db"], autocommit=True)
        if not remember:
            self.session.prepare_threshold = None  # a prepared statement would cache its plan
        if placement.time_zone:
            self.session.execute("SELECT set_config('TimeZone', %s, false)", [placement.time_zone])
        self.name = f"PostgreSQL {self.session.info.server_version // 10_000}"

    def time_rows(self, sql: str, values: Values | None = None) -> Timing:
        return super().time_rows(PARAMETER.sub(r"%(\1)s", sql) if values else sql, values)


def print_queries(extension: str) -> None:
    """The numbered queries of DuckDB's extension for a public benchmark, as JSON."""
    session = duckdb.connect()
    _load_extension(session, extension)
    print(json.dumps(session.sql(f"FROM {extension}_queries()").fetchall()))


def _load_extension(session: duckdb.DuckDBPyConnection, name: str) -> None:
    """From its package on PyPI."""
    folder = resources.files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
    session.load_extension(str(folder / f"{name}.duckdb_extension"))


def serve(replies: int) -> None:
    """Make the system that the first message describes, then answer calls of its methods."""
    system_class, *options = pickle.load(sys.stdin.buffer)
    system = None
    with open(replies, "wb") as pipe:
        while sys.stdin.buffer.peek(1):
            method, arguments = pickle.load(sys.stdin.buffer)
            try:
                system = system or system_class(*options)
                reply = getattr(system, method)(*arguments), None
            except Exception as error:
                reply = None, f"{type(error).__name__}: {error}"
            pickle.dump(reply, pipe)
            pipe.flush()
