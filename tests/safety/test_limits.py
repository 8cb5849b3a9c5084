"""Generated SQL, larger than some source would take as one statement."""

from functools import cache

import duckdb
import pytest

import thalweg
from testbed.databases import SqliteDatabase

TABLE = duckdb.sql("SELECT range AS id, range % 7 AS a, 's' || range AS s FROM range(60)")
TABLE = TABLE.to_arrow_table()
HOMES = {"postgres": "postgres.t", "mysql": "mysql.t", "sqlite": "sqlite.t", "file": "file"}


def listed(separator, count, item):
    return separator.join(item.replace("#", str(number)) for number in range(count))


def chain(count, step):
    """Each step reads the one before as `previous`."""
    steps = (
        f"c{n + 1} AS ({step.replace('previous', f'c{n}').replace('#', str(n))})"
        for n in range(count)
    )
    return f"WITH c0 AS (SELECT id, a, 1 AS k FROM {{t}}), {', '.join(steps)} FROM c{count}"


BRANCHING = "CASE WHEN a > # THEN a ELSE a + k END AS a"
PROMISED = {
    "1,000 OR terms": "FROM {t} WHERE " + listed(" OR ", 1000, "(id = #0 AND s <> 'x#')"),
    "500 branches": listed(" UNION ALL ", 500, "SELECT id, s FROM {t} WHERE id = #"),
    "200 CTEs": chain(200, "SELECT id, a + 1 AS a FROM previous WHERE id <> #0"),
    "100,000 IN values": f"FROM {{t}} WHERE id IN ({listed(', ', 100_000, '#0')})",
}
AWKWARD = {
    "200 grouping CTEs": chain(200, "SELECT id, max(a) AS a FROM previous GROUP BY id"),
    "70 CTEs with limits": chain(70, "FROM previous ORDER BY id LIMIT 99 - #"),
    "values that multiply": chain(25, f"SELECT id, {BRANCHING}, 1 AS k FROM previous"),
    "70 tables": "SELECT count(*) FROM {t} " + listed(" ", 70, "LEFT JOIN {t} AS u# USING (id)"),
    "1,100 conditions": "FROM {t} WHERE " + listed(" AND ", 1100, "id <> a + #0"),
    "900 levels": "FROM {t} WHERE id" + " + a" * 900 + " > 2000",
    "a deep item with no name": "FROM (SELECT id" + " + a" * 200 + " FROM {t})",
    "2,100 columns": f"SELECT {listed(', ', 2100, 'a + #')} FROM {{t}}",
}
QUERIES = PROMISED | AWKWARD


@pytest.fixture(scope="module")
def db(postgres_server, mysql_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    databases = {
        "postgres": postgres_server.create_database(),
        "mysql": mysql_server.create_database(),
        "sqlite": SqliteDatabase(folder / "source.sqlite"),
    }
    for database in databases.values():
        database.load("t", TABLE, primary_key=["id"])
    duckdb.from_arrow(TABLE).write_parquet(str(folder / "t.parquet"))
    sources = {name: database.url for name, database in databases.items()}
    with thalweg.connect({**sources, "file": folder / "t.parquet"}) as session:
        yield session


@cache
def expected(name):
    if name in ("100,000 IN values", "1,000 OR terms"):  # DuckDB takes seconds over these
        return sorted(duckdb.from_arrow(TABLE).filter("id % 10 = 0").fetchall())
    oracle = duckdb.connect()
    oracle.from_arrow(TABLE).create("t")
    return sorted(oracle.execute(QUERIES[name].format(t="t")).fetchall())


CASES = [(name, home) for name in PROMISED for home in HOMES] + [
    (name, home) for name in AWKWARD for home in HOMES if home != "file"
]


@pytest.mark.parametrize(("name", "home"), CASES)
def test_a_large_query_gives_the_right_answer(db, name, home):
    result = db.sql(QUERIES[name].format(t=HOMES[home]), pushdown="most")
    assert sorted(result.fetchall()) == expected(name)


@pytest.mark.parametrize(
    "step",
    [
        "SELECT id, max(a) + 1 AS a FROM previous GROUP BY id HAVING min(a) <> 1 // (id + #)",
        "SELECT id, max(a) OVER (PARTITION BY id) AS a FROM previous",
        "FROM previous ORDER BY id LIMIT 999 - #",
    ],
    ids=["groups", "windows", "limits"],
)
def test_a_plan_may_be_deeper_than_pythons_recursion_limit(db, step):
    plan = db.explain(chain(500, step).format(t="sqlite.t"))
    assert len(str(plan).splitlines()) >= 500
    assert plan.to_html()


def test_a_condition_past_the_packet_size_stays_local(mysql, connect):
    mysql.load("t", TABLE)
    [(usual,)] = mysql.execute("SELECT @@global.max_allowed_packet")
    mysql.execute("SET GLOBAL max_allowed_packet = 65536")
    try:
        sql = f"SELECT count(*) FROM db.t WHERE a = 0 AND s <> '{'x' * 70_000}'"
        result = connect({"db": mysql}).sql(sql, pushdown="most")
        assert (result.fetchall(), result.stats.rows_moved) == ([(9,)], 9)
    finally:
        mysql.execute(f"SET GLOBAL max_allowed_packet = {usual}")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT " + "(" * 5000 + "id" + ")" * 5000 + " FROM sqlite.t",
        "FROM sqlite.t" + ", sqlite.t" * 300,
        listed(" UNION ALL ", 5001, "FROM sqlite.t"),
    ],
    ids=["nesting", "joins", "references"],
)
def test_past_a_limit_comes_a_refusal(db, sql):
    with pytest.raises(thalweg.QueryError, match="past the limit"):
        db.sql(sql)


CONSTANTS = {
    "BOOLEAN": "# % 2 = 0",
    "TINYINT": "# - 60",
    "HUGEINT": "170141183460469231731687303715884105000 - #",
    "DECIMAL(9,3)": "'-#.125'",
    "FLOAT": "['#.1', 'nan', '-inf', '-0.0'][# % 4 + 1]",
    "DOUBLE": "'#.1e-300'",
    "VARCHAR": "['it''s #', 'NULL', 'a' || chr(0), ' [a, \"b\"] ', '', 'é😀\\'][# % 6 + 1]",
    "DATE": "DATE '0099-12-01' + #",
    "TIME": "'01:02:03.#'",
    "TIMESTAMP": "'2024-01-01 01:02:03.#'",
    "TIMESTAMPTZ": "'2024-01-01 01:02:03.#+05'",
    "INTERVAL": "'-# months 2 days # seconds'",
    "UUID": "md5('#')",
    "BLOB": "'\\x00#'",
}


@pytest.mark.parametrize("type", CONSTANTS)
def test_long_lists_of_constants_keep_their_values(db, type):
    items = [f"CAST({CONSTANTS[type].replace('#', str(n))} AS {type})" for n in range(120)]
    rows = ", ".join(f"({n}, {item})" for n, item in enumerate([f"NULL::{type}", *items]))
    sql = (
        f"SELECT n, x::VARCHAR, typeof(x), (x IN ({', '.join(items[10:])}))::VARCHAR,"
        f" [{', '.join(items)}, NULL::{type}][n]::VARCHAR"
        f" FROM (VALUES {rows}) v(n, x) LEFT JOIN {{t}} t ON t.id = n ORDER BY n"
    )
    as_typed = db.sql(sql.replace("{t}", "file")).fetchall()
    assert db.sql(sql.replace("{t}", "sqlite.t")).fetchall() == as_typed


def test_a_list_may_be_empty(db):
    assert db.sql("SELECT count(*) FROM sqlite.t WHERE id IN ()").fetchall() == [(0,)]


def test_long_lists_reach_duckdb_without_a_cast_for_each_value(db):
    numbers = listed(", ", 500, "#")
    sql = (
        f"FROM sqlite.t JOIN (VALUES {listed(', ', 500, '(#)')}) v(n) ON hash(n) = hash(id::INT)"
        f" WHERE hash(a)::HUGEINT NOT IN ({numbers}) AND [{numbers}][a + 1] > 0"
    )
    written = db.sql(f"SELECT count(*) {sql}")._run.sql
    assert written.count("499") >= 3
    assert written.count("CAST(") < 20
