"""Rows that are computed once, for several readers."""

from __future__ import annotations

from collections.abc import Iterable

from thalweg.algebra.relations import Read, Relation
from thalweg.algebra.scalars import Buffer, Column
from thalweg.binder.scope import Context


def stored(relation: Relation, name: str, context: Context) -> Buffer:
    context.shared.append((buffer := Buffer(name), relation))
    return buffer


def read(buffer: Buffer, columns: Iterable[Column]) -> tuple[Read, dict[Column, Column]]:
    """One more reader, and its own copy of each column."""
    copies = {column: Column(column.name, column.type) for column in columns}
    return Read(buffer, tuple(copies.values()), tuple(copies)), copies
