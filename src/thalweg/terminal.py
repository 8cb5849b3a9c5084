"""Text that is safe to print: a value or a name must not be able to drive the terminal."""

from __future__ import annotations

import re

# C0, DEL and C1, and the marks that make a line read in another order.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

LAYOUT = "\n\t"
"""The control characters that text of several lines keeps."""


def printable(text: str, keep: str = "") -> str:
    r"""With its control characters spelled out, other than those to keep.

    >>> print(printable("\x1b[2J"))
    \x1b[2J
    """

    def spelled(found: re.Match[str]) -> str:
        character = found[0]
        return character if character in keep else character.encode("unicode_escape").decode()

    return _CONTROL.sub(spelled, text)
