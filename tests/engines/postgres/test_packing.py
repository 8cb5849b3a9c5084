"""Rows that the server packs by column are those that it would have sent one by one."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from statistics import median

import duckdb
import pytest

import thalweg
from tests.safety.waiting import eventually
from thalweg.engines.interface import Request
from thalweg.engines.postgres.driver.connection import PostgresConnection
from thalweg.engines.postgres.fetching import snapshot as fetching

BY_PAGES, IN_ONE_PACK = {"rows": 1e6}, {"rows": 1e3}
packed_either_way = pytest.mark.parametrize("way", [BY_PAGES, IN_ONE_PACK], ids=["pages", "one"])


@pytest.fixture
def scripts(monkeypatch):
    """Those that have fetched rows so far."""
    sent, send = [], PostgresConnection.send

    def noting(connection, script):
        if "COPY (" in script and "SAVEPOINT question" not in script:  # as a look-up has
            sent.append(script)
        send(connection, script)

    monkeypatch.setattr(PostgresConnection, "send", noting)
    return sent


@pytest.fixture
def page_ranges(postgres_server, monkeypatch):
    monkeypatch.setattr(fetching, "_FAR_LATENCY", 1.0)  # a busy machine can seem far away
    if postgres_server.version < 14:
        pytest.skip("This server cannot read a range of pages")


def packed(scripts):
    return ["string_agg" in script for script in scripts]


@packed_either_way
@pytest.mark.usefixtures("page_ranges")
def test_integers_that_share_a_word_keep_their_signs(postgres, source, scripts, way):
    wide, narrow = [-(2**31), -1, 0, 1, 2**31 - 1], [-(2**15), -1, 0, 2**15 - 1]
    rows = list(product(wide, wide, narrow, narrow, [7]))
    postgres.execute(f"""
        CREATE TABLE t (a int NOT NULL, b int NOT NULL, c int2 NOT NULL, d int2 NOT NULL,
            e int NOT NULL);
        INSERT INTO t VALUES {", ".join(map(str, rows))}""")
    assert source.rows("t", **way) == rows
    assert any(packed(scripts))


@packed_either_way
@pytest.mark.parametrize("type", ["text", "varchar(3000)"])
@pytest.mark.parametrize(
    "values",
    [["\x1f"], ["a\x1fb", None, ""], ["x" * 2049, "b"], ["x" * 2049, "\x1f", None]],
    ids=["separator", "inside", "long", "both"],
)
def test_a_text_that_defeats_packing_arrives_whole(postgres, source, way, type, values):
    literals = ["NULL" if value is None else f"'{value}'" for value in values]
    listed = ", ".join(f"({i}, {literal})" for i, literal in enumerate(literals))
    postgres.execute(f"CREATE TABLE t (id int, x {type}); INSERT INTO t VALUES {listed}")
    assert source.rows("t", **way) == list(enumerate(values))


@packed_either_way
@pytest.mark.parametrize("nulls", ["TRUE", "FALSE", "g % 3 = 1", "g > 1"])
def test_nulls_keep_their_places(postgres, source, way, nulls):
    values = ["g / 7.0", "g::int8", "repeat('é', g % 3)", "g % 2 = 0"]
    values += ["repeat(chr(31), g % 3)", "make_interval(0, g, 0, -g, g)"]
    types = ["numeric(9,2)", "int8", "varchar(5)", "bool", "bytea", "interval"]
    columns = ", ".join(
        f"(CASE WHEN {nulls} THEN NULL ELSE {value} END)::{type} AS c{i}"
        for i, (value, type) in enumerate(zip(values, types, strict=True))
    )
    postgres.execute(f"CREATE TABLE t AS SELECT g, {columns} FROM generate_series(1, 20) g")
    assert source.rows("t", **way) == source.rows("t")


@pytest.mark.usefixtures("page_ranges")
@pytest.mark.parametrize(
    "change",
    [
        "a = 2147483647, b = 0, c = 2147483647, d = NULL, n = -0.5",
        "a = 2147483648",
        "b = -1",
        "c = -1",
        "d = -1",
        "a = NULL",
        "f = NULL",
        "x = CASE id WHEN 1 THEN chr(31) END",
        "y = CASE id WHEN 1 THEN chr(31) END",
        "n = 1.50000000000000000000000000000000000000000000000",
    ],
)
def test_values_that_belie_the_statistics_arrive_as_they_are(postgres, source, scripts, change):
    postgres.execute("""
        CREATE TABLE t AS SELECT g AS id, g::int8 AS a, g::int8 AS b, nullif(g, 5)::int8 AS c,
            nullif(g, 6) AS d, g AS e, g::float8 AS f, 'x'::text AS x, 'y'::varchar(3) AS y,
            g * 0.25 AS n
        FROM generate_series(1, 20) g; ANALYZE t""")
    source.scan("t")
    postgres.execute(f"UPDATE t SET {change} WHERE id < 3")
    rows = source.rows("t", **BY_PAGES)
    is_as_expected = "," in change
    assert "bit_or" in next(script for script in scripts if "string_agg" in script)
    assert sum(packed(scripts)) == (1 if is_as_expected else 2)
    scripts.clear()
    assert source.rows("t", **BY_PAGES) == rows == source.rows("t")
    assert sum(packed(scripts)) == 1


@pytest.mark.usefixtures("page_ranges")
@pytest.mark.parametrize("value", ["NaN", "1e7", "-1e7", "1e9999", "0.125"])
def test_a_number_that_does_not_fit_is_refused_without_its_guard(postgres, open_source, value):
    postgres.execute(f"CREATE TABLE t (n numeric); INSERT INTO t VALUES (1), (NULL), ('{value}')")
    source = open_source(postgres.url, types={"t.n": "DECIMAL(9,2)"})
    with pytest.raises(thalweg.DataError, match=r"Column n of .* does not fit DECIMAL\(9,2\)"):
        source.rows("t", **BY_PAGES)


@pytest.mark.usefixtures("page_ranges")
def test_a_connection_makes_room_for_packs_once(postgres, open_source, scripts):
    postgres.execute("CREATE TABLE t AS SELECT 1 AS x")
    source = open_source(postgres.url, max_connections=1)
    assert source.rows("t", **BY_PAGES) == source.rows("t", **BY_PAGES) == [(1,)]
    assert ["'x', 1024" in script for script in scripts if "string_agg" in script] == [True, False]


@packed_either_way
def test_a_long_blob_arrives_whole(postgres, source, way):
    postgres.execute(
        "CREATE TABLE t AS SELECT repeat('x', 2047 + g)::bytea FROM generate_series(1, 2) g"
    )
    assert source.rows("t", **way) == [(b"x" * 2048,), (b"x" * 2049,)]


def test_packing_is_given_up_where_every_run_of_pages_defeats_it(postgres, open_source, scripts):
    postgres.execute("""
        CREATE TABLE t (id int, x text) WITH (fillfactor = 10);
        INSERT INTO t SELECT g, chr(31) || repeat('x', 900) FROM generate_series(1, 1500) g""")
    source = open_source(postgres.url, max_connections=1)
    assert len(source.rows("t", rows=1e8)) == 1500
    assert sum(packed(scripts)) <= 6


def test_long_values_of_another_column_do_not_prevent_packing(postgres, source, scripts):
    postgres.execute("""
        CREATE TABLE t (label text, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
        INSERT INTO t VALUES ('a', repeat('x', 9000)); ANALYZE t""")
    assert source.rows(source.scan("t", "label"), **IN_ONE_PACK) == [("a",)]
    assert source.rows(source.scan("t", "body"), **IN_ONE_PACK) == [("x" * 9000,)]
    assert packed(scripts) == [True, False]


def test_a_large_view_is_one_pack_in_several_batches(postgres, source, scripts):
    postgres.execute("CREATE VIEW v AS SELECT g, g::text AS x FROM generate_series(1, 250000) g")
    scan = source.scan("v")
    with source.begin(scan) as snapshot:
        [part] = snapshot.fetch(Request(scan, scan.columns, rows=1e5)).parts
        batches = list(part.batches())
    assert packed(scripts) == [True]
    assert len(batches) == 4
    assert [x for batch in batches for x in batch[1].to_pylist()] == [
        str(g + 1) for g in range(250_000)
    ]


@pytest.mark.usefixtures("page_ranges")
def test_parts_do_not_all_hold_a_pack_for_a_slow_reader(postgres, source, scripts, monkeypatch):
    monkeypatch.setattr(fetching, "_STATEMENT_BYTES", 4000)
    postgres.execute(
        "CREATE TABLE t (g int); INSERT INTO t SELECT generate_series(1, 20000); ANALYZE t"
    )
    scan, reading, holding = source.scan("t"), threading.Event(), []

    def read(part):
        batches = part.batches()
        first = next(batches)
        holding.append(part)
        reading.wait()
        return len(first) + sum(map(len, batches))

    with source.begin(scan) as snapshot, ThreadPoolExecutor(20) as threads:
        parts = snapshot.fetch(Request(scan, scan.columns, rows=2e4, cost=1)).parts
        counts, most = threads.map(read, parts), 2 * source.profile.workers
        try:
            eventually(lambda: len(holding) >= most)
            assert len(scripts) == most < len(parts)
        finally:
            reading.set()
        assert sum(counts) == 20_000


def test_very_long_rows_among_short_ones_arrive_whole(postgres, source):
    sizes = [3_000_000, 1, 300_000, 300_000, 0, 3_000_000]
    postgres.execute(f"""
        CREATE TABLE t AS SELECT i, repeat('x', size) AS x, ARRAY[size] AS sizes
        FROM unnest(ARRAY{sizes}) WITH ORDINALITY AS u(size, i)""")
    assert source.rows("t") == [(i + 1, "x" * size, [size]) for i, size in enumerate(sizes)]


@pytest.mark.usefixtures("page_ranges")
def test_a_stretch_of_an_index_is_packed_without_reading_the_rest(postgres, connect, scripts):
    postgres.execute("""
        CREATE TABLE t AS SELECT g AS id, g % 7 AS x FROM generate_series(1, 300000) g;
        CREATE INDEX ON t (id); ANALYZE t""")
    db = connect(postgres.url)
    for least, by_pages in (210_000, False), (30_000, True):
        result = db.sql(f"SELECT median(id + x) FROM t WHERE id > {least}")
        assert result.fetchall() == [(median(g + g % 7 for g in range(least + 1, 300_001)),)]
        assert any("ctid" in script for script in scripts) == by_pages


@pytest.mark.parametrize(
    ("query", "through_bitmap"),
    [
        ("SELECT median(x) FROM t WHERE id > 70000", True),
        ("SELECT x, count(*) FROM t WHERE id > 70000 GROUP BY x", True),
        ("SELECT median(x) FROM t WHERE id > 99000", False),
        ("SELECT sum(x) FROM t WHERE id > 100", False),
        ("SELECT sum(id) FROM t WHERE id > 70000", False),
        ("SELECT min(id) FROM t WHERE id > 70000 AND x = 3", False),
        ("SELECT x FROM t WHERE id > 70000 ORDER BY id LIMIT 5", False),
    ],
)
def test_only_a_long_range_is_read_through_a_bitmap(
    postgres, connect, scripts, query, through_bitmap
):
    table = "CREATE TABLE t AS SELECT g AS id, g % 7 AS x FROM generate_series(1, 100000) AS s(g)"
    postgres.execute(f"{table}; CREATE INDEX ON t (id); ANALYZE t")
    with duckdb.connect() as reference:
        expected = reference.execute(table).execute(query).fetchall()
    assert sorted(connect(postgres.url).sql(query).fetchall()) == sorted(expected)
    assert any("enable_indexscan = off" in script for script in scripts) == through_bitmap


@pytest.mark.usefixtures("page_ranges")
def test_a_range_after_an_equality_is_cut_along_their_index(postgres, connect, scripts):
    postgres.execute("""
        CREATE TABLE t AS SELECT nullif(g, 200000) AS id, g % 2 AS kind, g % 7 AS x
        FROM generate_series(1, 300000) g;
        CREATE INDEX ON t (kind, id); ANALYZE t""")
    found = connect(postgres.url).sql("SELECT x FROM t WHERE kind = 0 AND id > 150000").fetchall()
    assert sorted(found) == sorted((g % 7,) for g in range(150_002, 300_001, 2) if g != 200_000)
    assert len(scripts) > 1
    assert all("enable_indexscan = off" in script and "ctid" not in script for script in scripts)
