"""A source's URL, as libpq is to read it."""

from __future__ import annotations

import re
from math import ceil
from urllib.parse import quote, unquote

import psycopg
from psycopg.pq import Conninfo

from thalweg.errors import SourceError
from thalweg.secrecy import URL_FORM, hiding, hiding_secrets, is_host

_SCHEME = re.compile(r"postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)
_LOGIN = re.compile(r"([^:/?\[]*)(?::(.*?))?@(?=[^@/?]*(?:[/?]|$))", re.DOTALL)
_PORT_AND_QUERY = re.compile(r"\d+[^?]*\?\w+=")
_SECRET_MARK = b"*"  # how libpq tells a form to show a parameter
_SOCKET_STARTS = ("/", "@")
# A link that goes silent is given up within half a minute.
_DEFAULTS = (
    "fallback_application_name=thalweg&keepalives_idle=15&keepalives_interval=5&keepalives_count=3"
)


class Address:
    """Holds the password, and shows it to nothing but the driver.

    A URL that does not parse is refused here, since libpq's own message would quote it.
    """

    def __init__(self, name: str, location: str, connect_timeout: float) -> None:
        if not (scheme := _SCHEME.match(location)):
            raise SourceError(f"The location of {name} must start with postgresql://")
        login, rest = _split_login(location[scheme.end() :])
        server, _, given = rest.partition("?")
        hosts, _, database = server.partition("/")
        timeout = f"connect_timeout={max(1, ceil(connect_timeout))}"
        parameters = filter(None, [_DEFAULTS, timeout, given, "client_encoding=UTF8"])
        self.url = f"postgresql://{login}{hosts}/{database}?{'&'.join(parameters)}"
        self._values, self._secrets = _parsed(self.url)
        # An @ after the login may be its true end, and then the host is a part of the password.
        if "@" in server or not self._values or not _names_servers(self._values):
            raise SourceError(
                f"{name}: the URL is not of the form {URL_FORM}?option=value&option=value, with a"
                " number for any port, and libpq's options. Percent-encode any space or / ? & = @"
                " in a name, a password or a value"
            )

    def redact(self, message: str) -> str:
        """A message of libpq or the server, without the values in which a password may hide."""
        return hiding_secrets(hiding(message, self._values.values()), self._secrets)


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
