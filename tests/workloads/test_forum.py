"""Many-to-many joins on skewed keys give DuckDB's answer, wherever the tables are."""

import pytest

from testbed.answers import Answer, check_query
from testbed.workloads import WORKLOADS

FORUM = WORKLOADS["forum"]
SCALE = 0.02


@pytest.fixture(scope="module")
def data(small_data):
    return small_data(FORUM.dataset, SCALE)


@pytest.fixture(scope="module", params=["two", "four", "postgres"])
def db(request, data):
    with data.place(FORUM.dataset.layouts[request.param]).connect() as session:
        yield session


@pytest.mark.parametrize("name", FORUM.queries)
def test_answer(db, data, name):
    sql = FORUM.queries[name]
    expected = Answer.of(data.oracle.sql(sql))
    assert expected.rows not in ([], [(0,)]), "an empty join would prove little"
    check_query(db.sql(sql), data.oracle, sql, expected)


@pytest.mark.parametrize("table", ["votes", "badges", "post_history"])
def test_busy_commenters_are_busy_elsewhere(data, table):
    [(correlation,)] = data.oracle.sql(f"""
        SELECT corr(a.n, b.n)
        FROM (SELECT user_id, count(*) AS n FROM comments GROUP BY user_id) a
        JOIN (SELECT user_id, count(*) AS n FROM {table} GROUP BY user_id) b USING (user_id)
        """).fetchall()
    assert correlation > 0.5
