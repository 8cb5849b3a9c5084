"""What may stand between a client and a server on loopback: a faulty link, or PgBouncer."""

import os
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from testbed.databases import ADMIN, ADMIN_PASSWORD, READER, READER_PASSWORD, ServerDatabase
from testbed.servers import SERVER_ACCOUNT, PostgresServer, find_program, free_port


class Link:
    """One client's connection through the proxy."""

    def __init__(self, client: socket.socket, server: socket.socket) -> None:
        self.ends = client, server
        self.lost = False  # it stays open, and never passes another byte
        self.answered = True  # the server has spoken since the client last did

    def cut(self) -> None:
        for end in self.ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Proxy:
    """Passes bytes to a database's server, until it is told to stall or to cut."""

    def __init__(self, database: ServerDatabase) -> None:
        self.received = 0  # bytes from the server
        self.trips = 0  # times that a client has sent, after hearing from the server
        self._counting = threading.Lock()
        self.links: set[Link] = set()
        self._port = database.port
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        self._flowing = threading.Event()
        self._flowing.set()
        self.url = type(database)(self._listener.getsockname()[1], database.name).url
        threading.Thread(target=self._accept, daemon=True).start()

    def stall(self) -> None:
        """Connections stay open, and new ones are accepted, but nothing passes."""
        self._flowing.clear()

    def resume(self) -> None:
        self._flowing.set()

    def lose(self) -> None:
        """As after a failover: the open connections go silent for good, and new ones work."""
        for link in list(self.links):
            link.lost = True

    def cut(self) -> None:
        for link in list(self.links):
            link.cut()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()
        self.resume()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                link = Link(client, socket.create_connection(("127.0.0.1", self._port)))
                self.links.add(link)
                threading.Thread(target=self._serve, args=[link], daemon=True).start()

    def _serve(self, link: Link) -> None:
        client, server = link.ends
        with client, server:
            answers = threading.Thread(target=self._pass, args=[link, server, client], daemon=True)
            answers.start()
            self._pass(link, client, server)
            answers.join()
        self.links.discard(link)

    def _pass(self, link: Link, sender: socket.socket, receiver: socket.socket) -> None:
        with suppress(OSError):
            receiver.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := sender.recv(1 << 18):
                self._flowing.wait()
                if not link.lost:
                    self._count(link, len(data), from_server=sender is link.ends[1])
                    receiver.sendall(data)
        self._flowing.wait()
        link.cut()

    def _count(self, link: Link, size: int, from_server: bool) -> None:
        """Called before the bytes are passed on, so whoever has its answer sees them counted."""
        with self._counting:
            if from_server:
                self.received += size
            elif link.answered:
                self.trips += 1
            link.answered = from_server


@contextmanager
def pgbouncer(server: PostgresServer, database: ServerDatabase, size: int) -> Iterator[str]:
    """The database's URL through a pool of so many connections, in transaction mode."""
    port, folder = free_port(), server.folder
    (folder / "users").write_text(f'"{READER}" "{READER_PASSWORD}"\n"{ADMIN}" "{ADMIN_PASSWORD}"')
    (folder / "bouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={database.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_file = users\npool_mode = transaction\ndefault_pool_size = {size}\n"
    )
    command = [find_program("pgbouncer", "pgbouncer", None, ["/usr/sbin"]), "bouncer.ini"]
    user = SERVER_ACCOUNT if os.geteuid() == 0 else None
    ready = [server.program.with_name("pg_isready"), "-qh127.0.0.1", f"-p{port}"]
    with subprocess.Popen(command, user=user, cwd=folder, stderr=subprocess.DEVNULL) as bouncer:
        try:
            while bouncer.poll() is None and subprocess.run(ready).returncode:
                time.sleep(0.01)
            yield type(database)(port, database.name).url
        finally:
            bouncer.kill()
