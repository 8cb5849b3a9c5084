"""The small queries give DuckDB's answer each time that they come with other parameters."""

import time

import pytest

from benchmarks.links import Link, reached_over
from testbed.answers import check_query
from testbed.parameters import draw, used_by, with_literals
from testbed.placement import oracle_over
from testbed.workloads import WORKLOADS

SMALL = WORKLOADS["small"]
LAYOUT = SMALL.dataset.layouts[SMALL.layout]
SCALE, RUNS = 0.01, 4


@pytest.fixture(scope="module")
def data(small_data):
    return small_data(SMALL.dataset, SCALE)


@pytest.fixture(scope="module")
def oracle(data):
    return oracle_over(data.files, LAYOUT["sqlite"])


@pytest.fixture(scope="module")
def drawn(oracle):
    return draw(SMALL.parameters, oracle, RUNS)


@pytest.fixture(scope="module")
def db(data):
    with data.place(LAYOUT).connect() as session:
        yield session


@pytest.mark.parametrize("name", SMALL.queries)
def test_answer(db, oracle, drawn, name):
    sql, rows = SMALL.queries[name], 0
    for values in drawn:
        literal = with_literals(sql, values)
        check_query(db.sql(sql, used_by(sql, values)), oracle, literal)
        rows += len(oracle.sql(literal))
    assert rows, "empty answers would prove little"


def test_the_far_link_delays_answers_and_changes_none(data, oracle):
    sql = "SELECT l_orderkey, l_comment FROM lineitem WHERE l_linenumber = 7"
    with reached_over(Link.FAR, data.place(LAYOUT)) as far, far.connect() as db:
        check_query(db.sql(sql), oracle, sql)
        began = time.monotonic()
        db.sql("SELECT p_name FROM part WHERE p_partkey = 1").fetchall()
        assert time.monotonic() - began >= 0.02
