"""Planning time beside `sqlglot.optimizer.optimize`, which rewrites but does not search.

Both start from SQL text and know the schema already. Thalweg's statistics are warm.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import sqlglot
from sqlglot.errors import SqlglotError
from sqlglot.optimizer import optimize
from sqlglot.schema import MappingSchema

import thalweg
from benchmarks import tables
from benchmarks.lab import Lab
from benchmarks.results import QueryResult, RaceResult, describe_machine
from testbed.placement import oracle_over
from testbed.workloads import WORKLOADS


@dataclass(frozen=True)
class Suite:
    layout: str
    session: Any
    schema: dict[str, dict[str, str]]
    """Column types by table, for sqlglot."""
    queries: dict[str, str]


def loaded_suite(name: str) -> Suite:
    """A workload in its default layout, with the statistics of real tables at scale factor 1."""
    lab, workload = Lab(), WORKLOADS[name]
    files = lab.files(workload.dataset, 1)
    oracle = oracle_over(files)
    schema = {
        table: {row[0]: row[1] for row in oracle.sql(f"DESCRIBE {table}").fetchall()}
        for table in files
    }
    session = lab.place(workload.dataset, workload.layout, 1).connect()
    return Suite(workload.layout, session, schema, workload.queries)


SUITES: dict[str, Callable[[], Suite]] = {
    "tpch": partial(loaded_suite, "tpch"),
    "tpcds": partial(loaded_suite, "tpcds"),
}


def compare_planning(name: str, suite: Suite, queries: dict[str, str], runs: int) -> RaceResult:
    result = RaceResult(
        f"{name}-planning",
        suite.layout,
        "loopback",
        scale=1,
        repetitions=runs,
        complete=queries == suite.queries,
        peer=f"sqlglot {sqlglot.__version__} optimize",
        machine=describe_machine(),
        queries=[],
    )
    schema = MappingSchema(suite.schema, dialect="duckdb")
    print(f"{result.title}, against {result.peer}")
    print(tables.terminal_row([*tables.QUERY_HEADINGS[:4], ""]))
    for query_name, sql in queries.items():
        query = QueryResult(query_name)
        try:
            query.seconds = best_time(partial(suite.session.explain, sql), runs)
            rewrite = partial(optimize, sql, schema=schema, dialect="duckdb")
            query.peer_seconds = best_time(rewrite, runs)
        except (thalweg.Error, SqlglotError) as error:
            query.notes.append(f"{type(error).__name__}: {error}")
        result.queries.append(query)
        cells = tables.query_cells(query)
        print(tables.terminal_row([*cells[:4], cells[-1]]), flush=True)
    print(tables.race_summary(result), f"Saved to {result.save()}\n", sep="\n")
    return result


def best_time(action: Callable[[], object], runs: int) -> float:
    """The fastest of several runs, after one that is not timed."""
    action()
    best = math.inf
    for _ in range(runs):
        start = time.perf_counter()
        action()
        best = min(best, time.perf_counter() - start)
    return best
