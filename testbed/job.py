"""The Join Order Benchmark, declared from its schema and statistics. There are no rows."""

import json
import re
from collections import defaultdict

import duckdb

from testbed import SHARED
from thalweg import DeclaredDatabase, DeclaredTable, Session, Statistics, declare

FOLDER = SHARED / "corpus" / "job"
IN_POSTGRES = (
    *("title", "name", "cast_info", "movie_info"),
    *("movie_info_idx", "movie_keyword", "movie_companies"),
)
"""The layout imdb. The other tables are local."""


def queries() -> dict[str, str]:
    paths = sorted(FOLDER.glob("[0-9]*.sql"), key=lambda path: path.stem.zfill(3))
    return {path.stem: path.read_text() for path in paths}


def tables() -> dict[str, DeclaredTable]:
    catalog = duckdb.connect()
    catalog.execute((FOLDER / "schema.sql").read_text())
    indexes = defaultdict(list)
    for table, column in re.findall(r"on (\w+)\((\w+)\)", (FOLDER / "fkindexes.sql").read_text()):
        indexes[table].append(column)
    declared = {}
    for table, known in json.loads((FOLDER / "stats.json").read_text())["tables"].items():
        columns = catalog.sql(f"DESCRIBE {table}").fetchall()
        declared[table] = DeclaredTable(
            known["rows"],
            {name: type for name, type, *_ in columns},
            keys=["id"],
            indexes=indexes[table],
            not_null=[name for name, _, nullable, *_ in columns if nullable == "NO"],
            statistics={name: _statistics(column) for name, column in known["columns"].items()},
        )
    return declared


def session() -> Session:
    local = tables()
    remote = {name: local.pop(name) for name in IN_POSTGRES}
    return declare({"postgres_db": DeclaredDatabase("postgres", remote), **local})


def _statistics(column: dict) -> Statistics:
    bounds = (column["min"], column["max"]) if column.get("min") is not None else ()
    return Statistics(column["distinct"], column["null_frac"], histogram=bounds)
