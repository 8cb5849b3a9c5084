"""The rules of the search, by topic."""

from thalweg.cascades import RuleSet
from thalweg.optimizer.rules.aggregates import (
    aggregate_before_filter,
    aggregate_before_join,
    aggregate_before_transfer,
    count_repeated_rows,
)
from thalweg.optimizer.rules.early_cuts import attempt_first_rows, drop_repeated_matches
from thalweg.optimizer.rules.join_order import order_joins
from thalweg.optimizer.rules.key_reduction import reduce_by_keys
from thalweg.optimizer.rules.placement import (
    join_by_lookup,
    read_ends_of_index,
    run_in_duckdb,
    run_in_source,
    stop_scan_early,
)
from thalweg.optimizer.rules.sharing import share_scans
from thalweg.optimizer.rules.subquery_reduction import (
    reduce_membership,
    reduce_opaque_join,
    reduce_subquery,
)

RULES = RuleSet(
    [
        share_scans,
        order_joins,
        reduce_by_keys,
        reduce_subquery,
        reduce_membership,
        reduce_opaque_join,
        aggregate_before_join,
        aggregate_before_filter,
        aggregate_before_transfer,
        count_repeated_rows,
        attempt_first_rows,
        drop_repeated_matches,
        run_in_duckdb,
        run_in_source,
        join_by_lookup,
        stop_scan_early,
        read_ends_of_index,
    ]
)
