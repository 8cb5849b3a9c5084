"""The rules of the search, by topic. `stages.py` says when each set takes part."""

from thalweg.cascades import RuleSet
from thalweg.optimizer.rules.aggregates import (
    aggregate_before_filter,
    aggregate_before_join,
    aggregate_before_transfer,
    count_repeated_rows,
)
from thalweg.optimizer.rules.copies import read_own_columns
from thalweg.optimizer.rules.early_cuts import attempt_first_rows, drop_repeated_matches
from thalweg.optimizer.rules.extreme_rows import look_up_extreme_rows
from thalweg.optimizer.rules.join_order import (
    join_from_fewest_rows,
    offer_other_join_trees,
    order_joins,
    reduce_by_keys,
    split_join_graph,
    widen_join_search,
)
from thalweg.optimizer.rules.many_to_many import aggregate_along_joins
from thalweg.optimizer.rules.or_reduction import reduce_alternatives
from thalweg.optimizer.rules.ordering import keep_order, scan_in_index_order
from thalweg.optimizer.rules.placement import (
    join_by_lookup,
    read_ends_of_index,
    run_in_duckdb,
    run_in_source,
    stop_scan_early,
)
from thalweg.optimizer.rules.postponing import postpone_local_conditions
from thalweg.optimizer.rules.recursive_ctes import recurse_in_rounds
from thalweg.optimizer.rules.samples import attempt_sample
from thalweg.optimizer.rules.set_reduction import reduce_set_operation
from thalweg.optimizer.rules.sharing import share_scans
from thalweg.optimizer.rules.subquery_reduction import (
    reduce_membership,
    reduce_opaque_join,
    reduce_subquery,
)

IN_SOURCES = RuleSet(
    [
        run_in_source,
        join_by_lookup,
        stop_scan_early,
        read_ends_of_index,
        scan_in_index_order,
        keep_order,
    ]
)
IN_ONE_SOURCE = RuleSet([join_from_fewest_rows]) | IN_SOURCES
QUICK = RuleSet([order_joins, reduce_by_keys, run_in_duckdb]) | IN_SOURCES
REWRITES = RuleSet(
    [
        widen_join_search,
        share_scans,
        postpone_local_conditions,
        reduce_subquery,
        reduce_alternatives,
        reduce_membership,
        reduce_opaque_join,
        reduce_set_operation,
        recurse_in_rounds,
        aggregate_along_joins,
        aggregate_before_join,
        aggregate_before_filter,
        aggregate_before_transfer,
        count_repeated_rows,
        look_up_extreme_rows,
        attempt_first_rows,
        attempt_sample,
        drop_repeated_matches,
    ]
)
THOROUGH = RuleSet([split_join_graph, offer_other_join_trees])
RULES = QUICK | IN_ONE_SOURCE | REWRITES | THOROUGH

FOR_OWN_RULES = RuleSet([read_own_columns])
"""What takes part beside a user's rules."""
