"""What differs between MariaDB and Oracle's MySQL, and the settings that answers depend on."""

from __future__ import annotations

import re
from dataclasses import dataclass

from thalweg.errors import SourceError

UTC = ("UTC", "Etc/UTC", "GMT")
# `utf8mb4_bin` will not do: it ignores trailing spaces.
MARIADB_BYTE_COLLATION, MYSQL_BYTE_COLLATION = "utf8mb4_nopad_bin", "utf8mb4_0900_bin"
REPEATED_HOUR = "thalweg: repeated hour "  # comes before the time in an error that we provoke

_SETTINGS = {
    "sql_mode": "'NO_UNSIGNED_SUBTRACTION'",  # others change quoting, padding and operators
    "optimizer_search_depth": "5",  # unbounded, ordering twenty joins can take minutes
    "sql_auto_is_null": "0",
    "sql_select_limit": str(2**64 - 1),
    "max_sort_length": "8192",  # bytes; enough for the longest text that is ever sorted
    "sort_buffer_size": "CAST(greatest(@@sort_buffer_size, 2097152) AS UNSIGNED)",
    "net_write_timeout": "86400",  # a reader may pause
}
_MARIADB_SETTINGS = {
    # It takes outer values that are equal under their collation for the same one.
    "optimizer_switch": "'subquery_cache=off'",
}
_ORACLE_SETTINGS = {
    "range_optimizer_max_mem_size": str(128 << 20),  # past it, a list of keys loses the index
    "information_schema_stats_expiry": "0",
}
_ALSO_OURS = ("time_zone", "autocommit", "character_set_.*", "collation_.*", "(tx|transaction)_.*")


@dataclass(frozen=True)
class Server:
    is_mariadb: bool
    max_packet: int
    identity: str  # tells it from others behind one address

    @classmethod
    def of(cls, name: str, version: str, max_packet: int, identity: str) -> Server:
        is_mariadb = "MariaDB" in version
        number = tuple(map(int, re.findall(r"\d+", version)[:3]))
        # Older MySQLs give wrong rows: in joins with shipped rows, or under a filter on a view.
        if number < ((10, 5) if is_mariadb else (8, 0, 32)):
            raise SourceError(f"{name} runs {version}; MariaDB 10.5 or MySQL 8.0.32 is needed")
        return cls(is_mariadb, max_packet, identity)

    @property
    def byte_collation(self) -> str:
        return MARIADB_BYTE_COLLATION if self.is_mariadb else MYSQL_BYTE_COLLATION

    @property
    def settings(self) -> dict[str, str]:
        return _SETTINGS | (_MARIADB_SETTINGS if self.is_mariadb else _ORACLE_SETTINGS)

    def with_time_limit(self, select: str, seconds: float) -> str:
        if self.is_mariadb:
            return f"SET STATEMENT max_statement_time = {seconds} FOR {select}"
        return select.replace("SELECT", f"SELECT /*+ MAX_EXECUTION_TIME({seconds * 1e3:.0f}) */", 1)


def is_reserved(setting: str) -> bool:
    """Whether answers depend on a session variable, so that users may not set it."""
    ours = (*_SETTINGS, *_MARIADB_SETTINGS, *_ORACLE_SETTINGS, *_ALSO_OURS)
    return re.fullmatch("|".join(ours), setting.lower()) is not None
