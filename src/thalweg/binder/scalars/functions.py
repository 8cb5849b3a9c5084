"""What is known of DuckDB's functions: their kinds, their usual names, and which never raise."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from enum import Flag, auto
from functools import cache

import duckdb

from thalweg.algebra.equality import element_type, interchangeable, unify_safely
from thalweg.algebra.parameters import replayed
from thalweg.algebra.scalars import COMPARISONS, VARIANCES, Interval, Literal, Scalar, fixed_length
from thalweg.algebra.spelling import LIST_TESTS
from thalweg.algebra.types import Family, SqlType
from thalweg.scratch import scratch_cursor


class Trait(Flag):
    AGGREGATE = auto()
    VOLATILE = auto()
    UNNESTS = auto()
    SEES_NAMES = auto()  # those of the columns that it is passed, as `struct_pack(x)` does
    SEES_TEXT = auto()  # of any argument, as `alias(x)` does
    IS_ALIAS = auto()  # its whole body, so that it may give the name of the call itself
    HAS_SUBQUERY = auto()


PLAIN = Trait(0)
_SEES = Trait.SEES_NAMES | Trait.SEES_TEXT
FIRST_FIELD = {"struct_pack": 0, "union_value": 0, "struct_insert": 1, "struct_update": 1}
COMPARING = frozenset({*COMPARISONS, "is distinct from", "is not distinct from", "in"})

ALIASES = {
    "substr": "substring",
    "lcase": "lower",
    "ucase": "upper",
    "suffix": "ends_with",
    **dict.fromkeys(("len", "char_length", "character_length"), "length"),
    "instr": "strpos",
    "position": "strpos",
    "prefix": "starts_with",
    "ifnull": "coalesce",
    "ceiling": "ceil",
    "power": "pow",
    "mod": "%",
    "datetrunc": "date_trunc",
    "datepart": "date_part",
    "datediff": "date_diff",
    "dayofmonth": "day",
    "weekday": "dayofweek",
    "weekofyear": "week",
    "grouping_id": "grouping",
    "json_extract_path": "json_extract",
    "json_extract_path_text": "json_extract_string",
    "mean": "avg",
    "stddev": "stddev_samp",
    "variance": "var_samp",
    **dict.fromkeys(("argmax", "max_by"), "arg_max"),
    **dict.fromkeys(("argmin", "min_by"), "arg_min"),
    "count_star": "count",
}

DATE_PARTS = {
    **{part: part for part in ("year", "quarter", "month", "week", "day", "hour", "minute")},
    **{part: part for part in ("second", "isodow", "isoyear", "dayofweek", "dayofyear", "epoch")},
    "dow": "dayofweek",
    "doy": "dayofyear",
}

ORDER_BLIND = frozenset(
    {"count", "sum", "min", "max", "avg", "bool_and", "bool_or", "bit_and", "bit_or", "bit_xor"}
    | {"stddev_samp", "stddev_pop", "var_samp", "var_pop", "corr", "covar_pop", "covar_samp"}
    | {"median", "quantile_cont", "quantile_disc", "count_if", "product", "approx_count_distinct"}
)
SKIPS_NULLS = frozenset({"count", "sum", "min", "max", "avg", "bool_and", "bool_or"}) | VARIANCES

_TOTAL = frozenset(
    {"and", "or", "not", "is null", "is not null", "like", "ilike", "try_cast", "try", "/", "||"}
    | {"+", "-", "*", "negate", "abs", "sign", "floor", "ceil", "round", "trunc", "concat"}
    | {"lower", "upper", "length", "strlen", "trim", "ltrim", "rtrim", "replace", "reverse", "md5"}
    | {"strpos", "contains", "starts_with", "ends_with", "concat_ws", "split_part", "ascii"}
    | {"dayname", "monthname", "isnan", "isinf", "isfinite", "typeof", "hash", "random"}
    | {"row"}
    | {*DATE_PARTS.values()}
)
_INTERVALS_OF = frozenset(
    f"to_{unit}s" for unit in ("year", "month", "week", "day", "hour", "minute", "second")
)
_UNIFYING = COMPARING | {"case", "coalesce", "nullif", "greatest", "least"}
_TOTAL_WITH_CONSTANTS = frozenset(
    {"substring", "left", "right", "regexp_matches", "regexp_full_match", "regexp_replace"}
    | {"regexp_extract", "strftime", "like_escape", "ilike_escape"}
)
_PURE = frozenset(
    (_TOTAL | _INTERVALS_OF | _UNIFYING | _TOTAL_WITH_CONSTANTS)
    | {"cast", "%", "//", "pow", "sqrt", "list_value", "string_split", "lpad", "rpad"}
    | {"date_trunc", "date_diff", "last_day", "make_date", "make_timestamp", "strptime", "timezone"}
)
_NUMBERS = frozenset({Family.INTEGER, Family.DECIMAL, Family.FLOAT, Family.DOUBLE})
_MOMENTS = frozenset({Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ})
_TRUNCATIONS = frozenset({"year", "quarter", "month", "week", "day", "hour", "minute", "second"})

TABLE = "table "  # before a name, keeps a table function apart from a scalar one
_CATALOG = f"""
    SELECT if(function_type LIKE 'table%', '{TABLE}', '') || lower(function_name),
           bool_or(function_type = 'aggregate'),
           bool_or(stability = 'VOLATILE'), string_agg(macro_definition, ' '),
           flatten(list(parameters) FILTER (macro_definition IS NOT NULL))
    FROM duckdb_functions() WHERE function_type <> 'pragma'
    GROUP BY ALL
"""
_SUBQUERY = re.compile(r"\((select|with) ")
_CALLED = re.compile(r'(\w+)"?\(')
_PASSED = "§"  # stands for what holds a parameter, and `?` for anything else
_TOKEN = re.compile(r"""('[^']*'|"[^"]*"|\w+)(\(?)""")
_METHOD = re.compile(rf"{_PASSED}\.(\w+)\(")
_INNERMOST = re.compile(r"(\w*)[(\[]([^()\[\]]*)[)\]]")


def _naming(definition: str, parameters: Collection[str], of: Callable[[str], Trait]) -> Trait:
    """What a macro sees of how its arguments are written. Calls are taken out from the inside."""
    found = PLAIN

    def token(match: re.Match[str]) -> str:
        word = match[1].strip('"')
        if match[2]:
            return f"{word if word.isidentifier() else '?'}("
        return _PASSED if word in parameters else "?"

    def call(match: re.Match[str]) -> str:
        nonlocal found
        name, args = match[1], match[2].split(",")
        unnamed = [arg for arg in args[FIRST_FIELD.get(name, 0) :] if ":=" not in arg]
        if name in FIRST_FIELD and _PASSED in "".join(unnamed):
            found |= Trait.SEES_NAMES
        if _PASSED not in match[2]:
            return "?"
        found |= of(name) & _SEES
        return _PASSED

    text, calls = _METHOD.sub(rf"\1({_PASSED},", _TOKEN.sub(token, definition)), 1
    while calls:
        text, calls = _INNERMOST.subn(call, text)
    return found


def read_traits(connection: duckdb.DuckDBPyConnection) -> dict[str, Trait]:
    """Every function that a connection knows. A macro has the traits of what it calls."""
    traits = {"unnest": Trait.UNNESTS, "unlist": Trait.UNNESTS, "grouping": Trait.AGGREGATE}
    traits |= dict.fromkeys(("coalesce", "try"), PLAIN)
    macros = {}
    for name, aggregate, volatile, definition, names in connection.execute(_CATALOG).fetchall():
        traits[name] = Trait.AGGREGATE if aggregate else Trait.VOLATILE if volatile else PLAIN
        if definition:
            macros[name] = definition.lower(), {parameter.lower() for parameter in names}
    traits["alias"] |= Trait.IS_ALIAS | _SEES

    def through(name: str) -> Trait:
        if name in macros:
            definition, parameters = macros.pop(name)
            for called in _CALLED.finditer(definition):
                inner = through(called[1]) & ~_SEES
                is_outermost = definition.index("(") == called.end() - 1
                traits[name] |= inner if is_outermost else inner & ~Trait.IS_ALIAS
            if any(f in FIRST_FIELD or either(f) & _SEES for f in _CALLED.findall(definition)):
                traits[name] |= _naming(definition, parameters, either)
            # A subquery keeps its aggregates and unnests inside, and cannot be tried on other rows.
            if _SUBQUERY.search(definition):
                traits[name] &= _SEES
                traits[name] |= Trait.VOLATILE | Trait.HAS_SUBQUERY
        return traits.get(name, PLAIN)

    def either(name: str) -> Trait:
        return through(name) | through(TABLE + name)

    return {name: through(name) for name in traits}


@cache
def built_in() -> dict[str, Trait]:
    with duckdb.connect() as connection:
        return read_traits(connection)


def is_pure(name: str) -> bool:
    """Whether a function is known to depend only on its arguments and on the time zone."""
    return name in _PURE or name.startswith("(INTERVAL ")


def never_raises(name: str) -> bool:
    """Whether a function is known by its name alone to succeed on every value."""
    return ALIASES.get(name, name) in _TOTAL


def can_raise(name: str, args: Sequence[Scalar]) -> bool:
    """Whether some value makes the call fail. Overflow in arithmetic does not count."""
    if name in _UNIFYING:
        unified = [*args[1::2], args[-1]] if name == "case" else args
        return not unify_safely(arg.type for arg in unified)
    if name == "/" and args[0].type.family is Family.INTERVAL:
        return True
    if name in LIST_TESTS and (element := element_type(args[0].type)):
        return not (interchangeable(element, args[1].type) or element.family is Family.NULL)
    if name in _INTERVALS_OF:
        return args[0].type.family is not Family.INTEGER
    if name == "time_bucket" and len(args) == 2:
        return fixed_length(args[0]) is None or args[1].type.family not in _MOMENTS
    if name in _TOTAL:
        return name in ("contains", "||") and any(arg.type.family is Family.OTHER for arg in args)
    return _can_raise_with_constants(name, tuple(args))


@replayed
def _can_raise_with_constants(name: str, args: tuple[Scalar, ...]) -> bool:
    constants = [arg.value for arg in args if type(arg) is Literal]
    if name in ("%", "//"):
        return type(args[1]) is not Literal or not args[1].value
    if name in ("json_extract", "json_extract_string"):
        return args[0].type.family is not Family.JSON or type(args[1]) is not Literal
    if name in ("date_trunc", "date_diff"):
        return not constants or constants[0] not in _TRUNCATIONS
    if name in ("time_bucket", "timezone") and len(args) == 2 and type(args[0]) is Literal:
        return args[1].type.family not in _MOMENTS or not _is_width_or_zone(args[0].value)
    if name in _TOTAL_WITH_CONSTANTS:
        return len(constants) < len(args) - 1 or type(args[0]) is Literal
    return True


def _is_width_or_zone(value: object) -> bool:
    if isinstance(value, Interval):
        mixes_months = value.months and (value.days or value.microseconds)
        return min(value) == 0 < max(value) and not mixes_months
    return isinstance(value, str) and value in _zones()


@cache
def _zones() -> frozenset[str]:
    with scratch_cursor() as cursor:
        listed = cursor.execute("SELECT name FROM pg_timezone_names()").fetchall()
    return frozenset(name for (name,) in listed)


def widens(source: SqlType, target: SqlType) -> bool:
    """Whether a cast succeeds on every value."""
    before, after = source.family, target.family
    if after is Family.TEXT or before is Family.NULL or {before, after} <= _MOMENTS:
        return True
    if before is Family.BOOLEAN:
        return after in _NUMBERS - {Family.DECIMAL}
    if before not in _NUMBERS:
        return False
    if after in (Family.DOUBLE, Family.BOOLEAN):
        return True
    if source.bounds and target.bounds:
        return source.bounds[0] in target.bounds and source.bounds[-1] in target.bounds
    if before not in (Family.INTEGER, Family.DECIMAL):
        return False
    digits = len(str(source.bounds[-1])) if source.bounds else source.precision - source.scale
    room = target.precision - target.scale - (target.scale < source.scale)
    return after is Family.FLOAT or (after is Family.DECIMAL and digits <= room)
