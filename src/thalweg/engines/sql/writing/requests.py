"""A request as SQL, with its shipped rows and keys written into the text."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from thalweg.algebra.relations import Read, Relation, Scan, walk
from thalweg.algebra.scalars import KeyFilter
from thalweg.engines.interface import Request, Unshippable
from thalweg.engines.sql.dialect.dialect import Dialect, Scope
from thalweg.engines.sql.writing.writer import FromItem, Writer

if TYPE_CHECKING:
    import pyarrow as pa


class Share(NamedTuple):
    """The part of one leaf that a statement covers: a range of a table, or a batch of rows."""

    leaf: Relation
    range: str | None = None
    filter: KeyFilter | None = None
    rows: pa.Table | None = None  # keys for the filter, or else shipped rows


class RequestWriter(Writer):
    def __init__(self, dialect: Dialect, request: Request, share: Share | None = None) -> None:
        buffers = {
            read.buffer: FromItem(
                partial(
                    dialect.inline_table,
                    share.rows if share and share.leaf is read else request.shipped[read.buffer],
                    [column.type for column in read.stored],
                ),
                FromItem.positions(read.stored),
            )
            for read in _reads(request.relation)
        }
        super().__init__(dialect, buffers)
        self._key_filter = dialect.key_filter
        self._fence = dialect.fence
        self._request = request
        self._share = share

    def text(self) -> str:
        return self.statement(self._request.relation, self._request.columns)

    def table(self, scan: Scan) -> str:
        return self.dialect.stored_table(scan.table)

    def key_filter(self, scan: Scan, filter: KeyFilter, scope: Scope) -> str | None:
        if scan in self._request.probed and len(filter.args) > 1 and not self._batch(scan, filter):
            return None  # it would be a subquery, run again for each probe
        condition = self._among_keys(scan, filter, scope)
        # Hidden from the indexes of a probed table, or each probe might walk through all the keys.
        return f"({condition}) IS TRUE" if condition and scan in self._request.probed else condition

    def _batch(self, scan: Scan, filter: KeyFilter) -> Share | None:
        share = self._share
        return share if share and share.leaf is scan and share.filter is filter else None

    def _among_keys(self, scan: Scan, filter: KeyFilter, scope: Scope) -> str | None:
        if share := self._batch(scan, filter):
            return self._key_filter(filter, share.rows, scope)  # a batch cannot be dropped
        if (keys := self._request.keys.get(filter.key_set)) is None:
            return None
        try:
            return self._key_filter(filter, keys, scope) if len(keys) else "FALSE"
        except Unshippable:
            return None

    def fence(self, input: Relation) -> str:
        """Left to choose, a source might read the whole table again for each share."""
        return self._fence if self._share and input in self._request.probed else ""

    def restriction(self, scan: Scan, alias: str) -> str | None:
        share = self._share
        return share.range.format(alias) if share and share.leaf is scan and share.range else None


class OutlineWriter(Writer):
    """Writes what a plan shows: names stand for the rows and keys that are not known yet."""

    def __init__(self, dialect: Dialect, relation: Relation) -> None:
        reads = _reads(relation)
        super().__init__(
            dialect, {r.buffer: FromItem.named(f"<rows of {r.buffer}>", r.stored) for r in reads}
        )

    def key_filter(self, scan: Scan, filter: KeyFilter, scope: Scope) -> str:
        operands = ", ".join(self.dialect.scalar(arg, scope) for arg in filter.args)
        return f"({operands}) IN <keys of {filter.key_set.buffer}>"


def _reads(relation: Relation) -> Iterator[Read]:
    return (node for node in walk(relation) if isinstance(node, Read))
