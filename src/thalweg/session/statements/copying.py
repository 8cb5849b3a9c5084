"""COPY, from a query to a file, or from a file to a local table."""

from __future__ import annotations

from thalweg.session import export
from thalweg.session.result import Result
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
            with call.writing():
                result = call.execute(f"COPY {existing_table(call, path)} {words.text(rest)}")
            result.has_written = True
            return result
    words.expect("to")
    destination = words.string()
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
