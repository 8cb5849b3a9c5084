"""Aggregates give DuckDB's answer without building a large join or moving every row."""

import re

import duckdb
import pytest

from testbed.answers import check_answer
from testbed.databases import SqliteDatabase
from testbed.placement import Placement
from thalweg.algebra.relations import Aggregate, Join

ROWS = 3_000
EVENTS = """
    SELECT i AS id, nullif(floor(40 * (hash(i, {seed}) % 1000 / 1000) ** 3), 7)::BIGINT AS who,
        (i * {seed} % 50)::BIGINT AS post, nullif(i % 11 - 3, 5) AS score,
        ((i % 97) * 1.25)::DECIMAL(9, 2) AS price, nullif(i % 13, 0) / 8 AS ratio,
        ['a', 'B', 'é'][i % 4 + 1] AS kind, DATE '2020-01-01' + (i * 7 % {rows})::INT AS day
    FROM range({rows}) AS t(i)
"""
TABLES = {
    "people": "SELECT i AS id, ['x', 'y'][i % 3 + 1] AS land FROM range(1, 60) AS t(i)",
    "notes": EVENTS.format(seed=3, rows=ROWS),
    "likes": EVENTS.format(seed=7, rows=ROWS // 10),
    "edits": EVENTS.format(seed=11, rows=ROWS // 30),
    "readings": """
        SELECT i AS id, i % 7 AS who, i % 10 AS digit, 1700000000000000 + digit AS micros,
            (1700000000000.25 + digit)::DECIMAL(15, 2) AS amount,
            (2000000000 + digit)::INTEGER AS small, 1.7e9 + digit / 1000 AS seconds
        FROM range(50000) AS t(i)""",
}


@pytest.fixture(scope="module")
def oracle():
    with duckdb.connect() as connection:
        for name, sql in TABLES.items():
            connection.execute(f"CREATE TABLE {name} AS {sql}")
        yield connection


@pytest.fixture(scope="module", params=["postgres", "mysql", "sqlite"])
def placement(request, oracle, tmp_path_factory):
    """`edits` is a local table, and the others are in the database."""
    if request.param == "sqlite":
        database = SqliteDatabase(tmp_path_factory.mktemp("aggregates") / "source.sqlite")
    else:
        database = request.getfixturevalue(f"{request.param}_server").create_database()
    tables = {name: oracle.table(name).to_arrow_table() for name in TABLES}
    local = {"edits": tables.pop("edits")}
    for name, rows in tables.items():
        database.load(name, rows, ["id"])
    return Placement({"db": database.url}, dict.fromkeys(tables, "db"), local)


@pytest.fixture(scope="module")
def db(placement):
    with placement.connect() as session:
        yield session


STAR = "notes n JOIN likes l ON l.who = n.who JOIN edits e ON e.who = n.who"
CHAIN = "notes n JOIN likes l ON l.who = n.who JOIN edits e ON e.post = l.post"
OUTER = "people p LEFT JOIN notes n ON n.who = p.id LEFT JOIN likes l ON l.who = p.id"
MEASURES = """count(*), count(n.score), sum(n.score), sum(l.price), avg(n.price), sum(l.ratio),
    avg(l.score), min(n.kind), max(l.day), bool_or(n.score > 6), count(*) FILTER (l.score > 2)"""


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT count(*) FROM {STAR}",
        f"SELECT {MEASURES} FROM {STAR}",
        f"SELECT {MEASURES} FROM {CHAIN} WHERE n.score > 0",
        f"SELECT {MEASURES} FROM {STAR} WHERE e.score + e.post < -9 OR e.id = 1",
        f"SELECT e.kind, year(n.day), {MEASURES} FROM {CHAIN} GROUP BY ALL",
        f"SELECT n.who, {MEASURES} FROM {STAR} GROUP BY ALL",
        f"SELECT e.kind, l.kind, count(*), grouping(e.kind) FROM {STAR} GROUP BY ROLLUP (1, 2)",
        f"SELECT count(DISTINCT l.kind), count(*), sum(n.score * e.score) FROM {CHAIN}",
        f"SELECT p.id, count(DISTINCT n.id), sum(DISTINCT l.price) FROM {OUTER} GROUP BY 1",
        f"SELECT l.who, count(DISTINCT n.id), count(DISTINCT l.id) FROM {OUTER} GROUP BY 1",
        f"SELECT e.who, l.kind, count(DISTINCT l.post), avg(n.score) FROM {STAR} GROUP BY ALL",
        f"SELECT n.who, count(DISTINCT n.post), count(DISTINCT e.id) FROM {CHAIN} GROUP BY 1",
        f"SELECT DISTINCT n.kind, e.kind FROM {CHAIN}",
        f"SELECT p.land, {MEASURES} FROM {OUTER} GROUP BY ALL",
        f"SELECT sum(coalesce(n.score, 1)), coalesce(l.kind, '?') FROM {OUTER} GROUP BY ALL",
        f"SELECT p.id, count(*) FROM {OUTER} WHERE l.kind IS NULL GROUP BY ALL",
        f"SELECT count(*) FROM {STAR} WHERE n.who IN (SELECT id FROM people WHERE land = 'x')",
        f"SELECT count(*) FROM {STAR} WHERE NOT EXISTS (FROM people WHERE id = l.post)",
        f"SELECT count(*), sum(e.price) FROM {CHAIN} WHERE e.score = n.score",
        f"SELECT count(*) FROM {STAR} WHERE n.kind < l.kind",
        f"SELECT k, sum(v) FROM (SELECT upper(n.kind) k, l.score + 1 v FROM {STAR}) GROUP BY k",
    ],
)
def test_many_to_many_joins_are_grouped_first(db, oracle, sql):
    check_answer(db.sql(sql), oracle.sql(sql))
    joins = [step for step in db.explain(sql).physical.root.walk() if type(step.operator) is Join]
    assert any(type(step.operator) is Aggregate for step in joins[0].walk())


@pytest.mark.parametrize("keys", ["", "n.kind,"])
def test_many_to_many_joins_of_no_rows(db, oracle, keys):
    sql = f"SELECT {keys} {MEASURES} FROM {CHAIN} WHERE l.id * l.id = 2 GROUP BY ALL"
    check_answer(db.sql(sql), oracle.sql(sql))


def test_distinct_counts_by_the_join_key_are_finished_before_the_join(db, oracle):
    counts = "count(DISTINCT n.id), count(DISTINCT l.id), count(*)"
    sql = f"SELECT p.id, {counts} FROM {OUTER} GROUP BY 1"
    check_answer(db.sql(sql), oracle.sql(sql))
    steps = db.explain(sql).physical.root.walk()
    assert max(step.rows for step in steps if type(step.operator) is Join) < 100


def test_counts_past_64_bits_may_be_dropped_by_a_later_join(db):
    """Eight copies have over 10^23 rows for the busiest key, and `people` lacks that key."""
    copies = "".join(f" JOIN notes n{i} ON n{i}.who = n.who" for i in range(7))
    counts = db.sql("SELECT count(*) FROM notes WHERE who >= 30 GROUP BY who").fetchall()
    sql = (
        f"SELECT count(*) FROM notes n{copies} JOIN people p ON p.id = n.who AND p.id + n.who >= 60"
    )
    assert db.sql(sql).fetchall() == [(sum(count**8 for (count,) in counts),)]


TAGS = ", ".join(f"({who}, {who % 3})" for who in [*range(35), 2])


def moved(db, oracle, sql):
    result = db.sql(sql)
    check_answer(result, oracle.sql(sql))
    return result.stats.rows_moved


@pytest.fixture(scope="module")
def eager(placement):
    """On so few rows, the cost of moving them would not decide."""
    with placement.connect(pushdown="most") as session:
        yield session


@pytest.mark.parametrize(
    "calls",
    [
        "stddev(id), variance(score), stddev_pop(price), var_pop(id % 2)",
        "stddev(id) FILTER (score > 2), var_samp(id) FILTER (id = 5), var_pop(id) FILTER (id = 5)",
        "stddev(CASE WHEN id > 0 THEN 0.1 END), var_pop(2000 + score)",
        "arg_max(id, day), min_by(price, day), count(*), avg(price)",
        "max_by(kind, id), arg_min(score, day), arg_max(id, score * 10000 + id)",
        "count(DISTINCT post), count_if(score > 2), sum(price) FILTER (id > 9)",
        "bool_and(score > 0) FILTER (id < 9), bool_or(score > 6), any_value(id - id)",
    ],
)
@pytest.mark.parametrize(
    "rest",
    [
        "FROM notes",
        "FROM notes WHERE id * id = 2",
        ", kind FROM notes GROUP BY kind",
        ", year(day) FROM notes WHERE post > 3 GROUP BY ALL",
        ", kind FROM notes GROUP BY ROLLUP (kind)",
        f", tag FROM notes JOIN (VALUES {TAGS}) v(who, tag) USING (who) GROUP BY tag",
    ],
)
def test_only_groups_move(eager, oracle, calls, rest):
    assert moved(eager, oracle, f"SELECT {calls} {rest}") <= ROWS / 10


@pytest.mark.parametrize("value", ["micros", "amount", "small"])
@pytest.mark.parametrize(
    "rest",
    [
        "FROM readings",
        "FROM readings GROUP BY who ORDER BY who",
        "FROM readings GROUP BY ROLLUP (who) ORDER BY who",
        "FROM readings JOIN (SELECT DISTINCT range AS who FROM range(7)) USING (who)",
    ],
)
def test_variance_of_large_values_that_are_close(placement, eager, oracle, value, rest):
    """The squares have up to 31 digits, and the variance has one."""
    result = eager.sql(f"SELECT var_samp({value}) {rest}")
    exact = oracle.sql(f"SELECT var_samp(digit) {rest}").fetchall()
    # MySQL rounds as DuckDB does, which is off by as much.
    tolerance = 0.05 if placement.databases["db"].startswith("mysql") else 1e-9
    assert [v for (v,) in result.fetchall()] == pytest.approx([v for (v,) in exact], rel=tolerance)
    assert result.stats.rows_moved < 50


@pytest.mark.parametrize("grouping", ["()", "who", "ROLLUP (who)"])
def test_variance_of_large_doubles_that_are_close(eager, oracle, grouping):
    rest = f"FROM readings GROUP BY {grouping} ORDER BY 1"
    found = eager.sql(f"SELECT stddev(seconds) {rest}").fetchall()
    exact = oracle.sql(f"SELECT stddev(seconds - 1.7e9) {rest}").fetchall()
    assert [v for (v,) in found] == pytest.approx([v for (v,) in exact], rel=1e-3)


@pytest.mark.parametrize(
    "pair",
    ["micros, digit", "amount, -micros", "small, who", "nullif(small, id), nullif(who, 2)"],
)
@pytest.mark.parametrize("rows", ["true", "digit = 3", "id = 1", "id * id = 2"])
def test_correlation_of_large_values_that_are_close(eager, oracle, pair, rows):
    shifted = re.sub("micros|amount|nullif.small, id.|small", "digit", pair)
    [found] = eager.sql(f"SELECT corr({pair}) FROM readings WHERE {rows}").fetchall()
    [exact] = oracle.sql(f"SELECT corr({shifted}) FROM readings WHERE {rows}").fetchall()
    assert found == pytest.approx(exact, abs=0.02, nan_ok=True)


@pytest.mark.parametrize("odd", ["nan", "inf", "1e300"])
@pytest.mark.parametrize("odd_rows", ["id = 1", "id % 2 = 0", "id >= 0"])
def test_pooled_variance_of_odd_doubles(eager, oracle, odd, odd_rows):
    value = f"CASE WHEN {odd_rows} THEN '{odd}'::DOUBLE ELSE ratio END"
    sql = f"SELECT kind, stddev({value}), var_pop({value}) FROM notes GROUP BY ROLLUP (kind)"
    moved(eager, oracle, sql)


def test_tied_picks_come_from_one_row(eager):
    sql = "SELECT arg_max(id, post), arg_max(-id, post) FROM notes"
    [(id, negated)] = eager.sql(sql).fetchall()
    assert (id * 3 % 50, negated) == (49, -id)


def test_a_sort_settles_ties(eager, oracle):
    sql = "SELECT arg_max(id, post), any_value(id) FROM (FROM notes ORDER BY day DESC)"
    check_answer(eager.sql(sql), oracle.sql(sql))


@pytest.mark.parametrize(
    "total",
    [
        "price > (SELECT avg(price) FROM likes)",
        "(SELECT max(score) - 1 FROM likes) = score",
        "price < (SELECT max(price) FROM likes WHERE id * id = 2)",
    ],
)
def test_a_total_is_a_scalar_subquery_on_postgres(placement, eager, oracle, total):
    """As a join, the server would test it after the anti join."""
    sql = f"SELECT id FROM notes WHERE {total} AND NOT EXISTS (FROM people WHERE id = who)"
    moved(eager, oracle, sql)
    if placement.databases["db"].startswith("postgres"):
        assert "JOIN" not in str(eager.explain(sql))
