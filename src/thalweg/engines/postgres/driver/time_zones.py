"""The server's name for the session's time zone. Many servers lack older names like US/Eastern."""

from __future__ import annotations

from contextlib import suppress

from thalweg.engines.postgres.driver.questions import Inquiry, Question
from thalweg.engines.postgres.literals import string
from thalweg.engines.sql.driver.inquiries import asking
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


def known_name(server: str, zone: str) -> Inquiry[str]:
    attempt = yield from asking(Question(f"SET LOCAL TimeZone = {string(zone)}"))
    with suppress(DataError):
        attempt.rows()
        return zone
    with scratch_cursor() as cursor:
        alike = [name for (name,) in cursor.execute(_SAME_CLOCKS, {"zone": zone}).fetchall()]
    listed = ", ".join(map(string, [zone, *alike]))
    listing = f"SELECT name FROM pg_timezone_names() WHERE name IN ({listed}) ORDER BY name"
    if known := (yield from asking(Question(listing))).rows():
        return str(known[0][0])
    raise SourceError(
        f"{server} knows the time zone {zone} by no name. Update the server's time zone"
        " database, or give the session another zone, such as time_zone='UTC'"
    )
