"""The macros and types of a transaction, where other connections see different ones.

Queries are typed, and their constants folded, outside the transaction. If `m` was replaced after
BEGIN, `SELECT m(id), m(1) FROM shop.orders` would fold `m(1)` by one version and run the other.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from thalweg.engines.duckdb.engine import LocalEngine
from thalweg.engines.duckdb.instance import MEMORY, TEMPORARY_PREFIX
from thalweg.engines.duckdb.quoting import identifier

Run = Callable[[str], list[tuple[Any, ...]]]

_LISTING = """
    SELECT function_oid AS oid, database_name, schema_name, function_name, function_type,
        list_zip(parameters, parameter_types), macro_definition
    FROM duckdb_functions() WHERE function_type IN ('macro', 'table_macro') AND NOT internal
    UNION ALL SELECT type_oid, database_name, schema_name, type_name, 'type', NULL, NULL
    FROM duckdb_types() WHERE NOT internal"""


class Name(NamedTuple):
    """In lower case. A temporary object takes the name that it hides in `main`."""

    kind: str  # macro or type
    schema: str
    name: str


class _Entry(NamedTuple):
    oid: int  # which changes when it is replaced
    full_name: str
    overloads: list[str]


class Differences(NamedTuple):
    stand_ins: list[str]  # statements that give another connection the transaction's versions
    out_of_reach: list[Name]  # those that no temporary object can stand in for
    callers: dict[str, Name]  # each macro whose body leads to one of those, and which


class MacrosAndTypes:
    def __init__(self, engine: LocalEngine, run: Run, temporary_schema: str) -> None:
        """`run` asks the transaction, which has just begun."""
        self._instance = engine.instance
        self._changes = engine.macros_and_types
        self._run = run
        self._temporary_schema = temporary_schema
        self._version_at_begin = self._changes.version
        self._found = self._version_at_begin, Differences([], [], {})
        self._written: dict[str, str] = {}

    @property
    def may_differ(self) -> bool:
        return self._changes.changed_since(self._version_at_begin)

    def note_macro(self, full_name: str, overloads: str) -> None:
        """Keep the text of one that the transaction made. DuckDB lists no parameter's default."""
        self._written[full_name.lower()] = overloads

    def differences(self) -> Differences:
        if (version := self._changes.version) != self._found[0]:
            self._found = version, self._compare()
        return self._found[1]

    def _compare(self) -> Differences:
        inside, outside = self._listed(self._run), self._listed(self._instance.run)
        found = Differences([], [name for name in outside if name not in inside], {})
        for name, entry in inside.items():
            if name in outside and outside[name].oid == entry.oid:
                continue
            if name.schema == "main":
                found.stand_ins.append(self._stand_in(name, entry))
            else:
                found.out_of_reach.append(name)
        for changed in found.out_of_reach:
            found.callers.update(dict.fromkeys(_callers(changed.name, inside), changed))
        return found

    def _stand_in(self, name: Name, entry: _Entry) -> str:
        if name.kind == "type":
            [(type,)] = self._run(f"SELECT typeof(NULL::{entry.full_name})")
            rest = f"AS {type}"
        else:
            rest = self._written.get(entry.full_name.lower()) or ", ".join(entry.overloads)
        return f"CREATE OR REPLACE TEMP {name.kind} {identifier(name.name)} {rest}"

    def _listed(self, run: Run) -> dict[Name, _Entry]:
        shared: dict[Name, _Entry] = {}
        temporary: dict[Name, _Entry] = {}
        for oid, catalog, schema, name, kind, parameters, body in run(_LISTING):
            if (catalog, schema) == (MEMORY, self._temporary_schema):
                entries, written_schema = temporary, "main"
            elif catalog == self._instance.home and not schema.startswith(TEMPORARY_PREFIX):
                entries, written_schema = shared, schema.lower()
            else:
                continue
            key = Name(kind.removeprefix("table_"), written_schema, name.lower())
            entry = entries.setdefault(key, _Entry(oid, identifier(catalog, schema, name), []))
            if kind != "type":
                entry.overloads.append(_overload(kind, parameters, body))
        return shared | temporary


def _callers(name: str, entries: dict[Name, _Entry]) -> set[str]:
    """The macros whose bodies hold the name, directly or through each other."""
    callers, pending = set[str](), [name]
    while pending:
        mention = re.compile(rf"\b{re.escape(pending.pop())}\b", re.IGNORECASE)
        found = {
            key.name for key, entry in entries.items() if any(map(mention.search, entry.overloads))
        }
        pending += found - callers
        callers |= found
    return callers


def _overload(kind: str, parameters: list[tuple[str, str | None]], body: str) -> str:
    listed = ", ".join(f"{identifier(name)} {type or ''}" for name, type in parameters)
    return f"({listed}) AS TABLE ({body})" if kind == "table_macro" else f"({listed}) AS {body}"
