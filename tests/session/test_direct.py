"""A query that one source answers whole needs neither DuckDB nor a thread, and gives the same."""

import datetime
import signal
import threading

import pyarrow as pa
import pytest

import thalweg
import thalweg.dbapi
from thalweg.engines.duckdb.transaction import LocalTransaction
from thalweg.execution import executor

ZONES = ["UTC", "Europe/Berlin", "America/St_Johns"]
POSTGRES_VALUES = {
    "boolean": ["true", "false"],
    "smallint": ["-32768", "7"],
    "integer": ["2147483647", "0"],
    "bigint": ["-9223372036854775808", "1"],
    "real": ["0.1", "NaN", "-Infinity", "-0"],
    "double precision": ["0.1", "NaN", "Infinity", "-0"],
    "numeric(15,2)": ["0", "-1.5", "9999999999999.99"],
    "numeric(38,10)": ["0", "1e-10", "-9999999999999999999999999999.9999999999"],
    "numeric(5,0)": ["100", "-5"],
    "text": ["", "a", "B", "é", "\uffff", "😀"],
    "bytea": ["", "\\x00ff"],
    "date": ["0001-01-01", "9999-12-31", "1969-12-31"],
    "time": ["00:00", "23:59:59.999999"],
    "timestamp": ["0001-01-01", "9999-12-31 23:59:59.999999", "1969-12-31 23:59:59.5"],
    "timestamptz": ["2021-10-31 00:30+00", "2021-10-31 01:30+00", "1850-01-01+00", "2077-07-01+00"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
}
LEFT_TO_DUCKDB = [
    ("date", "infinity"),
    ("date", "0044-03-15 BC"),
    ("date", "10000-01-01"),
    ("time", "24:00"),
    ("timestamp", "-infinity"),
    ("timestamptz", "infinity"),
    ("timestamptz", "9999-12-31 23:59+00"),
    ("interval", "1 month 2 days"),
    ("jsonb", '{"a": 1}'),
    ("integer[]", "{1,NULL}"),
]
OTHER_TABLES = {
    "mysql": """CREATE TABLE t (a TINYINT, b BIGINT UNSIGNED, c DECIMAL(9,3), d DOUBLE, e TEXT,
                    f BLOB, g DATE, h DATETIME(6), i TIMESTAMP NULL)""",
    "sqlite": """CREATE TABLE t (a INTEGER, b BIGINT, c DECIMAL(9,3), d REAL, e TEXT,
                    f BLOB, g DATE, h DATETIME, i TIMESTAMP)""",
}


@pytest.fixture
def used(monkeypatch):
    """Each thread that is started, and each transaction that DuckDB begins for a query."""
    used, start, begin = [], threading.Thread.start, LocalTransaction.begin
    monkeypatch.setattr(threading.Thread, "start", lambda t: (used.append(t.name), start(t)))
    monkeypatch.setattr(LocalTransaction, "begin", lambda t: (used.append("duckdb"), begin(t)))
    return used


def through_duckdb(db, sql, read):
    """A transaction copies each result through DuckDB."""
    db.sql("BEGIN")
    try:
        return read(db.sql(sql))
    finally:
        db.sql("ROLLBACK")


def assert_as_in_duckdb(db, sql, used, needs_duckdb=False):
    """A `repr` also tells types, scales, zones and the sign of zero apart."""
    expected = through_duckdb(db, sql, thalweg.Result.fetchall)
    used.clear()
    assert repr(db.sql(sql).fetchall()) == repr(expected)
    assert repr(list(db.sql(sql))) == repr(expected)
    assert ("duckdb" in used) == needs_duckdb, sql
    table, expected = db.sql(sql).to_arrow(), through_duckdb(db, sql, thalweg.Result.to_arrow)
    assert table.schema.equals(expected.schema, check_metadata=True)
    assert table.to_string(preview_cols=99) == expected.to_string(preview_cols=99)


@pytest.fixture(scope="module")
def values(module_database):
    database = module_database("postgres")
    columns = [*POSTGRES_VALUES.items(), *((type, [value]) for type, value in LEFT_TO_DUCKDB)]
    for number, (type, texts) in enumerate(columns):
        rows = ", ".join(f"('{text}')" for text in texts)
        database.execute(
            f"CREATE TABLE t{number} (v {type}); INSERT INTO t{number} VALUES {rows}, (NULL)"
        )
    return database


@pytest.fixture(scope="module")
def typed(values):
    with thalweg.connect({"src": values.url}, time_zone="UTC") as db:
        yield db


@pytest.mark.parametrize("number", range(len(POSTGRES_VALUES)), ids=list(POSTGRES_VALUES))
def test_values_are_duckdbs(typed, used, number):
    assert_as_in_duckdb(typed, f"SELECT v, v, v AS w FROM src.t{number}", used)


@pytest.mark.parametrize("zone", ZONES)
def test_instants_are_in_the_sessions_zone(typed, used, zone):
    with typed.session(time_zone=zone) as db:
        assert_as_in_duckdb(db, f"FROM src.t{list(POSTGRES_VALUES).index('timestamptz')}", used)


def test_what_python_cannot_hold_is_left_to_duckdb(typed, used):
    with typed.session(time_zone="Europe/Berlin") as db:
        for number in range(len(LEFT_TO_DUCKDB)):
            sql = f"FROM src.t{len(POSTGRES_VALUES) + number}"
            assert_as_in_duckdb(db, sql, used, needs_duckdb=True)


@pytest.mark.parametrize("order", ["v", "v DESC NULLS FIRST"])
def test_a_few_rows_are_sorted_as_in_duckdb(typed, used, order):
    unlike_in_arrow = ("real", "double precision", "bytea", "time", "uuid")
    with typed.session(pushdown="none") as db:
        for number, type in enumerate(POSTGRES_VALUES):
            sql = f"FROM src.t{number} ORDER BY {order}"
            assert_as_in_duckdb(db, sql, used, needs_duckdb=type in unlike_in_arrow)


def test_totals_and_no_rows(typed, used):
    with typed.session(pushdown="most") as db:
        assert_as_in_duckdb(db, "SELECT sum(v), count(*), max(v) FROM src.t3", used)
        assert_as_in_duckdb(db, "FROM src.t2 WHERE v = 5", used)


@pytest.mark.parametrize("engine", OTHER_TABLES)
def test_the_other_engines(request, used, engine):
    database = request.getfixturevalue(engine)
    database.execute(OTHER_TABLES[engine])
    database.execute(
        "INSERT INTO t VALUES (-1, 5, 1.5, 0.1, 'é', x'00ff', '2024-02-29',"
        " '2024-02-29 01:02:03.000004', '2024-03-31 01:30:00'), (2, NULL, NULL, NULL, NULL, NULL,"
        " NULL, NULL, NULL)"
    )
    with thalweg.connect({"src": database.url}, time_zone="Europe/Berlin") as db:
        assert_as_in_duckdb(db, "FROM src.t ORDER BY e DESC, a", used)


def test_a_lookup_starts_no_thread(db, used):
    lookup = "SELECT note, customer FROM shop.orders WHERE id = ?"
    db.sql(lookup, [1]).fetchall()
    used.clear()
    result = db.sql(lookup, [7])
    assert result.fetchall() == [("note 7", 7)]
    cursor = thalweg.dbapi.connect(db).cursor()
    assert cursor.execute(lookup, [8]).fetchall() == [("note 8", 8)]
    assert set(used) <= {"thalweg-alarms"}  # one for the process, which watches for overruns
    assert [(r.source, r.rows) for r in result.stats.records] == [("shop", 1), ("duckdb", 1)]


def test_duckdb_is_opened_if_the_reader_needs_it(db):
    result = db.sql("SELECT id, note FROM shop.orders WHERE id = 7")
    db.set("time_zone", "Asia/Tokyo")
    assert result.to_pandas().values.tolist() == [[7, "note 7"]]


def test_a_cancel_reaches_rows_that_have_arrived(db):
    result = db.sql("SELECT id FROM shop.orders WHERE id < 100 ORDER BY id")
    assert result.fetchone() == (1,)
    db.cancel()
    with pytest.raises(thalweg.Cancelled):
        result.fetchall()


def test_a_pivot_of_cells_that_a_source_gave_whole(db):
    cells = "(FROM shop.orders WHERE id < 3)"
    pivot = f"PIVOT {cells} ON customer USING max(id) GROUP BY note ORDER BY note"
    assert db.sql(pivot, pushdown="most").fetchall() == [("note 1", 1, None), ("note 2", None, 2)]


@pytest.mark.parametrize("has_own_handler", [False, True])
def test_a_signal_is_heard_while_sqlite_works(db, has_own_handler):
    """Python runs no handler while the main thread is inside SQLite."""
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"
    sql = f"SELECT max(i) FROM native('shop', '{endless}')"

    def own_handler(*_):
        raise KeyboardInterrupt

    db.explain(sql, timeout=10)
    usual = signal.signal(
        signal.SIGINT, own_handler if has_own_handler else signal.default_int_handler
    )
    ctrl_c = threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt):
            ctrl_c.start()
            db.sql(sql, timeout=10)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert db.sql("SELECT id FROM shop.orders WHERE id = 7").fetchall() == [(7,)]


def test_a_result_that_proves_large_goes_on_in_a_thread(postgres, used, monkeypatch):
    monkeypatch.setattr(executor, "_STREAM_BYTES", 1)
    postgres.execute(
        """CREATE VIEW v AS SELECT n, repeat('a', 500) AS pad,
               date '2000-01-01' + 1 / (n - 20000) AS d
           FROM (SELECT generate_series(1, 20000) AS n) s"""
    )
    with thalweg.connect({"src": postgres.url}) as db:
        result = db.sql("FROM src.v WHERE n < 15000")
        [fetch] = result.stats.transfers
        assert fetch.finished is None
        used.clear()
        table = result.to_arrow()
        assert table["n"].equals(pa.chunked_array([range(1, 15000)], pa.int32()))
        assert table["d"][0].as_py() == datetime.date(2000, 1, 1)
        assert "duckdb" not in used

        fails_late = db.sql("FROM src.v")
        with pytest.raises(thalweg.DataError, match="division by zero"):
            fails_late.to_arrow()
