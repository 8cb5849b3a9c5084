"""The bounded memory of earlier runs, which the sessions of one `connect` share."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from statistics import median
from threading import Lock
from time import monotonic
from typing import TypeVar
from weakref import WeakKeyDictionary

from thalweg.algebra.tables import Table
from thalweg.engines.interface import Engine
from thalweg.optimizer.history.fingerprints import table_digest
from thalweg.optimizer.history.lessons import NO_LESSONS, Lessons, Overrun, Size, Work
from thalweg.optimizer.tuning import (
    LESSONS_PER_TABLE,
    NOTICED_SLOWNESS,
    OVERRUN_MEMORY_SECONDS,
    REMEMBERED_TABLES,
    TIMINGS_KEPT,
    TIMINGS_NEEDED,
)

V = TypeVar("V")


@dataclass
class _TableLessons:
    """Each lesson is filed under one of its tables. The oldest come first."""

    sizes: dict[str, Size] = field(default_factory=dict)
    overruns: dict[str, tuple[Overrun, float]] = field(default_factory=dict)  # and when it lapses


class History:
    def __init__(self) -> None:
        self._lock = Lock()
        self._tables: dict[str, _TableLessons] = {}
        self._timings: WeakKeyDictionary[Engine, dict[Work, deque[float]]] = WeakKeyDictionary()

    def lessons_on(self, tables: Iterable[Table], engines: Mapping[str, Engine]) -> Lessons:
        if not (self._tables or self._timings):
            return NO_LESSONS
        now, digests = monotonic(), dict.fromkeys(map(table_digest, tables))
        with self._lock:
            filed = [self._tables[digest] for digest in digests if digest in self._tables]
            sizes = {digest: size for own in filed for digest, size in own.sizes.items()}
            overruns = {
                digest: overrun
                for own in filed
                for digest, (overrun, lapses) in own.overruns.items()
                if now < lapses
            }
            slowness = {name: self._slowness(engine) for name, engine in engines.items()}
        return Lessons(sizes, overruns, {name: found for name, found in slowness.items() if found})

    def note_size(self, table: Table, digest: str, size: Size) -> None:
        with self._lock:
            _keep(self._filed_under(table).sizes, digest, size, LESSONS_PER_TABLE)

    def note_overrun(self, table: Table, digest: str, overrun: Overrun) -> None:
        """It lapses, since the cause may have been a busy server."""
        entry = overrun, monotonic() + OVERRUN_MEMORY_SECONDS
        with self._lock:
            _keep(self._filed_under(table).overruns, digest, entry, LESSONS_PER_TABLE)

    def note_timing(self, engine: Engine, work: Work, slowness: float) -> None:
        """Some work took this many times as long as the engine's own profile says."""
        with self._lock:
            timings = self._timings.setdefault(engine, {})
            timings.setdefault(work, deque(maxlen=TIMINGS_KEPT)).append(slowness)

    def _filed_under(self, table: Table) -> _TableLessons:
        digest = table_digest(table)
        lessons = self._tables.get(digest) or _TableLessons()
        _keep(self._tables, digest, lessons, REMEMBERED_TABLES)
        return lessons

    def _slowness(self, engine: Engine) -> dict[str, float]:
        """The median leaves out the odd poor estimate. Within the noise, the profile stands."""
        timings = self._timings.get(engine, {})
        usual = {work: median(own) for work, own in timings.items() if len(own) >= TIMINGS_NEEDED}
        return {
            work.value: factor
            for work, factor in usual.items()
            if max(factor, 1 / factor) >= NOTICED_SLOWNESS
        }


class RecordedHistory(History):
    """The lessons of a dump."""

    def __init__(self, lessons: Lessons) -> None:
        super().__init__()
        self._lessons = lessons

    def lessons_on(self, tables: Iterable[Table], engines: Mapping[str, Engine]) -> Lessons:
        return self._lessons


def _keep(entries: dict[str, V], key: str, value: V, most: int) -> None:
    entries.pop(key, None)
    entries[key] = value
    if len(entries) > most:
        del entries[next(iter(entries))]
