"""BEGIN, COMMIT and ROLLBACK. They cover local objects. Each query reads its sources afresh."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from thalweg.cancellation import holding
from thalweg.engines.duckdb.explicit_transaction import ExplicitTransaction
from thalweg.errors import QueryError
from thalweg.session.output.result import Result
from thalweg.session.statements.call import Call


def begin(call: Call) -> Result:
    call.words.take("transaction", "work")
    read_only = call.words.take("read only", "read write") == "read only"
    call.words.expect_end()
    with holding(call.runner.writing):  # so that no write of this session's is half done
        call.session.catalog.begin(read_only)
    return call.done()


def commit(call: Call) -> Result:
    with _ending(call, "commit") as transaction:
        if transaction.has_failed:
            raise QueryError("The transaction was aborted by an earlier error, and is rolled back")
        with call.writing(defining=True), call.runner.supervisor.task(None) as task:
            task.confirm()
            try:
                call.session.catalog.commit()
            finally:
                call.session.catalog.end_transaction()
    return call.done()


def rollback(call: Call) -> Result:
    with _ending(call, "roll back"):
        return call.done()


@contextmanager
def _ending(call: Call, verb: str) -> Iterator[ExplicitTransaction]:
    """Whatever happens inside, the transaction is over afterwards."""
    call.words.take("transaction", "work")
    call.words.expect_end()
    if transaction := call.local.transaction:
        with holding(transaction.turn):
            if transaction is call.local.transaction:  # unless another thread has ended it
                try:
                    yield transaction
                finally:
                    if transaction is call.local.transaction:
                        call.session.catalog.end_transaction()
                return
    raise QueryError(f"There is no transaction to {verb}. Open one with BEGIN")
