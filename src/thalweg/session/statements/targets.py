"""Where a write may go. DuckDB holds stand-ins for the sources, and must never write to those."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from thalweg.engines.duckdb.instance import MEMORY, TEMPORARY_PREFIX
from thalweg.engines.duckdb.quoting import constant, identifier
from thalweg.engines.interface import Unreachable
from thalweg.errors import Error, QueryError
from thalweg.session.statements.context import StatementContext


class Found(NamedTuple):
    full_name: str
    is_view: bool


def placed(context: StatementContext, path: Sequence[str], temporary: bool = False) -> str:
    """The full name of something local, so that no search path can lead it elsewhere."""
    if len(path) > 1 and context.session.source_named(path[0]):
        raise read_only(path[0])
    path, in_temporary_catalog = _without_catalog(context, path)
    if len(path) > 2:
        raise QueryError(f"There is no database named {path[0]}")
    schema = path[0] if len(path) == 2 else "main"
    require_unreserved(schema)
    if not (temporary or in_temporary_catalog):
        return identifier(context.local.instance.home, schema, path[-1])
    if schema.lower() != "main":
        raise QueryError(f"A temporary object cannot be in the schema {schema}")
    context.local.create_temporary_schema()
    return identifier(MEMORY, context.local.temporary_schema, path[-1])


def require_unreserved(schema: str) -> None:
    if schema.lower().startswith(TEMPORARY_PREFIX):
        raise QueryError(f"The name {schema} is reserved for a session's temporary objects")


def is_temporary(context: StatementContext, full_name: str) -> bool:
    return full_name.startswith(identifier(MEMORY, context.local.temporary_schema))


def existing_table(context: StatementContext, path: Sequence[str], optional: bool = False) -> str:
    """The full name of the local table that a statement changes."""
    full_name = placed(context, path)
    if stored := _stored(context, path):
        return stored
    _require_unattached(context, path)
    try:
        context.reads_database(f"FROM {identifier(*path)}")
    except (QueryError, Unreachable):
        if optional:
            return full_name
        raise
    raise read_only(".".join(path))


def new_table(context: StatementContext, path: Sequence[str], temporary: bool) -> str:
    full_name = placed(context, path, temporary)
    _require_unattached(context, path)
    if (stored := _stored(context, path)) and stored.lower() != full_name.lower():
        kind = "temporary" if is_temporary(context, stored) else "stored"
        raise QueryError(f"A {kind} table named {path[-1]} already exists")
    return full_name


def read_only(name: str) -> Error:
    return QueryError(
        f"Cannot write to {name}: sources are read-only. "
        "Keep rows in a local table with CREATE TABLE, or in a file with COPY"
    )


def _require_unattached(context: StatementContext, path: Sequence[str]) -> None:
    *qualifiers, name = (part.lower() for part in path)
    if not set(qualifiers) <= {"temp", MEMORY, "main"}:
        return
    if name in map(str.lower, context.session.catalog.views.names):
        raise QueryError(f"{path[-1]} is a view, not a table")
    if context.session.source_named(name):
        raise read_only(path[-1])


def _without_catalog(context: StatementContext, path: Sequence[str]) -> tuple[Sequence[str], bool]:
    """The rest of the path, and whether it began with the catalog of temporary objects."""
    catalog = path[0].lower()
    if len(path) == 1 or catalog not in ("temp", MEMORY):
        return path, False
    return path[1:], catalog != context.local.instance.home


def catalogs_searched(context: StatementContext, path: Sequence[str]) -> tuple[bool, ...]:
    """Where a name is looked for, in order: True among temporary objects, False among shared."""
    rest, in_temporary_catalog = _without_catalog(context, path)
    if in_temporary_catalog:
        return (True,)
    if ".".join(rest[:-1]).lower() not in ("", "main"):
        return (False,)
    names_shared_catalog = len(rest) < len(path)
    return (False, True) if names_shared_catalog else (True, False)


def find(context: StatementContext, path: Sequence[str]) -> Found | None:
    """The table or view that a query would read by this name. Either kind hides the other.

    With a temporary view `w` and a shared table `w`, `TRUNCATE w` means the view, and fails.
    """
    *schema, name = _without_catalog(context, path)[0]
    if len(schema) > 1:
        return None
    views, in_main = context.session.catalog.views, ".".join(schema).lower() in ("", "main")
    listed = context.local.rows(
        "SELECT database_name, schema_name, table_name, false FROM duckdb_tables()"
        f" WHERE lower(table_name) = lower({constant(name)}) UNION ALL"
        " SELECT database_name, schema_name, view_name, true FROM duckdb_views()"
        f" WHERE lower(view_name) = lower({constant(name)}) AND schema_name <> 'main'"
        f" AND NOT starts_with(schema_name, '{TEMPORARY_PREFIX}')"
    )
    for temporary in catalogs_searched(context, path):
        if temporary:
            place = MEMORY, context.local.temporary_schema
        else:
            place = context.local.instance.home, schema[0].lower() if schema else "main"
        if in_main and name in (views.temporary if temporary else views.shared):
            return Found(identifier(*place, name), is_view=True)
        for catalog, in_schema, spelled, is_view in listed:
            if (catalog, in_schema.lower()) == place:
                return Found(identifier(catalog, in_schema, spelled), is_view)
    return None


def _stored(context: StatementContext, path: Sequence[str]) -> str | None:
    """The full name of the table that the path leads to."""
    found = find(context, path)
    if found and found.is_view:
        raise QueryError(f"{path[-1]} is a view, not a table")
    return found.full_name if found else None
