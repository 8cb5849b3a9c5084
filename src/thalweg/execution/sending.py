"""What goes to a source with a fragment: the keys and the rows that it reads from DuckDB."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import pyarrow as pa

from thalweg.algebra.scalars import Buffer, KeySet
from thalweg.engines.interface import Engine, Request, Unshippable
from thalweg.execution.fragments import Fragment
from thalweg.execution.key_bounds import with_bounds
from thalweg.execution.workspace import Workspace


class Sender:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._keys: dict[KeySet, pa.Table | None] = {}

    def request(
        self, fragment: Fragment, engine: Engine, key_limits: Mapping[KeySet, int], last: bool
    ) -> Request:
        """Sets of too many keys give way to their bounds. Too many rows raise `Unshippable`."""
        shipped = self._shipped(fragment, engine.profile.max_shipped_values)
        keys = {}
        for key_set in fragment.key_sets:
            if key_set not in self._keys:
                self._keys[key_set] = self._workspace.keys(key_set, key_limits[key_set])
            if (rows := self._keys[key_set]) is not None:
                keys[key_set] = rows
        request = fragment.request(shipped, keys, last)
        return with_bounds(request, engine, self._workspace) if fragment.key_sets else request

    def forget_keys(self, fragments: Iterable[Fragment]) -> None:
        """These are to run again, on new rows."""
        for fragment in fragments:
            for key_set in fragment.key_sets:
                self._keys.pop(key_set, None)

    def _shipped(self, fragment: Fragment, room: int) -> dict[Buffer, pa.Table]:
        shipped = {}
        for read in fragment.reads:
            width = max(1, len(read.columns))
            rows = self._workspace.rows(read, room // width)
            if rows is None:
                raise Unshippable("too many rows")
            shipped[read.buffer] = rows
            room -= len(rows) * width
        return shipped
