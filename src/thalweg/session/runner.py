"""The pipeline, with what statements other than queries need of it."""

from __future__ import annotations

from contextlib import suppress
from threading import RLock

from thalweg.execution import Stats
from thalweg.session.catalog import Catalog
from thalweg.session.options import Options
from thalweg.session.pipeline import Pipeline
from thalweg.session.run import Run


class Runner(Pipeline):
    def __init__(self, catalog: Catalog, options: Options) -> None:
        super().__init__(catalog, options)
        self.writing = RLock()  # an UPDATE finds its rows first, and they must stay where they are
        self.latest = Stats()

    def blank(self) -> Run:
        """A cursor that `cancel` and the timeout can stop."""
        return super()._new_run()

    def reconsider(self) -> None:
        """Take note that a setting has changed."""
        for derived in ("_settings", "_memory"):
            with suppress(AttributeError):
                delattr(self, derived)

    def _new_run(self) -> Run:
        run = self.blank()
        self.latest = run.stats
        return run
