"""Tables as information_schema describes them.

Each query names one table, so that the server opens no other.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from thalweg.engines.mysql.catalog.fields import StoredColumn
from thalweg.engines.mysql.driver.questions import Inquiry, Question
from thalweg.engines.mysql.literals import string
from thalweg.engines.sql.driver.inquiries import asking, both
from thalweg.engines.sql.quoting import backquoted

Path = tuple[str, str]  # a schema and a name

# Each server has its own way to hide an index, and skips the comment that is meant for the other.
_IS_IN_USE = "/*!80000 AND is_visible = 'YES' */ /*M!100600 AND ignored = 'NO' */"


class IndexColumn(NamedTuple):
    name: str  # of the index
    column: str | None  # None for an expression
    unique: bool
    ordered: bool
    direction: str | None  # "A" or "D". None if the index cannot give the column's order


class Definition(NamedTuple):
    """What plans rely on, among the columns that the account may select."""

    columns: tuple[StoredColumn, ...]
    indexes: tuple[IndexColumn, ...]
    storage: str | None  # the engine, which a view lacks


class Description(NamedTuple):
    path: Path
    definition: Definition
    rows: int | None  # by the server's running count
    distinct: dict[str, int]  # of the columns that lead an index
    is_partitioned: bool

    @property
    def reference(self) -> str:
        return ".".join(map(backquoted, self.path))


def is_at(path: Path) -> str:
    return f"table_schema = {string(path[0])} AND table_name = {string(path[1])}"


def describing(condition: str, counts_distinct: bool = False) -> list[str]:
    """The statements whose answers `descriptions` takes."""
    select = "SELECT table_schema, table_name,"
    distinct = "IF(seq_in_index = 1 AND sub_part IS NULL, cardinality, 0)"
    return [
        f"{select} engine, table_rows, create_options"
        f" FROM information_schema.tables WHERE {condition}",
        f"{select} column_name, data_type, column_type, is_nullable = 'YES',"
        " character_maximum_length, numeric_precision, numeric_scale,"
        " character_set_name, collation_name"
        f" FROM information_schema.columns WHERE {condition} AND privileges LIKE '%select%'"
        " ORDER BY ordinal_position",
        f"{select} index_name, column_name, NOT non_unique, index_type = 'BTREE',"
        f" IF(index_type = 'BTREE' AND sub_part IS NULL {_IS_IN_USE}, collation, NULL),"
        f" {distinct if counts_distinct else 0}"
        f" FROM information_schema.statistics WHERE {condition}"
        " ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index",
    ]


def descriptions(answers: Sequence[list[Any]]) -> dict[Path, Description]:
    tables, all_columns, all_indexes = answers
    found = {}
    for schema, name, storage, rows, options in tables:
        path = schema, name
        columns = [StoredColumn(*row[2:]) for row in all_columns if row[:2] == path]
        parts = [(IndexColumn(*row[2:-1]), row[-1]) for row in all_indexes if row[:2] == path]
        found[path] = Description(
            path,
            Definition(tuple(columns), tuple(part for part, _ in parts), storage),
            rows if storage else None,
            {part.column: int(count) for part, count in parts if part.column and count},
            is_partitioned="partitioned" in (options or ""),
        )
    return found


def find(schema: str, name: str) -> Inquiry[Description | None]:
    """An exact match wins over one that differs in case. A schema's case costs a round trip."""
    if not all(0 < ord(character) <= 0xFFFF for character in schema + name):
        return None  # no server can store such a name
    listing = Question(
        "SELECT schema_name FROM information_schema.schemata"
        f" WHERE {_ignoring_case('schema_name', schema)}"
    )
    found, _ = yield from both(_find_in(schema, name), asking(listing))
    for (other,) in listing.rows():
        if found is None and other != schema and other.lower() == schema.lower():
            found = yield from _find_in(other, name)
    return found


def _find_in(schema: str, name: str) -> Inquiry[Description | None]:
    """The server finds the stored spelling, and lists the schema only if it differs."""
    stored = "SELECT min(table_name) FROM information_schema.tables WHERE"
    in_schema = f"table_schema = {string(schema)}"
    spelling = Question(
        f"SELECT coalesce(({stored} {is_at((schema, name))}),"
        f" ({stored} {in_schema} AND {_ignoring_case('table_name', name)})) INTO @_name"
    )
    statements = describing(f"{in_schema} AND table_name = @_name", counts_distinct=True)
    yield (questions := [spelling, *map(Question, statements)])
    _, *answers = (question.rows() for question in questions)
    found = descriptions(answers).values()
    return next((table for table in found if table.path[1].lower() == name.lower()), None)


def _ignoring_case(column: str, name: str) -> str:
    """The server's capitals are not quite Python's, which have the last word."""
    return f"lower({column}) IN (lower({string(name)}), {string(name.lower())})"
