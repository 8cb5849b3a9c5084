"""Run a recursive CTE one round at a time, so that each round can send its keys."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from thalweg.algebra.properties import Columns
from thalweg.algebra.relations import (
    Limit,
    Opaque,
    Operator,
    Patience,
    Project,
    Read,
    Recursion,
    Relation,
    Scan,
)
from thalweg.algebra.scalars import Buffer, Column
from thalweg.algebra.tables import LOCAL
from thalweg.cascades import Pattern, rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.history.lessons import NO_LESSONS
from thalweg.optimizer.plain_fetch import plain_seconds
from thalweg.optimizer.sites import expressions
from thalweg.optimizer.tuning import (
    ALWAYS_FEW_KEYS,
    LOCAL_STEP_SECONDS,
    ROUNDS_GRACE,
    ROUNDS_ROW_SHARE,
    ROUNDS_SLACK,
)
from thalweg.recursion import recursive


class _WorkingTable(NamedTuple):
    marker: Columns  # that it depends on, as DuckDB runs the step
    buffer: Buffer  # that holds it, when each round is run by itself
    stored: tuple[Column, ...]


def _may_run_in_rounds(cte: Opaque) -> bool:
    if not cte.union or cte.props.outer:
        return False
    step = cte.operands[1].props
    return step.outer == cte.binds and not step.volatile


@rule(Pattern(Opaque, when=_may_run_in_rounds))
def recurse_in_rounds(context: Context, cte: Opaque) -> Iterator[Relation]:
    """One round of a recursion is an ordinary query over the last round's rows.

        WITH RECURSIVE team AS (SELECT 7 AS id UNION ALL
            SELECT e.id FROM team JOIN hr.employees AS e ON e.boss = team.id) FROM team

    So its joins can send keys, and only the team is fetched. Nobody knows how many rounds there
    will be. If they prove too many or too large, the query runs without this rule.
    """
    start, step = cte.operands
    operators = list(_operators(step))
    scans = [o for o in operators if isinstance(o, Scan) and o.table.engine != LOCAL]
    if not (context.sites.pushes and scans and all(_can_repeat(o, cte.binds) for o in operators)):
        return
    if cte.union == "UNION" and any(map(_has_collation, _operators(cte))):
        return  # DuckDB's loop ignores collations where it drops rows, unlike its EXCEPT
    first, following = (tuple([column for _, column in named]) for named in cte.arguments)
    # The start may give one column twice, where the step gives two.
    stored, found = _copies(cte.columns), _copies(cte.columns)
    working = _WorkingTable(cte.binds, Buffer(context.buffer_name()), stored)
    context.estimate.declare(working.buffer, context.estimate.working_table(start))
    one_round = _uncorrelated(step, working)
    round_cost = context.subplans.cost_in(one_round, LOCAL) + LOCAL_STEP_SECONDS
    fetch_cost = context.subplans.cost_in(step, LOCAL)
    # Costs need not be seconds: with `pushdown="most"`, each value that moves costs 1.
    fetch_seconds = min(fetch_cost, plain_seconds(scans, context.sites.engines, NO_LESSONS))
    most_rounds = (fetch_seconds + ROUNDS_GRACE) / LOCAL_STEP_SECONDS
    fetched_rows = sum([context.estimate(scan).rows for scan in scans])
    recursion = Recursion(
        Project(start, tuple(zip(stored, first, strict=True)), keep=frozenset(stored)),
        one_round,
        working.buffer,
        found,
        stored,
        following,
        distinct=cte.union == "UNION",
        round_cost=round_cost,
        patience=Patience(
            rounds=min((fetch_cost + ROUNDS_GRACE) / round_cost, most_rounds),
            rows=max(ROUNDS_ROW_SHARE * fetched_rows, ALWAYS_FEW_KEYS),
            seconds=fetch_seconds + ROUNDS_SLACK,
        ),
    )
    outputs = tuple(zip(cte.columns, found, strict=True))
    yield Project(context.materialized(recursion), outputs, keep=cte.props.columns)


def _copies(columns: tuple[Column, ...]) -> tuple[Column, ...]:
    return tuple([Column(column.name, column.type) for column in columns])


def _operators(relation: Relation) -> Iterator[Relation]:
    """Those of the query as it was written, which is the first expression of each group."""
    pending = [relation]
    while pending:
        yield (operator := expressions(pending.pop())[0])
        pending += operator.inputs


def _has_collation(operator: Relation) -> bool:
    assert isinstance(operator, Operator)
    scalars = (part for scalar in operator.scalars() for part in scalar.walk())
    return any("COLLATE" in scalar.type.name for scalar in (*operator.props.columns, *scalars))


def _can_repeat(operator: Relation, marker: Columns) -> bool:
    match operator:
        case Scan():  # every round must see the same rows
            return operator.table.transactional
        case Limit():  # it could become an attempt, which is checked only once
            return operator.props.outer != marker
        case Opaque() if operator.binds:  # it could become a loop within the loop
            return not operator.props.outer
    return True


@recursive
def _uncorrelated(relation: Relation, working: _WorkingTable) -> Relation:
    if working.marker.isdisjoint(relation.props.outer):
        return relation
    operator = expressions(relation)[0]
    if isinstance(operator, Opaque) and operator.depends == working.marker:
        return Read(working.buffer, operator.columns, working.stored, keep=operator.keep)
    return operator.with_inputs([_uncorrelated(input, working) for input in operator.inputs])
