"""A source's URL or keywords, as libpq is to read it."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import partial
from math import ceil
from urllib.parse import quote, unquote, unquote_plus, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Conninfo

from thalweg.engines.locations import JDBC, has_keywords
from thalweg.engines.postgres.driver.url_options import SEARCH_PATH, translated
from thalweg.errors import SourceError
from thalweg.secrecy import URL_FORM, hiding, hiding_secrets, is_host

_SCHEME = re.compile(r"(jdbc:)?postgres(?:ql)?(\+\w+)?://", re.IGNORECASE)
_JDBC_WITHOUT_HOST = re.compile(r"^jdbc:postgresql:(?!//)/?")
_LOGIN = re.compile(r"([^:/?\[]*)(?::(.*?))?@(?=[^@/?]*(?:[/?]|$))", re.DOTALL)
_PORT_AND_QUERY = re.compile(r"\d+[^?]*\?\w+=")
_SECRET_MARK = b"*"  # how libpq tells a form to show a parameter
_SOCKET_STARTS = ("/", "@")
# A link that goes silent is given up within half a minute.
_DEFAULTS = {
    "fallback_application_name": "thalweg",
    "keepalives_idle": "15",
    "keepalives_interval": "5",
    "keepalives_count": "3",
}
_URL_ADVICE = (
    f"the URL is not of the form {URL_FORM}?option=value&option=value, with a number for any port,"
    " and libpq's options. Percent-encode any space or / ? & = @ in a name, a password or a value"
)
_KEYWORDS_ADVICE = (
    "the keywords are not of the form host=db port=5432 dbname=shop user=me password='a secret',"
    " with spaces between them, and libpq's names. Write any other database's address as a URL"
)


class Address:
    """Holds the password, and shows it to nothing but the driver.

    An address that does not parse is refused here, since libpq's own message would quote it.
    """

    def __init__(self, name: str, location: str, connect_timeout: float) -> None:
        if has_keywords(location):
            advice, start, given = _KEYWORDS_ADVICE, "postgresql:///", _keywords(name, location)
        else:
            advice, (start, given) = _URL_ADVICE, _split_url(name, location)
        self.search_path = given.pop(SEARCH_PATH, None)
        timeout = {"connect_timeout": str(max(1, ceil(connect_timeout)))}
        parameters = _DEFAULTS | timeout | given | {"client_encoding": "UTF8"}
        self.url = f"{start}?{urlencode(parameters, quote_via=quote, errors='surrogateescape')}"
        self._values, self._secrets = _parsed(self.url)
        if not self._values or not _names_servers(self._values):
            raise SourceError(f"{name}: {advice}")

    def redact(self, message: str) -> str:
        """A message of libpq or the server, without the values in which a password may hide."""
        return hiding_secrets(hiding(message, self._values.values()), self._secrets)


def _keywords(name: str, location: str) -> dict[str, str]:
    with suppress(psycopg.Error, UnicodeError):
        if "\0" not in location:
            return {key: str(value) for key, value in conninfo_to_dict(location).items()}
    raise SourceError(f"{name}: {_KEYWORDS_ADVICE}")


def _split_url(name: str, location: str) -> tuple[str, dict[str, str]]:
    """The URL up to its options, and those as libpq's parameters."""
    location = _JDBC_WITHOUT_HOST.sub("jdbc:postgresql://localhost/", location)
    if not (scheme := _SCHEME.match(location)):
        raise SourceError(f"The location of {name} must start with postgresql://")
    login, rest = _split_login(location[scheme.end() :])
    server, _, query = rest.partition("?")
    hosts, _, database = server.partition("/")
    # To JDBC and SQLAlchemy a + is a space, but not to libpq.
    decode = partial(unquote_plus if any(scheme.groups()) else unquote, errors="surrogateescape")
    pairs = (option.partition("=") for option in query.split("&") if option)
    options = [(decode(key), decode(value)) for key, _, value in pairs]
    # An @ after the login may be its true end, and then the host is a part of the password.
    if "@" in server:
        raise SourceError(f"{name}: {_URL_ADVICE}")
    given = translated(name, options, location.startswith(JDBC))
    return f"postgresql://{login}{hosts}/{database}", given


def _split_login(rest: str) -> tuple[str, str]:
    """Unescaped, an @ or / would make libpq take part of the login for the host."""
    login = _LOGIN.match(rest)
    if login is None or _PORT_AND_QUERY.match(login[2] or ""):
        return "", rest
    parts = (_escaped(part) for part in login.groups() if part is not None)
    return f"{':'.join(parts)}@", rest[login.end() :]


def _escaped(text: str) -> str:
    return quote(unquote(text, errors="surrogateescape"), safe="", errors="surrogateescape")


def _parsed(url: str) -> tuple[dict[str, str], list[str]]:
    """The parameters that libpq reads in it, and apart from them the secret ones' values."""
    values: dict[str, str] = {}
    secrets: list[str] = []
    try:
        options = [] if "\0" in url else Conninfo.parse(url.encode())
    except (psycopg.Error, UnicodeError):
        options = []
    for option in options:
        if option.val is None:
            continue
        value = option.val.decode(errors="replace")
        if option.dispchar == _SECRET_MARK:
            secrets.append(value)
        else:
            values[option.keyword.decode()] = value
    return values, secrets


def _names_servers(values: dict[str, str]) -> bool:
    hosts, ports = values.get("host", "").split(","), values.get("port", "")
    are_hosts = all(host.startswith(_SOCKET_STARTS) or is_host(host) for host in hosts)
    return are_hosts and re.fullmatch(r"[0-9,]*", ports) is not None
