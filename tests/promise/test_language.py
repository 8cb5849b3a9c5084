"""Rare constructs and volatile functions run in DuckDB, over inputs that are still reduced."""

import pytest

import thalweg

SALES = """
    SELECT i AS id, i % 50 AS shop, 'k' || i % 3 AS kind, i % 7 AS amount, i // 2 AS parent,
        'a,b' AS tags, 'unread' AS secret
    FROM range(1, 2001) t(i)"""
FEW = "(FROM src.sales WHERE shop = 3)"
# Each reads the 40 rows of one shop, once or twice.
CONSTRUCTS = {
    "pivot": "FROM (PIVOT src.sales ON kind IN ('k0', 'k1') USING sum(amount) GROUP BY shop)"
    " WHERE shop = 3",
    "pivot with no list": f"PIVOT {FEW} ON kind USING sum(amount) GROUP BY shop",
    "unpivot": f"SELECT id, name, value FROM (UNPIVOT {FEW} ON amount, parent)",
    "unpivot under a filter": "SELECT id, name, value FROM (UNPIVOT src.sales ON amount, parent)"
    " WHERE shop = 3",
    "unnest in a subquery": "SELECT id, tag FROM (SELECT *, unnest(string_split(tags, ',')) AS tag"
    " FROM src.sales) WHERE shop = 3",
    "recursion": """
        WITH RECURSIVE up(id) AS (
            SELECT 103::BIGINT UNION SELECT s.parent FROM up JOIN src.sales s USING (id)
            WHERE s.shop = 3)
        FROM up""",
    "asof": f"SELECT a.id, b.id FROM src.sales a ASOF JOIN {FEW} b"
    " ON a.kind = b.kind AND a.id > b.id WHERE a.shop = 4",
    "unnest": "SELECT id, unnest(string_split(tags, ',')) FROM src.sales WHERE shop = 3",
    "lateral unnest": "SELECT id, tag FROM src.sales, unnest(string_split(tags, ',')) t(tag)"
    " WHERE shop = 3",
    "table function": "SELECT id, n FROM src.sales, range(amount) r(n) WHERE shop = 3",
    "lateral": "SELECT s.id, l.id FROM src.sales s, LATERAL"
    f" (FROM {FEW} WHERE kind = s.kind ORDER BY id LIMIT 2) l WHERE s.shop = 4",
    "grouping sets": "SELECT kind, amount, count(*), grouping(kind) FROM src.sales WHERE shop = 3"
    " GROUP BY CUBE (kind, amount)",
    "distinct on": "SELECT DISTINCT ON (kind) id FROM src.sales WHERE shop = 3 ORDER BY kind, id",
    "lists and structs": "SELECT kind, list({'n': id} ORDER BY id) FROM src.sales WHERE shop = 3"
    " GROUP BY ALL",
    "exclude": "SELECT * EXCLUDE (secret) FROM src.sales WHERE shop = 3",
    "computed limit": "SELECT id FROM src.sales WHERE shop = 3 ORDER BY id LIMIT 10%",
    "sample": f"SELECT id FROM {FEW} USING SAMPLE 100 ROWS",
    "positional": f"SELECT count(id), count(n) FROM {FEW} POSITIONAL JOIN range(5) r(n)",
}


def load(pair, engine):
    pair.load("sales", SALES, primary_key=["id"], indexes=["shop"])
    pair.connect().local("shops", "SELECT i % 5 AS shop, i AS n FROM range(10) t(i)")


@pytest.fixture(params=["postgres", "mysql", "sqlite"])
def sales(request, pair_on):
    return pair_on(request.param, load)


@pytest.mark.parametrize("construct", CONSTRUCTS)
def test_inputs_are_filtered_and_pruned(sales, construct):
    stats = sales.check(CONSTRUCTS[construct])
    assert 0 < stats.rows_moved <= 90
    assert not [text for t in stats.transfers for text in t.statements if "secret" in text]


# A query, and how often it must call `tick()`, which counts its calls.
TICKS = [
    ("SELECT t, t + 1 FROM (SELECT tick() AS t FROM src.sales WHERE shop = 3) WHERE t > 0", 40),
    ("SELECT count(*) FROM (SELECT tick() AS t FROM src.sales) WHERE t BETWEEN 0 AND 1e9", 2000),
    ("SELECT id FROM src.sales JOIN shops USING (shop) WHERE tick() + id > 0", 400),
    ("SELECT id FROM (FROM src.sales WHERE tick() > 0) JOIN shops USING (shop)", 2000),
    ("SELECT id FROM (FROM shops WHERE tick() > 0) JOIN src.sales USING (shop)", 10),
    ("SELECT t FROM (SELECT shop, tick() AS t FROM shops) JOIN src.sales USING (shop)", 10),
    ("SELECT id FROM (SELECT tick() AS t FROM shops) JOIN src.sales ON id = t", 10),
    ("SELECT shop FROM src.sales GROUP BY shop HAVING tick() + shop > 0", 50),
    ("SELECT sum(amount * tick()) FROM src.sales JOIN shops USING (shop)", 400),
    ("FROM (SELECT DISTINCT kind FROM src.sales) WHERE tick() > 0", 3),
    ("FROM (FROM src.sales ORDER BY id LIMIT 5) WHERE tick() > 0", 5),
    ("WITH c AS (SELECT id, tick() AS t FROM src.sales) FROM c JOIN c d USING (id, t)", 2000),
]


@pytest.mark.parametrize("sales", ["postgres"], indirect=True)
@pytest.mark.parametrize(("sql", "calls"), TICKS)
def test_a_volatile_call_is_neither_repeated_nor_moved(sales, pushdown, sql, calls):
    made = []

    def tick() -> int:
        made.append(None)
        return len(made)

    with thalweg.connect({"src": sales.database.url}, pushdown=pushdown, threads=1) as db:
        db.sql("CREATE TABLE shops AS SELECT i % 5 AS shop, i AS n FROM range(10) t(i)")
        db.create_function("tick", tick, side_effects=True)
        assert db.sql(sql).fetchall()
    assert len(made) == calls


def test_random_values_are_drawn_once_and_locally(sales, pushdown):
    sql = """
        SELECT count(DISTINCT r), bool_and(r = again AND r < 2), count(DISTINCT u)
        FROM (SELECT r, r AS again, u FROM (SELECT random() AS r, uuid() AS u FROM src.sales))"""
    assert not [text for text in sales.sent(sql, pushdown=pushdown) if "rand" in text.lower()]


def test_a_native_query_joins_like_a_table(sales, pushdown):
    inner = "SELECT id, shop, kind FROM sales WHERE amount = 2"
    outer = "SELECT n, s.id, o.kind FROM shops JOIN {} s USING (shop) JOIN src.sales o USING (id)"
    expected = sales.oracle.sql(outer.format(f"({inner.replace('sales', 'src.sales')})"))
    result = sales.db.sql(outer.format(f"native('src', '{inner}')"), pushdown=pushdown)
    assert sorted(result.fetchall()) == sorted(expected.fetchall())


def test_a_native_query_cannot_write(sales):
    with thalweg.connect({"src": sales.database.admin_url}) as db, pytest.raises(thalweg.Error):
        db.sql("FROM native('src', 'DELETE FROM sales RETURNING id')").fetchall()
    assert sales.database.execute("SELECT count(*) FROM sales") == [(2000,)]


@pytest.mark.parametrize("sales", ["postgres"], indirect=True)
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT shop FROM src.sales GROUP BY shop HAVING sum(id)::DECIMAL(15, 4) > 40950.5",
        "SELECT k, count(*) FROM (SELECT kind AS k FROM src.sales"
        " UNION ALL SELECT NULL FROM src.sales) GROUP BY k",
    ],
)
def test_casts_of_sums_and_nulls_do_not_end_a_fragment(sales, sql):
    assert sales.check(sql, pushdown="most").rows_moved == len(sales.oracle.sql(sql).fetchall())
