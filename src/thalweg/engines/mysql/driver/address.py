"""Where a server is and how to log in: from a URL, then an option file, then the environment."""

from __future__ import annotations

import configparser
import os
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from pymysql.optionfile import Parser

from thalweg.engines.locations import JDBC
from thalweg.engines.mysql.driver import url_options
from thalweg.errors import SourceError
from thalweg.secrecy import hiding, hiding_secrets, is_host, shown

_FORM = "mysql://user:password@host:port/database"
_VARIABLES = {
    "host": "MYSQL_HOST",
    "port": "MYSQL_TCP_PORT",
    "socket": "MYSQL_UNIX_PORT",
    "password": "MYSQL_PWD",
}
_TLS_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")
_TLS_OPTIONS = ("ssl-mode", "ssl-ca", "ssl-capath", "ssl-cert", "ssl-key", "ssl-verify-server-cert")
_URL_OPTIONS = (
    "user",
    "password",
    "host",
    "port",
    "database",
    "socket",
    "defaults-file",
    *_TLS_OPTIONS,
)
# What the drivers behind SQLAlchemy's URLs call the same options.
_SYNONYMS = {
    "username": "user",
    "passwd": "password",
    "db": "database",
    "unix-socket": "socket",
    "read-default-file": "defaults-file",
    "option-files": "defaults-file",
}
# Their switches for TLS, each with the mode that it asks for. The strictest comes first.
_TLS_SWITCHES = {
    "ssl-verify-identity": "verify_identity",
    "ssl-check-hostname": "verify_identity",
    "ssl-verify-cert": "verify_ca",
    "ssl": "required",
    "ssl-disabled": "disabled",
}
# These tune a driver, and change neither the server that is reached nor what it stores.
_DRIVER_OPTIONS = re.compile(
    r"charset|collation|use-(unicode|pure)|binary-prefix|(connect(ion)?|read|write)-timeout"
    r"|autocommit|(allow-)?local-infile|client-flags?|compress|auth-plugin|buffered|sql-mode"
    r"|(raise-on|get)-warnings|program-name|max-allowed-packet|pool-\w+"
    r"|connection-limit|socket-timeout"
)
_WORD_BREAK = re.compile(r"_|(?<=[a-z])(?=[A-Z])")
_OFF = ("0", "off", "false", "no", "n", "f")


@dataclass(frozen=True, repr=False)
class Address:
    host: str
    port: int
    socket: str | None
    user: str | None
    password: str
    database: str | None
    tls: ssl.SSLContext | None
    tls_required: bool

    def redact(self, message: str) -> str:
        """A message about a login, without the values in which a password may hide."""
        values = filter(None, (self.socket, self.user, self.database))
        return hiding_secrets(hiding(message, values), [self.password])


def parse(name: str, url: str) -> Address:
    """No error repeats a part of the URL, since a mistyped password may be anywhere in it."""
    given = _url_options(name, url)
    found = {key: value for key, word in _VARIABLES.items() if (value := os.environ.get(word))}
    options = found | _file_options(name, given.get("defaults-file")) | given
    host = options.get("host", "localhost")
    if not is_host(host):
        raise SourceError(f"{name}: the host is not a name or an address. Write the URL as {_FORM}")
    local = "socket" in given or (host == "localhost" and "port" not in given)
    if not (port := options.get("port", "3306")).isdecimal():
        raise SourceError(f"{name}: the port is not a number")
    mode = _tls_mode(name, options)
    return Address(
        host,
        int(port),
        options.get("socket") if local else None,
        options.get("user"),
        options.get("password", ""),
        options.get("database"),
        None if mode == "disabled" else _tls_context(name, mode, options),
        mode not in ("disabled", "preferred"),
    )


def _url_options(name: str, url: str) -> dict[str, str]:
    is_jdbc = url.startswith(JDBC)  # its password is an option, in which @ and # are plain
    try:
        parts = urlsplit(url.removeprefix(JDBC), allow_fragments=not is_jdbc)
        port = parts.port
    except ValueError:
        parts = None
    if (
        parts is None
        or parts.path[:1] not in ("", "/")  # as in jdbc:mysql:replication://
        or "@" in parts.path + parts.fragment + ("" if is_jdbc else parts.query)
    ):
        raise SourceError(
            f"{name}: the URL is not of the form {_FORM}."
            " Percent-encode any / ? # @ [ or ] in the password"
        )
    pieces = {
        "user": parts.username,
        "password": parts.password,
        "host": parts.hostname,
        "port": port and str(port),
        "database": parts.path.lstrip("/"),
    }
    given = {_WORD_BREAK.sub("-", key).lower(): value for key, value in parse_qsl(parts.query)}
    if is_jdbc:
        given = url_options.translated(given, parts.scheme == "mariadb")
    return {key: unquote(value) for key, value in pieces.items() if value} | _known(name, given)


def _known(name: str, given: Mapping[str, str]) -> dict[str, str]:
    options = {_SYNONYMS.get(k, k): v for k, v in given.items() if not _DRIVER_OPTIONS.fullmatch(k)}
    if options.keys() - _URL_OPTIONS - _TLS_SWITCHES.keys():
        raise SourceError(
            f"{name}: the URL's options may be {', '.join(_URL_OPTIONS)}."
            " Remove any other, and give session variables in the source's settings"
        )
    return options


def _file_options(name: str, chosen: str | None) -> dict[str, str]:
    path = Path(chosen or "~/.my.cnf").expanduser()
    if not chosen and not path.exists():
        return {}
    parser = Parser(strict=False)
    try:
        lines = path.read_text().splitlines()
        parser.read_file(line for line in lines if not line.startswith("!"))
    except (OSError, ValueError, configparser.Error):
        raise SourceError(f"{name}: cannot read the option file {shown(path)}") from None
    client = parser.items("client") if parser.has_section("client") else []
    return {key: "on" if value is None else parser.get("client", key) for key, value in client}


def _tls_mode(name: str, options: Mapping[str, str]) -> str:
    """As in MySQL's own client, naming an authority asks for the server to be verified."""
    switches = {"ssl-verify-server-cert": "verify_identity", **_TLS_SWITCHES}
    asked = [mode for key, mode in switches.items() if options.get(key, "0").lower() not in _OFF]
    if asked and asked[0] != "required":
        implied = asked[0]
    elif "ssl-ca" in options or "ssl-capath" in options:
        implied = "verify_ca"
    else:
        implied = "required" if asked or "ssl-cert" in options else "preferred"
    mode = options.get("ssl-mode", implied).lower().replace("-", "_")
    if mode not in _TLS_MODES:
        raise SourceError(f"{name}: ssl-mode may be {', '.join(_TLS_MODES)}")
    return mode


def _tls_context(name: str, mode: str, options: Mapping[str, str]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "verify_identity"
    try:
        if not mode.startswith("verify"):
            context.verify_mode = ssl.CERT_NONE
        elif "ssl-ca" in options or "ssl-capath" in options:
            context.load_verify_locations(options.get("ssl-ca"), options.get("ssl-capath"))
        else:
            context.load_default_certs()
        if "ssl-cert" in options:
            context.load_cert_chain(options["ssl-cert"], options.get("ssl-key"))
    except OSError as error:
        raise SourceError(f"{name}: cannot load a TLS certificate or key: {error}") from None
    return context
