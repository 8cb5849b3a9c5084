"""Run one case on Thalweg and on DuckDB, and judge it."""

import traceback
from dataclasses import dataclass, field, replace
from enum import StrEnum
from random import Random
from typing import Any

import duckdb

import thalweg
from testbed.answers import Answer, WrongAnswer, check_answer
from testbed.fuzzer.coverage import Witness, features_of
from testbed.fuzzer.loading import Loaded, script
from testbed.fuzzer.parameters import runs_of
from testbed.fuzzer.syntax import FINAL_ORDER, Sql
from testbed.fuzzer.tuning import Tuning
from testbed.fuzzer.worlds import World
from thalweg.session.planning.plan_cache import PlanCache

Values = list[Any] | None

REUSED = "a reused plan"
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
    if case.tuning.parameters is None:
        return _judge_run(case, loaded, case.query.text)
    plans, outcomes = PlanCache(), []
    # A plan that changes on its first run is not kept, so changes are forced only on later runs.
    calm = replace(case.tuning, replans=False, overruns=False, max_shipped_values=None)
    for sql, values in runs_of(case.query, Random(case.tuning.parameters)):
        run = case if outcomes else replace(case, tuning=calm)
        outcome = _judge_run(run, loaded, sql, values, plans)
        if outcome.verdict in FAULTS:
            return replace(outcome, detail=f"{outcome.detail}\nin {sql}\nwith {values}")
        outcomes.append(outcome)
    return max(outcomes, key=lambda each: (REUSED in each.features, each.verdict is Verdict.RIGHT))


def _judge_run(
    case: Case, loaded: Loaded, sql: str, values: Values = None, plans: PlanCache | None = None
) -> Outcome:
    expected = _ask(loaded.oracle, sql, values)
    if expected is None:
        return Outcome(Verdict.SKIPPED)
    _WITNESS.forget()
    try:
        with case.tuning.applied(loaded.session, _WITNESS.rules, plans):
            if case.tuning.remembers:
                loaded.session.sql(sql, values).fetchall()
            result = loaded.session.sql(sql, values)
            actual = Answer.of(result)
    except thalweg.Error as error:
        lucky = _ask_unoptimized(loaded.oracle, sql, values) is None
        return Outcome(Verdict.DISPUTED if lucky else Verdict.REFUSED, str(error))
    except Exception as error:
        return Outcome(Verdict.CRASHED, "".join(traceback.format_exception(error, limit=-4)))
    if difference := _difference(actual, expected, case):
        second = _ask_unoptimized(loaded.oracle, sql, values)
        agrees = second is not None and not _difference(actual, second, case)
        return Outcome(Verdict.DISPUTED if agrees else Verdict.WRONG, difference)
    features = {"rows"} if actual.rows else set()
    if result.stats.reused_plan:
        features.add(REUSED)
    if (execution := result._run.execution) is None:
        return Outcome(Verdict.RIGHT, "", features)
    features |= features_of(execution)
    return Outcome(Verdict.RIGHT, "", features, _WITNESS.rules_behind(execution))


def _ask(oracle: duckdb.DuckDBPyConnection, sql: str, values: Values) -> Answer | None:
    try:
        rows = oracle.execute(sql, values).fetchmany(_MAX_ROWS)
    except duckdb.Error:
        return None
    names, types = ([str(column[i]) for column in oracle.description] for i in (0, 1))
    return Answer(names, types, rows) if len(rows) < _MAX_ROWS else None


def _ask_unoptimized(oracle: duckdb.DuckDBPyConnection, sql: str, values: Values) -> Answer | None:
    with oracle.cursor() as plain:
        return _ask(plain.execute("PRAGMA disable_optimizer"), sql, values)


def _difference(actual: Answer, expected: Answer, case: Case) -> str:
    ordered = any(part.kind == FINAL_ORDER for part in case.query.walk())
    try:
        check_answer(actual, expected, ordered=ordered)
    except WrongAnswer as difference:
        return str(difference)
    return ""
