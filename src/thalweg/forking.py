"""A forked child inherits sockets, locks and files that still belong to its parent."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from typing import Protocol
from weakref import WeakSet


class ForkAware(Protocol):
    def before_fork(self) -> None: ...

    def after_fork(self) -> None:
        """Runs in the child, before its own code. It must take no lock and start no thread."""


_aware: WeakSet[ForkAware] = WeakSet()


def notify_of_forks(owner: ForkAware) -> None:
    _aware.add(owner)


def never_free(inherited: object) -> None:
    """Keep its destructor from running, even at exit. That would act on the parent's state."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


@contextmanager
def temporary_folder(prefix: str = "thalweg-", within: Path | None = None) -> Iterator[Path]:
    """A `TemporaryDirectory` would be removed at the exit of a child that another thread forks."""
    folder = mkdtemp(prefix=prefix, dir=within)
    try:
        yield Path(folder)
    finally:
        rmtree(folder, ignore_errors=True)


def _before() -> None:
    for owner in list(_aware):
        owner.before_fork()


def _in_child() -> None:
    for owner in list(_aware):
        owner.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_child=_in_child)
