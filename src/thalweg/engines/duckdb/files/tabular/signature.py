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
from zipfile import ZipFile, is_zipfile

from thalweg.engines.duckdb.files.tabular import long_csv
from thalweg.engines.duckdb.files.tabular.rows import Row, is_value

_NEEDS_QUOTES = '"\r\n#'  # beside the delimiter, as DuckDB writes
DELIMITERS = ",;\t|"  # those that are found with no option
_WORKBOOK_SIGN = b"Rows below the header: "


def header_line(names: Sequence[str], delimiter: str, *, signed: bool) -> str:
    plain = [name for name in names if not set(name) & set(delimiter + _NEEDS_QUOTES)]
    plain.sort(key=lambda name: " " in name)
    unquoted = set(plain[1:] if signed else plain)
    quoted = (n if n in unquoted else '"' + n.replace('"', '""') + '"' for n in names)
    return delimiter.join(quoted) + "\n"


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
    return any(map(plain.fullmatch, re.findall(r'"((?:[^"]++|"")*+)"', text)))


def quotes_every_value(rows: Sequence[Row], delimiter: str) -> bool:
    """Whether only NULL is left bare, as by FORCE_QUOTE, so that bare delimiters are a row of data.

    A spreadsheet may quote all of its text, but not its numbers and dates.
    """
    for row in rows:
        quoted = ('"' + cell.replace('"', '""') + '"' if cell else "" for cell in row.cells)
        if row.text.rstrip("\r\n") != delimiter.join(quoted):
            return False
    return any(is_value(cell) for row in rows for cell in row.cells)


def sign_workbook(path: PathLike[str], rows: int) -> None:
    with ZipFile(path, "a") as archive:
        archive.comment = _WORKBOOK_SIGN + str(rows).encode()


def signed_rows(path: str) -> int | None:
    """How many rows a workbook has below its header, if it is signed."""
    if not is_zipfile(path):
        return None
    with ZipFile(path) as archive:
        found = re.fullmatch(_WORKBOOK_SIGN + rb"(\d{1,7})", archive.comment)
    return int(found[1]) if found else None
