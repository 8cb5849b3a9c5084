"""The SQL of MySQL and MariaDB."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from thalweg.algebra.periods import Period
from thalweg.algebra.relations import Operator, Scan, Window
from thalweg.algebra.scalars import AggregateCall, Column, Literal, Scalar, SortKey
from thalweg.algebra.types import Family, SqlType
from thalweg.algebra.windows import WindowCall
from thalweg.engines.interface import Unshippable
from thalweg.engines.mysql import literals
from thalweg.engines.mysql.dialect.allowlist import SHORT_TEXT, allow_list, longest
from thalweg.engines.mysql.dialect.letter_case import CASELESS, folded_test
from thalweg.engines.mysql.driver.server import MARIADB_BYTE_COLLATION, MYSQL_BYTE_COLLATION
from thalweg.engines.sql.catalog.tables import StoredField
from thalweg.engines.sql.dialect.coercion import MOMENTS
from thalweg.engines.sql.dialect.dialect import ScanTest, Scope
from thalweg.engines.sql.dialect.index_probes import ProbingDialect
from thalweg.engines.sql.dialect.periods import TimeSql, spell_period
from thalweg.engines.sql.dialect.standard_calls import BOOLEANS, DOUBLES, EXACT_NUMBERS, TEXTS
from thalweg.engines.sql.dialect.windows import EXTREMES, WINDOW_FUNCTIONS
from thalweg.engines.sql.quoting import backquoted

_PLAIN = BOOLEANS | EXACT_NUMBERS | TEXTS | MOMENTS | {Family.TIMESTAMPTZ, Family.UUID}
_MAX_SCALE = 30
_DESCENT_ROWS = 4  # a scan reads so many rows in the time of one search of a partition's index
_FEW_DESCENTS = 20_000  # a few milliseconds, which are not worth a scan on a wrong count of rows
_SECONDS_BEFORE_1970 = 62_167_219_200  # from the year 0


class MySqlDialect(ProbingDialect):
    shippable = _PLAIN | {Family.BLOB}
    comparable = sortable = _PLAIN | DOUBLES | {Family.FLOAT}
    writable = shippable | comparable
    row_list = "{0}"
    rechecks_ranges = True
    integer_of_text = "CAST({0} AS DECIMAL(20))"
    random = "RAND()"
    barrier = f" LIMIT {2**63 - 1}"
    confuses_names = True  # MariaDB moves a condition into HAVING by the names of its columns
    window_functions = WINDOW_FUNCTIONS - EXTREMES  # which read the whole frame again for each row
    writes_periods = True
    byte_collation = MYSQL_BYTE_COLLATION
    row_opening = "ROW("  # of each row after VALUES

    def __init__(self) -> None:
        self.allow_list = allow_list(self.byte_collation)

    def runs(self, operator: Operator) -> bool:
        return super().runs(operator) and all(longest(s) <= SHORT_TEXT for s in operator.scalars())

    def evaluates(self, scalar: Scalar) -> bool:
        if found := folded_test(scalar):
            return self.evaluates(found.test)
        if not super().evaluates(scalar):
            return False
        distinct = isinstance(scalar, AggregateCall) and scalar.distinct
        sorts_arguments = distinct or isinstance(scalar, WindowCall)
        return not sorts_arguments or all(longest(arg) <= SHORT_TEXT for arg in scalar.args)

    def scalar(self, scalar: Scalar, scope: Scope) -> str:
        if not (found := folded_test(scalar)):
            return super().scalar(scalar, scope)
        text, *constants = [self.scalar(arg, scope) for arg in found.test.args]
        return self.call(found.test, [found.folded(text), *constants])

    def ignores_case(self, field: StoredField) -> bool:
        return CASELESS.fullmatch(field.collation or "") is not None

    def accepts(self, type: SqlType) -> bool:
        return super().accepts(type) and type.scale <= _MAX_SCALE

    def can_write(self, literal: Literal) -> bool:
        return super().can_write(literal) and literal.type.scale <= _MAX_SCALE

    def quote(self, name: str) -> str:
        return backquoted(name)

    def literal(self, literal: Literal) -> str:
        if literal.value is None and literal.type.family is Family.TEXT:
            return "CAST(NULL AS CHAR)"  # a bare one is binary, and takes no collation
        return literals.constant(literal.value, self.byte_collation)

    def constants(self, values: pa.Array, type: SqlType) -> pa.Array:
        return literals.constants(values, type, self.byte_collation)

    def period(self, period: Period, scope: Scope) -> str:
        [time] = period.args
        if (
            time.type.family is Family.TIMESTAMPTZ
            and isinstance(time, Column)
            and time in scope.stored
        ):
            roughly = f"UNIX_TIMESTAMP({scope.stored[time]})"  # as it is stored, so this is quick
            seconds = f"CAST(FLOOR(NULLIF({roughly}, 0)) AS SIGNED)"
        else:
            roughly = seconds = f"(TO_SECONDS({self.scalar(time, scope)}) - {_SECONDS_BEFORE_1970})"
        month = "EXTRACT(YEAR_MONTH FROM TIMESTAMP '1970-01-01 00:00:00' + INTERVAL {0} SECOND)"
        sql = TimeSql(
            lambda bound: f"({roughly} < {bound})", seconds, seconds, "({0} DIV {1})", month
        )
        return spell_period(period, sql)

    def sort_key(self, key: SortKey, sql: str, nullable: bool) -> str:
        """Null is the least value, and no clause says otherwise."""
        ordered = f"{sql} DESC" if key.descending else sql
        if not nullable or key.nulls_first != key.descending:
            return ordered
        return f"{sql} IS {'NOT ' if key.nulls_first else ''}NULL, {ordered}"

    def inline_table(self, rows: pa.Table, types: Sequence[SqlType], alias: str) -> str:
        """An empty first branch names the columns, and types those that hold only nulls."""
        for values, type in zip(rows.columns, types, strict=False):
            if (
                type.family is Family.TEXT
                and (pc.max(pc.utf8_length(values)).as_py() or 0) > SHORT_TEXT
            ):
                raise Unshippable
        heading = ", ".join(f"{self._example(type)} AS c{i}" for i, type in enumerate(types))
        select = f"SELECT {heading or '1 AS c0'} FROM DUAL WHERE FALSE"
        if len(rows):
            select += f" UNION ALL VALUES {self.row_constants(rows, types, self.row_opening)}"
        return f"({select}) AS {alias}"

    def _example(self, type: SqlType) -> str:
        match type.family:
            case Family.TEXT | Family.UUID:
                return f"'' COLLATE {self.byte_collation}"
            case Family.BLOB:
                return "_binary ''"
            case Family.DATE:
                return "DATE '2000-01-01'"
            case Family.TIMESTAMP | Family.TIMESTAMPTZ:
                return "TIMESTAMP '2000-01-01 00:00:00'"
        return "0"

    def partitioned_scan(
        self, scan: Scan, alias: str, tests: Sequence[ScanTest], scope: Scope, is_joined: bool
    ) -> tuple[str, list[str]]:
        """The server prices an index as one tree, though it seeks each key in every partition.

        IS TRUE hides a condition from the indexes.
        """
        table, conditions = scan.table, []
        for test in tests:
            names = [column.field.name for column in test.sought if column.field]
            reached = min([table.partitions_reached(n, 1) for n in names], default=table.partitions)
            descents = test.constants * reached if reached > 1 else 0
            is_slower = descents > max(_FEW_DESCENTS, table.rows / _DESCENT_ROWS)
            conditions.append(f"({test.sql}) IS TRUE" if is_slower else test.sql)
        return f"{self.stored_table(table)} AS {alias}", conditions

    def prefix_probe(self, column: Column, stored: str, prefix: str) -> str | None:
        if self.probe(column, joining=False) is None:
            return None
        return f"{stored} LIKE {literals.string(prefix + '%')}"


class MariaDbDialect(MySqlDialect):
    byte_collation = MARIADB_BYTE_COLLATION
    row_opening = "("

    def runs(self, operator: Operator) -> bool:
        """It lets windows share a sort, and can get that wrong where their keys differ.

        Beside `count(*) OVER ()` and `rank() OVER (ORDER BY id)`, 10.11 computes
        `sum(x) OVER (PARTITION BY name)` on rows that are not sorted by `name`.
        """
        if isinstance(operator, Window) and len(set(map(_window_keys, operator.scalars()))) > 1:
            return False
        return super().runs(operator)


def _window_keys(call: Scalar) -> Hashable:
    if not isinstance(call, WindowCall):
        return call
    return call.partition, tuple(call.operands.order), call.spec.order
