"""What the statistics of a query's tables say, given which of their columns it joins."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import inf, prod
from weakref import WeakKeyDictionary

from thalweg.algebra.equality import equated_columns
from thalweg.algebra.relations import Join, Relation, Scan, walk
from thalweg.algebra.scalars import Column, Scalar
from thalweg.algebra.tables import Field, Table
from thalweg.algebra.types import Family, SqlType
from thalweg.engines.interface import KeyValues
from thalweg.optimizer.estimates.common_values import CommonValues
from thalweg.optimizer.estimates.estimate import Estimate, KeyTest, Spread, damped_product
from thalweg.optimizer.estimates.extents import whole_extent
from thalweg.optimizer.estimates.matching import match, matching_universe, share_with_keys
from thalweg.optimizer.estimates.selectivity import position
from thalweg.optimizer.join_graph.graph import JoinGraph

KeyPairs = Sequence[tuple[Scalar, Scalar]]

_NEARLY_UNIQUE = 0.9
_CLUSTERED = 0.9
_BEYOND_COUNTING = 1e100
_LISTED_KEYS = (Family.INTEGER, Family.TEXT)
_TELLING_SHARE = 0.02  # of a table's rows, which its common keys must hold to be worth looking up

_spreads_by_table: WeakKeyDictionary[Table, dict[Field, Spread]] = WeakKeyDictionary()


class Domains:
    def __init__(self, relation: Relation) -> None:
        self._scans: dict[Column, Scan] = {}
        self._joined: dict[Column, list[Column]] = {}
        self._tables: dict[tuple[Column, ...], Estimate] = {}
        self._busiest: dict[tuple[Column, ...], KeyValues | None] = {}
        for node in walk(relation):
            if isinstance(node, Scan):
                self._scans |= dict.fromkeys(node.columns, node)
            elif isinstance(node, JoinGraph):
                linked = (c for link in node.links for c in link.conditions)
                self._join([*node.classes, *filter(None, map(equated_columns, linked))])
            elif isinstance(node, Join):
                self._join(filter(None, map(equated_columns, node.conditions)))

    def _join(self, classes: Iterable[Sequence[Column]]) -> None:
        for equal in classes:
            merged = [*dict.fromkeys(c for one in equal for c in self._joined.get(one, [one]))]
            self._joined |= dict.fromkeys(merged, merged)

    def whole_table(self, scan: Scan) -> Estimate:
        estimate = self._tables.get(scan.columns) if scan.columns else None
        if estimate is None:
            spreads = {column: self._spread(column, scan) for column in scan.columns}
            estimate = self._tables[scan.columns] = Estimate(max(1.0, scan.table.rows), spreads)
        return estimate

    def _spread(self, column: Column, scan: Scan) -> Spread:
        """A column joined to a key draws from all that key's values within its own range."""
        own, statistics = _own_spread(column, scan), _field(column).statistics
        domain = own.domain
        for key in self._joined.get(column, ()):
            if key is not column and self._unique(key) and len(statistics.histogram) > 1:
                bounds = _field(key).statistics.histogram
                if len(bounds) > 1:
                    low, high = (position(bounds, statistics.histogram[end]) for end in (0, -1))
                    domain = max(domain, self._scans[key].table.rows * (high - low))
        if domain == own.domain:
            return own
        distinct = own.distinct
        # A sample of pages meets few of the values of a column that is stored in order.
        if abs(statistics.correlation) > _CLUSTERED:
            distinct = max(distinct, min(domain, scan.table.rows / 2))
        return Spread(distinct, domain, own.common, own.extent)

    def busiest_keys(self, scan: Scan) -> KeyValues | None:
        """The values of a scan's unique column that are common in the columns joined to it."""
        if scan.columns not in self._busiest:
            self._busiest[scan.columns] = self._find_busiest_keys(scan)
        return self._busiest[scan.columns]

    def _find_busiest_keys(self, scan: Scan) -> KeyValues | None:
        for key in scan.columns:
            if key not in self._joined or key.type.family not in _LISTED_KEYS:
                continue
            if not self._unique(key):
                continue
            joined = [c for c in self._equals(key) if c.type.family is key.type.family]
            lists = filter(None, [CommonValues.of(_field(column).statistics) for column in joined])
            telling = [c for c in lists if c.is_skewed and c.filled - c.rest > _TELLING_SHARE]
            if values := {v for common in telling for v in common.shares if _holds(key.type, v)}:
                return KeyValues(key, tuple(sorted(values)))
        return None

    def _unique(self, column: Column) -> bool:
        if (scan := self._scans.get(column)) is None:
            return False
        return _own_spread(column, scan).distinct >= _NEARLY_UNIQUE * scan.table.rows

    def universe(self, left: Estimate, right: Estimate, pairs: KeyPairs) -> float:
        """One over the chance that a row of each side agrees on all the keys."""
        sizes = [1 / match(left.spread(a), right.spread(b)).chance for a, b in pairs]
        return self._combined(sizes, pairs)

    def key_share(self, input: Estimate, test: KeyTest) -> float:
        """The share of the input's rows that match a key."""
        pairs, supplier, key_count = test.pairs, test.supplier, test.key_count
        if len(pairs) == 1:
            [(own, key)] = pairs
            own_values, keys = input.spread(own), supplier.spread(key)
            return share_with_keys(own_values, keys, supplier.rows, key_count)
        sizes = [matching_universe(input.spread(a), supplier.spread(b)) for a, b in pairs]
        # The universe takes the columns to be independent, and so must the count of keys.
        mixes = min(supplier.rows, prod([supplier.spread(key).distinct for _, key in pairs]))
        return min(1.0, max(key_count, mixes) / self._combined(sizes, pairs))

    def _combined(self, sizes: Sequence[float], pairs: KeyPairs) -> float:
        """The universe of several keys together, given that of each."""
        if len(sizes) < 2:
            return sizes[0] if sizes else 1.0
        independent = min(prod(map(float, sizes)), _BEYOND_COUNTING)
        # Two tables that each hold all the keys are most likely joined on a composite key.
        holders = set.intersection(*[self._holders(key) for key, _ in pairs])
        if len(holders) < 2:
            return independent
        whole = [self._domain(key) or size for (key, _), size in zip(pairs, sizes, strict=True)]
        in_use = min(1.0, min(scan.table.rows for scan in holders) / prod(map(float, whole)))
        return max(*sizes, independent * in_use)

    def _equals(self, key: Scalar) -> list[Column]:
        columns = self._joined.get(key, []) if type(key) is Column else []
        return [column for column in columns if column in self._scans]

    def _holders(self, key: Scalar) -> set[Scan]:
        return {self._scans[column] for column in self._equals(key)}

    def _domain(self, key: Scalar) -> float:
        domains = [self.whole_table(self._scans[c]).spread(c).domain for c in self._equals(key)]
        return min(domains, default=0.0)

    def groups(self, input: Estimate, keys: Sequence[Scalar]) -> float:
        """How many distinct rows the keys make. One table's make no more than it has rows."""
        by_table: dict[object, list[Scalar]] = {}
        for key in keys:
            holders = [self._scans[column] for column in self._equals(key) if self._unique(column)]
            own = self._scans.get(key) if type(key) is Column else None
            by_table.setdefault(holders[0] if holders else own or key, []).append(key)
        counts = []
        for table, own_keys in by_table.items():
            count = input.combinations(own_keys)
            if isinstance(table, Scan) and len(own_keys) > 1:
                unique = [
                    k for k in own_keys if any(map(self._unique, self._equals(k) or k.columns))
                ]
                count = min(count, table.table.rows, *[input.spread(k).distinct for k in unique])
            counts.append(count)
        return min(input.rows, damped_product(counts))


def _field(column: Column) -> Field:
    assert column.field is not None
    return column.field


def _holds(type: SqlType, value: object) -> bool:
    if type.bounds is None:
        return isinstance(value, str)
    return isinstance(value, int) and value in type.bounds


def _room(field: Field, rows: float) -> float:
    """How many values there can be. An index's own count is often twice too high."""
    common, histogram = field.statistics.common, field.statistics.histogram
    uncommon_share = 1 - sum(common.values()) - field.statistics.null_fraction
    if not histogram and uncommon_share < 0.001:
        return len(common)
    uncommon = rows * uncommon_share if common else inf
    if histogram and field.type.family is Family.INTEGER:
        uncommon = min(uncommon, histogram[-1] - histogram[0] + 1)
    return float(len(common) + uncommon)


def _own_spread(column: Column, scan: Scan) -> Spread:
    """What the statistics say of a column, whatever the query joins it to."""
    field, spreads = _field(column), _spreads_by_table.setdefault(scan.table, {})
    if field not in spreads:
        distinct, statistics = _distinct(field, scan.table), field.statistics
        extent = whole_extent(statistics) if field.type.family is Family.INTEGER else None
        spreads[field] = Spread(distinct, distinct, CommonValues.of(statistics), extent)
    return spreads[field]


def _distinct(field: Field, table: Table) -> float:
    rows = max(1.0, table.rows)
    distinct = min(field.statistics.distinct or rows**0.75 + 9, _room(field, rows))
    for key in table.keys:
        if field.name in key:  # the key's columns must make as many combinations as there are rows
            others = [
                f.statistics.distinct or rows
                for f in table.fields
                if f.name in key and f is not field
            ]
            distinct = max(distinct, rows / prod(others))
    return max(1.0, min(rows, distinct))
