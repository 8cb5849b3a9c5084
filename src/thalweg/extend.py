"""The public names for adding a source, a rule or a cost model to a session."""

from thalweg.algebra.relations import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Limit,
    Operator,
    Project,
    Relation,
    Scan,
    SetKind,
    SetOperation,
    Sort,
    Window,
)
from thalweg.algebra.scalars import AggregateCall, Call, Column, KeyFilter, Literal, Scalar, SortKey
from thalweg.algebra.tables import LOCAL, Field, Statistics, Table
from thalweg.algebra.types import Family, SqlType, sql_type
from thalweg.cascades import Pattern, rule
from thalweg.engines.interface import (
    CostProfile,
    Engine,
    Fetch,
    Part,
    Request,
    Snapshot,
    SourceOptions,
)
from thalweg.optimizer import Context, CostModel

__all__ = [
    "LOCAL",
    "Aggregate",
    "AggregateCall",
    "Call",
    "Column",
    "Context",
    "CostModel",
    "CostProfile",
    "Engine",
    "Family",
    "Fetch",
    "Field",
    "Filter",
    "Join",
    "JoinKind",
    "KeyFilter",
    "Limit",
    "Literal",
    "Operator",
    "Part",
    "Pattern",
    "Project",
    "Relation",
    "Request",
    "Scalar",
    "Scan",
    "SetKind",
    "SetOperation",
    "Snapshot",
    "Sort",
    "SortKey",
    "SourceOptions",
    "SqlType",
    "Statistics",
    "Table",
    "Window",
    "rule",
    "sql_type",
]
