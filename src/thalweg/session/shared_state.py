"""What the sessions of one `connect` share: DuckDB, the sources with their pools, and catalogs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock, RLock

from thalweg.engines.duckdb import LocalEngine
from thalweg.errors import Error
from thalweg.forking import never_free, notify_of_forks
from thalweg.optimizer.history.store import History
from thalweg.session.catalog.attached import AttachedSources
from thalweg.session.catalog.functions import Functions
from thalweg.session.catalog.shared_catalog import SharedCatalog
from thalweg.session.config.options import Options
from thalweg.session.planning.plan_cache import PlanCache
from thalweg.session.running.supervision import SupervisorGroup


class SharedState:
    def __init__(self, options: Options, local: LocalEngine | None = None) -> None:
        self.options = options
        self.local = local or LocalEngine(
            options.database,
            options.time_zone,
            options.memory_limit,
            options.threads,
            options.temp_directory,
        )
        self.catalog = SharedCatalog(self.local)
        self.sources = AttachedSources(self.catalog, options)
        self.history = History() if options.remember else None
        self.plans = PlanCache() if options.remember else None
        self.supervisors = SupervisorGroup()
        self.functions = Functions(self.local, self.supervisors)
        self.writing = RLock()  # statements that write take turns, so that they never conflict
        self._can_reopen = local is None and options.database is None
        self._is_inherited = False
        self._successor: SharedState | None = None
        self._reopening = Lock()
        notify_of_forks(self)

    @contextmanager
    def redefining(self) -> Iterator[None]:
        """Change a source or a Python function inside. No plan is kept from before."""
        try:
            yield
        finally:
            if self.plans is not None:
                self.plans.clear()

    def close(self) -> None:
        """In a forked child, only what the child itself has opened is closed."""
        if self._is_inherited:
            if self._successor is not None:
                self._successor.close()
            return
        with self.redefining(), ExitStack() as closing:  # one that fails keeps no other open
            closing.callback(self.local.close)
            for database, _ in self.catalog.databases.values():
                closing.callback(database.close)

    # Forks

    def before_fork(self) -> None:
        """Each session notes its own tables."""

    def after_fork(self) -> None:
        """DuckDB's threads do not come along, so the child will start another when it needs one."""
        self._is_inherited = True
        self._reopening = Lock()
        self.local.after_fork()
        never_free(self)

    def in_this_process(self) -> SharedState:
        """Itself, or in a forked child a new one with the same sources, views and functions."""
        if not self._is_inherited:
            return self
        if not self._can_reopen:
            raise Error(
                "This process was forked from the one that opened the session, whose database file"
                " or declared tables it cannot share. Open a session without them here"
            )
        with self._reopening:
            if self._successor is None:
                successor = SharedState(self.options)
                successor.sources.take_over(self.sources)
                successor.functions.take_over(self.functions)
                self._successor = successor
        return self._successor.in_this_process()
