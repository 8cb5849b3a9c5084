"""A dialect for engines that read columns through expressions, which no index serves.

Each condition is therefore sent with a probe beside it: a looser test of the stored column. On a
MySQL column that ignores case, `name = 'Ann'` becomes

    name = 'Ann' COLLATE utf8mb4_general_ci              -- the index finds 'Ann' and 'ANN'
    AND (name COLLATE utf8mb4_0900_bin) = 'Ann'          -- and this keeps only 'Ann'

Rows and keys travel as lists of constants.
"""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from functools import reduce
from math import isfinite
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from thalweg.algebra.scalars import COMPARISONS, Call, Column, KeyFilter, Literal, Scalar
from thalweg.algebra.types import VARCHAR, Family, SqlType
from thalweg.engines.interface import Unshippable
from thalweg.engines.sql.catalog.tables import Probe, StoredField, stored_field
from thalweg.engines.sql.dialect.allowlist import Families
from thalweg.engines.sql.dialect.coercion import value_of
from thalweg.engines.sql.dialect.dialect import Dialect, Scope
from thalweg.engines.sql.dialect.letter_case import ignoring_case
from thalweg.engines.sql.dialect.text_casts import parsed_keys, printed_column
from thalweg.engines.sql.driver import arrays

_MAX_RANGES = 100  # SQLite nests a chain of ORs, and allows 1,000 levels


class ProbingDialect(Dialect):
    writable: ClassVar[Families]  # as literals
    row_list: ClassVar[str]  # what follows IN, around rows of several values
    integer_of_text: ClassVar[str]  # right for the text of any integer, and never failing

    @abstractmethod
    def constants(self, values: pa.Array, type: SqlType) -> pa.Array:
        """The SQL for each value, which is null where the value is."""

    @abstractmethod
    def prefix_probe(self, column: Column, stored: str, prefix: str) -> str | None:
        """A test that an index serves, passed by all text that starts with the prefix."""

    def probe(self, column: Column, joining: bool) -> Probe | None:
        field = stored_field(column)
        return field.probe if field else None

    def range_probe(self, column: Column, scope: Scope) -> Probe | None:
        probe = self.probe(column, joining=True)
        return probe if probe and probe.bounds else super().range_probe(column, scope)

    def ignores_case(self, field: StoredField) -> bool:
        """Whether its probe holds each ASCII letter equal to its capital."""
        return False

    def probed_value(self, value: Scalar, column: Column, scope: Scope) -> str | None:
        """The SQL for a value that a column is compared with, if its probe can take it."""
        return self.scalar(value, scope)

    def can_write(self, literal: Literal) -> bool:
        value = literal.value
        if isinstance(value, float) and not isfinite(value):
            return False
        if isinstance(value, datetime) and value.tzinfo and not 1 < value.year < 9999:
            return False
        return literal.type.family is Family.NULL or literal.type.family in self.writable

    def condition(self, predicate: Scalar, scope: Scope) -> str:
        exact, loose = self.scalar(predicate, scope), self._loosened(predicate, scope)
        return f"({loose} AND {exact})" if loose else exact

    def _loosened(self, predicate: Scalar, scope: Scope) -> str | None:
        if type(predicate) is not Call:
            return None
        if caseless := ignoring_case(predicate):
            field = stored_field(caseless.args[0])
            return self._loosened(caseless, scope) if field and self.ignores_case(field) else None
        name, args = predicate.name, predicate.args
        if name == "or":
            tests = [self._loosened(arg, scope) for arg in args]
            return f"({' OR '.join(map(str, tests))})" if all(tests) else None
        if name == "and":
            tests = [self._loosened(arg, scope) for arg in args]
        elif name in COMPARISONS and name != "<>":
            tests = [
                self._compared(name, args[0], args[1:], scope),
                self._compared(COMPARISONS[name], args[1], args[:1], scope),
            ]
        elif name == "in":
            tests = [self._compared("=", args[0], args[1:], scope)]
        elif name in ("like", "starts_with"):
            tests = [self._prefixed(predicate, scope)]
        else:
            return None
        return " AND ".join(dict.fromkeys(filter(None, tests))) or None

    def _prefixed(self, call: Call, scope: Scope) -> str | None:
        column, pattern = call.args[0], value_of(call.args[1])
        if not (isinstance(column, Column) and column in scope.stored and isinstance(pattern, str)):
            return None
        # Collations disagree on how anything but plain ASCII sorts.
        prefix = re.split(r"[^ -~]|[%_\\]", pattern)[0]
        return self.prefix_probe(column, scope.stored[column], prefix) if prefix else None

    def _compared(
        self, operator: str, operand: Scalar, others: Sequence[Scalar], scope: Scope
    ) -> str | None:
        """The probe for a comparison of the operand with one other value, or with any of a list."""
        cast_column = printed_column(operand) if operator == "=" else None  # id::text = '7'
        column = cast_column or operand
        if not isinstance(column, Column) or column not in scope.stored:
            return None
        probe = self.probe(column, joining=any(other.columns for other in others))
        if cast_column and scope.values[column] == scope.stored[column]:
            probe = Probe()
        if probe is None:
            return None
        stored = probe.column.format(scope.stored[column])
        known = [other for other in others if not _is_null(other)]
        values: list[str | None]
        if cast_column:
            parsed = self.integer_of_text if column.type.family is Family.INTEGER else "{0}"
            values = [parsed.format(self.scalar(text, scope)) for text in known]
        elif operator == "=" and (other_side := self._stored_alike(probe, others, scope)):
            return " = ".join(sorted((stored, other_side)))
        else:
            values = [self.probed_value(other, column, scope) for other in known]
        if not (values and all(values)):
            return None
        test = _probed(probe, stored, operator, [str(value) for value in values])
        return test and _or_strays(test, probe, scope.stored[column])

    def _stored_alike(self, probe: Probe, others: Sequence[Scalar], scope: Scope) -> str | None:
        """The other side of a join, if it is stored alike, so that either index may serve."""
        if len(others) != 1 or len(probe.equal) != 1 or probe.strays:
            return None
        [other] = others
        if not isinstance(other, Column) or other not in scope.stored:
            return None
        alike = self.probe(other, joining=True) == probe
        return probe.column.format(scope.stored[other]) if alike else None

    def key_filter(self, filter: KeyFilter, keys: pa.Table, scope: Scope) -> str:
        args, types = [*filter.args], [key.type for key in filter.key_set.keys]
        for position, source in enumerate(map(printed_column, filter.args)):
            if source and types[position] is VARCHAR and self.accepts(source.type):
                keys = parsed_keys(keys, position, source.type)
                args[position], types[position] = source, source.type
        if masks := [mask for mask in map(_in_calendar, keys.columns) if mask is not None]:
            keys = keys.filter(reduce(pc.and_, masks))
        if not len(keys):
            return "FALSE"
        tests = []
        copied = []  # each operand as DuckDB holds it, with its keys
        probed_together = []  # as one row, which an index on several columns can find
        needs_exact_test = False
        for arg, values in zip(args, self._constants(keys, types), strict=True):
            copied.append((self.scalar(arg, scope), values))
            probe = self.probe(arg, joining=True) if isinstance(arg, Column) else None
            if probe is None or not probe.equal:
                needs_exact_test = True
                continue
            assert isinstance(arg, Column)
            needs_exact_test |= not probe.exact
            forms = pa.concat_arrays([formatted(form, values) for form in probe.equal])
            operand = probe.column.format(scope.stored[arg]), forms
            if len(probe.equal) == 1 and not probe.strays:
                probed_together.append(operand)
            else:
                tests.append(_or_strays(self._among([operand]), probe, scope.stored[arg]))
        if probed_together:
            tests.append(self._among(probed_together))
        if needs_exact_test:
            tests.append(self._among(copied))
        return f"({' AND '.join(tests)})"

    def _among(self, operands: Sequence[tuple[str, pa.Array]]) -> str:
        sqls, values = zip(*operands, strict=True)
        if len(operands) == 1:
            return f"{sqls[0]} IN ({arrays.joined(values[0], ',')})"
        return f"({', '.join(sqls)}) IN ({self.row_list.format(_rows(values, '('))})"

    def row_constants(self, rows: pa.Table, types: Sequence[SqlType], opening: str = "(") -> str:
        """Rows as they follow VALUES."""
        if any(pc.any(pc.invert(m)).as_py() for m in map(_in_calendar, rows.columns) if m):
            raise Unshippable
        constants = [
            pc.coalesce(values, arrays.text("NULL")) for values in self._constants(rows, types)
        ]
        return _rows(constants or [pa.repeat(arrays.text("1"), len(rows))], opening)

    def _constants(self, rows: pa.Table, types: Sequence[SqlType]) -> list[pa.Array]:
        return [
            self.constants(values.combine_chunks(), type)
            for values, type in zip(rows.columns, types, strict=False)
        ]


def _probed(probe: Probe, stored: str, operator: str, values: Sequence[str]) -> str | None:
    if operator == "=" and probe.equal:
        listed = [form.format(value) for value in values for form in probe.equal]
        if len(listed) == 1:
            return f"{stored} = {listed[0]}"
        return f"{stored} IN ({', '.join(listed)})"
    if probe.bounds is None or len(values) > _MAX_RANGES:
        return None
    if len(values) > 1:
        return f"({' OR '.join(str(_probed(probe, stored, '=', [value])) for value in values)})"
    low, high = (bound.format(values[0]) for bound in probe.bounds)
    if operator == "=":
        return f"{stored} BETWEEN {low} AND {high}"
    return f"{stored} >= {low}" if ">" in operator else f"{stored} <= {high}"


def _or_strays(test: str, probe: Probe, stored: str) -> str:
    return f"({test} OR {probe.strays.format(stored)})" if probe.strays else test


def _is_null(scalar: Scalar) -> bool:
    return isinstance(scalar, Literal) and scalar.value is None


def as_text(values: pa.Array, type: SqlType) -> pa.Array:
    """Values in the text that both engines read. Instants are written in UTC."""
    if type.family is Family.BOOLEAN:
        values = values.cast(pa.int8())
    elif type.family is Family.TIMESTAMPTZ:
        values = values.cast(pa.timestamp("us"))
    return values.cast(pa.string())


def quoted(texts: pa.Array) -> pa.Array:
    return formatted("'{0}'", pc.replace_substring(texts, "'", "''"))


def moment_text(value: date | time) -> str:
    """A date or time with no trailing zeros in its fraction, so that it has one spelling."""
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    text = str(value)
    return text.rstrip("0") if "." in text else text


def _in_calendar(values: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Which dates have years of four digits, as both engines need. None for other types."""
    if not (pa.types.is_timestamp(values.type) or pa.types.is_date(values.type)):
        return None
    naive = values.cast(pa.timestamp("us")) if pa.types.is_timestamp(values.type) else values
    kind = date if pa.types.is_date(values.type) else datetime
    low, high = arrays.texts((str(kind.min), str(kind.max))).cast(naive.type)
    return pc.and_(pc.greater_equal(naive, low), pc.less_equal(naive, high))


def formatted(template: str, values: pa.Array) -> pa.Array:
    before, after, nothing = arrays.texts([*template.split("{0}"), ""])
    return pc.binary_join_element_wise(before, values, after, nothing)


def _rows(columns: Sequence[pa.Array], opening: str) -> str:
    rows = pc.binary_join_element_wise(*columns, arrays.text(","))
    return arrays.joined(formatted(opening + "{0})", rows), ",")
