"""Thalweg over Spark, PostgreSQL and files, against Spark alone with its JDBC source."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import thalweg
from benchmarks import tables
from benchmarks.lab import SERVERS, Lab
from benchmarks.oracle import agrees
from benchmarks.results import QueryResult, RaceResult, describe_machine
from testbed.answers import Answer, check_query
from testbed.databases import READER, READER_PASSWORD, ServerDatabase
from testbed.placement import Placement, oracle_over
from testbed.servers import NotInstalled, PostgresServer
from testbed.spark import TPCH_LAYOUT, SparkDatabase, SparkServer
from testbed.workloads import DATASETS

TPCH = DATASETS["tpch"]
JDBC_DRIVER = Path("/usr/share/java/postgresql.jar")
CORES = os.cpu_count() or 1
SETTINGS = {
    "spark.master": f"local[{CORES}]",
    "spark.driver.memory": "6g",
    "spark.driver.extraClassPath": JDBC_DRIVER,
    "spark.sql.shuffle.partitions": 2 * CORES,
}


@dataclass
class Contest:
    """Both sides use one Spark server, with the same settings, tables and statistics."""

    session: Any
    alone: Any
    oracle: Any

    @classmethod
    def prepare(cls, scale: float, spark: SparkDatabase, stack: ExitStack) -> "Contest":
        files = Lab().files(TPCH, scale)
        postgres = stack.enter_context(PostgresServer(SERVERS["postgres"][1])).create_database()
        [remote] = TPCH_LAYOUT["postgres"]
        TPCH.load(postgres, remote, files[remote])
        for table in files.keys() - {remote}:
            TPCH.load(spark, table, files[table])
        spark.execute(_jdbc_view(postgres, remote))
        homes = {table: engine for engine, held in TPCH_LAYOUT.items() for table in held}
        lake = thalweg.Database(spark.url, visible=[files[remote].parent])
        local = {table: str(file) for table, file in files.items() if table not in homes}
        placement = Placement({"spark": lake, "postgres": postgres.url}, homes, local)
        return cls(
            stack.enter_context(placement.connect(remember=False)),
            spark.session,
            oracle_over(files),
        )

    def measure(self, name: str, sql: str, repetitions: int) -> QueryResult:
        """The sides take turns, and each goes first for every other query."""
        expected, result = Answer.of(self.oracle.sql(sql)), QueryResult(name)
        self.session.explain(sql)

        def ours() -> Callable[[], None]:
            answer = Answer.of(rows := self.session.sql(sql))
            result.planning_seconds = rows.stats.planning_seconds
            result.rows_moved = rows.stats.rows_moved
            return lambda: check_query(answer, self.oracle, sql, expected)

        def theirs() -> Callable[[], None]:
            rows = self.alone.sql(sql).collect()
            note = "Spark alone gave other rows"
            return lambda: (
                None if agrees(rows, self.oracle, sql, expected) else result.notes.append(note)
            )

        times: dict[object, list[float]] = {ours: [], theirs: []}
        for side in ([ours, theirs] if int(name[1:]) % 2 else [theirs, ours]) * repetitions:
            began = perf_counter()
            check = side()
            times[side].append(perf_counter() - began)
            check()
        result.seconds, result.peer_seconds = min(times[ours]), min(times[theirs])
        return result


def _jdbc_view(postgres: ServerDatabase, table: str) -> str:
    """Read over one connection per core, in large batches."""
    key = TPCH.primary_keys[table][0]
    [(low, high)] = postgres.execute(f"SELECT min({key}), max({key}) FROM {table}")
    options = {
        "url": f"jdbc:postgresql://127.0.0.1:{postgres.port}/{postgres.name}",
        "driver": "org.postgresql.Driver",
        "user": READER,
        "password": READER_PASSWORD,
        "dbtable": table,
        "fetchsize": 10_000,
        "partitionColumn": key,
        "lowerBound": low,
        "upperBound": high,
        "numPartitions": CORES,
    }
    listed = ", ".join(f"{name} '{value}'" for name, value in options.items())
    return f"CREATE OR REPLACE TEMPORARY VIEW {table} USING jdbc OPTIONS ({listed})"


def race_spark(queries: Mapping[str, str], scale: float, repetitions: int) -> RaceResult:
    if not JDBC_DRIVER.exists():
        raise NotInstalled("The JDBC driver is absent (Debian's is libpostgresql-jdbc-java)")
    results = []
    with ExitStack() as stack:
        spark = stack.enter_context(SparkServer(SETTINGS)).create_database()
        contest = Contest.prepare(scale, spark, stack)
        for name, sql in queries.items():  # the JVM compiles Spark itself during this pass
            contest.measure(name, sql, 1)
        print(tables.terminal_row(tables.QUERY_HEADINGS))
        for name, sql in queries.items():
            results.append(contest.measure(name, sql, repetitions))
            print(tables.terminal_row(tables.query_cells(results[-1])), flush=True)
    peer, machine = "Spark with JDBC", describe_machine()
    return RaceResult(
        "tpch", "spark", "loopback", scale, repetitions, False, peer, machine, results
    )
