"""Where a write may go. DuckDB holds stand-ins for the sources, and must never write to those."""

from __future__ import annotations

from collections.abc import Sequence

from thalweg.binder.functions import built_in
from thalweg.engines.duckdb.instance import MEMORY
from thalweg.engines.duckdb.quoting import constant, identifier
from thalweg.engines.interface import Unreachable
from thalweg.errors import Error, QueryError
from thalweg.session.statements.call import Call

_TEMPORARY = ("temp", MEMORY)


def placed(call: Call, path: Sequence[str], temporary: bool = False) -> str:
    """The full name of something local, so that no search path can lead it elsewhere."""
    if len(path) > 1 and call.session.source_named(path[0]):
        raise read_only(path[0])
    if len(path) > 1 and path[0].lower() in _TEMPORARY:
        path, temporary = path[1:], True
    if len(path) > 2:
        raise QueryError(f"There is no database named {path[0]}")
    *schema, name = path
    return identifier(MEMORY if temporary else home(call), *(schema or ["main"]), name)


def existing_table(call: Call, path: Sequence[str], optional: bool = False) -> str:
    """The full name of the local table that a statement changes."""
    full_name = placed(call, path)
    if stored := _stored(call, path):
        return stored
    _require_unattached(call, path)
    try:
        call.reads_database(f"FROM {identifier(*path)}")
    except (QueryError, Unreachable):
        if optional:
            return full_name
        raise
    raise read_only(".".join(path))


def new_table(call: Call, path: Sequence[str], temporary: bool) -> str:
    full_name = placed(call, path, temporary)
    _require_unattached(call, path)
    if (stored := _stored(call, path)) and stored.lower() != full_name.lower():
        kind = "temporary" if stored.startswith(identifier(MEMORY)) else "stored"
        raise QueryError(f"A {kind} table named {path[-1]} already exists")
    return full_name


def require_new_function(name: str) -> None:
    """The optimizer knows what the built-in functions do, so none may be given another meaning."""
    if name.lower() in built_in():
        raise QueryError(f"{name} is a built-in function. Choose another name")


def read_only(name: str) -> Error:
    return QueryError(
        f"Cannot write to {name}: sources are read-only. "
        "Keep rows in a local table with CREATE TABLE, or in a file with COPY"
    )


def home(call: Call) -> str:
    """The catalog of the tables that are not temporary."""
    return str(_rows(call, "SELECT current_database()")[0][0])


def _require_unattached(call: Call, path: Sequence[str]) -> None:
    *qualifiers, name = (part.lower() for part in path)
    if not set(qualifiers) <= {*_TEMPORARY, "main"}:
        return
    if name in map(str.lower, call.session.catalog.views):
        raise QueryError(f"{path[-1]} is a view, not a table")
    if call.session.source_named(name):
        raise read_only(path[-1])


def _stored(call: Call, path: Sequence[str]) -> str | None:
    *qualifiers, name = (part.lower() for part in path)
    temporary = bool(qualifiers) and qualifiers[0] in _TEMPORARY
    schema = ".".join(qualifiers[temporary:]) or "main"
    found = _rows(
        call,
        "SELECT database_name, schema_name, table_name FROM duckdb_tables()"
        f" WHERE (database_name = '{MEMORY}' OR database_name = current_database()"
        f" AND {not temporary}) AND lower(schema_name) = {constant(schema)}"
        f" AND lower(table_name) = {constant(name)}",
    )
    return identifier(*found[0]) if found else None


def _rows(call: Call, sql: str) -> list[tuple[str, ...]]:
    with call.session.catalog.local.cursor() as cursor:
        return cursor.execute(sql).fetchall()
