"""What the first query costs: in a new session, and as a whole `thalweg query` process."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import duckdb
import pyarrow.parquet

import thalweg
from benchmarks import tables
from benchmarks.lab import HOME, Lab
from benchmarks.planning import best_time
from benchmarks.results import RESULTS, save_json
from testbed.answers import check_answer

SAVED = RESULTS / "startup" / "startup.json"
HEADINGS = ["Source", "Tables", "Warm ms", "New session ms", "Difference ms", "Whole process ms"]
QUERY = "SELECT kind, count(*) AS n FROM {} WHERE id < 100 GROUP BY kind"
TABLE_COUNTS = (1, 5000)
EVENTS = "SELECT range AS id, range % 7 AS kind FROM range(10000)"


def measure_startup(runs: int) -> str:
    """The Parquet row is the cost of a session with no database."""
    rows = [
        [engine, f"{count:,}", *_measure(source, table, runs)]
        for engine, count, source, table in _sources(Lab())
    ]
    save_json(SAVED, rows)
    return tables.markdown(HEADINGS, rows)


def _sources(lab: Lab) -> Iterator[tuple[str, int, str, str]]:
    events = duckdb.sql(EVENTS).to_arrow_table()
    file = HOME / "parquet" / "events.parquet"
    file.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(events, file)
    yield "parquet", 1, str(file), "source"
    for engine in ("postgres", "mysql", "sqlite"):
        for count in TABLE_COUNTS:
            database = lab.database(engine, f"tables_{count}")
            if not (done := lab.marker(engine, f"tables_{count}.all")).exists():
                print(f"Creating tables_{count} in {engine}", file=sys.stderr)
                statements = [
                    f"CREATE TABLE IF NOT EXISTS other_{n} (id INTEGER PRIMARY KEY, x INTEGER)"
                    for n in range(1, count)
                ]
                for first in range(0, len(statements), 500):  # a transaction's locks are limited
                    database.execute(
                        ";".join(["BEGIN", *statements[first : first + 500], "COMMIT"])
                    )
                database.execute("DROP TABLE IF EXISTS events")
                database.load("events", events, primary_key=["id"])
                done.touch()
            yield engine, count, database.url, "source.events"


def _measure(source: str, table: str, runs: int) -> list[str]:
    sql = QUERY.format(table)

    def in_new_session() -> None:
        with thalweg.connect({"source": source}) as session:
            session.sql(sql).fetchall()

    with thalweg.connect({"source": source}) as session:
        check_answer(session.sql(sql), duckdb.sql(QUERY.format(f"({EVENTS})")))
        warm = best_time(lambda: session.sql(sql).fetchall(), runs)
    new = best_time(in_new_session, runs)
    command = [Path(sys.executable).with_name("thalweg"), "query", "-s", f"source={source}", sql]
    process = best_time(partial(subprocess.run, command, check=True, stdout=subprocess.PIPE), runs)
    return [tables.milliseconds(seconds) for seconds in (warm, new, new - warm, process)]
