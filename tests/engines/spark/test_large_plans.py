"""Plans from declared statistics, for sizes that no test could load. They need no Spark."""

from datetime import date

import duckdb
import pytest

import thalweg
from testbed import SHARED
from testbed.workloads import WORKLOADS
from thalweg import DeclaredDatabase, DeclaredTable, Statistics
from thalweg.algebra.plan import Transfer
from thalweg.algebra.relations import Aggregate, Join, JoinKind, Limit, Scan
from thalweg.algebra.tables import LOCAL

QUERIES = WORKLOADS["tpch"].queries
CORES = 100 * 16
ROWS = {
    "lineitem": 6e6,
    "orders": 1.5e6,
    "partsupp": 8e5,
    "part": 2e5,
    "customer": 1.5e5,
    "supplier": 1e4,
}
FIXED_ROWS = {"nation": 25, "region": 5}
FACTS = ("lineitem", "orders")
KEYS = {"orderkey": "orders", "partkey": "part", "custkey": "customer", "suppkey": "supplier"}
DISTINCT = {
    "nationkey": 25,
    "regionkey": 5,
    "returnflag": 3,
    "linestatus": 2,
    "shipmode": 7,
    "shipinstruct": 4,
    "quantity": 50,
    "discount": 11,
    "tax": 9,
    "orderstatus": 3,
    "orderpriority": 5,
    "shippriority": 1,
    "mktsegment": 5,
    "brand": 25,
    "type": 150,
    "size": 50,
    "container": 40,
    "mfgr": 5,
}


def statistics(column, rows, scale):
    name = column.partition("_")[2]
    if name.endswith("date"):
        return Statistics(2500, histogram=(date(1992, 1, 1), date(1998, 12, 1)))
    return Statistics(ROWS[KEYS[name]] * scale if name in KEYS else DISTINCT.get(name, rows))


def session(scale, in_catalog, cores=CORES, **options):
    """The other tables are files that the cluster can see. No table has a key, as in Spark."""
    schema = duckdb.connect().execute((SHARED / "corpus/tpch/schema.sql").read_text())
    tables = {}
    for name, rows in ({t: n * scale for t, n in ROWS.items()} | FIXED_ROWS).items():
        table = schema.table(name)
        tables[name] = DeclaredTable(
            rows,
            dict(zip(table.columns, map(str, table.types), strict=True)),
            statistics={column: statistics(column, rows, scale) for column in table.columns},
            file=None if name in in_catalog else f"/lake/{name}/*.parquet",
        )
    listed = {name: tables.pop(name) for name in in_catalog}
    lake = DeclaredDatabase("spark", listed, workers=cores, visible=["/lake"])
    return thalweg.declare({"lake": lake, **tables}, threads=8, **options)


def steps(db, sql):
    return list(db.explain(sql).physical.root.walk())


def engines(db, sql):
    return {step.engine for step in steps(db, sql) if not isinstance(step.operator, Transfer)}


def unreduced(step):
    """The tables whose rows come out of a step with no aggregate or limit on the way."""
    if isinstance(step.operator, Scan):
        return {step.operator.table.name.rpartition(".")[2]}
    below = () if isinstance(step.operator, Aggregate | Limit) else step.inputs
    if isinstance(step.operator, Join) and step.operator.kind in (JoinKind.SEMI, JoinKind.ANTI):
        below = below[:1]
    return set().union(*map(unreduced, below))


@pytest.fixture(scope="module", params=[(*FACTS, "partsupp"), ()], ids=["catalog", "files"])
def large(request, shared):
    with session(10_000, request.param) as db:
        yield db


@pytest.mark.parametrize("name", QUERIES or ["absent"])
def test_no_fact_table_reaches_the_client(large, name):
    for step in steps(large, QUERIES[name]):
        if step.engine == LOCAL and isinstance(step.operator, Transfer | Scan):
            assert unreduced(step).isdisjoint(FACTS)
        if step.engine == LOCAL and isinstance(step.operator, Transfer):
            # Nor may groups stand in for its rows, unless they are the answer.
            assert step.props.is_query or step.rows <= ROWS["orders"] * 10_000 / 100


def test_small_work_stays_local(shared):
    with session(1, ()) as db:
        assert all(engines(db, sql) == {LOCAL} for sql in QUERIES.values())


def test_the_size_of_the_cluster_decides(shared):
    with session(100, (), cores=2) as small, session(100, ()) as big:
        assert engines(small, QUERIES["q06"]) == {LOCAL}
        assert "lake" in engines(big, QUERIES["q06"])


def test_the_memory_limit_decides(shared):
    sql = "SELECT max(n) FROM (SELECT count(*) AS n FROM lineitem GROUP BY l_orderkey)"
    with session(100, (), cores=64, memory_limit="100GB") as db:
        assert engines(db, sql) == {LOCAL}
        db.set("memory_limit", "200MB")
        assert "lake" in engines(db, sql)


def test_a_dump_replays_a_scan_in_the_cluster(shared):
    with session(10_000, ()) as db:
        plan = db.explain(QUERIES["q03"])
        assert "from the same files" in str(plan)
        assert thalweg.replay(plan.dump()).shape() == plan.shape()
