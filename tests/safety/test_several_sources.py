"""Each source's checks travel with its statement, and the sources work at the same time."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest

from testbed.proxy import Proxy, pgbouncer
from thalweg.execution import overruns
from thalweg.optimizer.adapting.replanner import PlanAdapter

TABLES = """CREATE TABLE t AS SELECT i AS id, i + 1 AS next FROM generate_series(1, 20000) i;
            ALTER TABLE t ADD PRIMARY KEY (id); CREATE TABLE u AS SELECT * FROM t;
            ALTER TABLE u ADD PRIMARY KEY (id); ANALYZE"""
SIDE_BY_SIDE = "SELECT next FROM a.t WHERE id = 1 UNION ALL SELECT next FROM b.t WHERE id = 5"
THERE_AND_BACK = """SELECT z.next FROM {0}.t x JOIN {1}.t y ON y.id = x.next
                    JOIN {0}.u z ON z.id = y.next WHERE x.id = 1"""


@pytest.fixture(scope="module")
def pair(postgres_server):
    databases = {name: postgres_server.create_database() for name in "ab"}
    for database in databases.values():
        database.execute(TABLES)
    yield databases
    for database in databases.values():
        postgres_server.drop_database(database.name)


@pytest.fixture
def proxies(pair):
    with Proxy(pair["a"]) as a, Proxy(pair["b"]) as b:
        yield {"a": a, "b": b}


@pytest.mark.parametrize(
    "sql",
    [
        SIDE_BY_SIDE,
        "SELECT y.next FROM b.t x JOIN a.t y ON y.id = x.next WHERE x.id = 1",
        "SELECT hash(next) FROM a.t JOIN wanted USING (id)",
    ],
    ids=["side by side", "one after the other", "between steps of DuckDB"],
)
def test_a_statement_is_one_round_trip(proxies, connect, sql):
    db = connect(proxies)
    db.sql("CREATE TABLE wanted AS SELECT 7 AS id")
    for _ in range(3):
        db.sql(sql).fetchall()
    before = sum(proxy.trips for proxy in proxies.values())
    result = db.sql(sql)
    assert result.fetchall()
    statements = sum(len(record.statements) for record in result.stats.transfers)
    assert sum(proxy.trips for proxy in proxies.values()) - before == statements


@pytest.mark.parametrize(("stalled", "other"), ["ab", "ba"])
def test_a_source_does_not_wait_for_another(proxies, connect, stalled, other):
    db = connect(proxies, timeout=30)
    db.sql(SIDE_BY_SIDE).fetchall()
    received = proxies[other].received
    proxies[stalled].stall()
    with ThreadPoolExecutor(1) as thread:
        rows = thread.submit(lambda: db.sql(SIDE_BY_SIDE).fetchall())
        while proxies[other].received == received and not rows.done():
            time.sleep(0.01)
        proxies[stalled].resume()
        assert sorted(rows.result()) == [(2,), (6,)]


@pytest.mark.parametrize("pooled", [False, True], ids=["our pools", "poolers"])
def test_queries_in_opposite_orders_do_not_deadlock(pair, postgres_server, connect, pooled):
    with ExitStack() as stack:
        urls = {
            name: stack.enter_context(pgbouncer(postgres_server, base, 1)) if pooled else base.url
            for name, base in pair.items()
        }
        db = connect(urls, max_connections=4 if pooled else 1, timeout=30)
        queries = [THERE_AND_BACK.format(*order) for order in ("ab", "ba")] + [SIDE_BY_SIDE]
        expected = [sorted(db.sql(sql).fetchall()) for sql in queries]
        assert expected == [[(4,)], [(4,)], [(2,), (6,)]]
        with ThreadPoolExecutor(6) as threads:
            answers = threads.map(lambda sql: sorted(db.sql(sql).fetchall()), queries * 15)
            assert list(answers) == expected * 15


def test_a_fetch_that_sends_nothing_still_checks_its_table(database, connect):
    database.execute("CREATE TABLE t (id INTEGER NOT NULL)")
    db = connect({"src": database})
    assert db.sql("FROM src.t WHERE id IS NULL").fetchall() == []
    for change in "DROP TABLE t", "CREATE TABLE t (id INTEGER)", "INSERT INTO t VALUES (NULL)":
        database.execute(change)
    assert db.sql("FROM src.t WHERE id IS NULL").fetchall() == [(None,)]


def test_a_wait_for_a_lock_is_not_held_against_the_plan(pair, connect, monkeypatch):
    db = connect({"a": pair["a"]}, timeout=30)
    join = "SELECT u.next FROM a.t JOIN a.u ON u.id = t.next WHERE t.id = 1"
    assert db.sql(join).fetchall() == [(3,)]
    blamed, plain_plan = [], PlanAdapter.plain_plan
    with psycopg.connect(pair["a"].admin_url) as other:
        other.execute("LOCK TABLE u")

        def unlock_later(adapter, scans):
            monkeypatch.setattr(overruns, "GRACE_SECONDS", 3600)
            threading.Timer(1, other.rollback).start()
            return plain_plan(adapter, scans)

        monkeypatch.setattr(overruns, "GRACE_SECONDS", 0)
        monkeypatch.setattr(PlanAdapter, "plain_plan", unlock_later)
        monkeypatch.setattr(PlanAdapter, "note_overrun", lambda *facts: blamed.append(facts))
        result = db.sql(join)
        assert result.fetchall() == [(3,)]
    assert (len(result.stats.changes), blamed) == (1, [])
