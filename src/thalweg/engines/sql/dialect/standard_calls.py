"""Allow-list entries that standard SQL spells as DuckDB does, for dialects to build on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from thalweg.algebra.scalars import VARIANCES, AggregateCall, Call, Literal, Scalar
from thalweg.algebra.types import Family
from thalweg.engines.sql.dialect.allowlist import AllowedCall, Families, Spelling, spelled

BOOLEANS = frozenset({Family.BOOLEAN})
INTEGERS = frozenset({Family.INTEGER})
DECIMALS = frozenset({Family.DECIMAL})
EXACT_NUMBERS = INTEGERS | DECIMALS
DOUBLES = frozenset({Family.DOUBLE})
TEXTS = frozenset({Family.TEXT})
DATES = frozenset({Family.DATE})
TIMESTAMPS = frozenset({Family.TIMESTAMP})
NULLS = frozenset({Family.NULL})
ANYTHING = frozenset(Family)
SPACES = "".join(map(chr, (0x20, 0xA0, 0x1680, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000)))
"""What DuckDB's `trim` removes: Unicode's space separators."""


def infix(operator: str) -> Spelling:
    return lambda _, args: f"({f' {operator} '.join(args)})"


def function(name: str) -> Callable[[Call, Sequence[str]], str]:
    """`name(a, b)`, with DISTINCT for an aggregate that asks for it."""

    def spell(call: Call, args: Sequence[str]) -> str:
        distinct = "DISTINCT " if isinstance(call, AggregateCall) and call.distinct else ""
        return f"{name}({distinct}{', '.join(args)})"

    return spell


def spell_in(call: Call, args: Sequence[str]) -> str:
    return f"({args[0]} IN ({', '.join(args[1:])}))"


def spell_case(call: Call, args: Sequence[str]) -> str:
    whens = (f"WHEN {when} THEN {then}" for when, then in zip(args[:-1:2], args[1::2], strict=True))
    return f"(CASE {' '.join(whens)} ELSE {args[-1]} END)"


def constant(scalar: Scalar) -> bool:
    return isinstance(scalar, Literal) and scalar.value is not None


def logic() -> Iterator[AllowedCall]:
    """Three-valued logic, null tests and counting."""
    yield AllowedCall("and", (BOOLEANS, BOOLEANS), infix("AND"), repeats=1)
    yield AllowedCall("or", (BOOLEANS, BOOLEANS), infix("OR"), repeats=1)
    yield AllowedCall("not", (BOOLEANS,), "(NOT {0})")
    yield AllowedCall("is null", (ANYTHING,), "({0} IS NULL)")
    yield AllowedCall("is not null", (ANYTHING,), "({0} IS NOT NULL)")
    yield AllowedCall("count", (), "count(*)")
    yield AllowedCall("count", (ANYTHING,), function("count"))


def equalities(families: Families) -> Iterator[AllowedCall]:
    """For families whose values the engine tells apart, among themselves, as DuckDB does."""
    yield AllowedCall("=", (families, families), infix("="))
    yield AllowedCall("<>", (families, families), infix("<>"))
    yield AllowedCall("in", (families, families | NULLS), spell_in, repeats=1)


def orderings(families: Families) -> Iterator[AllowedCall]:
    """For families that the engine orders as DuckDB does."""
    for operator in ("<", "<=", ">", ">="):
        yield AllowedCall(operator, (families, families), infix(operator))


def extremes(families: Families) -> Iterator[AllowedCall]:
    for name in ("min", "max"):
        yield AllowedCall(name, (families,), function(name))


def variances(
    families: Families,
    variance: Callable[[Call, str, bool], str],
    root: str,
    when: Callable[[Call], bool] = lambda _: True,
    note: str = "without DISTINCT",
) -> Iterator[AllowedCall]:
    """`variance` spells that of an operand, as a sample or not. `root` is a template over it."""

    def spell(call: Call, args: Sequence[str]) -> str:
        sql = variance(call, args[0], call.name.endswith("_samp"))
        return root.format(sql) if call.name.startswith("stddev") else sql

    for name in sorted(VARIANCES):
        yield AllowedCall(
            name, (families,), spell, when=lambda call: not call.detail and when(call), note=note
        )


def choices(families: Families) -> Iterator[AllowedCall]:
    """CASE and coalesce, whose results are all of these families."""
    values = families | NULLS

    def well_formed(call: Call) -> bool:
        results = (*call.args[1::2], call.args[-1])
        return all(when.type.family is Family.BOOLEAN for when in call.args[:-1:2]) and all(
            result.type.family in values for result in results
        )

    arguments = (BOOLEANS, values, values | BOOLEANS)
    yield AllowedCall("case", arguments, spell_case, repeats=2, result=families, when=well_formed)
    yield AllowedCall(
        "coalesce", (values, values), function("coalesce"), repeats=1, result=families
    )


def split_part(spelling: Spelling) -> AllowedCall:
    def is_plain(call: Call) -> bool:
        match call.args[1:]:
            case Literal(value=str(separator)), Literal(value=int(position)):
                return len(separator) == 1 and 1 <= position <= 100
        return False

    note = "at a constant character, and at a constant position from 1"
    return AllowedCall("split_part", (TEXTS, TEXTS, INTEGERS), spelling, when=is_plain, note=note)


def skipping_nulls(greatest: str, least: str, families: Families) -> Iterator[AllowedCall]:
    """`greatest` and `least` of two, from functions that give null if either is null."""
    for name, own in ("greatest", greatest), ("least", least):
        spelling = f"{own}(coalesce({{0}}, {{1}}), coalesce({{1}}, {{0}}))"
        yield AllowedCall(name, (families, families), spelling, result=families)


def calendar(
    parts: Mapping[str, str], difference: Spelling, to_date: str, truncations: Mapping[str, str]
) -> Iterator[AllowedCall]:
    """Of dates and timestamps. `truncations` has a template over the moment, {1}, for each unit."""
    moments = DATES | TIMESTAMPS

    def truncation(call: Call) -> str | None:
        unit = call.args[0]
        return truncations.get(unit.value) if isinstance(unit, Literal) else None

    for name, spelling in parts.items():
        yield AllowedCall(name, (moments,), spelling)
    yield AllowedCall("-", (DATES, DATES), difference)
    yield AllowedCall("cast", (TIMESTAMPS,), to_date, result=DATES)
    yield AllowedCall(
        "date_diff",
        (TEXTS, DATES, DATES),
        lambda call, args: spelled(difference, call, (args[2], args[1])),
        when=lambda call: isinstance(unit := call.args[0], Literal) and unit.value == "day",
        note="in days",
    )
    *larger, smallest = truncations
    yield AllowedCall(
        "date_trunc",
        (TEXTS, moments),
        lambda call, args: str(truncation(call)).format(*args),
        result=TIMESTAMPS,
        when=lambda call: truncation(call) is not None,
        note=f"to a {', '.join(larger)} or {smallest}",
    )
