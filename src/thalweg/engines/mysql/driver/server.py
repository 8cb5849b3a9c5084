"""What differs between MariaDB and Oracle's MySQL, and the settings that answers depend on."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from thalweg.engines.mysql.literals import string
from thalweg.errors import SourceError

UTC = ("UTC", "Etc/UTC", "GMT")
# `utf8mb4_bin` will not do: it ignores trailing spaces.
MARIADB_BYTE_COLLATION, MYSQL_BYTE_COLLATION = "utf8mb4_nopad_bin", "utf8mb4_0900_bin"
REPEATED_HOUR = "thalweg: repeated hour "  # comes before the time in an error that we provoke

_PACKET_OVERHEAD = 1024  # bytes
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
_IDENTITY = "concat(@@hostname, ':', @@port)"
SELECT_IDENTITY = f"SELECT {_IDENTITY}"
SELECT_FACTS = f"SELECT version(), @@max_allowed_packet, {_IDENTITY}, @@max_user_connections"
_ALSO_OURS = ("time_zone", "autocommit", "character_set_.*", "collation_.*", "(tx|transaction)_.*")


@dataclass(frozen=True)
class Server:
    is_mariadb: bool
    max_packet: int
    identity: str  # tells it from others behind one address
    can_kill: bool  # the account may have a second connection, from which to stop a statement

    @classmethod
    def of(
        cls, name: str, version: str, max_packet: int, identity: str, most_connections: int = 0
    ) -> Server:
        is_mariadb = "MariaDB" in version
        number = tuple(map(int, re.findall(r"\d+", version)[:3]))
        # Older MySQLs give wrong rows: in joins with shipped rows, or under a filter on a view.
        if number < ((10, 5) if is_mariadb else (8, 0, 32)):
            raise SourceError(f"{name} runs {version}; MariaDB 10.5 or MySQL 8.0.32 is needed")
        return cls(is_mariadb, max_packet, identity, can_kill=most_connections != 1)

    @property
    def byte_collation(self) -> str:
        return MARIADB_BYTE_COLLATION if self.is_mariadb else MYSQL_BYTE_COLLATION

    @property
    def max_message(self) -> int:
        return self.max_packet - _PACKET_OVERHEAD

    def set_time_zone(self, time_zone: str) -> str:
        """Many servers know no zone by name. Only views and native queries tell the difference."""
        if time_zone in UTC:
            return "SET time_zone = '+00:00'"
        name = string(time_zone)
        try:
            offset = f"{datetime.now(ZoneInfo(time_zone)):%z}"
        except ZoneInfoNotFoundError:
            return f"SET time_zone = {name}"
        if self.is_mariadb and int(offset) > 1300:
            offset = "+1300"  # the most that it takes
        is_unknown = f"convert_tz('2000-01-01', '+00:00', {name}) IS NULL"
        return f"SET time_zone = IF({is_unknown}, '{offset[:3]}:{offset[3:5]}', {name})"

    def with_time_limit(self, select: str, seconds: float) -> str:
        if self.is_mariadb:
            return f"SET STATEMENT max_statement_time = {seconds} FOR {select}"
        return select.replace("SELECT", f"SELECT /*+ MAX_EXECUTION_TIME({seconds * 1e3:.0f}) */", 1)


def session_setup() -> list[str]:
    """It is sent before the kind of server is known. Each skips the comment meant for the other."""
    mariadb = f"COLLATE {MARIADB_BYTE_COLLATION}, {assignments(_MARIADB_SETTINGS)}"
    oracle = f"COLLATE {MYSQL_BYTE_COLLATION}, {assignments(_ORACLE_SETTINGS)}"
    return [
        f"SET NAMES utf8mb4 /*M! {mariadb} */ /*!80000 {oracle} */, {assignments(_SETTINGS)}",
        "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    ]


def assignments(values: Mapping[str, str]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in values.items())


def is_reserved(setting: str) -> bool:
    """Whether answers depend on a session variable, so that users may not set it."""
    ours = (*_SETTINGS, *_MARIADB_SETTINGS, *_ORACLE_SETTINGS, *_ALSO_OURS)
    return re.fullmatch("|".join(ours), setting.lower()) is not None
