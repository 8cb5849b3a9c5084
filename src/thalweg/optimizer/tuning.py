"""Every value that tunes the optimizer. None of them can change an answer.

They are judgements, checked against the plans of TPC-H, TPC-DS and JOB. The speeds of each engine
are in its `CostProfile`. After a change, `pytest tests/plans --rewrite` shows what it moves.
"""

from typing import NamedTuple

# Stages


class JoinEffort(NamedTuple):
    """How hard a stage searches one join graph."""

    pairs: int | None  # a graph with at most this many possible joins has them all priced
    beam: int  # in a larger one, this many partial plans go on at each step
    candidates: int  # joins tried from one partial plan, over all of its steps


QUICK_JOINS = JoinEffort(pairs=24, beam=2, candidates=60)
EXHAUSTIVE_JOINS = JoinEffort(pairs=None, beam=16, candidates=1_000)

PAIR_SECONDS = 3e-5
"""Roughly what it takes to price every way to join two sets."""

WIDER_SEARCH_SHARE, WIDER_SEARCH_PAIRS = 0.02, 800
"""The second stage spends this share of a graph's cost on more of its joins, up to so many."""

WIDER_SEARCH_FACTOR = 2
"""It is worth searching again only with this many times the pairs of the quick search."""

WHOLE_GRAPH_OPERANDS = 4
"""The last stage puts every order of so small a graph into the memo."""

QUICK_SECONDS = 1e-4
"""Roughly what the quick stage adds for each operator, to a query that one source can run whole."""

FEW_STARTING_ROWS = 1_000
"""Such a query's joins are tried in one order first, if an operand has no more rows than this."""

REWRITE_SECONDS, THOROUGH_SECONDS = 1.5e-4, 1e-3
"""Roughly what the second and the third stage take for each operator of the query."""

REWRITE_PAYBACK, THOROUGH_PAYBACK = 2, 200
"""How many times its own time a plan must cost for the stage to run.

A rewrite can save most of a plan's cost. The third stage seldom finds a better plan.
"""

STAGE_FIRINGS = 2_000
"""How often rules may fire in a later stage."""

REDUCED_SUBQUERIES = 200
"""How often, in one query, keys are tried on an operand that is more than a scan.

Each try prices that operand anew, so nested subqueries would otherwise multiply the work.
"""

SIMILAR_KEY_COUNTS = 1.5
"""Within this factor, two sets of keys share one try."""

# What rules offer. These spare the search alternatives that are very unlikely to win.

FILTERING_SHARE = 0.9
"""A join or a set of keys that keeps more than this share of the rows is no filter."""

SOURCE_TREE_MARGIN = 1.5
"""A join tree that ends in a source may cost this much more, since work above can follow it."""

GROUPS_PER_ROW = 0.5
"""A partial aggregate that leaves more than this is not offered."""

NEARLY_UNIQUE = 0.9
"""A join on columns with this many values for each row is taken not to multiply rows."""

FAN_OUT_SURPRISE = 20
"""A many-to-many join may have this many times its estimated rows, as one did on forum data."""

FEARED_ROW_SECONDS, FAN_OUT_ALLOWANCE = 1e-7, 0.05
"""The price of each row that it may have. In all that is at most its cost and so many seconds."""

KEYED_COST_SHARE = 0.7
"""Beside such joins, keys must cut a fetch's cost to this share. It waits for them, and they are
often the busiest ones."""

ATTEMPT_MARGIN = 5
"""An attempt at a top-N reads this many times the rows that should be needed."""

ATTEMPT_SHARE = 0.05
"""It reads at most this share of its input, so that a failed attempt wastes little."""

SAMPLE_MARGIN, SAMPLE_SPARE_ROWS = 2, 50
"""An attempt at a sample of n rows draws so many times n by chance, and so many more."""

SAMPLE_SHARE = 0.3
"""It is offered only if that is at most this share of the rows."""

SEEDED_SAMPLE_ROWS = 10_000
"""A repeatable sample of a smaller table is left to DuckDB. This decides which rows are drawn."""

MAX_JOINED_IN_SOURCE = 30
"""The SQL engines refuse a join above more tables, so the join search turns to keys there."""

MAX_KEY_COLUMNS = 4
"""Further columns would hardly make a set of keys more selective."""

FURTHER_FILTER_ROWS = 5_000
"""Beside keys, ranges from the same rows are sent only if they spare so many rows more."""

MANY_KEYS, BOUNDED_SHARE = 2_000, 0.75
"""The bounds of more keys than this are priced too, if they keep at most this share of the rows."""

MAX_RANGES, ROWS_PER_RANGE = 20_000, 200
"""Sending a range costs about as much as fetching so many rows. Of more ranges than that repays,
or than the most, the nearest are joined into one."""

PRICED_RANGES = 2_000
"""More are sent only where they repay it, so a plan is charged for no more."""

MAX_JOIN_CONDITIONS = 24
"""A join with more is not worth checking against an allow-list."""

EAGER_SHIPMENT_ROWS = 1_000
"""With `pushdown="most"`, the most rows that go to a source that has no hash joins."""

# When a running plan gives up

KEY_SURPRISE, USEFUL_KEY_SHARE, ALWAYS_FEW_KEYS = 4, 0.3, 1_000
"""Keys are dropped if they exceed all of: this multiple of their estimate, this share of the
column's values, and this number."""

QUICKLY_FETCHED_ROWS = 1_000_000
"""After work done ahead of a join fails, a plan with local joins runs if it fetches no more."""

ROUNDS_GRACE, ROUNDS_ROW_SHARE, ROUNDS_SLACK = 0.05, 0.25, 0.75
"""A recursion gives way to a fetch of its tables once its rounds are priced at that fetch plus so
many seconds, would move this share of its rows, or have taken so many seconds longer than it."""
LEAST_PATIENCE = 1.5
"""Any fragment may run for this multiple of the time that fetching its tables would take."""

JOIN_PATIENCE, JOIN_MOST_PATIENCE = 3, 2
"""A join gets this multiple of its own estimate if that is more, up to this one of the fetch."""

SCAN_PATIENCE, SCAN_MOST_PATIENCE = 8, 4
"""The same for work with no join. Its time grows only with its table, so if it is late, the server
is likely slower than its profile, and would be for the fetch too. Up to 3.7 times was measured on
a server that shared two cores with its client."""

LONG_FILTER_CALLS = 12
"""A scan whose conditions have more calls than this may be given up too."""

SURPRISE = 5
"""A fragment with this many times more or fewer rows than estimated may change the plan."""

FEW_ROWS = 100
"""Added to both sides of that ratio, since 1 row or 20 make no difference to a plan."""

WORTH_REPLANNING = 0.1
"""Estimated seconds of work that a surprise must put in question: some ten times a search."""

# What is remembered of earlier runs

MEMORABLE_ERROR = 2
"""A size is kept if its estimate was this many times off."""

REMEMBERED_TABLES, LESSONS_PER_TABLE = 500, 100  # arbitrary; a few megabytes when full
OVERRUN_MEMORY_SECONDS = 3600

TIMED_SECONDS = 0.02
"""A fragment with a lower estimate is mostly overhead, and tells nothing of a source's speed."""

DOMINANT_SHARE = 0.6
"""Of a fragment's estimate, that one kind of work must have for its time to count."""

TIMINGS_NEEDED, TIMINGS_KEPT, NOTICED_SLOWNESS = 5, 15, 2
"""A profile changes once the median of the latest timings is this many times off, either way."""

# When a plan is reused

REUSED_WITHIN = 2
"""A plan serves values whose estimates are at most this many times off its own; a judgement."""

WORTH_SAMPLING_AGAIN = 0.02
"""Estimated seconds of a plan, past which new values are also tried on the tables' samples."""

# Costs that are the same for every engine

LOCAL_STEP_SECONDS = 6e-4  # one more DuckDB statement, to fill a buffer or to read keys from it
RANGE_SECONDS = 3e-5  # to write one range into a statement, and for a source to plan it
CACHE_MISS = 4.0  # times the cost of a row whose group is at hand
DECIMAL_TO_FLOAT = 3.0  # operations on a decimal, since servers convert it by way of its text
PERIOD_OPERATIONS = 3.0  # to find a time's offset and number its period; a judgement
NEIGHBOURING_ROW = 0.5  # of a random visit: a probe's rows may lie together, but its page is cold
DENSE_SHARE = 0.05  # of a table, at which the rows that an index finds share their pages
MISPLANNED_SHARE = 0.01  # of joins with shipped rows, in which a source compares every pair
SKIPPED_PARTITION = 0.1  # of a descent of an index, to pass over a partition that a key rules out
HELD_ROW_BYTES = 48  # in a hash table or a sort
SPILLED_BYTE_SECONDS = 1e-8  # to write it to a disk and read it back
PROTOCOL_BYTES = 4  # that travel with each value

# Estimates, where statistics say nothing

UNKNOWN_SHARE = 0.3  # of rows that pass a condition of unknown form
COLUMN_COMPARISON_SHARE = 0.45
HAVING_SHARE = 0.05  # a HAVING clause usually looks for outliers
WATERMARK_SHARE = 0.05  # so does a computed bound on a column that grows as rows are added
RANGE_SHARE, RANGES_SHARE = 0.001, 0.5  # within one range of a join, and at most within all
LIST_LENGTH = 5
PATTERN_SHARE = 0.05
UNMATCHED_SHARE = 0.1  # the least that an anti join keeps
FUNCTION_RESULTS = 200  # a function that is compared with a constant seldom keeps values apart
RECURSION_ROUNDS = 3  # few, since rounds that prove too many give way to a fetch
LEAST_WORKING_ROWS = 10.0  # in a round of a recursion
OPAQUE_ROWS = 1000.0  # of a table function

FEWEST_NEW_ROWS, MOST_NEW_ROWS = 0.002, 0.1
"""The share of a table that is taken to lie past the last known value of a growing column."""

SAMPLE_RESOLUTION = 7e-4
"""A smaller share is one row or none of a source's sample, and so only an upper bound."""

ROUGHLY_SAMPLED_SHARE = 0.05
"""Of a range that keeps less, a histogram knows more than a sample in runs does."""

SMALL_QUERY_ROWS = 100
"""A query that moves no more, even at its worst, fetches no sample on any link. A judgement."""

FETCHED_ROW_SECONDS = 1e-6
"""About what it takes to find a row in a source and fetch it, to weigh against a round trip."""

LATENCY_NOISE = 1e-3
"""So many seconds of a measured latency may be noise, which must not decide what is fetched."""

ROWS_FOR_BANDWIDTH = 5_000
"""About half a megabyte. The first query that may move more has the link's bandwidth measured."""
