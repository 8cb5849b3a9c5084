"""Turn a query's constants into parameters, and draw values for them."""

from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime
from decimal import Decimal
from random import Random
from typing import Any
from uuid import UUID

from testbed.fuzzer.kinds import VALUES, Kind
from testbed.fuzzer.syntax import Sql

RUNS = 4

_READERS: dict[str, Callable[[str], Any]] = {
    Kind.INTEGER: int,
    Kind.DECIMAL: Decimal,
    Kind.DOUBLE: float,
    Kind.TEXT: str,
    Kind.BOOLEAN: "true".__eq__,
    Kind.DATE: date.fromisoformat,
    Kind.TIMESTAMP: datetime.fromisoformat,
    Kind.INSTANT: lambda text: datetime.fromisoformat(text).replace(tzinfo=UTC),
    Kind.UUID: UUID,
}


def runs_of(query: Sql, random: Random) -> Iterator[tuple[str, list[Any]]]:
    """One text, with other values each time. A constant that is written twice is one parameter."""
    constants = dict.fromkeys(part for part in query.walk() if part.is_constant)
    chosen = [constant for constant in constants if random.random() < 0.7]
    readers = []
    for number, constant in enumerate(chosen, 1):
        as_text = random.random() < 0.25
        mark = f"CAST(${number} AS {constant.kind})" if as_text else f"${number}"
        query = query.replacing(constant, Sql(mark, kind=constant.kind))
        readers.append(str if as_text else _READERS[constant.kind])

    def drawn(position: int) -> Any:
        text = random.choice(VALUES[Kind(chosen[position].kind)])
        return None if random.random() < 0.02 else readers[position](text)

    values = [drawn(position) for position in range(len(chosen))]
    for _ in range(RUNS):
        yield query.text, values
        values = [drawn(at) if random.random() < 0.5 else old for at, old in enumerate(values)]
