"""The stages of the search. A later one runs only while the plan costs enough to repay it.

0. A query that reads only one source is first offered to it whole. If it then costs little more
   than any request to that source does, nothing better is looked for.
1. The quick stage orders the joins, sends keys and places each operator. That gives a plan.
2. The rewrites offer other shapes of the query, such as partial aggregates and shared scans,
   and search the dear joins more widely.
3. The thorough stage puts small join graphs into the memo whole, and more trees of all.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from thalweg.algebra.relations import Relation, Scan, walk
from thalweg.algebra.scalars import NO_COLUMNS
from thalweg.algebra.tables import LOCAL
from thalweg.cascades import RuleSet, Stage
from thalweg.optimizer.context import Context
from thalweg.optimizer.rules import FOR_OWN_RULES, IN_ONE_SOURCE, QUICK, REWRITES, RULES, THOROUGH
from thalweg.optimizer.tuning import (
    QUICK_SECONDS,
    REWRITE_PAYBACK,
    REWRITE_SECONDS,
    STAGE_FIRINGS,
    THOROUGH_PAYBACK,
    THOROUGH_SECONDS,
)


class _StageRules(NamedTuple):
    in_one_source: RuleSet | None  # None beside a user's or a cluster's rules, which may avoid it
    quick: RuleSet
    rewriting: RuleSet
    thorough: RuleSet


def stages_for(rules: RuleSet, query: Relation, context: Context) -> list[Stage]:
    """A user's own rules take part from the quick stage."""
    if context.exhaustive:
        return [Stage(rules)]
    nodes = list(walk(query))
    operators, by_stage = len(nodes), _rules_by_stage(rules)
    budget = STAGE_FIRINGS + operators
    stages = [
        Stage(by_stage.quick, good_enough=operators * REWRITE_SECONDS * REWRITE_PAYBACK),
        Stage(by_stage.rewriting, budget, operators * THOROUGH_SECONDS * THOROUGH_PAYBACK),
        Stage(by_stage.thorough, budget),
    ]
    if by_stage.in_one_source and (source := _only_source(nodes)):
        least = context.costs.fetch(source, 0.0, NO_COLUMNS)
        whole = Stage(by_stage.in_one_source, good_enough=least + operators * QUICK_SECONDS)
        return [whole, *stages]
    return stages


def _only_source(nodes: list[Relation]) -> str | None:
    leaves = [node for node in nodes if not node.inputs]
    engines = {leaf.table.engine if type(leaf) is Scan else LOCAL for leaf in leaves}
    return engines.pop() if len(engines) == 1 and LOCAL not in engines else None


@lru_cache(maxsize=8)
def _rules_by_stage(rules: RuleSet) -> _StageRules:
    """They are known by name, so that a rule keeps its stage when it is wrapped."""

    def given(built_in: RuleSet) -> RuleSet:
        names = {rule.name for rule in built_in}
        return RuleSet(rule for rule in rules if rule.name in names)

    has_others = bool(rules - given(RULES | FOR_OWN_RULES))
    later = rules - given(IN_ONE_SOURCE - QUICK)
    return _StageRules(
        in_one_source=None if has_others else given(IN_ONE_SOURCE),
        quick=later - given(REWRITES | THOROUGH),
        rewriting=later - given(THOROUGH),
        thorough=later,
    )
