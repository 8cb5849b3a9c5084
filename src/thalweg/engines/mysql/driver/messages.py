"""Several statements in one message, so that they take one round trip.

The server reads a message whole, runs its statements in order, and stops at the first that fails.
So none runs outside the transaction or the settings that those before it set up, and neither side
can block in a write while the other does.

The only semicolons in a message are those between its statements. One that has a semicolon of its
own, as a native query may, goes in hex to PREPARE, which refuses a second statement.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

SEPARATOR = b";"


@dataclass
class Message:
    commands: list[bytes] = field(default_factory=list)
    # For each command, whether its answer is a statement's. The others only say that they ran.
    wanted: list[bool] = field(default_factory=list)
    size: int = 0

    def add(self, commands: list[bytes], is_wanted: bool) -> None:
        self.commands += commands
        self.wanted += [False] * (len(commands) - 1) + [is_wanted]
        self.size += _size(commands)

    def has_room(self, commands: list[bytes], room: int) -> bool:
        return self.size + _size(commands) <= room


def packed(statements: Iterable[str], room: int) -> list[Message]:
    """As few messages of `room` bytes as hold them. One that is larger holds one statement."""
    messages: list[Message] = []
    for commands in map(_commands, statements):
        if not (messages and messages[-1].has_room(commands, room)):
            messages.append(Message())
        messages[-1].add(commands, is_wanted=True)
    return messages


def longest_statement(room: int, pieces: Iterable[str]) -> int:
    """The bytes that a statement may have, given those pieces of it that a user wrote."""
    goes_in_hex = any(SEPARATOR.decode() in piece for piece in pieces)
    return (room - _size(_commands(SEPARATOR.decode()))) // 2 if goes_in_hex else room


def _commands(statement: str) -> list[bytes]:
    text = statement.encode()
    if SEPARATOR not in text:
        return [text]
    return [
        f"SET @thalweg_statement = _utf8mb4 X'{text.hex()}'".encode(),
        b"PREPARE thalweg_statement FROM @thalweg_statement",
        b"EXECUTE thalweg_statement",
    ]


def _size(commands: list[bytes]) -> int:
    return sum(map(len, commands)) + len(commands)
