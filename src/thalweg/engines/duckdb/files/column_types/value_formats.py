"""The ways in which text spells values of each type."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from thalweg.engines.duckdb.quoting import constant


class Spelling(NamedTuple):
    type: str
    pattern: str  # a regular expression that means the same to Python and to DuckDB
    value: str = "{0}"  # SQL that turns the text, {0}, into something that casts to the type
    # The option and value that stand for it, where the same text can be read in another way.
    convention: tuple[str, str] | None = None
    has_unit: bool = False  # such as a currency, which must be the same in the whole column

    def read(self, text: str, cast: str = "CAST") -> str:
        return f"{cast}({self.value.replace('{0}', text)} AS {self.type})"

    def is_cut(self, text: str) -> str:
        """Whether a time has more digits of a second than the type holds."""
        digits, _ = CLOCKS[self.type]
        return f"contains({text}, '.') AND regexp_matches({text}, '[.][0-9]{{{digits}}}0*[1-9]')"


MISSING = (
    *("", "NA", "N/A", "n/a", "NULL", "null", "None", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"),
)
"""These stand for NULL among numbers and dates. Among text they are text."""

DECIMAL_DIGITS = 38
# Whether a DOUBLE would change the plain fraction `value`, as it would 1234567890123456.78. Up to
# 17 digits with a long fraction are the printout of a double, which may be off in the last one.
IS_ROUNDED = (
    "CASE WHEN length(value) > 16 AND regexp_full_match(value, '-?[0-9]+[.][0-9]+')"
    " AND (length(trim(replace(value, '.', ''), '-0')) > 17 OR regexp_matches(value, '[.].{1,6}$'))"
    " THEN printf('%.' || length(split_part(rtrim(value, '0'), '.', 2)) || 'f', value::DOUBLE)"
    " <> rtrim(rtrim(value, '0'), '.') END"
)

# The digits of a second that each type holds, and the type to declare for more.
CLOCKS = {
    "TIMESTAMP": (6, "VARCHAR"),  # chosen over TIMESTAMP_NS only past the years that it reaches
    "TIMESTAMP_NS": (9, "VARCHAR"),
    "TIMESTAMPTZ": (6, "TIMESTAMPTZ_NS"),
    "TIME": (6, "TIME_NS"),
    "TIMETZ": (6, "VARCHAR"),
    "INTERVAL": (6, "VARCHAR"),
}

ANYTHING = "(?s).*"
POINT = "decimal_separator", "."
COMMA = "decimal_separator", ","
BOOLEAN = Spelling("BOOLEAN", "(?i)true|false")

# A leading zero, or a plus sign before many digits, makes an id or a phone number. Those stay text.
_DIGITS = "(0|[1-9][0-9]*)"
_POWER = "([0-2]?[0-9]{1,2}|30[0-7])"  # a greater one is past a DOUBLE
_CURRENCIES = "$€£¥₹₩₽₺₪฿"
_SIGN = f"[A-Z]{{0,3}}[{_CURRENCIES}]"  # $, CA$
_CODE = r"[A-Za-złč]{1,3}\.?"  # USD, kr.
_GAP = "[ \u00a0]"
UNIT = f"{_SIGN}|{_CODE}"
_SEPARATORS = "'’\u00a0\u202f"


def _real(point: str) -> str:
    exact = "-?(0|[1-9][0-9]{0,14})"  # a longer integer would lose digits
    fraction = f"[+-]?{_DIGITS}?[{point}][0-9]+([eE][+-]?{_POWER})?"
    power = f"[+-]?({_DIGITS}[eE][+-]{_POWER}|[1-9]e[0-9]{{1,2}})"  # 12E34 is a code
    return f"{exact}|{fraction}|{power}|nan|NaN|[+-]?(inf|Inf|Infinity)"


def _formatted(point: str, group: str) -> Iterator[Spelling]:
    """Numbers as spreadsheets show them: in groups of three, perhaps with an accountant's minus."""
    convention = "decimal_separator", point
    marks = group + _SEPARATORS
    digits = f"translate({{0}}, {constant(f'{point}−({marks} )')}, '.--')"
    value = f"regexp_replace({digits}, '^(.*)-$', '-\\1')"
    most = "{1,2}" if group == "." else "+"  # three dots make an IP address
    lakhs = "|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}" if group == "," else ""
    grouped = f"[1-9][0-9]{{0,2}}([{marks}][0-9]{{3}}){most}{lakhs}"
    fraction = f"({_DIGITS}|[1-9][0-9]{{0,2}}([{marks} ][0-9]{{3}})+{lakhs})[{point}][0-9]+"

    def signed(amount: str) -> str:
        return rf"[-−+]?({amount})|\(({amount})\)|({amount})-"

    yield Spelling("BIGINT", f"[-−]?{_DIGITS}|{signed(grouped)}", value, convention)
    real = f"{_real(point)}|−{_DIGITS}|{signed(f'{grouped}|{fraction}')}"
    yield Spelling("DOUBLE", real, value, convention)
    amount = f"[-−]?({_DIGITS}|{grouped}|{fraction})"
    # Accountants write $(80.00) for a loss and $- for nothing.
    with_sign = signed(f"{_SIGN}{_GAP}*({amount}|\\({amount}\\))|{amount}{_GAP}?{_SIGN}")
    nothing = f"0|{_SIGN}{_GAP}*-"
    # Beside letters only cents make an amount, since `iOS 17.1` and `A 12` are names.
    cents = f"[-−]?({_DIGITS}|{grouped})[{point}][0-9]{{2}}"
    with_code = signed(f"{_CODE}{_GAP}+{cents}|{cents}{_GAP}{_CODE}")
    bare = value.replace("{0}", f"regexp_replace({{0}}, '{UNIT}|{_GAP}', '', 'g')")
    priced = f"regexp_replace({bare}, '^-$', '0')"
    yield Spelling(
        "DOUBLE", f"{with_sign}|{with_code}|{nothing}", priced, convention, has_unit=True
    )
    hundredths = value.replace("{0}", "replace({0}, '%', '')") + " || 'e-2'"
    yield Spelling("DOUBLE", f"[+]?{amount}[ \u00a0]?%", hundredths, convention)


PLAIN_REAL = Spelling("DOUBLE", _real("."), convention=POINT)
SIGNED = Spelling("BIGINT", f"-?{_DIGITS}|[+](0|[1-9][0-9]{{0,5}})")
PRICE = Spelling("DECIMAL(18,2)", r"-?(0|[1-9][0-9]{0,15})\.[0-9]{2}")
"""Among strings that are marked as such. A DECIMAL shows `3.10` as it was written."""

NUMBERS = (
    Spelling("BIGINT", f"-?{_DIGITS}"),
    Spelling("HUGEINT", f"-?{_DIGITS}"),
    SIGNED,
    PLAIN_REAL,
    *_formatted(".", ","),
    *_formatted(",", "."),
)

_ISO_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME = r"[0-9]{1,2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?"
_MICROSECONDS = r"[0-9]{1,2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,6}0*)?)?"
_ISO_DURATION = r"PT(-?[0-9]+H)?(-?[0-9]+M)?-?[0-9]+(\.[0-9]+)?[HMS]"
MONTH_NAME = (
    "(?i:jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?)"
)
WEEKDAY = "(Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6}"
PERIOD = "-?[0-9]+ (year|month|mon|day)s?"
_DURATION = r"[-+]?[0-9]+:[0-5][0-9]:[0-5][0-9](\.[0-9]+)?"
_CLOCKS = (" %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_FIELDS = {
    "%d": "[0-9]{1,2}",
    "%m": "[0-9]{1,2}",
    "%Y": "[12][0-9]{3}",
    "%y": "[0-9]{2}",
    "%b": "[A-Za-z]{3,9}",
    "%A": WEEKDAY,
}


def _parsed(formats: list[str]) -> str:
    return f"try_strptime({{0}}, {constant(formats)})"


def _dates(format: str, *, rivalled: bool = False, pattern: str = "") -> Iterator[Spelling]:
    """A date in this format, and the same with a time of day after it."""
    if not pattern:
        pattern = format.replace(".", r"\.")
        for code, digits in _FIELDS.items():
            pattern = pattern.replace(code, digits)
    days = list(dict.fromkeys([format, format.replace("%b", "%B")]))
    moments = [day + clock for day in days for clock in ("", *_CLOCKS)]
    convention = ("date_format", format) if rivalled else None
    yield Spelling("DATE", pattern, _parsed(days), convention)
    yield Spelling("TIMESTAMP", f"{pattern}( {_TIME}( [AaPp][Mm])?)?", _parsed(moments), convention)


def dates_in(format: str) -> list[Spelling]:
    """The spellings that a user's `date_format` stands for."""
    if any(code in format for code in ("%z", "%Z")):
        return [Spelling("TIMESTAMPTZ", ANYTHING, _parsed([format]))]
    if any(code in format for code in ("%H", "%-H", "%I", "%-I", "%c", "%X")):
        return [Spelling("TIMESTAMP", ANYTHING, _parsed([format]))]
    return list(_dates(format, pattern=ANYTHING))


_PLAIN_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y")
_NAMED_FORMATS = ("%d-%b-%y", "%b %d, %Y", "%b %d %Y", "%A, %b %d, %Y")
_RIVAL_FORMATS = ("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y")
DATED = (
    Spelling("DATE", _ISO_DATE),
    Spelling("TIMESTAMP", f"{_ISO_DATE}([T ]{_MICROSECONDS})?"),
    Spelling("TIMESTAMP_NS", f"{_ISO_DATE}([T ]{_TIME})?"),
    Spelling("TIMESTAMP", f"{_ISO_DATE}([T ]{_TIME})?"),  # past the years that nanoseconds reach
    Spelling("TIMESTAMPTZ", f"{_ISO_DATE}([T ]{_TIME}(Z| UTC|[+-][0-9]{{2}}(:?[0-9]{{2}})?)?)?"),
    Spelling(
        "TIMESTAMPTZ",
        f"{_ISO_DATE}[T ]{_TIME} [+-][0-9]{{2}}:?[0-9]{{2}}",
        r"regexp_replace({0}, ' ([+-])', '\1')",
    ),
    Spelling(  # as in mail
        "TIMESTAMPTZ",
        f"{WEEKDAY}, [0-9]{{1,2}} [A-Za-z]{{3}} [0-9]{{4}} {_TIME} (GMT|[+-][0-9]{{4}})",
        "try_strptime(replace({0}, 'GMT', '+0000'), '%a, %d %b %Y %H:%M:%S %z')",
    ),
    Spelling(  # as JavaScript prints it
        "TIMESTAMPTZ",
        rf"{WEEKDAY} [A-Za-z]{{3}} [0-9]{{2}} [0-9]{{4}} {_TIME} GMT[+-][0-9]{{4}}( \(.*\))?",
        "try_strptime(split_part({0}, ' (', 1), '%a %b %d %Y %H:%M:%S GMT%z')",
    ),
    *(spelling for format in _PLAIN_FORMATS + _NAMED_FORMATS for spelling in _dates(format)),
    *_dates("%d%b%Y", pattern=f"[0-9]{{2}}{MONTH_NAME}[12][0-9]{{3}}"),
    *(spelling for format in _RIVAL_FORMATS for spelling in _dates(format, rivalled=True)),
)
TIMES = (
    Spelling("TIME", _TIME),
    Spelling("TIME", f"{_TIME} [AaPp][Mm]", _parsed(["%I:%M %p", "%I:%M:%S %p"])),
    Spelling("TIMETZ", r"[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?[+-][0-9]{2}(:[0-9]{2})?"),
    Spelling("INTERVAL", f"({PERIOD},? ){{0,3}}({PERIOD}|{_DURATION})", "translate({0}, '+,', '')"),
    Spelling(
        "INTERVAL", _ISO_DURATION, r"regexp_replace(substr({0}, 3), '([HM])(.)', '\1 \2', 'g')"
    ),
)
TEMPORAL = (*DATED, *TIMES)
EVERY = (BOOLEAN, *NUMBERS, *TEMPORAL)
