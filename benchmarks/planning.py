"""Planning time beside `sqlglot.optimizer.optimize`, which rewrites but does not search.

Both start from SQL text and know the schema already. Thalweg's statistics are warm.
"""

import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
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
from benchmarks.queries import queries_of
from benchmarks.results import QueryResult, RaceResult, describe_machine
from testbed import job, large_queries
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
    session = lab.place(workload.dataset, workload.layout, 1).connect(remember=False)
    return Suite(workload.layout, session, schema, queries_of(workload))


def job_suite() -> Suite:
    if not job.FOLDER.exists():
        raise SystemExit("The Join Order Benchmark is read from ../shared, and is not there.")
    schema = {name: dict(table.columns) for name, table in job.tables().items()}
    return Suite("imdb", job.session(), schema, job.queries())


SUITES: dict[str, Callable[[], Suite]] = {
    "tpch": partial(loaded_suite, "tpch"),
    "tpcds": partial(loaded_suite, "tpcds"),
    "job": job_suite,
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


def time_large_queries(queries: dict[str, str], runs: int) -> None:
    print(f"Joins of {large_queries.TABLES} tables, and a long IN list. The target is 1,000 ms.")
    with large_queries.session() as session:
        for name, sql in queries.items():
            seconds = best_time(partial(session.explain, sql), runs)
            print(tables.terminal_row([name, tables.milliseconds(seconds), ""]), flush=True)


def compare_costs(name: str, suite: Suite, queries: dict[str, str], patience: float) -> None:
    """The chosen plan's estimated cost beside the least that an exhaustive search finds."""
    print(f"{name}, layout {suite.layout}, against an exhaustive search of up to {patience:g} s")
    print(tables.terminal_row(["Query", "Chosen ms", "Best ms", "Ratio", ""]))
    ratios = []
    for query_name, sql in queries.items():
        chosen, best, ratio = suite.session.explain(sql).cost, None, None
        with suppress(TimeoutError), _deadline(patience):
            best = suite.session.explain(sql, exhaustive=True).cost
        if best is not None:
            ratios.append(ratio := chosen / best)
        cells = [*map(tables.milliseconds, (chosen, best)), tables.times(ratio)]
        print(tables.terminal_row([query_name, *cells, "" if ratio else "unfinished"]), flush=True)
    near = sum(ratio <= 1.05 for ratio in ratios)
    print(f"Within 5% of the best: {near} of the {len(ratios)} searches that finished.\n")


@contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
