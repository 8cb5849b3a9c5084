"""Exact tests of equality that an index can serve.

An index holds the stored value, not the copied one. Where the two agree on equality the stored
value alone is tested. Where the stored one is looser, it finds the rows and the copy checks them.
On a citext column, `email = 'Ann@x'` becomes

    email = ANY('{Ann@x}'::citext[])          -- the index finds 'Ann@x' and 'ann@x'
    AND email::text = ANY('{Ann@x}'::text[])  -- and this keeps only 'Ann@x'
"""

from __future__ import annotations

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from thalweg.algebra.scalars import Call, Column, Scalar
from thalweg.algebra.types import VARCHAR, Family, SqlType
from thalweg.engines.interface import Unshippable
from thalweg.engines.postgres.catalog.fields import UNKNOWN_COLLATION, PostgresField, field_of
from thalweg.engines.postgres.catalog.tables import path_lookup
from thalweg.engines.postgres.dialect.case_folding import ServerFolding, alphabet_of, folded
from thalweg.engines.postgres.dialect.json_fields import AMBIGUOUS, JsonField, json_field
from thalweg.engines.postgres.literals import array, type_name
from thalweg.engines.sql.dialect.dialect import Scope
from thalweg.engines.sql.dialect.letter_case import FOLDS
from thalweg.engines.sql.dialect.text_casts import (
    INTEGER_TEXT,
    UUID_TEXT,
    parsed_keys,
    printed_column,
    within_bounds,
)
from thalweg.engines.sql.driver.arrays import texts

_COMPARED_AS = {"text": "text", "varchar": "text", "bpchar": "bpchar", "citext": "citext"}
_MAX_DOCUMENTS = 20_000
_FEW_KEYS = 100  # so few cost little to test twice, should a view have no index for them


def is_fold(scalar: Scalar) -> bool:
    return type(scalar) is Call and scalar.name in FOLDS and scalar.args[0].type is VARCHAR


def printed(scalar: Scalar) -> Column | None:
    """The uuid or integer that a scalar is the text of, if it is stored as one."""
    source = printed_column(scalar)
    return source if source and (field := field_of(source)) and field.read == "{0}" else None


def indexed(scalar: Scalar) -> bool:
    if found := json_field(scalar):
        return found.indexed
    if isinstance(scalar, Call) and is_fold(scalar):
        return (field := field_of(scalar.args[0])) is not None and scalar.name in field.lookups
    field = field_of(printed(scalar) or scalar)
    return field is not None and "=" in field.lookups and _is_searchable(field)


def _is_searchable(field: PostgresField) -> bool:
    if field.type.family is Family.TEXT:
        return _compared_as(field) is not None
    return field.read == "{0}" or field.type.family in (Family.INTEGER, Family.DECIMAL)


def _may_pay(field: PostgresField, keys: pa.Array) -> bool:
    return field.in_view and len(keys) <= _FEW_KEYS


def _compared_as(field: PostgresField) -> str | None:
    """The type whose equality holds wherever that of a text column's copies does."""
    stored = field.stored
    if stored.dimensions or field.type is not VARCHAR or field.collation == UNKNOWN_COLLATION:
        return None
    return "enum" if stored.name == "enum" and not stored.domain else _COMPARED_AS.get(stored.name)


def _is_exact(field: PostgresField) -> bool:
    return field.bytewise and field.stored.name != "citext"


class IndexConditions:
    """Writes conditions, in which null means false, at one place in a statement."""

    def __init__(
        self, value: Callable[[Scalar, Scope], str], scope: Scope, folding: ServerFolding
    ) -> None:
        self._value: Callable[[Scalar], str] = lambda scalar: value(scalar, scope)
        self._scope = scope
        self._folding = folding

    def among(self, scalar: Scalar, keys: pa.Array, type: SqlType) -> str:
        """The scalar equals one of the keys, none of which is null."""
        if type.family is Family.TEXT:
            return self._among_texts(scalar, keys.cast(pa.string()))
        field = self._stored_field(scalar)
        value, name = self._value(scalar), type_name(scalar.type)
        if name != type_name(type):
            keys = _within(keys, scalar.type)
        # Only an array of the operand's own type is hashed; any other is searched for each row.
        exact = f"{value if field else f'{value}::{name}'} = ANY({array(keys, type)}::{name}[])"
        checked = field and field.read != "{0}" and field.stored.name == "numeric"
        if field and checked and (indexed(scalar) or _may_pay(field, keys)):
            return f"({self._stored(scalar)} = ANY({array(keys, type)}::numeric[]) AND {exact})"
        return f"({exact})"

    def equal(self, left: Scalar, right: Scalar) -> str | None:
        """An equality between texts, if there is a better way to write it than the plain one."""
        first, second = self._stored_field(left), self._stored_field(right)
        if first and second and _are_alike(first, second):
            stored = f"{self._stored(left)} = {self._stored(right)}"
            if _is_exact(first):
                return f"({stored})"
            return f"({stored} AND {self._value(left)} = {self._value(right)})"
        probes = [*filter(None, [self._probe(left, right), self._probe(right, left)])]
        exact = f"{self._value(left)} = {self._value(right)}"
        return f"({' AND '.join([*probes, exact])})" if probes else None

    def _probe(self, scalar: Scalar, key: Scalar) -> str | None:
        """A looser test that lets the scalar's index find a key from another table."""
        source = printed(scalar) or scalar
        field = self._stored_field(source)
        if field is None or not indexed(scalar):
            return None
        stored, text = self._stored(source), self._value(key)
        if source.type.family is Family.UUID:
            return f"{stored} = CASE WHEN {text} ~ '{UUID_TEXT}' THEN {text}::uuid END"
        if source.type.family is Family.INTEGER:
            bounded = f"least(greatest({text}::numeric, {-(2**63)}), {2**63 - 1})::int8"
            return f"{stored} = CASE WHEN {text} ~ '{INTEGER_TEXT}' THEN {bounded} END"
        if field.read == "{0}":
            return None
        if (name := _compared_as(field)) == "enum":
            # The dead branch lends the labels their type, which the role may not be able to name.
            labels = array(texts(field.stored.labels), VARCHAR)
            typed = f"(CASE WHEN false THEN ARRAY[{stored}] ELSE {labels} END)"
            return f"{stored} = {typed}[array_position({labels}::text[], {text})]"
        return (
            f"{stored} = ({text}::{name}{f' COLLATE {field.collation}' if field.collation else ''})"
        )

    def _among_texts(self, scalar: Scalar, keys: pa.Array) -> str:
        if found := json_field(scalar):
            return self._among_fields(found, keys)
        if isinstance(scalar, Call) and is_fold(scalar):
            return self._among_folded(scalar.name, scalar.args[0], keys)
        if source := printed(scalar):
            parsed = parsed_keys(pa.table([keys], ["key"]), 0, source.type)
            return self.among(source, parsed["key"].combine_chunks(), source.type)
        field = self._stored_field(scalar)
        name = field and _compared_as(field)
        if not (field and name):
            return f"({_any(self._value(scalar), keys)})"
        if name == "enum":
            keys = keys.filter(pc.is_in(keys, texts(field.stored.labels)))
            return f"({self._stored(scalar)} = ANY({array(keys, VARCHAR)}))"
        if name == "bpchar":
            keys = keys.filter(pc.invert(pc.ends_with(keys, " ")))
        stored = _any(self._stored(scalar), keys, name)
        if _is_exact(field):
            return f"({stored})"
        exact = _any(self._value(scalar), keys)
        return (
            f"({stored} AND {exact})" if indexed(scalar) or _may_pay(field, keys) else f"({exact})"
        )

    def _among_folded(self, fold: str, text: Scalar, keys: pa.Array) -> str:
        exact = _any(folded(fold, self._value(text), alphabet_of(keys)), keys)
        field = self._stored_field(text)
        if field and fold in field.lookups and _compared_as(field) and len(keys):
            spellings = self._folding.spellings(fold, field, keys)
            if spellings is not None:
                return f"({_any(f'{fold}({self._stored(text)})', spellings)} AND {exact})"
        return f"({exact})"

    def _among_fields(self, found: JsonField, keys: pa.Array) -> str:
        if pc.any(pc.match_substring_regex(keys, AMBIGUOUS)).as_py():
            raise Unshippable
        exact = _any(found.text(self._scope), keys)
        stored = self._scope.stored.get(found.column)
        if stored and path_lookup(found.path, "#>>") in found.field.lookups:
            path = array(texts(found.path), VARCHAR)
            return f"({_any(f'({stored} #>> {path})', keys)} AND {exact})"
        contained = found.needs_containment or _may_pay(found.field, keys)
        if not (stored and contained and len(keys) <= _MAX_DOCUMENTS):
            return f"({exact})"
        documents = array(texts([*found.documents(keys.to_pylist())]), VARCHAR)
        return f"({stored} @> ANY({documents}::jsonb[]) AND {exact})"

    def _stored_field(self, scalar: Scalar) -> PostgresField | None:
        return field_of(scalar) if scalar in self._scope.stored else None

    def _stored(self, scalar: Scalar) -> str:
        assert isinstance(scalar, Column)
        return self._scope.stored[scalar]


def _any(sql: str, keys: pa.Array, name: str = "text") -> str:
    return f"{sql} = ANY({array(keys, VARCHAR)}::{name}[])"


def _are_alike(first: PostgresField, second: PostgresField) -> bool:
    name = _compared_as(first)
    if name is None or name != _compared_as(second) or first.collation != second.collation:
        return False
    return name != "enum" or first.stored_type == second.stored_type


def _within(keys: pa.Array, type: SqlType) -> pa.Array:
    """The keys that an integer type can hold."""
    extremes = pc.min_max(keys).as_py().values()
    if type.bounds is None or all(key is None or int(key) in type.bounds for key in extremes):
        return keys
    return keys.filter(within_bounds(keys, type.bounds))
