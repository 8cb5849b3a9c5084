"""The systems under test. Each runs in a worker process, and times itself there.

The peer's virtual environment imports this module too, so each system imports its own libraries.
"""

import pickle
import sys
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from importlib import metadata, resources
from typing import Any
from urllib.parse import urlsplit

import duckdb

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
    def __init__(self, placement: Placement) -> None: ...

    def title(self) -> str:
        return self.name

    def warm_up(self, sql: str) -> None:
        """Load the catalogs and statistics that a query needs, without running it."""
        self.session.execute(f"EXPLAIN {sql}").fetchall()

    def time_rows(self, sql: str) -> Timing:
        start = time.perf_counter()
        result = self.session.sql(sql)
        rows = result.fetchall()
        seconds = time.perf_counter() - start
        types = [str(kind) for kind in result.types]
        return Timing(seconds, list(result.columns), types, rows, self.details(result))

    def time_arrow(self, sql: str) -> Timing:
        start = time.perf_counter()
        result = self.session.sql(sql)
        table = self.to_arrow(result)
        seconds = time.perf_counter() - start
        digest = duckdb.connect().from_arrow(table).aggregate(DIGEST)
        types = [str(kind) for kind in digest.types]
        return Timing(seconds, digest.columns, types, digest.fetchall(), self.details(result))

    def to_arrow(self, result: Any) -> Any:
        return result.to_arrow_table()

    def details(self, result: Any) -> dict[str, Any]:
        return {}


class Thalweg(System):
    def __init__(self, placement: Placement) -> None:
        self.name = f"Thalweg {metadata.version('thalweg')}"
        self.session = placement.connect(remember=False)

    def warm_up(self, sql: str) -> None:
        self.session.explain(sql)

    def explain(self, sql: str) -> str:
        return str(self.session.explain(sql, analyze=True))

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

    def __init__(self, placement: Placement) -> None:
        self.name = f"DuckDB {duckdb.__version__}" + (" ATTACH" if placement.databases else "")
        self.session = oracle_over(placement.local, time_zone=placement.time_zone)
        self.session.execute("SET enable_progress_bar = false")
        for name, url in placement.databases.items():
            self._attach(name, url)
        for view in placement.views:
            self.session.execute(view)

    def _attach(self, name: str, url: str) -> None:
        engine = {"postgresql": "postgres", "mysql": "mysql", "": "sqlite"}[urlsplit(url).scheme]
        scanner = resources.files(f"duckdb_extension_{engine}_scanner").joinpath(
            "extensions", f"v{duckdb.__version__}", f"{engine}_scanner.duckdb_extension"
        )
        self.session.load_extension(str(scanner))
        address = url.replace("'", "''")
        self.session.execute(f"ATTACH '{address}' AS {name} (TYPE {engine}, READ_ONLY)")


class PostgresAlone(System):
    """The query sent whole to the one database that holds every table."""

    def __init__(self, placement: Placement) -> None:
        import psycopg

        [url] = placement.databases.values()
        # A prepared statement would cache its plan.
        self.session = psycopg.connect(url, autocommit=True, prepare_threshold=None)
        if placement.time_zone:
            self.session.execute("SELECT set_config('TimeZone', %s, false)", [placement.time_zone])
        self.name = f"PostgreSQL {self.session.info.server_version // 10_000}"

    def time_rows(self, sql: str) -> Timing:
        start = time.perf_counter()
        rows = self.session.execute(sql).fetchall()
        return Timing(time.perf_counter() - start, [], [], rows)


def serve(replies: int) -> None:
    """Make the system that the first message describes, then answer calls of its methods."""
    system_class, placement = pickle.load(sys.stdin.buffer)
    system = None
    with open(replies, "wb") as pipe:
        while sys.stdin.buffer.peek(1):
            method, arguments = pickle.load(sys.stdin.buffer)
            try:
                system = system or system_class(placement)
                reply = getattr(system, method)(*arguments), None
            except Exception as error:
                reply = None, f"{type(error).__name__}: {error}"
            pickle.dump(reply, pipe)
            pipe.flush()
