"""The number that is drawn for each row of a sample. The rows with the least are kept."""

from __future__ import annotations

from collections.abc import Sequence
from hashlib import sha256
from itertools import count
from typing import NamedTuple

_PRIME = 3_037_000_493  # the largest whose square fits a BIGINT
_DEGREE = 3  # the draws of any four rows are then independent


class Draw(NamedTuple):
    sql: str
    limit: int  # it is uniform from 0 up to this

    def at(self, share: float) -> str:
        """The number that so large a share of the draws falls below."""
        return repr(share) if self.limit == 1 else str(round(share * self.limit))


def seeded_draw(key: Sequence[str], seed: int) -> Draw:
    """A polynomial of a row's key, modulo a prime. Every engine computes the same number."""
    digests = (sha256(f"{seed} {position}".encode()).digest() for position in count())
    factors = (1 + int.from_bytes(digest) % (_PRIME - 1) for digest in digests)
    point, *others = (f"(({part} % {_PRIME} + {_PRIME}) % {_PRIME})" for part in key)
    for other in others:
        point = f"(({point} * {next(factors)} + {other}) % {_PRIME})"
    value = str(next(factors))
    for _ in range(_DEGREE):
        value = f"(({value} * {point} + {next(factors)}) % {_PRIME})"
    return Draw(value, _PRIME)
