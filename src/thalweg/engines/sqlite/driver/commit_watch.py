"""Proof that two connections to one file began their transactions on the same snapshot.

SQLite's `data_version` changes when another connection commits, but stands still in a transaction.
So a third connection reads it before the first transaction begins, and after the second has.
"""

from __future__ import annotations

import sqlite3
from threading import Lock


class CommitWatch:
    """Opens its connection on first use. Any thread may call it."""

    def __init__(self, uri: str) -> None:
        self._uri = uri
        self._driver: sqlite3.Connection | None = None
        self._closed = False
        self._lock = Lock()

    def version(self) -> int | None:
        """None if it cannot be read at once."""
        with self._lock:
            if self._closed:
                return None
            try:
                self._driver = self._driver or sqlite3.connect(
                    self._uri, uri=True, timeout=0, check_same_thread=False
                )
                [(version,)] = self._driver.execute("PRAGMA data_version")
            except sqlite3.Error:
                return None
            return int(version)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._driver is not None:
                self._driver.close()
