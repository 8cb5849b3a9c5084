"""A table that is read in runs, without its guards, gives just what the guards would."""

import random
import sqlite3
import struct
from contextlib import closing

import pyarrow as pa
import pytest

import thalweg
from tests.engines.fragments import run, scan_of
from tests.safety.waiting import eventually
from thalweg.engines.interface import Request, SourceOptions
from thalweg.engines.sqlite import SqliteEngine
from thalweg.engines.sqlite import snapshot as fetching
from thalweg.engines.sqlite.driver.connection import SqliteConnection
from thalweg.engines.sqlite.fetching import table_scan

NUMBERS = [0, 1, -1, 255, 2**53 + 1, 2**63 - 1, -(2**63), 1.5, -0.01, 0.1 + 0.2, 1.005, 1.0000011]
NUMBERS += [-1.0000011, 1e-9, 1e-300, 9999999.99, 1e7, 1374389534.71, 1e14 / 3, 1e300, float("inf")]
TEXTS = ["", "abc", "1,2", "0x10", "a\x1fb", "a\0b", "é", "[1, 2]", "12:30:00", "12:30"]
TEXTS += ["0000000a-0000-4000-8000-000000000000", "0000000A-0000-4000-8000-000000000000"]
BLOBS = [b"", b"1", b"2024-02-29", b"\xfe\xc0\xfe", b"a\0,\x1f"]
DAYS = ["2024-02-29", "2023-02-29", "0000-12-31", "0001-01-01", "9999-12-31", "2024-2-9"]
CLOCKS = [" 23:59:59", "T00:00:00", " 24:00:00", " 23:59:60", " 10", " 10:30", " 10:30:00."]
CLOCKS += ["T10:30:00.120Z", " 10:30:00.123456", " 10:30:00.1234567", " 10:30:00.Z", "Z"]
CLOCKS += [" 23:30:00+02:00", " 23:30:00-0530", " 00:30:00+02", " 10:30:00+25:00", " 10:30 UTC"]
MOMENTS = [*DAYS, *(DAYS[0] + clock for clock in CLOCKS), "0000-12-31 23:30:00-05:30"]
MOMENTS += ["0000-12-31 10:30:00", "0001-01-01 00:30:00+02", "9999-12-31 23:30:00-05:30"]
INVALID_TEXTS = [b"\xff", b"a\xc3", b"\xfe\xc0\xfe!", b"\xfe\xc0\xfe"]


@pytest.fixture
def short_runs(monkeypatch):
    monkeypatch.setattr(fetching, "_LARGE_ROWS", 0)
    monkeypatch.setattr(table_scan, "_RUN_ROWS", 50)


@pytest.fixture
def packs(monkeypatch):
    """The connection and text of each packing statement so far."""
    sent, rows = [], SqliteConnection.rows

    def noting(connection, sql, parameters=()):
        if "group_concat" in sql:
            sent.append((connection, sql))
        return rows(connection, sql, parameters)

    monkeypatch.setattr(SqliteConnection, "rows", noting)
    return sent


def fill(database, declared, values):
    with closing(database.connect()) as connection:
        connection.execute(f"CREATE TABLE t (id INTEGER PRIMARY KEY, x {declared})")
        connection.execute("BEGIN")
        connection.executemany("INSERT INTO t (x) VALUES (?)", [(value,) for value in values])
        connection.execute("COMMIT")


def fetched(snapshot, table):
    scan, _ = scan_of(table)
    fetch = snapshot.fetch(Request(scan, scan.columns))
    return pa.Table.from_batches(fetch.parts[0].batches(), fetch.schema)


def whole(engine):
    table = engine.table("t")
    with closing(engine.snapshot([table])) as snapshot:
        snapshot.verify()
        return fetched(snapshot, table)


@pytest.mark.parametrize(
    ("declared", "type", "values"),
    [
        *((name, name, []) for name in ("BIGINT", "BOOLEAN", "DOUBLE", "TEXT", "BLOB", "JSON")),
        *((name, name, []) for name in ("DECIMAL(9,2)", "DECIMAL(38,4)", "DECIMAL(18,9)")),
        *((name, name, []) for name in ("TIME", "UUID")),
        *((name, None, MOMENTS) for name in ("DATE", "TIMESTAMP", "TIMESTAMPTZ")),
        *(("", name, [-0.0, "1"]) for name in ("UTINYINT", "DOUBLE", "VARCHAR", "DECIMAL(9,0)")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_value_is_read_as_its_guard_reads_it(sqlite, monkeypatch, declared, type, values):
    fill(sqlite, declared, [None, None])
    monkeypatch.setattr(fetching, "FEW_ROWS", -1)  # so that both ways pack their rows
    options = SourceOptions(time_zone="Asia/Tokyo", types={"t.x": type} if type else {})
    with closing(SqliteEngine("src", sqlite.url, options)) as engine:
        table = engine.table("t")

        def outcome(large_rows):
            monkeypatch.setattr(fetching, "_LARGE_ROWS", large_rows)
            with closing(engine.snapshot(())) as snapshot:
                try:
                    return fetched(snapshot, table)[1].cast(
                        pa.binary() if type == "BLOB" else "str"
                    )
                except thalweg.Error as error:
                    return str(error)

        with closing(sqlite.connect()) as writer:
            writer.execute("PRAGMA synchronous = OFF")
            stored = [("?", value) for value in [*NUMBERS, *TEXTS, *BLOBS, *values]]
            for sql, value in stored + [("CAST(? AS TEXT)", text) for text in INVALID_TEXTS]:
                writer.execute(f"UPDATE t SET x = {sql} WHERE id = 2", [value])
                assert str(outcome(large_rows=0)) == str(outcome(large_rows=10)), value


@pytest.mark.parametrize("rows", [1, 500])
@pytest.mark.parametrize("declared", ["TEXT", "INT"])
def test_text_that_is_not_utf8_is_an_error_that_says_so(sqlite, declared, rows):
    fill(sqlite, declared, [1] * rows)
    sqlite.execute("UPDATE t SET x = CAST(x'fec0fe' AS TEXT) WHERE id = 1")
    with (
        closing(SqliteEngine("src", sqlite.url)) as engine,
        pytest.raises(thalweg.DataError, match=r"UTF-?8|fe"),
    ):
        whole(engine)


@pytest.mark.usefixtures("short_runs")
def test_doubles_keep_every_bit(sqlite, packs):
    draw = random.Random(0)
    mantissas = (
        struct.unpack("d", struct.pack("Q", 1023 << 52 | draw.getrandbits(52))) for _ in range(710)
    )
    values = [
        draw.choice([1, -1]) * mantissa * 2.0 ** (i % 71 - 26)
        for i, (mantissa,) in enumerate(mantissas)
    ]
    fill(sqlite, "REAL", [*values, None, 0.0])
    with closing(SqliteEngine("src", sqlite.url)) as engine:
        assert whole(engine)[1].to_pylist() == [*values, None, 0.0]
    assert len(packs) == 15


@pytest.mark.usefixtures("short_runs")
@pytest.mark.parametrize("gaps", ["FALSE", "id = 70", "id % 7 = 0", "id % 100 > 3"])
def test_rows_come_in_order_whatever_ids_are_missing(sqlite, gaps):
    fill(sqlite, "INT", range(1_000, 0, -1))
    sqlite.execute(f"CREATE INDEX i ON t (x); DELETE FROM t WHERE {gaps}; ANALYZE")
    with closing(SqliteEngine("src", sqlite.url)) as engine:
        rows = [tuple(row.values()) for row in whole(engine).to_pylist()]
    assert rows == sqlite.execute("SELECT * FROM t ORDER BY id")


@pytest.mark.usefixtures("short_runs")
@pytest.mark.parametrize(
    ("declared", "key"),
    [
        ("INT", "i"),
        ("INT", "i % 3"),
        ("TEXT", "'k' || i"),
        ("TEXT", "CAST(x'ff' AS TEXT) || i"),
        ("TEXT", "'k' || i || iif(i > 200, CAST(x'ff' AS TEXT), '')"),
        (
            "",
            "CASE i % 4 WHEN 0 THEN i WHEN 1 THEN i / 8.0 WHEN 2 THEN i || '' ELSE zeroblob(i) END",
        ),
    ],
)
def test_a_table_with_no_rowid_is_cut_along_its_key(sqlite, packs, declared, key):
    sqlite.execute(f"""
        CREATE TABLE t ("k{{0}}" {declared}, x INT, PRIMARY KEY ("k{{0}}", x)) WITHOUT ROWID;
        WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r)
        INSERT INTO t SELECT {key}, i FROM r LIMIT 400""")
    with closing(SqliteEngine("src", sqlite.url)) as engine:
        scan, columns = scan_of(engine.table("t"))
        assert run(engine, scan, [columns["x"]]) == sqlite.execute("SELECT x FROM t")
    assert packs
    assert all("?2" in sql for _, sql in packs)


@pytest.mark.usefixtures("short_runs")
def test_a_column_that_keeps_needing_its_guard_is_read_only_once(sqlite, packs):
    fill(sqlite, "INT", ["", 1] * 500)
    with closing(SqliteEngine("src", sqlite.url)) as engine:
        assert whole(engine)[1].to_pylist() == [None, 1] * 500
        packs.clear()
        assert whole(engine)[1].to_pylist() == [None, 1] * 500
    assert len(packs) == 20


@pytest.mark.usefixtures("short_runs")
@pytest.mark.parametrize("value", ["a\x1fb", 1e-20])
def test_packing_is_given_up_where_every_run_defeats_it(sqlite, packs, value):
    fill(sqlite, "REAL" if isinstance(value, float) else "TEXT", [value] * 1_000)
    with closing(SqliteEngine("src", sqlite.url, SourceOptions(max_connections=1))) as engine:
        assert whole(engine)[1].to_pylist() == [value] * 1_000
    assert len(packs) <= 6


@pytest.mark.usefixtures("short_runs")
@pytest.mark.parametrize("written", [False, True])
@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_a_second_connection_joins_only_the_same_snapshot(sqlite, monkeypatch, journal, written):
    monkeypatch.setattr(fetching.os, "cpu_count", lambda: 2)
    verdicts, joins, rows = [], fetching.SqliteSnapshot._joins, SqliteConnection.rows

    def noting(*args):
        verdicts.append(joins(*args))
        return verdicts[-1]

    def waiting(connection, sql, parameters=()):
        """The first connection is held until a second has tried to join."""
        if "group_concat" in sql:
            eventually(lambda: verdicts)
        return rows(connection, sql, parameters)

    monkeypatch.setattr(fetching.SqliteSnapshot, "_joins", noting)
    monkeypatch.setattr(SqliteConnection, "rows", waiting)
    fill(sqlite, "INT", [1] * 500)
    sqlite.execute(f"PRAGMA journal_mode = {journal}")
    with closing(SqliteEngine("src", sqlite.url)) as engine, closing(sqlite.connect()) as writer:
        table = engine.table("t")
        with closing(engine.snapshot([table])) as snapshot:
            snapshot.verify()
            writer.execute("PRAGMA busy_timeout = 0")
            if written and journal == "WAL":
                writer.execute("UPDATE t SET x = 2")
            elif written:
                with pytest.raises(sqlite3.OperationalError, match="locked"):
                    writer.execute("UPDATE t SET x = 2")
            assert fetched(snapshot, table)[1].to_pylist() == [1] * 500
    assert verdicts[0] == (not written or journal != "WAL")


@pytest.mark.usefixtures("short_runs")
@pytest.mark.parametrize("cancels", [False, True])
def test_a_half_read_scan_reads_little_ahead_and_leaves_no_lock(sqlite, packs, cancels):
    fill(sqlite, "INT", range(5_000))
    with closing(SqliteEngine("src", sqlite.url, SourceOptions(max_connections=2))) as engine:
        scan, _ = scan_of(table := engine.table("t"))
        with closing(engine.snapshot([table])) as snapshot:
            [part] = snapshot.fetch(Request(scan, scan.columns)).parts
            with closing(part.batches()) as batches:
                assert next(batches)[1].to_pylist() == list(range(50))
                if cancels:
                    snapshot.cancel()
                    with pytest.raises(thalweg.Cancelled):
                        list(batches)
        assert len(packs) <= 4
        assert sqlite.execute("DELETE FROM t; SELECT count(*) FROM t") == [(0,)]
