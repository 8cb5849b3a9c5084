"""Joins on a column that is mostly null, which is filtered or cut short at its source."""

import duckdb
import pyarrow as pa
import pytest

import thalweg
from testbed.answers import Answer, check_answer

EVENTS = "SELECT i::INT AS id, if(i % 5 = 0, i % 7, NULL)::INT AS code FROM range(20000) t(i)"
QUERIES = [
    "SELECT count(*), sum(e.id) FROM events e JOIN codes c USING (code)",
    "SELECT c.code, count(e.id) FROM codes c LEFT JOIN events e USING (code) GROUP BY 1",
    "SELECT count(*), count(c.code) FROM events e LEFT JOIN codes c USING (code)",
    "SELECT code FROM codes c WHERE NOT EXISTS (FROM events e WHERE e.code = c.code)",
    "SELECT count(*) FROM events e WHERE NOT EXISTS (FROM codes c WHERE e.code = c.code)",
    "SELECT e.id FROM events e JOIN codes c USING (code) ORDER BY e.id DESC LIMIT 3",
    "SELECT e.id FROM events e JOIN codes c USING (code) ORDER BY e.code NULLS FIRST, e.id LIMIT 3",
]


@pytest.mark.parametrize("values", [[1, 3, 99, None], []], ids=["some", "none"])
def test_answers_are_duckdbs(postgres, values):
    codes = pa.table({"code": pa.array(values, pa.int32())})
    with duckdb.connect() as oracle:
        oracle.execute(f"CREATE TABLE events AS {EVENTS}")
        oracle.register("codes", codes)
        postgres.load("events", oracle.table("events").to_arrow_table(), primary_key=["id"])
        with thalweg.connect({"src": postgres.url, "codes": codes}) as db:
            assert "code IS NOT NULL" in str(db.explain(QUERIES[0]))
            for sql in QUERIES:
                for pushdown in ("cost", "most"):
                    result = db.sql(sql, pushdown=pushdown)
                    check_answer(result, Answer.of(oracle.sql(sql)), ordered="ORDER BY" in sql)
