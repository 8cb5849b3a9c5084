"""Random tables: their columns, keys, indexes, rows and homes."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from testbed.fuzzer.kinds import DISTINCT_TEXTS, STORAGES, VALUES, ZONES, Kind, Storage, holds

LOCAL_HOMES = ("arrow", "parquet")
Row = tuple[str | None, ...]

_TABLES = 6
_SIZES = (0, 1, *(3, 5, 8, 12, 12, 20, 20, 30, 40) * 2)
_ALWAYS = {"id": Kind.INTEGER, "a": Kind.INTEGER, "b": Kind.INTEGER, "s": Kind.TEXT}
_SOMETIMES = {
    "r": Kind.TEXT,
    "n": Kind.DECIMAL,
    "f": Kind.DOUBLE,
    "p": Kind.BOOLEAN,
    "d": Kind.DATE,
    "ts": Kind.TIMESTAMP,
    "tz": Kind.INSTANT,
    "u": Kind.UUID,
}
_KEYS = ((), ("id",), ("id",), ("id",), ("a", "b"), ("s",))


@dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    storage: Storage
    nullable: bool


@dataclass(frozen=True)
class Table:
    name: str
    home: str
    fields: tuple[Field, ...]
    key: tuple[str, ...]  # primary, unless one of its columns may be null
    indexes: tuple[tuple[str, ...], ...]
    analyzed: bool
    rows: tuple[Row, ...]


@dataclass(frozen=True)
class World:
    tables: tuple[Table, ...]
    zone: str


def make_world(random: Random, databases: Sequence[str]) -> World:
    """Most tables share one or two databases, so that there are joins to push."""
    shared = random.sample(databases, min(len(databases), random.choice((1, 2, 2, 3))))
    homes = [shared[i % len(shared)] for i in range(_TABLES - 2)]
    homes += [random.choice([*databases, *LOCAL_HOMES]), random.choice(LOCAL_HOMES)]
    tables = (_table(random, f"t{i}", home) for i, home in enumerate(homes))
    return World(tuple(tables), random.choice(ZONES))


def _table(random: Random, name: str, home: str) -> Table:
    storages, key = STORAGES[home], random.choice(_KEYS)
    kinds = _ALWAYS | {
        n: k for n, k in _SOMETIMES.items() if k in storages and random.random() < 0.6
    }
    required = key if random.random() < 0.75 else ()
    fields = tuple(
        Field(n, kind, random.choice(storages[kind]), n not in required and random.random() < 0.75)
        for n, kind in kinds.items()
    )
    indexes = {tuple(random.sample([*kinds], random.choice((1, 1, 2)))): None for _ in range(3)}
    size = random.choice(_SIZES)
    rows = zip(*(_values(random, field, size, field.name in key) for field in fields), strict=True)
    keyed = [position for position, field in enumerate(fields) if field.name in key]
    return Table(name, home, fields, key, (*indexes,), random.random() < 0.8, _unique(rows, keyed))


def _values(random: Random, field: Field, size: int, in_key: bool) -> list[str | None]:
    pool = DISTINCT_TEXTS if in_key and field.kind is Kind.TEXT else VALUES[field.kind]
    pool = [value for value in pool if holds(field.storage, value)]
    if field.name == "id":
        values = [str(number) for number in range(size)]
        values = random.sample(values, size) if in_key else random.choices(values, k=size)
    else:  # skewed towards the first, so that tables have values in common
        skew = random.choice((0.5, 1, 2))
        values = random.choices(pool, [rank**-skew for rank in range(1, len(pool) + 1)], k=size)
    nulls = random.choice((0, 0.1, 0.1, 0.2, 0.5)) if field.nullable else 0
    return [None if random.random() < nulls else value for value in values]


def _unique(rows: "zip[Row]", keyed: Sequence[int]) -> tuple[Row, ...]:
    """A key forbids no repeat of a row that has a null in it."""
    kept: dict[object, Row] = {}
    for number, row in enumerate(rows):
        key = tuple(row[position] for position in keyed)
        kept.setdefault(key if key and None not in key else number, row)
    return tuple(kept.values())
