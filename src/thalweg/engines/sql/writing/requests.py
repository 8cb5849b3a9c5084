"""A request as SQL, with its shipped rows and keys written into the text."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from thalweg.algebra.equality import join_keys
from thalweg.algebra.relations import Join, JoinKind, Limit, Project, Read, Relation, Scan, walk
from thalweg.algebra.runtime_filters import AnyFilter, contents, key_set_filters
from thalweg.algebra.scalars import (
    Buffer,
    Column,
    KeyFilter,
    KeySetFilter,
    RuntimeFilter,
    Scalar,
    in_order,
    predicate,
)
from thalweg.engines.interface import Request, Unshippable
from thalweg.engines.sql.dialect.dialect import Dialect, ScanTest, Scope
from thalweg.engines.sql.dialect.index_walks import index_walk
from thalweg.engines.sql.dialect.range_conditions import in_ranges
from thalweg.engines.sql.dialect.range_sets import coarsened
from thalweg.engines.sql.writing.block import Block, numbered
from thalweg.engines.sql.writing.writer import FromItem, Writer

if TYPE_CHECKING:
    import pyarrow as pa

_MOST_ROWS = 2**63  # that a statement can ask for


class Share(NamedTuple):
    """The part of one leaf that a statement covers: a range of a table, or a batch of rows."""

    leaf: Relation
    range: str | None = None
    filter: KeySetFilter | None = None
    rows: pa.Table | None = None  # keys for the filter, or else shipped rows
    bounds: tuple[Scalar, ...] = ()  # on the values of a column, as it is stored


class RequestWriter(Writer):
    def __init__(
        self,
        dialect: Dialect,
        request: Request,
        share: Share | None = None,
        unguarded: Collection[Column] = (),
    ) -> None:
        """The `unguarded` columns are selected as they are stored, to be checked on arrival.

        They must be among those that `selected_from` gives.
        """
        reads = [leaf for leaf in request.leaves if isinstance(leaf, Read)]
        sets = _sets_against_partitions(request) if reads else set()
        buffers = {
            read.buffer: FromItem(
                partial(
                    dialect.inline_set if read.buffer in sets else dialect.inline_table,
                    share.rows if share and share.leaf is read else request.shipped[read.buffer],
                    [column.type for column in read.stored],
                ),
                FromItem.positions(read.stored),
            )
            for read in reads
        }
        super().__init__(dialect, buffers)
        self._source = dialect
        self._fence = dialect.fence
        self._request = request
        self._share = share
        self._unguarded = unguarded

    def text(self) -> str:
        return self.statement(self._request.relation, self._request.columns)

    def amend(self, block: Block) -> None:
        block.scope.values |= {column: block.scope.stored[column] for column in self._unguarded}

    def table(self, scan: Scan) -> str:
        return self.dialect.stored_table(scan.table)

    def candidates(self, limit: Limit, outer: Scope) -> Block:
        """Have an index find the first rows, though it cannot give their exact order.

        The rows of `ORDER BY placed DESC, id LIMIT 20` are among the last 20 values of the index
        on `placed`, and their ties. Nulls come after those, so they are read only to make up 20.
        """
        scan = limit.input
        if not (isinstance(scan, Scan) and self._needs_ties(limit, scan)):
            return super().candidates(limit, outer)
        key, count = limit.order[0], int(limit.rows_read)
        columns = in_order(scan.props.columns)
        names = numbered(len(columns))
        known = _narrowed(scan, "is not null", key.column)
        # No null is left. This is where an index has them if it needs to be told.
        ends = self._ordered(known, [key._replace(nulls_first=not key.descending)], outer)
        ties = "WITH TIES" if len(limit.order) > 1 else "ONLY"
        ends.tail += f" FETCH FIRST {count} ROWS {ties}"
        found = self._derived(f"({ends.select(columns, names)})", columns)
        if key.column in scan.props.not_null:
            return found
        self._order(found, known, limit.order, outer).tail += f" {self.dialect.limit(count, 0)}"
        first = f"first_{self._alias()}"
        self._definitions.append(f"{first} AS MATERIALIZED ({found.select(columns, names)})")
        unknown = self._block(_narrowed(scan, "is null", key.column), outer)
        unknown.tail = self.dialect.barrier  # or workers might be started for it in any case
        rest = self._derived(f"({unknown.select(columns, names)})", columns)
        rest.where.append(f"(SELECT count(*) FROM {first}) < {count}")
        both = f"SELECT * FROM {first} UNION ALL {rest.select(columns, names)}"
        return self._derived(f"({both})", columns)

    def _needs_ties(self, limit: Limit, scan: Scan) -> bool:
        if not (self._source.fetches_ties and scan in self._request.probed):
            return False
        walk = index_walk(self._source, scan, limit.order) if limit.order and limit.count else None
        return walk is not None and walk.tied_by is not None and limit.rows_read < _MOST_ROWS

    def key_filter(self, scan: Scan, filter: RuntimeFilter, scope: Scope) -> str | None:
        is_probed = scan in self._request.probed
        if isinstance(filter, AnyFilter):
            condition = self._any_branch(scan, filter, scope)
        elif is_probed and len(filter.args) > 1 and not self._batch(scan, filter):
            return None  # it would be a subquery, run again for each probe
        else:
            assert isinstance(filter, KeySetFilter)
            condition = self._among_keys(scan, filter, scope)
        if condition and is_probed and not self._batch(scan, filter):
            test = ScanTest(filter, condition, self.keys(scan, filter))
            if self.dialect.is_bulky(scan.table, test):
                return None  # whatever keeps it from the partitions would keep the probes out too
        # Hidden from the indexes of a probed table, or each probe might walk through all the keys.
        return f"({condition}) IS TRUE" if condition and is_probed else condition

    def keys(self, scan: Scan, predicate: Scalar) -> pa.Table | None:
        if isinstance(predicate, AnyFilter):  # its longest list
            lists = [self.keys(scan, term) for term in key_set_filters([predicate])]
            return max(filter(None, lists), key=len, default=None)
        if not isinstance(predicate, KeyFilter):
            return None
        share = self._batch(scan, predicate)
        return share.rows if share else self._request.keys.get(predicate.key_set)

    def _batch(self, scan: Scan, filter: RuntimeFilter) -> Share | None:
        share = self._share
        return share if share and share.leaf is scan and share.filter is filter else None

    def _any_branch(self, scan: Scan, filter: AnyFilter, scope: Scope) -> str | None:
        """A branch whose keys were all dropped keeps every row, and so then does the whole."""
        branches = []
        for terms in filter.branches:
            tests = [
                self._among_keys(scan, term, scope)
                if isinstance(term, KeySetFilter)
                else self._source.condition(term, scope)
                for term in terms
            ]
            if not any(tests):
                return None
            if "FALSE" not in tests:
                branches.append(f"({' AND '.join(test for test in tests if test)})")
        return f"({' OR '.join(branches)})" if branches else "FALSE"

    def _among_keys(self, scan: Scan, filter: KeySetFilter, scope: Scope) -> str | None:
        if share := self._batch(scan, filter):
            return self._key_test(scan, filter, share.rows, scope)  # a batch cannot be dropped
        if (keys := self._request.keys.get(filter.key_set)) is None:
            return None
        try:
            return self._key_test(scan, filter, keys, scope) if len(keys) else "FALSE"
        except Unshippable:
            return None

    def _key_test(self, scan: Scan, filter: KeySetFilter, keys: pa.Table, scope: Scope) -> str:
        source = self._source
        if isinstance(filter, KeyFilter):
            return source.key_filter(filter, keys, scope)
        [operand] = filter.args
        by_index = scan not in self._request.probed and source.indexed(scan.table, operand)
        ranges = coarsened(keys, source.most_ranges(scan.table))
        return in_ranges(source, operand, ranges, scope, by_index)

    def fence(self, input: Relation) -> str:
        """Left to choose, a source might read the whole table again for each share."""
        if input not in self._request.probed or not (self._share or self._must_probe(input)):
            return ""
        return "" if isinstance(input, Scan) and self._has_bulky_test(input) else self._fence

    def _has_bulky_test(self, scan: Scan) -> bool:
        """One is tested above the partitions, so that each lookup would scan them all."""
        tests = [ScanTest(predicate, "") for predicate in scan.predicates]
        if (share := self._share) and share.leaf is scan and share.filter:
            tests.append(ScanTest(share.filter, "", share.rows))
        return any(self.dialect.is_bulky(scan.table, test) for test in tests)

    def _must_probe(self, scan: Relation) -> bool:
        """Only the number of shipped rows is certain enough to overrule the source's planner."""
        if not (isinstance(scan, Scan) and scan.table.partition_keys):
            return False
        for join in walk(self._request.relation):
            if isinstance(join, Join) and scan in join.inputs:
                other = join.right if join.left == scan else join.left
                if isinstance(other, Read):
                    count = len(self._request.shipped[other.buffer])
                    pairs = join_keys(join.conditions, other.props.columns, scan.props.columns)
                    return any(
                        self.dialect.must_probe(scan.table, own, key.type, count)
                        for key, own in pairs
                        if isinstance(own, Column)
                    )
        return False

    def restriction(self, scan: Scan, alias: str) -> str | None:
        share = self._share
        if share is None or share.leaf is not scan:
            return None
        if share.range:
            return share.range.format(alias)
        columns = [column for bound in share.bounds for column in bound.columns]
        scope = Scope({c: self._source.stored_column(alias, c.field) for c in columns if c.field})
        return " AND ".join(self._source.scalar(bound, scope) for bound in share.bounds) or None


class OutlineWriter(Writer):
    """Writes what a plan shows: names stand for the rows and keys that are not known yet."""

    def __init__(self, dialect: Dialect, relation: Relation) -> None:
        reads = _reads(relation)
        super().__init__(
            dialect, {r.buffer: FromItem.named(f"<rows of {r.buffer}>", r.stored) for r in reads}
        )

    def key_filter(self, scan: Scan, filter: RuntimeFilter, scope: Scope) -> str:
        return self._outlined(filter, scope)

    def _outlined(self, test: Scalar, scope: Scope) -> str:
        if isinstance(test, AnyFilter):
            branches = (
                " AND ".join(self._outlined(term, scope) for term in terms)
                for terms in test.branches
            )
            return f"({' OR '.join(branches)})"
        if not isinstance(test, KeySetFilter):
            return self.dialect.condition(test, scope)
        operands = ", ".join(self.dialect.scalar(arg, scope) for arg in test.args)
        return f"({operands}) IN <{contents(test.key_set)} of {test.key_set.buffer}>"


def _narrowed(scan: Scan, test: str, column: Column) -> Scan:
    return scan.replace(predicates=(*scan.predicates, predicate(test, column)))


def selected_from(scan: Scan, request: Request) -> list[Column]:
    """The scan's columns that the request's statement selects with no subquery in between."""
    relation = request.relation
    if scan is not (relation.input if isinstance(relation, Project) else relation):
        return []
    return [column for column in request.columns if column in scan.columns]


def _sets_against_partitions(request: Request) -> set[Buffer]:
    """The shipped inputs that only semi joins read, in a request with a partitioned table."""
    if not any(isinstance(leaf, Scan) and leaf.table.partitions > 1 for leaf in request.leaves):
        return set()
    joins = (node for node in walk(request.relation) if isinstance(node, Join))
    matched = [join.right for join in joins if join.kind is JoinKind.SEMI]
    counted = {read.buffer for read in _reads(request.relation) if read not in matched}
    return request.shipped.keys() - counted


def _reads(relation: Relation) -> Iterator[Read]:
    return (node for node in walk(relation) if isinstance(node, Read))
