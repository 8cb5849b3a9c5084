"""The one SQL writer: a tree of operators to a statement, in any dialect.

Scans, filters, projections and joins share one SELECT, so that a source's planner sees its own
columns and can use its indexes. Anything else starts a subquery.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from thalweg.algebra.relations import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Limit,
    Opaque,
    Project,
    Read,
    Relation,
    Repeat,
    Sample,
    Scan,
    SetOperation,
    Sort,
    Subquery,
    SubqueryKind,
    Values,
    Window,
    With,
    walk,
)
from thalweg.algebra.scalars import (
    Buffer,
    Column,
    RuntimeFilter,
    Scalar,
    SortKey,
    columns_of,
    in_order,
)
from thalweg.algebra.spelling import spell_long_list
from thalweg.algebra.types import BIGINT
from thalweg.algebra.windows import WindowCall
from thalweg.cancellation import checkpoint
from thalweg.engines.sql.dialect.dialect import Grammar, ScanTest, Scope
from thalweg.engines.sql.writing.block import Block, numbered
from thalweg.engines.sql.writing.draws import Draw, seeded_draw
from thalweg.recursion import recursive

if TYPE_CHECKING:
    import pyarrow as pa

_MAX_INLINED = 2_000  # characters; past this a value is named, so that copies cannot multiply
_MAX_COPIES = 200  # nor may they in a source's planner, which would run out of memory
# Of a sample that should have m rows, 1.05 m + 400 are drawn by chance first. That is at least
# eight standard deviations too many.
_SAMPLE_MARGIN, _SAMPLE_SPARE_ROWS = 1.05, 400
_MAX_ROWS = 2**63 - 1
_MARK = "\0"  # stands for a value, to count how often a spelling repeats it


class FromItem(NamedTuple):
    """Where a buffer's rows are, for a statement to read them."""

    aliased: Callable[[str], str]  # the FROM item, given its alias
    columns: Mapping[Column, str]  # templates over that alias

    @classmethod
    def named(cls, name: str, columns: Sequence[Column], decoders: Sequence[str] = ()) -> FromItem:
        """A table whose columns are c0, c1 and so on."""
        return cls(lambda alias: f"{name} AS {alias}", cls.positions(columns, decoders))

    @staticmethod
    def positions(columns: Sequence[Column], decoders: Sequence[str] = ()) -> dict[Column, str]:
        return {
            column: (decoders[i] if decoders else "{0}").replace("{0}", f"{{0}}.c{i}")
            for i, column in enumerate(columns)
        }


def write(
    relation: Relation,
    columns: Sequence[Column],
    dialect: Grammar,
    buffers: Mapping[Buffer, FromItem] | None = None,
    names: Sequence[str] | None = None,
) -> str:
    return Writer(dialect, buffers).statement(relation, columns, names)


class Writer:
    """Writes one statement."""

    def __init__(self, dialect: Grammar, buffers: Mapping[Buffer, FromItem] | None = None) -> None:
        self.dialect = dialect
        self._buffers = dict(buffers or {})
        self._definitions: list[str] = []
        self._aliases = count()
        self._unfiltered: list[Relation] = []  # operators all of whose rows reach the result
        self._selected: Sequence[Column] = ()

    def statement(
        self, relation: Relation, columns: Sequence[Column], names: Sequence[str] | None = None
    ) -> str:
        quoted = numbered(len(columns)) if names is None else [*map(self.dialect.quote, names)]
        self._selected, self._unfiltered = columns, [relation]
        while isinstance(above := self._unfiltered[-1], Project | Sort):
            self._unfiltered.append(above.input)
        block = self._block(relation, Scope())
        self.amend(block)
        sql = block.select(columns, quoted)
        return f"WITH {', '.join(self._definitions)} {sql}" if self._definitions else sql

    def amend(self, block: Block) -> None:
        """Make any last change to the outermost SELECT."""

    def key_filter(self, scan: Scan, filter: RuntimeFilter, scope: Scope) -> str | None:
        """The condition for a key filter, or None to drop it."""
        return None

    def keys(self, scan: Scan, predicate: Scalar) -> pa.Table | None:
        """The keys that a condition is written with, if it is a key filter."""
        return None

    def restriction(self, scan: Scan, alias: str) -> str | None:
        """A further condition, when the statement reads only a share of a table."""
        return None

    def fence(self, input: Relation) -> str:
        """A clause that makes the engine look this input of a join up once per row of the other."""
        return ""

    def candidates(self, limit: Limit, outer: Scope) -> Block:
        """Rows of a limit's input that include those which it picks."""
        return self._open(limit.input, outer)

    @recursive
    def _block(self, relation: Relation, outer: Scope) -> Block:
        checkpoint()
        return _WRITERS[type(relation)](self, relation, outer)

    def _open(self, relation: Relation, outer: Scope) -> Block:
        """A block for the relation that can take more clauses."""
        block = self._block(relation, outer)
        return self._nested(block, relation) if block.sealed else block

    def _nested(self, block: Block, relation: Relation) -> Block:
        columns = in_order(relation.props.columns)
        copies = 1 if block.tail else block.copies_in(columns)
        if copies > _MAX_COPIES:
            block.tail, copies = self.dialect.barrier, 1
        apart = self.dialect.confuses_names and block.tail.startswith(" GROUP BY")
        names = numbered(len(columns), f"{self._alias()}_" if apart else "c")
        nested = self._derived(f"({block.select(columns, names)})", columns, names)
        nested.copies = copies
        return nested

    def _derived(
        self,
        source: str,
        columns: Sequence[Column],
        names: Sequence[str] = (),
        declare: bool = False,
    ) -> Block:
        alias, names = self._alias(), names or numbered(len(columns))
        declared = f"({', '.join(names)})" if declare and names else ""
        values = {column: f"{alias}.{name}" for column, name in zip(columns, names, strict=True)}
        return Block(f"{source} AS {alias}{declared}", Scope(values))

    def _alias(self) -> str:
        return f"t{next(self._aliases)}"

    def _select(self, relation: Relation, columns: Sequence[Column], outer: Scope) -> str:
        return self._visible(relation, outer).select(columns, numbered(len(columns)))

    def _visible(self, relation: Relation, outer: Scope) -> Block:
        """A block whose select list may also name columns of enclosing queries."""
        block = self._block(relation, outer)
        block.scope = _within(outer, block)
        return block

    def _conditions(self, predicates: Iterable[Scalar], scope: Scope) -> list[str]:
        return [self.dialect.condition(predicate, scope) for predicate in predicates]

    def table(self, scan: Scan) -> str:
        return scan.table.reference

    def _scan(self, scan: Scan, outer: Scope) -> Block:
        alias = self._alias()
        block = Block(f"{self.table(scan)} AS {alias}", Scope())
        for column in scan.columns:
            assert column.field is not None
            stored = block.scope.stored[column] = self.dialect.stored_column(alias, column.field)
            block.scope.values[column] = column.field.read.format(stored)
        scope = _within(outer, block)
        conditions = [
            self.key_filter(scan, predicate, scope)
            if isinstance(predicate, RuntimeFilter)
            else self.dialect.condition(predicate, scope)
            for predicate in scan.predicates
        ]
        if scan.table.partitions > 1:
            written = zip(scan.predicates, conditions, strict=True)
            tests = [ScanTest(test, sql, self.keys(scan, test)) for test, sql in written if sql]
            is_joined = any(isinstance(node, Join) for node in walk(self._unfiltered[0]))
            if rewritten := self.dialect.partitioned_scan(scan, alias, tests, scope, is_joined):
                block.source, conditions = rewritten[0], [*rewritten[1]]
        block.where += filter(None, [self.restriction(scan, alias), *conditions])
        return block

    def _read(self, read: Read, outer: Scope) -> Block:
        alias, item = self._alias(), self._buffers[read.buffer]
        values = {
            column: item.columns[stored].replace("{0}", alias)
            for column, stored in zip(read.columns, read.stored, strict=True)
        }
        return Block(item.aliased(alias), Scope(values))

    def _values(self, values: Values, outer: Scope) -> Block:
        lists = [
            spell_long_list([row[position] for row in values.rows], column.type)
            for position, column in enumerate(values.columns)
        ]
        if lists and all(lists):
            # Unlike unnest, range tells DuckDB how many rows there are.
            items = ", ".join(f"({column})[range + 1]" for column in lists)
            source = f"(SELECT {items} FROM range({len(values.rows)}))"
            return self._derived(source, values.columns, declare=True)
        rows = [[self.dialect.scalar(value, outer) for value in row] for row in values.rows]
        nulls = [f"CAST(NULL AS {column.type.name})" for column in values.columns]
        listed = ", ".join(f"({', '.join(row) or 1})" for row in rows or [nulls])
        block = self._derived(f"(VALUES {listed})", values.columns, declare=True)
        if not rows:
            block.where.append("FALSE")
        return block

    def _filter(self, filter: Filter, outer: Scope) -> Block:
        block = self._open(filter.input, outer)
        volatile = any(predicate.volatile for predicate in filter.predicates)
        # Within one WHERE, DuckDB may try a condition before those that guard it.
        guarded = block.where and any(predicate.fallible for predicate in filter.predicates)
        joins = block.joined or filter.props.outer  # which may need the condition as a key
        if (guarded and not joins) or (volatile and block.joined):
            block = self._nested(block, filter.input)
        block.where += self._conditions(filter.predicates, _within(outer, block))
        block.sealed = volatile
        return block

    def _project(self, project: Project, outer: Scope) -> Block:
        block = self._open(project.input, outer)
        scope = _within(outer, block)
        available = project.input.props.columns
        for column, scalar in project.assignments:
            sql = block.scope.values[column] = self.dialect.scalar(scalar, scope)
            block.computed |= scalar not in available
            # In GROUP BY a constant is a position, and in an aggregate an outer value is outer.
            constant = scalar.columns.isdisjoint(available)
            block.sealed |= constant or scalar.volatile or len(sql) > _MAX_INLINED
        return block

    def _window(self, window: Window, outer: Scope) -> Block:
        block = self._open(window.input, outer)
        scope = _within(outer, block)
        # A value that does not fit its type must fail here, before it decides another row's rank.
        read = tuple(SortKey(column) for column in in_order(columns_of(window.scalars())))
        checks = self.dialect.sort_checks(Sort(window.input, read))
        block.where += [check.format(scope.values[column]) for column, check in checks.items()]
        for column, call in window.assignments:
            if isinstance(call, WindowCall):
                sql = self.dialect.window(call, scope, window.input.props.not_null)
            else:
                sql = self.dialect.scalar(call, scope)
            block.scope.values[column] = sql
        block.computed = block.sealed = True
        return block

    def _join(self, join: Join, outer: Scope) -> Block:
        if self.dialect.prefers_scalar_subqueries and join.kind is JoinKind.INNER:
            for rows, total in (join.inputs, join.inputs[::-1]):
                fits = _is_only_compared(total, join) and not self.fence(rows)
                if fits and (block := self._compared_with(rows, total, join.conditions, outer)):
                    return block
        if join.kind is JoinKind.INNER and self.fence(join.left):
            join = join.with_inputs((join.right, join.left))
        kind, fence = join.kind, self.fence(join.right)
        lateral, conditions = join.lateral or bool(fence), join.conditions
        left = self._open(join.left, outer)
        if kind is JoinKind.FULL and (left.where or left.computed):
            left = self._nested(left, join.left)
        right = self._open(join.right, _within(outer, left) if lateral else outer)
        filtering = kind is JoinKind.SEMI or kind is JoinKind.ANTI
        exists = filtering and (lateral or not self.dialect.semi_join_syntax)
        if exists or fence:
            right.where += self._conditions(conditions, _within(outer, left) | right.scope)
            right.tail, conditions = fence, ()
        if exists:
            negation = "NOT " if kind is JoinKind.ANTI else ""
            left.where.append(f"{negation}EXISTS ({right.select((), ())})")
            return left
        if lateral or (kind is not JoinKind.INNER and _needs_nesting(right, kind)):
            right = self._nested(right, join.right)
        elif kind is JoinKind.INNER and right.joined and not left.joined:
            left, right = right, left  # SQLite cannot reorder across parentheses
        on = self._conditions(conditions, _within(outer, left) | right.scope)
        (left.where if kind is JoinKind.INNER else on).extend(right.where)
        keyword = "JOIN" if kind is JoinKind.INNER else f"{kind.name} JOIN"
        item = f"LATERAL {right.item}" if lateral else right.item
        left.source += f" {keyword} {item} ON {' AND '.join(on) or 'TRUE'}"
        left.scope |= right.scope
        left.computed |= right.computed
        left.copies = max(left.copies, right.copies)
        left.joined = True
        return left

    def _compared_with(
        self, rows: Relation, total: Relation, conditions: Sequence[Scalar], outer: Scope
    ) -> Block | None:
        """A join with one value, as `WHERE x > (SELECT ...)`. None if that would be repeated."""
        (column,) = total.props.columns
        names = dict.fromkeys(columns_of(conditions), "t.c")
        stored = {own: name for own, name in names.items() if own.field and own is not column}
        trial = self._conditions(conditions, Scope(names | {column: _MARK}, stored))
        if sum([condition.count(_MARK) for condition in trial]) != 1:
            return None
        block = self._open(rows, outer)
        value = Scope({column: f"({self._select(total, (column,), outer)})"})
        block.where += self._conditions(conditions, _within(outer, block) | value)
        return block

    def _subquery(self, subquery: Subquery, outer: Scope) -> Block:
        block = self._open(subquery.left, outer)
        scope = _within(outer, block)
        selected = () if subquery.value is None else (subquery.value,)
        sql = f"({self._select(subquery.right, selected, scope)})"
        if subquery.fields:  # compared as one value, two null fields would be equal
            fields = ", ".join(f"c0[{number + 1}]" for number in range(subquery.fields))
            sql = f"(SELECT {fields} FROM {sql})"
        if subquery.kind is SubqueryKind.EXISTS:
            sql = f"(EXISTS {sql})"
        elif subquery.operand is not None:
            operand = self.dialect.scalar(subquery.operand, scope)
            sql = self.dialect.any_of(operand, subquery.comparison, sql)
        block.scope.values[subquery.column] = sql
        block.sealed = True
        return block

    def _aggregate(self, aggregate: Aggregate, outer: Scope) -> Block:
        block = self._open(aggregate.input, outer)
        if aggregate.sets is not None and len({*block.scope.values.values()}) < len(
            block.scope.values
        ):
            block = self._nested(block, aggregate.input)  # keys spelled alike would count as one
        scope = _within(outer, block)
        assignments = aggregate.keys + aggregate.aggregates
        values = {column: self.dialect.scalar(scalar, scope) for column, scalar in assignments}
        keys = [values[column] for column, _ in aggregate.keys]
        if aggregate.sets is not None:
            sets = (f"({', '.join(keys[i] for i in chosen)})" for chosen in aggregate.sets)
            block.tail = f" GROUP BY GROUPING SETS ({', '.join(sets)})"
        elif keys:
            block.tail = f" GROUP BY {', '.join(keys)}"
        else:
            block.filler = "max(1)"  # DuckDB fails on an unread count in a correlated subquery
        block.scope = Scope(values)
        block.sealed = True
        return block

    def _repeat(self, repeat: Repeat, outer: Scope) -> Block:
        block = self._open(repeat.input, outer)
        block.source += f" CROSS JOIN range({block.scope.values[repeat.times]})"
        block.sealed = True
        return block

    def _sort(self, sort: Sort, outer: Scope) -> Block:
        if isinstance(sort.input, Limit) and sort.input.order == sort.order:
            return self._block(sort.input, outer)
        block = self._open(sort.input, outer)
        values = _within(outer, block).values
        block.where += [check.format(values[key]) for key, check in self._sort_checks(sort).items()]
        return self._order(block, sort.input, sort.order, outer)

    def _limit(self, limit: Limit, outer: Scope) -> Block:
        block = self._order(self.candidates(limit, outer), limit.input, limit.order, outer)
        if checks := self._sort_checks(limit):
            # Only the rows that the limit reaches are checked, so an index still finds them.
            if limit.count is not None:
                reached = min(limit.count + limit.offset, _MAX_ROWS)
                block.tail += f" {self.dialect.limit(reached, 0)}"
            block = self._nested(block, limit.input)
            values = _within(outer, block).values
            block.where += [check.format(values[key]) for key, check in checks.items()]
            self._order(block, limit.input, limit.order, outer)
        block.tail += f" {self.dialect.limit(limit.count, limit.offset)}"
        return block

    def _sample(self, sample: Sample, outer: Scope) -> Block:
        clause, input = sample.clause, sample.input
        block = self._open(input, outer)
        if clause.seed is None and not self.dialect.random:  # DuckDB has the clause itself
            block = self._nested(block, input)
            block.tail, block.sealed = f" USING SAMPLE {clause}", True
            return block
        key = [block.scope.values[column] for column in sample.key]
        draw = (
            Draw(self.dialect.random, 1) if clause.seed is None else seeded_draw(key, clause.seed)
        )
        order = ", ".join([draw.sql, *key])
        if not clause.is_percentage:
            block.tail = f" ORDER BY {order} {self.dialect.limit(int(clause.size), 0)}"
        elif not clause.is_by_chance:
            block = self._exact_share(sample, block, draw, order)
        elif pages := self._page_sample(sample):
            block.source += f" {pages}"
        else:
            block.where.append(f"{draw.sql} < {draw.at(clause.share)}")
            block.tail = self.dialect.barrier  # so that no other condition or draw is merged in
        block.sealed = True
        return block

    def _page_sample(self, sample: Sample) -> str:
        clause, scan = sample.clause, sample.input
        if clause.method == "system" and clause.seed is None and isinstance(scan, Scan):
            return self.dialect.page_sample(scan.table, clause.size)
        return ""

    def _exact_share(self, sample: Sample, block: Block, draw: Draw, order: str) -> Block:
        share, input = sample.clause.share, sample.input
        total = "count(*) OVER ()"
        if self.dialect.random:  # a source would rather read its rows twice than sort them all
            counted = self._open(input, Scope())
            counted.filler = "count(*)"
            name = f"counted_{self._alias()}"
            self._definitions.append(f"{name} AS ({counted.select((), ())})")
            total = f"(SELECT c0 FROM {name})"
            spare = f"{_SAMPLE_SPARE_ROWS * draw.limit}.0 / ({total} + 1)"
            block.where.append(f"{draw.sql} < {draw.at(_SAMPLE_MARGIN * share)} + {spare}")
        rank, size = Column("rank", BIGINT), Column("size", BIGINT)
        block.scope.values |= {rank: f"row_number() OVER (ORDER BY {order})", size: total}
        columns = (*in_order(input.props.columns), rank, size)
        ranked = self._derived(f"({block.select(columns, numbered(len(columns)))})", columns)
        values = ranked.scope.values
        ranked.where.append(f"{values[rank]} <= {values[size]} * {share!r} + 0.5")
        return ranked

    def _sort_checks(self, operator: Limit | Sort) -> dict[Column, str]:
        """The dialect's checks, except for keys that are fetched, and so checked as they arrive."""
        skips_rows = isinstance(operator, Limit) and operator.offset > 0
        arriving = self._selected if operator in self._unfiltered and not skips_rows else ()
        checks = self.dialect.sort_checks(operator)
        return {key: check for key, check in checks.items() if key not in arriving}

    def _ordered(self, input: Relation, order: Sequence[SortKey], outer: Scope) -> Block:
        return self._order(self._open(input, outer), input, order, outer)

    def _order(
        self, block: Block, input: Relation, order: Sequence[SortKey], outer: Scope
    ) -> Block:
        values, not_null = _within(outer, block).values, input.props.not_null
        keys = [self.dialect.sort_key(k, values[k.column], k.column not in not_null) for k in order]
        block.tail = f" ORDER BY {', '.join(keys)}" if keys else ""
        block.sealed = True
        return block

    def _set_operation(self, operation: SetOperation, outer: Scope) -> Block:
        selects, copies = [], 1
        for operand, columns in zip(operation.operands, operation.branches, strict=True):
            block = self._open(operand, outer)  # not every engine allows a LIMIT on a branch
            if block.copies > 1 and block.copies_in(in_order(operand.props.columns)) > _MAX_COPIES:
                block = self._nested(block, operand)
            block.scope = _within(outer, block)
            copies = max(copies, block.copies_in(columns))
            selects.append(block.select(columns, numbered(len(columns))))
        block = self._derived(f"({f' {operation.kind.value} '.join(selects)})", operation.columns)
        block.copies = copies
        return block

    def _with(self, shared: With, outer: Scope) -> Block:
        columns = in_order(shared.left.props.columns)
        sql = self._select(shared.left, columns, Scope())
        name = f"shared_{self._alias()}"
        self._definitions.append(f"{name} AS MATERIALIZED ({sql})")
        self._buffers[shared.buffer] = FromItem.named(name, columns)
        return self._block(shared.right, outer)

    def _opaque(self, opaque: Opaque, outer: Scope) -> Block:
        operands = []
        for operand, named in zip(opaque.operands, opaque.arguments, strict=True):
            names = [self.dialect.quote(name) for name, _ in named]
            block = self._visible(operand, outer)
            operands.append(f"({block.select([column for _, column in named], names)})")
        references = [self.dialect.scalar(scalar, outer) for scalar in opaque.references]
        sql = opaque.template.format(*operands, *references)
        return self._derived(f"({sql})", opaque.columns, declare=True)


def _within(outer: Scope, block: Block) -> Scope:
    return outer | block.scope if outer.values else block.scope


def _is_only_compared(input: Relation, join: Join) -> bool:
    """Whether an input is one aggregated value, which only the join's conditions read."""
    columns = input.props.columns
    if len(columns) != 1 or input.props.outer or join.lateral or columns & join.props.columns:
        return False
    while isinstance(input, Project):
        input = input.input
    return isinstance(input, Aggregate) and not input.keys and input.sets is None


def _needs_nesting(right: Block, kind: JoinKind) -> bool:
    """Whether the right side of a join that is not inner must become a subquery."""
    if kind is JoinKind.LEFT:  # its filters can move into ON, but a subquery there is seldom quick
        return right.computed or any("EXISTS (" in condition for condition in right.where)
    return right.computed or right.joined or bool(right.where)


_WRITERS: dict[type[Relation], Callable[[Writer, Any, Scope], Block]] = {
    Scan: Writer._scan,
    Read: Writer._read,
    Values: Writer._values,
    Filter: Writer._filter,
    Project: Writer._project,
    Window: Writer._window,
    Join: Writer._join,
    Subquery: Writer._subquery,
    Aggregate: Writer._aggregate,
    Repeat: Writer._repeat,
    Sort: Writer._sort,
    Limit: Writer._limit,
    Sample: Writer._sample,
    SetOperation: Writer._set_operation,
    With: Writer._with,
    Opaque: Writer._opaque,
}
