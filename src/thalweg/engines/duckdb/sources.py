"""What anything attached as one table has to offer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from contextlib import ExitStack

from thalweg.engines.duckdb.instance import Instance

SAMPLE_ROWS = 20_000


class Contents:
    """One version of a table's rows. Subclasses know cheaper ways to count and to sample them."""

    columnar = False  # whether sampling a few columns costs less than sampling them all

    def __init__(self, instance: Instance, reference: str, scan_factor: float = 1.0) -> None:
        self.instance = instance
        self.reference = reference  # what follows FROM
        self.scan_factor = scan_factor

    def count(self) -> int:
        return int(self.instance.value(f"SELECT count(*) FROM {self.reference}"))

    def sample(self, columns: str, rows: int) -> str:
        """A query for these columns of the sample: the same rows each time, in storage order."""
        picked = one_in(rows / SAMPLE_ROWS, "row_number() OVER ()")
        return f"SELECT {columns} FROM {self.reference} QUALIFY {picked}"

    def sampled_from(self, rows: int) -> int:
        """How many rows had a chance to be in the sample."""
        return rows


def one_in(stride: float, row_number: str) -> str:
    """A condition that passes one row in `stride`, at random but the same each time."""
    return f"hash({row_number}) <= {min(int(2**64 / max(stride, 1)), 2**64 - 1)}::UBIGINT"


class Source(ABC):
    def version(self) -> Hashable:
        """A cheap token that changes whenever the rows may have."""
        return None

    @abstractmethod
    def open(self, instance: Instance, cleanup: ExitStack) -> Contents:
        """Read the present version. `cleanup` is closed once a later one has replaced it."""


def expose(instance: Instance, rows: object, cleanup: ExitStack) -> str:
    view = instance.expose(rows)
    cleanup.callback(instance.run, f"DROP VIEW {view}")
    return view


def store(instance: Instance, query: str, cleanup: ExitStack) -> str:
    table = instance.private_table()
    instance.run(f"CREATE TABLE {table} AS {query}")
    cleanup.callback(instance.run, f"DROP TABLE {table}")
    return table
