"""SHOW, DESCRIBE and EXPLAIN."""

from __future__ import annotations

from collections.abc import Iterator

from thalweg.algebra.tables import LOCAL, Table
from thalweg.binder import parse
from thalweg.binder.catalog import Resolution
from thalweg.errors import QueryError
from thalweg.session.output.result import Result
from thalweg.session.statements import prepared
from thalweg.session.statements.context import StatementContext

PLAN_COLUMNS = ["explain_key", "explain_value"]
_DESCRIPTION = ("column_name", "column_type", "null", "key", "default", "extra")


def show(context: StatementContext) -> Result:
    words, session = context.words, context.session
    if words.take("databases", "sources"):
        words.expect_end()
        return context.answer(
            {"name": "VARCHAR", "kind": "VARCHAR"}, sorted(session.sources.items())
        )
    if words.take("timezone", "time zone"):
        words.expect_end()
        return context.answer({"TimeZone": "VARCHAR"}, [[context.local.time_zone]])
    if words and not words.take("tables", "all tables"):
        return describe(context)
    source = ".".join(words.path()) if words.take("from", "in") else None
    words.expect_end()
    return context.answer({"name": "VARCHAR"}, [[name] for name in session.tables(source)])


def describe(context: StatementContext) -> Result:
    words = context.words
    if not words:
        return show(context)
    words.take("table")
    sql = f"DESCRIBE {words.rest()}"
    (statement,) = parse(sql)
    for reference in statement.references:
        if statement.text[reference.start : reference.end] == sql.removeprefix("DESCRIBE "):
            table = Resolution(statement, context.session.catalog)[reference].target
            if isinstance(table, Table) and table.engine != LOCAL:
                return context.answer(dict.fromkeys(_DESCRIPTION, "VARCHAR"), _columns(table))
    return context.query(sql)


def explain(context: StatementContext) -> Result:
    words = context.words
    analyze = bool(words.take("analyze", "analyse", "( analyze )"))
    if not words:
        raise QueryError("Expected a query after EXPLAIN")
    if words.take("execute"):
        statement, parameters = prepared.invoked(context)
        sql = statement.text
    else:
        sql, parameters = str(words.rest()), context.parameters
    plan = context.session.explain(sql, parameters, analyze=analyze, **context.hints)
    key = "analyzed_plan" if analyze else "physical_plan"
    return context.answer(dict.fromkeys(PLAN_COLUMNS, "VARCHAR"), [[key, str(plan)]])


def _columns(table: Table) -> Iterator[list[str | None]]:
    """A source's table has constraints that its stand-in in DuckDB lacks."""
    keys = {name: "UNI" for key in table.keys if len(key) == 1 for name in key}
    required = {field.name for field in table.fields if not field.nullable}
    keys |= dict.fromkeys(next((key for key in table.keys if required >= set(key)), ()), "PRI")
    for field in table.fields:
        null = "YES" if field.nullable else "NO"
        yield [field.name, field.type.name, null, keys.get(field.name), None, None]
