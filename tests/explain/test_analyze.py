import pyarrow as pa
import pytest

import thalweg
from thalweg.execution.counting import CountingExecution

JOIN = """
SELECT status, count(*) FROM orders JOIN vips USING (customer)
WHERE name <> 'private 0' GROUP BY 1 HAVING count(*) > 100"""
SPLITS = ["aggregate_before_join", "aggregate_before_transfer"]


def actual(plan):
    return {node.operator: node.actual_rows for node in plan.root.walk()}


def test_every_local_operator_is_counted(shop):
    plan = shop.explain(JOIN, analyze=True, pin="duckdb", disabled_rules=SPLITS)
    rows = actual(plan)
    assert (rows["Inner join"], rows["Aggregate"], rows["Filter"]) == (360, 4, 1)
    assert rows["Fetch"] == 360
    assert plan.root.actual_seconds > 0
    assert "9 keys of k1" in str(plan)
    assert "moved 369 rows" in str(plan)


def test_a_source_counts_only_on_request(shop):
    plan = shop.explain(JOIN, pin="shop", disabled_rules=SPLITS)
    assert set(actual(plan).values()) == {None}
    assert actual(plan.analyze())["Inner join"] is None
    rows = actual(plan.analyze(count_in_sources=True))
    assert (rows["Ship"], rows["Inner join"], rows["Aggregate"]) == (9, 360, 4)


@pytest.mark.parametrize("kind", ["postgres", "mysql"])
def test_a_server_counts_on_the_querys_snapshot(request, monkeypatch, kind):
    server = request.getfixturevalue(kind)
    server.execute("CREATE TABLE t (a INTEGER)")
    server.execute("INSERT INTO t VALUES (1), (1), (2), (3)")
    counts = CountingExecution.counts

    def after_a_write(execution):
        server.execute("INSERT INTO t VALUES (1)")
        return counts(execution)

    monkeypatch.setattr(CountingExecution, "counts", after_a_write)
    with thalweg.connect({"db": server.url}, max_connections=1) as db:
        plan = db.explain("SELECT a, count(*) FROM t WHERE a < 3 GROUP BY 1", pin="db")
        assert actual(plan.analyze(True)) == {"Fetch": 2, "Aggregate": 2, "Scan": 3}
        assert db.sql("SELECT count(*) FROM t").fetchall() == [(5,)]


def test_what_could_count_differently_is_left_blank(shop):
    rows = actual(shop.explain("SELECT count(*) FROM orders WHERE random() > 0.5", analyze=True))
    assert (rows["Fetch"], rows["Filter"], rows["Aggregate"]) == (20_000, None, 1)
    correlated = "SELECT (SELECT id FROM orders WHERE id = v.customer + 0 * customer) FROM vips v"
    assert actual(shop.explain(correlated, analyze=True))["Filter"] is None


def test_a_shared_query_is_counted_once():
    sql = """WITH few AS MATERIALIZED (FROM t WHERE n < 3)
        SELECT count(*) FROM few a JOIN few b ON a.n <= b.n"""
    with thalweg.connect({"t": pa.table({"n": range(100)})}) as db:
        rows = actual(db.explain(sql, analyze=True))
    assert rows == {"With": 1, "Scan": 3, "Aggregate": 1, "Inner join": 6, "Read": 3}


def test_a_native_query_is_analyzed(sqlite):
    with thalweg.connect({"db": sqlite.url}) as db:
        sqlite.execute("CREATE TABLE t (a INTEGER); INSERT INTO t VALUES (1), (2)")
        plan = db.explain("FROM native('db', 'SELECT a FROM t')", analyze=True)
    assert actual(plan)["Fetch"] == 2
