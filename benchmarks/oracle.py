"""The right answers, from DuckDB on the Parquet files. They are kept, to shorten later races."""

import os
import pickle
from decimal import Decimal
from hashlib import sha256
from typing import Any

import duckdb

from benchmarks.lab import HOME, Lab
from benchmarks.systems import DIGEST
from testbed.answers import Answer, WrongAnswer, check_query, check_rows
from testbed.placement import oracle_over
from testbed.workloads import Workload

ANSWERS = HOME / "answers"


class Oracle:
    def __init__(self, lab: Lab, workload: Workload, layout: str, scale: float) -> None:
        files = lab.files(workload.dataset, scale)
        in_sqlite = workload.dataset.layouts[layout].get("sqlite", ())
        self.duckdb = oracle_over(files, in_sqlite, workload.time_zone)
        self._digests = workload.arrow
        [(zone,)] = self.duckdb.sql("SELECT current_setting('TimeZone')").fetchall()
        written = [(str(file), file.stat().st_mtime_ns) for file in files.values()]
        self._circumstances = duckdb.__version__, written, in_sqlite, zone, self._digests

    def check(self, answer: Answer, sql: str) -> None:
        check_query(answer, self.duckdb, sql, self._expected(sql))

    def agrees(self, rows: list[Any], sql: str) -> bool:
        return agrees(rows, self.duckdb, sql, self._expected(sql))

    def _expected(self, sql: str) -> Answer:
        saved = ANSWERS / sha256(repr((self._circumstances, sql)).encode()).hexdigest()
        if saved.exists():
            return pickle.loads(saved.read_bytes())
        rows = self.duckdb.sql(sql)
        answer = Answer.of(rows.aggregate(DIGEST) if self._digests else rows)
        ANSWERS.mkdir(exist_ok=True)
        partial = saved.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(answer))
        partial.replace(saved)
        return answer


def agrees(rows: list[Any], oracle: duckdb.DuckDBPyConnection, sql: str, expected: Answer) -> bool:
    """A peer may differ in names and number types, and in the order of text."""
    if rows == expected.rows:
        return True
    for check in (
        lambda: check_rows(_as_floats(rows), _as_floats(expected.rows)),
        lambda: check_query(Answer(expected.columns, expected.types, rows), oracle, sql, expected),
    ):
        try:
            check()
        except WrongAnswer:
            continue
        return True
    return False


def _as_floats(rows: list[Any]) -> list[Any]:
    return [[float(v) if isinstance(v, int | Decimal) else v for v in row] for row in rows]
