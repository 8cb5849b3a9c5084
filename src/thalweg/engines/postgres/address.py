"""A source's URL, as libpq is to read it."""

from __future__ import annotations

import re
from math import ceil
from urllib.parse import quote, unquote

from thalweg.errors import SourceError

_SCHEME = re.compile(r"postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)
_LOGIN = re.compile(r"([^:/?]*):(.*?)@(?=[^@/?]*(?:[/?]|$))", re.DOTALL)
_PORT_AND_QUERY = re.compile(r"\d+[^?]*\?\w+=")
_SECRET_PARAMETER = re.compile(r"[?&](?:ssl)?password=([^&]*)")
# A link that goes silent is given up within half a minute.
_DEFAULTS = (
    "fallback_application_name=thalweg&keepalives_idle=15&keepalives_interval=5&keepalives_count=3"
)


class Address:
    """Holds the password, and shows it to nothing but the driver."""

    def __init__(self, name: str, location: str, connect_timeout: float) -> None:
        if not (scheme := _SCHEME.match(location)):
            raise SourceError(f"The location of {name} must start with postgresql://")
        rest = location[scheme.end() :]
        passwords = _SECRET_PARAMETER.findall(rest)
        if (login := _LOGIN.match(rest)) and not _PORT_AND_QUERY.match(login[2]):
            # Unescaped, an @ or / would make libpq take part of the password for the host.
            passwords.append(login[2])
            rest = f"{_escaped(login[1])}:{_escaped(login[2])}@{rest[login.end() :]}"
        server, _, given = rest.partition("?")
        timeout = f"connect_timeout={max(1, ceil(connect_timeout))}"
        parameters = filter(None, [_DEFAULTS, timeout, given, "client_encoding=UTF8"])
        self.url = f"postgresql://{server}?{'&'.join(parameters)}"
        forms = {form for p in passwords if p for form in (p, unquote(p), _escaped(p))}
        self._secrets = sorted(forms, key=len, reverse=True)

    def redact(self, message: str) -> str:
        for secret in self._secrets:
            message = message.replace(secret, "***")
        return message


def _escaped(text: str) -> str:
    return quote(unquote(text, errors="surrogateescape"), safe="", errors="surrogateescape")
