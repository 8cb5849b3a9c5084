"""The options of JDBC's, asyncpg's and Prisma's URLs, as libpq's parameters."""

from __future__ import annotations

import re
from collections.abc import Iterable

from psycopg.pq import Conninfo

from thalweg.engines.postgres.literals import identifier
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
_SCHEMA_NAMES = re.compile(r'[\w$", .-]*')


def translated(name: str, options: Iterable[tuple[str, str]], is_jdbc: bool) -> dict[str, str]:
    """An option is refused by its position, since a mistyped password may stand for its name."""
    known = {option.keyword.decode() for option in Conninfo.parse(b"")} | {"requiressl"}
    found: dict[str, str] = {}
    ssl, verifies = None, is_jdbc
    for position, (written, value) in enumerate(options, 1):
        key = _SYNONYMS.get(written, written)
        if key in known or key == SEARCH_PATH:
            found[key] = value
        elif key == "schema":
            found[SEARCH_PATH] = identifier(value)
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
    if ssl is not None:
        on, off = "verify-full" if verifies else "require", "prefer" if is_jdbc else "disable"
        found.setdefault("sslmode", {"": on, "true": on, "false": off}.get(ssl, ssl))
    if not _SCHEMA_NAMES.fullmatch(found.get(SEARCH_PATH, "")):  # the server's error would quote it
        raise SourceError(
            f"{name}: the URL's schema is not a plain name. Separate options with &, or give"
            " settings={'search_path': ...}"
        )
    return found
