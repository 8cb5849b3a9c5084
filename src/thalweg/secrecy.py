"""Which of a user's words may be repeated in a message, a log or a `repr`.

A mistyped address can hold a password anywhere, so nothing here looks for one. A word is repeated
only if it is plainly harmless. It takes punctuation such as `:`, `=`, `@` or `;` to join a password
to an address, or an option such as `-p` to join it to a command. An ordinary path or name has none.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from thalweg.terminal import LAYOUT, printable

HIDDEN = "***"
URL_FORM = "postgresql://user:password@host/database"

_ODD_CHARACTER = r"[^\w .,/\\~*+$()\[\]\u0300-\u036f-]"
_COMMAND_OPTION = r"(?<= )-(?=-?[^\W\d])"  # as in `mysql -psecret`, and not in `sales - 2024.csv`
_NOT_PLAIN = re.compile(f"{_ODD_CHARACTER}|{_COMMAND_OPTION}")
_SCHEME = re.compile(r"[a-z][a-z0-9]*(?:\+\w+)?://", re.IGNORECASE)
_PATH_PART = re.compile(r"[^/\\]*")
_DATA_FILE = re.compile(
    r"\.(csv|[tp]sv|tab|txt|(nd)?jsonl?|parq(uet)?|pq|xls[xmb]?|ods|(duck|d)?db|sqlite3?)"
    r"(\.(gz|zst|bz2))?$",
    re.IGNORECASE,
)
_HOST = re.compile(r"[\w.-]*|[0-9a-f:.]+(?:%\w+)?", re.IGNORECASE)


def is_plain(text: str) -> bool:
    """Whether it is written as an ordinary name, path or glob is."""
    return _NOT_PLAIN.search(printable(text)) is None


def is_host(text: str) -> bool:
    """Whether it is written as a host's name or an IP address is."""
    return _HOST.fullmatch(text) is not None


def is_harmless(location: str) -> bool:
    """Whether it is plain after its scheme, or after a part that exists on disk.

    >>> is_harmless("s3://lake/*.parquet"), is_harmless("postgres:/me:secret@db/shop")
    (True, False)
    """
    if is_plain(location.removeprefix(_scheme(location))):
        return True
    parts = _PATH_PART.finditer(location)
    last_odd_end = max(part.end() for part in parts if not is_plain(part[0]))
    return os.path.lexists(os.path.expanduser(location[:last_odd_end]))


def is_harmless_source(location: str) -> bool:
    """Stricter, for where commands get pasted. In `sqlplus scott/tiger` a space is all that is odd.

    So the last part with white space must exist on disk, or the whole must be named as data is.

    >>> is_harmless_source("Q1 reports/sales.csv"), is_harmless_source("sqlplus scott/tiger")
    (True, False)
    """
    spaced_ends = [p.end() for p in _PATH_PART.finditer(location) if re.search(r"\s", p[0])]
    if spaced_ends and not _DATA_FILE.search(location):
        exists = os.path.lexists(os.path.expanduser(location[: spaced_ends[-1]]))
        return exists and is_harmless(location)
    return is_harmless(location)


def shown_source(location: object) -> str:
    text = _text(location)
    return text if is_harmless_source(text) else _scheme(text) + HIDDEN


def shown(word: object) -> str:
    """A location or a name if it is harmless, and otherwise no more than its scheme."""
    text = _text(word)
    return text if is_harmless(text) else _scheme(text) + HIDDEN


def shown_in_repr(location: object) -> str:
    """A `repr` ends up where no one chose to put it, so it shows no URL beyond its scheme."""
    scheme = _scheme(_text(location))
    return scheme + HIDDEN if scheme else shown_source(location)


def hiding(message: str, values: Iterable[str]) -> str:
    """Another program's message, without those of the values given to it that are not harmless.

    It may quote a value whole, cut short, or by one of its words.
    """
    for value in sorted(set(values), key=len, reverse=True):
        if is_harmless(value):
            continue
        for piece in (value, *value.split()):
            for spelling in dict.fromkeys((piece, printable(piece, LAYOUT), repr(piece)[1:-1])):
                message = _without_prefixes(message, spelling)
    return message


def hiding_secrets(message: str, secrets: Iterable[str]) -> str:
    """Without values that are secret however plain they look."""
    for secret in sorted(set(secrets), key=len, reverse=True):
        if secret in message and re.search(r"\w", secret):
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", HIDDEN, message)
    return message


def _without_prefixes(message: str, value: str) -> str:
    """Hide each start of the value that goes past its first odd character."""
    odd = _NOT_PLAIN.search(value)
    if odd is None or not re.search(r"\w", value):
        return message
    head, tail = value[: odd.end() + 1], value[odd.end() + 1 :]
    first, *others = message.split(head)
    return HIDDEN.join([first, *(other[_shared_length(other, tail) :] for other in others)])


def _shared_length(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(first), len(second)))


def _scheme(location: str) -> str:
    found = _SCHEME.match(location)
    return found[0] if found else ""


def _text(word: object) -> str:
    return os.fsdecode(word) if isinstance(word, os.PathLike) else str(word)
