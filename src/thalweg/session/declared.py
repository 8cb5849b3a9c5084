"""A session with no database behind it, which plans from declared tables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from thalweg.algebra.spelling import quote
from thalweg.algebra.tables import Table
from thalweg.engines.declared import DeclaredDatabase, DeclaredEngine, DeclaredLocal, DeclaredTable
from thalweg.engines.declared.engine import folded, no_rows
from thalweg.engines.interface import CostProfile
from thalweg.session.catalog.shadows import run, shadow_query
from thalweg.session.config.options import Options, known_options
from thalweg.session.session import Session
from thalweg.session.shared_state import SharedState

# Not the machine's, so that a plan is the same everywhere.
_DEFAULTS = {"time_zone": "UTC", "threads": 2, "memory_limit": "16GB"}


def declare(
    sources: Mapping[str, object], *, local_profile: CostProfile | None = None, **options: Any
) -> Session:
    """Like `connect`, but a source may also be a `DeclaredDatabase` or a local `DeclaredTable`."""
    settled = Options(**known_options(_DEFAULTS | options, Options))
    local = DeclaredLocal(settled.time_zone, settled.threads, local_profile, settled.memory_limit)
    session = Session(SharedState(settled, local), settled)
    try:
        for name, source in sources.items():
            if isinstance(source, DeclaredTable):
                add_local(local, None, name, source.local_table(name))
            elif isinstance(source, DeclaredDatabase):
                session.attach(name, DeclaredEngine.of(name, source, local.time_zone))
            else:
                session.attach(name, source)
    except BaseException:
        session.close()
        raise
    return session


def add_local(local: DeclaredLocal, schema: str | None, name: str, table: Table) -> None:
    """DuckDB checks queries against a view of the same columns, which fails if it is read."""
    database, _, within = (schema or "main").rpartition(".")
    place = f"{quote(database or 'memory')}.{quote(within)}"
    if database:
        run(local, f"ATTACH IF NOT EXISTS ':memory:' AS {quote(database)}")
    query = shadow_query(table, no_rows(table.name))
    run(local, f"CREATE SCHEMA IF NOT EXISTS {place}; CREATE VIEW {place}.{quote(name)} AS {query}")
    local.declared[folded(name, schema)] = table
