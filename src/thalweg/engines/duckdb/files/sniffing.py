"""Asking DuckDB's sniffer for a file's delimiter, and checking its answer.

Left to itself, the sniffer explains away whatever does not fit: it skips the rows above a ragged
one, or calls the file one column. So it may skip nothing here, and sees no title or blank line.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import duckdb

from thalweg.engines.duckdb.files.listing import literally
from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.quoting import table_function
from thalweg.errors import SourceError

_DELIMITERS = ",;\t|"  # those that the sniffer tries
_TITLE_LINES = 10


class Dialect(NamedTuple):
    delimiter: str
    quote: str
    escape: str


def sniff(instance: Instance, path: str, head: Sequence[str], options: Options) -> Dialect:
    quote = options.quote
    given = options.delimiter or (
        "\t" if ".tsv" in path.lower()[-9:] and "\t" in "".join(head) else None
    )
    marks = set((given or _DELIMITERS) + quote)
    comment = options.comment or ()
    lines = [
        line.rstrip("\r\n") for line in head if marks & set(line) and not line.startswith(comment)
    ]
    while quote and "".join(lines).count(quote) % 2 and len(lines) > 1:  # cut inside a field
        lines.pop()

    def ask(lines: Sequence[str], delimiter: str | None, lenient: bool = False) -> Dialect | None:
        return _ask(instance, lines, options, delimiter, lenient)

    for start in range(min(_TITLE_LINES, len(lines))):
        if found := ask(lines[start:], given):
            for rival in ";\t" if found.delimiter == "," and not given else "":
                if rival in lines[start] and ask(lines[start:], rival):
                    raise SourceError(
                        f"Both ',' and {rival!r} split {path} evenly. Pass the right delimiter="
                    )
            return found
    return (ask(lines, given, lenient=True) if lines else None) or Dialect(
        given or ",", quote, options.escape or quote
    )


def _ask(
    instance: Instance, lines: Sequence[str], options: Options, delimiter: str | None, lenient: bool
) -> Dialect | None:
    """The dialect that splits these lines evenly, into more than one column."""
    sample = instance.private_path()
    sample.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="")
    call = table_function(
        "sniff_csv",
        *literally([str(sample)]),
        delim=delimiter,
        quote=options.quote,
        escape=options.escape,
        skip=0,
        comment="",
        header=True,
        all_varchar=True,
        ignore_errors=lenient,
    )
    try:
        [(found, escape, width)] = instance.run(
            f"SELECT Delimiter, Escape, len(Columns) FROM {call}"
        )
    except duckdb.InvalidInputException:
        return None
    finally:
        sample.unlink()
    escape = options.escape or (escape if escape == "\\" else options.quote)
    return Dialect(found, options.quote, escape) if width > 1 else None
