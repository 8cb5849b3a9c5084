"""Asking DuckDB's sniffer for a file's delimiter, and checking its answer.

Left to itself, the sniffer explains away whatever does not fit: it skips the rows above a ragged
one, or calls the file one column. So it may skip nothing here, and sees no title or blank line.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import duckdb

from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.files.storage.listing import literally
from thalweg.engines.duckdb.files.tabular import long_csv
from thalweg.engines.duckdb.files.tabular.signature import DELIMITERS
from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.quoting import table_function
from thalweg.errors import SourceError

_TITLE_LINES = 10


class CsvDialect(NamedTuple):
    delimiter: str
    quote: str
    escape: str


def named_delimiter(path: str, head: Sequence[str], options: Options) -> str | None:
    """The one that the user or the file's name gives."""
    is_tsv = ".tsv" in os.path.basename(path).lower()
    is_split_otherwise = "\t" not in "".join(head) and head and set(head[0]) & set(DELIMITERS)
    return options.delimiter or ("\t" if is_tsv and not is_split_otherwise else None)


def sniff(
    instance: Instance | None, path: str, head: Sequence[str], options: Options
) -> CsvDialect:
    given = named_delimiter(path, head, options)
    default = CsvDialect(given or ",", options.quote, options.escape or options.quote)
    lines = _telling(head, given or DELIMITERS, options)
    if not instance or not lines or (given and options.escape):
        return default
    if evident := _evident_delimiter(lines, given or DELIMITERS, default):
        return default._replace(delimiter=evident)
    ask = partial(_ask, instance, options)
    for start in range(min(_TITLE_LINES, len(lines))):
        if found := ask(lines[start:], given):
            for rival in ";\t" if found.delimiter == "," and not given else "":
                if rival in lines[start] and ask(lines[start:], rival):
                    raise SourceError(
                        f"both ',' and {rival!r} split {path} evenly. Pass the right delimiter="
                    )
            return found
    return ask(lines, given, lenient=True) or default  # ragged: go by the first line


def _evident_delimiter(lines: Sequence[str], delimiters: str, default: CsvDialect) -> str | None:
    """The only one in the first line, if it splits all evenly. That spares a query a file."""
    present = [delimiter for delimiter in delimiters if delimiter in lines[0]]
    if len(present) != 1 or default[1:] != ('"', '"') or '\\"' in "".join(lines):
        return None
    widths = set(map(len, long_csv.reader(lines, delimiter=present[0])))
    return present[0] if len(widths) == 1 and widths != {1} else None


def _telling(head: Sequence[str], delimiters: str, options: Options) -> list[str]:
    """The lines that say something about the dialect, ending outside any quotes."""
    marks, comment = set(delimiters + options.quote), options.comment or ()
    lines = [x.rstrip("\r\n") for x in head if marks.intersection(x) and not x.startswith(comment)]
    while len(lines) > 1 and _ends_in_quotes("\n".join(lines), options.quote):
        lines.pop()
    return lines


def _ends_in_quotes(text: str, quote: str) -> bool:
    """Whether or not a backslash escapes them."""
    quotes = text.count(quote) if quote else 0
    return quotes % 2 == 1 and text.count("\\" + quote) % 2 == 0


def _ask(
    instance: Instance,
    options: Options,
    lines: Sequence[str],
    delimiter: str | None,
    lenient: bool = False,
) -> CsvDialect | None:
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
    return CsvDialect(found, options.quote, escape) if width > 1 else None
