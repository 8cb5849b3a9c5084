"""Batches on their way from the threads that fetch them to the one that reads them."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from tempfile import TemporaryFile, gettempdir
from threading import Condition
from time import monotonic
from typing import IO

import pyarrow as pa

from thalweg.cancellation import POLL_SECONDS
from thalweg.engines.interface import OpenResult
from thalweg.errors import Error

_OVERFLOW_BYTES = 64 << 20  # that one query can make another fetch ahead of its reader


@dataclass
class MemoryBudget:
    """The bytes of memory that all the spools of one query may still take."""

    left: int


class Spool:
    """Holds `capacity` bytes in memory, and the rest in a temporary file.

    If it feeds an open result, a full spool makes its writers wait instead. While their source is
    `contended` they go on a little further, in case that ends the fetch and frees its connection.
    """

    def __init__(
        self,
        schema: pa.Schema,
        changed: Condition,
        capacity: int,
        budget: MemoryBudget,
        directory: str | None,
        result: OpenResult | None,
        contended: Callable[[], bool],
    ) -> None:
        self.schema = schema
        self.complete = False
        self._changed = changed
        self._capacity = capacity
        self._budget = budget
        self._directory = directory
        self._result = result
        self._contended = contended
        self._held: deque[pa.RecordBatch] = deque()
        self._held_bytes = 0
        self._spilled: deque[tuple[int, int]] = deque()  # offsets and lengths
        self._spilled_bytes = 0
        self._file: IO[bytes] | None = None
        self._failure: BaseException | None = None

    @property
    def full(self) -> bool:
        if self._spilled:  # until those are read, so that the batches keep their order
            return True
        return self._held_bytes >= self._capacity or (self._budget.left <= 0 and bool(self._held))

    @property
    def waits_for_reader(self) -> bool:
        """Whether `put` may have to."""
        return self._result is not None and self.full

    def put(self, batch: pa.RecordBatch) -> None:
        with self._changed:
            if self._result is not None:
                self._wait_for_reader(self._result)
            self._check()
            if self.full:
                self._spill(batch)
            else:
                self._held.append(batch)
                self._count(batch.get_total_buffer_size())
            self._changed.notify_all()

    def _wait_for_reader(self, result: OpenResult) -> None:
        while self.full and self._failure is None:
            if self._spilled_bytes < _OVERFLOW_BYTES and self._contended():
                break
            result.paused_since = result.paused_since or monotonic()
            self._changed.wait(POLL_SECONDS)
        result.paused_since = None

    def finish(self) -> None:
        with self._changed:
            self.complete = True
            self._changed.notify_all()

    def abandon(self, cause: BaseException) -> None:
        """Drop the rows. Readers and writers raise the cause, so no result is ever cut short."""
        with self._changed:
            self._failure = self._failure or cause
            self._held.clear()
            if self._file is not None:
                with suppress(OSError):  # closing tries again to write what a full disk refused
                    self._file.close()
            self._changed.notify_all()

    def table(self) -> pa.Table | None:
        """All the rows, if they have arrived and fit in memory."""
        with self._changed:
            self._check()
            if not self.complete or self._spilled:
                return None
            return pa.Table.from_batches(self._held, self.schema)

    def reader(self) -> pa.RecordBatchReader:
        """The rows as they arrive, to be read once."""
        return pa.RecordBatchReader.from_batches(self.schema, self.drain())

    def drain(self) -> Iterator[pa.RecordBatch]:
        while (batch := self._take()) is not None:
            yield batch

    def _take(self) -> pa.RecordBatch | None:
        with self._changed:
            self._changed.wait_for(
                lambda: self._held or self._spilled or self.complete or self._failure
            )
            self._check()
            if self._result is not None:
                self._result.paused_since = None
            if self._held:
                batch = self._held.popleft()
                self._count(-batch.get_total_buffer_size())
                self._changed.notify_all()
                return batch
            if self._file is None or not self._spilled:
                return None
            offset, length = self._spilled.popleft()
            if not self._spilled:
                self._spilled_bytes = 0
            self._file.seek(offset)
            return pa.ipc.read_record_batch(self._file.read(length), self.schema)

    def _count(self, size: int) -> None:
        self._held_bytes += size
        self._budget.left -= size

    def _spill(self, batch: pa.RecordBatch) -> None:
        try:
            if self._file is None:
                self._file = TemporaryFile(dir=self._directory)  # noqa: SIM115
            offset = self._file.seek(self._spilled_bytes)
            self._spilled.append((offset, self._file.write(batch.serialize())))
            self._spilled_bytes = self._file.tell()
            self._file.flush()
        except OSError as error:
            raise Error(
                f"Cannot write fetched rows to {self._directory or gettempdir()}: {error.strerror}."
                " Make room there, or set temp_directory"
            ) from None

    def _check(self) -> None:
        if self._failure is not None:
            raise self._failure
