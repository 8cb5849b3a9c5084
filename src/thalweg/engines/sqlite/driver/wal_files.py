"""Reading a database in WAL mode without leaving files beside it.

Even a read-only connection makes the `-wal` and `-shm` files, and cannot remove them. If they
belong to another user than the database does, its application can no longer write.
"""

from __future__ import annotations

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from thalweg.errors import SourceError


def must_read_alone(name: str, path: Path) -> bool:
    """Whether to read the main file with no log and no locks, and watch it for changes."""
    path = path.resolve()
    if _may_make_files(path) or is_shared(path):
        return False
    if has_log(path):
        raise SourceError(
            f"{name}: {path}-wal holds changes, and reading them needs {path.name}-shm, which"
            " this user should not or cannot make. Open the database once as its owner, or copy"
            " both files to a folder of your own"
        )
    return not _beside(path, "journal").exists() and _is_in_wal_mode(path)


def is_shared(path: Path) -> bool:
    """Whether the files exist through which readers and writers keep in step."""
    return _beside(path, "wal").exists() and _beside(path, "shm").exists()


def has_log(path: Path) -> bool:
    try:
        return _beside(path, "wal").stat().st_size > 0
    except OSError:
        return False


def _beside(path: Path, suffix: str) -> Path:
    return Path(f"{path.resolve()}-{suffix}")


def _may_make_files(path: Path) -> bool:
    """SQLite gives the files that root makes to the database's owner."""
    as_owner = not hasattr(os, "geteuid") or os.geteuid() in (0, path.stat().st_uid)
    return as_owner and os.access(path.parent, os.W_OK)


def _is_in_wal_mode(path: Path) -> bool:
    """SQLite refuses that mode without locks.

    Reading the header ourselves would drop every lock that this process holds on the file.
    """
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&nolock=1", uri=True)) as unlocked:
        try:
            unlocked.execute("PRAGMA schema_version")
        except sqlite3.Error as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_CANTOPEN
    return False
