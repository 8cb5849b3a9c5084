"""What a MySQL table becomes."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pytest

import thalweg
from tests.engines.fragments import engine_of

ID = UUID("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")
WIDE = "1" * 29 + "." + "2" * 9
COLUMNS = [
    ("TINYINT(1)", "2", "TINYINT", 2),
    ("MEDIUMINT UNSIGNED ZEROFILL", "5", "UINTEGER", 5),
    ("BIGINT UNSIGNED", str(2**64 - 1), "UBIGINT", 2**64 - 1),
    ("DECIMAL(38,20)", "1e-20", "DECIMAL(38,20)", Decimal("1e-20")),
    ("DECIMAL(65,30)", WIDE, "DECIMAL(38,9)", Decimal(WIDE)),
    ("FLOAT", "1234567", "FLOAT", 1234567.0),
    ("DOUBLE", "0.1e0 + 0.2e0", "DOUBLE", 0.1 + 0.2),
    ("DOUBLE(8,2)", "1.25", "DOUBLE", 1.25),
    ("BIT(1)", "1", "BOOLEAN", True),
    ("BIT(64)", "~0", "UBIGINT", 2**64 - 1),
    ("YEAR", "2024", "SMALLINT", 2024),
    ("CHAR(5)", "'ab  '", "VARCHAR", "ab"),
    ("VARCHAR(5) CHARACTER SET latin1", "'€é'", "VARCHAR", "€é"),
    ("TEXT CHARACTER SET utf16", "'🍣'", "VARCHAR", "🍣"),
    ("ENUM('b', 'a')", "'a'", "VARCHAR", "a"),
    ("SET('b', 'a')", "'a,b'", "VARCHAR", "b,a"),
    ("BLOB", "x'00fffb'", "BLOB", b"\0\xff\xfb"),
    ("POINT", "point(1, 2)", "VARCHAR", "POINT(1 2)"),
    ("DATE", "'2024-02-29'", "DATE", date(2024, 2, 29)),
    ("DATE NOT NULL", "'0000-00-00'", "DATE", None),
    ("DATETIME", "'0000-00-00 00:00:00'", "TIMESTAMP", None),
    ("TIMESTAMP NULL", "'0000-00-00'", "TIMESTAMP WITH TIME ZONE", None),
    ("TIME(3)", "'12:30:01.5'", "TIME", time(12, 30, 1, 500_000)),
]


def test_values_arrive_exact(mysql, connect):
    own, stored, types, values = map(list, zip(*COLUMNS, strict=True))
    mysql.execute(
        "SET sql_mode = 'ALLOW_INVALID_DATES';"
        f"CREATE TABLE t ({', '.join(f'c{i} {type}' for i, type in enumerate(own))});"
        f"INSERT INTO t VALUES ({', '.join(stored)})"
    )
    db = connect(mysql.url)
    result = db.sql("FROM src.t")
    assert (result.types, result.fetchall()) == (types, [tuple(values)])
    tests = [f"c{i} IS NULL" for i, value in enumerate(values) if value is None]
    assert db.sql(f"SELECT count(*) FROM src.t WHERE {' AND '.join(tests)}").fetchall() == [(1,)]
    native = db.sql("FROM native('src', 'SELECT * FROM t')")
    assert native.fetchall() == [tuple(values)]


def test_json_keeps_the_servers_text(mysql, connect):
    mysql.execute("""CREATE TABLE t (x JSON); INSERT INTO t VALUES ('{"k": "é"}')""")
    assert connect(mysql.url).sql("SELECT x, x ->> 'k' FROM src.t").fetchall() == [
        ('{"k": "é"}', "é")
    ]


def test_views_see_the_sessions_zone_and_instants_do_not_move(mysql, connect):
    mysql.execute(
        "SET time_zone = '+00:00'; CREATE TABLE t (x TIMESTAMP(6) NULL);"
        "INSERT INTO t VALUES ('2024-02-29 20:00:00.000001');"
        "CREATE VIEW v AS SELECT x, date(x) AS day FROM t"
    )
    rows = connect(mysql.url, session={"time_zone": "Asia/Tokyo"}).sql("FROM src.v").fetchall()
    assert rows == [(datetime(2024, 2, 29, 20, 0, 0, 1, UTC), date(2024, 3, 1))]


def test_a_misfit_is_named_and_can_be_declared(mysql, connect):
    mysql.execute(
        "CREATE TABLE t (x TIME, flag TINYINT(1), id BINARY(16), code CHAR(3), raw BLOB);"
        f"INSERT INTO t VALUES ('100:00:00', 2, x'{ID.hex}', 'abc', x'ff')"
    )
    for query in ("FROM src.t", "SELECT 1 FROM src.t WHERE x > '01:00:00'"):
        with pytest.raises(thalweg.DataError, match=r"x of src\.t holds '100:00:00'.*'t\.x'"):
            connect(mysql.url).sql(query).fetchall()
    types = {"time": "INTERVAL", "tinyint(1)": "BOOLEAN", "t.id": "UUID"}
    db = connect(mysql.url, types=types | {"t.code": "INTEGER", "t.raw": "VARCHAR"})
    rows = db.sql("SELECT x, flag, id FROM src.t WHERE flag").fetchall()
    assert rows == [(timedelta(hours=100), True, ID)]
    for column, value in (("code", "'abc'"), ("raw", "b'.xff'")):
        with pytest.raises(thalweg.DataError, match=rf"{column} of src\.t holds {value}"):
            db.sql(f"SELECT max({column}) FROM src.t").fetchall()


def test_keys_indexes_and_odd_names(mysql, server, connect):
    other = server.create_database()
    other.execute("CREATE TABLE far (x INT); INSERT INTO far VALUES (7)")
    mysql.execute(
        "CREATE TABLE `Odd ``t'%\\{0}` (`a ``{b}` INT PRIMARY KEY, b VARCHAR(9), c INT,"
        " f FLOAT UNIQUE, body TEXT, UNIQUE (b, c), FULLTEXT (body));"
        "INSERT INTO `Odd ``t'%\\{0}` VALUES (1, 'b', 2, 3, 'red fox')"
    )
    db = connect(mysql.url)
    rows = db.sql(f'FROM src."odd `T\'%\\{{0}}", src.{other.name.upper()}.far').fetchall()
    assert rows == [(1, "b", 2, 3.0, "red fox", 7)]
    table = engine_of(db).table("Odd `t'%\\{0}")
    assert set(table.keys) == {("a `{b}",), ("b", "c")}
    assert set(table.indexes) == {("a `{b}",), ("b", "c"), ("f",)}
    assert {(None, "Odd `t'%\\{0}"), (other.name, "far")} <= set(engine_of(db).table_names())
    assert engine_of(db).table("🍣\0") is None


def test_statistics_describe_the_whole_table(people, connect):
    engine = engine_of(connect(people.url))
    table = engine.table("p")
    found = {field.name: field.statistics for field in table.fields}
    assert table.rows == pytest.approx(10_000, rel=0.2)
    assert found["name"].distinct == pytest.approx(10_000, rel=0.2)
    assert found["kind"].distinct == 5
    assert 4_000 < found["n"].histogram[50] < 6_000
    assert 0 < engine.profile.latency < engine.profile.bandwidth < float("inf")


def test_changes_are_noticed(mysql, connect):
    mysql.execute("CREATE TABLE t (x INT PRIMARY KEY); INSERT INTO t VALUES (1)")
    db = connect(mysql.url)
    assert db.sql("SELECT DISTINCT x FROM src.t").fetchall() == [(1,)]
    mysql.execute("ALTER TABLE t DROP PRIMARY KEY; INSERT INTO t VALUES (1)")
    assert db.sql("SELECT DISTINCT x FROM src.t").fetchall() == [(1,)]
    mysql.execute("ALTER TABLE t MODIFY x VARCHAR(5)")
    assert db.sql("SELECT DISTINCT x FROM src.t").fetchall() == [("1",)]
    mysql.execute("RENAME TABLE t TO u")
    with pytest.raises(thalweg.QueryError):
        db.sql("FROM src.t").fetchall()
    assert db.sql("SELECT count(*) FROM src.u").fetchall() == [(2,)]
