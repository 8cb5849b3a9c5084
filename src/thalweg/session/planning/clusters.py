"""When a cluster is offered work on tables that are not its own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from thalweg.algebra.tables import LOCAL, Table
from thalweg.engines.interface import Engine
from thalweg.errors import SourceError
from thalweg.optimizer import Settings
from thalweg.optimizer.pins import engines_by_kind

_WORTH_ASKING = 2_000_000  # rows; DuckDB is done with fewer before a cluster would have started


def helping(
    engines: Iterable[Engine], tables: Sequence[Table], settings: Settings
) -> Iterator[Engine]:
    """Small queries never wait for a cluster, and none fails for want of one that it can spare."""
    for cluster in (engine for engine in engines if engine.takes_outside_work):
        pinned = cluster.name.lower() in map(str.lower, engines_by_kind(settings.pin).values())
        wanted = pinned or (settings.destination and settings.destination.engine == cluster.name)
        if wanted or (_rows_within_reach(cluster, tables) >= _WORTH_ASKING and _answers(cluster)):
            yield cluster


def _rows_within_reach(cluster: Engine, tables: Sequence[Table]) -> float:
    """Rows that only DuckDB can read are cheaper to work on than to ship."""
    return sum(t.rows for t in tables if t.engine != LOCAL or any(map(cluster.sees, t.files[:1])))


def _answers(cluster: Engine) -> bool:
    try:
        return cluster.profile.workers > 0
    except SourceError:
        return False
