"""PREPARE, EXECUTE and DEALLOCATE. A prepared query's plans are kept like those of any other."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import duckdb

from thalweg.binder import Parameters, Statement
from thalweg.binder.parsing.statements import begins_as_query, parse_statement
from thalweg.binder.parsing.tokens import Words, split
from thalweg.binder.syntax import folded
from thalweg.errors import QueryError
from thalweg.interrupting import interruptible
from thalweg.session.output.result import Result
from thalweg.session.running.error_translation import as_ours
from thalweg.session.statements.context import Handler, StatementContext

_INTEGER = re.compile(r"-?[0-9]{1,18}")
_STRING = re.compile(r"'(?:[^']|'')*'")


def prepare(context: StatementContext) -> Result:
    """It takes the place of any statement with that name, and outlasts a ROLLBACK."""
    words = context.words
    name = folded(words.name())
    words.expect("as")
    text = str(words.rest())
    statement = parse_statement(text) if begins_as_query(text) else Statement("other", text)
    if statement.kind == "query":
        context.pipeline.check(statement)
    context.pipeline.prepared[name] = statement
    return context.done()


def execute(context: StatementContext, handler_for: Callable[[Words], Handler]) -> Result:
    statement, parameters = invoked(context)
    if statement.kind == "query":
        return replace(context, parameters=parameters).query(statement)
    [words] = split(statement.text)
    return handler_for(words)(replace(context, words=words, parameters=parameters))


def deallocate(context: StatementContext) -> Result:
    """As in DuckDB, a name that is not prepared is no error."""
    words = context.words
    if words.peek(1):
        words.take("prepare")
    context.pipeline.prepared.pop(folded(words.name()), None)
    return context.done()


def invoked(context: StatementContext) -> tuple[Statement, Parameters]:
    """The statement and the arguments that follow the word EXECUTE."""
    words = context.words
    name = words.name()
    if (statement := context.pipeline.prepared.get(folded(name))) is None:
        raise QueryError(f"There is no prepared statement named {name}")
    if context.parameters:
        raise QueryError("EXECUTE takes no parameters. Write its arguments in the statement")
    arguments = [*words.bracketed().items()] if words.at("(") else []
    words.expect_end()
    named, positional = {}, []
    for argument in arguments:
        if argument.peek(1) in (":=", "=>"):
            key = folded(argument.name())
            argument.take(":=", "=>")
            named[key] = _value(argument.rest(), context)
        else:
            positional.append(_value(argument, context))
    if named and positional:
        raise QueryError("The arguments of EXECUTE must be all named or all positional")
    return statement, named or positional


def _value(expression: Words, context: StatementContext) -> Any:
    """As a parameter of the same type. Plain integers and strings need no call to DuckDB."""
    sql = str(expression)
    if _INTEGER.fullmatch(sql):
        return int(sql)
    if _STRING.fullmatch(sql):
        return expression.string()
    if expression.mentions("select", "?", "$"):
        raise QueryError("An argument of EXECUTE must be a constant")
    with interruptible(context.local.cursor()) as cursor:
        try:
            # Unlike a select list, VALUES refuses an aggregate and an `unnest`.
            query = f"SELECT typeof(v), CAST(v AS VARCHAR) FROM (VALUES (({sql}))) AS t(v)"
            [(type, text)] = cursor.execute(query).fetchall()
        except duckdb.BinderException as error:
            reason = str(error).partition("\n")[0].replace("INSERT statement", "EXECUTE")
            raise QueryError(f"An argument of EXECUTE must be a constant. {reason}") from None
        except duckdb.Error as error:
            raise as_ours(error) from None
        if text is None or type == "VARCHAR":
            return text
        return duckdb.Value(text, cursor.sqltype(type))
