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
from thalweg.session.statements.call import Call, evaluate
from thalweg.session.statements.targets import existing_table


def copy(call: Call) -> Result:
    words = call.words
    if words.at("("):
        query = str(words.bracketed())
    else:
        path = words.path()
        table, rest = words.text(1, words.position), words.position
        query = f"SELECT {words.bracketed() if words.at('(') else '*'} FROM {table}"
        if words.at("from"):
            call.require_writable()
            with call.writing():
                result = call.execute(f"COPY {existing_table(call, path)} {words.text(rest)}")
            result.has_written = True
            return result
    words.expect("to")
    destination, call = _destination(call)
    words.take("with")
    listed = list(words.bracketed().items()) if words.at("(") else []
    words.expect_end()
    options = {item.name().lower(): item.rest() for item in listed}
    format = str(evaluate(options["format"], call)).lower() if "format" in options else None
    if remote := cluster_copy.destination_of(call, destination, format, options):
        return cluster_copy.copy(call, query, remote)
    with call.query(query) as rows:
        if (format or export.format_of(destination)) != "xlsx":
            count = export.copy(rows, destination, {k: str(v) for k, v in options.items()})
        else:
            chosen = {k: evaluate(v, call) for k, v in options.items() if k != "format"}
            count = export.write(rows, destination, "xlsx", **chosen)
    return call.done(count, rows.stats)


def _destination(call: Call) -> tuple[str, Call]:
    """The path after TO, and the call with only the parameters that are left for its query."""
    words, given = call.words, call.parameters
    earlier = [token.text for token in words.tokens[: words.position]]
    if not (mark := words.take("$", "?")):
        return words.string(), call
    key = words.peek() if mark == "$" else str(earlier.count("?") + 1)
    words.position += mark == "$"
    is_shared = ("$", key) in pairwise(map(str.lower, earlier))
    path: object = None
    if isinstance(given, Mapping):
        path = next((value for name, value in given.items() if str(name).lower() == key), None)
        left = {n: value for n, value in given.items() if is_shared or str(n).lower() != key}
        call = replace(call, parameters=left or None)
    elif given and key.isdecimal() and 0 < int(key) <= len(given):
        path = given[int(key) - 1]
        if not is_shared:
            if int(key) < len(given):
                raise QueryError("The path after TO must be the last of the parameters")
            call = replace(call, parameters=given[:-1] or None)
    if not isinstance(path, str | os.PathLike):
        raise QueryError("The parameter after TO needs a path as its value")
    return os.fsdecode(path), call
