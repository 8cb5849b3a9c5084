"""Run the whole corpus, or part of it, on throwaway servers."""

from typing import Annotated

import typer
from typer import Argument, Option

from testbed import SHARED
from testbed.corpus.runner import Tally, Verdict, corpus_files, run_file
from testbed.servers import throwaway_databases


def main(
    names: Annotated[list[str] | None, Argument(help="Parts of paths; by default all.")] = None,
    seed: Annotated[int, Option(help="Picks where the tables go, and the sample.")] = 0,
    sample: Annotated[int | None, Option(min=1, help="At most this many queries a file.")] = None,
    line: Annotated[int | None, Option(help="Only the query that starts on this line.")] = None,
    pushdown: Annotated[str, Option(help="cost, most or none.")] = "cost",
    show: Annotated[int, Option(help="How many failures to print for each file.")] = 5,
) -> None:
    """Compare Thalweg with DuckDB on SQLite's and DuckDB's logic tests.

    Passing takes no wrong answer, 99% answered, and at most 10% with an opaque operator.
    """
    files = [f for f in corpus_files(SHARED) if any(name in str(f) for name in names or [""])]
    if not files:
        raise SystemExit("No such test file is in ../shared/corpus")
    outcomes = []
    with throwaway_databases() as databases:
        for path in files:
            tally = Tally(run_file(path, databases, seed, sample, line, pushdown=pushdown))
            failures = [*tally.faults, *tally.having(Verdict.REFUSED)]
            print(*failures[:show], f"{path.name}: {tally}", sep="\n", flush=True)
            outcomes += tally.outcomes
    total = Tally(outcomes)
    print(f"In all: {total}")
    raise typer.Exit(0 if total.passes else 1)


typer.run(main)
