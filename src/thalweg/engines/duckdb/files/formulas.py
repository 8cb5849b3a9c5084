"""Formulas that a program wrote and no spreadsheet has computed. Their cells read as empty."""

from __future__ import annotations

import re
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from thalweg.errors import SourceError

_WORKBOOK, _RELATIONS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
# A formula whose saved value is the empty string has t="str".
_UNSAVED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)
_PIECE_BYTES = 1 << 22


def refuse_unsaved_formulas(path: str, sheet: str) -> None:
    if not is_zipfile(path):
        return
    with ZipFile(path) as book:
        if (part := _part_of(book, sheet)) is None:
            return
        with book.open(part) as xml:
            last_cell = b""
            while piece := xml.read(_PIECE_BYTES):
                text = last_cell + piece
                if b"</f>" in text and (found := _UNSAVED.search(text)):
                    raise SourceError(
                        f"cell {found[1].decode()} of {path} holds a formula with no saved value."
                        " Open the workbook in a spreadsheet program, and save it"
                    )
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
