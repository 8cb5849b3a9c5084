"""CREATE, DROP and ALTER of local things."""

from __future__ import annotations

from thalweg.algebra.spelling import quote
from thalweg.binder import parse, views
from thalweg.errors import QueryError
from thalweg.session.catalog.functions import require_new_function
from thalweg.session.output.result import Result
from thalweg.session.sql_text.secret_spans import secret_spans, without_secrets
from thalweg.session.statements import targets
from thalweg.session.statements.context import StatementContext

_MACROS = ("macro table", "macro", "function")
_KINDS = ("table", "view", *_MACROS, "unique index", "index", "schema", "sequence", "type")


def create(context: StatementContext) -> Result:
    words = context.words
    replace = words.take("or replace")
    temporary = bool(words.take("temp", "temporary"))
    kind = _kind(context, "CREATE")
    if kind == "view":
        words.take("if not exists")
        name = targets.placed(context, words.path(), temporary)
        return _create_view(context, targets.is_temporary(context, name))
    if_not_exists = words.take("if not exists")
    head = f"CREATE {replace} {kind} {if_not_exists}"
    if kind.endswith("index"):
        head += f" {words.until('on')} {words.take('on')}"
        return context.execute(
            f"{head} {targets.existing_table(context, words.path())} {words.rest()}"
        )
    path = words.path()
    if kind == "table":
        return _create_table(context, f"{head} {targets.new_table(context, path, temporary)}")
    name = _schema(context, path) if kind == "schema" else targets.placed(context, path, temporary)
    rest = words.position
    if kind in _MACROS:
        _check_macro(context, path[-1])
    result = _execute(context, kind, f"{head} {name} {words.text(rest)}")
    if kind != "schema":
        is_temporary = targets.is_temporary(context, name)
        context.local.note_definition(_listed_as(kind), path[-1], is_temporary)
    transaction = context.local.transaction
    if transaction and kind == "sequence":
        transaction.define(kind, path[-1], words.text(rest))
    elif transaction and kind in _MACROS and not if_not_exists:  # or the text may be unused
        transaction.macros_and_types.note_macro(name, words.text(rest))
    return result


def drop(context: StatementContext) -> Result:
    words = context.words
    kind = _kind(context, "DROP")
    optional = words.take("if exists")
    path = words.path()
    if words.at(","):
        raise QueryError("DROP takes one name at a time")
    name = _schema(context, path) if kind == "schema" else targets.placed(context, path)
    if kind == "view":
        return _drop_view(context, path)
    if kind == "table":
        name = targets.existing_table(context, path, bool(optional))
    elif kind != "schema" and targets.catalogs_searched(context, path) == (True, False):
        temporary = context.local.has_temporary(_listed_as(kind), path[-1])
        name = targets.placed(context, path, temporary)
    return _execute(context, kind, f"DROP {kind} {optional} {name} {words.rest()}")


def alter(context: StatementContext) -> Result:
    words = context.words
    if words.at("view"):
        raise QueryError("ALTER VIEW is not supported. Drop the view and create it again")
    if not words.take("table"):
        raise QueryError(f"ALTER {words.peek().upper()} is not supported")
    optional = words.take("if exists")
    path = words.path()
    table, rest = targets.existing_table(context, path, bool(optional)), words.position
    if words.take("rename to"):
        targets.new_table(context, (*path[:-1], words.name()), targets.is_temporary(context, table))
    return context.execute(f"ALTER TABLE {optional} {table} {words.text(rest)}")


def _kind(context: StatementContext, verb: str) -> str:
    if kind := context.words.take(*_KINDS):
        return kind
    raise QueryError(f"{verb} {context.words.peek().upper()} is not supported")


def _execute(context: StatementContext, kind: str, sql: str) -> Result:
    """Open transactions must learn of a change to macros or types, which a schema may hold."""
    if kind not in (*_MACROS, "type", "schema"):
        return context.execute(sql)
    with context.local.engine.macros_and_types.changing():
        return context.execute(sql)


def _listed_as(kind: str) -> str:
    """The kind under which DuckDB's catalog lists it."""
    return "function" if kind in _MACROS else kind.removeprefix("unique ")


def _create_view(context: StatementContext, temporary: bool) -> Result:
    catalog, sql = context.session.catalog, str(context.words)
    if catalog.shared.has_file and not temporary:
        sql = _fit_to_store(sql)
    catalog.create_view(parse(sql)[0], temporary)
    return context.done()


def _drop_view(context: StatementContext, path: tuple[str, ...]) -> Result:
    name, if_exists = views.dropped(parse(str(context.words))[0])
    found = targets.find(context, path)
    if found and found.is_view:
        context.session.catalog.views.drop(name, targets.is_temporary(context, found.full_name))
    elif found:
        raise QueryError(f"{name} is a table, not a view")
    elif not if_exists:
        raise QueryError(f"There is no view named {name}")
    return context.done()


def _fit_to_store(sql: str) -> str:
    """DuckDB stores a view's text whole, so any comment that may hold a password is masked."""
    if any(span.tokens[0].kind != "comment" for span in secret_spans(sql)):
        raise QueryError(
            "This view names a location or an option that may hold a password, so it cannot be"
            " kept in the database file. Attach the location as a source, or create a TEMP view"
        )
    return without_secrets(sql)


def _create_table(context: StatementContext, head: str) -> Result:
    words, start = context.words, context.words.position
    head_end = f"{words.until('as')} {words.take('as')}"
    query = str(words.until("with data", "with no data"))
    if query and context.needs_planning(query):
        return context.execute_over(f"{head} {head_end}", query, str(words.rest()))
    return context.execute(f"{head} {words.text(start)}")


def _schema(context: StatementContext, path: tuple[str, ...]) -> str:
    if context.session.source_named(path[0]):
        raise targets.read_only(path[0])
    if len(path) > 1:
        raise QueryError(f"There is no database named {path[0]}")
    targets.require_unreserved(path[0])
    return f"{quote(context.local.instance.home)}.{quote(path[0])}"


def _check_macro(context: StatementContext, name: str) -> None:
    """DuckDB expands a macro by itself, so the planner never sees the tables in its body."""
    require_new_function(name)
    for overload in context.words.items():
        overload.until("as")
        overload.expect("as")
        table, body = overload.take("table"), overload.rest()
        query = f"{'' if table else 'SELECT '}{body}"  # in which query_table may take a parameter
        if body.mentions("from") and context.reads_database(query, as_typed=True):
            raise QueryError(f"The macro {name} cannot read a database. Use a view")
