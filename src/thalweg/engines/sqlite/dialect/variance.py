"""Variances, which SQLite lacks.

They come from the sum of the values and that of their squares, where those do not cancel too far.
If they do, the statement runs again with Python's aggregates, as after a sum that overflows.
"""

from __future__ import annotations

from collections.abc import Iterator

from thalweg.algebra.scalars import Call
from thalweg.algebra.types import DOUBLE
from thalweg.engines.sql.dialect import standard_calls
from thalweg.engines.sql.dialect.allowlist import AllowedCall
from thalweg.engines.sql.dialect.coercion import NUMBERS
from thalweg.engines.sqlite import literals

_LEAST_REMAINDER = "1e-4"  # of the sum of squares, so that cancellation costs at most four digits


def entries(python: bool) -> Iterator[AllowedCall]:
    def spell(call: Call, sql: str, is_sample: bool) -> str:
        kind, lost = call.args[0].type, int(is_sample)
        if python:
            return f"thalweg_variance({sql}, {kind.scale}, {lost})"
        count, total, squares = f"count({sql})", f"total({sql})", f"total(1.0 * {sql} * {sql})"
        deviations = f"({squares} - {total} * {total} / {count})"
        divisor = f"({count} - {lost})"
        if kind.scale:
            divisor = f"({divisor} * {literals.double(10.0 ** (2 * kind.scale))})"
        exactly = f"thalweg_deviations({count}, {total}, {squares}) / {divisor}"
        # NaN and wide numbers are held as text, which sorts after every number.
        return (
            f"(CASE WHEN {count} <= {lost} THEN NULL WHEN {count} = 1 THEN 0.0"
            f" WHEN typeof(max({sql})) = 'text' OR {squares} > 1e290 THEN thalweg_overflow()"
            f" WHEN {deviations} > {_LEAST_REMAINDER} * {squares} THEN {deviations} / {divisor}"
            f" WHEN min({sql}) = max({sql}) THEN 0.0"
            + ("" if kind is DOUBLE else f" WHEN {squares} < {2**53} THEN {exactly}")
            + " ELSE thalweg_overflow() END)"
        )

    return standard_calls.variances(NUMBERS, spell, "thalweg_sqrt({0})")
