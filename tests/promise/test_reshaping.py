"""MERGE, PIVOT and UNPIVOT move only the rows and columns that they need."""

import pytest

from testbed.answers import Answer, check_answer
from testbed.fuzzer.tuning import Tuning
from testbed.servers import SqliteDatabase

ROWS = 60_000
FEW = 1_000


def prepare(pair, engine):
    pair.load(
        "sales",
        f"""SELECT i AS id, nullif('r' || i % 5, 'r0') AS region, nullif(i % 7, 0) AS product,
            DATE '2022-01-01' + (i % 1000)::INTEGER AS day, nullif(i % 101, 3) AS amount,
            i * 7 % {ROWS} AS cost, 'note ' || i AS remark
        FROM range({ROWS}) AS r(i) WHERE i % 35 <> 1""",
        primary_key=["id"],
    )
    pair.connect()


@pytest.fixture(params=["postgres", "mysql", "sqlite"])
def pair(request, pair_on):
    return pair_on(request.param, prepare)


def moved(pair, sql, **options):
    result = pair.db.sql(sql, **options)
    check_answer(result, Answer.of(pair.oracle.sql(sql)), ordered=False)
    return result.stats.rows_moved


MANY = ", ".join(map(str, range(30)))  # DuckDB has another way to pivot on so many


@pytest.mark.parametrize(
    "sql",
    [
        "PIVOT src.sales ON region USING sum(amount) GROUP BY product",
        "PIVOT src.sales ON product GROUP BY region",
        "PIVOT src.sales ON year(day) USING count(amount) AS n, avg(cost) AS mean GROUP BY region",
        "PIVOT src.sales ON region, product USING max(cost) GROUP BY product",
        "PIVOT src.sales ON region IN ('r1', 'none', NULL) USING count(*) GROUP BY product",
        "PIVOT src.sales ON region USING coalesce(sum(amount), 0) + 1 GROUP BY product",
        "PIVOT src.sales ON region USING sum(cost) FILTER (amount > 50) GROUP BY product",
        f"PIVOT src.sales ON amount IN ({MANY}) USING count(*), min(cost) GROUP BY region",
        f"PIVOT src.sales ON product IN ({MANY}) USING coalesce(sum(cost), 0) GROUP BY region",
        "PIVOT (SELECT region, product, amount FROM src.sales) ON region USING sum(amount)",
        "PIVOT (SELECT region, amount FROM src.sales) ON region USING count(DISTINCT amount)",
        "PIVOT (SELECT day, cost FROM src.sales WHERE id < 200) ON day USING sum(cost)",
        "PIVOT (SELECT region FROM src.sales WHERE id < 0) ON region IN ('r1')",
        "PIVOT (SELECT region, product FROM src.sales WHERE id < 0) ON region",
        "PIVOT src.sales ON region USING sum(cost) GROUP BY product ORDER BY r2 DESC LIMIT 2",
        "PIVOT src.sales ON region IN ('r1'), product USING sum(cost) GROUP BY region",
        "WITH q AS MATERIALIZED (SELECT region, id % 3 AS k FROM src.sales WHERE id < 99)"
        " PIVOT q ON region ORDER BY k LIMIT 50%",
        "WITH q AS (SELECT region, product FROM src.sales) FROM (PIVOT q ON region) WHERE r1 > 0",
        "FROM src.sales PIVOT (sum(amount) FOR region IN ('r1' AS one, 'r2') GROUP BY product)",
        "FROM src.sales PIVOT (sum(amount) FOR region IN ('r1') product IN (1, 2) GROUP BY id)"
        " WHERE id < 50",
        "FROM (SELECT region, product AS sum, cost FROM src.sales)"
        " PIVOT (sum(cost) FOR region IN ('r1', 'r2'))",
        "FROM (SELECT region, product, cost FROM src.sales)"
        " PIVOT (sum(cost) FOR (region, product) IN (('r1', 2), ('r1', 1)))",
        "FROM src.sales UNPIVOT (v FOR k IN (amount, cost)) WHERE id < 50",
        "SELECT id, k FROM src.sales UNPIVOT (v FOR k IN (amount, cost)) WHERE v > 59900",
        "FROM src.sales UNPIVOT INCLUDE NULLS (v FOR k IN (amount, cost)) WHERE v IS NULL",
        "FROM (UNPIVOT src.sales ON COLUMNS('amount|cost')) WHERE id < 50",
        "FROM (UNPIVOT src.sales ON amount * 1000, cost) WHERE id < 500 AND value > 59900",
    ],
)
def test_a_pivot_moves_its_cells(pair, sql):
    """SQLite sorts to group, which may cost more than sending two narrow columns."""
    is_sqlite = isinstance(pair.database, SqliteDatabase)
    assert moved(pair, sql, pushdown="most" if is_sqlite else "cost") < FEW


@pytest.mark.parametrize(
    "using", ["count(*) + 1", "first(cost ORDER BY id)", "approx_count_distinct(product)"]
)
def test_other_aggregates_stay_in_the_pivot(pair, using):
    moved(pair, f"PIVOT src.sales ON region IN ('r1', 'none') USING {using} GROUP BY product")


def test_a_pivot_looks_for_its_values_once(pair, monkeypatch):
    catalog, asked = pair.db.catalog, []
    rows = catalog.rows
    monkeypatch.setattr(catalog, "rows", lambda sql: asked.append(sql) or rows(sql))
    pivot = "PIVOT src.sales ON region, product USING sum(amount) GROUP BY day"
    moved(pair, pivot)
    assert not asked  # it finds them among its cells
    moved(pair, f"SELECT r1_2 FROM ({pivot})")
    assert len(asked) == 2
    with Tuning("most").applied(pair.db):
        assert [moved(pair, sql) for sql in asked] == [4, 6]


def test_a_pivot_feeds_a_write_in_a_transaction(pair):
    pivot = "PIVOT (SELECT region, cost FROM src.sales WHERE id < 99) ON region USING sum(cost)"
    expected = pair.oracle.sql(pivot).fetchall()
    pair.db.execute(f"BEGIN; CREATE TABLE wide AS {pivot}")
    assert pair.db.sql("FROM wide").fetchall() == expected
    pair.db.execute("ROLLBACK")


def test_an_unpivot_fetches_no_other_column(pair):
    sql = "SELECT name, max(value) FROM (UNPIVOT src.sales ON COLUMNS('amount|cost')) GROUP BY 1"
    assert "remark" not in "".join(pair.sent(sql))


def written(pair, sql, parameters=None):
    for side in pair.db, pair.oracle:
        side.execute(
            """CREATE OR REPLACE TABLE t AS FROM (VALUES
            (2, 0, 'a'), (3, 1, 'b'), (3, 2, 'c'), (36, 3, 'd'), (NULL, 4, 'e'), (70, 5, NULL))
            AS v(id, total, tag)"""
        )
    result = pair.db.sql(sql, parameters)
    assert sorted(result.fetchall()) == sorted(pair.oracle.execute(sql, parameters).fetchall())
    pair.check("FROM t")
    return result.stats


MERGE = "MERGE INTO t USING src.sales AS s ON s.id = t.id"
UPDATE = "THEN UPDATE SET total = s.amount"
INSERT = "THEN INSERT VALUES (s.id, s.cost, 'new')"


@pytest.mark.parametrize(
    ("sql", "parameters"),
    [
        (f"{MERGE} WHEN MATCHED {UPDATE}", None),
        (f"{MERGE} AND region = 'r2' WHEN MATCHED {UPDATE} RETURNING t.id", None),
        (f"{MERGE} WHEN MATCHED AND cost > ? THEN UPDATE SET total = cost + ?", [15, 1]),
        (f"{MERGE} WHEN MATCHED AND cost > $low {UPDATE}", {"low": 15}),
        (f"{MERGE} WHEN MATCHED AND tag = 'b' THEN DELETE WHEN MATCHED {UPDATE}", None),
        (f"{MERGE} WHEN MATCHED AND CASE WHEN cost > 15 THEN true END THEN DELETE", None),
        (f"{MERGE} WHEN MATCHED AND cost > 15 {UPDATE}"
         " WHEN NOT MATCHED BY SOURCE THEN DELETE", None),
        (f"{MERGE} WHEN MATCHED {UPDATE} WHEN NOT MATCHED THEN DO NOTHING", None),
        (f"{MERGE} WHEN MATCHED AND s.cost < 20 {UPDATE}"
         f" WHEN NOT MATCHED AND s.cost < 9 {INSERT}", None),
        (f"{MERGE} WHEN NOT MATCHED AND s.day = DATE '2022-01-03' {INSERT}", None),
        (f"{MERGE} WHEN NOT MATCHED AND day < DATE '2022-01-01' + INTERVAL 3 DAY {INSERT}", None),
        (f"{MERGE} WHEN NOT MATCHED AND cost < 99 AND year(day) < year(now()) {INSERT}", None),
        ("MERGE INTO t USING src.sales USING (id) WHEN MATCHED THEN UPDATE SET total = cost", None),
        ("MERGE INTO t x USING (SELECT id, cost FROM src.sales) y(a, b) ON (a = x.id + 1)"
         " WHEN MATCHED THEN UPDATE SET total = b * 2", None),
        (f"WITH q AS (FROM src.sales) MERGE INTO t USING q s ON s.id = t.id"
         f" WHEN MATCHED {UPDATE}", None),
        ("MERGE INTO t USING (SELECT id, cost, region FROM src.sales) USING (id)"
         " WHEN MATCHED THEN UPDATE", None),
        ("UPDATE t SET total = s.amount FROM src.sales AS s WHERE s.id = t.id", None),
        ("DELETE FROM t USING src.sales AS s WHERE s.id = t.id AND s.cost > 15", None),
    ],
)  # fmt: skip
def test_a_write_moves_what_it_acts_on(pair, sql, parameters):
    stats = written(pair, sql, parameters)
    assert stats.rows_moved < FEW
    assert not any("remark" in text for record in stats.transfers for text in record.statements)


@pytest.mark.parametrize(
    "clauses",
    [
        f"WHEN MATCHED {UPDATE} WHEN NOT MATCHED AND s.cost < 9 {INSERT}",
        f"WHEN MATCHED AND tag = 'a' {UPDATE} WHEN NOT MATCHED AND cost < 9 {INSERT}",
        f"WHEN MATCHED AND s.cost = 14 THEN DO NOTHING WHEN MATCHED {UPDATE}",
        "WHEN MATCHED THEN UPDATE SET tag = s::VARCHAR",
        "WHEN MATCHED THEN UPDATE SET tag = s.to_json()",
        f"WHEN MATCHED AND tag IS NOT NULL THEN DELETE WHEN MATCHED AND tag::INT > 0 {UPDATE}",
    ],
)
def test_a_merge_keeps_whatever_a_clause_may_need(pair, clauses):
    written(pair, f"{MERGE} {clauses}")


CODED = """MERGE INTO t USING (SELECT id, CASE WHEN id = {} THEN 'x' ELSE '1' END AS code,
    CASE WHEN id = {} THEN 2147483647 ELSE 1 END AS big FROM src.sales WHERE id < 9) AS s
    ON s.id = t.id"""


@pytest.mark.parametrize(
    "condition",
    [
        "code = 1",
        "code IN (1, 2)",
        "code",
        "NOT code",
        "code AND s.id > 0",
        "code IS NOT DISTINCT FROM s.id",
        "CASE code WHEN 1 THEN true END",
        "CASE WHEN code THEN true END",
        "nullif(code, 2) IS NOT NULL",
        "big + 1 > 0",
    ],
)
def test_a_merge_condition_does_not_fail_on_rows_of_other_clauses(pair, condition):
    insert = "THEN INSERT (id) VALUES (s.id)"
    written(pair, f"{CODED.format(2, 2)} WHEN NOT MATCHED AND {condition} {insert}")
    written(pair, f"{CODED.format(4, 4)} WHEN MATCHED AND {condition} THEN DELETE")


JOINED = "src.sales a JOIN src.sales b ON a.cost = b.id"
SET_TOTAL = "WHEN MATCHED THEN UPDATE SET total ="


@pytest.mark.parametrize(
    "sql",
    [
        f"MERGE INTO t USING {JOINED} ON a.id = t.id {SET_TOTAL} b.cost",
        f"MERGE INTO t USING ({JOINED}) ON a.id = t.id {SET_TOTAL} b.cost",
        "MERGE INTO t USING src.sales RIGHT JOIN (VALUES (2, 7), (36, 8)) v(id, n) USING (id)"
        f" ON v.id = t.id {SET_TOTAL} coalesce(sales.cost, n)",
        f"{MERGE} {SET_TOTAL} (SELECT max(id) FROM src.sales y WHERE y.amount = s.id)",
        f"{MERGE} {SET_TOTAL} (SELECT count(*) FROM src.sales WHERE sales.product = t.total)",
        f"{MERGE} WHEN MATCHED AND t.id IN (SELECT cost FROM src.sales WHERE id > 9) THEN DELETE",
        "MERGE INTO t USING (VALUES (2), (36)) v(id) USING (id)"
        " WHEN MATCHED AND EXISTS (FROM src.sales s WHERE s.id = v.id) THEN DELETE",
        "WITH q AS (FROM src.sales) MERGE INTO t USING q ON q.id = t.id"
        f" {SET_TOTAL} (SELECT max(cost) FROM q) RETURNING t.id",
        f"WITH q AS (SELECT 5 AS n) {MERGE} {SET_TOTAL} (SELECT n FROM q)",
    ],
)
def test_a_merge_reads_a_database_in_joins_and_subqueries(pair, sql):
    written(pair, sql)


def test_a_subquery_of_a_merge_takes_parameters(pair):
    sql = f"{MERGE} AND s.id < ? {SET_TOTAL} (SELECT max(id) FROM src.sales WHERE id < ?)"
    written(pair, sql, [3, 50])


def test_a_volatile_merge_condition_is_tested_once(pair):
    pair.db.execute("CREATE OR REPLACE TABLE t AS SELECT range AS id, 0 AS total FROM range(4000)")
    [(count,)] = pair.db.sql(f"{MERGE} WHEN MATCHED AND random() < 0.5 {UPDATE}").fetchall()
    assert 1_600 < count < 2_300
