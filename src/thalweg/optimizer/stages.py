"""The stages of the search. A later one runs only while the plan costs enough to repay it.

1. The quick stage orders the joins, sends keys and places each operator. That gives a plan.
2. The rewrites offer other shapes of the query, such as partial aggregates and shared scans,
   and search the dear joins more widely.
3. The thorough stage puts small join graphs into the memo whole, and more trees of all.
"""

from __future__ import annotations

from functools import lru_cache

from thalweg.cascades import RuleSet, Stage
from thalweg.optimizer.rules import REWRITES, THOROUGH
from thalweg.optimizer.tuning import (
    REWRITE_PAYBACK,
    REWRITE_SECONDS,
    STAGE_FIRINGS,
    THOROUGH_PAYBACK,
    THOROUGH_SECONDS,
)


def stages_for(rules: RuleSet, operators: int, exhaustive: bool) -> list[Stage]:
    """For a query of so many operators. A user's own rules take part from the first stage."""
    if exhaustive:
        return [Stage(rules)]
    quick, rewriting = _earlier_rules(rules)
    budget = STAGE_FIRINGS + operators
    return [
        Stage(quick, good_enough=operators * REWRITE_SECONDS * REWRITE_PAYBACK),
        Stage(rewriting, budget, good_enough=operators * THOROUGH_SECONDS * THOROUGH_PAYBACK),
        Stage(rules, budget),
    ]


@lru_cache(maxsize=8)
def _earlier_rules(rules: RuleSet) -> tuple[RuleSet, RuleSet]:
    """They are known by name, so that a rule keeps its stage when it is wrapped."""
    thorough = {rule.name for rule in THOROUGH}
    later = thorough | {rule.name for rule in REWRITES}
    quick = RuleSet(rule for rule in rules if rule.name not in later)
    return quick, RuleSet(rule for rule in rules if rule.name not in thorough)
