"""TPC-H and the everyday queries give DuckDB's answer wherever the tables are."""

import random

import pandas
import polars
import pyarrow.parquet
import pytest

from testbed.answers import Answer, check_query
from testbed.placement import oracle_over
from testbed.workloads import DATASETS, WORKLOADS

TPCH = DATASETS["tpch"]
SCALE = 0.01
QUERIES = WORKLOADS["tpch"].queries | WORKLOADS["everyday"].queries
WIDENED = {
    "> 5980000": "> 59800",
    "'ivory lace%'": "'ivory%'",
    "p_size = 7 ": "p_size < 20 ",
    "= 'MED BOX'": "LIKE 'MED%'",
}
"""Constants that would select nothing at this scale."""

FRAME_READERS = {
    "pandas": lambda file: pyarrow.parquet.read_table(file).to_pandas(
        types_mapper=pandas.ArrowDtype
    ),
    "polars": polars.read_parquet,
    "arrow": pyarrow.parquet.read_table,
}
ENGINES = ["postgres", "mysql", "sqlite"]

# Small tables seldom repay a pushdown, so some placements force the most.
PLACEMENTS = [
    ("two", "cost"),
    ("two", "most"),
    ("four", "cost"),
    ("four", "most"),
    ("postgres", "most"),
    ("mysql", "most"),
    ("sqlite", "most"),
    ("files", "cost"),
    ("frames", "cost"),
    ("random1", "cost"),
    ("random2", "most"),
]


def homes_in(placement, tables):
    if placement in TPCH.layouts:
        return {table: home for home, held in TPCH.layouts[placement].items() for table in held}
    if placement in ENGINES:
        return dict.fromkeys(tables, placement)
    choices = [*FRAME_READERS] if placement == "frames" else [*ENGINES * 2, *FRAME_READERS, "file"]
    generator = random.Random(placement)
    return {table: generator.choice(choices) for table in tables}


@pytest.fixture(scope="module")
def data(small_data):
    return small_data(TPCH, SCALE)


@pytest.fixture(scope="module", params=PLACEMENTS, ids="-".join)
def placed(request, data):
    placement, pushdown = request.param
    layout, frames = {}, {}
    for table, home in homes_in(placement, data.files).items():
        if home in ENGINES:
            layout.setdefault(home, []).append(table)
        elif home in FRAME_READERS:
            frames[table] = FRAME_READERS[home](data.files[table])
    with data.place(layout, frames).connect(pushdown=pushdown) as session:
        yield session, oracle_over(data.files, layout.get("sqlite", ()))


@pytest.mark.parametrize("name", QUERIES or ["absent"])
def test_answer(placed, name):
    db, oracle = placed
    sql = QUERIES[name]
    for constant, wider in WIDENED.items():
        sql = sql.replace(constant, wider)
    expected = Answer.of(oracle.sql(sql))
    assert any(map(any, expected.rows)), "an empty answer would prove little"
    check_query(db.sql(sql), oracle, sql, expected)
    assert not db.explain(sql).opaque
