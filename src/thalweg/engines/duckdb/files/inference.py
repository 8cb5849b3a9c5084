"""The types of text columns, taken from every row of a file.

A column gets the first spelling that fits all of its values, and stays text if none does. Where
two fit and disagree, the file's other columns decide, or else the user has to.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from thalweg.algebra.types import Family, sql_type
from thalweg.engines.duckdb.files import spellings
from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.files.spellings import ANYTHING, COMMA, PLAIN_REAL, Spelling
from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.quoting import constant, identifier
from thalweg.errors import DataError, SourceError

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N")
"""These stand for NULL among numbers and dates. Among text they are text."""

_HEAD_ROWS = 200
_NUMERIC = (Family.INTEGER, Family.DECIMAL, Family.FLOAT, Family.DOUBLE)
_DATED = (Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ)


@dataclass
class _Column:
    name: str
    candidates: list[Spelling]
    declared: bool  # text is no fallback
    text: str  # SQL for the value, cleaned once that proves necessary
    fitting: Sequence[Spelling] = ()

    def clean(self) -> None:
        trimmed = f"trim({identifier(self.name)})"
        self.text = f"(CASE WHEN {trimmed} NOT IN {constant(MISSING)} THEN {trimmed} END)"


class Inference:
    def __init__(
        self, instance: Instance, reference: str, options: Options, delimiter: str | None = None
    ) -> None:
        self._instance = instance
        self._reference = reference
        self._options = options
        self._delimiter = delimiter  # it hints at the decimal separator

    def conversions(self, offered: Mapping[str, Sequence[Spelling]]) -> dict[str, str]:
        """SQL for the typed value of each of these columns that is not text."""
        columns = [self._column(name, candidates) for name, candidates in offered.items()]
        self._rule_out_by_head([column for column in columns if not column.declared])
        # Most files are settled by one pass, which tries only the likeliest spellings.
        self._try([(column, _leaders(column.candidates)) for column in columns])
        unsettled = [column for column in columns if not column.fitting]
        for column in unsettled:
            column.clean()
        self._try([(column, column.candidates) for column in unsettled])

        self._check_declared(columns)
        leaders = [(column, _leaders(column.fitting)) for column in columns if column.fitting]
        shown = {_habit(found[0]) for _, found in leaders if len(found) == 1}
        return {c.name: self._choose(c, found, shown).read(c.text) for c, found in leaders}

    def _column(self, name: str, offered: Sequence[Spelling]) -> _Column:
        options = self._options
        formats = options.date_format
        format = formats.get(name) if isinstance(formats, Mapping) else formats
        dated = spellings.dates_in(format) if format else []
        overruled = {
            ("decimal_separator", {".": ",", ",": "."}.get(options.decimal_separator or ""))
        }
        candidates = [spelling for spelling in offered if spelling.convention not in overruled]
        if name in options.types:
            type = self._instance.type_named(options.types[name])
            return _Column(
                name, _retyped(type, dated, candidates), type != "VARCHAR", identifier(name)
            )
        if dated and isinstance(formats, Mapping):
            return _Column(name, dated, True, identifier(name))
        return _Column(name, dated + candidates if offered else [], False, identifier(name))

    def _rule_out_by_head(self, columns: Sequence[_Column]) -> None:
        """Spare DuckDB the spellings that the first rows already contradict."""
        if not columns:
            return
        names = ", ".join(f"trim({column.text})" for column in columns)
        head = self._instance.run(f"SELECT {names} FROM {self._reference} LIMIT {_HEAD_ROWS}")
        for at, column in enumerate(columns):
            values = {row[at] for row in head} - {None, *MISSING}
            column.candidates = [
                spelling
                for spelling in column.candidates
                if all(map(re.compile(spelling.pattern).fullmatch, values))
            ]

    def _try(self, trials: Sequence[tuple[_Column, Sequence[Spelling]]]) -> None:
        pairs = [(column, spelling) for column, tried in trials for spelling in tried]
        if not pairs:
            return
        tests = ", ".join(
            f"bool_and(CASE WHEN {column.text} IS NOT NULL THEN {spelling.fits(column.text)} END)"
            for column, spelling in pairs
        )
        [verdicts] = self._instance.run(f"SELECT {tests} FROM {self._reference}")
        for (column, spelling), verdict in zip(pairs, verdicts, strict=True):
            if verdict or (verdict is None and column.declared):  # None: there is no value
                column.fitting = [*column.fitting, spelling]

    def _check_declared(self, columns: Sequence[_Column]) -> None:
        for column in columns:
            if column.declared and not column.fitting:
                fits = [spelling.fits(column.text) for spelling in column.candidates]
                value = self._example(column, f"NOT ({' OR '.join(fits)})")
                raise DataError(
                    f"Column {column.name} holds {value or self._example(column, f'NOT {fits[0]}')!r},"
                    f" which does not read as {column.candidates[0].type}."
                    " Change its entry in types= or date_format=, or list the value in null="
                )

    def _choose(
        self, column: _Column, rivals: Sequence[Spelling], shown: set[tuple[str, str] | None]
    ) -> Spelling:
        backed = [spelling for spelling in rivals if _habit(spelling) in shown]
        if len(backed) == 1:
            chosen = backed[0]
        elif PLAIN_REAL in rivals and self._delimiter != ";":
            chosen = PLAIN_REAL
        else:
            chosen = rivals[0]
            for rival in rivals[1:]:
                self._refuse_if_they_differ(column, chosen, rival)
        if (
            chosen.convention == COMMA
            and self._delimiter == ","
            and not self._options.decimal_separator
        ):
            raise SourceError(
                f"Column {column.name} holds {self._example(column, f'{column.text} ~ ' + constant('[.,]'))!r},"
                " which may be a number or a list. Pass decimal_separator=',' to read it as a"
                " number, or decimal_separator='.' to keep it as text"
            )
        return chosen

    def _refuse_if_they_differ(self, column: _Column, one: Spelling, other: Spelling) -> None:
        value = self._example(column, f"{one.read(column.text)} <> {other.read(column.text)}")
        if value is not None:
            choices = ["{}={!r}".format(*s.convention) for s in (one, other) if s.convention]
            raise SourceError(
                f"Column {column.name} holds {value!r}, which can be read in two ways."
                f" Pass {' or '.join(choices)}"
            )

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
            raise SourceError(f"No column is named {name!r}. There are {', '.join(columns)}")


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
    """The spellings that can give a declared type. DuckDB's own cast comes last."""
    family = sql_type(type).family
    if family is Family.TEXT:
        return []
    if family is Family.INTEGER:  # a cast would round
        whole = [s for s in offered if s.type == "BIGINT" and s.convention]
        return [
            Spelling(type, r"[+-]?[0-9]+"),
            *(s._replace(type=type) for s in whole),
            Spelling(type, r"[+-]?[0-9]+(\.0*)?"),
        ]
    if family in _NUMERIC:
        related = [s for s in offered if s.type == "DOUBLE"]
    elif family in _DATED:
        related = dated + [s for s in offered if s in spellings.TEMPORAL and s.type != "TIME"]
        return [s._replace(type=type) for s in related or spellings.TEMPORAL]
    else:
        related = []
    return [*(s._replace(type=type) for s in related), Spelling(type, ANYTHING)]
