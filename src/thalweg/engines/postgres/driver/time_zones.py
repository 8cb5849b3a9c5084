"""The server's name for the session's time zone. Many servers lack older names like US/Eastern."""

from __future__ import annotations

from collections.abc import Iterator

from thalweg.engines.postgres.driver.connection import PostgresConnection
from thalweg.engines.postgres.literals import string
from thalweg.errors import DataError, SourceError
from thalweg.scratch import scratch_cursor

# The step is no whole number of days or weeks, so the samples fall at all times of both.
_SAME_CLOCKS = """
WITH zones AS MATERIALIZED (FROM pg_timezone_names())
SELECT name
FROM zones, range(TIMESTAMPTZ '1900-01-01 00:00:00+00', TIMESTAMPTZ '2040-01-01 00:00:00+00',
                  INTERVAL 173 HOURS) AS samples (instant)
WHERE utc_offset IN (SELECT utc_offset FROM zones WHERE lower(name) = lower($zone))
  AND name LIKE '%/%'
GROUP BY name HAVING bool_and(timezone(name, instant) = timezone($zone, instant))
ORDER BY name"""


def known_name(connection: PostgresConnection, zone: str) -> str:
    """The connection must be outside a transaction."""
    for name in _names(zone):
        try:
            connection.execute(f"BEGIN; SET LOCAL TimeZone = {string(name)}; ROLLBACK")
        except DataError:
            connection.execute("ROLLBACK")
        else:
            return name
    raise SourceError(
        f"{connection.name} knows the time zone {zone} by no name. Update the server's time zone"
        " database, or give the session another zone, such as time_zone='UTC'"
    )


def _names(zone: str) -> Iterator[str]:
    yield zone
    with scratch_cursor() as cursor:
        others = cursor.execute(_SAME_CLOCKS, {"zone": zone}).fetchall()
    yield from (name for (name,) in others)
