"""What a race measured, and its JSON form."""

import json
import os
import platform
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean
from typing import Any, Self

from benchmarks.lab import HOME

RESULTS = HOME / "results"


@dataclass
class QueryResult:
    name: str
    seconds: float | None = None
    """None when Thalweg failed or was wrong."""
    peer_seconds: float | None = None
    planning_seconds: float | None = None
    rows_moved: int | None = None
    transfers: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    psycopg_seconds: float | None = None

    @property
    def ratio(self) -> float | None:
        """How many times faster than the peer."""
        return self.peer_seconds / self.seconds if self.seconds and self.peer_seconds else None

    @property
    def times_psycopg(self) -> float | None:
        """How many times slower than the plain driver."""
        if self.seconds and self.psycopg_seconds:
            return self.seconds / self.psycopg_seconds
        return None

    @property
    def estimation_error(self) -> float | None:
        """The largest factor, up or down, between a transfer's estimated and actual rows."""
        pairs = [(max(t["estimated_rows"], 1), max(t["rows"], 1)) for t in self.transfers]
        return max((max(pair) / min(pair) for pair in pairs), default=None)


@dataclass
class RaceResult:
    workload: str
    layout: str
    link: str
    scale: float
    repetitions: int
    complete: bool
    """Whether every query of the workload was tried, with a peer."""
    peer: str
    machine: str
    queries: list[QueryResult]

    @property
    def title(self) -> str:
        return f"{self.workload}, layout {self.layout}, {self.link}, scale factor {self.scale:g}"

    @property
    def failures(self) -> list[str]:
        return [query.name for query in self.queries if query.seconds is None]

    @property
    def compared(self) -> list[QueryResult]:
        """The queries that both sides answered, the worst ratio first."""
        return sorted((q for q in self.queries if q.ratio), key=lambda q: q.ratio or 0)

    def mean(self, attribute: str) -> float | None:
        """The geometric mean over the queries that both sides answered, or Thalweg if alone."""
        values = [getattr(query, attribute) for query in self.compared or self.queries]
        return geometric_mean(filter(None, values)) if any(values) else None

    def save(self) -> Path:
        """A partial run never replaces a complete one."""
        folder = RESULTS if self.complete else RESULTS / "partial"
        name = f"{self.workload}-{self.layout}-{self.link}-{self.scale:g}"
        return save_json(folder / f"{name}.json", asdict(self))

    @classmethod
    def read(cls, path: Path) -> Self:
        saved = json.loads(path.read_text())
        return cls(**saved | {"queries": [QueryResult(**query) for query in saved["queries"]]})


def save_json(path: Path, value: object) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1) + "\n")
    return path


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"{memory:.0f} GiB, Python {platform.python_version()}"
    )
