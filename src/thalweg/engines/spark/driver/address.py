"""The URL of a Spark Connect server."""

from __future__ import annotations

import re
from urllib.parse import unquote

from thalweg.errors import SourceError

# A parameter becomes a header of gRPC, which allows only these characters.
_URL = re.compile(
    r"sc://(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::[0-9]+)?(?:/(?:;[a-z0-9_.-]+=[ -:<-~]*)*)?"
)


def require_url(name: str, url: str) -> None:
    """gRPC would quote a malformed host or header in its error, with any secret in it."""
    decoded = unquote(url)
    if not (_URL.fullmatch(url) and decoded.isascii() and decoded.isprintable()):
        raise SourceError(f"{name}: write the URL as sc://host:port/;name=value")
