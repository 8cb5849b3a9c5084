"""A link to servers that are 20 ms away: `python -m testbed.far_link PORT...` on loopback.

It prints the port that stands for each server, and ends when its standard input does. Each
direction takes 10 ms, and carries 1 Gbit/s for all connections together.
"""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from queue import Queue
from threading import Lock, Thread

from testbed import REPOSITORY

DELAY = 0.010
BYTES_PER_SECOND = 1e9 / 8

CHUNK_BYTES, CHUNKS_UNDER_WAY = 1 << 18, 64
"""A receiver that falls this far behind holds up its sender."""

BULK_BYTES, GATHERING_SECONDS = 8_192, 0.001
"""Servers write a large result in pieces of that size. Passing them one by one would take much
of a core from the systems under test, so after such a piece the next ones gather for a moment."""


@contextmanager
def far_ports(ports: Sequence[int]) -> Iterator[dict[int, int]]:
    """For each server's port, the port at which it is far away."""
    command = [sys.executable, "-m", __name__, *map(str, ports)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=REPOSITORY) as proxy:
        assert proxy.stdout
        try:
            yield dict(zip(ports, map(int, proxy.stdout.readline().split()), strict=True))
        finally:
            proxy.kill()


class _Wire:
    """One direction of the link."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._free_at = 0.0

    def carry(self, sender: socket.socket, receiver: socket.socket) -> None:
        """Pass bytes until the sender has no more."""
        under_way: Queue[tuple[float, bytes]] = Queue(CHUNKS_UNDER_WAY)
        delivery = Thread(target=_deliver, args=[under_way, receiver], daemon=True)
        delivery.start()
        with suppress(OSError):
            while chunk := sender.recv(CHUNK_BYTES):
                sent_at = self._reserve(len(chunk))
                under_way.put((sent_at + DELAY, chunk))
                if len(chunk) >= BULK_BYTES:
                    # The next chunk is read a little before this one has left, to leave no gap.
                    backlog = sent_at - time.monotonic() - 2 * GATHERING_SECONDS
                    time.sleep(max(backlog, GATHERING_SECONDS))
        under_way.put((time.monotonic() + DELAY, b""))
        delivery.join()

    def _reserve(self, size: int) -> float:
        """When the last of so many bytes will have left."""
        with self._lock:
            self._free_at = max(self._free_at, time.monotonic()) + size / BYTES_PER_SECOND
            return self._free_at


def _deliver(under_way: Queue[tuple[float, bytes]], receiver: socket.socket) -> None:
    """Write each chunk when it is due. An empty one is the last."""
    while True:
        due, chunk = under_way.get()
        if (early := due - time.monotonic()) > 0:
            time.sleep(early)
        with suppress(OSError):  # the receiver has gone, which the other direction passes on
            if chunk:
                receiver.sendall(chunk)
            else:
                receiver.shutdown(socket.SHUT_RDWR)
        if not chunk:
            return


def _accept(listener: socket.socket, port: int, outward: _Wire, homeward: _Wire) -> None:
    while True:
        client, _ = listener.accept()
        Thread(target=_serve, args=[client, port, outward, homeward], daemon=True).start()


def _serve(client: socket.socket, port: int, outward: _Wire, homeward: _Wire) -> None:
    time.sleep(2 * DELAY)  # TCP's handshake
    with client, socket.create_connection(("127.0.0.1", port)) as server:
        for end in client, server:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answers = Thread(target=homeward.carry, args=[server, client], daemon=True)
        answers.start()
        outward.carry(client, server)
        answers.join()


def _main(ports: Sequence[int]) -> None:
    wires = _Wire(), _Wire()
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in ports]
    for listener, port in zip(listeners, ports, strict=True):
        Thread(target=_accept, args=[listener, port, *wires], daemon=True).start()
    print(*(listener.getsockname()[1] for listener in listeners), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    _main([int(port) for port in sys.argv[1:]])
