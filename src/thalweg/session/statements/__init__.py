"""The statements that `Session.sql` runs. Each is known by its verb; any other is refused."""

from __future__ import annotations

from thalweg.binder import Statement
from thalweg.binder.parsing.serialization import require_valid
from thalweg.binder.parsing.statements import begins_as_query, parse_statement
from thalweg.binder.parsing.tokens import Words
from thalweg.errors import QueryError
from thalweg.session.output.result import Result
from thalweg.session.statements import (
    changes,
    copying,
    definitions,
    inspection,
    prepared,
    settings,
    transaction_control,
)
from thalweg.session.statements.context import Handler, StatementContext


def _writing(handler: Handler, defining: bool = False) -> Handler:
    def write(context: StatementContext) -> Result:
        context.require_writable()
        with context.writing(defining):
            result = handler(context)
        result.has_written = True
        return result

    return write


# DuckDB's grammar lacks some forms of these, and its errors would quote a password.
_UNCHECKED: dict[str, Handler] = {
    "attach": settings.attach,
    "show": inspection.show,
    "describe": inspection.describe,
    "desc": inspection.describe,
}
_CHECKED: dict[str, Handler] = {
    "detach": settings.detach,
    "set": settings.assign,
    "explain": inspection.explain,
    "create": _writing(definitions.create, defining=True),
    "drop": _writing(definitions.drop, defining=True),
    "alter": _writing(definitions.alter, defining=True),
    "insert": _writing(changes.insert),
    "update": _writing(changes.update),
    "delete": _writing(changes.delete),
    "merge": _writing(changes.merge),
    "truncate": _writing(changes.truncate),
    "copy": copying.copy,
    "prepare": prepared.prepare,
    "execute": lambda context: prepared.execute(context, handler_for),
    "deallocate": prepared.deallocate,
}
# These take no turn in a transaction, so they also run in one that has been aborted.
_TRANSACTION_CONTROL: dict[str, Handler] = {
    "begin": transaction_control.begin,
    "start": transaction_control.begin,
    "commit": transaction_control.commit,
    "end": transaction_control.commit,
    "rollback": transaction_control.rollback,
    "abort": transaction_control.rollback,
}


def query_in(words: Words) -> Statement | None:
    """None for any other statement."""
    text = str(words)
    is_query = begins_as_query(text) and (statement := parse_statement(text)).kind == "query"
    return statement if is_query else None


def handler_for(words: Words) -> Handler:
    """Check the syntax of a statement that is no query, and read up to the end of its verb."""
    text = str(words)
    if not begins_as_query(text) and (verb := words.take(*_TRANSACTION_CONTROL)):
        require_valid(text)
        return _TRANSACTION_CONTROL[verb]
    handler = _handler(words)

    def in_turn(context: StatementContext) -> Result:
        with context.pipeline.turns.turn():
            return handler(context)

    return in_turn


def _handler(words: Words) -> Handler:
    text = str(words)
    if words.at("with"):
        _pass_ctes(words)
    if verb := words.take(*_UNCHECKED):
        return _UNCHECKED[verb]
    require_valid(text)
    if verb := words.take(*_CHECKED):
        return _CHECKED[verb]
    raise QueryError(f"{words.peek().upper()} is not supported")


def _pass_ctes(words: Words) -> None:
    """Stop at the verb that follows them. If there is none, go back to the start."""
    while words.until("as", "select", "from") and words.take("as"):
        words.take("materialized", "not materialized")
        if not words.take("("):
            break
        words.until(")")
        if words.take(")") and words.peek() in changes.VERBS:
            return
    words.position = 0
