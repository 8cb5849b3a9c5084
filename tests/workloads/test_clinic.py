"""A chain of clinics' reports, audits and look-ups give DuckDB's answer."""

import pytest

from testbed.answers import Answer, check_query
from testbed.workloads import WORKLOADS

CLINIC = WORKLOADS["clinic"]
SCALE = 0.1


@pytest.fixture(scope="module")
def data(small_data):
    return small_data(CLINIC.dataset, SCALE)


@pytest.fixture(scope="module")
def db(data):
    with data.place(CLINIC.dataset.layouts[CLINIC.layout]).connect() as session:
        yield session


@pytest.mark.parametrize("name", CLINIC.queries)
def test_answer(db, data, name):
    sql = CLINIC.queries[name]
    expected = Answer.of(data.oracle.sql(sql))
    assert expected.rows, "an empty answer would prove little"
    check_query(db.sql(sql), data.oracle, sql, expected)
