"""What the catalog says of a table, as the optimizer wants it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import takewhile
from typing import Any, NamedTuple

from thalweg.algebra.types import DOUBLE, Family, SqlType
from thalweg.engines.postgres.catalog.fields import (
    PostgresField,
    as_number,
    copy_of,
    stored_type,
    usual_decimal,
)
from thalweg.engines.postgres.catalog.statistics import statistics
from thalweg.engines.postgres.conversion_errors import Place
from thalweg.engines.postgres.literals import type_name
from thalweg.engines.sql.catalog.index_order import IndexKey, IndexOrder, usable_orders
from thalweg.engines.sql.catalog.tables import StoredTable

Json = Mapping[str, Any]

_NAME = r'("(?:[^"]|"")+"|\w+)'
_FOLDED = re.compile(rf"(lower|upper)\(\(?{_NAME}(?:\)::text)?\)")
_JSON_FIELD = re.compile(rf"\(+{_NAME}((?: ->>? '[^']*'::text\))+)\)*")

_JSON_PATH = re.compile(rf"\(+{_NAME} #>> '\{{([\w,]+)\}}'::text\[\]\)+")


class Freshness(Enum):
    """Of the server's statistics."""

    CURRENT = auto()
    DOUBTFUL = auto()  # many rows have changed since, by a count that may itself be behind
    STALE = auto()  # there are none, or the table has outgrown them


class Sampling(NamedTuple):
    pages: int | None  # None for a parent, whose partitions hold them
    freshness: Freshness


@dataclass(frozen=True, eq=False, repr=False)
class PostgresTable(StoredTable):
    oid: int = 0  # zero for a native query
    relation: str = ""  # its quoted name, which the reference may wrap
    unchanged: str = "TRUE"  # a condition that holds while the table is as described here
    same_size: str = ""  # one that holds while it is near the size that it has here
    sampling: Sampling | None = None  # None if it cannot be sampled cheaply
    lockable: bool = False  # by LOCK TABLE, which needs a grant on the whole table
    self_contained: bool = False  # reading it reads no other table, as a view or a parent does
    pages: int = 0  # zero unless its rows can be selected by `ctid`
    toasted: bool = False  # some values are stored outside its pages
    hashed_by: str | None = None  # its partition key, if a range of that prunes nothing


def make_field(
    column: Json, table: str, declared: SqlType | None, in_view: bool = False
) -> PostgresField:
    stored = stored_type(column["chain"], column.get("dimensions", 0))
    prepare = "{0}"
    if declared is None or declared.family is not Family.TEXT:
        stored, prepare = as_number(stored)
    if declared is None and column.get("inexact"):
        declared = DOUBLE  # as DuckDB's own `avg` and `/` give
    inferred = column.get("inferred") or usual_decimal(stored)
    type, read, carried = copy_of(stored, Place(table, column["name"]), declared, inferred)
    collation, bytewise = column["collation"] or (None, True)
    if column.get("foreign") and type.family is Family.TEXT:
        # The other server compares by its own column's type, which may be anything.
        in_view, bytewise = True, False
    if collation and (carried or type.family in (Family.TEXT, Family.JSON)):
        # The default collation tells all strings apart, and cannot clash with another column's.
        read = f'({read} COLLATE "default")'
    if in_view and (stored.name == "citext" or not bytewise) and type.family is Family.TEXT:
        # A subquery keeps a test from moving below the view's GROUP BY, to split a group there.
        # Nor is a subquery ever passed on to a foreign server.
        read = f"(SELECT {read})"
    return PostgresField(
        column["name"],
        type,
        stored_type=column["declared"],
        collation=collation,
        read=read,
        stored=stored,
        prepare=prepare,
        table=table,
        carried=carried,
        inferred=inferred is not None and declared is None,
        bytewise=bytewise,
        in_view=in_view,
    )


def usual_field(table: str, name: str, type: SqlType, indexed: bool) -> PostgresField:
    """For a declared column, which is described here as the server's catalog would describe it."""
    stored = "jsonb" if type.family is Family.JSON else type_name(type) or "text"
    modifier = (type.precision << 16 | type.scale) + 4 if type.precision else -1
    chain = [("base", stored, modifier, None)]
    column = {"name": name, "chain": chain, "declared": stored, "collation": None}
    lookups = frozenset({"="} if indexed else ())
    return replace(make_field(column, table, type), lookups=lookups)


def completed(fields: Sequence[PostgresField], found: Json, rows: float) -> Iterator[PostgresField]:
    """The fields with their constraints, statistics and indexes."""
    index_keys = [key for order in index_orders(fields, found) for key in order]
    nulls_moved = {key.column for key in index_keys if key.nulls_first != key.descending}
    for field, column in zip(fields, found["columns"], strict=True):
        known = field.statistics
        if (row := (found["statistics"] or {}).get(field.name)) and not field.carried:
            padded = field.stored.name == "bpchar" and not field.stored.dimensions
            known = statistics(row, field.type, padded, rows)
        usable = found["indexes"] if field.prepare == "{0}" else None
        lookups = (_lookup(index, column) for index in usable or ())
        yield replace(
            field,
            statistics=known,
            nullable=field.carried or not (column["required"] and _enforces(found)),
            lookups=frozenset(filter(None, lookups)),
            index_moves_nulls=field.name in nulls_moved,
        )


def keys(fields: Sequence[PostgresField], found: Json) -> tuple[tuple[str, ...], ...]:
    """Copying can tell more values apart than the source does, but only a lossy cast fewer."""
    names = {
        column["number"]: field.name
        for field, column in zip(fields, found["columns"], strict=True)
        if not (field.carried or field.read.endswith("::float8"))
    }
    return tuple(
        tuple(names[number] for number in index["columns"])
        for index in found["indexes"] or ()
        if index["unique"] and _enforces(found) and all(n in names for n in index["columns"])
    )


def indexes(found: Json) -> tuple[tuple[str, ...], ...]:
    names = {column["number"]: column["name"] for column in found["columns"]}
    leading = (
        tuple(names[number] for number in takewhile(names.__contains__, index["columns"]))
        for index in found["indexes"] or ()
        if index["method"] == "btree" and not index["collated"]
    )
    return tuple(dict.fromkeys(filter(None, leading)))


def index_orders(fields: Sequence[PostgresField], found: Json) -> tuple[IndexOrder, ...]:
    """Text is sorted with COLLATE "C", which only an index of that collation serves."""
    if not _enforces(found):  # nor do its indexes hold those rows
        return ()
    sortable = {
        column["number"]: field.name
        for field, column in zip(fields, found["columns"], strict=True)
        if _is_sorted_as_stored(field)
    }

    def key(number: int, order: Json) -> IndexKey | None:
        if number not in sortable or not order["plain"]:
            return None
        return IndexKey(sortable[number], order["descending"], order["nulls_first"])

    trees = [index for index in found["indexes"] or () if index["method"] == "btree"]
    return usable_orders(map(key, index["columns"], index["orders"]) for index in trees)


def _is_sorted_as_stored(field: PostgresField) -> bool:
    if field.carried or field.prepare != "{0}":
        return False
    if field.type.family is Family.TEXT:  # reading it only changes its collation
        return field.stored.name in ("text", "varchar") and not field.stored.dimensions
    return field.read == "{0}"


def _enforces(found: Json) -> bool:
    """A parent's constraints do not bind tables that inherit from it, nor foreign rows."""
    return not (found["foreign"] or (found["inherited"] and found["kind"] == "r"))


def _lookup(index: Json, column: Json) -> str | None:
    if index["columns"][0] == column["number"] and not index["collated"]:
        return {"btree": "=", "hash": "=", "gin": "@>"}.get(index["method"])
    expression = index["expression"] or ""
    if index["method"] not in ("btree", "hash"):
        return None
    if (folded := _FOLDED.fullmatch(expression)) and _unquoted(folded[2]) == column["name"]:
        return folded[1]
    if (path := _JSON_FIELD.fullmatch(expression)) and _unquoted(path[1]) == column["name"]:
        return path_lookup(re.findall(r"'([^']*)'", path[2]))
    if (path := _JSON_PATH.fullmatch(expression)) and _unquoted(path[1]) == column["name"]:
        return path_lookup(path[2].split(","), "#>>")
    return None


def path_lookup(path: Sequence[str], operator: str = "->>") -> str:
    return ".".join([operator, *path])


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name
