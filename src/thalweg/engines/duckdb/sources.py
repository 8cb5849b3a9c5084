"""What anything attached as one table has to offer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.quoting import identifiers
from thalweg.lazy import lazy_property

T = TypeVar("T")


class Contents:
    """One version of a table's rows. Subclasses know cheaper ways to count and to sample them."""

    files: tuple[str, ...] = ()  # if it is Parquet

    def __init__(
        self, instance: Instance, reference: str, scan_factor: float = 1.0, rows: int | None = None
    ) -> None:
        self.instance = instance
        self.reference = reference  # what follows FROM
        self.scan_factor = scan_factor  # above 1 for text, where one column costs as much as all
        if rows is not None:
            self.rows = rows

    @lazy_property
    def rows(self) -> int:
        return int(self.instance.value(f"SELECT count(*) FROM {self.reference}"))

    @lazy_property
    def sampled_from(self) -> int:
        """How many rows had a chance to be in the sample."""
        return self.rows

    def sample(self, columns: Sequence[str]) -> str:
        """A query for these columns of the sample: the same rows each time, in storage order."""
        condition = picked(self.rows, "row_number() OVER ()")
        return f"SELECT {identifiers(columns)} FROM {self.reference} QUALIFY {condition}"


class Watch(ABC):
    """Tells whether one version of some files is still there to be read."""

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def is_current(self) -> bool: ...

    def is_intact(self) -> bool:
        """Whether they can still be read as that version was."""
        return self.is_current()


class Source(ABC):
    @property
    def is_remote(self) -> bool:
        """Whether it is read through connections that another library keeps."""
        return False

    def version(self) -> Hashable:
        """A cheap token that changes whenever the rows may have."""
        return None

    def watch(self, name: str, version: Any) -> Watch | None:
        """None if the rows of a version cannot change once it has been opened."""
        return None

    @abstractmethod
    def open(self, instance: Instance, cleanup: ExitStack) -> Contents:
        """Read the present version. `cleanup` is closed once a later one has replaced it."""


def picked(rows: int, position: str) -> str:
    """A condition that passes a sample's worth of so many rows: at random, but repeatably."""
    from thalweg.engines.sampling import SAMPLE_ROWS

    highest = (2**64 - 1) * SAMPLE_ROWS // max(rows, SAMPLE_ROWS)
    return f"hash({position}) <= {highest}::UBIGINT"


def evenly(items: Sequence[T], most: int) -> Sequence[T]:
    """The middle one of each of `most` equal runs."""
    if len(items) <= most:
        return items
    return [items[(2 * step + 1) * len(items) // (2 * most)] for step in range(most)]
