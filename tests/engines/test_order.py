"""A sorted request arrives in DuckDB's order, and keeps it until it is the result."""

import re
import sqlite3
from contextlib import ExitStack, closing
from functools import cache
from itertools import product
from types import SimpleNamespace

import duckdb
import pyarrow as pa
import pytest

from tests.engines.fragments import key_filter, run, scan_of, statement
from thalweg.algebra.plan import PhysicalPlan, Step, Transfer
from thalweg.algebra.relations import Filter, Limit, Project, Sort
from thalweg.algebra.scalars import Call, Column, Literal, SortKey, predicate
from thalweg.algebra.tables import LOCAL
from thalweg.algebra.types import BIGINT
from thalweg.engines.declared import DeclaredDatabase, DeclaredEngine, DeclaredTable
from thalweg.engines.interface import Request, SourceOptions, Unshippable
from thalweg.engines.registry import open_engine
from thalweg.engines.sql.snapshot import SqlSnapshot
from thalweg.errors import DataError
from thalweg.execution.executor import Execution, Memory

ROWS = 300_000  # enough for DuckDB to read them on several threads
MIXED = """
    SELECT i AS id, nullif(i % 7, 3) - 4 AS n, (nullif(i % 5, 0) * -1.25)::DECIMAL(9, 2) AS d,
        ['a', 'B', 'a ', '', 'é', 'Z', '😀', '\uffee', NULL][i % 9 + 1] AS s,
        DATE '2024-01-01' + nullif(i % 4, 1)::INT AS day, nullif(i % 3, 1) / 3 - 0.5 AS x
    FROM range(200) t(i)"""
LARGE = f"SELECT i AS id, i * 7919 % {ROWS} AS place FROM range({ROWS}) t(i)"
DIRECTIONS = list(product([False, True], repeat=2))  # descending, nulls first


@pytest.fixture(scope="module")
def source_with(module_database):
    """Gives a database that holds one table, and an engine on it."""

    @cache
    def source_with(kind, name, query):
        database = module_database(kind)
        database.load(name, duckdb.sql(query).to_arrow_table(), primary_key=["id"])
        engine = open_engine("src", database.url, SourceOptions)
        return stack.enter_context(closing(engine))

    with ExitStack() as stack:
        yield source_with


def in_duckdb(query, name, descending, nulls_first):
    order = f"{name} {'DESC' if descending else 'ASC'} NULLS {'FIRST' if nulls_first else 'LAST'}"
    return duckdb.sql(f"SELECT id FROM ({query}) ORDER BY {order}, id").fetchall()


@pytest.mark.parametrize("kind", ["postgres", "mysql", "oracle_mysql", "sqlite", "spark"])
def test_rows_arrive_in_duckdbs_order(source_with, kind):
    engine = source_with(kind, "mixed", MIXED)
    scan, columns = scan_of(engine.table("mixed"))
    assert engine.keeps_order
    sorted_by = []
    for name, direction in product(["n", "d", "s", "day", "x"], DIRECTIONS):
        sort = Sort(scan, (SortKey(columns[name], *direction), SortKey(columns["id"])))
        if engine.runs(sort):
            sorted_by.append(name)
            arrived = run(engine, sort, [columns["id"]], [scan.table])
            assert arrived == in_duckdb(MIXED, name, *direction), (name, direction)
    assert {"n", "d", "day", "x"} <= set(sorted_by)


@pytest.mark.parametrize("kind", ["postgres", "mysql", "sqlite"])
def test_a_costly_sort_with_many_keys_is_one_statement(source_with, kind):
    engine = source_with(kind, "large", LARGE)
    scan, columns = scan_of(engine.table("large"))
    among = key_filter(columns["id"])
    keys = {among.key_set: pa.table({"c0": range(ROWS)})}
    sort = Sort(scan.replace(predicates=(among,)), (SortKey(columns["place"]),))
    arrived = run(engine, sort, [columns["place"]], [scan.table], rows=ROWS, cost=9, keys=keys)
    assert arrived == [(place,) for place in range(ROWS)]
    assert "ORDER BY" in statement(engine, sort, scan.columns, rows=ROWS, cost=9, keys=keys)


@pytest.mark.parametrize("limited", [False, True])
def test_a_nan_fails_a_sort_though_it_is_not_fetched(postgres, limited):
    postgres.execute("CREATE TABLE t (id int, d numeric(9, 2)); INSERT INTO t VALUES (1, 'NaN')")
    with closing(open_engine("src", postgres.url, SourceOptions)) as engine:
        scan, columns = scan_of(engine.table("t"))
        order = (SortKey(columns["d"]),)
        sort = Sort(Limit(scan, order, 5) if limited else scan, order)
        with pytest.raises(DataError, match="NaN"):
            run(engine, sort, [columns["id"]], [scan.table])


# From the fetch to the result


def step(operator, engine, *inputs):
    return Step(operator, engine, inputs, ROWS, 1.0)


def digits_in(column, digits):
    digit = Call("%", (column, Literal(10, BIGINT)), BIGINT)
    return predicate("in", digit, *(Literal(value, BIGINT) for value in digits))


@pytest.mark.parametrize("digits", [(1, 3), (0, 1, 2, 4, 5, 7, 9)], ids=["few", "joined"])
@pytest.mark.parametrize("route", ["streamed", "held", "spilled", "unshippable"])
def test_the_result_keeps_the_order(source_with, route, digits, monkeypatch):
    """DuckDB turns the longer IN list into a join, which would lose the order."""
    engine = source_with("postgres", "large", LARGE)
    scan, columns = scan_of(engine.table("large"))
    place, doubled = columns["place"], Column("doubled", BIGINT)
    sort = Sort(scan, (SortKey(place, descending=True),), keep=frozenset({place}))
    transfer = Transfer(sort)
    filter = Filter(transfer, (digits_in(place, digits),))
    twice = Call("+", (place, place), BIGINT)
    project = Project(filter, ((doubled, twice),), keep=frozenset({doubled}))
    fetched = step(transfer, LOCAL, step(sort, "src", step(scan, "src")))
    plan = PhysicalPlan(step(project, LOCAL, step(filter, LOCAL, fetched)), (doubled,), ("a",))
    if route == "unshippable":
        monkeypatch.setattr(SqlSnapshot, "_statements", refuse_sorts(SqlSnapshot._statements))

    cursor = duckdb.connect(config={"threads": 8})
    memory = Memory() if route == "held" else Memory(100_000)
    local = SimpleNamespace(cursor=cursor)
    execution = Execution(plan, {"src": engine}, local, memory, streams=route != "spilled")
    try:
        execution.prepare("")
        sql = execution.sql()
        result = cursor.sql(sql).to_arrow_table()["a"].to_pylist()
    finally:
        execution.stop()
    assert result == [2 * n for n in reversed(range(ROWS)) if n % 10 in digits]
    sent = [text for record in execution.journal.records for text in record.statements]
    assert {"ORDER BY" in text for text in sent} == {route != "unshippable"}
    assert "ORDER BY" not in sql or len(digits) > 2


def refuse_sorts(statements):
    def refusing(snapshot, request: Request):
        if isinstance(request.relation, Sort):
            raise Unshippable
        return statements(snapshot, request)

    return refusing


# Indexes

SERIES = "WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r WHERE i < 900)"
MYSQL = f"""
    CREATE TABLE indexed (
        id INT PRIMARY KEY, a INT, b INT NOT NULL, c INT NOT NULL, e INT NOT NULL, day DATE,
        s VARCHAR(20), bytes VARCHAR(20) COLLATE {{0}} NOT NULL, cut VARCHAR(20) COLLATE {{0}},
        KEY (a), KEY (b, c DESC), KEY (e) {{1}}, KEY (day), KEY (s), KEY (bytes), KEY (cut(2)));
    INSERT INTO indexed {SERIES} SELECT i, i, i, i, i, '2024-01-01', i, i, i FROM r;
    ANALYZE TABLE indexed"""
TABLES = {
    "postgres": """
        CREATE TABLE indexed (
            id int PRIMARY KEY, a int, b int NOT NULL, c int NOT NULL, e int, f int NOT NULL,
            h int, d numeric(9, 2), any_size numeric, s text, bytes varchar, own text COLLATE "C",
            pattern text COLLATE "C", padded char(3) COLLATE "C");
        CREATE INDEX ON indexed (a); CREATE INDEX ON indexed (b, c DESC);
        CREATE INDEX ON indexed (e DESC NULLS LAST); CREATE INDEX ON indexed (f NULLS FIRST);
        CREATE INDEX ON indexed USING hash (h); CREATE INDEX ON indexed (h) WHERE h > 0;
        CREATE INDEX ON indexed (d); CREATE INDEX ON indexed (any_size);
        CREATE INDEX ON indexed (s); CREATE INDEX ON indexed (bytes COLLATE "C");
        CREATE INDEX ON indexed (own); CREATE INDEX ON indexed (pattern text_pattern_ops);
        CREATE INDEX ON indexed (padded)""",
    "mysql": MYSQL.format("utf8mb4_nopad_bin", "IGNORED"),
    "oracle_mysql": MYSQL.format("utf8mb4_0900_bin", "INVISIBLE"),
    "sqlite": """
        CREATE TABLE indexed (
            id INTEGER PRIMARY KEY, a INT, b INT NOT NULL, c INT NOT NULL, e INT, s TEXT) STRICT;
        CREATE INDEX i1 ON indexed (a); CREATE INDEX i2 ON indexed (b, c DESC);
        CREATE INDEX i3 ON indexed (e) WHERE e > 0; CREATE INDEX i4 ON indexed (s)""",
}
SERVED = {
    "postgres": {"id", "a", "b", "e", "d", "bytes", "own", "b c"},
    "mysql": {"id", "a", "b", "bytes", "b c"},
    "oracle_mysql": {"id", "a", "b", "bytes", "b c"},
    "sqlite": {"id", "a", "b", "b c"},
}


def server_sorts(kind, database, sql):
    if kind == "postgres":
        with database.connect() as connection:
            connection.execute("SET enable_sort = off")
            return "Sort Key" in str(connection.execute(f"EXPLAIN {sql}").fetchall())
    if kind != "sqlite":
        return "filesort" in str(database.execute(f"EXPLAIN FORMAT=TRADITIONAL {sql}"))
    with closing(sqlite3.connect(database.path)) as connection:
        for name in set(re.findall(r"thalweg_\w+(?=\()", sql)):
            connection.create_function(name, -1, print, deterministic=True)
        return "TEMP B-TREE" in str(connection.execute(f"EXPLAIN QUERY PLAN {sql}").fetchall())


@pytest.mark.parametrize("kind", TABLES)
def test_an_index_gives_an_order_just_where_the_server_needs_no_sort(module_database, kind):
    database = module_database(kind)
    database.execute(TABLES[kind])
    served = set()
    with closing(open_engine("src", database.url, SourceOptions)) as engine:
        scan, columns = scan_of(engine.table("indexed"))
        for names in [*columns, "b c", "c b", "b a"]:
            keys = [columns[name] for name in names.split()]
            for directions in product(DIRECTIONS, repeat=len(keys)):
                order = tuple(SortKey(key, *way) for key, way in zip(keys, directions, strict=True))
                claimed = engine.index_gives_order(scan.table, order)
                sql = engine.describe(Request(Sort(Limit(scan, order, 3), order), tuple(keys)))
                assert claimed is not server_sorts(kind, database, sql), sql
                if claimed:
                    served.add(names)
    assert served == SERVED[kind]


def test_an_index_that_puts_nulls_last_serves_where_none_are_left(postgres):
    postgres.execute("CREATE TABLE t (e bigint); CREATE INDEX ON t (e DESC NULLS LAST)")
    with closing(open_engine("src", postgres.url, SourceOptions)) as engine:
        scan, columns = scan_of(engine.table("t"))
        order = (SortKey(columns["e"], descending=True),)
        positive = scan.replace(predicates=(predicate(">", columns["e"], Literal(0, BIGINT)),))
        sql = engine.describe(Request(Sort(positive, order), scan.columns))
        assert engine.index_gives_order(scan.table, order)
        assert not server_sorts("postgres", postgres, sql)


@pytest.mark.parametrize("kind", ["postgres", "mysql", "sqlite", "spark"])
def test_a_declared_key_gives_its_order(kind):
    columns = {"id": "BIGINT", "name": "VARCHAR"}
    table = DeclaredTable(1_000, columns, keys=["id"], indexes=["name"])
    engine = DeclaredEngine.of("src", DeclaredDatabase(kind, {"t": table}))
    scan, columns = scan_of(engine.table("t"))
    by_id, by_name = [SortKey(columns["id"], descending=True)], [SortKey(columns["name"])]
    assert engine.index_gives_order(scan.table, by_id) is (kind != "spark")
    assert not engine.index_gives_order(scan.table, by_name)
