"""TPC-DS gives DuckDB's answer with its fact tables in PostgreSQL.

Some answers are empty at this scale. `python -m benchmarks run tpcds` checks scale factor 1.
"""

import pytest

from testbed.answers import check_query
from testbed.workloads import WORKLOADS

TPCDS = WORKLOADS["tpcds"]
SCALE = 0.01


@pytest.fixture(scope="module")
def data(small_data):
    return small_data(TPCDS.dataset, SCALE)


@pytest.fixture(scope="module")
def db(data):
    with data.place(TPCDS.dataset.layouts["ds"]).connect() as session:
        yield session


@pytest.mark.parametrize("name", TPCDS.queries or ["absent"])
def test_answer(db, data, name):
    sql = TPCDS.queries[name]
    check_query(db.sql(sql), data.oracle, sql)
    assert not db.explain(sql).opaque
