"""Rules that apply only while a cluster is among a query's engines."""

from __future__ import annotations

from collections.abc import Iterator

from thalweg.algebra.relations import Operator, Scan
from thalweg.algebra.tables import LOCAL
from thalweg.cascades import Pattern, RuleSet, converter_rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.joins.graph import JoinGraph
from thalweg.optimizer.physical import Placed, placed


@converter_rule(Pattern(Scan, when=lambda scan: scan.table.engine == LOCAL))
def scan_in_cluster(context: Context, scan: Scan) -> Iterator[Placed]:
    """Files that a cluster can see hold the same rows whichever engine reads them."""
    for cluster in context.sites.clusters:
        if mirrored := context.sites.mirrored(cluster, scan):
            yield placed(mirrored, cluster, context.costs.scan(mirrored), "from the same files")


def _movable(operator: Operator) -> bool:
    return bool(operator.inputs) and not (operator.props.outer or isinstance(operator, JoinGraph))


@converter_rule(Pattern(Operator, when=_movable))
def run_in_cluster(context: Context, operator: Operator) -> Iterator[Placed]:
    """A cluster runs what its allow-list permits, even if every input must be shipped to it."""
    for cluster in context.sites.clusters:
        if context.sites.runs(cluster, operator):
            cost = context.costs.operator(cluster, operator, context.estimate(operator).rows)
            yield placed(operator, cluster, cost)


CLUSTER_RULES = RuleSet([scan_in_cluster, run_in_cluster])
