"""The form in which a source can test one of its tables against keys."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from thalweg.algebra.relations import Scan
from thalweg.algebra.runtime_filters import (
    SOME_BUFFER,
    AnyFilter,
    Elements,
    Span,
    bounds_for,
    can_be_bounded,
    filter_by,
    is_bounds,
    pairs_of,
)
from thalweg.algebra.scalars import Column, KeySetFilter, Scalar
from thalweg.optimizer.bounds.number_lines import MOMENTS, line_of
from thalweg.optimizer.bounds.solving import within
from thalweg.optimizer.loose_keys import KeyPair, combined
from thalweg.optimizer.sites import Sites


def testable(sites: Sites, scan: Scan, pairs: Sequence[KeyPair]) -> list[KeyPair]:
    """What the scan's source can test of the pairs, with one key for each scalar."""
    is_alone = len(pairs) == 1
    return combined(form for pair in pairs for form in forms(sites, scan, pair, is_alone))


def forms(sites: Sites, scan: Scan, pair: KeyPair, is_alone: bool) -> Iterator[KeyPair]:
    """A key on a computed value may become ranges of the column that it is computed from.

    So days for `ts::DATE` reach an index on `ts`, or a source that cannot compute the day. Unless
    the pair `is_alone`, its keys are kept as well, since with others they say more.
    """
    engine, (operand, key) = scan.table.engine, pair
    if isinstance(operand, AnyFilter):
        either = operand.rewritten(lambda term: _term(sites, scan, term))
        if either and sites.evaluates(engine, either):
            yield either, key
        return
    if is_bounds(key):
        if type(operand) is Column and can_be_bounded((operand, key.low)):
            bounded = operand, bounds_for(operand, key.low)
            yield from [bounded] if _can_filter(sites, engine, bounded) else []
        return
    is_exact = not isinstance(key, Span) and _can_filter(sites, engine, pair)
    may_be_ranges = not isinstance(key, Elements) and not (is_exact and type(operand) is Column)
    ranges = within(operand, key) if may_be_ranges else None
    if ranges and is_exact and not _reaches_index(sites, scan, operand, ranges[0]):
        ranges = None
    if ranges and _can_filter(sites, engine, ranges):
        column, span = ranges
        statistics = column.field.statistics if type(column) is Column and column.field else None
        yield column, Span.of(span.low, span.high, span.required, statistics)
        if is_alone:
            return
    if is_exact:
        yield pair


def _reaches_index(sites: Sites, scan: Scan, computed: Scalar, column: Scalar) -> bool:
    """Whether only a time's ranges can use an index. Of numbers, they would be too many."""
    indexed = sites.engines[scan.table.engine].indexed
    is_time = line_of(column.type) in MOMENTS
    return is_time and indexed(scan.table, column) and not indexed(scan.table, computed)


def _term(sites: Sites, scan: Scan, term: Scalar) -> Scalar | None:
    if not isinstance(term, KeySetFilter):
        return term if sites.evaluates(scan.table.engine, term) else None
    pairs = testable(sites, scan, pairs_of(term))
    return filter_by(pairs, term.key_set.buffer) if pairs else None


def _can_filter(sites: Sites, engine: str, pair: KeyPair) -> bool:
    return sites.evaluates(engine, filter_by([pair], SOME_BUFFER))
