"""The sign by which a file that Thalweg wrote says that each of its lines is a row.

The reader tidies what people leave in files: it drops empty rows and repeats of the header, and
asks about titles and totals. A result may hold such rows as data. Its header is then signed, by
quotes around one name that needs none, which every other reader of CSV ignores:

    "id",name
    ,
    id,name

Other writers quote every name, or those with spaces. So the first name with no space is chosen,
and a sign that leaves no name bare is doubted: its file is still searched for totals.

A workbook is always signed, by a comment on its archive, which any editor drops when it saves.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from os import PathLike
from typing import NamedTuple
from zipfile import ZipFile, is_zipfile

from thalweg.engines.duckdb.files.tabular import long_csv
from thalweg.engines.duckdb.files.tabular.rows import Row, is_value

_NEEDS_QUOTES = '"\r\n#'  # beside the delimiter, as DuckDB writes
DELIMITERS = ",;\t|"  # those that are found with no option
_QUOTED = r'"((?:[^"]++|"")*+)"'
_WORKBOOK_SIGN = rb"Rows(?: below the header)?: (\d{1,7})(?:\. Columns with no header: (\d{1,5}))?"


def header_line(names: Sequence[str], delimiter: str, *, signed: bool) -> str:
    fields = [field(name, delimiter) for name in names]
    plain = [at for at, name in enumerate(names) if fields[at] == name]
    if signed and plain:
        at = min(plain, key=lambda at: " " in names[at])
        fields[at] = f'"{names[at]}"'
    return delimiter.join(fields) + "\n"


def field(text: str, delimiter: str) -> str:
    """In quotes only if it needs them, as the empty string does."""
    is_plain = text and set(text).isdisjoint(delimiter + _NEEDS_QUOTES)
    return text if is_plain else '"' + text.replace('"', '""') + '"'


def signed_delimiter(head: Sequence[str], named: str | None) -> str | None:
    """The delimiter of a file that starts with these lines, if it is signed."""
    if not head or '"' not in head[0]:
        return None
    for delimiter in named or DELIMITERS:
        reader = long_csv.reader(head, delimiter=delimiter)
        names = next(reader)
        header, below = "".join(head[: reader.line_num]), "".join(head[reader.line_num :])
        rows = list(reader)
        if below.count('"') % 2:  # the last is cut
            rows.pop()
        if (
            header == header_line(names, delimiter, signed=True)
            and all(names)
            and (len(names) > 1 or delimiter == (named or ","))  # any other splits no title either
            and not has_needless_quotes(below, delimiter)
            and all(len(row) in (0, len(names)) for row in rows)
        ):
            return delimiter
    return None


def is_surely_signed(header: Row) -> bool:
    """Whether no habit of quoting explains a signed header."""
    quotes_in_names = sum(name.count('"') for name in header.cells)
    quoted_names = header.text.count('"') // 2 - quotes_in_names
    return quoted_names < len(header.cells)


def has_needless_quotes(text: str, delimiter: str) -> bool:
    """Whether its writer quotes by habit, so that `""` says no more than an empty field does."""
    plain = re.compile(f"[^{re.escape(delimiter)}{_NEEDS_QUOTES}]+")
    return any(map(plain.fullmatch, re.findall(_QUOTED, text)))


def leaves_only_nulls_bare(header: Row | None, rows: Sequence[Row], delimiter: str) -> bool:
    """Whether every value is in quotes, as by FORCE_QUOTE, so that bare delimiters are a row.

    A spreadsheet may quote all of its text, but then its header too, and not its numbers and dates.
    Other writers quote every field, so `""` counts only beside a bare one.
    """
    texts = [row.text.rstrip("\r\n") for row in rows]
    if any(re.sub(_QUOTED, "", text).strip(delimiter) for text in texts):
        return False
    fields = [found for text in texts for found in re.findall(_QUOTED, text)]
    if "" in fields and len(fields) == sum(len(row.cells) for row in rows):
        return False
    is_header_bare = header is not None and not header.text.startswith('"')
    is_forced = is_header_bare and has_needless_quotes("".join(texts), delimiter)
    return is_forced or any(map(is_value, fields))


class Size(NamedTuple):
    rows: int  # of data
    nameless_columns: int = 0  # all of them, if there is no header


def sign_workbook(path: PathLike[str], size: Size) -> None:
    sign = f"Rows below the header: {size.rows}"
    if size.nameless_columns:
        sign = f"Rows: {size.rows}. Columns with no header: {size.nameless_columns}"
    with ZipFile(path, "a") as archive:
        archive.comment = sign.encode()


def signed_size(path: str) -> Size | None:
    if not is_zipfile(path):
        return None
    with ZipFile(path) as archive:
        found = re.fullmatch(_WORKBOOK_SIGN, archive.comment)
    return Size(int(found[1]), int(found[2] or 0)) if found else None
