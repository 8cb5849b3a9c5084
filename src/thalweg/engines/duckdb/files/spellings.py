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

    def read(self, text: str, cast: str = "CAST") -> str:
        return f"{cast}({self.value.replace('{0}', text)} AS {self.type})"

    def fits(self, text: str) -> str:
        shaped = f"regexp_full_match({text}, {constant(self.pattern)})"
        return f"({shaped} AND {self.read(text, 'TRY_CAST')} IS NOT NULL)"


MISSING = (
    *("", "NA", "N/A", "n/a", "NULL", "null", "None", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"),
)
"""These stand for NULL among numbers and dates. Among text they are text."""

ANYTHING = "(?s).*"
POINT = "decimal_separator", "."
COMMA = "decimal_separator", ","
BOOLEAN = Spelling("BOOLEAN", "(?i)true|false")

# A leading zero or plus sign makes an id or a phone number of it, and those stay text.
_DIGITS = "(0|[1-9][0-9]*)"
_POWER = "([0-2]?[0-9]{1,2}|30[0-7])"  # a greater one is past a DOUBLE
_CURRENCIES = "$€£¥₹₩₽₺₪฿"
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
    for sign in _CURRENCIES:  # one for the whole column, or its amounts could not be compared
        priced = signed(f"[{sign}] ?{amount}|{amount}[ \u00a0]?[{sign}]")
        bare = value.replace("{0}", f"replace({{0}}, '{sign}', '')")
        yield Spelling("DOUBLE", f"{priced}|0", bare, convention)
    hundredths = value.replace("{0}", "replace({0}, '%', '')") + " || 'e-2'"
    yield Spelling("DOUBLE", f"[+]?{amount}[ \u00a0]?%", hundredths, convention)


PLAIN_REAL = Spelling("DOUBLE", _real("."), convention=POINT)
NUMBERS = (
    Spelling("BIGINT", f"-?{_DIGITS}"),
    Spelling("HUGEINT", f"-?{_DIGITS}"),
    PLAIN_REAL,
    *_formatted(".", ","),
    *_formatted(",", "."),
)

_ISO_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME = r"[0-9]{1,2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?"
_PERIOD = "-?[0-9]+ (year|month|mon|day)s?"
_DURATION = r"[-+]?[0-9]+:[0-5][0-9]:[0-5][0-9](\.[0-9]+)?"
_CLOCKS = (" %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_FIELDS = {
    "%d": "[0-9]{1,2}",
    "%m": "[0-9]{1,2}",
    "%Y": "[12][0-9]{3}",
    "%y": "[0-9]{2}",
    "%b": "[A-Za-z]{3,9}",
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
_NAMED_FORMATS = ("%d-%b-%y", "%b %d, %Y", "%b %d %Y")
_RIVAL_FORMATS = ("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y")
TEMPORAL = (
    Spelling("DATE", _ISO_DATE),
    Spelling("TIMESTAMP", f"{_ISO_DATE}([T ]{_TIME})?"),
    Spelling("TIMESTAMPTZ", f"{_ISO_DATE}([T ]{_TIME}(Z| UTC|[+-][0-9]{{2}}(:?[0-9]{{2}})?)?)?"),
    Spelling(
        "TIMESTAMPTZ",
        f"{_ISO_DATE}[T ]{_TIME} [+-][0-9]{{2}}:?[0-9]{{2}}",
        r"regexp_replace({0}, ' ([+-])', '\1')",
    ),
    Spelling("TIME", _TIME),
    Spelling("TIMETZ", r"[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?[+-][0-9]{2}(:[0-9]{2})?"),
    Spelling("INTERVAL", f"({_PERIOD} ){{0,3}}({_PERIOD}|{_DURATION})", "replace({0}, '+', '')"),
    Spelling("INTERVAL", r"PT-?[0-9]+(\.[0-9]+)?S", "substr({0}, 3)"),
    *(spelling for format in _PLAIN_FORMATS + _NAMED_FORMATS for spelling in _dates(format)),
    *(spelling for format in _RIVAL_FORMATS for spelling in _dates(format, rivalled=True)),
)
EVERY = (BOOLEAN, *NUMBERS, *TEMPORAL)
