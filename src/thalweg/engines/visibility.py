"""Which of the client's paths a cluster can see, and by what name."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Mapping

from thalweg.engines.interface import Visible


def seen_as(visible: Visible, path: str) -> str | None:
    """The cluster's URL for a path inside one of the folders that were declared visible."""
    names = visible if isinstance(visible, Mapping) else dict.fromkeys(visible)
    path = _url(path)
    for folder, name in names.items():
        ours = _url(os.fspath(folder))
        if path.startswith(f"{ours}/"):
            return (ours if name is None else _url(name)) + path[len(ours) :]
    return None


def _url(path: str) -> str:
    scheme, found, rest = path.partition("://")
    if not found:
        scheme, rest = "file", os.path.abspath(os.path.expanduser(path))
    return f"{scheme}://{posixpath.normpath(rest).rstrip('/')}"
