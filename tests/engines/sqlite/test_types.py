"""What a SQLite column becomes, and what happens to a value that does not fit it."""

import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pytest

import thalweg
from testbed.servers import SqliteDatabase

ID = UUID("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")
NOON = datetime(2024, 2, 29, 12)


@pytest.mark.parametrize(
    ("declared", "stored", "type", "value"),
    [
        ("INT", "9223372036854775807", "BIGINT", 2**63 - 1),
        ("UNSIGNED BIG INT", "''", "BIGINT", None),
        ("VARCHAR(3)", "''", "VARCHAR", ""),
        ("TEXT", "'a' || char(0) || 'é'", "VARCHAR", "a\0é"),
        ("FLOAT", "0.1 + 0.2", "DOUBLE", 0.1 + 0.2),
        ("DECIMAL(10,2)", "5", "DECIMAL(10,2)", Decimal("5.00")),
        ("DECIMAL(10, 2)", "100.1 - 100", "DECIMAL(10,2)", Decimal("0.10")),
        ("NUMERIC", "9007199254740993", "DECIMAL(38,9)", Decimal(9007199254740993)),
        ("NUMERIC", "123456789.1 + 0.2", "DECIMAL(38,9)", Decimal("123456789.3")),
        ("DECIMAL(65,30)", "1.5", "DECIMAL(38,9)", Decimal("1.5")),
        ("DECIMAL(65,30)", "1e-18", "DOUBLE", 1e-18),
        ("DECIMAL(50,2)", "1.5", "DECIMAL(38,2)", Decimal("1.5")),
        ("DECIMAL(40,20)", "1e-18", "DECIMAL(38,18)", Decimal("1e-18")),
        ("NUMBER", "1 / 3.0", "DOUBLE", 1 / 3),
        ("NUMBER(5)", "12", "DECIMAL(5,0)", Decimal(12)),
        ("smallmoney", "2.25", "DECIMAL(38,9)", Decimal("2.25")),
        ("DEC(6,1)", "2.5", "DECIMAL(6,1)", Decimal("2.5")),
        ("UNSIGNED DECIMAL(6,1)", "2.5", "DECIMAL(6,1)", Decimal("2.5")),
        ("SERIAL", "12", "BIGINT", 12),
        ("PERCENT", "0.5", "DOUBLE", 0.5),
        ("STRING", "'12'", "VARCHAR", "12"),
        ("INTERVAL", "90", "BIGINT", 90),
        ("INTERVAL", "'36 hours'", "INTERVAL", timedelta(hours=36)),
        ("DATETIME2(7)", "'2024-02-29 12:00:00.0000000'", "TIMESTAMP", NOON),
        ("DATETIME", "'2024-02-29 12:00:00.000 +00:00'", "TIMESTAMP", NOON),
        ("DATETIME", "'2024-02-29 12:00:00 +0000 UTC m=+0.51'", "TIMESTAMP", NOON),
        ("TIMESTAMP_NTZ", "'2024-02-29 12:00:00 UTC'", "TIMESTAMP", NOON),
        ("BOOLEAN", "'t'", "BOOLEAN", True),
        ("DATE", "'2024-02-29 00:00:00'", "DATE", date(2024, 2, 29)),
        ("DATE", "''", "DATE", None),
        ("DATETIME", "'2024-02-29T12:00'", "TIMESTAMP", NOON),
        ("TIMESTAMP", "'2024-02-29 12:00:00.000Z'", "TIMESTAMP", NOON),
        ("TIMESTAMP", "'2024-02-29'", "TIMESTAMP", datetime(2024, 2, 29)),
        ("TIMETZ", "'12:30:00+00'", "TIME WITH TIME ZONE", time(12, 30, tzinfo=UTC)),
        ("TIME", "'12:30'", "TIME", time(12, 30)),
        ("time", "'2000-01-01 12:30:00.5'", "TIME", time(12, 30, 0, 500_000)),  # Rails
        ("UUID", f"'{ID.hex.upper()}'", "UUID", ID),
        ("UUID", f"x'{ID.hex}'", "UUID", ID),
        ("JSON", "'{\"a\":  1}'", "JSON", '{"a":  1}'),
        ("BLOB", "x'00ff'", "BLOB", b"\0\xff"),
        ("GEOGRAPHY", "'POINT(1 2)'", "VARCHAR", "POINT(1 2)"),
        ("", "12", "BIGINT", 12),
        ("", "1.5", "DOUBLE", 1.5),
        ("", "'007'", "VARCHAR", "007"),
        ("", "NULL", "VARCHAR", None),
    ],
)
def test_a_value_arrives_as_its_declared_type(sqlite, connect, declared, stored, type, value):
    sqlite.execute(f"CREATE TABLE t (x {declared}); INSERT INTO t VALUES ({stored})")
    result = connect(sqlite.url).sql("FROM src.t")
    assert (result.types, result.fetchall()) == ([type], [(value,)])


def test_an_instant_with_no_offset_is_in_the_sessions_zone(sqlite, connect):
    sqlite.execute(
        "CREATE TABLE t (x TIMESTAMPTZ);"
        "INSERT INTO t VALUES ('2024-02-29 21:00:00'), ('2024-02-29 14:00:00+02:00')"
    )
    db = connect(sqlite.url, session={"time_zone": "Asia/Tokyo"})
    rows = db.sql("SELECT x, count(*) FROM src.t GROUP BY x").fetchall()
    assert rows == [(NOON.replace(tzinfo=UTC), 2)]


@pytest.mark.parametrize(
    "query", ["FROM src.t", "SELECT max(x) FROM src.t", "SELECT 1 FROM src.t WHERE x IS NULL"]
)
@pytest.mark.parametrize(
    ("declared", "stored"),
    [
        ("INTEGER", "'abc'"),
        ("INTEGER", "1.5"),
        ("INTEGER", "'1_000'"),
        ("TIME", "'12:30:00-07:00'"),
        ("REAL", "'abc'"),
        ("DECIMAL(4,2)", "1.005"),
        ("DECIMAL(4,2)", "100"),
        ("BOOLEAN", "2"),
        ("BLOB", "2"),
        ("MONEY", "'free'"),
        ("DATE", "'2023-02-30'"),
        ("DATE", "'2023-02-03 10:00:00'"),
        ("TIMESTAMP", "1700000000"),
        ("TIMESTAMP", "'now'"),
    ],
)
def test_a_misfit_is_named(sqlite, connect, declared, stored, query):
    sqlite.execute(f"CREATE TABLE t (x {declared}); INSERT INTO t VALUES (NULL), ({stored})")
    with pytest.raises(thalweg.DataError, match=rf"x of src\.t holds {stored}.*types=.'t\.x'"):
        connect(sqlite.url).sql(query).fetchall()


@pytest.mark.parametrize("query", ["SELECT sum(x) FROM src.t", "SELECT 1 FROM src.t WHERE x < 5"])
def test_text_is_never_summed_or_filtered_as_a_number(sqlite, connect, query):
    sqlite.execute("CREATE TABLE t (x INTEGER); INSERT INTO t VALUES (1), ('abc')")
    with pytest.raises(thalweg.DataError, match="'abc'"):
        connect(sqlite.url).sql(query).fetchall()


@pytest.mark.parametrize("columns", ["x", "x, y"])
@pytest.mark.parametrize("text", ["61ff62", "fe", "c328"])
def test_text_that_is_not_utf8_is_named(sqlite, connect, columns, text):
    sqlite.execute(
        f"CREATE TABLE t (x TEXT, y REAL); INSERT INTO t VALUES (CAST(x'{text}' AS TEXT), 1)"
    )
    with pytest.raises(thalweg.DataError, match=r"x of src\.t holds b'"):
        connect(sqlite.url).sql(f"SELECT {columns} FROM src.t").fetchall()


def test_types_can_be_declared_by_column_or_by_type(sqlite, connect):
    sqlite.execute(
        "CREATE TABLE t (a INTEGER, b MONEY, c TEXT, d TEXT);"
        "INSERT INTO t VALUES ('abc', 1.5, '12', '[1, 2]'), (7, 2, '9', '[]')"
    )
    types = {"t.a": "text", "money": "DECIMAL(9,2)", "main.T.c": "INTEGER", "t.d": "INTEGER[]"}
    result = connect(sqlite.url, types=types).sql("FROM src.t WHERE c > 10 AND d IS NOT NULL")
    assert result.types == ["VARCHAR", "DECIMAL(9,2)", "INTEGER", "INTEGER[]"]
    assert result.fetchall() == [("abc", Decimal("1.50"), 12, [1, 2])]
    with pytest.raises(thalweg.DataError, match=r"a of src\.t holds 'abc'"):
        connect(sqlite.url, types={"t.a": "INTEGER[]"}).sql("FROM src.t").fetchall()
    with pytest.raises(thalweg.QueryError, match="not a DuckDB type"):
        connect(sqlite.url, types={"t.a": "NUMBR"}).sql("FROM src.t").fetchall()


def test_utf16_text_sorts_as_utf8(tmp_path, connect):
    (path := tmp_path / "wide.sqlite").touch()
    SqliteDatabase(path).execute(
        "PRAGMA encoding = 'UTF-16le'; CREATE TABLE t (x TEXT PRIMARY KEY);"
        "INSERT INTO t VALUES ('b'), ('Ā'), ('a'), ('a' || char(256))"
    )
    db = connect(str(path))
    assert db.sql("FROM src.t WHERE x > 'a' ORDER BY x LIMIT 2").fetchall() == [("aĀ",), ("b",)]
    assert db.sql("FROM src.t WHERE x LIKE 'a%' ORDER BY x").fetchall() == [("a",), ("aĀ",)]


@pytest.mark.parametrize("type", ["HUGEINT", "FLOAT", "DECIMAL(38,2)", "DATE", "BLOB", "UUID"])
def test_a_long_run_of_nulls_keeps_its_type(sqlite, connect, type):
    sqlite.execute(
        "CREATE TABLE t (x TEXT, y REAL); WITH RECURSIVE n(i) AS"
        " (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 9000) INSERT INTO t SELECT NULL, i FROM n"
    )
    result = connect(sqlite.url, types={"t.x": type}).sql("FROM src.t")
    assert result.fetchall() == [(None, i + 1) for i in range(9_000)]


def test_the_widest_table(sqlite, connect):
    columns = ", ".join(f"c{i} INT" for i in range(2_000))
    sqlite.execute(f"CREATE TABLE t ({columns}); INSERT INTO t (c0) VALUES (1)")
    assert connect(sqlite.url).sql("FROM src.t").fetchall() == [(1, *[None] * 1_999)]


@pytest.mark.parametrize(
    "view", ["src.mixed", 'src."over it"', "native('src', 'SELECT * FROM mixed')"]
)
def test_a_union_of_integers_and_text_loses_no_row(sqlite, connect, view):
    sqlite.execute(
        "CREATE TABLE texts (x TEXT); CREATE TABLE loose (x);"
        "INSERT INTO texts VALUES ('1'), ('a'), ('b'), ('c'), ('d');"
        "INSERT INTO loose VALUES (1), (2);"
        "CREATE VIEW mixed AS SELECT x FROM texts UNION ALL SELECT x FROM loose;"
        'CREATE VIEW "over it" AS SELECT * FROM mixed'
    )
    found = connect(sqlite.url).sql(f"FROM {view} WHERE x IN ('1', '3')", pushdown="most")
    assert found.fetchall() == [("1",), ("1",)]


@pytest.mark.parametrize("source", ["src.plain", "src.both", "native('src', 'SELECT x FROM t')"])
def test_numbers_with_no_type_stay_numbers_through_a_view(sqlite, connect, source):
    sqlite.execute(
        "CREATE TABLE t (x); INSERT INTO t VALUES (7), (30); CREATE VIEW plain AS SELECT x FROM t;"
        "CREATE VIEW both AS SELECT x FROM t UNION SELECT 8"
    )
    assert connect(sqlite.url).sql(f"SELECT max(x) FROM {source}").fetchall() == [(30,)]


def test_blobs_stay_blobs_through_a_view(sqlite, connect):
    sqlite.execute(
        "CREATE TABLE t (x BLOB); INSERT INTO t VALUES (x'ff'), ('a');"
        "CREATE VIEW v AS SELECT x FROM t"
    )
    assert connect(sqlite.url).sql("FROM src.v").fetchall() == [(b"\xff",), (b"a",)]


def test_a_word_among_numbers_is_named(sqlite, connect):
    sqlite.execute("CREATE TABLE t (x); INSERT INTO t VALUES (7), ('n/a'), (30)")
    with pytest.raises(thalweg.DataError, match=r"'n/a'.*types="):
        connect(sqlite.url).sql("SELECT max(x) FROM src.t").fetchall()


def test_an_empty_column_is_typed_again_once_it_holds_numbers(sqlite, connect):
    sqlite.execute("CREATE TABLE t (x)")
    db = connect(sqlite.url)
    assert db.sql("SELECT max(x) FROM src.t").fetchall() == [(None,)]
    sqlite.execute("INSERT INTO t VALUES (7), (30)")
    assert db.sql("SELECT max(x) FROM src.t").fetchall() == [(30,)]


def test_an_integer_among_doubles_is_rounded_only_on_request(sqlite, connect):
    odd, query = 2**53 + 1, "SELECT max(x) FROM src.t"
    sqlite.execute(f"CREATE TABLE t (x); INSERT INTO t VALUES {'(0.5), ' * 1_100}({odd})")
    assert connect(sqlite.url, types={"t.x": "DOUBLE"}).sql(query).fetchall() == [(2.0**53,)]
    assert connect(sqlite.url).sql(query).fetchall() == [(Decimal(odd),)]


@pytest.mark.parametrize("stored", ["1709208000", "2460370.5", "'02/29/2024'", "'Feb 29, 2024'"])
@pytest.mark.parametrize(
    ("index", "source"), [("at", "t"), ("at DESC", "t"), ("id, at", "t"), ("at", "v")]
)
def test_an_index_hides_no_time_in_another_form(sqlite, connect, stored, index, source):
    sqlite.execute(
        f"CREATE TABLE t (id INT, at DATETIME); CREATE INDEX i ON t ({index});"
        f"INSERT INTO t VALUES (1, '2024-03-01'), (2, {stored}); CREATE VIEW v AS SELECT * FROM t"
    )
    query = f"""SELECT id FROM src.{source} WHERE "at" BETWEEN '2024-01-01' AND '2024-12-31'"""
    with pytest.raises(thalweg.DataError, match=f"holds {stored}"):
        connect(sqlite.url).sql(query).fetchall()


def test_an_index_hides_no_epoch_that_is_added_later(sqlite, connect):
    sqlite.execute("CREATE TABLE t (x DATE UNIQUE); INSERT INTO t VALUES ('2024-03-01'), ('')")
    db, query = connect(sqlite.url), "SELECT count(*) FROM src.t WHERE x > '2024-01-01'"
    assert db.sql(query).fetchall() == [(1,)]
    sqlite.execute("INSERT INTO t VALUES (1709208000)")
    with pytest.raises(thalweg.DataError, match="1709208000"):
        db.sql(query).fetchall()


@pytest.mark.parametrize("late", [1e-14, -1e-300, 1.00001e-9, 1.00000000000005])
@pytest.mark.parametrize("declared", ["NUMERIC", "DECIMAL(65,30)"])
def test_a_late_small_digit_is_never_dropped(sqlite, connect, declared, late):
    sqlite.execute(f"CREATE TABLE t (x {declared}); INSERT INTO t VALUES {'(2), ' * 1_100}({late})")
    query = "SELECT min(x) FROM src.t"
    with pytest.raises(thalweg.DataError, match=rf"holds {late}.*types=.'t\.x': 'DOUBLE'"):
        connect(sqlite.url).sql(query).fetchall()
    assert connect(sqlite.url, types={"t.x": "DOUBLE"}).sql(query).fetchall() == [(late,)]


@pytest.mark.parametrize(
    ("stored", "microsecond"),
    [
        ("2024-02-29 12:00:00.123456", 123_456),  # SQLAlchemy, Django and Rails
        ("2024-02-29 12:00:00.1234567", 123_456),  # .NET
        ("2024-02-29T12:00:00.1234567Z", 123_456),
        ("2024-02-29T12:00:00.123+00:00", 123_000),
        ("2024-02-29 12:00:00.123456789+00:00", 123_456),  # Go
        ("2024-02-29 12:00:00.123456789 +0000 UTC", 123_456),
    ],
)
def test_times_as_orms_write_them(sqlite, connect, stored, microsecond):
    sqlite.execute(f"CREATE TABLE t (x datetime(6) UNIQUE); INSERT INTO t VALUES ('{stored}')")
    query, types = "FROM src.t WHERE x::DATE = '2024-02-29'", {}
    if ".1234567" in stored:
        with pytest.raises(thalweg.DataError, match=r"\.1234567.*types=.'t\.x': 'TIMESTAMP'"):
            connect(sqlite.url).sql(query).fetchall()
        types = {"t.x": "TIMESTAMP"}
    found = connect(sqlite.url, types=types).sql(query).fetchall()
    assert found == [(NOON.replace(microsecond=microsecond),)]


@pytest.mark.parametrize(
    ("stored", "remedy", "value"),
    [
        (1709208000000, "BIGINT", 1709208000000),  # Prisma
        (2460370.5, "DOUBLE", 2460370.5),
        ("2024-02-29 05:00:00.000000001-07:00", "TIMESTAMPTZ", NOON.replace(tzinfo=UTC)),
        ("2024-02-29 13:00:00 +0100 CET m=+0.51", "TIMESTAMPTZ", NOON.replace(tzinfo=UTC)),
        ("02/29/2024", "VARCHAR", "02/29/2024"),
    ],
)
def test_the_type_that_an_error_suggests_works(sqlite, connect, stored, remedy, value):
    sqlite.execute(f"CREATE TABLE t (x DATETIME UNIQUE); INSERT INTO t VALUES ({stored!r})")
    with pytest.raises(thalweg.DataError, match=rf"{re.escape(repr(stored))}.*: '{remedy}'"):
        connect(sqlite.url).sql("FROM src.t").fetchall()
    for type, expected in ((remedy, value), ("VARCHAR", str(stored))):
        db = connect(sqlite.url, types={"datetime": type})
        assert db.sql("FROM src.t WHERE x = ?", [expected]).fetchall() == [(expected,)]


@pytest.mark.parametrize(
    ("declared", "stored", "remedy", "value"),
    [
        ("TEXT", "x'ff'", "BLOB", b"\xff"),
        ("TEXT", "CAST(x'ff' AS TEXT)", "BLOB", b"\xff"),
        ("TIME", f"'{NOON}'", "TIMESTAMP", NOON),
        ("DATE", f"'{NOON}'", "TIMESTAMP", NOON),
    ],
)
def test_advice_names_a_type_that_holds_the_value(sqlite, connect, declared, stored, remedy, value):
    sqlite.execute(f"CREATE TABLE t (x {declared}); INSERT INTO t VALUES ({stored})")
    with pytest.raises(thalweg.DataError, match=rf"'t\.x': '{remedy}'"):
        connect(sqlite.url).sql("FROM src.t").fetchall()
    assert connect(sqlite.url, types={"t.x": remedy}).sql("FROM src.t").fetchall() == [(value,)]


def test_an_offset_is_dropped_on_request(sqlite, connect):
    sqlite.execute("CREATE TABLE t (x DATETIME); INSERT INTO t VALUES ('2024-02-29 12:00-07:00')")
    assert connect(sqlite.url, types={"t.x": "TIMESTAMP"}).sql("FROM src.t").fetchall() == [(NOON,)]


@pytest.mark.parametrize("declared", ["", "INSTANT"])
@pytest.mark.parametrize(
    ("earlier", "later", "greatest"),
    [
        ("2024-02-09", "2024-02-29", NOON.date()),
        ("2024-02-29T09:00:00Z", "2024-02-29T12:00:00Z", NOON),
        ("2024-02-29T09:00:00", "2024-02-29 12:00:00", NOON),
        ("2024-02-29T12:00:00Z", "2024-02-29T12:00:00.5Z", NOON.replace(microsecond=500_000)),
        ("2024-02-29 13:00:00+02:00", "2024-02-29 12:00:00+00:00", NOON.replace(tzinfo=UTC)),
    ],
)
def test_times_with_no_type_sort_as_times(sqlite, connect, declared, earlier, later, greatest):
    sqlite.execute(
        f"CREATE TABLE t (x {declared}); INSERT INTO t VALUES ('{earlier}'), ('{later}')"
    )
    assert connect(sqlite.url).sql("SELECT max(x) FROM src.t").fetchall() == [(greatest,)]


def test_an_epoch_among_times_with_no_type_is_named(sqlite, connect):
    sqlite.execute("CREATE TABLE t (x); INSERT INTO t VALUES ('2020-01-01'), (1709208000)")
    with pytest.raises(thalweg.DataError, match="1709208000"):
        connect(sqlite.url).sql("SELECT max(x) FROM src.t").fetchall()


def test_a_file_may_have_any_name(tmp_path, connect):
    SqliteDatabase(path := tmp_path / "History").execute("CREATE TABLE t AS SELECT 1 AS x")
    assert connect(str(path)).sql("FROM src.t").fetchall() == [(1,)]
