"""The races that the docs report, and the ratios that Thalweg aims for in each."""

from math import inf
from typing import NamedTuple

from benchmarks.links import Link
from benchmarks.results import RaceResult


class Target(NamedTuple):
    workload: str
    layout: str
    link: Link
    mean: float
    worst: float = 0
    times_psycopg: float = inf
    """The most that a query may take, where the plain driver is timed beside it."""

    def is_for(self, result: RaceResult) -> bool:
        return (result.workload, result.layout, result.link, result.scale) == (*self[:3], 1)

    def is_met_by(self, result: RaceResult) -> bool:
        return (
            not result.failures
            and (result.mean("ratio") or 0) >= self.mean
            and (result.compared[0].ratio or 0) >= self.worst
            and all((query.times_psycopg or 0) <= self.times_psycopg for query in result.queries)
        )


TARGETS = [
    Target("tpch", "two", Link.LOOPBACK, 2.5, 0.8),
    Target("tpch", "two", Link.GIGABIT, 4.5, 0.9),
    Target("tpch", "four", Link.LOOPBACK, 2.5, 0.8),
    Target("small", "four", Link.LOOPBACK, 1.3, 0.7),
    Target("small_repeated", "four", Link.LOOPBACK, 2.5, 1, times_psycopg=10),
    Target("everyday", "two", Link.LOOPBACK, 12, 0.8),
    Target("everyday", "two", Link.FAR, 14, 0.8),
    Target("everyday", "two", Link.GIGABIT, 17, 0.9),
    Target("everyday", "four", Link.LOOPBACK, 5, 0.8),
    Target("tpcds", "ds", Link.LOOPBACK, 2, 0.6),
    Target("rides", "two", Link.LOOPBACK, 4, 0.8),
    Target("shapes", "two", Link.LOOPBACK, 4.5, 0.8),
    Target("forum", "two", Link.LOOPBACK, 1.3, 0.8),
    Target("forum", "two", Link.FAR, 2, 0.8),
    Target("clinic", "two", Link.LOOPBACK, 1, 0.8),
    Target("fetch_postgres", "four", Link.LOOPBACK, 1.1),
    Target("fetch_mysql", "four", Link.LOOPBACK, 1),
    Target("fetch_sqlite", "four", Link.LOOPBACK, 0.8),
    Target("tpch", "postgres", Link.LOOPBACK, 1.2, 0.7),
    Target("tpch", "files", Link.LOOPBACK, 0.9, 0.7),
]
