"""How statements take part in a transaction that a user opened with BEGIN."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from threading import get_ident

from thalweg.cancellation import holding
from thalweg.engines.duckdb.explicit_transaction import ExplicitTransaction
from thalweg.engines.duckdb.local_session import LocalSession
from thalweg.errors import QueryError
from thalweg.session.running.run import Run

_BATCH_ROWS = 16_384


class StatementTurns:
    """A transaction has one connection, so the statements of its session take turns."""

    def __init__(self, local: LocalSession) -> None:
        self._local = local

    @contextmanager
    def turn(self, aborts: bool = True) -> Iterator[None]:
        """Outside a transaction, no one waits. In one, a failure `aborts` it, as in DuckDB."""
        while (transaction := self._local.transaction) is not None:
            with holding(transaction.turn):
                if transaction is self._local.transaction:  # unless another thread has ended it
                    with _taking_part(transaction, aborts):
                        yield
                    return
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
            sql = f"FROM ({run.sql}) AS result ({names})"  # Arrow's names must differ
            try:
                copy.describe_rows(run.reader(run.rows_in_a_batch(_BATCH_ROWS), sql), heading)
                [(rows,)] = copy.cursor.execute("SELECT count(*) FROM temp.main.result").fetchall()
                run.finish(rows)
            except BaseException:
                copy.close()
                raise
        return copy


@contextmanager
def _taking_part(transaction: ExplicitTransaction, aborts: bool) -> Iterator[None]:
    if transaction.has_failed:
        raise QueryError("The transaction was aborted by an earlier error. Run ROLLBACK")
    if transaction.thread_in_turn is not None:  # a statement's own query, as of a PIVOT's values
        yield
        return
    transaction.thread_in_turn = get_ident()
    try:
        yield
        transaction.drop_buffers()
    except BaseException:
        transaction.has_failed = aborts
        raise
    finally:
        transaction.thread_in_turn = None
