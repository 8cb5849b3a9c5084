"""ATTACH, DETACH and SET."""

from __future__ import annotations

from typing import Any

from thalweg.binder.parsing.tokens import Words
from thalweg.engines.locations import has_keywords, scheme_of, trimmed
from thalweg.errors import QueryError
from thalweg.session.catalog.sources import default_name
from thalweg.session.output.result import Result
from thalweg.session.statements.context import StatementContext, evaluate

_TYPES = {"postgres": "postgresql", "postgresql": "postgresql", "mysql": "mysql"}


def attach(context: StatementContext) -> Result:
    words = context.words
    replace = words.take("or replace")
    words.take("database")
    optional = words.take("if not exists")
    location = trimmed(words.string())
    name = words.name() if words.take("as") else default_name(location)
    given = options(context, words.bracketed()) if words.at("(") else {}
    words.expect_end()
    if context.session.source_named(name) and not replace:
        if optional:
            return context.done()
        raise QueryError(f"A source named {name} is already attached. Use ATTACH OR REPLACE")
    given.pop("read_only", None)  # every source is
    kind = str(given.pop("type", "")).lower()
    is_url = scheme_of(location) is not None
    is_libpq = _TYPES.get(kind) == "postgresql" and has_keywords(location)
    if kind in _TYPES and not (is_url or is_libpq):
        raise QueryError(
            f"Write the address as a URL: {_TYPES[kind]}://user:password@host/database"
        )
    if kind == "sqlite" and not is_url:
        location = f"sqlite:///{location}"
    context.session.attach(name, location, **given)
    return context.done()


def detach(context: StatementContext) -> Result:
    words = context.words
    words.take("database")
    optional, name = words.take("if exists"), words.name()
    words.expect_end()
    if not optional or context.session.source_named(name):
        context.session.detach(name)
    return context.done()


def assign(context: StatementContext) -> Result:
    words = context.words
    words.take("global", "session")
    name = words.take("time zone") or words.name()
    words.take("=", "to")
    if not words:
        raise words.expected("a value")
    context.session.set(name, evaluate(words.rest(), context))
    return context.done()


def options(context: StatementContext, listed: Words) -> dict[str, Any]:
    """A list such as `FORMAT csv, HEADER`."""
    found = {}
    for item in listed.items():
        name = item.name().lower()
        item.take("=")
        found[name] = evaluate(item.rest(), context)
    return found
