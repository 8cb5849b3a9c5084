"""Half-read results, which hold connections and locks that other queries may need."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import thalweg
from testbed.proxy import pgbouncer
from tests.safety.test_stopping import ENDLESS, native
from tests.safety.waiting import PATIENCE, until_blocked
from thalweg.execution import spool

OVERFLOW = 4 << 20
SMALL = "CREATE TABLE small (id INTEGER); INSERT INTO small VALUES (1)"
LARGE = {
    "postgresql": "CREATE TABLE large AS"
    " SELECT g AS id, repeat('x', 200) AS s FROM generate_series(1, 400000) g; ANALYZE",
    "mysql": "CREATE TABLE large AS SELECT seq AS id, repeat('x', 200) AS s FROM seq_1_to_400000",
}


@pytest.fixture
def cramped(connect, monkeypatch):
    """Sessions in which 80 MB is a huge result."""
    monkeypatch.setattr(spool, "_OVERFLOW_BYTES", OVERFLOW)
    return lambda url, **options: connect(
        {"db": url}, memory_limit="64MB", timeout=3 * PATIENCE, **options
    )


def half_read(db, sql):
    result = db.sql(sql)
    assert result.fetchone()
    return result


def test_a_query_with_no_connection_left_names_the_open_results(server, cramped):
    server.execute(SMALL)
    db = cramped(server, max_connections=2)
    results = [half_read(db, f"SELECT s AS r{n} FROM {native(ENDLESS, server)}") for n in (1, 2)]
    for _ in range(2):
        with pytest.raises(thalweg.SourceError, match=r"(?s)Open results:.*r[12].*r[12]"):
            db.sql("FROM db.small")
    assert all(result.stats.transfers[0].bytes < 60 << 20 for result in results)
    assert len(results[0].fetchmany(100_000)) == 100_000  # they came to no harm
    results[1].close()
    assert db.sql("FROM db.small").fetchall() == [(1,)]


def test_a_result_that_is_being_read_is_waited_for(server, cramped):
    server.execute(f"{SMALL}; {LARGE[server.scheme]}")
    db = cramped(server, max_connections=1)
    reader = db.sql("FROM db.large").to_reader(5000)
    rows = len(reader.read_next_batch())
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(lambda: db.sql("FROM db.small").fetchall())
        assert rows + sum(map(len, reader)) == 400_000
        assert waiting.result() == [(1,)]


def test_half_read_scans_keep_one_connection_each(postgres, cramped):
    postgres.execute(f"{SMALL}; {LARGE['postgresql']}")
    db = cramped(postgres)
    results = [half_read(db, "FROM db.large") for _ in range(3)]
    assert db.sql("FROM db.small").fetchall() == [(1,)]
    assert [len(result.fetchall()) for result in results] == [399_999] * 3


def test_behind_a_pooler(postgres_server, postgres, cramped):
    postgres.execute(f"{SMALL}; {LARGE['postgresql']}")
    with pgbouncer(postgres_server, postgres, size=2) as url:
        db = cramped(url)
        first = half_read(db, "SELECT s AS one FROM db.large")
        assert db.sql("FROM db.small").fetchall() == [(1,)]
        second = half_read(db, "SELECT s AS two FROM db.large")
        with pytest.raises(thalweg.SourceError, match="AS one"):
            db.sql("FROM db.small")
        second.close()
        assert db.sql("FROM db.small").fetchall() == [(1,)]
        assert len(first.fetchall()) == 399_999


def test_no_query_waits_behind_a_change_that_waits_for_an_open_result(server, cramped):
    server.execute(LARGE[server.scheme])
    db = cramped(server)
    with ThreadPoolExecutor() as threads, half_read(db, "FROM db.large") as result:
        altering = threads.submit(server.execute, "ALTER TABLE large ADD x INTEGER")
        until_blocked(server)
        with pytest.raises(thalweg.SourceError, match=r"Open results:\s+FROM db.large"):
            db.sql("SELECT max(id) FROM db.large")
        assert len(result.fetchall()) == 399_999
        altering.result(PATIENCE)
