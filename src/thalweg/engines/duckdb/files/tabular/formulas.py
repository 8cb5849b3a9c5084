"""What a sheet's formulas tell: which rows are totals, and which cells were never computed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from thalweg.errors import SourceError

_WORKBOOK, _RELATIONS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
# A formula whose saved value is the empty string has t="str".
_UNSAVED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)
# Over a range of the cell's own column, as =SUM(B2:B9) in B10, or in the total row of a table.
_TOTAL = re.compile(
    rb'<c r="([A-Z]+)(\d+)"[^>]*><f[^>]*>(?:SUBTOTAL\(\d+,\w*\[[^]<]+\]'
    rb"|(?:SUM\(|AVERAGE\(|SUBTOTAL\(\d+,)\$?\1\$?\d+:\$?\1\$?\d+)\)</f>"
)
_PIECE_BYTES = 1 << 22


def rows_of_totals(path: str, sheet: str) -> list[int]:
    """Their numbers, from 1. A formula with no saved value is refused, since it reads as empty."""
    rows = []
    for xml in _pieces_with_formulas(path, sheet):
        if found := _UNSAVED.search(xml):
            raise SourceError(
                f"cell {found[1].decode()} of {path} holds a formula with no saved value."
                " Open the workbook in a spreadsheet program, and save it"
            )
        rows += [int(row) for _, row in _TOTAL.findall(xml)]
    return rows


def _pieces_with_formulas(path: str, sheet: str) -> Iterator[bytes]:
    if not is_zipfile(path):
        return
    with ZipFile(path) as book:
        if (part := _part_of(book, sheet)) is None:
            return
        with book.open(part) as xml:
            last_cell = b""
            while piece := xml.read(_PIECE_BYTES):
                text = last_cell + piece
                if b"</f>" in text:
                    yield text
                last_cell = text[text.rfind(b"<c ") :]


def _part_of(book: ZipFile, sheet: str) -> str | None:
    parts = book.namelist()
    if _WORKBOOK not in parts or _RELATIONS not in parts:
        return None
    sheets = ElementTree.fromstring(book.read(_WORKBOOK)).iterfind(".//{*}sheet")
    named = [found.attrib for found in sheets if found.get("name") == sheet]
    ids = {value for found in named for key, value in found.items() if key.endswith("}id")}
    relations = ElementTree.fromstring(book.read(_RELATIONS))
    targets = [found.get("Target", "").lstrip("/") for found in relations if found.get("Id") in ids]
    return next((part for part in parts for to in targets if part in (to, f"xl/{to}")), None)
