"""Queries on which a source disagrees with DuckDB get DuckDB's answer, however much is pushed."""

import json
import tomllib

import pytest

import thalweg
from testbed import SHARED
from testbed.answers import check_rows

FILE = SHARED / "cases" / "hazards.toml"
CASES = tomllib.loads(FILE.read_text())["case"] if FILE.exists() else [{"name": "absent"}]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: case["name"])
def case(request, shared):
    return request.param


@pytest.fixture(scope="module")
def source(case, module_database):
    """The cases' tables have different names, so they share one database per engine."""
    database = module_database(case["engine"])
    for statement in case["setup"]:
        database.execute(statement)
    return database.url


@pytest.mark.parametrize("pushdown", ["cost", "most", "none"])
def test_hazard(case, source, pushdown):
    with thalweg.connect({"src": source}, pushdown=pushdown) as db:
        rows = db.sql(case["query"]).fetchall()
    as_recorded = json.loads(json.dumps(rows, default=str))
    check_rows(as_recorded, json.loads(case["expect"]), ordered=case["ordered"])
