"""The window calls that a source may be sent, and their spelling.

An aggregate over a window is spelled as its entry of the allow-list has it, with an OVER clause
after each aggregate in that spelling. So `avg(x) OVER w` may be `sum(x) OVER w / count(x) OVER w`.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from thalweg.algebra.scalars import AggregateCall, Literal, Scalar
from thalweg.algebra.types import Family
from thalweg.algebra.windows import BoundKind, WindowCall

RANKINGS = frozenset({"row_number", "rank", "dense_rank", "ntile"})
NEIGHBOURS = frozenset({"lag", "lead"})
FRAME_ENDS = frozenset({"first_value", "last_value"})
TOTALS = frozenset({"count", "sum", "avg"})
EXTREMES = frozenset({"min", "max"})
AGGREGATES = TOTALS | EXTREMES
WINDOW_FUNCTIONS = RANKINGS | NEIGHBOURS | FRAME_ENDS | AGGREGATES

_MAX_OFFSET = 100  # rows; a server may go through the whole of a moving frame for each row
_MAX_TILES = 2**31 - 1
_AGGREGATE_CALL = re.compile(r"(count|\w*sum|min|max|bool_and|bool_or)\(", re.IGNORECASE)
_PIECES = re.compile(r"'[^']*'|\w*\(|[^'()\w]+|\w+|\)")


def has_portable_form(call: WindowCall) -> bool:
    """Whether every source can say it, and computes it in about the time of a sort."""
    spec, operands = call.spec, call.operands
    if spec.distinct or spec.filtered or spec.ignore_nulls or spec.argument_order:
        return False
    if spec.schema or any(spec.arguments) or operands.also_read:
        return False
    if not all(key.columns for key in (*operands.partition, *operands.order)):
        return False  # some read a constant as a position
    # With no ORDER BY the rest follow the order in which the rows are read, as `rowid` does.
    ignores_order = call.name in AGGREGATES and spec.frame.unit != "ROWS"
    if not spec.order and not ignores_order:
        return False
    return _has_portable_arguments(call) and _has_portable_frame(call)


def _has_portable_arguments(call: WindowCall) -> bool:
    arguments = call.operands.arguments
    if call.name in NEIGHBOURS:  # MariaDB takes no default value
        return len(arguments) <= 2 and all(_is_count(n, 0, _MAX_OFFSET) for n in arguments[1:])
    if call.name == "ntile":
        return _is_count(arguments[0], 1, _MAX_TILES)
    if call.name in ("sum", "avg"):  # a running sum of floats is rounded in each engine's own way
        return arguments[0].type.family in (Family.INTEGER, Family.DECIMAL)
    return True


def _has_portable_frame(call: WindowCall) -> bool:
    """It holds the current row, and either starts with the partition or is a few rows long."""
    frame = call.spec.frame
    if frame.exclusion or frame.unit == "GROUPS":
        return False
    if frame.start is BoundKind.FOLLOWING or frame.end is BoundKind.PRECEDING:
        return False
    if frame.start is BoundKind.UNBOUNDED_PRECEDING and not frame.end.has_offset:
        return True
    is_short = all(_is_count(offset, 0, _MAX_OFFSET) for offset in call.operands.offsets)
    return frame.unit == "ROWS" and frame.end is not BoundKind.UNBOUNDED_FOLLOWING and is_short


def _is_count(scalar: Scalar, least: int, most: int) -> bool:
    return (
        isinstance(scalar, Literal) and type(scalar.value) is int and least <= scalar.value <= most
    )


def count_sql(count: Scalar) -> str:
    """An offset or a number of tiles, which servers take only as bare digits."""
    assert isinstance(count, Literal)
    return str(count.value)


def as_aggregate(call: WindowCall) -> AggregateCall:
    return AggregateCall(call.name, call.operands.arguments, call.type, detail=False)


def with_over_clause(aggregate: str, over: str, arguments: Sequence[str]) -> str:
    """`aggregate` is a spelling in which each argument is its `argument_mark`."""
    pieces = []
    is_aggregate: list[bool] = []  # for each parenthesis that is open
    for piece in _PIECES.findall(aggregate):
        if piece.endswith("("):
            is_aggregate.append(bool(_AGGREGATE_CALL.fullmatch(piece)))
        elif piece == ")" and is_aggregate.pop():
            piece = f") {over}"
        pieces.append(piece)
    sql = "".join(pieces)
    for position, argument in enumerate(arguments):
        sql = sql.replace(argument_mark(position), argument)
    return sql


def argument_mark(position: int) -> str:
    return f"\0{position}\0"
