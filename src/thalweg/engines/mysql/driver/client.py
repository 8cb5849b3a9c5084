"""PyMySQL, with its rows read in bulk. All use of its inner methods is here."""

from __future__ import annotations

import socket
import struct
from contextlib import suppress
from typing import Any, NamedTuple

import pymysql
from pymysql.constants import COMMAND, CR, FLAG
from pymysql.protocol import FieldDescriptorPacket

from thalweg.engines.mysql.driver.address import Address
from thalweg.engines.mysql.driver.text_protocol import RowStream

_BINARY = 63  # the character set of bytes


class ResultColumn(NamedTuple):
    name: str
    type_code: int
    length: int
    scale: int
    unsigned: bool
    binary: bool


class Driver:
    def __init__(self, address: Address, timeout: float) -> None:
        self._inner: Any = pymysql.Connection(
            host=address.host,
            port=address.port,
            unix_socket=address.socket,
            user=address.user,
            password=address.password.encode(errors="surrogateescape"),
            database=address.database,
            charset="utf8mb4",
            autocommit=None,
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
        self._unanswered = 0
        self.id: int = self._inner.thread_id()

    def wait_for_ever(self) -> None:
        self._inner._read_timeout = None

    def send(self, sql: str) -> None:
        """Send a statement that gives no rows, and read its answer only before the next result."""
        self._inner._execute_command(COMMAND.COM_QUERY, sql)
        self._unanswered += 1

    def _read_answers(self) -> None:
        while self._unanswered:
            self._unanswered -= 1
            self._inner._next_seq_id = 1
            self._inner._read_ok_packet()

    def rows(self, sql: str) -> list[Any]:
        self._read_answers()
        with self._inner.cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def start(self, sql: bytes) -> RowStream:
        """Send a query. Nothing else may be sent until its rows have ended."""
        self._read_answers()
        self._inner._execute_command(COMMAND.COM_QUERY, sql)
        count = self._inner._read_packet().read_length_encoded_integer()
        for _ in range(count + 1):  # a description of each column, and a mark after them
            self._inner._read_packet()
        return RowStream(self._receive, count)

    def describe(self, sql: bytes) -> list[ResultColumn]:
        """A query's columns. It is only prepared, since MySQL may run one under LIMIT 0."""
        self._read_answers()
        self._inner._execute_command(COMMAND.COM_STMT_PREPARE, sql)
        _, handle, count, parameters = self._inner._read_packet().read_struct("<B4sHH")
        self._descriptions(parameters)
        columns = self._descriptions(count)
        self._inner._execute_command(COMMAND.COM_STMT_CLOSE, handle)
        return columns

    def _descriptions(self, count: int) -> list[ResultColumn]:
        described = [self._inner._read_packet(FieldDescriptorPacket) for _ in range(count)]
        if count:
            self._inner._read_packet()
        return [
            ResultColumn(
                each.name,
                each.type_code,
                each.length,
                each.scale,
                unsigned=bool(each.flags & FLAG.UNSIGNED),
                binary=each.charsetnr == _BINARY,
            )
            for each in described
        ]

    def _receive(self, size: int) -> bytes:
        file = self._inner._rfile
        if file and (data := file.read1(size)):
            return bytes(data)
        raise pymysql.OperationalError(CR.CR_SERVER_LOST, "the connection was lost in mid-result")

    def cut(self) -> None:
        """From any thread, end the connection and wake its reader."""
        with suppress(OSError):
            # Closing then sends a reset, which also reaches a server that is blocked in a write.
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # under TLS, not through it

    def close(self) -> None:
        with suppress(pymysql.Error):
            self._inner.close()
