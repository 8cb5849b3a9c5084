"""The rules of the search, by topic."""

from thalweg.cascades import RuleSet
from thalweg.optimizer.rules.aggregates import aggregate_before_join, aggregate_before_transfer
from thalweg.optimizer.rules.early_cuts import attempt_first_rows, drop_repeated_matches
from thalweg.optimizer.rules.join_order import order_joins
from thalweg.optimizer.rules.key_reduction import reduce_by_keys, reduce_subquery
from thalweg.optimizer.rules.placement import (
    join_by_lookup,
    run_in_duckdb,
    run_in_source,
    stop_scan_early,
)
from thalweg.optimizer.rules.sharing import share_scans

RULES = RuleSet(
    [
        share_scans,
        order_joins,
        reduce_by_keys,
        reduce_subquery,
        aggregate_before_join,
        aggregate_before_transfer,
        attempt_first_rows,
        drop_repeated_matches,
        run_in_duckdb,
        run_in_source,
        join_by_lookup,
        stop_scan_early,
    ]
)
