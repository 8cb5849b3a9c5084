"""An index hides no value that is stored in another form, and lookups still use it."""

import re
from uuid import UUID

import pytest

import thalweg
from tests.engines.sqlite.test_engine import fill
from tests.promise.test_indexes import explain_sqlite

ID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
DAY = "seen >= '2024-02-29' AND seen < '2024-03-01'"
LOOKUPS = [  # an index, and a query that uses all of it
    ("seen", f"FROM src.p WHERE {DAY}"),
    ("seen DESC", f"FROM src.v WHERE {DAY}"),
    ("seen", f"FROM native('src', 'SELECT * FROM p') WHERE {DAY}"),
    ("kind, seen", f"FROM src.p WHERE kind = 1 AND {DAY}"),
    ("kind, seen", f"FROM src.v WHERE kind IN (1, 7) AND {DAY}"),
    ("name, seen", f"FROM src.p WHERE name = 'a' AND {DAY}"),
]
JOINS = [
    ("seen", "FROM src.days JOIN src.p ON seen = day"),
    ("pay", "FROM src.days JOIN src.p ON seen = day"),
    ("kind, seen", f"FROM src.days JOIN src.p USING (kind) WHERE {DAY}"),
]


@pytest.fixture
def events(sqlite):
    """One row a day for 25 years, around the day that is looked up."""
    sqlite.execute(
        "CREATE TABLE p (id INTEGER PRIMARY KEY, kind INT, name TEXT, seen DATETIME, pay MONEY,"
        " u UUID); CREATE VIEW v AS SELECT * FROM p WHERE id > 0;"
        "CREATE TABLE days (day DATETIME, kind INT); INSERT INTO days VALUES ('2024-02-29', 1)"
    )
    fill(sqlite, "p", "i, 1, 'a', datetime('2002-01-01', i || ' days'), i, NULL", 9_000)
    return sqlite


def plan_of(database, result):
    [[statement]] = (t.statements for t in result.stats.transfers if t.statements)
    return explain_sqlite(database, statement)[0]


@pytest.mark.parametrize(("index", "source"), LOOKUPS + JOINS)
def test_a_time_in_another_form_is_named(events, connect, index, source):
    events.execute(f"CREATE INDEX p_i ON p ({index})")
    db, query = connect(events.url), f"SELECT count(*) {source}"
    for stored in ("1709208000", "'2024/02/29'", "'2024-2-29'", "'2024-03-1'", "'29.02.2024'"):
        events.execute("DELETE FROM p WHERE id = 9001")
        db.sql("FROM src.p LIMIT 1").fetchall()
        assert db.sql(query, pushdown="most").fetchall() == [(1,)]
        events.execute(f"INSERT INTO p (id, kind, name, seen) VALUES (9001, 1, 'a', {stored})")
        with pytest.raises(thalweg.DataError, match=f"holds {stored}"):
            db.sql(query, pushdown="most").fetchall()


@pytest.mark.parametrize("types", [{}, {"datetime": "TIMESTAMPTZ"}])
@pytest.mark.parametrize(("index", "source"), LOOKUPS)
def test_a_lookup_uses_the_whole_index(events, connect, index, source, types):
    events.execute(f"CREATE INDEX p_i ON p ({index}); UPDATE p SET seen = '' WHERE id = 1")
    result = connect(events.url, types=types).sql(f"SELECT count(*) {source}")
    assert result.fetchall() == [(1,)]
    assert "seen>? AND seen<?" in plan_of(events, result)


@pytest.mark.parametrize("source", ["p", "v"])
@pytest.mark.parametrize(
    ("column", "stored", "condition", "named"),
    [
        ("pay", "'$5.00'", "pay = 5", "'$5.00'"),
        ("kind", "'1,000'", "kind = 1000", "'1,000'"),
        ("name", "x'62'", "name = 'b'", "b'b'"),
        ("u", f"'{{{ID}}}'", f"u = '{ID}'", ID),
    ],
)
def test_a_key_in_another_form_is_named(events, connect, source, column, stored, condition, named):
    events.execute(f"CREATE INDEX p_i ON p ({column})")
    db, query = connect(events.url), f"SELECT id FROM src.{source} WHERE {condition}"
    db.sql(query).fetchall()
    events.execute(f"INSERT INTO p ({column}) VALUES ({stored})")
    with pytest.raises(thalweg.DataError, match=re.escape(named)):
        db.sql(query).fetchall()


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize(
    ("column", "key", "valid", "malformed"),
    [
        (
            "u UUID",
            f"'{ID}'",
            [ID, ID.upper(), UUID(ID).hex, UUID(ID).hex.upper(), UUID(ID).bytes],
            [ID.capitalize(), UUID(ID).hex.capitalize(), f" {ID}", ID.replace("-", "", 1)],
        ),
        ("u INT", "1000", [1000, 1000.0, "1000", " 1000 ", "+1e3"], ["1,000", "1_000", "1 000"]),
    ],
)
def test_a_key_is_found_if_it_can_be_read(sqlite, connect, indexed, column, key, valid, malformed):
    def insert(value):
        text = f"x'{value.hex()}'" if isinstance(value, bytes) else repr(value)
        sqlite.execute(f"INSERT INTO k VALUES ({text})")

    sqlite.execute(f"CREATE TABLE k ({column})" + "; CREATE INDEX k_u ON k (u)" * indexed)
    for value in valid:
        insert(value)
    db = connect(sqlite.url)
    assert len(set(db.sql("FROM src.k").fetchall())) == 1
    assert db.sql(f"SELECT count(*) FROM src.k WHERE u = {key}").fetchall() == [(len(valid),)]
    for value in malformed:
        insert(value)
        with pytest.raises(thalweg.DataError, match=re.escape(repr(value))):
            db.sql("FROM src.k").fetchall()
        sqlite.execute(f"DELETE FROM k WHERE rowid > {len(valid)}")


def test_a_word_among_numbers_stops_no_lookup(events, connect):
    events.execute("CREATE INDEX p_i ON p (pay); INSERT INTO p (pay) VALUES (''), ('n/a'), ('?')")
    result = connect(events.url).sql("SELECT id FROM src.p WHERE pay = 5")
    assert result.fetchall() == [(5,)]
    assert "USING COVERING INDEX p_i (pay>?" in plan_of(events, result)


def test_a_stray_in_a_row_that_is_not_needed_stops_no_lookup(events, connect):
    events.execute("CREATE INDEX p_i ON p (kind, seen); INSERT INTO p (kind, seen) VALUES (2, 17)")
    query = f"SELECT count(*) FROM src.p WHERE kind = 1 AND {DAY}"
    assert connect(events.url).sql(query).fetchall() == [(1,)]


def test_a_decimal_stored_as_text_is_found(sqlite, connect):
    sqlite.execute(
        f"CREATE TABLE t (x UNIQUE); INSERT INTO t VALUES (0.5), ({2**53 + 1}), ('0.50')"
    )
    assert connect(sqlite.url).sql("SELECT count(*) FROM src.t WHERE x = 0.5").fetchall() == [(2,)]
