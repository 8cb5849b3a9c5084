"""Finds a statement's tables in the attached databases: each is asked once, and all at one time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from time import monotonic
from typing import NamedTuple

from thalweg.algebra.tables import Table
from thalweg.cancellation import concurrently
from thalweg.engines.interface import TableName, Unreachable
from thalweg.session.catalog.shared_catalog import SharedCatalog

_DOWN_SECONDS = 30  # for which a bare name does not wait again for a database that is down


class RemoteName(NamedTuple):
    database: str | None  # in lower case. None for a bare name, which any database may have
    table: TableName


class RemoteLookup:
    """A bare name keeps the table that it has found, for as long as that table stays as it is.

    The databases that lacked the name are not asked again meanwhile. One that has gained it since
    could only make the name ambiguous, so no answer depends on that.
    """

    def __init__(self, shared: SharedCatalog, time_zone: str, names: Sequence[RemoteName]) -> None:
        self._shared = shared
        self._databases = shared.databases
        self._time_zone = time_zone
        self._answers: dict[tuple[str, TableName], Table | None] = {}
        self._failures: dict[str, Unreachable] = {}
        self._ask({key: self._first_names(key, names) for key in self._databases})
        if bare := [name for name in names if name.database is None]:
            self._ask({key: self._unsettled_names(key, bare) for key in self._databases})
            self._remember_misses(bare)

    def tables(self, name: RemoteName) -> dict[str, Table]:
        """By database. One that cannot be reached is an error only if no other has the table."""
        found = self._found(name)
        for key in () if found else self._databases_of(name):
            if key in self._failures:
                raise self._failures[key]
        return found

    def _databases_of(self, name: RemoteName) -> Iterable[str]:
        return self._databases if name.database is None else [name.database]

    def _found(self, name: RemoteName) -> dict[str, Table]:
        keys = self._databases_of(name)
        return {key: table for key in keys if (table := self._answers.get((key, name.table)))}

    def _first_names(self, key: str, names: Sequence[RemoteName]) -> list[TableName]:
        return [
            table
            for database, table in names
            if database == key or (database is None and not self._can_wait(key, table))
        ]

    def _can_wait(self, key: str, bare: TableName) -> bool:
        """Whether to see first what the other databases say."""
        database, _ = self._databases[key]
        failed_at = database.unreachable_at
        is_down = failed_at is not None and monotonic() - failed_at < _DOWN_SECONDS
        if not (is_down or bare.name in database.found_elsewhere):
            return False
        return is_down or database.engine(self._time_zone).must_ask_for(bare)

    def _unsettled_names(self, key: str, bare: Sequence[RemoteName]) -> list[TableName]:
        """Those that it was not asked for, and which the others' answers leave open."""
        database, _ = self._databases[key]
        unsettled = []
        for name in bare:
            if key in self._failures or (key, name.table) in self._answers:
                continue
            found = self._found(name).values()
            is_as_before = database.found_elsewhere.get(name.table.name) in found
            if not (is_as_before or (found and database.unreachable_at is not None)):
                unsettled.append(name.table)
        return unsettled

    def _remember_misses(self, bare: Sequence[RemoteName]) -> None:
        for name in bare:
            found = self._found(name)
            for key, (database, _) in self._databases.items():
                if key in found:
                    database.found_elsewhere.pop(name.table.name, None)
                elif found and (key, name.table) in self._answers:
                    database.found_elsewhere[name.table.name] = next(iter(found.values()))

    def _ask(self, names: Mapping[str, Sequence[TableName]]) -> None:
        waiting = []
        for key, own in names.items():
            if not own:
                continue
            database, _ = self._databases[key]
            if any(map(database.engine(self._time_zone).must_ask_for, own)):
                waiting.append(partial(self._ask_one, key, own))
            else:
                self._ask_one(key, own)
        for outcome in concurrently(waiting) if waiting else ():
            outcome.result()

    def _ask_one(self, key: str, names: Sequence[TableName]) -> None:
        database, shadows = self._databases[key]
        try:
            tables = database.engine(self._time_zone).tables_named(names)
        except Unreachable as failure:
            database.unreachable_at = monotonic()
            self._failures[key] = failure
            return
        database.unreachable_at = None
        with self._shared.lock:
            for name in names:
                table = self._answers[key, name] = tables.get(name)
                if table is None:
                    shadows.drop(name.schema, name.name)
                else:
                    shadows.define(table, name.schema, name.name)
