"""Rows packed by the server into one string per column.

Sending a row costs the server as much as packing it, and the driver several times that. A packed
column is decoded at the speed of memory. The whole result is one row, so its size must be known to
be bounded: packing serves a few pages of a table at a time, or a result that a LIMIT cuts off.

    SELECT count(*), string_agg(int4send(id), NULL), string_agg(name, E'\\x1f')
    FROM t WHERE ctid >= '(0,0)' AND ctid < '(128,0)'

All the aggregates see the rows in one order, and skip nulls.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from thalweg.algebra.scalars import Column
from thalweg.engines.interface import Request
from thalweg.engines.postgres.catalog.fields import field_of
from thalweg.engines.postgres.fetching.arrow_decoding import FILLER, FIXED_WIDTH, Wire
from thalweg.engines.postgres.fetching.expectations import HALF_WORD, Expectation
from thalweg.engines.sql.driver.arrays import from_numpy, numbers_of, slices, spans, strings

LONGEST_TEXT = 2048  # bytes; a longer one may be compressed, and so much larger than its page
_SEPARATOR, _SEPARATOR_SQL = b"\x1f", r"E'\x1f'"  # ASCII's unit separator
_HALF_WORDS = ("int2", "int4")
_NULL_HALF = -1  # outside `HALF_WORD`
_NULL_LENGTH = -1
_LONGEST_NUMBER = 40  # characters, of a DECIMAL
_CHARACTER_BYTES = 4  # at most, in any encoding

Pack = memoryview | None  # None if it has no values. An empty one is one empty text
Present = NDArray[np.bool_] | None  # None if no value is null


class _Packed(NamedTuple):
    """A column on its way."""

    name: str
    wire: Wire
    nullable: bool
    needs_guard: bool  # against a long text
    expected: Expectation

    @property
    def value(self) -> str:
        return self.wire.selected(self.name)

    @property
    def is_number_text(self) -> bool:
        """Such a text is never empty, so an empty one can stand for null."""
        return bool(pa.types.is_decimal(self.wire.type))

    @property
    def has_nulls(self) -> bool:
        """Whether the pack provides for any."""
        return self.nullable and not self.expected.no_nulls

    @property
    def has_flags(self) -> bool:
        """Whether a further pack says which of its values are null."""
        return self.has_nulls and not (self.is_number_text or self.wire.sent == "bytea")

    @property
    def is_half_word(self) -> bool:
        """Whether its type alone says so."""
        return self.wire.sent in _HALF_WORDS and not self.has_nulls

    @property
    def half_word(self) -> str:
        value = f"{self.value}::int8"
        return f"coalesce({value}, {_NULL_HALF})" if self.has_nulls else value


def can_pack(wire: Wire) -> bool:
    return wire is not FILLER and (wire.sent in FIXED_WIDTH or wire.sent in ("text", "bytea"))


def is_stored(column: Column) -> bool:
    """Whether the server has its values without computing them."""
    field = field_of(column)
    return field is not None and field.read == "{0}" and not field.in_view


class Packing:
    """Turns a SELECT of c0, c1 and so on into one of a single row, and that row into columns."""

    def __init__(
        self,
        request: Request,
        wires: Sequence[Wire],
        longest_text: int = LONGEST_TEXT,
        expected: Mapping[Column, Expectation] | None = None,
    ) -> None:
        not_null = request.relation.props.not_null
        self._columns = [
            _Packed(
                f"c{position}",
                wire,
                nullable=column not in not_null,
                needs_guard=wire.type == pa.string() and not _is_within(column, longest_text),
                expected=expected[column] if expected else Expectation(),
            )
            for position, (column, wire) in enumerate(zip(request.columns, wires, strict=True))
        ]
        # It takes less time to make one word of two integers than to pack the second.
        halves = [c for c in self._columns if c.is_half_word or c.expected.half_word]
        self._pairs = list(zip(halves[::2], halves[1::2], strict=False))
        paired = halves[: 2 * len(self._pairs)]
        names = {column.name for column in paired}
        self._singles = [column for column in self._columns if column.name not in names]
        self._all_bits = _all_bits([column for column in paired if not column.is_half_word])
        self._aggregates = ", ".join([*self._all_bits, *self._written(longest_text)])
        # Left to merge the two queries, the server would compute a value for each mention of it.
        repeats = any(
            (packed.has_flags or packed.needs_guard or packed.wire.sent == "bytea")
            and not is_stored(column)
            for packed, column in zip(self._columns, request.columns, strict=True)
        )
        self._fence = " OFFSET 0" if repeats else ""

    def statement(self, sql: str, limit: int | None = None) -> str:
        ending = self._fence if limit is None else f" LIMIT {limit}"
        rows = f"SELECT * FROM ({sql}) AS q{ending}" if ending else sql
        return f"SELECT count(*), {self._aggregates} FROM ({rows}) AS q"

    def unpack(self, row: Sequence[Pack]) -> list[pa.Array] | None:
        """None if a text was too long or held the separator, or any value was unexpected."""
        packs = iter(row)
        count = int.from_bytes(next(packs) or b"", "big")
        if any(int.from_bytes(next(packs) or b"", "big") not in HALF_WORD for _ in self._all_bits):
            return None
        arrays = {}
        for high, low in self._pairs:
            arrays[high.name], arrays[low.name] = _halves(next(packs), high, low)
        for column in self._singles:
            if (values := _single(column, packs, count)) is None:
                return None
            arrays[column.name] = values
        if any(len(values) != count for values in arrays.values()):
            return None
        return [arrays[column.name] for column in self._columns]

    def _written(self, longest_text: int) -> Iterator[str]:
        for high, low in self._pairs:
            word = f"({high.half_word} << 32) # {low.half_word}"
            yield f"string_agg(int8send({word}), NULL)"
        for column in self._singles:
            if column.has_flags:
                yield f"string_agg(CASE WHEN {column.name} IS NULL THEN 'n' ELSE 'v' END, NULL)"
            if fixed := FIXED_WIDTH.get(column.wire.sent):
                yield f"string_agg({fixed.send}({column.value}), NULL)"
            elif column.wire.sent == "bytea":  # any byte may be in it, so none can part two
                length = f"octet_length({column.value})"
                yield f"string_agg(int4send(coalesce({length}, {_NULL_LENGTH})), NULL)"
                if_short = f"CASE WHEN {length} <= {longest_text} THEN {column.value} END"
                yield f"string_agg({if_short}, NULL)"
            else:
                yield f"string_agg({_text(column, longest_text)}, {_SEPARATOR_SQL})"


def _text(column: _Packed, longest: int) -> str:
    """A long text, or a null with no flag, must show as a separator too many.

    Were it only left out, a text that holds a separator could make up for it.
    """
    value = column.value
    if column.is_number_text:
        if column.expected.fits_unguarded:  # 1e9999 is stored in a few bytes
            value += f"::varchar({_LONGEST_NUMBER + 1})"
        return f"coalesce({value}, '')" if column.nullable else value
    if column.has_flags and column.needs_guard:
        return f"CASE WHEN octet_length({value}) > {longest} THEN {_SEPARATOR_SQL} ELSE {value} END"
    if column.needs_guard:
        return (
            f"CASE WHEN octet_length({value}) <= {longest} THEN {value} ELSE {_SEPARATOR_SQL} END"
        )
    is_unflagged = column.nullable and not column.has_flags
    return f"coalesce({value}, {_SEPARATOR_SQL})" if is_unflagged else value


def _all_bits(integers: Sequence[_Packed]) -> list[str]:
    """Aggregates that have every bit that is set in any of these. A null would hide the others'."""
    groups = [[column] for column in integers if column.has_nulls]
    groups += [[column for column in integers if not column.has_nulls]]
    joined = (" | ".join(f"{column.value}::int8" for column in group) for group in groups if group)
    return [f"bit_or({bits})" for bits in joined]


def _fit(numbers: pa.Array, wire: Wire) -> bool:
    """Whether each text is a finite number with no more digits than the type, on either side."""
    numbers = numbers.drop_null()
    if not len(numbers):
        return True
    offsets, points = _offsets(numbers), numbers_of(pc.find_substring(numbers, "."), np.int32)
    lengths = np.diff(offsets)
    wholes = np.where(points < 0, lengths, points)
    last_characters = np.frombuffer(numbers.buffers()[2], np.uint8)[offsets[1:] - 1]
    return bool(
        wholes.max() <= wire.type.precision - wire.type.scale
        and (lengths - wholes).max() <= wire.type.scale + 1
        and last_characters.max() <= ord("9")
    )


def _is_within(column: Column, most_bytes: int) -> bool:
    """Whether its declared length rules out a longer text. The modifier is a little above that."""
    field = field_of(column)
    if field is None or not is_stored(column) or field.stored.name != "varchar":
        return False
    return 0 < field.stored.modifier * _CHARACTER_BYTES <= most_bytes


def _single(column: _Packed, packs: Iterator[Pack], count: int) -> pa.Array | None:
    """A column that shares no word, from as many of the packs as are its own."""
    if column.wire.sent == "bytea":
        return _blobs(next(packs), next(packs))
    present = _present(next(packs)) if column.has_flags else None
    if column.wire.sent != "text":
        return _fixed(column.wire, next(packs), present)
    if (values := _texts(next(packs), present, count)) is None:
        return None
    if column.nullable and column.is_number_text:
        values = _null_if_empty(values)
    return None if column.expected.fits_unguarded and not _fit(values, column.wire) else values


def _blobs(lengths: Pack, data: Pack) -> pa.Array | None:
    """None if one was too long, and so was left out."""
    sizes, whole = np.frombuffer(lengths or b"", ">i4"), bytes(data or b"")
    filled = np.maximum(sizes, 0)
    if filled.sum() != len(whole):
        return None
    return strings(whole, np.cumsum(filled), sizes != _NULL_LENGTH).view(pa.binary())


def _present(flags: Pack) -> Present:
    present = np.frombuffer(flags or b"", np.uint8) == ord("v")
    return None if present.all() else present


def _halves(pack: Pack, high: _Packed, low: _Packed) -> tuple[pa.Array, pa.Array]:
    words = np.frombuffer(pack or b"", ">i4")
    lows = words[1::2].astype(np.int32)
    highs = words[::2] ^ (lows >> 31)  # a negative low half had inverted it
    return _integers(highs, high), _integers(lows, low)


def _integers(values: NDArray[np.int32], column: _Packed) -> pa.Array:
    type = column.wire.type
    present = values != _NULL_HALF if column.has_nulls else None
    return from_numpy(values.astype(f"i{type.byte_width}", copy=False), type, present)


def _fixed(wire: Wire, pack: Pack, present: Present) -> pa.Array:
    fixed = FIXED_WIDTH[wire.sent]
    sent = np.frombuffer(pack or b"", fixed.layout)
    if present is None:
        return fixed.to_arrow(sent)
    spread = np.zeros(len(present), fixed.layout)
    spread[present] = sent
    return fixed.to_arrow(spread, present)


def _texts(pack: Pack, present: Present, count: int) -> pa.Array | None:
    if pack is None:
        return pa.nulls(count, pa.string())
    starts, ends = spans(pack, _SEPARATOR)
    if len(starts) != (count if present is None else np.count_nonzero(present)):
        return None
    texts = slices(pa.py_buffer(pack), starts, ends, None).view(pa.string())
    if present is None:
        return texts
    return strings(texts.buffers()[2], _offsets(texts)[np.cumsum(present)], present)


def _null_if_empty(texts: pa.Array) -> pa.Array:
    offsets = _offsets(texts)
    return strings(texts.buffers()[2], offsets[1:], offsets[1:] != offsets[:-1])


def _offsets(texts: pa.Array) -> NDArray[np.int32]:
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1)
