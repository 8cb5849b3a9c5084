"""COPY, from a query to a file, or from a file to a local table."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

from thalweg.errors import QueryError
from thalweg.session.output import export
from thalweg.session.output.result import Result
from thalweg.session.statements import cluster_copy
from thalweg.session.statements.context import StatementContext, evaluate
from thalweg.session.statements.targets import existing_table


def copy(context: StatementContext) -> Result:
    words = context.words
    if words.at("("):
        query = str(words.bracketed())
    else:
        path = words.path()
        table, rest = words.text(1, words.position), words.position
        query = f"SELECT {words.bracketed() if words.at('(') else '*'} FROM {table}"
        if words.at("from"):
            context.require_writable()
            with context.writing():
                result = context.execute(f"COPY {existing_table(context, path)} {words.text(rest)}")
            result.has_written = True
            return result
    words.expect("to")
    destination, context = _destination(context)
    words.take("with")
    listed = list(words.bracketed().items()) if words.at("(") else []
    words.expect_end()
    options = {item.name().lower(): item.rest() for item in listed}
    format = str(evaluate(options["format"], context)).lower() if "format" in options else None
    if remote := cluster_copy.destination_of(context, destination, format, options):
        return cluster_copy.copy(context, query, remote)
    with context.query(query) as rows:
        if (format or export.format_of(destination)) != "xlsx":
            count = export.copy(rows, destination, {k: str(v) for k, v in options.items()})
        else:
            chosen = {k: evaluate(v, context) for k, v in options.items() if k != "format"}
            count = export.write(rows, destination, "xlsx", **chosen)
    return context.done(count, rows.stats)


def _destination(context: StatementContext) -> tuple[str, StatementContext]:
    """The path after TO, and the call with only the parameters that are left for its query."""
    words, given = context.words, context.parameters
    earlier = [token.text for token in words.tokens[: words.position]]
    if not (mark := words.take("$", "?")):
        return words.string(), context
    key = words.peek() if mark == "$" else str(earlier.count("?") + 1)
    words.position += mark == "$"
    is_shared = ("$", key) in pairwise(map(str.lower, earlier))
    path: object = None
    if isinstance(given, Mapping):
        path = next((value for name, value in given.items() if str(name).lower() == key), None)
        left = {n: value for n, value in given.items() if is_shared or str(n).lower() != key}
        context = replace(context, parameters=left or None)
    elif given and key.isdecimal() and 0 < int(key) <= len(given):
        path = given[int(key) - 1]
        if not is_shared:
            if int(key) < len(given):
                raise QueryError("The path after TO must be the last of the parameters")
            context = replace(context, parameters=given[:-1] or None)
    if not isinstance(path, str | os.PathLike):
        raise QueryError("The parameter after TO needs a path as its value")
    return os.fsdecode(path), context
