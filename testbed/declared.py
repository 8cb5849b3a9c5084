"""TPC-H, TPC-DS and JOB as declared tables, so that their plans are the same on every machine.

The statistics of the first two describe scale factor 1. `python -m testbed.declared FOLDER` takes
them anew, from data that it generates under that folder.
"""

import json
import re
import sys
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from testbed import job
from testbed.workloads import WORKLOADS, Workload
from thalweg import DeclaredDatabase, DeclaredTable, Session, Statistics, declare

FOLDER = Path(__file__).with_name("statistics")
_BUCKETS, _MOST_COMMON = 10, 30
_PARSERS: dict[str, Callable[[str], Any]] = {
    "BIGINT": int,
    "INTEGER": int,
    "DECIMAL": Decimal,
    "DATE": date.fromisoformat,
}


class Suite(NamedTuple):
    session: Callable[[], Session]
    queries: Callable[[], dict[str, str]]


def session(workload: Workload, layout: str) -> Session:
    dataset = workload.dataset
    local = {}
    for name, known in json.loads((FOLDER / f"{dataset.name}.json").read_text()).items():
        columns = known["columns"]
        local[name] = DeclaredTable(
            known["rows"],
            {column: facts["type"] for column, facts in columns.items()},
            keys=[dataset.primary_keys[name]],
            indexes=dataset.indexes.get(name, ()),
            statistics={c: _statistics(f) for c, f in columns.items() if "distinct" in f},
        )
    placed = dataset.layouts[layout]
    databases = {
        f"{kind}_db": DeclaredDatabase(kind, {name: local.pop(name) for name in names})
        for kind, names in placed.items()
    }
    declared = declare(databases | local)
    for kind, names in placed.items():
        for name in names:
            declared.sql(f"CREATE VIEW {name} AS SELECT * FROM {kind}_db.{name}")
    return declared


def _suite(name: str, layout: str) -> Suite:
    workload = WORKLOADS[name]
    return Suite(partial(session, workload, layout), lambda: workload.queries)


SUITES = {
    "tpch": _suite("tpch", "two"),
    "tpch-four": _suite("tpch", "four"),
    "everyday": _suite("everyday", "two"),
    "tpcds": _suite("tpcds", "ds"),
    "job": Suite(job.session, job.queries),
}


def _statistics(facts: dict) -> Statistics:
    parse = _PARSERS.get(facts["type"].partition("(")[0], str)
    return Statistics(
        facts["distinct"],
        facts["nulls"],
        facts["width"],
        common={parse(value): share for value, share in facts.get("common", {}).items()},
        histogram=tuple(map(parse, facts.get("histogram", ()))),
        correlation=facts.get("correlation", 0.0),
    )


def _measured(file: Path, column: str, type: str) -> dict:
    table = f"(SELECT {column} AS v, file_row_number AS place FROM read_parquet('{file}'))"
    [(rows, distinct, nulls, width)] = duckdb.sql(
        "SELECT count(*), count(DISTINCT v), avg((v IS NULL)::INT), avg(strlen(v::VARCHAR))"
        f" FROM {table}"
    ).fetchall()
    facts = {
        "type": type,
        "distinct": distinct,
        "nulls": round(nulls, 4),
        "width": round(width or 0),
    }
    if distinct <= _MOST_COMMON:
        counts = duckdb.sql(
            f"SELECT v::VARCHAR, count(*) FROM {table} WHERE v IS NOT NULL GROUP BY v ORDER BY v"
        )
        return facts | {"common": {value: round(n / rows, 5) for value, n in counts.fetchall()}}
    steps = [step / _BUCKETS for step in range(_BUCKETS + 1)]
    ordered = "corr(v, place)" if type in ("BIGINT", "INTEGER") else "0"
    [(bounds, correlation)] = duckdb.sql(
        f"SELECT quantile_disc(v, {steps})::VARCHAR[], {ordered} FROM {table}"
    ).fetchall()
    return facts | {"histogram": bounds, "correlation": round(correlation, 2)}


def _record(name: str, parent: Path) -> None:
    """Only the columns that some query names get statistics."""
    dataset = WORKLOADS[name].dataset
    texts = [q for w in WORKLOADS.values() if w.dataset is dataset for q in w.queries.values()]
    named = set(re.findall(r"\w+", " ".join(texts).lower()))
    tables = []
    for table, file in dataset.files(parent, 1).items():
        rows = duckdb.read_parquet(str(file))
        columns = ",\n".join(
            f'    "{c}": {json.dumps(_measured(file, c, t) if c in named else {"type": t})}'
            for c, t in zip(rows.columns, map(str, rows.types), strict=True)
        )
        tables.append(f'  "{table}": {{"rows": {len(rows)}, "columns": {{\n{columns}\n  }}}}')
    (FOLDER / f"{name}.json").write_text("{\n" + ",\n".join(tables) + "\n}\n")


if __name__ == "__main__":
    for name in "tpch", "tpcds":
        _record(name, Path(sys.argv[1]))
