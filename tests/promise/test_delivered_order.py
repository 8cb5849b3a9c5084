"""An order that a source delivers reaches the reader, with no sort in DuckDB."""

import pyarrow as pa
import pytest

import thalweg
from thalweg.extend import CostModel

ROWS = 30_000


class DearSorts(CostModel):
    def holding(self, rows, columns):
        return rows


@pytest.fixture(scope="module", params=["postgres", "mysql", "sqlite"])
def db(request, module_database):
    database = module_database(request.param)
    ids = [number * 7919 % ROWS for number in range(ROWS)]
    scores = [None if id % 5 == 0 else id % 1000 for id in ids]
    database.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, score INTEGER)")
    values = ", ".join(
        f"({id}, {'NULL' if s is None else s})" for id, s in zip(ids, scores, strict=True)
    )
    database.execute(f"INSERT INTO t VALUES {values}")
    sources = {"source": database.url, "copy": pa.table({"id": ids, "score": scores})}
    with thalweg.connect(sources, cost_model=DearSorts) as session:
        yield session


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id, score FROM {} ORDER BY id",
        "SELECT id, hash(id::BIGINT) FROM {} WHERE hash(score::BIGINT) % 2 = 0 ORDER BY id DESC",
        "SELECT id, score FROM {} ORDER BY score DESC NULLS FIRST, id LIMIT 7000 OFFSET 10",
    ],
)
def test_rows_arrive_in_order(db, sql):
    plan = db.explain(sql.format("source.t"))
    [sort] = [line for line in plan.shape().splitlines() if "Sort" in line]
    assert sort.endswith("(already in order) [source]")
    assert plan.run().fetchall() == db.sql(sql.format("copy")).fetchall()
