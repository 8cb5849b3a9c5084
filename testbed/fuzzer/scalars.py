"""Random expressions. Whatever the plan, each has exactly one right value."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

from testbed.fuzzer.kinds import VALUES, Kind, quoted
from testbed.fuzzer.syntax import Sql, sql

# A hole names the kind that fills it. `T` is the kind of the whole, and `X` any one other kind.
# A lower-case hole takes a constant.
_LETTERS = dict(zip("INFSBDMZU", Kind, strict=True))
_HOLE = re.compile(r"<([A-Za-z])>")
_ANY_KIND = [
    "coalesce(<T>, <T>)",
    "coalesce(<T>, <t>)",
    "nullif(<T>, <t>)",
    "CASE WHEN <B> THEN <T> ELSE <T> END",
    "CASE WHEN <B> THEN <t> END",
    "CASE <X> WHEN <x> THEN <T> ELSE <t> END",
    "greatest(<T>, <T>)",
    "struct_pack(k := <T>).k",
]
_PARTS = ("year", "month", "day", "quarter", "dayofweek")
_UNITS = ("day", "week", "month", "quarter", "year")
_ORDERS = ("=", "<", "<=", ">", ">=")
_FORMS = {
    Kind.INTEGER: [
        *("(<I> + <I>)", "(<I> - <i>)", "(<I> + 1)", "(<I> * 2)", "(<I> % 3)", "(<I> // 2)"),
        *("abs(<I>)", "length(<S>)", "CAST(<I> AS BIGINT)", "CAST(<B> AS INTEGER)"),
        *("TRY_CAST(<S> AS INTEGER)", "strpos(<S>, <s>)", "(<D> - <d>)", "hour(<Z>)"),
        *(f"{part}(<{kind}>)" for part, kind in zip(_PARTS * 2, "DMZ" * 3, strict=False)),
        *("CAST(floor(random()) AS INTEGER)", "list_max(list_apply([<I>, 1], lambda e: e + <I>))"),
        *("CAST(CAST(<I> AS VARCHAR) AS INTEGER)", "CAST(<I> AS SMALLINT)") * 2,
    ],
    Kind.DECIMAL: ["(<N> + <N>)", "(<N> - <I>)", "(<N> * <i>)", "round(<N>, 1)", "abs(<N>)"],
    Kind.DOUBLE: ["(<F> + <F>)", "(<F> * 2)", "(<I> / 2)", "floor(<F>)", "CAST(<I> AS DOUBLE)"],
    Kind.TEXT: [
        *("lower(<S>)", "upper(<S>)", "trim(<S>)", "(<S> || <S>)", "concat(<S>, <s>)"),
        *("substring(<S>, 1, 1)", "left(<S>, 1)", "replace(<S>, 'a', 'B')", "reverse(<S>)"),
        *("CAST(<I> AS VARCHAR)", "CAST(<D> AS VARCHAR)", "CAST(<U> AS VARCHAR)"),
        *("strftime(<Z>, '%Y-%m')", "strftime(<M>, '%a %H')", "split_part(<S>, 'a', 2)"),
    ],
    Kind.DATE: ["CAST(<M> AS DATE)", "CAST(<Z> AS DATE)", "(<D> + 1)"],
    Kind.TIMESTAMP: [
        *("CAST(<D> AS TIMESTAMP)", "CAST(<Z> AS TIMESTAMP)", "(<M> + INTERVAL 1 DAY)"),
        *("(<D> - INTERVAL 1 MONTH)", "date_trunc('month', <M>)", "date_trunc('day', <M>)"),
        *("time_bucket(INTERVAL 6 HOUR, <M>)", "(<Z> AT TIME ZONE 'Europe/London')"),
    ],
    Kind.INSTANT: ["date_trunc('day', <Z>)", "(<Z> + INTERVAL 1 DAY)", "CAST(<M> AS TIMESTAMPTZ)"],
    Kind.UUID: [],
}
_TESTS = [
    *(f"(<X> {operator} <x>)" for operator in (*_ORDERS, "<>", "<>", ">=", "<=")),
    *("(<X> = <X>)", "(<X> <= <X>)", "(<X> <> <X>)", "(<x> < <X>)", "(<X> BETWEEN <x> AND <x>)"),
    *("(<X> IS NULL)", "(<X> IS NOT NULL)", "(<X> IS NOT NULL)", "(<X> IS DISTINCT FROM <X>)"),
    *("(<X> IN (<x>, <x>, <x>))", "(<X> NOT IN (<x>, <x>))", "(<X> IN (<X>, <x>))"),
    *("(<I> <= <N>)", "(<I> < 2.5)", "(<F> >= <I>)", "(<D> <= <M>)", "(<Z> > <d>)"),
    *("(<S> LIKE 'a%')", "(<S> NOT LIKE '_')", "(<S> ILIKE '%A%')", "starts_with(<S>, <s>)"),
    *("regexp_matches(<S>, '[a-z]')", "(hash(<I>) % 4 > 0)", "(random() < 2)"),
    *(
        "list_contains([<s>, <s>, 'a'], <S>)",
        "(CAST(<I> AS VARCHAR) = <I>)",
        "(sqrt(abs(<I>)) > 1)",
    ),
    *(f"((<X>, <I>) {operator} (<x>, <i>))" for operator in _ORDERS),
    *("((<I>, <S>) IN ((<i>, <s>), (<i>, <s>), (1, 'a')))", "(<X> IS NOT DISTINCT FROM <x>)"),
    *("(<I> - <i> >= <i>)", "(<D> + <i> < <d>)", "(<M> - INTERVAL 30 HOUR <= <m>)"),
    *("(<D> + INTERVAL 1 DAY = <d>)", "(<S> GLOB 'a*')", "regexp_matches(<S>, '^a.?|ss')"),
    *("(year(<Z>) IN (2018, 2023))", "(CAST(<Z> AS DATE) IN (<d>, <d>))"),
    *("(strftime(<Z>, '%Y-%m') = '2024-03')", "(strftime(<M>, '%Y-%m-%d') = '2024-01-01')"),
]
_PERIOD_TESTS = [
    form.replace("?", operator).replace("_>", f"{kind}>")
    for operator in _ORDERS
    for kind in "DMZ"
    for form in (
        *("(year(<_>) ? 2024)", "(CAST(<_> AS DATE) ? <d>)", "(CAST(<_> AS DATE) ? <m>)"),
        *(f"(date_trunc('{unit}', <_>) ? <d>)" for unit in _UNITS),
        *("(date(<_>) ? <d>)", "(date_trunc('month', <_>)::DATE ? <d>)"),
        *("(date_trunc('hour', <_>) ? <m>)", "(date_trunc('minute', <_>) ? <z>)"),
        *("(strftime(<_>, '%Y%m') ? '202403')", "(time_bucket(INTERVAL 2 DAY, <_>) ? <m>)"),
    )
]
_CONNECTIVES = [
    *("(<B> OR <B>)", "(<B> OR <B>)", "(<B> AND <B>)", "(NOT <B>)", "(<B> IS NOT TRUE)"),
    *("((<B> AND <B>) OR (<B> AND <B>))", "coalesce(<B>, true)", "(<B> IS TRUE)"),
]
_GUARDED = [  # the operand, a condition on it, and an integer that can fail without the condition
    (Kind.TEXT, "regexp_full_match({}, '[0-9]+')", "CAST({} AS INTEGER)"),
    (Kind.TEXT, "({} IN ('1', '2', '03'))", "CAST({} AS INTEGER)"),
    (Kind.INTEGER, "({} <> 0)", "(12 // {})"),
    (Kind.INTEGER, "({} <> 0)", "(7 % {})"),
    (Kind.INTEGER, "({} > 0)", "CAST(ln({}) AS INTEGER)"),
    (Kind.INTEGER, "({} BETWEEN 0 AND 2)", "CAST(CAST({} * 50 AS TINYINT) AS INTEGER)"),
]
_OTHER_TYPES = {  # that one side of a join may have
    Kind.INTEGER: ("DOUBLE", "FLOAT", "DECIMAL(9,1)", "HUGEINT", "UBIGINT"),
    Kind.DECIMAL: ("INTEGER", "DECIMAL(18,6)"),
    Kind.DATE: ("TIMESTAMP", "TIMESTAMP_NS"),
    Kind.TIMESTAMP: ("DATE", "TIMESTAMP_S", "TIMESTAMP_NS"),
    Kind.TEXT: ("ENUM('a', 'B', 'é')",),
}
_LOOSE_LINKS = [  # {0} and {3} are of one side, and {1} and {2} of the other
    *("({0} BETWEEN {1} AND {2})", "({0} > {1} AND ({0} < {2} OR {2} IS NULL))"),
    *("({0} = {1} OR {3} = {2})", "({1} IN ({0}, {3}))", "({0} = {1} OR {3} IS NULL)"),
    *("list_contains([{1}, {2}], {0})", "({0} = ANY ([{1}, {2}]))"),
]
_BANDS = {
    Kind.INTEGER: ("(abs({0} - {1}) < 2)", "({1} - {0} BETWEEN 0 AND 1.5)", "({0} / 2 >= {1})"),
    Kind.DECIMAL: ("(abs({0} - {1}) <= 0.5)", "({0} + 1 > {1})"),
    Kind.DOUBLE: ("(abs({0} - {1}) <= 0.5)", "({1} - {0} >= 1)"),
    Kind.TEXT: ("starts_with({0}, {1})", "({0} LIKE {1} || '%')"),
    Kind.DATE: ("({0} - {1} BETWEEN 0 AND 31)", "({0} + INTERVAL 1 MONTH > {1})"),
    Kind.TIMESTAMP: ("(CAST({0} AS DATE) = CAST({1} AS DATE))", "({0} > CAST({1} AS TIMESTAMPTZ))"),
    Kind.INSTANT: ("(CAST({0} AS DATE) = CAST({1} AS DATE))", "({0} - INTERVAL 1 DAY <= {1})"),
}
_MEASURES = {
    Kind.INTEGER: [
        "count(*)",
        "count(*)",
        "count(<X>)",
        "sum(<I>)",
        "sum(<I>)",
        "sum(CASE WHEN <B> THEN <I> ELSE 0 END)",
    ],
    Kind.DECIMAL: ["sum(<N>)", "sum(<N>)", "sum(CASE WHEN <B> THEN <N> END)"],
    Kind.DOUBLE: ["sum(<F>)", "avg(<I>)", "avg(<N>)", "avg(<F>)", "stddev(<I>)", "var_pop(<F>)"],
    Kind.BOOLEAN: ["bool_or(<B>)", "bool_and(<B>)"],
}


class Scope(NamedTuple):
    own: Sequence[Sql]  # what the query's expressions are made of
    outer: Sequence[Sql] = ()
    depth: int = 0  # how many more levels of subquery there may be


class Scalars:
    def __init__(self, random: Random, subquery: Callable[[Kind, Scope], Sql]) -> None:
        self._random = random
        self._subquery = subquery
        self._ornament = random.choice((0.15, 0.4, 0.7, 1))

    def chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def flourish(self, probability: float) -> bool:
        """A chance that some queries seldom take, since most rules only apply to plain ones."""
        return self.chance(probability * self._ornament)

    def kind(self, scope: Scope) -> Kind:
        """The kind of one of the columns at hand."""
        return Kind(self._random.choice(scope.own).kind or "") if scope.own else Kind.INTEGER

    def value(self, kind: Kind, scope: Scope, size: int = 2) -> Sql:
        if size and scope.depth and self.flourish(0.08):
            return self._subquery(kind, scope)
        if kind is Kind.BOOLEAN and not (self.chance(0.15) and self._column(kind, scope)):
            return self.condition(scope, max(size - 1, 0))
        if not size or not self.flourish(0.45):
            return self._column(kind, scope) or self.constant(kind)
        if kind is Kind.INTEGER and self.chance(0.12):
            guard, risky = self.guarded(scope)
            if self.chance(0.1):
                return risky
            return sql("CASE WHEN {} THEN {} END", guard, risky, kind=kind)
        forms = _FORMS.get(kind) if self.chance(0.65) else None
        return self._fill(forms or _ANY_KIND, kind, scope, size - 1)

    def condition(self, scope: Scope, size: int = 2) -> Sql:
        if size and scope.depth and self.chance(0.25):
            return self._subquery(Kind.BOOLEAN, scope)
        if size and self.flourish(0.4):
            return self._fill(_CONNECTIVES, Kind.BOOLEAN, scope, size)
        forms = _PERIOD_TESTS if self.chance(0.08) else _TESTS
        return self._fill(forms, Kind.BOOLEAN, scope, min(size, 1))

    def guarded(self, scope: Scope, table: Sql | None = None) -> tuple[Sql, Sql]:
        """A condition, and an integer that is only safe to compute where it holds.

        Given a table, the condition may be a join with its safe values.
        """
        kind, guard, risky = self._random.choice(_GUARDED)
        operand = self._column(kind, scope) or self.constant(kind)
        test = sql(guard, operand, kind=Kind.BOOLEAN)
        if table and self.chance(0.4):
            name = "s" if kind is Kind.TEXT else "a"
            template = f"({{}} IN (SELECT {name} FROM {{}} WHERE {guard.format(name)}))"
            test = sql(template, operand, table, kind=Kind.BOOLEAN)
        return test, sql(risky, operand, kind=Kind.INTEGER)

    def link(self, left: Sequence[Sql], right: Sequence[Sql]) -> Sql:
        """A condition that joins two sets of columns, most often an equality."""
        kinds = [c.kind for c in left if any(c.kind == other.kind for other in right)]
        if not kinds:
            return self.condition(Scope([*left, *right]), 1)
        usual = [kind for kind in kinds if kind in (Kind.INTEGER, Kind.TEXT)]
        kind = Kind(self._random.choice(usual if usual and self.chance(0.8) else kinds) or "")
        if self.flourish(0.15):
            return self._loose_link(Kind(self._random.choice(kinds) or ""), left, right)
        sides = [self.value(kind, Scope(side), self.chance(0.3)) for side in (left, right)]
        if kind in _OTHER_TYPES and self.chance(0.08):
            other = self._random.choice(_OTHER_TYPES[kind])
            sides[0] = sql(f"TRY_CAST({{}} AS {other})", sides[0])
        operator = self._random.choice(["="] * 16 + ["<", "<>", "IS NOT DISTINCT FROM"])
        return sql(f"({{}} {operator} {{}})", *self._random.sample(sides, 2), kind=Kind.BOOLEAN)

    def _loose_link(self, kind: Kind, left: Sequence[Sql], right: Sequence[Sql]) -> Sql:
        """A join by a range, a list or an OR."""
        one, other = self._random.sample([left, right], 2)
        sides = [self.value(kind, Scope(s), self.chance(0.3)) for s in (one, other, other, one)]
        form = self._random.choice([*_LOOSE_LINKS, *_BANDS.get(kind, ()) * 2])
        holes = [int(number) for number in re.findall(r"\d(?=})", form)]
        return sql(re.sub(r"{\d}", "{}", form), *(sides[n] for n in holes), kind=Kind.BOOLEAN)

    def aggregate(self, kind: Kind, scope: Scope, over: Sql | None = None) -> Sql:
        """An aggregate call, or with `over` a window of one."""
        if kind is Kind.TEXT and not over and self.flourish(0.2):
            return sql("string_agg({0}, '' ORDER BY {0})", self.value(kind, scope, 1), kind=kind)
        if not over and self.flourish(0.1):  # ranked by itself, so that ties do not show
            picking = self._random.choice(("arg_max({0}, {0})", "min_by({0}, {0})"))
            return sql(picking, self.value(kind, scope, 1), kind=kind)
        forms = [*_MEASURES.get(kind, ()), "min(<T>)", "max(<T>)"]
        if self.flourish(0.2):
            forms = [form.replace("(<", "(DISTINCT <") for form in forms]
        call = self._fill(forms, kind, scope, 1)
        template, parts = call.template, call.parts
        if self.flourish(0.25):
            template, parts = f"{template} FILTER ({{}})", (*parts, self.condition(scope, 0))
        if over:
            template, parts = f"{template} {{}}", (*parts, over)
        if template.startswith(("avg", "stddev", "var")):  # whose last digits must decide nothing
            template = f"(floor({template} * 64 + 0.00137) / 64)"
        return sql(template, *parts, kind=kind)

    def constant(self, kind: Kind) -> Sql:
        if self.chance(0.02):
            return sql(f"CAST(NULL AS {kind})", kind=kind)
        values = VALUES[kind]
        return constant(kind, values[min(self._random.choices(range(len(values)), k=2))])

    def _column(self, kind: Kind, scope: Scope) -> Sql | None:
        columns = scope.outer if scope.outer and self.chance(0.06) else scope.own
        fitting = [column for column in columns if column.kind == kind]
        return self._random.choice(fitting) if fitting else None

    def _fill(self, forms: Sequence[str], kind: Kind, scope: Scope, size: int) -> Sql:
        """One of the forms, and if possible one for whose holes there are columns."""
        kinds = _LETTERS | {"T": kind, "X": self.kind(scope)}
        at_hand = {Kind.BOOLEAN, *(column.kind for column in scope.own)}
        for form in self._random.choices(forms, k=4):
            if all(hole.islower() or kinds[hole] in at_hand for hole in _HOLE.findall(form)):
                break
        parts = [
            self.constant(kinds[hole.upper()])
            if hole.islower()
            else self._hole(kinds[hole], scope, size, hole)
            for hole in _HOLE.findall(form)
        ]
        return sql(_HOLE.sub("{}", form), *parts, kind=kind)

    def _hole(self, kind: Kind, scope: Scope, size: int, letter: str) -> Sql:
        if kind is Kind.BOOLEAN and letter != "B":  # or tests of tests might never end
            return self._column(kind, scope) or self.constant(kind)
        return self.value(kind, scope, size)


def constant(kind: Kind, value: str) -> Sql:
    if kind in (Kind.INTEGER, Kind.DECIMAL, Kind.BOOLEAN):
        text = f"({value})" if value.startswith("-") else value
    else:
        text = quoted(value) if kind is Kind.TEXT else f"{kind} {quoted(value)}"
    return Sql(text, kind=kind, is_constant=True)
