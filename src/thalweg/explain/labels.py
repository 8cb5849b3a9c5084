"""Operators and scalars in a few words."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from thalweg.algebra.periods import Period
from thalweg.algebra.relations import (
    Aggregate,
    Filter,
    Join,
    Limit,
    Materialize,
    Opaque,
    Project,
    Read,
    Recursion,
    Relation,
    Sample,
    Scan,
    SetOperation,
    Sort,
    Subquery,
    Values,
    Window,
    With,
)
from thalweg.algebra.runtime_filters import AnyFilter, contents
from thalweg.algebra.scalars import (
    AggregateCall,
    Assignments,
    Call,
    Column,
    KeySetFilter,
    Recheck,
    Scalar,
    SortKey,
    Verbatim,
    is_call,
)
from thalweg.algebra.spelling import OPERATORS, spell_call
from thalweg.algebra.windows import WindowCall
from thalweg.optimizer.join_graph.graph import JoinGraph
from thalweg.recursion import recursive

_MAX_LISTED = 12
_MAX_NAME = 40
_URL_PASSWORD = re.compile(r"(://[^\s/:@'\"]*:)[^\s/'\"]+@")


class Labels:
    """Close to SQL, but shorter. A column is qualified only if several scans have its name."""

    def __init__(self, operators: Sequence[Relation] = ()) -> None:
        """`operators` are those of a plan, parents first."""
        self._numbers: dict[Relation, str] = {}
        self._names: dict[Column, str] = {}
        self._qualify([leaf for leaf in operators if isinstance(leaf, Scan | Read)])
        for operator in reversed(operators):
            if isinstance(operator, Aggregate):
                self._name_aggregates(operator)

    def _name_aggregates(self, aggregate: Aggregate) -> None:
        """A column that has only its function's name, such as `sum`, is shown as `sum(total)`."""
        for column, call in aggregate.aggregates:
            unnamed = isinstance(call, Call) and column.name == call.name
            if unnamed and column not in self._names:
                text = self._text(call)
                self._names[column] = text if len(text) <= _MAX_NAME else f"{column}(…)"

    def _qualify(self, leaves: Sequence[Scan | Read]) -> None:
        tables = Counter(_short_name(leaf) for leaf in leaves)
        columns = Counter(column.name for leaf in leaves for column in leaf.columns)
        seen: Counter[str] = Counter()
        for leaf in leaves:
            name = _short_name(leaf)
            seen[name] += 1
            number = self._numbers[leaf] = f"#{seen[name]}" if tables[name] > 1 else ""
            for column in leaf.columns:
                if columns[column.name] > 1:
                    self._names[column] = f"{name}{number}.{column.name}"

    def operator(self, operator: Relation) -> tuple[str, str]:
        """The operator's name, and its arguments."""
        match operator:
            case Scan():
                where = Labels()._conditions(operator.predicates)
                table = operator.table.name + self._numbers.get(operator, "")
                return "Scan", f"{table} where {where}" if where else table
            case Filter():
                return "Filter", self._conditions(operator.predicates)
            case Project() | Window():
                return type(operator).__name__, self._assignments(operator.assignments)
            case Join():
                name = f"{operator.kind.value}{' lateral' if operator.lateral else ''} join"
                return name.capitalize(), self._conditions(operator.conditions)
            case JoinGraph():
                return "Joins", self._conditions(operator.scalars())
            case Subquery():
                return "Subquery", f"{self._outcome(operator)} AS {operator.column}"
            case Aggregate():
                return self._aggregate(operator)
            case Sort():
                return "Sort", self._order(operator.order)
            case Limit():
                count = "all" if operator.count is None else operator.count
                offset = f" offset {operator.offset}" if operator.offset else ""
                order = f" by {self._order(operator.order)}" if operator.order else ""
                return "Limit", f"{count}{offset}{order}"
            case SetOperation():
                return operator.kind.value.capitalize(), ""
            case Materialize() | With() | Read():
                number = self._numbers.get(operator, "")
                return type(operator).__name__, operator.buffer.name + number
            case Recursion():
                union = "UNION" if operator.distinct else "UNION ALL"
                return "Recursion", f"{union}, with each round in {operator.buffer}"
            case Sample(clause=clause):
                size = (
                    f"{clause.size:.3g}%" if clause.is_percentage else counted(clause.size, "row")
                )
                seed = "" if clause.seed is None else f", seed {clause.seed}"
                return "Sample", f"{size} ({clause.method}{seed})"
            case Values():
                return "Values", ""
            case Opaque():
                return "Opaque", masked(operator.label)
        return type(operator).__name__, ""

    def scalar(self, scalar: Scalar) -> str:
        if type(scalar) is Recheck:
            return self.scalar(scalar.args[0])
        return _unwrapped(scalar, self._text(scalar))

    @recursive
    def _text(self, scalar: Scalar) -> str:
        if isinstance(scalar, Column):
            return self._names.get(scalar, scalar.name)
        if not isinstance(scalar, Call):
            return masked(repr(scalar))
        args = [self._text(arg) for arg in scalar.args]
        if scalar.name == "in":
            return f"({args[0]} IN ({_listed(args[1:])}))"
        if isinstance(scalar, AnyFilter):
            return f"({' OR '.join(map(_unwrapped, scalar.args, args))})"
        if isinstance(scalar, KeySetFilter):
            operands = args[0] if len(args) == 1 else f"({', '.join(args)})"
            return f"{operands} IN {contents(scalar.key_set)} of {scalar.key_set.buffer}"
        if isinstance(scalar, Period):
            return f"{scalar.grain} of {args[0]}"
        if isinstance(scalar, Verbatim):
            return scalar.name.format(*args)
        if scalar.name in OPERATORS or isinstance(scalar, WindowCall):
            return spell_call(scalar, args)
        listed = ", ".join(map(_unwrapped, scalar.args, args))
        if isinstance(scalar, AggregateCall):
            return f"{scalar.name}({'DISTINCT ' if scalar.distinct else ''}{listed or '*'})"
        return f"{scalar.name}({listed})"

    def _aggregate(self, aggregate: Aggregate) -> tuple[str, str]:
        keys = _listed(self.scalar(key) for _, key in aggregate.keys)
        by = f"by {'grouping sets of ' if aggregate.sets else ''}{keys}" if keys else ""
        calls = _listed(self.scalar(call) for _, call in aggregate.aggregates)
        return "Partial aggregate" if aggregate.partial else "Aggregate", f"{calls} {by}".strip()

    def _outcome(self, subquery: Subquery) -> str:
        if subquery.value is None:
            return "EXISTS"
        value = self.scalar(subquery.value)
        if subquery.operand is None:
            return value
        return f"{self._text(subquery.operand)} {subquery.comparison} ANY ({value})"

    def _conditions(self, conditions: Iterable[Scalar]) -> str:
        return " AND ".join(
            self._text(c) if is_call(c, "or") else self.scalar(c) for c in conditions
        )

    def _assignments(self, assignments: Assignments) -> str:
        texts = ((column.name, self.scalar(scalar)) for column, scalar in assignments)
        return _listed(text if text == name else f"{text} AS {name}" for name, text in texts)

    def _order(self, order: Iterable[SortKey]) -> str:
        return _listed(f"{self._text(k.column)}{' DESC' if k.descending else ''}" for k in order)


def _short_name(leaf: Scan | Read) -> str:
    return leaf.buffer.name if isinstance(leaf, Read) else leaf.table.name.rpartition(".")[2]


def _unwrapped(scalar: Scalar, sql: str) -> str:
    """Without the parentheses that an operator needs only inside another."""
    is_infix = type(scalar) is Call and scalar.name in OPERATORS and sql.startswith("(")
    return sql[1:-1] if is_infix else sql


def _listed(items: Iterable[str]) -> str:
    every = list(items)
    more = f", and {len(every) - _MAX_LISTED:,} more" if len(every) > _MAX_LISTED else ""
    return ", ".join(every[:_MAX_LISTED]) + more


def masked(text: str) -> str:
    """Without the password of any URL that a query spells out."""
    return _URL_PASSWORD.sub(r"\1***@", text)


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:,.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e3:.2f} ms"


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"
