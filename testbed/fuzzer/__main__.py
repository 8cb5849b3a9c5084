"""Fuzz on throwaway servers."""

from contextlib import ExitStack
from typing import Annotated

import typer
from typer import Option

from testbed.fuzzer.runner import Tally, run_seeds
from testbed.fuzzer.shrinking import shrink
from testbed.fuzzer.trials import FAULTS
from testbed.servers import throwaway_databases
from testbed.spark import SparkServer


def main(
    seed: Annotated[int, Option(min=0, help="The first seed.")] = 0,
    queries: Annotated[int, Option(min=1, help="How many consecutive seeds to run.")] = 2500,
    show: Annotated[int, Option(help="How many failures to shrink and print.")] = 3,
    spark: Annotated[bool, Option(help="Put tables in Spark too, which is far slower.")] = False,
    reuse: Annotated[bool, Option(help="Run each query with several parameter values.")] = False,
) -> None:
    """Compare Thalweg with DuckDB on random schemas, data, placements, queries and plans.

    Passing takes no fault, and half the queries pushing a join, an aggregate or a key set.
    In a long run, every rule must also reach an executed plan.
    """
    tally, failures = Tally(), []
    with throwaway_databases() as databases, ExitStack() as servers:
        if spark:
            databases["spark"] = servers.enter_context(SparkServer()).create_database()
        for number, case, outcome in run_seeds(range(seed, seed + queries), databases, reuse):
            tally.add(outcome)
            if outcome.verdict in FAULTS:
                print(f"Seed {number} is {outcome.verdict}: {outcome.detail}", flush=True)
                failures.append((number, case, outcome.verdict))
        for number, case, verdict in failures[:show]:
            print(f"\n-- Seed {number}, shrunk\n{shrink(case, verdict, databases)}\n", flush=True)
    print(tally)
    if complaints := list(tally.complaints()):
        raise SystemExit(f"Failed: {'; '.join(complaints)}")


typer.run(main)
