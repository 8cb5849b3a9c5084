"""The questions by which the link to the server is measured."""

from __future__ import annotations

from collections.abc import Sequence

from thalweg.engines.postgres.driver.questions import Inquiry, Question
from thalweg.engines.sql.driver.link import LEAST_PIECES, NEAR, PIECE_BYTES, PIECES, MeasuredLink

_SERVER_TIME = "clock_timestamp() - statement_timestamp()"  # since the script arrived
_CLOCK = f"SELECT date_part('epoch', {_SERVER_TIME})"
_FLUSH = "SELECT repeat(' ', 8192)"  # the server sends nothing until it has so much, or is done
_PIECE = f"SELECT repeat(repeat('x', 1024), {PIECE_BYTES // 1024})"
_SURELY_FAR = 0.01  # seconds of latency


class Link(MeasuredLink):
    def __init__(self) -> None:
        super().__init__()
        self._trips = 0

    @staticmethod
    def between_clocks(questions: Sequence[Question]) -> list[Question]:
        """The questions of one trip, with those that `time_trip` needs."""
        return [Question(_CLOCK), Question(_FLUSH), *questions, Question(_CLOCK)]

    def time_trip(self, sent_at: float, questions: Sequence[Question]) -> None:
        """The server says how long it has worked, so that a busy one does not seem far off."""
        self._trips += 1
        for clock in questions[0], questions[-1]:
            if clock.error is None:
                self.note_trip(clock.answered_at - sent_at - float(clock.value()))

    def settle(self) -> Inquiry[None]:
        """A slow first trip may have waited for a pooler to log in, or for a busy core."""
        while self._trips < self._trips_to_be_sure():
            yield [Question("SELECT")]

    def _trips_to_be_sure(self) -> int:
        if self.latency < NEAR:
            return 1
        return 3 if self.latency < _SURELY_FAR else 2

    def trial(self) -> Inquiry[None]:
        """It must come first in its trip, since its time counts from the start of that."""
        if self.is_tried:
            return
        in_time = f"{_PIECE} WHERE {_SERVER_TIME} < interval '{self.trial_seconds:.3f} s'"
        pieces = [Question(_PIECE if n < LEAST_PIECES else in_time) for n in range(PIECES)]
        yield pieces
        arrivals = [piece.answered_at for piece in pieces if piece.error is None and piece.rows()]
        self.note_trial(arrivals[:-1])  # the end of the last waits in the server for what follows
