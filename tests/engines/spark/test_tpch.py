"""TPC-H with lineitem and orders in Spark, partsupp in PostgreSQL, and the rest in files."""

import pytest

from testbed.answers import Answer, check_query
from testbed.spark import TPCH_LAYOUT
from testbed.workloads import DATASETS, WORKLOADS
from tests.workloads.conftest import SmallData
from tests.workloads.test_tpch import SCALE, WIDENED

TPCH = DATASETS["tpch"]
QUERIES = WORKLOADS["tpch"].queries


@pytest.fixture(scope="module")
def data(shared, spark, postgres_server, tmp_path_factory):
    databases = {"spark": spark, "postgres": postgres_server.create_database()}
    return SmallData(TPCH, TPCH.files(tmp_path_factory.mktemp("parquet"), SCALE), databases.get)


@pytest.fixture(scope="module")
def db(data):
    with data.place(TPCH_LAYOUT).connect() as session:
        yield session


def check(db, data, name, **hints):
    sql = QUERIES[name]
    for constant, wider in WIDENED.items():
        sql = sql.replace(constant, wider)
    expected = Answer.of(data.oracle.sql(sql))
    assert any(map(any, expected.rows)), "an empty answer would prove little"
    check_query(result := db.sql(sql, **hints), data.oracle, sql, expected)
    return result.stats


@pytest.mark.parametrize("name", QUERIES or ["absent"])
def test_answer(db, data, name):
    check(db, data, name)


@pytest.mark.parametrize("name", ["q02", "q08", "q13", "q17", "q20", "q21"])
def test_answer_with_the_work_in_spark(db, data, name):
    """At this size, costs alone would ship little."""
    stats = check(db, data, name, pin="spark_db")
    assert ("ship", "spark_db") in {(t.movement, t.source) for t in stats.transfers}
