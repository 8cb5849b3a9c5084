"""Time Thalweg and its peer on one workload, and check every answer against DuckDB on Parquet."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from typing import Any

import duckdb

from benchmarks import tables
from benchmarks.lab import Lab
from benchmarks.links import Link, on_link
from benchmarks.results import QueryResult, RaceResult, describe_machine
from benchmarks.systems import DIGEST, DuckDB, PostgresAlone, Thalweg, Timing
from benchmarks.workers import Failed, Worker, peer_python
from testbed.answers import Answer, WrongAnswer, check_query, check_rows
from testbed.placement import Placement, oracle_over
from testbed.workloads import Workload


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
        dataset, time_zone = self.workload.dataset, self.workload.time_zone
        placement = replace(lab.place(dataset, self.layout, self.scale), time_zone=time_zone)
        in_sqlite = dataset.layouts[self.layout].get("sqlite", ())
        oracle = oracle_over(lab.files(dataset, self.scale), in_sqlite, time_zone)
        with ExitStack() as stack:
            thalweg, *peers = (
                stack.enter_context(closing(start())) for start in self._starters(placement)
            )
            result = RaceResult(
                self.workload.name,
                self.layout,
                self.link,
                self.scale,
                self.repetitions,
                complete=self.with_peer and self.queries == self.workload.queries,
                peer=" or ".join(peer.title for peer in peers),
                machine=describe_machine(),
                queries=[],
            )
            print(result.title + (f", against {result.peer}" if peers else ""))
            print(tables.terminal_row(tables.QUERY_HEADINGS), flush=True)
            for name, sql in self.queries.items():
                query = self._measure_query(name, sql, oracle, thalweg, peers)
                result.queries.append(query)
                print(tables.terminal_row(tables.query_cells(query)), flush=True)
                if self.explain:
                    print(_explained(thalweg, sql), end="\n\n", flush=True)
        return result

    def _starters(self, placement: Placement) -> list[partial[Worker]]:
        worker = partial(Worker, placement=placement, timeout=self.timeout)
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
        oracle: duckdb.DuckDBPyConnection,
        thalweg: Worker,
        peers: list[Worker],
    ) -> QueryResult:
        answer = oracle.sql(sql)
        expected = Answer.of(answer.aggregate(DIGEST) if self.workload.arrow else answer)
        result = QueryResult(name)
        try:
            timings = self._time(thalweg, sql)
            for timing in timings:
                check_query(
                    Answer(timing.columns, timing.types, timing.rows), oracle, sql, expected
                )
            result = QueryResult(name, timings[0].seconds, **timings[0].details)
        except Failed as failure:
            result.notes.append(f"FAILED: {failure}")
        except WrongAnswer as difference:
            result.notes.append(f"WRONG: {difference}")
        for peer in peers:
            try:
                best = self._time(peer, sql)[0]
            except Failed as failure:
                result.notes.append(f"{peer.title} failed: {failure}")
                continue
            result.peer_seconds = min(best.seconds, result.peer_seconds or best.seconds)
            if not agrees(best.rows, oracle, sql, expected):
                result.notes.append(f"{peer.title} gave other rows")
        return result

    def _time(self, worker: Worker, sql: str) -> list[Timing]:
        """Every repetition, the fastest first."""
        worker.call("warm_up", sql)
        method = "time_arrow" if self.workload.arrow else "time_rows"
        timings = [worker.call(method, sql) for _ in range(self.repetitions)]
        return sorted(timings, key=lambda timing: timing.seconds)


def _explained(thalweg: Worker, sql: str) -> str:
    try:
        return thalweg.call("explain", sql)
    except Failed as failure:
        return f"No plan: {failure}"


def agrees(rows: list[Any], oracle: duckdb.DuckDBPyConnection, sql: str, expected: Answer) -> bool:
    """A peer may differ in names and number types, and in the order of text."""

    def as_floats(rows: list[Any]) -> list[Any]:
        return [[float(v) if isinstance(v, int | Decimal) else v for v in row] for row in rows]

    for check in (
        lambda: check_rows(as_floats(rows), as_floats(expected.rows)),
        lambda: check_query(Answer(expected.columns, expected.types, rows), oracle, sql, expected),
    ):
        try:
            check()
        except WrongAnswer:
            continue
        return True
    return False
