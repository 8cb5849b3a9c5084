"""A warm query's opening, checks, statement and end travel together."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pyarrow as pa
import pytest

import thalweg
from testbed.proxy import Proxy, pgbouncer
from tests.safety.waiting import PATIENCE, eventually
from thalweg.engines.interface import Request
from thalweg.engines.postgres.driver import prepared_queries
from thalweg.errors import SourceError, StaleCatalog

ROWS = 40_000
TABLES = f"""
    CREATE TABLE t AS SELECT g AS id, g % 100 AS kind, 'name ' || g AS name,
        CASE WHEN g % 9 > 0 THEN timestamp '2020-01-01' + g / 3 * interval '1 hour' END AS ts
    FROM generate_series(1, {ROWS}) g;
    ALTER TABLE t ADD PRIMARY KEY (id); CREATE INDEX ON t (ts);
    CREATE TABLE kinds AS SELECT g AS kind, 'kind ' || g AS label FROM generate_series(0, 99) g;
    CREATE VIEW v AS TABLE t;
    CREATE TABLE split (id int PRIMARY KEY) PARTITION BY HASH (id);
    CREATE TABLE p0 PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE p1 PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    INSERT INTO split SELECT generate_series(1, 1000); ANALYZE"""
SMALL = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)"
OURS = "application_name = 'thalweg' AND datname = current_database()"
ACTIVITY = f"SELECT 1 FROM pg_stat_activity WHERE {OURS}"
PREPARED = "SELECT count(*) AS n FROM pg_prepared_statements"
FAR = 0.02  # seconds for a round trip


@pytest.fixture(scope="module")
def proxy(module_database):
    database = module_database("postgres")
    database.execute(TABLES)
    with Proxy(database) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def db(proxy):
    with thalweg.connect({"src": proxy.url, "wanted": pa.table({"id": [3, 5]})}) as db:
        yield db


def warm(db, proxy, sql):
    """Its rows and its round trips."""
    db.sql(sql).fetchall()
    before = proxy.trips
    rows = db.sql(sql).fetchall()
    return rows, proxy.trips - before


def last_rows(source, scan, **details):
    """As the executor reads them: with no call of `verify`."""
    snapshot = source.snapshot([scan.table])
    try:
        snapshot.reserve()
        return source.read(snapshot, Request(scan, scan.columns, last=True, **details))
    finally:
        snapshot.close()


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT name FROM src.t WHERE id = 7", [("name 7",)]),
        ("SELECT name FROM src.t WHERE id = 0", []),
        ("SELECT name FROM src.v WHERE id = 7", [("name 7",)]),
        ("SELECT id FROM src.split WHERE id = 7", [(7,)]),
        ("SELECT label FROM src.t JOIN src.kinds USING (kind) WHERE id = 107", [("kind 7",)]),
        ("SELECT year(max(ts)) FROM src.t", [(2021,)]),
        ("SELECT name FROM src.t JOIN wanted USING (id) ORDER BY id", [("name 3",), ("name 5",)]),
        ("SELECT id FROM src.t WHERE id <= 999 ORDER BY id", [(id + 1,) for id in range(999)]),
    ],
)
def test_one_statement_takes_one_trip(db, proxy, sql, expected):
    assert warm(db, proxy, sql) == (expected, 1)


def test_the_latest_rows_take_one_trip(db, proxy):
    rows, trips = warm(db, proxy, "SELECT id FROM src.t ORDER BY ts DESC, id LIMIT 3")
    assert rows == [(ROWS - 1,), (ROWS,), (ROWS - 3,)]
    assert trips == (1 if db.catalog.engines["src"].dialect.fetches_ties else 2)


def test_dependent_statements_take_a_trip_each(proxy, open_source):
    source = open_source(proxy.url)
    scan = source.scan("kinds")
    last_rows(source, scan)
    snapshot, before = source.snapshot([scan.table]), proxy.trips
    for last in False, False, True:
        assert len(source.read(snapshot, Request(scan, scan.columns, rows=300, last=last))) == 100
    snapshot.close()
    assert len(last_rows(source, scan)) == 100  # any ROLLBACK has been counted by now
    assert proxy.trips - before == 3 + 1


def test_a_far_source_sends_many_rows_in_one_trip(proxy, open_source):
    source = far_source(open_source, proxy.url)
    scan = source.scan("t", "id")
    last_rows(source, scan)
    before = proxy.trips
    assert len(last_rows(source, scan, rows=ROWS, cost=FAR + 0.03)) == ROWS
    assert proxy.trips - before == 1


def far_source(open_source, url):
    source = open_source(url, max_connections=3)
    profile = replace(source.profile, latency=FAR)
    source.__class__ = type("FarSource", (type(source),), {"profile": profile})
    return source


def test_a_further_connection_is_sent_its_statement_as_it_joins(
    postgres_server, module_database, proxy, open_source
):
    if postgres_server.version < 14:
        pytest.skip("a table is shared out by pages only from version 14")
    source = far_source(open_source, proxy.url)
    scan = source.scan("t", "id", "name")
    counts = []
    for _ in range(2):  # the first time, the further connection has to log in
        with closing(source.snapshot([scan.table])) as snapshot:
            before = proxy.trips
            first, second = snapshot.fetch(Request(scan, scan.columns, cost=9, last=True)).parts
            held = first.batches()
            rows = len(next(held))
            rows += sum(map(len, second.batches())) + sum(map(len, held))
            assert rows == ROWS
        eventually(
            lambda: not module_database("postgres").execute(f"{ACTIVITY} AND state <> 'idle'")
        )
        counts.append(proxy.trips - before)
    assert counts[1] == 2 * 2  # each has one for its statement, and a ROLLBACK that nobody awaits


def test_a_further_connection_that_a_pooler_holds_up_loses_its_statement(
    postgres_server, postgres, open_source
):
    postgres.execute(f"CREATE TABLE t AS SELECT generate_series(1, {ROWS}) AS id; ANALYZE")
    with pgbouncer(postgres_server, postgres, 1) as url:
        source = far_source(open_source, url)
        for _ in range(2):
            assert last_rows(source, source.scan("t"), cost=9) == [(id + 1,) for id in range(ROWS)]


def test_a_pack_that_ended_its_transaction_can_be_read_again(postgres, source):
    postgres.execute("CREATE TABLE t AS SELECT E'a\\x1fb' AS separated")
    assert last_rows(source, source.scan("t"), rows=1e3) == [("a\x1fb",)]


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE t ALTER id TYPE bigint",
        "ALTER TABLE t DROP CONSTRAINT t_pkey",
        "ALTER TABLE t RENAME TO u",
        "INSERT INTO t SELECT generate_series(2, 9000)",
    ],
)
def test_a_prepared_check_fails_the_statement_that_it_travels_with(postgres, source, change):
    postgres.execute(SMALL)
    scan = source.scan("t")
    assert [last_rows(source, scan) for _ in range(3)] == [[(1,)]] * 3
    postgres.execute(change)
    with pytest.raises(StaleCatalog):
        last_rows(source, scan)
    assert source.table("t") is not scan.table


def test_prepared_checks_are_few_and_none_is_left_in_a_pooler(
    postgres_server, postgres, open_source, monkeypatch
):
    def prepared_after_queries(url):
        source = open_source(url, max_connections=1)
        for name in "tuvwt":
            assert last_rows(source, source.scan(name)) == [(1,)]
        return last_rows(source, source.scan(source.native(PREPARED)))[0][0]

    monkeypatch.setattr(prepared_queries, "_MOST_PREPARED", 2)
    postgres.execute("; ".join(f"CREATE TABLE {name} AS SELECT 1 AS id" for name in "tuvw"))
    assert 0 < prepared_after_queries(postgres.url) <= 3
    with pgbouncer(postgres_server, postgres, 1) as url:
        assert prepared_after_queries(url) == 0


def test_a_server_that_forgets_a_prepared_check_is_sent_it_whole(postgres, open_source):
    postgres.execute(SMALL)
    source = open_source(postgres.url, max_connections=1)
    scan = source.scan("t")
    assert [last_rows(source, scan) for _ in range(2)] == [[(1,)]] * 2
    [connection] = source._server.pool._idle
    connection.execute("DEALLOCATE ALL")
    assert last_rows(source, scan) == [(1,)]


def test_a_connection_that_died_while_idle_is_replaced(postgres, source):
    postgres.execute(SMALL)
    scan = source.scan("t")
    postgres.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {OURS}")
    eventually(lambda: not postgres.execute(ACTIVITY))
    assert last_rows(source, scan) == [(1,)]


@pytest.mark.parametrize("how", ["terminated", "cut"])
def test_a_statement_that_loses_its_connection_is_not_sent_again(postgres, open_source, how):
    sleeping = f"FROM pg_stat_activity WHERE {OURS} AND wait_event = 'PgSleep'"
    with Proxy(postgres) as proxy, ThreadPoolExecutor() as threads:
        source = open_source(proxy.url)
        scan = source.scan(source.native(f"SELECT 1 AS x FROM pg_sleep({PATIENCE})"))
        before = proxy.received
        reading = threads.submit(last_rows, source, scan)
        eventually(lambda: postgres.execute(f"SELECT 1 {sleeping}") and proxy.received > before)
        if how == "cut":
            proxy.cut()
        else:
            postgres.execute(f"SELECT pg_terminate_backend(pid) {sleeping}")
        assert isinstance(reading.exception(), SourceError)
