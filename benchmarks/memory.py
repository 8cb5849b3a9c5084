"""Peak memory of queries over remote tables that do not fit in it, and of a long session."""

import gc
import os
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb

import thalweg
from benchmarks import tables
from testbed.servers import Database, throwaway_databases

HEADINGS = ["Case", "Rows", "Memory limit", "Fetched MB", "Peak MB", "Seconds"]
SESSION_HEADINGS = ["Queries", "Resident MB", "Descriptors", "Threads", "Server connections"]
LIMIT_MB = 200
WIDE_ROWS = 10_000_000  # of 216 bytes
NARROW_ROWS = 60_000_000
QUERIES = 10_000

# In the select list, the series is not stored before it is read.
VIEWS = f"""
CREATE VIEW wide AS SELECT id, (id * 7) % {WIDE_ROWS} AS link, rpad(id::text, 196, 'x') AS note
FROM (SELECT generate_series(0::int8, {WIDE_ROWS - 1}) AS id) AS ids;
CREATE VIEW narrow AS SELECT id, (id % 1000)::int4 AS kind, 'item ' || id AS name
FROM (SELECT generate_series(0::int8, {NARROW_ROWS - 1}) AS id) AS ids"""
JOIN = """
SELECT wide.id, wide.note, other.note AS other FROM db.wide
JOIN (SELECT range AS id, repeat('y', 100) || range AS note FROM range({})) AS other
ON other.id = wide.link"""


class Case(NamedTuple):
    sql: str  # gives `rows` rows, whose ids count from 0
    rows: int
    memory_limit: str | None


CASES = {
    "export": Case("FROM db.wide", WIDE_ROWS, f"{LIMIT_MB}MB"),
    "join": Case(JOIN.format(WIDE_ROWS), WIDE_ROWS, f"{LIMIT_MB}MB"),
    "long_export": Case("FROM db.narrow", NARROW_ROWS, None),
}
NAMES = [*CASES, "session"]


def measure_memory(names: list[str]) -> Iterator[str]:
    with throwaway_databases() as databases:
        postgres = databases["postgres"]
        postgres.execute(VIEWS)
        if chosen := [name for name in names if name in CASES]:
            rows = [[name, *_in_new_process(_export, postgres.url, CASES[name])] for name in chosen]
            yield tables.markdown(HEADINGS, rows)
        if "session" in names:
            yield tables.markdown(SESSION_HEADINGS, _in_new_process(_long_session, databases))


def _in_new_process(function: Callable[..., list], *arguments: object) -> list:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _export(url: str, case: Case) -> list[str]:
    """Write the result as Parquet, and check that every row is there."""
    with TemporaryDirectory() as folder:
        path, began = os.path.join(folder, "rows.parquet"), time.perf_counter()
        with thalweg.connect({"db": url}, memory_limit=case.memory_limit) as session:
            result = session.sql(case.sql)
            result.write(path)
        seconds, peak = time.perf_counter() - began, _megabytes("VmHWM")
        [found] = duckdb.connect().read_parquet(path).aggregate("count(*), sum(id)").fetchall()
    if found != (case.rows, case.rows * (case.rows - 1) // 2):
        raise SystemExit(f"The file's count and sum of ids are wrong: {found}")
    fetched = sum(record.bytes for record in result.stats.transfers) / 1e6
    limit = case.memory_limit or "default"
    return [f"{case.rows:,}", limit, f"{fetched:,.0f}", f"{peak:,.0f}", f"{seconds:.0f}"]


def _long_session(databases: dict[str, Database]) -> list[list[str]]:
    """No two queries have the same text. A tenth fail, and a tenth are dropped unread."""
    for database in databases.values():
        database.load("t", duckdb.sql("SELECT range AS id FROM range(1000)").to_arrow_table())
    sources, rows = list(databases), []
    with thalweg.connect({name: database.url for name, database in databases.items()}) as session:
        for number in range(1, QUERIES + 1):
            first, second = sources[number % 3], sources[number // 3 % 3]
            sql = f"FROM {first}.t JOIN {second}.t AS u USING (id) WHERE id < 5 AND id < {number}"
            if number % 10 == 1:
                session.sql(sql)
            elif number % 10 == 2:
                _expect_failure(session, f"SELECT error('row ' || id) {sql}")
            elif len(session.sql(sql).fetchall()) != min(number, 5):
                raise SystemExit(f"Wrong answer to {sql}")
            if number % (QUERIES // 5) == 0:
                rows.append([f"{number:,}", *_resources(databases)])
    return rows


def _expect_failure(session: thalweg.Session, sql: str) -> None:
    try:
        session.sql(sql).fetchall()
    except thalweg.DataError:
        return
    raise SystemExit(f"No error from {sql}")


def _resources(databases: dict[str, Database]) -> list[str]:
    gc.collect()
    connections = databases["postgres"].execute(
        "SELECT 1 FROM pg_stat_activity WHERE usename = 'reader'"
    ) + databases["mysql"].execute(
        "SELECT 1 FROM information_schema.processlist WHERE user = 'reader'"
    )
    held = os.listdir("/proc/self/fd"), os.listdir("/proc/self/task"), connections
    return [f"{_megabytes('VmRSS'):.0f}", *(str(len(each)) for each in held)]


def _megabytes(measure: str) -> float:
    """Of this process, as Linux counts them."""
    (kibibytes,) = re.findall(rf"{measure}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e6
