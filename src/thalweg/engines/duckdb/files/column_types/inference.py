"""The types of text columns, taken from every row of a file.

A column gets the first spelling that fits all of its values, and stays text if none does. Where
two fit and disagree, the file's other columns decide, or else the user has to.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from thalweg.algebra.types import Family, sql_type
from thalweg.engines.duckdb.files.column_types import value_formats
from thalweg.engines.duckdb.files.column_types.ambiguous_columns import failing, refusal
from thalweg.engines.duckdb.files.column_types.value_formats import (
    ANYTHING,
    CLOCKS,
    COMMA,
    DECIMAL_DIGITS,
    IS_ROUNDED,
    MISSING,
    PLAIN_REAL,
    POINT,
    SIGNED,
    UNIT,
    Spelling,
)
from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.quoting import constant, identifier, identifiers
from thalweg.errors import DataError, SourceError

_HEAD_ROWS = 200
_SPACES = " \t\u00a0"
_BESIDE_DECIMAL_COMMAS = (";", "\t", "|")
_FRACTIONAL = (Family.DECIMAL, Family.FLOAT, Family.DOUBLE)
_DATED = (Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ)


class Sizes(NamedTuple):
    """Of a column's numbers, without their signs."""

    largest: float
    sum: float
    signed_sql: str | None = None  # reads them with their signs, if the column has both


class _Column:
    """The spellings that no value of a column has contradicted yet, likeliest first."""

    def __init__(self, name: str, candidates: list[Spelling], declared: bool = False) -> None:
        self.name = name
        self.text = identifier(name)  # SQL for the value, cleaned if that proves necessary
        self.offered = self.candidates = candidates
        self.is_empty = False
        self.rounded_by: set[Spelling] = set()  # those that would lose some of its digits
        self.head: list[str] = []  # its first distinct values
        self.proven: set[Spelling] = set()
        self.declared = candidates[0].type if declared else None  # text is then no fallback

    def untried(self) -> list[Spelling]:
        return [spelling for spelling in _leaders(self.candidates) if spelling not in self.proven]

    def observe(self, value: str, failed: Spelling | None = None) -> None:
        """Rule out what a value contradicts, once it is trimmed and known not to mean NULL."""
        trimmed = value.strip(_SPACES)
        if trimmed != value or trimmed in MISSING:
            text = f"trim({identifier(self.name)}, {constant(_SPACES)})"
            self.text, failed = (
                f"(CASE WHEN {text} NOT IN {constant(MISSING)} THEN {text} END)",
                None,
            )
        if trimmed in MISSING:
            return
        self.candidates = [
            spelling
            for spelling in self.candidates
            if spelling != failed and re.fullmatch(spelling.pattern, trimmed)
        ]
        if self.declared and not self.candidates:
            raise DataError(
                f"column {self.name} holds {value!r}, which does not read as {self.declared}."
                " Change its entry in types= or date_format=, or list the value in null="
            )


class Inference:
    def __init__(
        self, instance: Instance, reference: str, options: Options, delimiter: str | None = None
    ) -> None:
        self._instance = instance
        self._reference = reference
        self._options = options
        self._delimiter = delimiter  # it hints at the decimal separator
        self.has_late_mismatch = False  # past the first rows, a column's last type was ruled out
        self.sizes: dict[str, Sizes] = {}  # of each column of numbers
        self.counts: dict[str, int] = {}  # of the values in each column that is not text

    def conversions(self, offered: Mapping[str, Sequence[Spelling]]) -> dict[str, str]:
        """SQL for the typed value of each of these columns that is not text."""
        columns = [self._column(name, candidates) for name, candidates in offered.items()]
        self._read_head([column for column in columns if column.candidates])
        while trials := [(column, s) for column in columns for s in column.untried()]:
            self._try(trials)
        leaders = [(column, _leaders(column.candidates)) for column in columns if column.candidates]
        shown = {_habit(found[0]) for _, found in leaders if len(found) == 1}
        typed = {}
        for column, found in leaders:
            chosen, doubt = self._choose(column, found, shown)
            doubt = doubt or self._mix_of_units(column, chosen)
            if doubt:
                typed[column.name] = failing(column.name, chosen.type, doubt)
            elif chosen.type in CLOCKS and chosen in column.rounded_by and not column.declared:
                typed[column.name] = self._refusal_to_cut(column, chosen)
            elif not self._are_dialling_codes(column, chosen):
                typed[column.name] = self._widened(column, chosen).read(column.text)
        return typed | self._refusals([column for column in columns if not column.candidates])

    def _refusal_to_cut(self, column: _Column, chosen: Spelling) -> str:
        value = self._example(column, chosen.is_cut(column.text))
        cause = (
            f"holds {value!r}, whose last digits a {chosen.type} would lose."
            f" Pass types={ {column.name: chosen.type} } to drop them"
        )
        _, exact = CLOCKS[chosen.type]
        return failing(column.name, chosen.type, cause, instead=exact)

    def _mix_of_units(self, column: _Column, chosen: Spelling) -> str | None:
        if not chosen.has_unit:
            return None
        unit = f"nullif(regexp_extract({column.text}, {constant(UNIT)}), '')"
        [(one, other)] = self._instance.run(
            f"SELECT arg_min({column.text}, {unit}), arg_max({column.text}, {unit})"
            f" FROM {self._reference}"
        )
        if re.findall(UNIT, one or "") == re.findall(UNIT, other or ""):
            return None
        return f"holds {one!r} and {other!r}, whose units differ. Give them a column of their own"

    def _are_dialling_codes(self, column: _Column, chosen: Spelling) -> bool:
        """`+49` is a number only beside one with no plus sign."""
        return chosen == SIGNED and not self._example(column, f"{column.text} NOT LIKE '+%'")

    def _widened(self, column: _Column, chosen: Spelling) -> Spelling:
        """A DECIMAL in place of a DOUBLE that would lose digits, if one holds every value."""
        if chosen != PLAIN_REAL or chosen not in column.rounded_by or column.declared:
            return chosen
        [(whole, scale, are_plain)] = self._instance.run(
            "SELECT max(length(split_part(v, '.', 1))), max(length(split_part(v, '.', 2))),"
            " bool_and(regexp_full_match(v, '[0-9.]+'))"
            f" FROM (SELECT ltrim({column.text}, '+-') AS v FROM {self._reference})"
        )
        fits = are_plain and whole + scale <= DECIMAL_DIGITS
        return chosen._replace(type=f"DECIMAL({DECIMAL_DIGITS},{scale})") if fits else chosen

    def _refusals(self, texts: Sequence[_Column]) -> dict[str, str]:
        is_delimited = self._delimiter in (",", *_BESIDE_DECIMAL_COMMAS)
        found = {
            c.name: refusal(
                self._instance, self._reference, c.name, c.offered, c.head, is_delimited
            )
            for c in texts
            if c.offered and not c.is_empty
        }
        return {name: sql for name, sql in found.items() if sql}

    def _column(self, name: str, offered: Sequence[Spelling]) -> _Column:
        options = self._options
        formats = options.date_format
        format = formats.get(name) if isinstance(formats, Mapping) else formats
        dated = value_formats.dates_in(format) if format else []
        overruled = {".": COMMA, ",": POINT}.get(options.decimal_separator or "")
        candidates = [s for s in offered if not overruled or s.convention != overruled]
        if name in options.types:
            type = self._instance.type_named(options.types[name])
            return _Column(name, _retyped(type, dated, candidates), declared=type != "VARCHAR")
        if dated and isinstance(formats, Mapping):
            return _Column(name, dated, declared=True)
        return _Column(name, dated + candidates)

    def _read_head(self, columns: Sequence[_Column]) -> None:
        """The first rows rule out so much that one pass over the file usually settles the rest."""
        if not columns:
            return
        names = identifiers(column.name for column in columns)
        head = self._instance.run(f"SELECT {names} FROM {self._reference} LIMIT {_HEAD_ROWS}")
        for at, column in enumerate(columns):
            column.head = [*dict.fromkeys(row[at] for row in head if row[at] is not None)]
            for value in column.head:
                column.observe(value)

    def _try(self, trials: Sequence[tuple[_Column, Spelling]]) -> None:
        """Read every row, to prove each spelling or to find a value that contradicts it."""
        for (column, spelling), found in zip(trials, self._tried(trials), strict=True):
            values, mismatch, is_rounded, least, greatest, total = found
            if is_rounded:
                column.rounded_by.add(spelling)
            if total and mismatch is None:
                number = f"{spelling.read(column.text, 'TRY_CAST')}::DOUBLE"
                signed_sql = number if least < 0 < greatest else None
                self.sizes[column.name] = Sizes(max(greatest, -least), total, signed_sql)
            if mismatch is not None:
                column.observe(mismatch, spelling)
                self.has_late_mismatch |= not column.candidates
            elif values or column.declared:
                column.proven.add(spelling)
                self.counts[column.name] = values
            else:
                column.candidates, column.is_empty = [], True

    def _tried(self, trials: Sequence[tuple[_Column, Spelling]]) -> list[tuple[Any, ...]]:
        """For each trial: the count of values, one that does not fit, if any is rounded, and sizes.

        The columns are stacked, so that DuckDB plans a test for each spelling, not for each column.
        """
        distinct = list(dict.fromkeys(spelling for _, spelling in trials))
        stacked = (
            f"SELECT unnest(range({len(trials)})) AS trial,"
            f" unnest({[distinct.index(spelling) for _, spelling in trials]}) AS spelling,"
            f" unnest([{', '.join(column.text for column, _ in trials)}]) AS value"
            f" FROM {self._reference}"
        )

        def by_spelling(sql: Callable[[Spelling], str]) -> str:
            cases = " ".join(f"WHEN {at} THEN {sql(s)}" for at, s in enumerate(distinct))
            return f"CASE spelling {cases} END"

        found = self._instance.run(
            "SELECT count(value), min(value) FILTER (size IS NULL),"
            f" bool_or({by_spelling(_is_rounded)}), min(size), max(size), sum(abs(size))"
            f" FROM (SELECT *, {by_spelling(_size)} AS size"
            f" FROM ({stacked})) GROUP BY trial ORDER BY trial"
        )
        return found or [(0, None, False, None, None, None)] * len(trials)

    def _choose(
        self, column: _Column, rivals: Sequence[Spelling], shown: set[tuple[str, str] | None]
    ) -> tuple[Spelling, str | None]:
        """The likeliest spelling, and the reason why the user must confirm it, if there is one."""
        plain = next((s for s in rivals if s.pattern == PLAIN_REAL.pattern), None)
        if plain and self._delimiter not in _BESIDE_DECIMAL_COMMAS:
            return plain, None
        rivals = [spelling for spelling in rivals if _habit(spelling) in shown] or rivals
        if plain and plain in rivals and self._delimiter != ";":
            return plain, None
        chosen, *others = rivals
        for other in others:
            if doubt := self._disagreement(column, chosen, other):
                return chosen, doubt
        may_be_list = chosen.convention == COMMA and self._delimiter == "," and not chosen.has_unit
        if may_be_list and not self._options.decimal_separator:
            value = self._example(column, f"regexp_matches({column.text}, '[.,]')")
            return chosen, (
                f"holds {value!r}, which may be a number or a list. Pass"
                " decimal_separator=',' to read it as a number"
            )
        return chosen, None

    def _disagreement(self, column: _Column, one: Spelling, other: Spelling) -> str | None:
        value = self._example(column, f"{one.read(column.text)} <> {other.read(column.text)}")
        if value is None:
            return None
        choices = ["{}={!r}".format(*s.convention) for s in (one, other) if s.convention]
        return f"holds {value!r}, which can be read in two ways. Pass {' or '.join(choices)}"

    def _example(self, column: _Column, condition: str) -> str | None:
        found = self._instance.run(
            f"SELECT {column.text} FROM {self._reference}"
            f" WHERE {column.text} IS NOT NULL AND {condition} LIMIT 1"
        )
        return found[0][0] if found else None


def check_named_columns(options: Options, columns: Sequence[str]) -> None:
    formats = options.date_format if isinstance(options.date_format, Mapping) else {}
    for name in (*options.types, *formats):
        if name not in columns:
            raise SourceError(f"no column is named {name!r}. There are {', '.join(columns)}")


def _size(spelling: Spelling) -> str:
    """SQL that is NULL if `value` does not fit. Else it is its number, or 0."""
    read = spelling.read("value", "TRY_CAST")
    is_number = sql_type(spelling.type).family in (Family.INTEGER, *_FRACTIONAL)
    size = f"{read}::DOUBLE" if is_number else f"CASE WHEN {read} IS NOT NULL THEN 0 END"
    return f"CASE WHEN regexp_full_match(value, {constant(spelling.pattern)}) THEN {size} END"


def _is_rounded(spelling: Spelling) -> str:
    if spelling.type in CLOCKS:
        return spelling.is_cut("value")
    return IS_ROUNDED if spelling == PLAIN_REAL else "false"


def _leaders(candidates: Sequence[Spelling]) -> list[Spelling]:
    """The first spelling, and the first of each convention that competes with it."""
    if not candidates or not candidates[0].convention:
        return list(candidates[:1])
    first: dict[tuple[str, str], Spelling] = {}
    for spelling in candidates:
        if spelling.convention:
            first.setdefault(spelling.convention, spelling)
    return list(first.values())


def _habit(spelling: Spelling) -> tuple[str, str] | None:
    """What a convention says of the file's author: the decimal separator, or %d or %m first."""
    return spelling.convention and (spelling.convention[0], spelling.convention[1][:2])


def _retyped(type: str, dated: list[Spelling], offered: list[Spelling]) -> list[Spelling]:
    """The spellings that can give a declared type."""
    family = sql_type(type).family
    if family is Family.TEXT:
        return []
    if family is Family.INTEGER:  # DuckDB's cast would round
        grouped = [s for s in offered if s.type == "BIGINT" and s.convention]
        related = [Spelling(type, "[+-]?[0-9]+"), *grouped, Spelling(type, r"[+-]?[0-9]+(\.0*)?")]
    elif family in _DATED:  # and would take 03-04-26 for the year 3
        related = [*dated, *value_formats.DATED]
    else:
        numbers = [s for s in offered if s.type == "DOUBLE" and family in _FRACTIONAL]
        times = [s for s in value_formats.TIMES if s.type == type]
        related = [*numbers, *times, Spelling(type, ANYTHING)]
    return [spelling._replace(type=type) for spelling in related]
