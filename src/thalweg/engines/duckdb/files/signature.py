"""The sign by which a file that Thalweg wrote says that each of its lines is a row.

The reader tidies what people leave in files: it drops empty rows and repeats of the header, and
asks about titles and totals. A result may hold such rows as data. Its header is then signed, by
quotes around the first name that needs none, which every other reader of CSV ignores:

    "id",name
    ,
    id,name

A workbook is always signed, by a comment on its archive, which any editor drops when it saves.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from os import PathLike
from zipfile import ZipFile, is_zipfile

from thalweg.engines.duckdb.files import long_csv

_NEEDS_QUOTES = '"\r\n#'  # beside the delimiter, as DuckDB writes
DELIMITERS = ",;\t|"  # those that are found with no option
_WORKBOOK_SIGN = b"Rows below the header: "


def header_line(names: Sequence[str], delimiter: str, *, signed: bool) -> str:
    plain = [name for name in names if not set(name) & set(delimiter + _NEEDS_QUOTES)]
    unquoted = set(plain[1:] if signed else plain)
    quoted = (n if n in unquoted else '"' + n.replace('"', '""') + '"' for n in names)
    return delimiter.join(quoted) + "\n"


def signed_delimiter(head: Sequence[str], delimiters: str) -> str | None:
    """The delimiter of a file that starts with these lines, if it is signed."""
    if not head or '"' not in head[0]:
        return None
    for delimiter in delimiters:
        reader = long_csv.reader(head, delimiter=delimiter)
        names = next(reader)
        header, below = "".join(head[: reader.line_num]), "".join(head[reader.line_num :])
        if (
            header == header_line(names, delimiter, signed=True)
            and not has_needless_quotes(below, delimiter)
            and all(len(row) in (0, len(names)) for row in list(reader)[:-1])  # the last may be cut
        ):
            return delimiter
    return None


def has_needless_quotes(text: str, delimiter: str) -> bool:
    """Whether its writer quotes by habit, so that `""` says no more than an empty field does."""
    plain = re.compile(f"[^{re.escape(delimiter)}{_NEEDS_QUOTES}]+")
    return any(map(plain.fullmatch, re.findall(r'"((?:[^"]++|"")*+)"', text)))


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
