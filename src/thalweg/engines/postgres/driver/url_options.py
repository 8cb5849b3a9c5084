"""The options of JDBC's, asyncpg's and Prisma's URLs, as libpq's parameters."""

from __future__ import annotations

import re
from collections.abc import Sequence

from psycopg.pq import Conninfo

from thalweg.algebra.spelling import quote
from thalweg.errors import SourceError

SEARCH_PATH = "search_path"  # a setting of the server, and no parameter of libpq

_SYNONYMS = {
    "ApplicationName": "application_name",
    "channelBinding": "channel_binding",
    "connectTimeout": "connect_timeout",
    "currentSchema": SEARCH_PATH,
    "database": "dbname",
    "gssEncMode": "gssencmode",
    "loginTimeout": "connect_timeout",
    "sslMode": "sslmode",
    "timeout": "connect_timeout",
    "username": "user",
}
_SERVER_TYPES = {
    "master": "primary",
    "secondary": "standby",
    "slave": "standby",
    "preferSecondary": "prefer-standby",
    "preferSlave": "prefer-standby",
}
# These tune a driver, and change neither the server that is reached nor what it stores.
_DRIVER_OPTIONS = re.compile(
    r"prepare\w+|\w*statement_cache_size|defaultRowFetchSize|reWriteBatchedInserts|stringtype"
    r"|binaryTransfer\w*|tcpKeepAlive|socket(Timeout|_timeout)|readOnly|autosave|logger\w+"
    r"|assumeMinServerVersion|preferQueryMode|pgbouncer|connection_limit|pool_timeout"
    r"|async_fallback|useUnicode|characterEncoding"
)
_TRUSTS_ANY_SERVER = ("sslfactory", "org.postgresql.ssl.NonValidatingFactory")
_HOST_AND_PORT = re.compile(r"(\[.*\]|[^:]*):(\d+)")
_SCHEMA_NAMES = re.compile(r'[\w$", .-]*')


def translated(name: str, options: Sequence[tuple[str, str]], is_jdbc: bool) -> dict[str, str]:
    """An option is refused by its position, since a mistyped password may stand for its name."""
    known = {option.keyword.decode() for option in Conninfo.parse(b"")} | {"requiressl"}
    found: dict[str, str] = {}
    ssl, verifies = None, is_jdbc
    for position, (written, value) in enumerate(options, 1):
        key = _SYNONYMS.get(written, written)
        if key in known or key == SEARCH_PATH:
            found[key] = value
        elif key == "schema":
            found[SEARCH_PATH] = quote(value)
        elif key == "targetServerType":
            found["target_session_attrs"] = _SERVER_TYPES.get(value, value)
        elif key == "ssl":
            ssl = value.lower()
        elif (key, value) == _TRUSTS_ANY_SERVER:
            verifies = False
        elif not _DRIVER_OPTIONS.fullmatch(key):
            raise SourceError(
                f"{name}: option {position} of the URL has no equivalent. Remove it, or write one"
                " of libpq's options, such as sslmode, sslrootcert, sslcert or sslkey. Give the"
                " server's own settings in the source's settings. Percent-encode any & in a value"
            )
    found |= _hosts_with_ports([value for key, value in options if key == "host"])
    if ssl is not None:
        on, off = "verify-full" if verifies else "require", "prefer" if is_jdbc else "disable"
        found.setdefault("sslmode", {"": on, "true": on, "false": off}.get(ssl, ssl))
    if not _SCHEMA_NAMES.fullmatch(found.get(SEARCH_PATH, "")):  # the server's error would quote it
        raise SourceError(
            f"{name}: the URL's schema is not a plain name. Separate options with &, or give"
            " settings={'search_path': ...}"
        )
    return found


def _hosts_with_ports(hosts: Sequence[str]) -> dict[str, str]:
    """SQLAlchemy writes `host=a:5432&host=b:5433` for libpq's `host=a,b&port=5432,5433`."""
    matches = [_HOST_AND_PORT.fullmatch(host) for host in hosts]
    if not any(matches):
        return {}
    names = (m[1].strip("[]") if m else host for m, host in zip(matches, hosts, strict=True))
    return {"host": ",".join(names), "port": ",".join(m[2] if m else "" for m in matches)}
