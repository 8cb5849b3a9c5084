"""Numbers stay numbers, and unusual servers give the same answers as usual ones."""

from datetime import datetime
from decimal import Decimal
from urllib.parse import urlsplit

import psycopg
import pytest

import thalweg
from tests.engines.fragments import engine_of


@pytest.mark.parametrize("pushdown", ["most", "none"])
@pytest.mark.parametrize("type", ["numeric(65,30)", "numeric(78)", "money", "cash", "oid", "xid"])
def test_numbers_order_and_add_as_numbers(postgres, connect, type, pushdown):
    postgres.execute(f"""
        CREATE DOMAIN cash AS money; CREATE TABLE t (x {type}, xs {type}[]);
        INSERT INTO t VALUES ('7', '{{7,NULL}}'), ('3000', NULL), ('45', NULL), (NULL, NULL);
        CREATE VIEW v AS TABLE t; ANALYZE t""")
    db = connect(postgres.url, session={"pushdown": pushdown})
    for table in "src.t", "src.v", "native('src', 'TABLE t')":
        assert db.sql(f"SELECT max(x), sum(x) FROM {table} WHERE x > 8").fetchall() == [
            (3000, 3045)
        ]
        assert db.sql(f"SELECT xs FROM {table} WHERE x IN (7, 8)").fetchall() == [([7, None],)]


def test_money_keeps_every_cent_and_can_be_declared(postgres, connect):
    postgres.execute(
        "CREATE TABLE t (x money UNIQUE); INSERT INTO t VALUES ('-92233720368547758.08')"
    )
    result = connect(postgres.url).sql("FROM src.t")
    assert result.types == ["DECIMAL(19,2)"]
    assert result.fetchall() == [(Decimal("-92233720368547758.08"),)]
    postgres.execute("UPDATE t SET x = 1234.5")
    for type, value in {"DOUBLE": 1234.5, "DECIMAL(6,1)": 1234.5, "VARCHAR": "$1,234.50"}.items():
        assert connect(postgres.url, types={"money": type}).sql("FROM src.t").fetchall() == [
            (value,)
        ]


def test_an_endless_interval_does_not_fit(postgres_server, postgres, connect):
    if postgres_server.version < 15:
        pytest.skip("this server cannot parse its longest interval")
    # Older servers send the same bytes for their longest interval.
    longest = f"{2**31 - 1} months {2**31 - 1} days {2**63 - 1} microseconds"
    value = "infinity" if postgres_server.version >= 17 else longest
    postgres.execute(
        f"CREATE TABLE t AS SELECT '{value}'::interval x, '{{{value}}}'::interval[] xs"
    )
    for column in "x", "xs":
        with pytest.raises(thalweg.DataError, match=rf"{column} of src\.t holds 'infinity'"):
            connect(postgres.url).sql(f"SELECT {column} FROM src.t").fetchall()


def test_a_foreign_server_does_not_compare_text(postgres, connect):
    own = urlsplit(postgres.url)
    postgres.execute(f"""
        CREATE EXTENSION citext; CREATE EXTENSION postgres_fdw;
        CREATE TABLE far (w citext); INSERT INTO far VALUES ('q'), ('Q'), ('q'); ANALYZE far;
        CREATE SERVER own FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
            host '127.0.0.1', port '{own.port}', dbname '{postgres.name}', fdw_tuple_cost '100');
        CREATE USER MAPPING FOR PUBLIC SERVER own
        OPTIONS (user '{own.username}', password '{own.password}');
        CREATE FOREIGN TABLE t (w text) SERVER own OPTIONS (table_name 'far');
        CREATE VIEW v AS TABLE t""")
    db = connect(postgres.url)
    for table in "src.t", "src.v":
        groups = db.sql(f"SELECT w, count(*) FROM {table} GROUP BY w").fetchall()
        assert sorted(groups) == [("Q", 1), ("q", 2)]
        for test in "w = 'Q'", "w <> 'q'", "w LIKE 'Q%'", "w IN ('Q', 'z')":
            assert db.sql(f"FROM {table} WHERE {test}").fetchall() == [("Q",)]
        pairs = db.sql(f"SELECT count(*) FROM {table} a JOIN {table} b USING (w)")
        assert pairs.fetchall() == [(5,)]


def test_a_zone_that_the_server_knows_by_another_name(postgres, open_source):
    postgres.execute("CREATE VIEW v AS SELECT timestamptz '2024-07-01 07:30+00'::timestamp")
    source = open_source(postgres.url, time_zone="US/Pacific-New")
    assert source.rows("v") == [(datetime(2024, 7, 1, 0, 30),)]
    with pytest.raises(thalweg.SourceError, match="time_zone="):
        open_source(postgres.url, time_zone="Nowhere/Town").table("v")


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_an_encoding_does_not_stop_a_look_up(postgres_server, postgres, connect, encoding):
    name = f"{postgres.name}_{encoding.lower()}"
    postgres.execute(f"CREATE DATABASE {name} {postgres_server.encoded_as(encoding)}")
    url = postgres.url.replace(postgres.name, name)
    with psycopg.connect(postgres.admin_url, dbname=name, autocommit=True) as owner:
        owner.execute(r"CREATE TABLE t AS SELECT 1 AS n, E'\xe9' AS w FROM generate_series(1, 9)")
        owner.execute("GRANT SELECT ON t TO PUBLIC; ANALYZE t")
    db = connect(url)
    assert db.sql("SELECT sum(n) FROM src.t").fetchall() == [(9,)]
    assert engine_of(db).table("订单") is None


def test_the_clients_cores_do_not_limit_the_servers(postgres, open_source, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    settings = {"max_parallel_workers_per_gather": "3"}
    source = open_source(postgres.url, settings=settings, max_connections=8)
    assert source.profile.workers == 4


WITH_NAN = """
    CREATE TABLE t (id int, x numeric(5,2)); CREATE INDEX ON t (x);
    INSERT INTO t VALUES (1, 'NaN'), (2, 1), (3, 5), (4, 5)"""


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id FROM src.t ORDER BY x DESC LIMIT 1",
        "SELECT x FROM src.t ORDER BY x DESC LIMIT 1",
        "SELECT x FROM src.t ORDER BY x DESC LIMIT 1 OFFSET 1",
        "SELECT id FROM src.t ORDER BY -x DESC LIMIT 1 OFFSET 1",
        "SELECT count(*) FROM src.t GROUP BY x ORDER BY x DESC LIMIT 1",
        "SELECT id FROM (FROM src.t UNION ALL FROM src.t) ORDER BY x DESC LIMIT 1",
        "SELECT sum(id) FROM (FROM src.t ORDER BY x DESC LIMIT 2)",
        "SELECT id FROM (FROM src.t ORDER BY id LIMIT 2) WHERE x > 2",
        "SELECT a.id FROM src.t a JOIN src.t b USING (x)",
    ],
)
def test_nan_wins_no_place_as_a_large_number(postgres, connect, query):
    postgres.execute(WITH_NAN)
    with pytest.raises(thalweg.DataError, match=r"x of src\.t holds 'NaN'.*DOUBLE"):
        connect(postgres.url).sql(query).fetchall()


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id FROM src.t ORDER BY x, id DESC LIMIT 2 OFFSET 1",
        "SELECT id FROM src.t WHERE x < 9 ORDER BY x DESC, id OFFSET 1",
        "SELECT count(x), count(DISTINCT x) FROM src.t",
        "SELECT count(*) FROM src.t GROUP BY x ORDER BY 1",
    ],
)
def test_an_answer_beside_a_nan_is_that_for_doubles(postgres, connect, query):
    postgres.execute(WITH_NAN)
    doubles = connect(postgres.url, session={"pushdown": "none"}, types={"t.x": "DOUBLE"})
    assert connect(postgres.url).sql(query).fetchall() == doubles.sql(query).fetchall()


def test_names_that_are_not_utf8_stop_nothing_else(postgres_server, postgres, connect, caplog):
    name = f"{postgres.name}_names"
    options = postgres_server.encoded_as("SQL_ASCII")
    postgres.execute(f"CREATE DATABASE {name} {options}")
    with psycopg.connect(postgres.admin_url, dbname=name, autocommit=True) as owner:
        owner.execute(b"""
            CREATE TABLE "caf\xe9" AS SELECT 1 AS n; CREATE VIEW v AS TABLE "caf\xe9";
            CREATE TABLE "th\xc3\xa9" AS SELECT 0 AS gone, 1 AS n, 2 AS "\xe9", 3 AS "\xe8";
            ALTER TABLE "th\xc3\xa9" DROP gone;
            GRANT SELECT ON ALL TABLES IN SCHEMA public TO PUBLIC""")
    db = connect(postgres.url.replace(postgres.name, name))
    assert [table.replace('"', "") for table in db.tables()] == ["src.thé", "src.v"]
    assert "not UTF-8" in caplog.text
    assert db.sql("FROM v").fetchall() == [(1,)]
    for table in "src.thé", "native('src', 'TABLE thé')":
        assert db.sql(f"FROM {table} WHERE n = 1").fetchall() == [(1, 2, 3)]
    with pytest.raises(thalweg.QueryError, match="absent"):
        db.sql("FROM src.absent")


def test_a_top_n_that_is_checked_for_nan_reads_only_its_rows(postgres, connect):
    postgres.execute("""
        CREATE TABLE t AS SELECT n::numeric(9,2) AS x FROM generate_series(1, 50000) n;
        CREATE INDEX ON t (x); ANALYZE t""")
    [(_, plan)] = connect(postgres.url).sql("EXPLAIN FROM t ORDER BY x LIMIT 2 OFFSET 1").fetchall()
    sent = plan.partition("sent to src:")[2]
    steps = str(postgres.execute(f"EXPLAIN ANALYZE {sent}"))
    assert "'NaN'" in sent and "Index" in steps and "Sort" not in steps
