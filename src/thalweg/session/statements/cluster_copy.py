"""A COPY to a path that a cluster can see, which that cluster writes."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from thalweg.algebra.relations import Destination
from thalweg.binder import parse
from thalweg.binder.parsing.tokens import Words
from thalweg.errors import QueryError
from thalweg.session.output import export
from thalweg.session.output.result import Result
from thalweg.session.statements.context import StatementContext, evaluate

_OPTIONS = {"parquet": (), "csv": ("header", "delimiter"), "json": ()}
_BY_SUFFIX = {"tsv": ("csv", {"delimiter": "\t"}), "jsonl": ("json", {})}


def destination_of(
    context: StatementContext, path: str, format: str | None, options: Mapping[str, Words]
) -> Destination | None:
    """None where the client writes: no cluster sees the path, or it is a workbook."""
    writer = next((e.name for e in context.session.catalog.engines.values() if e.sees(path)), None)
    format = format or export.format_of(path) or "csv"
    format, implied = _BY_SUFFIX.get(format, (format, {}))
    if writer is None or format not in _OPTIONS:
        return None
    known = ("format", "compression", "partition_by", *_OPTIONS[format])
    for name in options.keys() - known:
        raise QueryError(f"{writer} writes {path}, and takes {', '.join(known)}, but not {name}")
    chosen = {"compression": "gzip"} if path.lower().endswith(".gz") else {}
    for name in options.keys() - {"format", "partition_by"}:
        chosen[name] = str(evaluate(options[name], context))
    partitions: tuple[str, ...] = ()
    if (listed := options.get("partition_by")) is not None:
        items = listed.bracketed().items() if listed.at("(") else [listed]
        partitions = tuple(item.name() for item in items)
    return Destination(writer, path, format, partitions, tuple((implied | chosen).items()))


def copy(context: StatementContext, query: str, destination: Destination) -> Result:
    statement, *others = parse(query)
    if others or statement.kind != "query":
        raise QueryError("Expected a query")
    start = partial(
        context.pipeline.start_query, statement, context.parameters, context.hints, destination
    )
    with Result(start) as written:
        [(count,)] = written.fetchall()
    return context.done(count, written.stats)
