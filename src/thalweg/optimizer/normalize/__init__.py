"""Rewrites that are always good, applied once, before the search."""

from __future__ import annotations

from datetime import tzinfo

from thalweg.algebra.relations import Query, Relation
from thalweg.optimizer.normalize.limits import push_limits
from thalweg.optimizer.normalize.pruning import prune
from thalweg.optimizer.normalize.pushdown import Pushdown
from thalweg.optimizer.normalize.subqueries import unnest_subqueries
from thalweg.optimizer.sites import Sites


def normalize(query: Query, sites: Sites, zone: tzinfo) -> Relation:
    relation = unnest_subqueries(query.relation)
    relation = Pushdown(sites, zone).push(relation)
    relation = push_limits(relation)
    return prune(relation, frozenset(query.columns))
