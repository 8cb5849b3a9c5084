"""Workbooks. A sheet is written out as CSV, so that its layout and types are found alike."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import TextIO

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from thalweg.cancellation import abandonable, checkpoint
from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.files.storage.text_encoding import private_copy
from thalweg.engines.duckdb.files.tabular.csv_file import DelimitedFile
from thalweg.engines.duckdb.files.tabular.csv_table import open_grids
from thalweg.engines.duckdb.files.tabular.formulas import rows_of_totals
from thalweg.engines.duckdb.files.tabular.layout import Layout
from thalweg.engines.duckdb.files.tabular.signature import Size, field, header_line, signed_size
from thalweg.engines.duckdb.files.tabular.totals import total_refusal
from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.sources import Contents
from thalweg.errors import SourceError

Grid = Sequence[Sequence[object]]
_DELIMITER = "\x1f"  # none that hints at a decimal separator


def open_workbooks(
    instance: Instance, paths: Sequence[str], options: Options, cleanup: ExitStack
) -> Contents:
    written = replace(options, delimiter=_DELIMITER, escape='"', encoding="utf-8")
    files = []
    for path in paths:
        size = signed_size(path)
        if size and size.nameless_columns and (options.header or options.skip or options.footer):
            size = None  # the user knows better
        rows, totals = abandonable(partial(_cells, path, options.sheet, is_signed=bool(size)))
        copy = private_copy(instance, path, "sheet.csv", cleanup)
        with copy.open("w", encoding="utf-8", newline="") as out:
            if size:
                _write_signed(out, rows := _restored(rows, size), options)
            else:
                _write_csv(out, rows, options)
        footer = options.footer or 0 if size else options.footer  # this sign is sure
        header = None if size and size.nameless_columns else options.header
        read_by = replace(written, footer=footer, header=header)
        files.append(file := DelimitedFile(instance, str(copy), read_by, path))
        if footer is None:
            for row in totals:
                if file.layout and row > file.layout.first_line:
                    raise total_refusal(path, row, is_last=row == len(rows))
        if file.layout and not options.decimal_separator:
            file.text_columns = _text_columns(rows, file.layout)
    return open_grids(instance, files, options, cleanup)


def _restored(rows: Grid, size: Size) -> Grid:
    """With names, and with the last rows and columns, which a sheet does not store if empty."""
    if size.nameless_columns:
        rows = [[f"column{at}" for at in range(size.nameless_columns)], *rows]
    rows = [*rows, *[()] * (size.rows + 1 - len(rows))]
    return [[*row, *[None] * (len(rows[0]) - len(row))] for row in rows]


def _write_signed(out: TextIO, rows: Grid, options: Options) -> None:
    """An export tells the empty string from NULL, which is a cell that it leaves out."""
    out.write(header_line(list(map(str, rows[0])), _DELIMITER, signed=True))
    for row in rows[1:]:
        checkpoint()
        cells = ("" if c is None else field(str(_as_text(c, options)), _DELIMITER) for c in row)
        out.write(_DELIMITER.join(cells) + "\n")


def _write_csv(out: TextIO, rows: Grid, options: Options) -> None:
    writer = csv.writer(out, delimiter=_DELIMITER, lineterminator="\n")
    for row in rows:
        checkpoint()
        cells = [_as_text(cell, options) for cell in row]
        if any("\r" in cell for cell in cells if isinstance(cell, str)):  # csv leaves it bare
            texts = (text and field(text, _DELIMITER) for text in map(str, cells))
            out.write(_DELIMITER.join(texts) + "\n")
        else:
            writer.writerow([] if cells == [""] else cells)  # which would be an empty string


def _cells(path: str, sheet: str | int | None, is_signed: bool) -> tuple[Grid, list[int]]:
    """The rows, and the numbers of those whose formulas add up others."""
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            totals = rows_of_totals(path, name := _sheet_name(path, workbook, sheet))
            if is_signed:
                cells = _load(workbook, name).to_python(skip_empty_area=False, empty_as_none=True)
                return cells, totals
            try:
                rows = _with_merged_labels(workbook.get_sheet_by_name(name, load_merged_cells=True))
            except MergedCellsNotSupported:  # as in .ods
                rows = _load(workbook, name).to_python(skip_empty_area=False)
            return rows, totals
    except CalamineError as error:
        raise SourceError(f"{path} is no workbook: {error}") from error


def _with_merged_labels(sheet: CalamineSheet) -> Grid:
    """A label that spans rows is that of each. An amount that does must count only once."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        label = rows[top][left] if top < len(rows) and left < len(rows[top]) else ""
        if not isinstance(label, int | float):
            for row in rows[top + 1 : bottom + 1]:
                if left < len(row) and any(cell != "" for cell in row):
                    row[left] = label
    return rows


def _text_columns(rows: Grid, layout: Layout) -> set[str]:
    data = rows[layout.first_line - 1 + bool(layout.header) :]
    return {
        name
        for at, name in enumerate(layout.names)
        if all(isinstance(row[at], str | None) for row in data)
    }


def _load(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _sheet_name(path: str, workbook: CalamineWorkbook, sheet: str | int | None) -> str:
    names = workbook.sheet_names
    if sheet is None:
        visible = [
            s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible
        ]
        if len(visible) > 1:  # a sheet of notes, one column wide, yields to a table
            widths = {name: _load(workbook, name).width for name in visible}
            least = min(max(widths.values()), 2)
            visible = [name for name in visible if widths[name] >= least]
        if len(visible) > 1:
            raise SourceError(f"{path} has several sheets. Pass sheet= with one of {visible}")
        return (visible or names)[0]
    if isinstance(sheet, int) and sheet < len(names):
        return names[sheet]
    if isinstance(sheet, str) and sheet in names:
        return sheet
    raise SourceError(f"{path} has no sheet {sheet!r}. Pass sheet= with one of {names}")


def _as_text(cell: object, options: Options) -> object:
    """A workbook holds every number as a float, and the whole ones stand for integers."""
    if isinstance(cell, timedelta):
        return f"PT{cell.total_seconds():f}S"
    if not isinstance(cell, float):
        return cell
    if cell.is_integer() and abs(cell) < 1e15:
        return int(cell)
    return repr(cell).replace(".", options.decimal_separator or ".")
