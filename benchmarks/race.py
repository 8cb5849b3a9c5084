"""Time Thalweg and its peer on one workload, and check every answer against DuckDB on Parquet."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from benchmarks import tables
from benchmarks.lab import Lab
from benchmarks.links import Link, on_link, reached_over
from benchmarks.oracle import Oracle
from benchmarks.queries import queries_of
from benchmarks.results import QueryResult, RaceResult, describe_machine
from benchmarks.systems import DuckDB, PostgresAlone, Thalweg, Timing
from benchmarks.workers import Failed, Worker, peer_python
from testbed.answers import Answer, WrongAnswer
from testbed.parameters import Values, draw, used_by, with_literals
from testbed.placement import Placement
from testbed.workloads import Workload

SERIES_RUNS, SERIES_SECONDS = 100, 0.5
"""A query with parameters runs so often, or for so long once it has had its repetitions."""


class Runs(NamedTuple):
    """What one system did with one query."""

    counted: Timing
    answers: list[tuple[str, Answer]]
    """Each different answer, after the query that it answers, which has no parameters."""


@dataclass(frozen=True)
class Race:
    workload: Workload
    layout: str
    queries: dict[str, str]
    link: Link = Link.LOOPBACK
    scale: float = 1
    repetitions: int = 3
    timeout: float = 120
    with_peer: bool = True
    explain: bool = False

    def run(self) -> RaceResult:
        """Print each query's figures as they come, then the summary, and save them."""
        if self.with_peer:
            peer_python()  # the slow link's namespace has no network to install from
        result = on_link(self.link, self._measure)
        print(tables.race_summary(result), f"Saved to {result.save()}\n", sep="\n")
        return result

    def _measure(self, lab: Lab) -> RaceResult:
        workload = self.workload
        nearby = lab.place(workload.dataset, self.layout, self.scale)
        oracle = Oracle(lab, workload, self.layout, self.scale)
        drawn = draw(workload.parameters, oracle.duckdb, 1 + SERIES_RUNS)
        with ExitStack() as stack:
            placement = stack.enter_context(reached_over(self.link, nearby))
            placement = replace(placement, time_zone=workload.time_zone)
            thalweg, *peers = (
                stack.enter_context(closing(start())) for start in self._starters(placement)
            )
            result = RaceResult(
                workload.name,
                self.layout,
                self.link,
                self.scale,
                self.repetitions,
                complete=self.with_peer and self.queries == queries_of(workload),
                peer=" or ".join(peer.title for peer in peers),
                machine=describe_machine(),
                queries=[],
            )
            print(result.title + (f", against {result.peer}" if peers else ""))
            print(tables.terminal_row(tables.QUERY_HEADINGS), flush=True)
            for name, sql in self.queries.items():
                series = [used_by(sql, values) for values in drawn] if workload.parameters else []
                query = self._measure_query(name, sql, series, oracle, thalweg, peers)
                if name == workload.beside_psycopg and "postgres_db" in placement.databases:
                    with closing(self._starter(placement)(PostgresAlone)) as psycopg:
                        query.psycopg_seconds = self._time(psycopg, sql, series).counted.seconds
                result.queries.append(query)
                print(tables.terminal_row(tables.query_cells(query)), flush=True)
                if self.explain:
                    print(_explained(thalweg, with_literals(sql, drawn[0])), end="\n\n", flush=True)
        return result

    def _starter(self, placement: Placement) -> partial[Worker]:
        remember = self.workload.remember
        return partial(Worker, placement=placement, remember=remember, timeout=self.timeout)

    def _starters(self, placement: Placement) -> list[partial[Worker]]:
        worker = self._starter(placement)
        starters = [partial(worker, Thalweg)]
        if self.with_peer and not placement.databases:
            starters.append(partial(worker, DuckDB))
        elif self.with_peer:
            starters.append(partial(worker, DuckDB, python=peer_python()))
            # DuckDB 2.0 would send such a query whole, but has no scanners to measure that with.
            only_postgres = not placement.local and list(placement.databases) == ["postgres_db"]
            if only_postgres and not self.workload.arrow:
                starters.append(partial(worker, PostgresAlone))
        return starters

    def _measure_query(
        self,
        name: str,
        sql: str,
        series: list[Values],
        oracle: Oracle,
        thalweg: Worker,
        peers: list[Worker],
    ) -> QueryResult:
        result = QueryResult(name)
        try:
            runs = self._time(thalweg, sql, series)
            for question, answer in runs.answers:
                oracle.check(answer, question)
            result = QueryResult(name, runs.counted.seconds, **runs.counted.details)
        except Failed as failure:
            result.notes.append(f"FAILED: {failure}")
        except WrongAnswer as difference:
            result.notes.append(f"WRONG: {difference}")
        for peer in peers:
            try:
                runs = self._time(peer, sql, series)
            except Failed as failure:
                result.notes.append(f"{peer.title} failed: {failure}")
                continue
            seconds = runs.counted.seconds
            result.peer_seconds = min(seconds, result.peer_seconds or seconds)
            if not all(oracle.agrees(answer.rows, question) for question, answer in runs.answers):
                result.notes.append(f"{peer.title} gave other rows")
        return result

    def _time(self, worker: Worker, sql: str, series: list[Values]) -> Runs:
        return self._median_of(worker, sql, series) if series else self._best_of(worker, sql)

    def _best_of(self, worker: Worker, sql: str) -> Runs:
        worker.call("warm_up", sql)
        method = "time_arrow" if self.workload.arrow else "time_rows"
        timings = [worker.call(method, sql) for _ in range(self.repetitions)]
        answers = []
        for answer in map(_answer_of, timings):
            if (sql, answer) not in answers:
                answers.append((sql, answer))
        return Runs(min(timings, key=lambda timing: timing.seconds), answers)

    def _median_of(self, worker: Worker, sql: str, series: list[Values]) -> Runs:
        """The best run would be that of the easiest values. The first run only warms up."""
        timings = worker.call("time_series", sql, series, self.repetitions, SERIES_SECONDS)
        answers = [
            (with_literals(sql, values), _answer_of(timing))
            for values, timing in zip(series, timings, strict=False)
        ]
        ranked = sorted(timings[1:], key=lambda timing: timing.seconds)
        return Runs(ranked[len(ranked) // 2], answers)


def _answer_of(timing: Timing) -> Answer:
    return Answer(timing.columns, timing.types, timing.rows)


def _explained(thalweg: Worker, sql: str) -> str:
    try:
        return thalweg.call("explain", sql)
    except Failed as failure:
        return f"No plan: {failure}"
