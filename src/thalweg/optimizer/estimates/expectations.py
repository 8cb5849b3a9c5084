"""The estimates for which a plan was chosen. Other values of its parameters must come near them.

`WHERE country = $1` keeps 30 rows for Andorra and 3 million for India. Those need two plans.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from thalweg.algebra.parameters import has_parameters, require
from thalweg.algebra.relations import Scan
from thalweg.algebra.scalars import Column, Predicates, Scalar, is_call
from thalweg.engines.interface import Engine
from thalweg.optimizer.estimates.estimate import Estimate, error_of
from thalweg.optimizer.estimates.filters import ByColumn, Samples, damped_share
from thalweg.optimizer.estimates.selectivity import compared_column, selectivity
from thalweg.optimizer.tuning import FEW_ROWS, REUSED_WITHIN, WORTH_SAMPLING_AGAIN


def expect(
    input: Estimate,
    by_column: ByColumn,
    shares: Mapping[Column | None, float],
    kept: float,
    scan: Scan | None,
    engines: Mapping[str, Engine],
) -> None:
    """Note the `shares` that statistics give, and the share that is `kept` by any sample."""
    conditions = tuple([condition for own in by_column.values() for condition in own])
    if not has_parameters(conditions):
        return
    for column, own in by_column.items():
        if column is not None and _always_leave_few(column, own, shares[column], input):
            return
    guessed = damped_share([*shares.values()])
    require(conditions, _is_guessed_alike, input, conditions, guessed)
    if scan is not None:
        arguments = input, conditions, kept, scan, engines
        require(conditions, _is_sampled_alike, *arguments, least_cost=WORTH_SAMPLING_AGAIN)


def _always_leave_few(
    column: Column, conditions: Sequence[Scalar], share: float, input: Estimate
) -> bool:
    """As `id = $1` does, unless some ids are common. No value then calls for another plan."""
    statistics = column.field.statistics if column.field else None
    if statistics is None or not statistics.distinct or share * input.rows > FEW_ROWS:
        return False
    commonest = max([1 / statistics.distinct, *statistics.common.values()])
    lists = [c.args[1:] for c in conditions if is_call(c, "=") or is_call(c, "in")]
    return any(len(values) * commonest * input.rows <= FEW_ROWS for values in lists)


def _is_guessed_alike(input: Estimate, conditions: Predicates, expected: float) -> bool:
    shares = [selectivity(own, input) for own in _by_column(conditions).values()]
    return _are_alike(input, expected, damped_share(shares))


def _is_sampled_alike(
    input: Estimate,
    conditions: Predicates,
    expected: float,
    scan: Scan,
    engines: Mapping[str, Engine],
) -> bool:
    by_column = _by_column(conditions)
    shares = {column: selectivity(own, input) for column, own in by_column.items()}
    return _are_alike(input, expected, Samples(engines).share(scan, by_column, shares))


def _by_column(conditions: Predicates) -> ByColumn:
    by_column: dict[Column | None, list[Scalar]] = {}
    for condition in conditions:
        by_column.setdefault(compared_column(condition), []).append(condition)
    return by_column


def _are_alike(input: Estimate, expected: float, share: float) -> bool:
    return error_of(expected * input.rows, share * input.rows) <= REUSED_WITHIN
