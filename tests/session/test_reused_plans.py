"""A statement that comes again runs on its earlier plan, unless something calls for another."""

import gc
import sqlite3
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

import thalweg
from thalweg import dbapi
from thalweg.binder.parsing import statements as parsing
from thalweg.cascades import Group
from thalweg.optimizer import Optimization
from thalweg.session.planning import plan_cache

LOOKUP = "SELECT note FROM shop.orders WHERE id = ?"
EVENTS = """
    SELECT i AS id, if(i % 2 = 0, 0, i % 2000) AS owner, 'Name ' || i % 300 AS name,
        DATE '2020-01-01' + (i // 8)::INT AS day, (i % 1000 / 4)::DECIMAL(10, 2) AS amount
    FROM range(1, 12001) t(i)"""
OWNERS = "SELECT i AS owner, 'Owner ' || i AS title FROM range(2000) t(i)"


def run(db, sql, parameters=None, **hints):
    """The rows, and whether their plan was reused."""
    result = db.sql(sql, parameters, **hints)
    return result.fetchall(), result.stats.reused_plan


def reused(db, sql, *runs, **hints):
    return [run(db, sql, parameters, **hints)[1] for parameters in runs]


@pytest.fixture(scope="module", params=["postgres", "mysql", "sqlite"])
def pair(request, module_database):
    """A session on events in a source and their owners in a frame, and a DuckDB with both."""
    database, oracle = module_database(request.param), duckdb.connect()
    oracle.execute(f"SET TimeZone = 'UTC'; CREATE TABLE events AS {EVENTS}")
    oracle.execute(f"CREATE TABLE owners AS {OWNERS}")
    events, owners = (oracle.table(name).to_arrow_table() for name in ("events", "owners"))
    database.load("events", events, primary_key=["id"], indexes=["owner", "day"])
    with thalweg.connect({"src": database.url, "owners": owners}, time_zone="UTC") as db:
        yield db, oracle


def checked(pair, sql, *runs):
    """Whether each run reused a plan, once its rows are known to be DuckDB's."""
    db, oracle = pair
    outcomes = []
    for parameters in runs:
        rows, was_reused = run(db, sql, parameters)
        assert sorted(rows) == sorted(oracle.execute(sql, parameters).fetchall())
        outcomes.append(was_reused)
    return outcomes


# What is reused


@pytest.mark.parametrize(
    ("condition", "first", "second"),
    [
        ("id = ?", [1], [2]),
        ("id = ?", ["1"], ["2"]),
        ("id BETWEEN ? AND ?", [5, 5], [20, 30]),
        ("id IN (?, ?, ?)", [1, 1, 1], [4, 5, 6]),
        ("id = ANY(?)", [[1, 2]], [[8, 9]]),
        ("id IN (VALUES (?), (?))", [1, 2], [3, 4]),
        ("id > ? ORDER BY id LIMIT ?", [100, 3], [200, 3]),
        ("owner = ? AND name LIKE ? || '%'", [7, "Name 1"], [9, "Name 2"]),
        ("owner = ? AND lower(name) = lower(?)", [7, "NAME 7"], [9, "name 9"]),
        ("owner = $1 AND ($2 IS NULL OR name = $2)", [7, "Name 7"], [9, "Name 9"]),
        ("day = ?", ["2020-03-01"], ["2021-03-01"]),
        ("owner = ? AND year(day) = ?", [7, 2020], [9, 2021]),
        ("owner = ? AND day < ?", [7, datetime(2021, 1, 1, tzinfo=UTC)], [9, datetime.now(UTC)]),
        ("owner = ? AND day < current_date - ?", [7, 1], [9, 2]),
        ("owner = ? AND amount > ?", [7, Decimal("1.50")], [9, Decimal("2.25")]),
        ("owner = 7 AND (day, id) > (?, ?)", [date(2020, 1, 1), 3], [date(2021, 1, 1), 4]),
    ],
)
def test_usual_conditions_serve_other_values(pair, condition, first, second):
    sql = f"SELECT id, name FROM events WHERE {condition}"
    assert checked(pair, sql, first, second) == [False, True]


def test_a_join_across_sources_sends_the_new_keys(pair):
    sql = "SELECT title, id FROM owners JOIN events USING (owner) WHERE title = ?"
    assert checked(pair, sql, ["Owner 7"], ["Owner 9"], ["nobody"]) == [False, True, True]


def test_a_repeat_is_neither_parsed_nor_planned(db, monkeypatch):
    sql = f"{LOOKUP}; -- by key"
    run(db, sql, [1])
    monkeypatch.setattr(duckdb, "tokenize", None)
    monkeypatch.setattr(parsing, "query_tree", None)
    monkeypatch.setattr(Optimization, "__init__", None)
    assert run(db, sql, [2]) == ([("note 2",)], True)


def test_sessions_threads_and_pep_249_share_a_plan(db):
    run(db, LOOKUP, [1])
    with db.session() as other, ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda id: run(other, LOOKUP, [id]), range(1, 41)))
    assert answers == [([(f"note {id}",)], True) for id in range(1, 41)]
    assert dbapi.connect(db).cursor().execute(LOOKUP, [5]).fetchall() == [("note 5",)]
    assert db.progress.reused_plan


def test_a_transaction_reuses_plans(db):
    db.sql("BEGIN")
    assert reused(db, LOOKUP, [1], [2]) == [False, True]


def test_nothing_is_kept_without_remember(shop_sources):
    with thalweg.connect(shop_sources, remember=False) as db:
        assert reused(db, LOOKUP, [1], [1]) == [False, False]


def test_answers_are_not_kept(db, shop_sources):
    run(db, LOOKUP, [1])
    with closing(sqlite3.connect(shop_sources["shop"])) as shop, shop:
        shop.execute("UPDATE orders SET note = 'new' WHERE id = 1")
    assert run(db, LOOKUP, [1])[0] == [("new",)]


# Values that get their own plan


def test_a_common_key_and_a_rare_one(pair):
    sql = "SELECT count(title) FROM events JOIN owners USING (owner) WHERE owner = ?"
    assert checked(pair, sql, [7], [0], [9]) == [False, False, True]


def test_a_wide_range_and_a_narrow_one(pair):
    sql = "SELECT max(name) FROM events WHERE id BETWEEN ? AND ?"
    runs = [1, 10], [1, 9000], [50, 70], [1000, 11000]
    assert checked(pair, sql, *runs) == [False, False, True, True]


def test_lists_nulls_and_types(pair):
    sql = "SELECT id FROM events WHERE id = ANY(?)"
    runs = [[]], [[1]], [[1, 2]], [[1, None]], [[3]], [[]]
    assert checked(pair, sql, *runs) == [False, False, False, False, True, True]
    sql = "SELECT name FROM events WHERE id = ?"
    runs = [1], [None], [1.5], [2**40], ["3"], [2]
    assert checked(pair, sql, *runs) == [False, False, False, False, False, True]


def test_limits(pair):
    sql = "SELECT id FROM events ORDER BY id LIMIT ? OFFSET ?"
    assert checked(pair, sql, [2, 0], [3, 0], [2, 2], [2, 0]) == [False, False, False, True]


def test_text_that_a_source_cannot_take(pair):
    sql = "SELECT id FROM events WHERE owner = 7 AND name <> ?"
    checked(pair, sql, ["Name 7"], ["a\0b"], ["😀"], ["it's \\"], ["Name 207"])


@pytest.mark.parametrize("bad", ["seven", "\ud800"])
def test_a_bad_value_fails_as_it_would_have_at_first(db, bad):
    sql = "SELECT id FROM shop.orders WHERE id = $1 OR note = $1"

    def error():
        with pytest.raises(thalweg.Error) as raised:
            run(db, sql, [bad])
        return type(raised.value), str(raised.value)

    at_first = error()
    run(db, sql, ["7"])
    assert error() == at_first


@pytest.mark.parametrize(
    "value",
    [
        *map(Decimal, ["0.5", "0.05", "-0.0", "0E-3", "100", "1E+3", "-12.345", "9" * 38, "NaN"]),
        datetime(2024, 3, 1, 1, 2, 3, 4, timezone(timedelta(hours=5, minutes=30))),
        True,
    ],
)
def test_values_have_duckdbs_types(db, value):
    sql = "SELECT typeof($1), $1::VARCHAR"
    with duckdb.connect() as oracle:
        expected = oracle.execute("SET TimeZone = 'UTC'").execute(sql, [value]).fetchall()
    assert run(db, f"{sql} FROM shop.orders WHERE id = 1", [value])[0] == expected


# Changes


@pytest.mark.parametrize(
    ("define", "query"),
    [
        ("CREATE OR REPLACE VIEW v AS SELECT {} AS n", "n FROM v,"),
        ("CREATE OR REPLACE TEMP VIEW v AS SELECT {} AS n", "n FROM v,"),
        ("CREATE OR REPLACE TABLE t AS SELECT {} AS n", "n FROM t,"),
        ("CREATE OR REPLACE MACRO m() AS {}", "m() FROM"),
        ("CREATE OR REPLACE TEMP MACRO m(x) AS {} + 0 * x", "m(id) FROM"),
        ("CREATE OR REPLACE TYPE e AS ENUM ('{}')", "enum_first(NULL::e)::INT FROM"),
        ("SET threads = {}", "current_setting('threads') FROM"),
    ],
)
def test_a_new_definition_is_noticed(db, define, query):
    sql = f"SELECT {query} shop.orders WHERE id = ?"
    db.sql(define.format(1))
    assert [run(db, sql, [id]) for id in (1, 2)] == [([(1,)], False), ([(1,)], True)]
    db.sql(define.format(2))
    assert run(db, sql, [3]) == ([(2,)], False)


def test_a_rollback_takes_a_macro_back(db):
    sql = "SELECT m(id) FROM shop.orders WHERE id = 1"
    db.sql("CREATE MACRO m(x) AS x::INT; BEGIN; CREATE OR REPLACE MACRO m(x) AS 'text'")
    assert run(db, sql)[0] == [("text",)]
    db.sql("ROLLBACK")
    assert run(db, sql)[0] == [(1,)]


def test_temporary_objects_stay_in_their_session(db):
    sql = "SELECT m(id) FROM shop.orders WHERE id = 1"
    db.sql("CREATE MACRO m(x) AS 'shared'")
    with db.session() as other:
        other.sql("CREATE TEMP MACRO m(x) AS x + 6")
        for is_repeat in (False, True):
            assert run(db, sql) == ([("shared",)], is_repeat)
            assert run(other, sql) == ([(7,)], is_repeat)


def test_an_altered_table_is_noticed(postgres):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    sql = "SELECT * FROM src.t WHERE id = ?"
    with thalweg.connect({"src": postgres.url}) as db:
        assert reused(db, sql, [1], [1]) == [False, True]
        postgres.execute("ALTER TABLE t ADD note text DEFAULT 'new'")
        assert run(db, sql, [1]) == ([(1, "new")], False)


@pytest.mark.parametrize("table", ["attached", "'{}'", "read_parquet('{}')"])
def test_a_rewritten_file_is_noticed(db, tmp_path, table):
    path = tmp_path / "f.parquet"
    sql = f"SELECT f.* FROM {table.format(path)} f, shop.orders WHERE id = 1"
    duckdb.sql("SELECT 1 AS a").write_parquet(str(path))
    db.attach("attached", path)
    run(db, sql)  # which may teach the file's size
    run(db, sql)
    assert run(db, sql) == ([(1,)], True)
    duckdb.sql("SELECT 'one' AS a, 2 AS b").write_parquet(str(path))
    assert run(db, sql) == ([("one", 2)], False)


def test_python_functions_are_called_for_each_run(db):
    sql, ids = "SELECT note FROM shop.orders WHERE id = chosen()", [1]
    db.create_function("chosen", lambda: ids[0], [], "INTEGER")
    run(db, sql)
    ids[0] = 2
    assert run(db, sql) == ([("note 2",)], True)
    db.create_function("chosen", lambda: "3", [], "VARCHAR")
    assert run(db, sql) == ([("note 3",)], False)


def test_the_clock_is_read_for_each_run(db):
    sql = "SELECT epoch_us(now()) FROM shop.orders WHERE id = 1"
    (first, _), (second, was_reused) = run(db, sql), run(db, sql)
    assert was_reused
    assert first < second


def test_a_pivot_finds_its_values_for_each_run(db):
    sql = "FROM (PIVOT (FROM t JOIN shop.orders USING (id)) ON kind USING count(*) GROUP BY id)"
    db.sql("CREATE TABLE t AS SELECT 1 AS id, 'a' AS kind")
    assert db.sql(sql).columns == ["id", "a"]
    db.sql("INSERT INTO t VALUES (1, 'b')")
    assert db.sql(sql).columns == ["id", "a", "b"]


def test_zones_and_hints_have_their_own_plans(db):
    sql = "SELECT epoch(TIMESTAMPTZ '1970-01-02') FROM shop.orders WHERE id = 1"
    assert run(db, sql) == ([(86_400,)], False)
    assert reused(db, sql, None, None, pushdown="none") == [False, True]
    assert db.progress.rows_moved > 1
    assert run(db, sql, timeout=60) == ([(86_400,)], True)
    db.sql("SET TimeZone = 'Asia/Tokyo'")
    assert run(db, sql) == ([(54_000,)], False)


# Plans that change as they run


def test_a_fallback_uses_the_new_values(db, sqlite):
    """The first rows of `big` hold three early ones, and no late one."""
    sqlite.load("big", pa.table({"id": range(100_000)}), primary_key=["id"])
    db.attach("src", sqlite.url)
    db.sql("CREATE TABLE t AS SELECT i AS id, i // 50000 AS half FROM range(100000) t(i)")
    sql = "SELECT id FROM src.big JOIN t USING (id) WHERE half = ? ORDER BY id LIMIT 3"
    assert run(db, sql, [0]) == ([(0,), (1,), (2,)], False)
    result = db.sql(sql, [1])
    assert result.fetchall() == [(50_000,), (50_001,), (50_002,)]
    assert result.stats.reused_plan
    assert result.stats.changes
    assert not run(db, sql, [1])[1]


def test_a_value_whose_estimate_proved_wrong_gets_its_own_plan(db):
    sql = "SELECT id FROM shop.orders WHERE id <= 1000 AND customer * ? = 0"
    assert reused(db, sql, [1], [0], [0], [0], [2]) == [False, True, False, True, True]


# What the cache holds


def test_the_cache_is_bounded(db, monkeypatch):
    monkeypatch.setattr(plan_cache, "MAX_STATEMENTS", 2)
    texts = [f"{LOOKUP} AND customer <> {n}" for n in range(3)]
    order = (0, 1, 0, 2, 0, 1)
    assert [run(db, texts[n], [1])[1] for n in order] == [False, False, True, False, True, False]
    monkeypatch.setattr(plan_cache, "MAX_BYTES", 200_000)
    huge = ["x" * 50_000]
    sql = "SELECT ? FROM shop.orders WHERE id = 1"
    assert reused(db, sql, huge, huge, ["x"], huge) == [False, False, False, True]


def test_the_cache_holds_no_memo_and_no_detached_frame(db):
    def groups():
        gc.collect()
        return sum(type(item) is Group for item in gc.get_objects())

    frame, before = pa.table({"id": [1, 2]}), groups()
    db.attach("frame", frame)
    sql = "SELECT note FROM frame JOIN shop.orders USING (id) WHERE customer < ?"
    assert reused(db, sql, [5], [6]) == [False, True]
    assert groups() <= before
    alive = weakref.ref(frame)
    del frame
    db.detach("frame")
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    "expression",
    ["id::TINYINT + $1", "id::UTINYINT - $1", "id::UBIGINT + $1", "coalesce(id::TINYINT, $1)"],
)
def test_an_integer_parameter_does_not_narrow_to_what_it_meets(db, expression):
    sql = f"SELECT typeof(v), v FROM (SELECT {expression} AS v FROM {{}} WHERE id = 1)"
    with duckdb.connect() as oracle:
        for value in (1, 127, 300, 2**40):
            expected = oracle.execute(sql.format("range(2) t(id)"), [value]).fetchall()
            assert db.sql(sql.format("shop.orders"), [value]).fetchall() == expected


@pytest.mark.parametrize(
    "items",
    [
        [1, "1.5"],
        ["02", None, 2],
        [True, 1.5],
        [date(2024, 1, 1), "2024-1-2"],
        [(1, "a"), (2, "b")],
        [{"a": 1}, {"a": "x"}],
        [1, Decimal("2.5"), 2**40],
    ],
)
def test_a_mixed_list_has_duckdbs_type(db, items):
    sql = "SELECT typeof($1), $1::VARCHAR"
    with duckdb.connect() as oracle:
        for value in (items, items[::-1]):
            expected = oracle.execute(sql, [value]).fetchall()
            assert run(db, f"{sql} FROM shop.orders WHERE id = 1", [value])[0] == expected


@pytest.mark.parametrize("source", ["", "FROM shop.orders WHERE id = 1"])
def test_a_value_may_change_before_the_result_is_read(db, source):
    record, data, inner = {"a": 1}, bytearray(b"a"), [1]
    result = db.sql(f"SELECT ?, ?, ? {source}", [record, data, (inner,)])
    record["a"] = data[0] = inner[0] = 2
    assert result.fetchall() == result.fetchall() == [({"a": 1}, b"a", [[1]])]
