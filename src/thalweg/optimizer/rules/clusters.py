"""Rules that apply only while a cluster is among a query's engines."""

from __future__ import annotations

from collections.abc import Iterator

from thalweg.algebra.relations import Operator, Scan
from thalweg.algebra.tables import LOCAL
from thalweg.cascades import Pattern, RuleSet, converter_rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.physical import Placed, placed
from thalweg.optimizer.rules.placement import RUNNABLE


@converter_rule(Pattern(Scan, when=lambda scan: scan.table.engine == LOCAL))
def scan_in_cluster(context: Context, scan: Scan) -> Iterator[Placed]:
    """Files that a cluster can see hold the same rows whichever engine reads them."""
    for cluster in context.sites.clusters:
        if mirrored := context.sites.mirrored(cluster, scan):
            yield placed(mirrored, cluster, context.costs.scan(mirrored), "from the same files")


@converter_rule(RUNNABLE)
def run_in_cluster(context: Context, operator: Operator) -> Iterator[Placed]:
    """A cluster runs what its allow-list permits, even if every input must be shipped to it."""
    for cluster in context.sites.clusters_for(operator):
        yield placed(operator, cluster, context.subplans.operator(cluster, operator))


CLUSTER_RULES = RuleSet([scan_in_cluster, run_in_cluster])
