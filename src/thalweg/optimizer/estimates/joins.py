"""The size of a join of two inputs, of any kind."""

from __future__ import annotations

from thalweg.algebra.properties import Columns
from thalweg.algebra.relations import JoinKind
from thalweg.algebra.scalars import Call, Column, Predicates, Scalar
from thalweg.optimizer.estimates.domains import Domains
from thalweg.optimizer.estimates.estimate import Estimate, KeyTest
from thalweg.optimizer.estimates.matching import match
from thalweg.optimizer.estimates.selectivity import selectivity
from thalweg.optimizer.tuning import UNMATCHED_SHARE

_TELLING_CONDITIONS = 8  # by then a join is estimated at next to nothing
MOST_ROWS = 1e30  # so that no product of estimates overflows


def joined(
    left: Estimate,
    right: Estimate,
    kind: JoinKind,
    conditions: Predicates,
    columns: Columns,
    domains: Domains,
) -> Estimate:
    pairs, residual = [], []
    for condition in conditions[:_TELLING_CONDITIONS]:
        if pair := _sides(condition, left, right):
            pairs.append(pair)
        else:
            residual.append(condition)
    spreads, product = left.spreads | right.spreads, left.rows * right.rows
    passing = selectivity(residual, Estimate(product, spreads)) if residual else 1.0
    if kind is JoinKind.SEMI or kind is JoinKind.ANTI:
        keys = right.combinations([key for _, key in pairs])
        matched = domains.key_share(left, KeyTest(tuple(pairs), right, keys))
        matched *= min(1.0, passing * right.rows / keys)
        return left.thinned(matched if kind is JoinKind.SEMI else max(1 - matched, UNMATCHED_SHARE))
    rows = min(max(1.0, product * passing / domains.universe(left, right, pairs)), MOST_ROWS)
    if kind is JoinKind.INNER:
        for pair in pairs:
            both = match(left.spread(pair[0]), right.spread(pair[1])).spread
            spreads |= {key: both for key in pair if type(key) is Column}
    else:
        rows = max(rows, left.rows, right.rows if kind is JoinKind.FULL else 0.0)
    kept = {
        column: spread if spread.distinct <= rows else spread._replace(distinct=rows)
        for column, spread in spreads.items()
        if column in columns
    }
    return Estimate(rows, kept)


def _sides(condition: Scalar, left: Estimate, right: Estimate) -> tuple[Scalar, Scalar] | None:
    """The left and right key of an equality between the two sides."""
    if type(condition) is not Call or condition.name not in ("=", "is not distinct from"):
        return None
    for first, second in (condition.args, condition.args[::-1]):
        apart = first.columns <= left.spreads.keys() and second.columns <= right.spreads.keys()
        if apart and first.columns and second.columns:
            return first, second
    return None
