"""The statements that pack a scan of one table, a run of its pages at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import ceil
from typing import NamedTuple
from weakref import WeakSet

from thalweg.algebra.relations import Scan
from thalweg.algebra.tables import Table
from thalweg.engines.interface import Request
from thalweg.engines.postgres.fetching.arrow_decoding import Wire
from thalweg.engines.postgres.fetching.column_packing import Packing
from thalweg.engines.postgres.fetching.expectations import expectation
from thalweg.engines.sql.dialect.dialect import Dialect
from thalweg.engines.sql.writing.requests import RequestWriter, Share, selected_from

_PACK_BYTES = 1 << 21  # past this, fresh memory for each pack costs more than further statements
_PACK_PAGES = range(128, 2048)
_RANGE = "\0"  # holds the place of a range of pages. No statement has this character

_surprising: WeakSet[Table] = WeakSet()  # whose values have belied an expectation


class Pages(NamedTuple):
    """A range of them. An end that is None is open."""

    start: int | None
    stop: int | None

    @property
    def condition(self) -> str:
        """As a template over the table's alias."""
        bounds = {">=": self.start, "<": self.stop}
        return " AND ".join(
            f"{{0}}.ctid {operator} '({page},0)'"
            for operator, page in bounds.items()
            if page is not None
        )


class PagePacks:
    def __init__(self, dialect: Dialect, request: Request, scan: Scan, wires: Sequence[Wire]):
        self.table = scan.table
        own = selected_from(scan, request)
        expected = {column: expectation(column, column in own) for column in request.columns}
        unguarded = [column for column in own if expected[column].fits_unguarded]
        share = Share(scan, f"{_RANGE}{{0}}{_RANGE}")
        self._guarded = RequestWriter(dialect, request, share).text()
        self._unguarded = RequestWriter(dialect, request, share, unguarded).text()
        self._sure = Packing(request, wires)
        self._hopeful = Packing(request, wires, expected=expected)

    def rows(self, pages: Pages) -> str:
        """The statement that gives them one by one."""
        return _within(self._guarded, pages)

    def attempts(self, pages: Pages) -> Iterator[tuple[str, Packing]]:
        """Statements that pack them, the cheapest first. Take the next only if one has failed."""
        hopeful = self._hopeful.statement(_within(self._unguarded, pages))
        sure = self._sure.statement(self.rows(pages))
        if hopeful != sure and self.table not in _surprising:
            yield hopeful, self._hopeful
            _surprising.add(self.table)
        yield sure, self._sure


def pack_size(result_bytes: float, pages: int, ways: int) -> int:
    """How many pages go into one pack, so that each part has the same number of packs."""
    most = min(ceil(_PACK_BYTES * pages / result_bytes), _PACK_PAGES.stop)
    packs = ways * ceil(pages / (most * ways))
    return max(ceil(pages / packs), _PACK_PAGES.start)


def _within(template: str, pages: Pages) -> str:
    """The template has the table's alias between two `_RANGE` marks, where the condition goes."""
    pieces = template.split(_RANGE)
    pieces[1::2] = map(pages.condition.format, pieces[1::2])
    return "".join(pieces)
