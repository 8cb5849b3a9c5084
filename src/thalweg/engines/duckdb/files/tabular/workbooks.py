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
from thalweg.engines.duckdb.files.tabular.signature import header_line, signed_rows
from thalweg.engines.duckdb.files.tabular.totals import total_refusal
from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.sources import Contents
from thalweg.errors import SourceError

_DELIMITER = "\x1f"  # none that hints at a decimal separator


def open_workbooks(
    instance: Instance, paths: Sequence[str], options: Options, cleanup: ExitStack
) -> Contents:
    written = replace(options, delimiter=_DELIMITER, escape='"', encoding="utf-8")
    files = []
    for path in paths:
        rows, totals = abandonable(partial(_cells, path, options.sheet))
        copy = private_copy(instance, path, "sheet.csv", cleanup)
        with copy.open("w", encoding="utf-8", newline="") as out:
            _write_csv(out, rows, signed := signed_rows(path), options)
        footer = options.footer if signed is None else options.footer or 0  # this sign is sure
        files.append(
            file := DelimitedFile(instance, str(copy), replace(written, footer=footer), path)
        )
        if footer is None:
            for row in totals:
                if file.layout and row > file.layout.first_line:
                    raise total_refusal(path, row, is_last=row == len(rows))
        if file.layout and not options.decimal_separator:
            file.text_columns = _text_columns(rows, file.layout)
    return open_grids(instance, files, options, cleanup)


def _write_csv(
    out: TextIO, rows: Sequence[Sequence[object]], signed: int | None, options: Options
) -> None:
    if signed is not None and rows:  # a sheet does not store its last rows if they are empty
        names, *rows = rows
        out.write(header_line(list(map(str, names)), _DELIMITER, signed=True))
        rows += [[""] * len(names)] * (signed - len(rows))
    writer = csv.writer(out, delimiter=_DELIMITER, lineterminator="\n")
    for row in rows:
        checkpoint()
        cells = [_as_text(cell, options) for cell in row]
        if any("\r" in cell for cell in cells if isinstance(cell, str)):  # csv leaves it bare
            out.write(header_line(list(map(str, cells)), _DELIMITER, signed=False))
        else:
            writer.writerow([] if cells == [""] else cells)  # which would be an empty string


def _cells(path: str, sheet: str | int | None) -> tuple[Sequence[Sequence[object]], list[int]]:
    """The rows, and the numbers of those whose formulas add up others."""
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            totals = rows_of_totals(path, name := _sheet_name(path, workbook, sheet))
            try:
                rows = _with_merged_labels(workbook.get_sheet_by_name(name, load_merged_cells=True))
            except MergedCellsNotSupported:  # as in .ods
                rows = _load(workbook, name).to_python(skip_empty_area=False)
            return rows, totals
    except CalamineError as error:
        raise SourceError(f"{path} is no workbook: {error}") from error


def _with_merged_labels(sheet: CalamineSheet) -> Sequence[Sequence[object]]:
    """A label that spans rows is that of each. An amount that does must count only once."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        label = rows[top][left] if top < len(rows) and left < len(rows[top]) else ""
        if not isinstance(label, int | float):
            for row in rows[top + 1 : bottom + 1]:
                if left < len(row) and any(cell != "" for cell in row):
                    row[left] = label
    return rows


def _text_columns(rows: Sequence[Sequence[object]], layout: Layout) -> set[str]:
    data = rows[layout.first_line - 1 + bool(layout.header) :]
    return {
        name
        for at, name in enumerate(layout.names)
        if all(isinstance(row[at], str) for row in data)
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
