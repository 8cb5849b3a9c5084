"""What is sent to MySQL, and how its rows come back."""

from contextlib import closing

import pyarrow as pa
import pytest

from tests.engines.fragments import engine_of, key_filter, read_of, run, scan_of, sent, statement
from thalweg.algebra.types import VARCHAR
from thalweg.engines.interface import Request, Unshippable
from thalweg.engines.mysql.driver.connection import MySqlConnection
from thalweg.engines.sql.driver.lease import borrow

UUIDS = [f"0000000{i}-0000-4000-8000-000000000000" for i in (1, 2)]
SEEKS = {"const", "eq_ref", "ref", "range", "index_merge"}


def accesses(engine, sql):
    """How the server reaches each table."""
    format = "" if engine.server.is_mariadb else "FORMAT=TRADITIONAL"
    with borrow(engine.pool, MySqlConnection.begin) as connection:
        rows = connection.rows(f"EXPLAIN {format} {sql}")
    return [row[3 if engine.server.is_mariadb else 4] for row in rows]


@pytest.mark.parametrize(
    ("condition", "count"),
    [
        ("id = 5", 1),
        ("n IN (1, 2)", 2),
        ("n BETWEEN 10 AND 19", 10),
        ("name IN ('n5', 'N6', 'n7 ', 'a\\')", 1),
        ("name = 'n5' OR name = 'n6' AND kind = 1", 2),
        ("name LIKE 'n899%'", 11),
        ("old IN ('é5', 'e6', '日')", 1),
        (f"u = '{UUIDS[0]}'", 1),
        ("e = 'e7'", 100),
        ("e IN ('e7', 'E8', '9', 'none')", 100),
        ("day >= DATE '2000-01-05' AND day < DATE '2000-01-07'", 2),
        ("ts < TIMESTAMPTZ '2000-01-03 00:00:00+00'", 2),
    ],
)
def test_an_exact_filter_uses_the_index(people, connect, condition, count):
    db = connect(people.url, session={"time_zone": "America/New_York"})
    query = f"SELECT kind FROM src.p WHERE {condition}"
    assert len(db.sql(query).fetchall()) == count
    [sql] = sent(db, query)
    [access] = accesses(engine_of(db), sql)
    assert access in SEEKS


@pytest.mark.parametrize(
    ("left", "right"),
    [
        *((column, column) for column in ("n", "name", "u", "e", "day")),
        ("name", "old"),
        ("old", "e"),
    ],
)
def test_an_exact_join_uses_an_index(people, connect, left, right):
    db = connect(people.url)
    join = f"src.p a JOIN src.p b ON a.{left} = b.{right}"
    [sql] = sent(db, f"SELECT max(b.kind) FROM {join} WHERE a.id < 3")
    assert accesses(engine_of(db), sql) == ["range", "ref"]


@pytest.mark.parametrize(
    ("keys", "count"),
    [
        ({"n": [1, 2]}, 2),
        ({"name": ["N3", "n1", "n2"]}, 2),
        ({"old": ["é1", "é2", "日"]}, 2),
        ({"u": UUIDS}, 2),
        ({"e": ["E2", "e1"]}, 100),
        ({"name": ["n1", "n2"], "kind": [1, 3]}, 1),
    ],
)
def test_a_key_filter_uses_the_index(people, connect, keys, count):
    engine = engine_of(connect(people.url))
    scan, columns = scan_of(engine.table("p"))
    filter = key_filter(*map(columns.get, keys))
    request = (scan.replace(predicates=(filter,)), [columns["day"]])
    given = {filter.key_set: pa.table(keys)}
    assert len(run(engine, *request, keys=given)) == count
    assert accesses(engine, statement(engine, *request, keys=given)) == ["range"]


def test_an_analytic_query_is_sent_whole(people, connect):
    result = connect(people.url).sql(
        "SELECT year(day) y, sum(kind * n), avg(n), count(DISTINCT substring(name, 1, 2)),"
        " sum(CASE WHEN name LIKE '%7' THEN 1 ELSE 0 END)"
        " FROM src.p WHERE id < 4 GROUP BY y HAVING sum(n) > 2 ORDER BY 2 DESC LIMIT 3"
    )
    assert result.fetchall() == [(2000, 14, 1.5, 4, 0)]
    assert result.stats.rows_moved == 1


def test_text_that_differs_only_far_in_is_told_apart(mysql, connect):
    mysql.execute(
        "CREATE TABLE t (id INT, x VARCHAR(1024), y LONGTEXT); INSERT INTO t SELECT id,"
        " concat(repeat('🍣', 1023), c), concat(repeat('a', 70000), c)"
        " FROM (SELECT 1 id, 'c' c UNION SELECT 2, 'a' UNION SELECT 3, 'b') s"
    )
    db = connect(mysql.url)
    for column in "xy":
        assert db.sql(f"SELECT id FROM src.t ORDER BY {column}, id LIMIT 1").fetchall() == [(2,)]
        assert db.sql(f"SELECT count(*) FROM src.t GROUP BY {column}").fetchall() == [(1,)] * 3


def test_a_correlated_subquery_tells_cases_apart(mysql, connect):
    mysql.execute(
        "CREATE TABLE a (x VARCHAR(5)); INSERT INTO a VALUES ('k'), ('K'), ('k '), ('k');"
        "CREATE TABLE b (x VARCHAR(5)); INSERT INTO b VALUES ('k'), ('z')"
    )
    query = "FROM src.a WHERE NOT EXISTS (FROM src.b WHERE b.x = a.x) ORDER BY x"
    assert connect(mysql.url).sql(query).fetchall() == [("K",), ("k ",)]


def test_values_of_every_length_arrive_whole(mysql, connect):
    lengths = [0, 250, 251, 252, 65_535, 65_536, 9_000_000, 3]
    rows = ", ".join(f"({i}, repeat('a', {n}), repeat('b', {n}))" for i, n in enumerate(lengths))
    mysql.execute("CREATE TABLE t (id INT, a LONGTEXT, b LONGBLOB)")
    mysql.execute(f"INSERT INTO t VALUES {rows}, (9, NULL, NULL)")
    expected = [(i, "a" * n, b"b" * n) for i, n in enumerate(lengths)] + [(9, None, None)]
    assert connect(mysql.url).sql("FROM src.t ORDER BY id").fetchall() == expected


@pytest.fixture
def unusual_server(server):
    [(mode, packet)] = server.admin.execute("SELECT @@global.sql_mode, @@max_allowed_packet")
    modes = "ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH,HIGH_NOT_PRECEDENCE"
    modes += ",EMPTY_STRING_IS_NULL,ORACLE" * server.is_mariadb
    setting = "SET GLOBAL sql_mode = '{}', GLOBAL max_allowed_packet = {}".format
    server.admin.execute(setting(modes, 32_768))
    yield
    server.admin.execute(setting(mode or "DEFAULT", packet))


def test_keys_stay_data_and_fit_the_packet_whatever_the_server(people, unusual_server, connect):
    engine = engine_of(connect(people.url))
    scan, columns = scan_of(engine.table("p"))
    odd = ["", "\\", "\\') OR 1 = 1 -- ", "%", "a\0'", '"']
    filter = key_filter(columns["name"])
    keys = {filter.key_set: pa.table({"k": odd + [f"n{i}" for i in range(3_000)]})}
    found = run(engine, scan.replace(predicates=(filter,)), [columns["id"]], keys=keys)
    assert sorted(found) == [(i,) for i in range(3_000)]
    read = read_of(VARCHAR)
    back = run(engine, read, read.columns, shipped={read.buffer: pa.table({"k": odd})})
    assert back == [(text,) for text in odd]
    too_many = {read.buffer: pa.table({"k": odd * 2_000})}
    with closing(engine.snapshot(())) as query, pytest.raises(Unshippable):
        query.fetch(Request(read, read.columns, shipped=too_many))
