"""Queries on skewed data, with a view and a table that has no statistics, give DuckDB's answer."""

from dataclasses import replace

import pytest

from testbed.answers import Answer, check_query
from testbed.placement import oracle_over
from testbed.workloads import WORKLOADS

RIDES, SHAPES = WORKLOADS["rides"], WORKLOADS["shapes"]
SCALE = 0.01


@pytest.fixture(scope="module")
def data(small_data):
    return small_data(RIDES.dataset, SCALE)


@pytest.fixture(
    scope="module", params=[("two", "cost"), ("two", "most"), ("four", "cost")], ids="-".join
)
def setting(request):
    return request.param


def sessions(workload, data, setting):
    """Thalweg and the DuckDB that checks it, both in the workload's time zone."""
    layout_name, pushdown = setting
    layout = workload.dataset.layouts[layout_name]
    oracle = oracle_over(data.files, layout.get("sqlite", ()), workload.time_zone)
    placement = replace(data.place(layout), time_zone=workload.time_zone)
    with placement.connect(pushdown=pushdown) as db:
        yield db, oracle


@pytest.fixture(scope="module")
def rides(data, setting):
    yield from sessions(RIDES, data, setting)


@pytest.fixture(scope="module")
def shapes(data, setting):
    yield from sessions(SHAPES, data, setting)


def check(db, oracle, sql):
    expected = Answer.of(oracle.sql(sql))
    assert expected.rows, "an empty answer would prove little"
    check_query(db.sql(sql), oracle, sql, expected)


@pytest.mark.parametrize("name", RIDES.queries)
def test_answer(rides, name):
    check(*rides, RIDES.queries[name])


@pytest.mark.parametrize("name", SHAPES.queries)
def test_shape(shapes, name):
    check(*shapes, SHAPES.queries[name])


def test_shapes_run_outside_utc(shapes):
    for session in shapes:
        assert session.sql("SELECT hour(TIMESTAMPTZ '2025-01-01 12:00:00+00')").fetchall() == [(7,)]


def test_database_is_as_described(data, module_database):
    data.place(RIDES.dataset.layouts["two"])
    facts = module_database("postgres").execute("""
        SELECT (SELECT array_agg(DISTINCT tablename::text) FROM pg_stats
                WHERE schemaname = 'public'),
            (SELECT relkind FROM pg_class WHERE relname = 'driver_earnings'),
            (SELECT pg_typeof(rider_id) || ', ' || pg_typeof(requested_at) FROM trips LIMIT 1),
            (SELECT max(n) > 50 * avg(n) FROM (SELECT count(*) n FROM trips GROUP BY rider_id) t)
        """)
    analyzed = ["payments", "riders", "tickets", "trips"]
    assert facts == [(analyzed, "v", "uuid, timestamp with time zone", True)]
