"""A result as an Excel workbook. What Excel would alter is written as text."""

from __future__ import annotations

from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import xlsxwriter
from xlsxwriter.exceptions import XlsxWriterException

from thalweg.cancellation import abandonable
from thalweg.engines.duckdb.files.tabular.signature import Size, sign_workbook
from thalweg.errors import DataError, Error
from thalweg.forking import temporary_folder
from thalweg.secrecy import shown
from thalweg.session.output.display import is_number
from thalweg.session.output.rows import RowSource

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_576, 16_384, 32_767
_STYLES = {
    "DATE": "yyyy-mm-dd",
    "TIME": "hh:mm:ss",
    "TIMESTAMP": "yyyy-mm-dd hh:mm:ss",
    "TIMESTAMP WITH TIME ZONE": "yyyy-mm-dd hh:mm:ss",
}


def refuse_losing_sheets(path: Path, sheet: object) -> None:
    """A workbook is written whole. With no name given, its only sheet is the one that is meant."""
    if not path.is_file() or not path.stat().st_size:
        return
    advice = "Write to another file, or delete this one first"
    try:
        with ZipFile(path) as book:
            listed = ElementTree.fromstring(book.read("xl/workbook.xml"))
    except (BadZipFile, KeyError, ElementTree.ParseError):  # it may be encrypted
        raise Error(f"Cannot write {shown(path)}: its sheets cannot be listed. {advice}") from None
    names = [found.get("name", "") for found in listed.iterfind("{*}sheets/{*}sheet")]
    if sheet is None and len(names) == 1:
        return
    if lost := [name for name in names if sheet is None or name.lower() != str(sheet).lower()]:
        sheets = f"{'sheets' if len(lost) > 1 else 'sheet'} {', '.join(map(repr, lost))}"
        raise Error(f"Cannot write {shown(path)}: it would lose the {sheets}. {advice}")


def write_workbook(
    result: RowSource, path: Path, sheet: str = "Sheet1", header: bool = True
) -> int:
    if len(result.columns) > MAX_COLUMNS:
        raise DataError(f"A worksheet holds at most {MAX_COLUMNS:,} columns")
    try:
        with temporary_folder() as folder:
            options = {"constant_memory": True, "tmpdir": str(folder), "use_zip64": True}
            book = xlsxwriter.Workbook(path, options)
            page = book.add_worksheet(str(sheet))
            with page.row_data_fh:  # only a finished workbook would close it
                _fill(book, page, result, header)
                abandonable(book.close)  # which compresses all the rows
        if path.is_file():
            sign_workbook(path, Size(result.rows_read, 0 if header else len(result.columns)))
    except XlsxWriterException as error:
        raise Error(f"Cannot write the workbook: {error}") from error
    return result.rows_read


def _fill(book: Any, page: Any, result: RowSource, header: bool) -> None:
    styles = [book.add_format({"num_format": _STYLES.get(t, "General")}) for t in result.types]
    for column, (name, type) in enumerate(zip(result.columns, result.types, strict=True)):
        page.set_column(column, column, max(len(name), len(_STYLES.get(type, "")), 10) + 2)
        if header:
            _write_text(page, 0, column, name, book.add_format({"bold": True}))
    page.freeze_panes(int(header), 0)
    select = ", ".join(_cell(f"#{n}", type) for n, type in enumerate(result.types, 1))
    rows = (row for batch in result.projected(select) for row in batch)
    for line, row in enumerate(rows, int(header)):
        if line >= MAX_ROWS:
            raise DataError(f"A worksheet holds at most {MAX_ROWS:,} rows. Use Parquet or CSV")
        for column, (value, text) in enumerate(zip(row[::2], row[1::2], strict=True)):
            if value is not None:
                page.write(line, column, value, styles[column])
            elif text is not None:
                if len(text) > MAX_CHARACTERS:
                    name = result.columns[column]
                    raise DataError(
                        f"{name} has a value past Excel's {MAX_CHARACTERS:,} characters"
                    )
                _write_text(page, line, column, text, None)


def _write_text(page: Any, line: int, column: int, text: str, style: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take it for the markup of rich text, and copy it into the sheet.
        page.write_rich_string(line, column, text[:1], text[1:2], text[2:])
    else:
        page.write_string(line, column, text, style)


def _cell(column: str, type: str) -> str:
    """SQL for the value that Excel can hold, if there is one, and for its text."""
    if type in ("FLOAT", "DOUBLE"):
        value = f"CASE WHEN isfinite({column}) THEN {column}::VARCHAR::DOUBLE END"
    elif is_number(type):  # Excel keeps 15 digits
        digits = f"length(trim(replace({column}::VARCHAR, '.', ''), '-0'))"
        value = f"CASE WHEN {digits} <= 15 THEN {column}::VARCHAR::DOUBLE END"
    elif type == "TIME":
        value = f"epoch({column}) / 86400"
    elif type in _STYLES:  # its calendar is wrong before March 1900
        days = f"epoch({column}::TIMESTAMP) / 86400 + 25569"
        value = f"CASE WHEN {column} >= '1900-03-01' AND {column} < '10000-01-01' THEN {days} END"
    else:
        value = column if type == "BOOLEAN" else "NULL"
    return f"{value}, {column}::VARCHAR"
