"""Allow-list entries for text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from thalweg.algebra.scalars import Call, Literal
from thalweg.algebra.types import Family
from thalweg.engines.postgres.dialect.case_folding import folded
from thalweg.engines.postgres.dialect.numbers import aggregate
from thalweg.engines.postgres.literals import string
from thalweg.engines.sql.dialect.allowlist import AllowedCall
from thalweg.engines.sql.dialect.coercion import forward_slice
from thalweg.engines.sql.dialect.letter_case import lowered
from thalweg.engines.sql.dialect.standard_calls import (
    BOOLEANS,
    INTEGERS,
    SPACES,
    TEXTS,
    constant,
    function,
    split_part,
)

_SEARCHES = {
    "prefix": "{}%",
    "starts_with": "{}%",
    "suffix": "%{}",
    "ends_with": "%{}",
    "contains": "%{}%",
}
MATCHES = ("like", *_SEARCHES)


def in_bytes(sql: str) -> str:
    return f'({sql} COLLATE "C")'


def _pattern(call: Call) -> str | None:
    pattern = call.args[1]
    return pattern.value if isinstance(pattern, Literal) else None


def _like(text: str, pattern: str) -> str:
    return f"({text} LIKE {string(pattern)})"


def _spell_like(call: Call, args: Sequence[str]) -> str:
    """DuckDB's LIKE has no escape character."""
    if (pattern := _pattern(call)) is None:
        return f"({args[0]} LIKE {args[1]} ESCAPE '')"
    return _like(args[0], pattern.replace("\\", "\\\\"))


def _spell_ilike(call: Call, args: Sequence[str]) -> str:
    pattern = lowered(str(_pattern(call)))
    return _like(folded("lower", args[0], set(pattern)), pattern.replace("\\", "\\\\"))


def _spell_search(call: Call, args: Sequence[str]) -> str:
    """As LIKE, for which the server has statistics and indexes."""
    escaped = "".join("\\" + c if c in "\\%_" else c for c in str(_pattern(call)))
    return _like(args[0], _SEARCHES[call.name].format(escaped))


def _has_pattern(call: Call) -> bool:
    return constant(call.args[1])


def _extreme(call: Call, args: Sequence[str]) -> str:
    return f'({aggregate(call.name, call, in_bytes(args[0]))} COLLATE "default")'


def entries() -> Iterator[AllowedCall]:
    """What holds in any encoding."""
    yield AllowedCall("||", (TEXTS, TEXTS), "({0} || {1})")
    yield AllowedCall("concat", (TEXTS,), function("concat"), repeats=1)
    printable = INTEGERS | BOOLEANS | {Family.UUID, Family.JSON, Family.TEXT}
    yield AllowedCall("cast", (printable,), "{0}::text", result=TEXTS)


def unicode_entries() -> Iterator[AllowedCall]:
    """What needs the server to store UTF-8."""
    two, known = (TEXTS, TEXTS), "the pattern is a constant"
    for operator in ("<", "<=", ">", ">="):
        yield AllowedCall(operator, two, f"({in_bytes('{0}')} {operator} {in_bytes('{1}')})")
    for name in ("min", "max"):
        yield AllowedCall(name, (TEXTS,), _extreme)
    yield AllowedCall("like", two, _spell_like)
    yield AllowedCall("ilike", two, _spell_ilike, when=_has_pattern, note=known)
    for name in _SEARCHES:
        yield AllowedCall(name, two, _spell_search, when=_has_pattern, note=known)
    for name in ("length", "len", "char_length", "character_length"):
        yield AllowedCall(name, (TEXTS,), "length({0})")
    yield AllowedCall("strlen", (TEXTS,), "octet_length({0})")
    for name in ("strpos", "instr", "position"):
        yield AllowedCall(name, two, "strpos({0}, {1})")
    yield AllowedCall("replace", (TEXTS, TEXTS, TEXTS), function("replace"))
    for name, own in {"trim": "btrim", "ltrim": "ltrim", "rtrim": "rtrim"}.items():
        yield AllowedCall(name, (TEXTS,), f"{own}({{0}}, {string(SPACES)})")
    yield split_part(function("split_part"))
    forward = "the start is a constant from 1, and the length a constant from 0"
    for name in ("substring", "substr"):
        for arguments in (TEXTS, INTEGERS), (TEXTS, INTEGERS, INTEGERS):
            yield AllowedCall(name, arguments, function("substr"), when=forward_slice, note=forward)
    for name in ("left", "right"):
        yield AllowedCall(name, (TEXTS, INTEGERS), function(name), when=forward_slice, note=forward)
