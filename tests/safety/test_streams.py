"""Results larger than memory allows, read in turn, or read by many threads."""

import gc
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pyarrow as pa
import pytest

import thalweg
from testbed.databases import SqliteDatabase
from thalweg.execution import executor

ROWS = 30_000
TABLE = duckdb.sql(
    f"SELECT range AS id, range % 10 AS kind, repeat('x', 150) || range AS s FROM range({ROWS})"
).to_arrow_table()
ENGINES = ("postgres", "mysql", "sqlite")


@pytest.fixture(scope="module")
def databases(postgres_server, mysql_server, tmp_path_factory):
    file = SqliteDatabase(tmp_path_factory.mktemp("streams") / "source.sqlite")
    found = postgres_server.create_database(), mysql_server.create_database(), file
    for database in found:
        database.load("t", TABLE, primary_key=["id"])
    return dict(zip(ENGINES, found, strict=True))


@pytest.fixture
def cramped(databases, connect, monkeypatch):
    """One connection to each source, and room in memory for one batch of a fetch."""
    db = connect(databases, max_connections=1, timeout=30)
    monkeypatch.setattr(type(db._pipeline), "_memory", executor.Memory(1))
    return db


def expected(sql):
    oracle = duckdb.connect()
    oracle.register("t", TABLE)
    return oracle.sql(sql.format(t="t")).fetchall()


@pytest.mark.parametrize("engine", ENGINES)
def test_results_are_read_in_turn_over_one_connection(cramped, engine):
    results = [cramped.sql(f"SELECT id, s FROM {engine}.t") for _ in range(3)]
    taken = [result.fetchmany(10) for result in results]
    for result, first in zip(results, taken, strict=True):
        assert sorted(id for id, _ in first + result.fetchall()) == list(range(ROWS))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id, length(s), count(*) OVER (PARTITION BY kind) FROM {t}",
        "SELECT id, s FROM {t} QUALIFY count(*) OVER (PARTITION BY kind) > 1 AND id % 999 = 0",
        "SELECT id, s FROM {t} QUALIFY row_number() OVER (PARTITION BY kind ORDER BY s) = 1",
        "SELECT id, s FROM {t} ORDER BY reverse(s) LIMIT 3",
        "SELECT count(DISTINCT s), count(DISTINCT kind), max(s) FROM {t} GROUP BY ROLLUP (id < 9)",
        "FROM {t} PIVOT (max(s) FOR kind IN (1, 2) GROUP BY id) WHERE id % 10 = 1",
        "SELECT (SELECT max(n) FROM unnest([id, length(s)]) AS u(n)) FROM {t}",
        "SELECT n, (SELECT max(s) FROM {t} WHERE id % 7 < n) FROM range(3) AS r(n)",
        "WITH c AS (FROM {t}) SELECT a.id, b.s FROM c AS a JOIN c AS b ON a.id = b.id + 29990",
        "SELECT max(a.s), min(b.s), count(*) FROM {t} AS a JOIN {t} AS b USING (id)",
    ],
    ids=lambda sql: sql[:40],
)
def test_rows_that_stream_or_spill_are_all_there(cramped, sql):
    """DuckDB may plan to read an input twice, and a stream can be read once."""
    rows = cramped.sql(sql.format(t="postgres.t"), pushdown="none").fetchall()
    assert sorted(rows, key=repr) == sorted(expected(sql), key=repr)


def test_a_spill_that_fails_names_the_folder(cramped, monkeypatch, tmp_path):
    monkeypatch.setattr(type(cramped._pipeline), "_memory", executor.Memory(0, f"{tmp_path}/gone"))
    with pytest.raises(thalweg.Error, match=r"gone.*temp_directory"):
        cramped.sql("FROM postgres.t, mysql.t", pushdown="none")


@pytest.mark.parametrize("engine", ENGINES)
def test_an_error_late_in_a_stream_is_raised(cramped, engine):
    sql = f"SELECT s, if(id = {ROWS - 1}, error('late'), 0) FROM {engine}.t"
    for read in list, thalweg.Result.to_arrow, lambda result: list(result.to_reader(1000)):
        with pytest.raises(thalweg.DataError, match="late"):
            read(cramped.sql(sql))


def test_eight_threads_share_one_connection_to_each_source(cramped):
    def work(seed):
        for step in range(6):
            a, b, c = (f"{ENGINES[(seed + step * n) % 3]}.t" for n in range(3))
            half_read = cramped.sql(f"SELECT id FROM {a}")
            half_read.fetchone()
            sql = f"SELECT count(*) FROM {a} a, {b} b, {c} c WHERE a.id = b.id AND b.id = c.id"
            assert cramped.sql(f"{sql} AND a.id < {seed + step}").fetchall() == [(seed + step,)]

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))


def wait_for_our_threads(others):
    """One of them may start another, so joining those that run now is not enough."""
    ours, deadline = ("thalweg-fetch", "thalweg-background"), time.monotonic() + 10
    while any(thread.name in ours for thread in {*threading.enumerate()} - others):
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_nothing_is_left_behind_by_a_query(databases, connect, settles):
    others = {*threading.enumerate()}
    db = connect(databases, max_connections=1, timeout=60)

    def held_after(rounds):
        for number in range(rounds):
            a, b = ENGINES[number % 3], ENGINES[number // 3 % 3]
            sql = f"FROM {a}.t JOIN {b}.t AS u USING (id) WHERE id = {number}"
            # Queries must not overlap: SQLite's pool keeps a connection for each that did.
            db.sql(sql)
            wait_for_our_threads(others)
            assert len(db.sql(sql).fetchall()) == 1
            wait_for_our_threads(others)
            with pytest.raises(thalweg.DataError):
                db.sql(f"SELECT error(t.s) {sql}").fetchall()
            wait_for_our_threads(others)
        for engine in ENGINES:  # a failed query may have cost the pool its connection
            db.sql(f"SELECT id FROM {engine}.t WHERE id = 1").fetchall()
        wait_for_our_threads(others)
        gc.collect()
        gc.collect()  # the first frees the streams that DuckDB held
        runs = sum(type(each).__name__ in ("Run", "Spool") for each in gc.get_objects())
        return len(os.listdir("/proc/self/fd")), threading.active_count(), runs

    before, arrow = held_after(9), pa.total_allocated_bytes()
    after = held_after(36)
    assert all(now <= then for now, then in zip(after, before, strict=True)), (before, after)
    assert pa.total_allocated_bytes() <= arrow
    settles(databases["postgres"])
    settles(databases["mysql"])
