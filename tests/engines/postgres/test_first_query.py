"""A session's first query takes few round trips, however many tables it names."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import accumulate

import psycopg
import pytest

import thalweg
from testbed.far_link import DELAY, far_ports
from testbed.proxy import Proxy, pgbouncer
from tests.safety.waiting import eventually
from thalweg.engines.interface import TableName, WantedSample
from thalweg.engines.postgres.driver.link import Link
from thalweg.engines.sql.driver.link import PIECE_BYTES
from thalweg.errors import QueryError, SourceError

MOST_TRIPS = 5
ROWS = 360  # so few pages that the statistics never seem out of date
PLAIN = "".join(
    f"""CREATE TABLE t{n} (id int PRIMARY KEY, a int, b int);
    INSERT INTO t{n} SELECT g, g % 10, g % 20 FROM generate_series(1, {ROWS}) g; ANALYZE t{n};"""
    for n in range(20)
)
KINDS = """
    CREATE VIEW means AS SELECT id, avg(a) AS mean FROM t0 GROUP BY id;
    CREATE MATERIALIZED VIEW stored AS SELECT id, avg(a) AS mean FROM t0 GROUP BY id;
    CREATE TABLE split (id int, a int, price numeric) PARTITION BY HASH (id);
    CREATE TABLE even PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE odd PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    INSERT INTO split SELECT g, g % 10, g * 0.25 FROM generate_series(1, 5000) g;
    CREATE TABLE fresh (id int, owner int, price numeric) WITH (autovacuum_enabled = off);
    INSERT INTO fresh SELECT g, g / 5, g * 0.5 FROM generate_series(1, 150000) g;
    CREATE INDEX ON fresh (owner);
    CREATE TABLE users (id int PRIMARY KEY, name text, karma int);
    INSERT INTO users SELECT g, 'User ' || g, 10000 / g FROM generate_series(1, 2000) g;
    CREATE INDEX ON users (lower(name));
    CREATE TABLE posts AS
        SELECT g AS id, CASE WHEN g % 2 = 0 THEN g % 5 + 1 ELSE g % 2000 END AS author
        FROM generate_series(1, 10000) g;
    ANALYZE users, posts;
    CREATE TABLE secret (id int); REVOKE ALL ON secret FROM reader;
    CREATE VIEW broken AS SELECT 1 / 0 AS id"""
OF_EVERY_KIND = """
    SELECT count(*) FROM src.users JOIN src.posts ON author = users.id
    JOIN src.means ON means.id = posts.id JOIN src.stored ON stored.id = posts.id
    JOIN src.split ON split.id = posts.id JOIN src.fresh ON fresh.id = posts.id
    JOIN src.t1 ON t1.id = posts.id
    WHERE karma > 1999 AND t1.a = 2 AND t1.b = 2"""


@pytest.fixture(scope="module")
def postgres(postgres_server):
    database = postgres_server.create_database()
    database.execute(PLAIN + KINDS)
    yield database
    postgres_server.drop_database(database.name)


@pytest.fixture
def proxy(postgres):
    with Proxy(postgres) as proxy:
        yield proxy


@contextmanager
def at_most(trips, proxy):
    """Apart from one login."""
    with psycopg.connect(proxy.url):
        login = proxy.trips
    eventually(lambda: not proxy.links)  # its farewell counts as a trip
    before = proxy.trips
    yield
    assert proxy.trips - before - login <= trips


def session(url, **options):
    return thalweg.connect({"src": url}, max_connections=1, **{"time_zone": "UTC", **options})


def joined(count):
    tables = "".join(f" JOIN src.t{n} USING (id)" for n in range(1, count))
    filters = " AND ".join(f"t{n}.a = 2 AND t{n}.b = 2" for n in range(count))
    return f"SELECT count(*) FROM src.t0{tables} WHERE {filters}"


def plan_in_time(db, proxy):
    """Its plan may have several statements, so only the trips before those are counted."""
    with at_most(MOST_TRIPS - 1, proxy):
        db.explain(OF_EVERY_KIND)
    assert db.sql(OF_EVERY_KIND).fetchall() == [(ROWS // 20,)]


@pytest.mark.parametrize("count", [1, 5, 20])
def test_any_number_of_tables(proxy, count):
    with session(proxy.url) as db, at_most(MOST_TRIPS, proxy):
        assert db.sql(joined(count)).fetchall() == [(ROWS // 20,)]


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo"])
def test_tables_of_every_kind(proxy, zone):
    with session(proxy.url, time_zone=zone) as db:
        plan_in_time(db, proxy)


def test_behind_pgbouncer(postgres_server, postgres):
    with pgbouncer(postgres_server, postgres, size=1) as url:
        pooler = type(postgres)(int(url.rpartition(":")[2].partition("/")[0]), postgres.name)
        with Proxy(pooler) as proxy, session(proxy.url) as db:
            plan_in_time(db, proxy)


def test_through_the_views_of_a_database_file(postgres, proxy, tmp_path):
    file = tmp_path / "local.duckdb"
    with session(postgres.url, database=file) as db:
        for n in range(5):
            db.sql(f"CREATE VIEW v{n} AS FROM src.t{n}")
        db.sql("CREATE VIEW two AS SELECT id FROM v3 JOIN v4 USING (id)")
    joins = "".join(f" JOIN {name} USING (id)" for name in ["v1", "v2", "two", "t5"])
    with session(proxy.url, database=file) as db, at_most(MOST_TRIPS, proxy):
        assert db.sql(f"SELECT count(*) FROM v0{joins}").fetchall() == [(ROWS,)]


def test_a_small_query_fetches_no_sample_and_tries_no_link(proxy):
    with session(proxy.url) as db:
        sql = "SELECT count(*) FROM src.t0 JOIN src.t1 USING (id) WHERE t0.id = 2 AND t1.a <= t1.b"
        assert db.sql(sql).fetchall() == [(1,)]
        engine = db.catalog.engines["src"]
        assert engine.lacks(WantedSample(engine.table("t1"))) and not engine.has_measured_link
        db.sql("SELECT max(id) FROM src.posts").fetchall()
        assert engine.has_measured_link


def test_one_bad_table_spoils_no_other(proxy, open_source):
    source = open_source(proxy.url)
    names = [*map(TableName, ["t0", "secret", "absent", "broken", "means", "fresh"])]
    with pytest.raises(SourceError, match="secret has no column that this role"):
        source.tables_named(names)
    before = proxy.trips
    assert source.table("t0").rows == ROWS and source.table("fresh").sample
    assert source.table("means").fields[1].type.name == "DOUBLE"
    assert proxy.trips == before
    assert source.table("absent") is None
    with pytest.raises(thalweg.Error, match="division by zero"):
        source.table("broken")


def test_a_slow_sample_spoils_no_other(postgres, source):
    tables = [*source.tables_named([TableName(f"t{n}") for n in range(3)]).values()]
    with psycopg.connect(postgres.admin_url) as other:
        other.execute("LOCK TABLE t1")
        source.fetch_samples([*map(WantedSample, tables)])
    assert [source.sample(table) is not None for table in tables] == [True, False, True]


def test_the_distinct_values_of_a_table_without_statistics(source):
    assert 20_000 < source.table("fresh").fields[1].statistics.distinct < 45_000


def test_a_bare_name_asks_the_other_databases_once(postgres_server, postgres):
    other = postgres_server.create_database()
    with Proxy(other) as proxy, thalweg.connect({"a": postgres.url, "b": proxy.url}) as db:
        assert db.sql("SELECT count(*) FROM t0").fetchall() == [(ROWS,)]
        before = proxy.trips
        assert db.sql("SELECT max(id) FROM t0").fetchall() == [(ROWS,)]
        assert proxy.trips == before
        other.execute("CREATE TABLE t0 (id int); CREATE TABLE later (id int)")
        assert db.sql("FROM later").fetchall() == db.sql("FROM b.t0").fetchall() == []
        with pytest.raises(QueryError, match="ambiguous"):
            db.sql("FROM t0")
    postgres_server.drop_database(other.name)


def test_a_bare_name_follows_its_table_to_another_database(postgres_server):
    old, new = postgres_server.create_database(), postgres_server.create_database()
    old.execute("CREATE TABLE moved AS SELECT 1 AS id")
    with thalweg.connect({"a": old.url, "b": new.url}) as db:
        assert db.sql("FROM moved").fetchall() == [(1,)]
        old.execute("DROP TABLE moved")
        new.execute("CREATE TABLE moved AS SELECT 2 AS id")
        assert db.sql("FROM moved").fetchall() == [(2,)]
    for database in old, new:
        postgres_server.drop_database(database.name)


def test_sources_are_asked_at_one_time(postgres):
    with Proxy(postgres) as first, Proxy(postgres) as second, ThreadPoolExecutor(1) as thread:
        first.stall()
        with thalweg.connect({"a": first.url, "b": second.url}) as db:
            sql = "SELECT count(*) FROM a.t0 JOIN b.t1 USING (id)"
            answer = thread.submit(lambda: db.sql(sql).fetchall())
            eventually(lambda: second.received)
            first.resume()
            assert answer.result() == [(ROWS,)]


def test_a_far_link_is_known_as_such_and_a_slow_answer_does_not_count(postgres, open_source):
    with far_ports([postgres.port]) as far:
        source = open_source(type(postgres)(far[postgres.port], postgres.name).url)
        source.table("t0")
        assert source.profile.latency >= 2 * DELAY
    link = Link()
    for question in (timed := link.between_clocks([])):
        question.answered_at, question._rows = 5.02, [("5",)]  # the server worked for 5 seconds
    link.time_trip(0.0, timed)
    assert link.latency == pytest.approx(0.02)


@pytest.mark.parametrize("bandwidth", [1e6, 1.25e8, 1e9])
def test_a_stall_does_not_count_against_the_bandwidth(bandwidth):
    gaps = [PIECE_BYTES / bandwidth] * 60
    gaps[3] = gaps[40] = 0.5
    link = Link()
    link.note_trip(2e-4)
    link.note_trial([*accumulate(gaps)])
    assert link.bandwidth == pytest.approx(bandwidth)


def test_a_zone_under_a_name_that_the_server_may_lack(proxy):
    with session(proxy.url, time_zone="Asia/Calcutta") as db, at_most(MOST_TRIPS, proxy):
        assert db.sql("SELECT count(*) FROM src.t0").fetchall() == [(ROWS,)]
