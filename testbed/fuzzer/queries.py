"""Random queries. Each has exactly one right answer: whatever picks rows orders them totally."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from random import Random
from typing import NamedTuple

from testbed.fuzzer.constructs import COLUMNS, CONSTRUCTS
from testbed.fuzzer.kinds import Kind
from testbed.fuzzer.scalars import Scalars, Scope
from testbed.fuzzer.syntax import FINAL_ORDER, QUERY, Sql, each, listed, optional, sql
from testbed.fuzzer.worlds import World

_JOINS = {"JOIN": 10, "LEFT JOIN": 5, "RIGHT JOIN": 1, "FULL JOIN": 1, "SEMI JOIN": 1}
_JOINS |= {"ANTI JOIN": 1, "CROSS JOIN": 1}
_SET_OPERATIONS = ["UNION ALL"] * 4 + [
    "UNION",
    "INTERSECT",
    "INTERSECT ALL",
    "EXCEPT",
    "EXCEPT ALL",
]
_DIRECTIONS = ("", "", " DESC", " NULLS FIRST", " DESC NULLS FIRST")
_MEASURED = [Kind.INTEGER] * 4 + [Kind.DOUBLE]
_MAX_TABLES = 6  # in one query, after which nothing optional reads another

Columns = dict[str, Kind]


class Relation(NamedTuple):
    sql: Sql
    columns: Columns

    def aliased(self, alias: str) -> tuple[Sql, list[Sql]]:
        """It as an item of FROM, and its columns."""
        columns = [sql(f"{alias}.{name}", kind=kind) for name, kind in self.columns.items()]
        return sql(f"{{}} AS {alias}", self.sql), columns


def make_query(random: Random, world: World) -> Sql:
    return _Maker(random, world).statement()


class _Maker:
    def __init__(self, random: Random, world: World) -> None:
        self._random = random
        self._scalars = Scalars(random, self._subquery)
        self._chance = self._scalars.chance
        self._tables = [
            Relation(sql(table.name), {field.name: field.kind for field in table.fields})
            for table in world.tables
        ]
        self._ctes: list[Relation] = []
        self._serial = count(1)
        self._tables_read = 0

    def statement(self) -> Sql:
        ctes = [self._cte() for _ in range(self._random.choice((0, 0, 0, 0, 0, 0, 1, 1, 2)))]
        self._tables_read = 0
        if self._chance(0.03):
            return sql("{}{}", each("WITH {} ", ctes), self._top_of_join())
        query = self._query((), 2)
        body = query.sql
        if self._chance(0.3):
            body = sql("{}{}", body, self._final_order(query.columns))
        elif self._chance(0.05):
            body = self._reliance_on_order(query)
        return sql("{}{}", each("WITH {} ", ctes), body)

    def _name(self, prefix: str) -> str:
        return f"{prefix}{next(self._serial)}"

    def _room(self, depth: int) -> int:
        return depth if self._tables_read < _MAX_TABLES else 0

    def _cte(self) -> Sql:
        name, query = self._name("w"), self._nested((), 1)
        self._ctes.append(Relation(sql(name), query.columns))
        hint = self._random.choice(("", "", "MATERIALIZED ", "NOT MATERIALIZED "))
        return sql(f"{name} AS {hint}{{}}", query.sql)

    def _order(self, names: Sequence[str]) -> Sql:
        shuffled = self._random.sample(names, len(names))
        keys = [optional(name + self._random.choice(_DIRECTIONS), tag=name) for name in shuffled]
        return listed(" ORDER BY {}", keys)

    def _limit(self) -> str:
        offset = self._random.choice((*[""] * 5, " OFFSET 1", " OFFSET 3"))
        return f" LIMIT {self._random.choice((0, *(1, 2, 3, 5, 10) * 4))}{offset}"

    def _final_order(self, columns: Columns) -> Sql:
        order = sql("{}", self._order([*columns]), kind=FINAL_ORDER)
        return each("{}", [sql("{}" + self._limit() * self._chance(0.6), order)])

    def _top_of_join(self) -> Sql:
        """A top-N whose order one table decides."""
        source, columns, conditions = self._from((), 2)
        alias = columns[0].text.partition(".")[0]
        shown = [column for column in columns[:3] if column.text.startswith(f"{alias}.")]
        order = sql(" ORDER BY ALL", kind=FINAL_ORDER)
        where = each(" WHERE {}", conditions, " AND ")
        return sql("SELECT {} FROM {}{}{}" + self._limit(), each("{}", shown), source, where, order)

    def _reliance_on_order(self, query: Relation) -> Sql:
        """DuckDB keeps a subquery's order through a filter, a projection and a limit."""
        order = sql("{}", self._order([*query.columns]), kind=FINAL_ORDER)
        ordered = Relation(sql("({}{})", query.sql, order), query.columns)
        source, columns = ordered.aliased(self._name("x"))
        where = each(" WHERE {}", [self._scalars.condition(Scope(columns))][: self._chance(0.5)])
        extra = self._scalars.value(Kind.INTEGER, Scope(columns))
        limit = self._limit() * self._chance(0.5)
        return sql("SELECT *, {} AS extra FROM {}{}" + limit, extra, source, where)

    def _nested(self, outer: Sequence[Sql], depth: int, kinds: Sequence[Kind] = ()) -> Relation:
        """A query in parentheses, perhaps of the first few rows."""
        query = self._query(outer, depth, kinds)
        tail = []
        if self._chance(0.17):
            tail = [sql("{}" + self._limit() * self._chance(0.85), self._order([*query.columns]))]
        return Relation(sql("({}{})", query.sql, each("{}", tail)), query.columns)

    def _query(self, outer: Sequence[Sql], depth: int, kinds: Sequence[Kind] = ()) -> Relation:
        if not self._room(depth) or not self._chance(0.12):
            return self._select(outer, depth, kinds)
        first = self._nested(outer, depth - 1, kinds)
        rest = []
        for _ in range(self._random.choice((1, 1, 1, 2))):
            branch = self._nested(outer, depth - 1, [*first.columns.values()])
            rest.append(sql(f" {self._random.choice(_SET_OPERATIONS)} {{}}", branch.sql))
        operation = sql("SELECT * FROM ({}{})", first.sql, each("{}", rest, ""), kind=QUERY)
        return Relation(operation, first.columns)

    def _select(
        self, outer: Sequence[Sql], depth: int, kinds: Sequence[Kind] = (), one_row: bool = False
    ) -> Relation:
        scalars = self._scalars
        source, columns, conditions = self._from(outer, depth)
        scope = Scope(columns, outer, self._room(depth))
        if outer:
            conditions += [scalars.link(outer, columns) for _ in range(self._count(1, 1, 1, 0, 2))]
        conditions += [scalars.condition(scope) for _ in range(self._count(0, 0, 0, 0, 1, 1, 2))]
        if not outer and self._chance(0.06):
            conditions.append(self._either(columns))
        if scalars.flourish(0.12):
            guard, risky = scalars.guarded(Scope(columns), self._random.choice(self._tables).sql)
            conditions.append(guard)
            scope = scope._replace(own=[*columns, risky, risky, risky])
        scope, grouping = scope._replace(depth=self._room(depth)), sql("")
        if one_row or self._chance(0.35):
            scope, grouping = self._grouping(scope, kinds, one_row)
        kinds = kinds or [scalars.kind(scope) for _ in range(self._count(1, 2, 3, 3, 4))]
        items = {self._name("c"): scalars.value(kind, scope) for kind in kinds}
        qualify = self._add_window(items, scope) if not one_row and self._chance(0.1) else sql("")
        select = sql(
            f"SELECT {'DISTINCT ' * self._chance(0.08)}{{}} FROM {{}}{{}}{{}}{{}}",
            listed("{}", [optional(f"{{}} AS {n}", item, tag=n) for n, item in items.items()]),
            *(source, each(" WHERE {}", conditions, " AND "), grouping, qualify),
            kind=QUERY,
        )
        return Relation(select, dict(zip(items, kinds, strict=True)))

    def _either(self, columns: Sequence[Sql]) -> Sql:
        """An OR of subqueries and plain tests, all of one table."""
        alias = columns[0].text.partition(".")[0]
        own = [column for column in columns if column.text.startswith(f"{alias}.")]

        def matching() -> Sql:
            source, others = self._random.choice(self._tables).aliased(self._name("x"))
            if self._chance(0.5):
                return sql("EXISTS (FROM {} WHERE {})", source, self._scalars.link(own, others))
            sides = [self._scalars.value(Kind.INTEGER, Scope(side), 0) for side in (own, others)]
            return sql("{} IN (SELECT {} FROM {})", *sides, source)

        first = matching() if self._chance(0.5) else self._scalars.condition(Scope(own), 0)
        return sql("({} OR {})", first, matching(), kind=Kind.BOOLEAN)

    def _count(self, *choices: int) -> int:
        return self._random.choice(choices)

    def _from(self, outer: Sequence[Sql], depth: int) -> tuple[Sql, list[Sql], list[Sql]]:
        """A FROM clause, its columns, and conditions that WHERE should add."""
        first, columns = self._source(outer, depth)
        joins, conditions = [], []
        for _ in range(self._count(0, 1, 1, 1, 2, 2, 3) if depth == 2 else self._count(0, 0, 1)):
            if not self._room(1):
                break
            [keyword] = self._random.choices([*_JOINS], [*_JOINS.values()])
            if depth and keyword in ("JOIN", "LEFT JOIN") and self._chance(0.1):
                source, added = self._nested(columns, depth - 1).aliased(self._name("x"))
                keyword, on = f"{keyword} LATERAL", []
            else:
                source, added = self._source(outer, depth)
                on = [self._scalars.link(columns, added) for _ in range(self._count(*[1] * 7, 2))]
            if keyword == "CROSS JOIN":
                conditions += on[: self._chance(0.8)]
                joins.append(sql(" CROSS JOIN {}", source))
            else:
                if self._scalars.flourish(0.25):
                    on.append(self._scalars.condition(Scope([*columns, *added], outer), 1))
                tests = sql("true{}", each(" AND {}", on, " AND "))
                joins.append(sql(f" {keyword} {{}} ON {{}}", source, tests))
            if keyword not in ("SEMI JOIN", "ANTI JOIN"):
                columns = [*columns, *added]
        return sql("{}{}", first, each("{}", joins, "")), columns, conditions

    def _source(self, outer: Sequence[Sql], depth: int) -> tuple[Sql, list[Sql]]:
        alias = self._name("x")
        if self._room(depth) and self._chance(0.18):
            return self._nested(outer if self._chance(0.3) else (), depth - 1).aliased(alias)
        if self._chance(0.02):
            return self._values().aliased(alias)
        self._tables_read += 1
        if self._scalars.flourish(0.07):
            return self._construct().aliased(alias)
        named = self._ctes if self._ctes and self._chance(0.55) else self._tables
        table = self._random.choice(named)
        return (self._first_rows(table) if self._chance(0.04) else table).aliased(alias)

    def _first_rows(self, table: Relation) -> Relation:
        """A top-N that an index may serve."""
        names = self._random.sample([*table.columns], min(3, len(table.columns)))
        template = f"(SELECT {', '.join(names)} FROM {{}} ORDER BY ALL{self._limit()})"
        return Relation(sql(template, table.sql), {name: table.columns[name] for name in names})

    def _construct(self) -> Relation:
        tables = [table.sql for table in self._random.choices(self._tables, k=2)]
        return Relation(sql(f"({self._random.choice(CONSTRUCTS)})", *tables), COLUMNS)

    def _values(self) -> Relation:
        columns = {"a": Kind.INTEGER, "s": Kind.TEXT}
        rows = [
            sql("({}, {})", *map(self._scalars.constant, columns.values()))
            for _ in range(self._count(1, 2, 4))
        ]
        return Relation(sql("(FROM (VALUES {}) AS v(a, s))", each("{}", rows)), columns)

    def _grouping(self, rows: Scope, kinds: Sequence[Kind], one_row: bool) -> tuple[Scope, Sql]:
        """What a grouped query's output may be made of, and its GROUP BY and HAVING."""
        scalars, own = self._scalars, Scope(rows.own, (), rows.depth * self._chance(0.3))
        keys = [
            scalars.value(scalars.kind(own), Scope(own.own), self._chance(0.5))
            for _ in range(0 if one_row else self._count(0, 1, 1, 1, 2, 2, 3))
        ]
        keys = [key for key in keys if any(part in own.own for part in key.walk())]
        wanted = kinds or [self._random.choice([*_MEASURED, scalars.kind(own)]) for _ in "ab"]
        values = [*keys, *(scalars.aggregate(kind, own) for kind in wanted)]
        template = " GROUP BY {}" if keys else " GROUP BY ()"
        if keys and self._chance(0.2):
            sets = ("ROLLUP ({})", "CUBE ({})", "GROUPING SETS (({}), ())")
            template = f" GROUP BY {self._random.choice(sets)}"
            values.append(sql("grouping({})", keys[0], kind=Kind.INTEGER))
        scope = Scope(values, rows.outer)
        having = [scalars.condition(scope)] if self._chance(0.2) else []
        if rows.depth and self._chance(0.1):
            plain = Scope([key for key in keys if not key.parts], (), rows.depth)
            having.append(self._subquery(Kind.BOOLEAN, plain))
        group_by = each(template, keys) if keys else sql(template)
        return scope, sql("{}{}", group_by, each(" HAVING {}", having, " AND "))

    def _add_window(self, items: dict[str, Sql], scope: Scope) -> Sql:
        """Turn the last item into a window function, or else return a QUALIFY clause."""
        scalars, flat = self._scalars, Scope(scope.own)
        *others, last = items
        kind = Kind(items[last].kind or "")
        keys = [self._random.choice(scope.own) for _ in range(3)]
        partition = each("PARTITION BY {}", keys[: self._count(0, 1, 1, 2)])
        if self._chance(0.3):  # rows that tie on every output are interchangeable
            order = [optional("{}", item, tag=name) for name, item in items.items()]
            number = sql("row_number() OVER ({}{})", partition, listed(" ORDER BY {}", order))
            return each(f" QUALIFY {{}} <= {self._count(1, 2)}", [number])
        order = each(" ORDER BY {}", keys[2:] * self._chance(0.6))
        over = sql("OVER ({}{})", partition, order)
        if kind is Kind.INTEGER and others and self._chance(0.4):
            items[last] = sql(
                self._random.choice(("rank() {}", "dense_rank() {}")), over, kind=kind
            )
        else:
            items[last] = scalars.aggregate(kind, flat, over)
        return sql("")

    def _subquery(self, kind: Kind, scope: Scope) -> Sql:
        depth = self._room(scope.depth - 1)
        visible = [column for column in (*scope.own, *scope.outer) if not column.parts]
        outer = visible if self._chance(0.65) else []
        if kind is Kind.BOOLEAN and self._chance(0.8):
            return self._membership(Scope(scope.own, scope.outer), outer, depth)
        if kind is Kind.BOOLEAN:
            kind = self._scalars.kind(scope)
            operands = (
                self._scalars.value(kind, scope, 0),
                self._scalar_subquery(kind, outer, depth),
            )
            operator = self._random.choice(("=", "<=", ">="))
            return sql(f"({{}} {operator} {{}})", *operands, kind=Kind.BOOLEAN)
        return self._scalar_subquery(kind, outer, depth)

    def _membership(self, scope: Scope, outer: Sequence[Sql], depth: int) -> Sql:
        if self._chance(0.4):
            test = self._random.choice(("EXISTS {}", "(NOT EXISTS {})"))
            return sql(test, self._nested(outer, depth).sql, kind=Kind.BOOLEAN)
        if self._chance(0.25):
            kind, name = self._random.choice(((Kind.INTEGER, "a"), (Kind.TEXT, "s")))
            operand, table = self._scalars.value(kind, scope, 0), self._random.choice(self._tables)
            template = f"({{}} NOT IN (SELECT {name} FROM {{}}))"
            return sql(template, operand, table.sql, kind=Kind.BOOLEAN)
        kinds = [self._scalars.kind(scope) for _ in range(self._count(1, 1, 1, 1, 2))]
        tests = ["IN", "IN", "NOT IN"] * 2 + ["> ANY", "<> ANY", "<= ALL", "= ALL"] * (
            len(kinds) == 1
        )
        operands = listed("({})", [self._scalars.value(kind, scope, 1) for kind in kinds])
        query = self._nested(outer * self._chance(0.5), depth, kinds)
        template = f"({{}} {self._random.choice(tests)} {{}})"
        return sql(template, operands, query.sql, kind=Kind.BOOLEAN)

    def _scalar_subquery(self, kind: Kind, outer: Sequence[Sql], depth: int) -> Sql:
        if self._chance(0.6):
            return sql("({})", self._select(outer, depth, [kind], one_row=True).sql, kind=kind)
        if self._chance(0.6):
            query = self._select(outer, depth, [kind])
            return sql("({}{} LIMIT 1)", query.sql, self._order([*query.columns]), kind=kind)
        source, columns = self._random.choice(self._tables).aliased(self._name("x"))
        value = self._scalars.value(kind, Scope(columns, outer))
        key = self._scalars.value(Kind.INTEGER, Scope(outer), 1)
        return sql("(SELECT {} FROM {} WHERE {} = {})", value, source, columns[0], key, kind=kind)
