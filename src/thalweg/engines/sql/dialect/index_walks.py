"""Whether a source can find the first rows of a scan, in some order, by walking an index."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import dropwhile

from thalweg.algebra.relations import Scan
from thalweg.algebra.scalars import Call, Column, Literal, RuntimeFilter, Scalar, SortKey
from thalweg.algebra.types import DATE, Family
from thalweg.engines.interface import IndexWalk
from thalweg.engines.sql.catalog.index_order import IndexKey, gives_order
from thalweg.engines.sql.catalog.tables import Probe, StoredTable, stored_field
from thalweg.engines.sql.dialect.dialect import Dialect

_RANGES = frozenset({"=", "<", "<=", ">", ">="})
_MOMENTS = frozenset({Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ})
_NUMBERS = frozenset({Family.INTEGER, Family.DECIMAL, Family.DOUBLE})
_MAX_WIDTH = 8  # bytes. A wider number may be held, or travel, as text


def index_walk(dialect: Dialect, scan: Scan, order: Sequence[SortKey]) -> IndexWalk | None:
    """An index on (customer, placed) serves `WHERE customer = 7 ORDER BY placed DESC`."""
    table = scan.table
    if not isinstance(table, StoredTable) or any(key.column.field is None for key in order):
        return None
    fixed = dict(_equalities(scan))
    first = order[0].column
    prefixes = [
        index[: index.index(_name(first))] for index in table.indexes if _name(first) in index
    ]
    prefixes = [prefix for prefix in prefixes if fixed.keys() >= set(prefix)]
    if not prefixes:
        return None
    prefix = max(prefixes, key=len)
    ranges = [test for test in scan.predicates if _compares(test, _RANGES) is first]
    sought = (*[fixed[name] for name in prefix], *ranges)
    if is_in_index_order(dialect, table, order, scan.props.not_null, prefix):
        return IndexWalk(sought)
    puts_nulls_first = order[0].nulls_first and first not in scan.props.not_null
    if puts_nulls_first or not _can_be_read_twice(scan) or not _has_ranges(table, first):
        return None
    probe = _probe(first)
    is_probed_by_day = first.type.family in _MOMENTS and probe and probe.bounds != Probe().bounds
    tied_by = Call("cast", (first,), DATE) if is_probed_by_day else first
    return IndexWalk(sought, tied_by, looks_up_cutoff=not dialect.fetches_ties)


def is_in_index_order(
    dialect: Dialect,
    table: StoredTable,
    order: Sequence[SortKey],
    not_null: Collection[Column] = (),
    prefix: Sequence[str] = (),
) -> bool:
    """Whether an index serves the ORDER BY as written, among rows that agree on the prefix."""
    wanted = []
    for column, descending, nulls_first in order:
        if column.field is None:
            return False
        if not dialect.places_nulls(column, column.field.nullable and column not in not_null):
            nulls_first = dialect.nulls_are_least != descending  # the source's own rule holds
        wanted.append(IndexKey(column.field.name, descending, nulls_first))
    return any(
        gives_order(tuple(dropwhile(lambda key: key.column in prefix, index)), wanted)
        for index in table.index_orders
        if [key.column for key in index[: len(prefix)]] == list(prefix)
    )


def _equalities(scan: Scan) -> Iterator[tuple[str, Scalar]]:
    """The tests that hold a stored column to one value, each with the column's name."""
    for test in scan.predicates:
        column = _compares(test, ("=", "in"))
        if column is None or (field := stored_field(column)) is None:
            continue
        if probe := field.probe:
            has_one_form = len(probe.equal) == 1 and not probe.strays
        else:
            has_one_form = field.read == "{0}"
        if has_one_form:
            yield field.name, test


def _compares(test: Scalar, operators: Collection[str]) -> Column | None:
    """The column that it compares with one constant."""
    match test:
        case Call(name=name, args=(Column() as column, Literal())) if name in operators:
            return column
    return None


def _can_be_read_twice(scan: Scan) -> bool:
    """Whether a statement of its own would see the same rows."""
    has_keys = any(isinstance(test, RuntimeFilter) for test in scan.predicates)
    return scan.table.transactional and not (scan.props.outer or has_keys)


def _has_ranges(table: StoredTable, column: Column) -> bool:
    """Whether an index on the column serves `column >= constant`."""
    field, family = stored_field(column), column.type.family
    if field is None or field.carried:
        return False
    if family is Family.TEXT and field.probe is None:  # only an index in the order of bytes does
        return any(key.column == field.name for index in table.index_orders for key in index)
    is_narrow_number = family in _NUMBERS and column.type.width <= _MAX_WIDTH
    if not (is_narrow_number or family in _MOMENTS or family is Family.TEXT):
        return False
    return field.probe.bounds is not None if field.probe else field.read == "{0}"


def _probe(column: Column) -> Probe | None:
    field = stored_field(column)
    return field.probe if field else None


def _name(column: Column) -> str:
    assert column.field is not None
    return column.field.name
