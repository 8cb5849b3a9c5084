"""Run one case on Thalweg and on DuckDB, and judge it."""

import traceback
from dataclasses import dataclass, field
from enum import StrEnum

import duckdb

import thalweg
from testbed.answers import Answer, WrongAnswer, check_answer
from testbed.fuzzer.coverage import Witness, features_of
from testbed.fuzzer.loading import Loaded, script
from testbed.fuzzer.syntax import FINAL_ORDER, Sql
from testbed.fuzzer.tuning import Tuning
from testbed.fuzzer.worlds import World

_MAX_ROWS = 5_000


class Verdict(StrEnum):
    RIGHT = "right"
    SKIPPED = "skipped"
    """DuckDB rejects the query or fails on it, or the answer is very large."""
    DISPUTED = "disputed"
    """DuckDB with its optimizer switched off sides with Thalweg."""
    WRONG = "wrong"
    REFUSED = "refused"
    CRASHED = "crashed"
    """An exception that is not a `thalweg.Error`."""


FAULTS = (Verdict.WRONG, Verdict.REFUSED, Verdict.CRASHED)


@dataclass(frozen=True)
class Case:
    world: World
    query: Sql
    tuning: Tuning

    def __str__(self) -> str:
        return f"{script(self.world)}\n-- {self.tuning}\n{self.query.text};"


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    detail: str = ""
    features: set[str] = field(default_factory=set)
    rules: set[str] = field(default_factory=set)


_WITNESS = Witness()


def judge(case: Case, loaded: Loaded) -> Outcome:
    sql = case.query.text
    expected = _ask(loaded.oracle, sql)
    if expected is None:
        return Outcome(Verdict.SKIPPED)
    _WITNESS.forget()
    try:
        with case.tuning.applied(loaded.session, _WITNESS.rules):
            if case.tuning.remembers:
                loaded.session.sql(sql).fetchall()
            result = loaded.session.sql(sql)
            actual = Answer.of(result)
    except thalweg.Error as error:
        lucky = _ask_unoptimized(loaded.oracle, sql) is None
        return Outcome(Verdict.DISPUTED if lucky else Verdict.REFUSED, str(error))
    except Exception as error:
        return Outcome(Verdict.CRASHED, "".join(traceback.format_exception(error, limit=-4)))
    if difference := _difference(actual, expected, case):
        second = _ask_unoptimized(loaded.oracle, sql)
        agrees = second is not None and not _difference(actual, second, case)
        return Outcome(Verdict.DISPUTED if agrees else Verdict.WRONG, difference)
    features = {"rows"} if actual.rows else set()
    if (execution := result._run.execution) is None:
        return Outcome(Verdict.RIGHT, "", features)
    features |= features_of(execution)
    return Outcome(Verdict.RIGHT, "", features, _WITNESS.rules_behind(execution))


def _ask(oracle: duckdb.DuckDBPyConnection, sql: str) -> Answer | None:
    try:
        rows = oracle.execute(sql).fetchmany(_MAX_ROWS)
    except duckdb.Error:
        return None
    names, types = ([str(column[i]) for column in oracle.description] for i in (0, 1))
    return Answer(names, types, rows) if len(rows) < _MAX_ROWS else None


def _ask_unoptimized(oracle: duckdb.DuckDBPyConnection, sql: str) -> Answer | None:
    with oracle.cursor() as plain:
        return _ask(plain.execute("PRAGMA disable_optimizer"), sql)


def _difference(actual: Answer, expected: Answer, case: Case) -> str:
    ordered = any(part.kind == FINAL_ORDER for part in case.query.walk())
    try:
        check_answer(actual, expected, ordered=ordered)
    except WrongAnswer as difference:
        return str(difference)
    return ""
