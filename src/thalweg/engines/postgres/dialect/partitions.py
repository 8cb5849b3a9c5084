"""Test many keys against many partitions without handing the keys to each one.

The server copies a scan's conditions to every partition, child table or branch of a view. It then
estimates and hashes each copy of `id = ANY(keys)`, so time and memory grow with keys times
partitions. Such a condition goes above a fence instead, where there is one copy:

    FROM (SELECT id, total FROM orders AS t WHERE id >= 7 AND id <= 9000 OFFSET 0) AS t
    WHERE id = ANY(keys)

Where an index finds the rows sooner than a scan, the keys are also joined in below the fence.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from thalweg.algebra.relations import Scan
from thalweg.algebra.scalars import Column, KeyFilter, Literal, predicate
from thalweg.algebra.tables import Table
from thalweg.algebra.types import VARCHAR, Family, SqlType
from thalweg.engines.interface import Unshippable
from thalweg.engines.postgres import literals
from thalweg.engines.postgres.catalog.fields import field_of
from thalweg.engines.postgres.catalog.tables import PostgresTable
from thalweg.engines.postgres.dialect.index_conditions import indexed
from thalweg.engines.sql.dialect.dialect import Dialect, ScanTest, Scope
from thalweg.engines.sql.driver.arrays import texts

# On PostgreSQL 15, one copy of one key takes about 1.5 microseconds and 360 bytes to plan.
_FEW_KEYS = 32  # their copies cost less than the partition's own plan
_FEW_PARTITIONS = 4
_FEW_COPIES, _MOST_COPIES = 10_000, 250_000
# What each of these costs, as a number of rows scanned.
_COPY_ROWS, _PROBE_ROWS, _SKIPPED_PARTITION_ROWS = 20, 80, 2

_RANGED = (Family.INTEGER, Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ)
EXACT = (*_RANGED, Family.DECIMAL, Family.TEXT, Family.UUID)  # whose equal values are identical
_INTEGERS = {"int2", "int4", "int8"}


class _Keys(NamedTuple):
    """The distinct values, of which a column must have one."""

    column: Column
    type: SqlType
    size: int
    array: str
    extremes: str | None  # an array of the least and the greatest


def is_bulky(table: Table, test: ScanTest) -> bool:
    """Whether a copy of a condition for each partition would cost too much."""
    if table.partitions <= _FEW_PARTITIONS or (count := test.constants) <= _FEW_KEYS:
        return False
    reached = [table.partitions_reached(_name(column), count) for column in test.sought]
    copies = count * min(reached, default=table.partitions)
    return copies > max(_FEW_COPIES, min(_MOST_COPIES, table.rows / _COPY_ROWS))


def fenced_scan(
    dialect: Dialect,
    scan: Scan,
    alias: str,
    tests: Sequence[ScanTest],
    scope: Scope,
    is_joined: bool,
) -> tuple[str, list[str]] | None:
    table = scan.table
    if not (bulky := [test for test in tests if is_bulky(table, test)]):
        return None
    # A condition that can fail must not see the rows that the keys rule out.
    above = [test for test in tests if test.predicate.fallible or is_bulky(table, test)]
    below = [test.sql for test in tests if test not in above]
    key_sets = [keys for test in bulky for keys in _key_sets(test)]
    names = dict.fromkeys(dialect.quote(_name(column)) for column in scan.columns)
    listed = ", ".join(f"{alias}.{name}" for name in names)

    def select(source: str, conditions: Sequence[str], tail: str = dialect.fence) -> str:
        where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
        return f"(SELECT {listed} FROM {source}{where}{tail}) AS {alias}"

    source = f"{dialect.stored_table(table)} AS {alias}"
    for keys in key_sets:
        if _range_may_prune(table, keys.column):
            below += _bounds(keys, scope)
    if best := _worth_probing(dialect, table, key_sets):
        key, rows = Column("key", best.type), f"(SELECT unnest({best.array}) AS c0) AS {alias}_keys"
        equal = predicate("=", best.column, key)
        below.append(dialect.condition(equal, scope | Scope({key: f"{alias}_keys.c0"})))
        if must_probe(dialect, table, best.column, best.type, best.size):
            source, below = f"LATERAL {select(source, below)}", []
        source = f"{rows}, {source}"
    return select(source, below), [_lean(test, scope, is_joined) for test in above]


def _lean(test: ScanTest, scope: Scope, is_joined: bool) -> str:
    """A condition in the form that takes the least memory to parse and to plan."""
    sql = test.sql
    if test.keys is None:
        for keys in _key_sets(test):
            field = field_of(keys.column)
            if field and field.read == "{0}" and keys.type.family is not Family.DECIMAL:  # or NaN
                sql = f"({scope.values[keys.column]} = ANY({keys.array}))"
    elif test.keys.num_columns > 1:
        return sql  # a subquery, which must stay a join
    # Even one estimate takes memory for each key, and only a join has a use for it.
    return sql if is_joined else f"coalesce({sql}, FALSE)"


def must_probe(dialect: Dialect, table: Table, column: Column, type: SqlType, count: int) -> bool:
    """The server prices a probe of the partition key as if it pruned nothing, and so scans."""
    return (
        table.transactional  # or else some partition is foreign, and has no index
        and indexed(column)
        and _prunes(table, column)
        and _can_probe(dialect, column, type)
        and _probing_cost(table, column, count) < table.rows
    )


def _worth_probing(dialect: Dialect, table: Table, key_sets: Sequence[_Keys]) -> _Keys | None:
    def cost(keys: _Keys) -> float:
        return _probing_cost(table, keys.column, keys.size)

    usable = [keys for keys in key_sets if _can_probe(dialect, keys.column, keys.type)]
    return min([keys for keys in usable if cost(keys) < table.rows], key=cost, default=None)


def _probing_cost(table: Table, column: Column, count: int) -> float:
    probes = table.partitions_reached(_name(column), 1)
    return count * (probes * _PROBE_ROWS + table.partitions * _SKIPPED_PARTITION_ROWS)


def _can_probe(dialect: Dialect, column: Column, type: SqlType) -> bool:
    """An index serves only a key of its own type. A view may have any index beneath it."""
    field = field_of(column)
    if not (field and _are_alike(column.type, type) and (field.in_view or indexed(column))):
        return False
    is_as_stored = field.read == "{0}" or field.stored.name == "numeric" or column.type is VARCHAR
    return is_as_stored and dialect.evaluates(predicate("=", column, Column("key", type)))


def _prunes(table: Table, column: Column) -> bool:
    return table.partitions_reached(_name(column), 1) < table.partitions


def _range_may_prune(table: Table, column: Column) -> bool:
    """A view or an inheritance parent does not say which columns prune."""
    is_hashed = isinstance(table, PostgresTable) and table.hashed_by == _name(column)
    return not table.partition_keys or (_prunes(table, column) and not is_hashed)


def _bounds(keys: _Keys, scope: Scope) -> Iterator[str]:
    """The least and the greatest key, which prune range and list partitions."""
    if keys.extremes and (field := field_of(keys.column)) and field.read == "{0}":
        yield f"{scope.values[keys.column]} >= ({keys.extremes})[1]"
        yield f"{scope.values[keys.column]} <= ({keys.extremes})[2]"


def _key_sets(test: ScanTest) -> Iterator[_Keys]:
    for column in test.sought:
        try:
            keys = _listed(column, test) if test.keys is None else _sent(column, test)
        except Unshippable:
            continue
        if keys is not None:
            yield keys


def _sent(column: Column, test: ScanTest) -> _Keys | None:
    assert test.keys is not None and isinstance(test.predicate, KeyFilter)
    position = test.predicate.args.index(column)
    type, values = test.predicate.key_set.keys[position].type, test.keys[position].combine_chunks()
    if not _are_alike(column.type, type):
        return None
    if test.keys.num_columns > 1:
        if isinstance(values, pa.ExtensionArray):
            return None
        values = pc.unique(values)
    extremes = None
    if type.family in _RANGED:
        ends = pc.min_max(values)
        extremes = _array(pa.array([ends["min"], ends["max"]], values.type), type, type)
    return _Keys(column, type, len(values), _array(values, type, type), extremes)


def _listed(column: Column, test: ScanTest) -> _Keys | None:
    items, type = test.predicate.args[1:], column.type
    known = [item for item in items if isinstance(item, Literal) and item.value is not None]
    values = list(dict.fromkeys(item.value for item in known))
    is_uniform = len({value.__class__ for value in values}) == 1  # 'infinity' is no date
    if not (is_uniform and type.family in EXACT and all(item.type is type for item in known)):
        return None
    extremes = None
    if type.family in _RANGED and not isinstance(values[0], str):
        extremes = _array(texts([str(min(values)), str(max(values))]), VARCHAR, type)
    return _Keys(
        column, type, len(values), _array(texts(map(str, values)), VARCHAR, type), extremes
    )


def _are_alike(first: SqlType, second: SqlType) -> bool:
    names = {literals.type_name(first), literals.type_name(second)}
    return first.family in EXACT and (len(names) == 1 or names <= _INTEGERS)


def _array(values: pa.Array, held_as: SqlType, type: SqlType) -> str:
    return f"{literals.array(values, held_as)}::{literals.type_name(type)}[]"


def _name(column: Column) -> str:
    assert column.field is not None
    return column.field.name
