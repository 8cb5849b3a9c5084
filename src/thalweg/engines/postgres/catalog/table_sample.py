"""SQL that picks some rows of a table, from a few hundred of its pages however large it is."""

from __future__ import annotations

from math import ceil

from thalweg.engines.postgres.catalog.tables import PostgresTable

_PAGES = 400
_PAGE_BYTES, _ROW_HEADER_BYTES = 8192, 28
_HASHES = 1 << 16


def table_sample(table: PostgresTable, pages: int | None, rows: int) -> tuple[str, float]:
    """What follows FROM for about so many rows of the table `t`, and their share of it.

    Neighbouring rows are alike, so it takes a few rows from each of many pages.
    """
    # One seed would pick the same page numbers in every partition.
    seed = "" if pages is None else "REPEATABLE (0)"
    if pages is None:
        row_bytes = _ROW_HEADER_BYTES + sum([field.type.width for field in table.fields])
        pages = ceil(table.rows * row_bytes / _PAGE_BYTES)
    of_pages = min(1.0, _PAGES / max(pages, 1))
    hashes = min(ceil(_HASHES * rows / (table.rows * of_pages)), _HASHES)
    clauses = (
        f"{table.relation} AS t TABLESAMPLE SYSTEM ({100 * of_pages:.12f}) {seed}"
        f" WHERE hashtid(t.ctid) & {_HASHES - 1} < {hashes}"
    )
    return clauses, of_pages * hashes / _HASHES
