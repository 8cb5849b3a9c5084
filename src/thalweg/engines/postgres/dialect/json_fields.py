"""`->>` on jsonb. The two engines print objects, arrays and fractions differently, so a field is
only ever compared with text that neither could have printed for one of those."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from thalweg.algebra.scalars import Column, Literal, Scalar, is_call
from thalweg.engines.postgres.catalog.fields import PostgresField, field_of
from thalweg.engines.postgres.catalog.tables import path_lookup
from thalweg.engines.postgres.literals import string
from thalweg.engines.sql.dialect.dialect import Scope

AMBIGUOUS = r"^([{\[]|-?[0-9]+(\.[0-9]+|(\.[0-9]+)?[eE][-+]?[0-9]+)$)"
_UNQUOTED = re.compile(r"true|false|0|-?[1-9][0-9]{0,99}")
_PATH = re.compile(r"\$(\.\w+)+")
_KEY = re.compile(r"[^$/\0][^\0]*")


class JsonField(NamedTuple):
    column: Column
    field: PostgresField
    path: tuple[str, ...]

    @property
    def indexed(self) -> bool:
        lookups = "@>", path_lookup(self.path), path_lookup(self.path, "#>>")
        return not self.field.lookups.isdisjoint(lookups)

    @property
    def needs_containment(self) -> bool:
        """Whether only a GIN index can find it."""
        return self.indexed and path_lookup(self.path) not in self.field.lookups

    def text(self, scope: Scope) -> str:
        document = scope.stored.get(self.column) or f"{scope.values[self.column]}::jsonb"
        *steps, last = map(string, self.path)
        return f"({' -> '.join([document, *steps])} ->> {last})"

    def documents(self, keys: Sequence[str]) -> Iterator[str]:
        """The least documents in which the field has one of these values."""
        opening = "".join(f"{{{json.dumps(step)}:" for step in self.path)
        closing = "}" * len(self.path)
        for key in keys:
            yield f"{opening}{json.dumps(key)}{closing}"
            if _UNQUOTED.fullmatch(key):  # doc->>'k' = '7' also holds for {"k": 7}
                yield f"{opening}{key}{closing}"


def json_field(scalar: Scalar) -> JsonField | None:
    if not (is_call(scalar, "json_extract_string") or is_call(scalar, "->>")):
        return None
    path: tuple[str, ...] = ()
    while len(scalar.args) == 2 and (steps := _steps(scalar.args[1])):
        scalar, path = scalar.args[0], steps + path
        if not (is_call(scalar, "json_extract") or is_call(scalar, "->")):
            break
    field = field_of(scalar)
    if field is None or field.carried or not path:
        return None
    if field.stored.name != "jsonb" or field.stored.dimensions:
        return None
    assert isinstance(scalar, Column)
    return JsonField(scalar, field, path)


def _steps(path: Scalar) -> tuple[str, ...]:
    text = path.value if isinstance(path, Literal) else None
    if not isinstance(text, str):
        return ()
    if _PATH.fullmatch(text):
        return tuple(text.split(".")[1:])
    return (text,) if _KEY.fullmatch(text) else ()
