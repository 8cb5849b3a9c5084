"""Run one file's statements on DuckDB, and its queries on both Thalweg and DuckDB."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby
from pathlib import Path
from typing import Any

import duckdb

import thalweg
from testbed.answers import Answer, WrongAnswer, check_query
from testbed.corpus.records import Record, read_records
from testbed.corpus.spread import Spread
from testbed.databases import Database

SHUFFLES = 8
INVALID_QUERY = (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException)


class Verdict(StrEnum):
    RIGHT = "right"
    UNDETERMINED = "undetermined"
    """DuckDB's own answer depends on the order of the tables' rows."""
    WRONG = "wrong"
    REFUSED = "refused"
    CRASHED = "crashed"
    """An exception that is not a `thalweg.Error`."""


@dataclass(frozen=True)
class Outcome:
    place: str
    sql: str
    verdict: Verdict
    opaque: bool = False
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.verdict}: {self.place}\n{self.sql}\n-- {self.detail}\n"


class Tally:
    def __init__(self, outcomes: Iterable[Outcome]) -> None:
        self.outcomes = list(outcomes)
        self.counts = Counter(outcome.verdict for outcome in self.outcomes)
        self.faults = self.having(Verdict.WRONG, Verdict.CRASHED)
        answered = self.having(Verdict.RIGHT, Verdict.UNDETERMINED)
        self.answered_share = len(answered) / max(len(self.outcomes), 1)
        self.opaque_share = sum(outcome.opaque for outcome in answered) / max(len(answered), 1)

    def having(self, *verdicts: Verdict) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.verdict in verdicts]

    @property
    def passes(self) -> bool:
        return not self.faults and self.answered_share >= 0.99 and self.opaque_share <= 0.10

    def __str__(self) -> str:
        counts = ", ".join(f"{self.counts[verdict]} {verdict}" for verdict in Verdict)
        return f"{counts}; {self.answered_share:.2%} answered, {self.opaque_share:.2%} opaque"


def corpus_files(shared: Path) -> list[Path]:
    corpus = shared / "corpus"
    return sorted([*corpus.glob("slt/*.test"), *corpus.glob("duck/**/*.test")])


def run_file(
    path: Path,
    databases: Mapping[str, Database],
    seed: int,
    sample: int | None = None,
    line: int | None = None,
    **options: Any,
) -> Iterator[Outcome]:
    """Judge every query that DuckDB runs, or a `sample` of that many, or the one at `line`."""
    original = duckdb.connect()
    with closing(Spread(databases, f"{seed} {path.name}")) as spread:
        for is_query, records in groupby(_chosen(path, seed, sample, line), lambda r: r.is_query):
            if not is_query:
                for record in records:
                    with suppress(duckdb.Error):  # some are meant to fail
                        original.execute(record.sql)
                continue
            spread.follow(original)
            with spread.connect(**options) as session, closing(spread.oracle()) as oracle:
                for record in records:
                    if judgement := _judge(record.sql, session, oracle, spread):
                        yield Outcome(f"{path.name}:{record.line}", record.sql, *judgement)


def _chosen(path: Path, seed: int, sample: int | None, line: int | None) -> list[Record]:
    """The statements and the chosen queries. Both sides keep DuckDB's default settings."""
    ignored = ("SET", "RESET", "PRAGMA", "PREPARE", "EXECUTE", "EXPLAIN")
    records = [r for r in read_records(path) if not r.sql.lstrip().upper().startswith(ignored)]
    lines = [record.line for record in records if record.is_query and line in (None, record.line)]
    if sample is not None and sample < len(lines):
        lines = random.Random(f"{seed} {path.name}").sample(lines, sample)
    kept = set(lines)
    return [record for record in records if not record.is_query or record.line in kept]


def _judge(
    sql: str, session: Any, oracle: duckdb.DuckDBPyConnection, spread: Spread
) -> tuple[Verdict, bool, str] | None:
    """None for a query that DuckDB does not run, unless Thalweg accepts an invalid one."""
    try:
        expected = Answer.of(oracle.sql(sql))
    except INVALID_QUERY:
        expected = None
    except duckdb.Error:
        return None  # an error in a row that the answer does not need may be skipped
    try:
        opaque = session.explain(sql).opaque
        actual = Answer.of(session.sql(sql))
    except thalweg.Error as error:
        return (Verdict.REFUSED, False, str(error)) if expected else None
    except Exception as error:
        return Verdict.CRASHED, False, repr(error)
    if expected is None:
        return Verdict.WRONG, opaque, "DuckDB rejects this query"
    difference = _difference(actual, oracle, sql, expected)
    if difference is None:
        return Verdict.RIGHT, opaque, ""
    same_heading = (actual.columns, actual.types) == (expected.columns, expected.types)
    if same_heading and _depends_on_row_order(sql, expected, spread):
        return Verdict.UNDETERMINED, opaque, difference
    homes = {name: home for name, home in spread.homes.items() if name.lower() in sql.lower()}
    return Verdict.WRONG, opaque, f"{difference}; tables: {homes}"


def _depends_on_row_order(sql: str, expected: Answer, spread: Spread) -> bool:
    shuffle = random.Random(0)
    return any(_difference(expected, spread.oracle(shuffle), sql) for _ in range(SHUFFLES))


def _difference(
    actual: Answer, oracle: duckdb.DuckDBPyConnection, sql: str, expected: Answer | None = None
) -> str | None:
    try:
        check_query(actual, oracle, sql, expected)
    except WrongAnswer as difference:
        return str(difference)
    return None
