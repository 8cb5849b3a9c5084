"""Columns with no declared type: codes stay codes, and numbers and times never become text."""

import re
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

import thalweg
from tests.engines.sqlite.test_engine import fill
from thalweg.engines.sqlite.catalog import column_sample

SOURCES = ["src.t", "src.v", "native('src', 'SELECT x FROM t')"]
NOON = datetime(2024, 2, 29, 12)


@pytest.fixture
def untyped(sqlite):
    sqlite.execute("CREATE TABLE t (x); CREATE VIEW v AS SELECT coalesce(x, NULL) AS x FROM t")
    return sqlite


@pytest.fixture(params=["by the search", "by the query"])
def met(request, monkeypatch):
    """What first meets a late value."""
    if request.param == "by the query":
        monkeypatch.setattr(column_sample, "_SEARCH_BUDGET", 100)


def insert(database, values):
    database.execute(f"INSERT INTO t VALUES {', '.join(f'({value!r})' for value in values)}")


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("stored", "type", "values"),
    [
        ([123, 456, "00123", 789], "VARCHAR", ["123", "456", "00123", "789"]),
        ([1, 2, "12E3"], "VARCHAR", ["1", "2", "12E3"]),
        ([1.5, 2.5, "+4420"], "VARCHAR", ["1.5", "2.5", "+4420"]),
        ([9, "a", "b"], "VARCHAR", ["9", "a", "b"]),
        (["1.2.3", "2024.1.2"], "VARCHAR", ["1.2.3", "2024.1.2"]),
        (["2024-02-29 was a Thursday"], "VARCHAR", ["2024-02-29 was a Thursday"]),
        ([9, "10", "-1200"], "BIGINT", [9, 10, -1200]),
        (["9.5", "1200"], "DOUBLE", [9.5, 1200.0]),
        (["9.50", "1200.00", 7], "DECIMAL(38,2)", [Decimal("9.50"), 1200, 7]),
        (["1" * 20, "2"], "DECIMAL(38,0)", [int("1" * 20), 2]),
        (["2024-02-29"], "DATE", [NOON.date()]),
        (["2024-02-29", "2024-02-29 12:00:00"], "TIMESTAMP", [datetime(2024, 2, 29), NOON]),
        (["2024-02-29T14:00+02:00"], "TIMESTAMP WITH TIME ZONE", [NOON.replace(tzinfo=UTC)]),
    ],
)
def test_the_type_loses_nothing(untyped, connect, source, stored, type, values):
    insert(untyped, stored)
    result = connect(untyped.url).sql(f"FROM {source}")
    assert (result.types, [value for (value,) in result.fetchall()]) == ([type], values)


@pytest.mark.parametrize(
    ("stored", "named", "remedy"),
    [
        ([9, 1200, "n/a", "n/a", "n/a"], "n/a", "VARCHAR"),
        ([9, 1200, " 12"], " 12", "VARCHAR"),
        (["1.1", "1.10"], "1.10", "DOUBLE"),
        (["$9.50", "$1,200.00"], "$9.50", "VARCHAR"),
        (["02/29/2024", "12/01/2023"], "02/29/2024", "VARCHAR"),
        (["29.02.2024 12:00"], "29.02.2024 12:00", "VARCHAR"),
        (["Feb 29, 2024"], "Feb 29, 2024", "VARCHAR"),
        (["2024-01-01", "2024-1-2"], "2024-1-2", "VARCHAR"),
        (["2024-01-01", "2024-01-02", "never"], "never", "VARCHAR"),
    ],
)
def test_what_text_would_sort_wrongly_is_named(untyped, connect, stored, named, remedy):
    insert(untyped, stored)
    with pytest.raises(thalweg.DataError, match=rf"{re.escape(repr(named))}.*'t\.x': '{remedy}'"):
        connect(untyped.url).sql("SELECT max(x) FROM src.t").fetchall()
    assert len(connect(untyped.url, types={"t.x": remedy}).sql("FROM src.t").fetchall()) == len(
        stored
    )


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("first", "late", "greatest"),
    [
        ("i", "1999.99", 1999.99),
        ("'12.00'", "9995", Decimal(9995)),
        ("i", "'99E3'", "99E3"),
        ("'2024-02-29'", "'2024-02-29 12:00:00'", NOON),
        ("'abc'", "'abd'", "abd"),
    ],
)
def test_a_late_value_widens_the_type(untyped, connect, met, source, first, late, greatest):
    fill(untyped, "t", f"iif(i = 1500, {late}, {first})", 1_600)
    assert connect(untyped.url).sql(f"SELECT max(x) FROM {source}").fetchall() == [(greatest,)]


@pytest.mark.parametrize("placeholders", [600, 1_500])
def test_placeholders_do_not_make_numbers_text(untyped, connect, met, placeholders):
    fill(untyped, "t", f"iif(i <= {placeholders}, 'n/a', i * 5)", 3_000)
    with pytest.raises(thalweg.DataError, match=r"'n/a'.*types="):
        connect(untyped.url).sql("SELECT max(x) FROM src.t").fetchall()


@pytest.mark.parametrize(
    "condition", ["x = 19.99", "x BETWEEN 19.5 AND 19.999", "x IN (0.5, 19.99)"]
)
def test_a_filter_finds_a_late_fraction(untyped, connect, met, condition):
    untyped.execute("CREATE INDEX i ON t (x)")
    fill(untyped, "t", "iif(i = 1500, 19.99, -i)", 1_500)
    assert connect(untyped.url).sql(f"FROM src.t WHERE {condition}").fetchall() == [(19.99,)]


@pytest.mark.parametrize(
    "source",
    [
        "src.t JOIN keys ON x = price",
        "src.t JOIN keys ON x = price::DECIMAL(9,2)",
        "src.t JOIN keys ON x > floor(price) AND x < ceil(price)",
        "src.t JOIN src.prices ON x = price",
        "src.t WHERE x IN (FROM keys)",
        "src.t WHERE x = (SELECT max(price) FROM keys)",
    ],
)
def test_a_join_finds_a_late_fraction(untyped, connect, met, source):
    untyped.execute("CREATE INDEX i ON t (x); CREATE TABLE prices AS SELECT 19.99 AS price")
    fill(untyped, "t", "iif(i = 15000, 19.99, -i)", 20_000)
    db = connect(untyped.url)
    db.attach("keys", pa.table({"price": [19.99]}))
    assert db.sql(f"SELECT x FROM {source}").fetchall() == [(19.99,)]


def test_one_new_plan_widens_every_column(sqlite, connect, met):
    amounts = ", ".join(f"total * {n} AS a{n}" for n in range(1, 20))
    sqlite.execute(f"CREATE TABLE t (total DECIMAL(9,2)); CREATE VIEW v AS SELECT {amounts} FROM t")
    fill(sqlite, "t", "iif(i < 1500, 10, 0.03125)", 1_500)
    lowest = connect(sqlite.url).sql("SELECT min(COLUMNS(*)) FROM src.v").fetchall()
    assert lowest == [tuple(n / 32 for n in range(1, 20))]


def test_a_fraction_after_rows_were_returned_is_named_and_then_read(untyped, connect):
    fill(untyped, "t", "iif(i < 600000, i, 19.99)", 600_000)
    db = connect(untyped.url)
    try:
        rows = db.sql("FROM src.t").fetchall()
    except thalweg.DataError as error:
        assert re.search(r"19\.99.*'t\.x': 'DOUBLE'", str(error))
        rows = db.sql("FROM src.t").fetchall()
    assert (len(rows), rows[-1]) == (600_000, (19.99,))


@pytest.mark.parametrize(
    ("other", "stored", "values"),
    [("TEXT", "'007'", ["7", "007"]), ("REAL", "1.5", [7.0, 1.5]), ("INT", "8", [7, 8])],
)
def test_a_union_keeps_the_values_of_each_branch(sqlite, connect, other, stored, values):
    sqlite.execute(
        f"CREATE TABLE a (x INTEGER); CREATE TABLE b (x {other}); INSERT INTO a VALUES (7);"
        f"INSERT INTO b VALUES ({stored});"
        "CREATE VIEW v AS SELECT x FROM a UNION ALL SELECT x FROM b"
    )
    db = connect(sqlite.url)
    assert [value for (value,) in db.sql("FROM src.v").fetchall()] == values
    assert db.sql("SELECT count(DISTINCT x) FROM src.v", pushdown="most").fetchall() == [(2,)]


def test_computed_dates_are_dates(sqlite, connect):
    sqlite.execute(
        f"CREATE TABLE t (seen DATETIME); INSERT INTO t VALUES ('{NOON}'), ('2023-01-01 00:00:00');"
        "CREATE VIEW daily AS SELECT date(seen) AS day, max(seen) AS last FROM t GROUP BY 1"
    )
    query = "SELECT day, year(day), last FROM src.daily WHERE day >= DATE '2024-01-01'"
    assert connect(sqlite.url).sql(query).fetchall() == [(date(2024, 2, 29), 2024, NOON)]


def test_a_column_that_fails_blocks_no_other(sqlite, connect):
    sqlite.execute(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, j TEXT);"
        """INSERT INTO t VALUES (1, '{"a": 5}'), (2, 'oops');"""
        "CREATE VIEW v AS SELECT id, json_extract(j, '$.a') AS a FROM t"
    )
    db = connect(sqlite.url)
    assert db.sql("SELECT id FROM src.v").fetchall() == [(1,), (2,)]
    assert db.sql("SELECT count(*) FROM src.v").fetchall() == [(2,)]
    assert [row[1] for row in db.sql("DESCRIBE src.v").fetchall()] == ["BIGINT", "BIGINT"]
    assert db.sql("SELECT a FROM src.v WHERE id = 1").fetchall() == [(5,)]
    with pytest.raises(thalweg.SourceError, match="malformed JSON"):
        db.sql("SELECT a FROM src.v").fetchall()
