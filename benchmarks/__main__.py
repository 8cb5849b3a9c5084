"""The benchmark's commands."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated, TypeVar

import typer
from typer import Argument, Option

from benchmarks import tables
from benchmarks.lab import Lab
from benchmarks.links import Link
from benchmarks.memory import NAMES, measure_memory
from benchmarks.planning import SUITES, compare_costs, compare_planning, time_large_queries
from benchmarks.queries import queries_of, why_absent
from benchmarks.race import Race
from benchmarks.report import report as render_report
from benchmarks.results import RaceResult
from benchmarks.spark import race_spark
from benchmarks.startup import measure_startup
from benchmarks.targets import TARGETS
from testbed import large_queries
from testbed.workloads import WORKLOADS, Workload

T = TypeVar("T")

app = typer.Typer(
    help="Thalweg against its peers. Data, servers and results are kept in .benchmarks, or in "
    "the folder that THALWEG_BENCHMARKS names. Servers keep running until `stop`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Repetitions = Annotated[int, Option("--repetitions", "-r", min=1, help="The best run counts.")]
Timeout = Annotated[float, Option(min=0, help="Seconds allowed for one run of one query.")]
Queries = Annotated[str, Option("--queries", "-q", help="Names or patterns, such as 'q05,q1*'.")]


@app.command()
def run(
    workloads: Annotated[list[str], Argument(help=f"Any of: {', '.join(WORKLOADS)}.")],
    layout: Annotated[str | None, Option(help="Where the tables are: see workloads.toml.")] = None,
    link: Link = Link.LOOPBACK,
    scale: Annotated[float, Option(min=0, help="The scale factor.")] = 1,
    queries: Queries = "*",
    repetitions: Repetitions = 3,
    timeout: Timeout = 120,
    peer: Annotated[bool, Option(help="Time the peer too.")] = True,
    explain: Annotated[
        bool, Option(help="Print each plan with its actual rows and times.")
    ] = False,
) -> None:
    """Time workloads on Thalweg and the peer, and check the answers."""
    races = []
    for name in workloads:
        workload = _pick(WORKLOADS, name, "workload")
        where = layout or workload.layout
        _pick(workload.dataset.layouts, where, "layout")
        chosen = _matching(_present(workload), queries)
        races.append(
            Race(workload, where, chosen, link, scale, repetitions, timeout, peer, explain)
        )
    _finish([race.run() for race in races])


@app.command()
def targets(
    workloads: Annotated[list[str] | None, Argument(help="Names or patterns.")] = None,
    repetitions: Repetitions = 3,
    timeout: Timeout = 120,
) -> None:
    """Run the races that have a target, and say which targets are met."""
    chosen = _matching(WORKLOADS, ",".join(workloads or ["*"]), "workload")
    results = []
    for target in [target for target in TARGETS if target.workload in chosen]:
        workload = WORKLOADS[target.workload]
        if not (queries := queries_of(workload)):
            print(why_absent(workload), end="\n\n")
            continue
        results.append(
            Race(workload, target.layout, queries, target.link, 1, repetitions, timeout).run()
        )
    print(tables.overview(results))
    _finish(results)


@app.command()
def spark(
    scale: Annotated[float, Option(min=0, help="The scale factor.")] = 1,
    queries: Queries = "*",
    repetitions: Repetitions = 1,
) -> None:
    """Time TPC-H over Spark, PostgreSQL and files, against Spark alone with its JDBC source."""
    result = race_spark(_matching(_present(WORKLOADS["tpch"]), queries), scale, repetitions)
    print(tables.race_summary(result))


@app.command()
def planning(
    suites: Annotated[list[str] | None, Argument(help=f"Any of: {', '.join(SUITES)}.")] = None,
    queries: Queries = "*",
    repetitions: Repetitions = 5,
) -> None:
    """Time planning beside sqlglot's optimizer."""
    results = []
    for name in suites or SUITES:
        suite = _pick(SUITES, name, "suite")()
        with suite.session:
            chosen = _matching(suite.queries, queries)
            results.append(compare_planning(name, suite, chosen, repetitions))
    _finish(results)


@app.command()
def large(queries: Queries = "*", repetitions: Repetitions = 1) -> None:
    """Time the planning of chains, stars and cliques of 100 tables, and of a long IN list."""
    time_large_queries(_matching(large_queries.queries(), queries), repetitions)


@app.command()
def quality(
    suites: Annotated[list[str] | None, Argument(help=f"Any of: {', '.join(SUITES)}.")] = None,
    queries: Queries = "*",
    timeout: Annotated[float, Option(min=0.01, help="Seconds allowed for one search.")] = 10,
) -> None:
    """Compare each chosen plan's estimated cost with the best of an exhaustive search."""
    for name in suites or SUITES:
        suite = _pick(SUITES, name, "suite")()
        with suite.session:
            compare_costs(name, suite, _matching(suite.queries, queries), timeout)


@app.command()
def startup(repetitions: Repetitions = 3) -> None:
    """Time a new session's first query beside a warm one, and `thalweg query` as a process."""
    print(measure_startup(repetitions))


@app.command()
def memory(
    cases: Annotated[list[str] | None, Argument(help=f"Any of: {', '.join(NAMES)}.")] = None,
) -> None:
    """Measure the peak memory of large exports and a large join, and a session's growth."""
    for table in measure_memory([_pick({n: n for n in NAMES}, c, "case") for c in cases or NAMES]):
        print(table, end="\n\n")


@app.command()
def report(
    chart: Annotated[Path | None, Option(help="Write an SVG chart to this file.")] = None,
    per_query: Annotated[bool, Option(help="Add a table of queries for each race.")] = True,
) -> None:
    """Print the saved complete runs as Markdown."""
    print(render_report(chart, per_query))


@app.command()
def stop() -> None:
    """Stop the servers. Their data stays."""
    for link in Link:
        Lab(link).stop()


def _pick(choices: Mapping[str, T], name: str, what: str) -> T:
    if name not in choices:
        raise typer.BadParameter(f"no {what} is called {name}; choose from {', '.join(choices)}")
    return choices[name]


def _present(workload: Workload) -> dict[str, str]:
    if not (queries := queries_of(workload)):
        raise SystemExit(why_absent(workload))
    return queries


def _matching(choices: Mapping[str, T], patterns: str, what: str = "query") -> dict[str, T]:
    chosen = {}
    for pattern in patterns.split(","):
        for name in [name for name in choices if fnmatch(name, pattern)] or [pattern]:
            chosen[name] = _pick(choices, name, what)
    return chosen


def _finish(results: Iterable[RaceResult]) -> None:
    if any(result.failures for result in results):
        raise typer.Exit(1)


app(prog_name="python -m benchmarks")
