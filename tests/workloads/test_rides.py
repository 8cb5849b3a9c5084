"""Queries on skewed data, with a view and a table that has no statistics, give DuckDB's answer."""

import pytest

from testbed.answers import Answer, check_query
from testbed.workloads import WORKLOADS

RIDES = WORKLOADS["rides"]
SCALE = 0.01


@pytest.fixture(scope="module")
def data(small_data):
    return small_data(RIDES.dataset, SCALE)


@pytest.fixture(scope="module", params=["cost", "most"])
def db(request, data):
    with data.place(RIDES.dataset.layouts["two"]).connect(pushdown=request.param) as session:
        yield session


@pytest.mark.parametrize("name", RIDES.queries)
def test_answer(db, data, name):
    sql = RIDES.queries[name]
    expected = Answer.of(data.oracle.sql(sql))
    assert expected.rows, "an empty answer would prove little"
    check_query(db.sql(sql), data.oracle, sql, expected)


def test_database_is_as_described(db, module_database):
    facts = module_database("postgres").execute("""
        SELECT (SELECT array_agg(DISTINCT tablename::text) FROM pg_stats
                WHERE schemaname = 'public'),
            (SELECT relkind FROM pg_class WHERE relname = 'driver_earnings'),
            (SELECT pg_typeof(rider_id) || ', ' || pg_typeof(requested_at) FROM trips LIMIT 1),
            (SELECT max(n) > 50 * avg(n) FROM (SELECT count(*) n FROM trips GROUP BY rider_id) t)
        """)
    analyzed = ["payments", "riders", "tickets", "trips"]
    assert facts == [(analyzed, "v", "uuid, timestamp with time zone", True)]
