"""PyMySQL logs in and writes, and we read the answers. All use of its inner methods is here."""

from __future__ import annotations

import socket
import struct
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import pymysql
from pymysql.constants import CLIENT, COMMAND, CR, FLAG
from pymysql.converters import decoders, through
from pymysql.protocol import FieldDescriptorPacket

from thalweg.engines.mysql.driver.address import Address
from thalweg.engines.mysql.driver.messages import SEPARATOR, Message, packed
from thalweg.engines.mysql.driver.text_protocol import Answers, ServerError

_READ_BYTES = 1 << 18
_BINARY = 63  # the character set of bytes


class ResultColumn(NamedTuple):
    name: str
    type_code: int
    length: int
    scale: int
    unsigned: bool
    binary: bool

    @classmethod
    def described_by(cls, packet: bytes) -> ResultColumn:
        column = FieldDescriptorPacket(packet, "utf8")
        return cls(
            column.name,
            column.type_code,
            column.length,
            column.scale,
            unsigned=bool(column.flags & FLAG.UNSIGNED),
            binary=column.charsetnr == _BINARY,
        )

    def value(self, text: bytes | None) -> Any:
        decode: Callable[[str], Any] = decoders.get(self.type_code, through)
        if text is None or (self.binary and decode is through):
            return text
        return decode(text.decode())


class _Login(pymysql.Connection):  # type: ignore[misc]
    def set_character_set(self, charset: str, collation: str | None = None) -> None:
        """Our first message does that, which saves a round trip."""


class Driver:
    def __init__(self, address: Address, timeout: float) -> None:
        self._inner: Any = _Login(
            host=address.host,
            port=address.port,
            unix_socket=address.socket,
            user=address.user,
            password=address.password.encode(errors="surrogateescape"),
            database=address.database,
            charset="utf8mb4",
            autocommit=None,
            client_flag=CLIENT.MULTI_STATEMENTS,
            connect_timeout=timeout,
            read_timeout=timeout,  # a server may accept the socket and then say nothing
            ssl=address.tls if address.tls_required else None,
            ssl_disabled=not address.tls_required,
            program_name="thalweg",
            defer_connect=True,
        )
        if address.tls and not address.tls_required:
            # Left to itself, the driver loads every authority for a connection that verifies none.
            self._inner.ssl, self._inner.ctx = True, address.tls
        self._inner.connect()
        self._socket: socket.socket = self._inner._sock
        self.wait_at_most(timeout)
        self.id: int = self._inner.thread_id()
        self.answers = Answers(self._receive)
        self._buffer = memoryview(bytearray(_READ_BYTES))
        self._unsent: deque[Message] = deque()
        self._due: deque[bool] = deque()  # whether each answer that is still to come is wanted

    def wait_at_most(self, seconds: float | None) -> None:
        self._inner._write_timeout = seconds
        self._socket.settimeout(seconds)

    @property
    def is_busy(self) -> bool:
        """Whether the answer to some statement has not been read to its end."""
        return any(self._due) or bool(self._unsent) or not self.answers.ended

    def send(self, messages: Iterable[Message]) -> None:
        """Each goes once the one before it has been answered."""
        self._unsent = deque(messages)
        self._send_next()

    def _send_next(self) -> None:
        message = self._unsent.popleft()
        self._inner._execute_command(COMMAND.COM_QUERY, SEPARATOR.join(message.commands))
        self._skip_earlier_answers()
        self._due.extend(message.wanted)

    def _skip_earlier_answers(self) -> None:
        """Nobody waited for those that ended the last transaction."""
        try:
            self.skip_acknowledgements()
        except ServerError:
            raise pymysql.OperationalError(
                CR.CR_SERVER_LOST, "the last transaction did not end"
            ) from None

    def skip_acknowledgements(self) -> None:
        while self._due and not self._due[0]:
            self._due.popleft()
            self.answers.start_next()

    def next_answer(self) -> Answers:
        """Read the answer to the next statement, up to its rows."""
        if not self._due:
            self._send_next()
        self.skip_acknowledgements()
        self._due.popleft()
        self.answers.start_next()
        return self.answers

    def next_rows(self) -> list[Any]:
        answer = self.next_answer()
        columns = [ResultColumn.described_by(packet) for packet in answer.descriptions]
        return [tuple(map(ResultColumn.value, columns, row)) for row in answer.rows()]

    def rows(self, sql: str) -> list[Any]:
        self.send(packed([sql], room=0))
        return self.next_rows()

    def drop_the_rest(self) -> None:
        """After an error, the server runs nothing more of a message."""
        self._due.clear()
        self._unsent.clear()

    def describe(self, sql: bytes) -> list[ResultColumn]:
        """A query's columns. It is only prepared, since MySQL may run one under LIMIT 0."""
        self._inner._execute_command(COMMAND.COM_STMT_PREPARE, sql)
        self._skip_earlier_answers()
        _, handle, count, parameters = struct.unpack_from("<B4sHH", self.answers.packet())
        self.answers.column_descriptions(parameters)
        packets = self.answers.column_descriptions(count)
        self._inner._execute_command(COMMAND.COM_STMT_CLOSE, handle)
        return [ResultColumn.described_by(packet) for packet in packets]

    def _receive(self) -> memoryview:
        if size := self._socket.recv_into(self._buffer):
            return self._buffer[:size]
        raise pymysql.OperationalError(CR.CR_SERVER_LOST, "the connection was lost")

    def cut(self) -> None:
        """From any thread, end the connection and wake its reader."""
        with suppress(OSError):
            # Closing then sends a reset, which also reaches a server that is blocked in a write.
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # under TLS, not through it

    def close(self) -> None:
        with suppress(pymysql.Error):
            self._inner.close()
