"""The connections to one SQLite file."""

from __future__ import annotations

import sys
from collections.abc import Callable

from thalweg.engines.sql.driver.pool import Holder, Pool
from thalweg.engines.sqlite.driver.connection import SqliteConnection
from thalweg.errors import SourceError


class FilePool(Pool[SqliteConnection]):
    def __init__(self, name: str, connect: Callable[[], SqliteConnection]) -> None:
        super().__init__(name, connect, sys.maxsize, patience=0)  # there is no server to protect
        self._inherited_locks = False

    def after_fork(self) -> None:
        """SQLite counts a file's locks for the whole process, but a child inherits none of them.

        So the child takes its own only once it has closed every connection that it inherited.
        """
        self._inherited_locks |= self._open > len(self._idle)
        if not self._inherited_locks:
            for connection in self._idle:
                connection.close()
        super().after_fork()

    def acquire(
        self, holder: Holder, begin: Callable[[SqliteConnection], object]
    ) -> SqliteConnection:
        if self._inherited_locks:
            raise SourceError(
                f"This process was forked while {self.name} was being read, so SQLite cannot lock"
                " the file here. Close open results before forking, or use the spawn start method"
            )
        return super().acquire(holder, begin)
