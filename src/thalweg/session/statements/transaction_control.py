"""BEGIN, COMMIT and ROLLBACK. They cover local objects. Each query reads its sources afresh."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from thalweg.cancellation import holding
from thalweg.engines.duckdb.explicit_transaction import ExplicitTransaction
from thalweg.errors import QueryError
from thalweg.session.output.result import Result
from thalweg.session.statements.context import StatementContext


def begin(context: StatementContext) -> Result:
    context.words.take("transaction", "work")
    read_only = context.words.take("read only", "read write") == "read only"
    context.words.expect_end()
    with holding(context.pipeline.writing):  # so that no write of this session's is half done
        context.session.catalog.begin(read_only)
    return context.done()


def commit(context: StatementContext) -> Result:
    with _ending(context, "commit") as transaction:
        if transaction.has_failed:
            raise QueryError("The transaction was aborted by an earlier error, and is rolled back")
        with context.writing(defining=True), context.pipeline.supervisor.task(None) as task:
            task.confirm()
            try:
                context.session.catalog.commit()
            finally:
                context.session.catalog.end_transaction()
    return context.done()


def rollback(context: StatementContext) -> Result:
    with _ending(context, "roll back"):
        return context.done()


@contextmanager
def _ending(context: StatementContext, verb: str) -> Iterator[ExplicitTransaction]:
    """Whatever happens inside, the transaction is over afterwards."""
    context.words.take("transaction", "work")
    context.words.expect_end()
    if transaction := context.local.transaction:
        with holding(transaction.turn):
            if transaction is context.local.transaction:  # unless another thread has ended it
                try:
                    yield transaction
                finally:
                    if transaction is context.local.transaction:
                        context.session.catalog.end_transaction()
                return
    raise QueryError(f"There is no transaction to {verb}. Open one with BEGIN")
