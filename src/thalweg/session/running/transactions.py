"""How statements take part in a transaction that a user opened with BEGIN."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from thalweg.cancellation import holding
from thalweg.engines.duckdb.local_session import LocalSession
from thalweg.errors import QueryError
from thalweg.session.running.run import Run

_BATCH_ROWS = 16_384


class StatementTurns:
    """A transaction has one connection, so the statements of its session take turns."""

    def __init__(self, local: LocalSession) -> None:
        self._local = local
        self._depth = 0  # a statement may run queries of its own, as PIVOT does

    @contextmanager
    def turn(self, aborts: bool = True) -> Iterator[None]:
        """Outside a transaction, no one waits. In one, a failure `aborts` it, as in DuckDB."""
        transaction = self._local.transaction
        if transaction is None:
            yield
            return
        with holding(transaction.turn):
            if transaction is self._local.transaction:
                if transaction.has_failed:
                    raise QueryError(
                        "The transaction was aborted by an earlier error. Run ROLLBACK"
                    )
                self._depth += 1
                try:
                    yield
                    if self._depth == 1:
                        transaction.drop_buffers()
                except BaseException:
                    transaction.has_failed |= aborts and self._depth == 1  # an outer may retry
                    raise
                finally:
                    self._depth -= 1
                return
        with self.turn(aborts):  # another thread ended that transaction meanwhile
            yield

    def start_query(self, start: Callable[[], Run]) -> Run:
        """In a transaction, the rows are copied off its connection, which the next statement needs.

        So they are still those of this moment, however late they are read. The copy can spill.
        """
        with self.turn():
            run = start()
            return run if run.transaction.explicit is None else self._copied(run)

    def _copied(self, run: Run) -> Run:
        with closing(run), run.guarded():
            copy = Run(run.task, self._local, joins=False)
            copy.stats = run.stats
            heading = list(zip(run.columns, run.types, strict=True))
            names = ", ".join(f"c{position}" for position in range(len(heading)))
            run.sql = f"FROM ({run.sql}) AS result ({names})"  # Arrow's names must differ
            vars(run).pop("relation", None)
            try:
                copy.describe_rows(run.reader(run.rows_in_a_batch(_BATCH_ROWS)), heading)
                [(rows,)] = copy.cursor.execute("SELECT count(*) FROM temp.main.result").fetchall()
                run.finish(rows)
            except BaseException:
                copy.close()
                raise
        return copy
