"""The options of a JDBC URL, under the names that MySQL's own client gives them."""

from __future__ import annotations

import re
from collections.abc import Mapping

# These tune the driver. Thalweg itself decides how text, times and zero dates are read.
_DRIVER_OPTIONS = re.compile(
    r"(server|connection)-time-?zone|timezone|character-(encoding|set-results)|connection-collation"
    r"|allow-(public-key-retrieval|multi-queries|load-local-infile)|auto-reconnect|max-reconnects"
    r"|zero-date-time-behavior|tiny-int1is-bit|rewrite-batched-statements|tcp-\w+(-\w+)?"
    r"|use-(legacy-datetime-code|jdbccompliant-timezone-shift|cursor-fetch|compression)"
    r"|[\w-]*prep-stmt[\w-]*|default-fetch-size|fail-over-read-only|permit-mysql-scheme"
    r"|create-database-if-not-exist|null-catalog-means-current"
)
_SYNONYMS = {"server-ssl-cert": "ssl-ca", "local-socket": "socket"}
_MARIADB_MODES = {"disable": "disabled", "trust": "required", "verify-full": "verify_identity"}
_TLS_SWITCHES = ("use-ssl", "require-ssl", "verify-server-certificate", "trust-server-certificate")


def translated(given: Mapping[str, str], is_mariadb: bool) -> dict[str, str]:
    """The keys are given with hyphens, as in `use-ssl`."""
    options = {
        _SYNONYMS.get(key, key): value
        for key, value in given.items()
        if key not in _TLS_SWITCHES and not _DRIVER_OPTIONS.fullmatch(key)
    }
    if mode := given.get("ssl-mode") or _implied_mode(given, is_mariadb):
        options["ssl-mode"] = _MARIADB_MODES.get(mode.lower(), mode)
    return options


def _implied_mode(given: Mapping[str, str], is_mariadb: bool) -> str | None:
    """What the switches that came before `sslMode` mean to each of the two drivers."""
    on = {key for key in _TLS_SWITCHES if given.get(key, "").lower() in ("true", "yes", "1")}
    if "use-ssl" in given and "use-ssl" not in on:
        return "disabled"
    if is_mariadb and "use-ssl" in on:
        return "required" if "trust-server-certificate" in on else "verify_identity"
    if "verify-server-certificate" in on:
        return "verify_ca"
    return "required" if "require-ssl" in on else None
