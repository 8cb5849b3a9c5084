"""The questions by which the bandwidth of the link to the server is measured."""

from __future__ import annotations

from math import ceil

from thalweg.engines.mysql.driver.questions import Inquiry, Question
from thalweg.engines.sql.driver.link import LEAST_PIECES, PIECE_BYTES, PIECES, MeasuredLink


def trial(link: MeasuredLink, max_message: int) -> Inquiry[None]:
    """No value may be longer than a message, so a piece is a row of several."""
    if link.is_tried:
        return
    values = ceil(PIECE_BYTES / max_message)
    piece = f"SELECT {', '.join([f'space({PIECE_BYTES // values})'] * values)} FROM DUAL"
    start = Question(f"SET @_until = unix_timestamp(now(6)) + {link.trial_seconds:.3f}")
    in_time = f"{piece} WHERE unix_timestamp(now(6)) < @_until"
    pieces = [Question(piece if n < LEAST_PIECES else in_time) for n in range(PIECES)]
    yield [start, *pieces]
    link.note_trial([each.answered_at for each in pieces if each.error is None and each.rows()])
