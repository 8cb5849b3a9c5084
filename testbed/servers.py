"""PostgreSQL and MySQL servers, started from installed binaries on a free loopback port."""

import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import psycopg
import pymysql

from testbed.databases import (
    ADMIN,
    ADMIN_PASSWORD,
    READER,
    READER_PASSWORD,
    Database,
    MySqlDatabase,
    PostgresDatabase,
    ServerDatabase,
    SqliteDatabase,
)

__all__ = ["Database", "MySqlServer", "NotInstalled", "PostgresServer", "SqliteDatabase"]

START_SECONDS = 120
SERVER_ACCOUNT = "nobody"  # neither server runs as root


class NotInstalled(Exception):
    """A program that the testbed needs is not on this machine."""


class Server(ABC):
    """A server that can be stopped, killed and started again on the same port and data.

    With no `folder`, the data is temporary and `close` deletes it. A `folder` is kept, and
    `start` adopts a server that is already running from it. `binaries` is a folder of programs
    to use in place of the system's.
    """

    database_class: ClassVar[type[ServerDatabase]]
    system_database: ClassVar[str]
    stop_signal: ClassVar[signal.Signals]
    pid_file: ClassVar[str]

    def __init__(
        self,
        settings: Mapping[str, object] | None = None,
        *,
        folder: Path | None = None,
        binaries: Path | str | None = None,
    ) -> None:
        self.settings = dict(settings or {})
        self.program = self._find_program(binaries)
        self._temporary = folder is None
        self._process: subprocess.Popen[bytes] | None = None
        self.folder = (folder or Path(tempfile.mkdtemp(prefix="thalweg-"))).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        if os.geteuid() == 0:
            shutil.chown(self.folder, SERVER_ACCOUNT)
            if subprocess.run(["test", "-w", self.folder], user=SERVER_ACCOUNT).returncode:
                raise PermissionError(
                    f"Servers run as {SERVER_ACCOUNT}, which cannot reach {self.folder}. "
                    "Set TMPDIR for tests, or THALWEG_BENCHMARKS, to a folder that it can."
                )
        self.data = self.folder / "data"
        self.log = self.folder / "log"
        port_file = self.folder / "port"
        if not port_file.exists():
            port_file.write_text(str(free_port()))
        self.port = int(port_file.read_text())
        self.admin = self.database(self.system_database)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def pid(self) -> int | None:
        """The running server's process id."""
        with suppress(OSError, ValueError, IndexError):
            pid = int((self.data / self.pid_file).read_text().split()[0])
            if str(self.data) in _command_line(pid):
                return pid
        return None

    def start(self) -> Self:
        if self.pid is None:
            if not self.data.exists():
                self._initialize()
            self._process = self._spawn(self._command())
            try:
                self._wait_until_ready(self._process)
            except BaseException:
                self._process.kill()  # it is in its own session, so it would outlive the tests
                raise
        return self

    def stop(self) -> None:
        """Shut down cleanly, ending open connections."""
        if pid := self.pid:
            os.kill(pid, self.stop_signal)
            self._wait_for_exit([pid])

    def kill(self) -> None:
        """End the server and its children at once, as a crash would."""
        if pid := self.pid:
            os.kill(pid, signal.SIGSTOP)  # so that it starts no more children
            children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout
            family = [*map(int, children.split()), pid]
            for member in family:
                with suppress(ProcessLookupError):
                    os.kill(member, signal.SIGKILL)
            self._wait_for_exit(family)

    def close(self) -> None:
        self.stop()
        if self._temporary:
            shutil.rmtree(self.folder)

    def database(self, name: str) -> ServerDatabase:
        """A database that exists already."""
        return self.database_class(self.port, name)

    def create_database(self, name: str | None = None) -> ServerDatabase:
        """An empty database, in which the reader may select from every table, now and later."""
        database = self.database(name or f"test_{uuid.uuid4().hex[:12]}")
        self._create(database)
        return database

    @abstractmethod
    def drop_database(self, name: str) -> None: ...

    @abstractmethod
    def _create(self, database: ServerDatabase) -> None: ...

    @abstractmethod
    def _find_program(self, binaries: Path | str | None) -> Path: ...

    @abstractmethod
    def _initialize(self) -> None: ...

    @abstractmethod
    def _command(self) -> list[Any]: ...

    def _spawn(self, command: list[Any], stdin: int | None = None) -> subprocess.Popen[bytes]:
        with self.log.open("ab") as log:
            return subprocess.Popen(
                command,
                stdin=stdin or subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                user=SERVER_ACCOUNT if os.geteuid() == 0 else None,
                start_new_session=True,
            )

    def _run(self, command: list[Any], text: str = "") -> None:
        process = self._spawn(command, subprocess.PIPE)
        process.communicate(text.encode())
        if process.returncode:
            shutil.rmtree(self.data, ignore_errors=True)
            raise RuntimeError(f"{command[0]} failed:\n{self.log.read_text()[-2000:]}")

    def _write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.write_text(text)
        path.chmod(0o644)
        return path

    def _wait_until_ready(self, process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(psycopg.OperationalError, pymysql.OperationalError):
                self.admin.execute("SELECT 1")
                return
            time.sleep(0.03)
        raise RuntimeError(f"{self.program} did not start:\n{self.log.read_text()[-2000:]}")

    def _wait_for_exit(self, pids: list[int]) -> None:
        if self._process:
            self._process.wait()
        while any(map(_command_line, pids)):
            time.sleep(0.02)


class PostgresServer(Server):
    """PostgreSQL. From 15 on, its databases sort by ICU's en-US, and so unlike DuckDB.

    THALWEG_POSTGRES may name a folder of programs to use in place of the system's.
    """

    database_class = PostgresDatabase
    system_database = "postgres"
    stop_signal = signal.SIGINT
    pid_file = "postmaster.pid"

    @cached_property
    def version(self) -> int:
        """The major version."""
        banner = subprocess.check_output([self.program, "--version"], text=True)
        return int(re.findall(r"\d+", banner)[0])

    def encoded_as(self, encoding: str) -> str:
        """The options of CREATE DATABASE for another encoding than UTF-8."""
        options = f"ENCODING '{encoding}' LC_COLLATE 'C' LC_CTYPE 'C' TEMPLATE template0"
        return f"{options} LOCALE_PROVIDER libc" if self.version >= 15 else options

    def drop_database(self, name: str) -> None:
        drop = f"DROP DATABASE IF EXISTS {self.admin.quote(name)}"
        if self.version >= 13:
            self.admin.execute(f"{drop} WITH (FORCE)")
        else:
            sessions = f"pg_stat_activity WHERE datname = '{name}'"
            self.admin.execute(f"SELECT pg_terminate_backend(pid) FROM {sessions}")
            self.admin.execute(drop)

    def _create(self, database: ServerDatabase) -> None:
        self.admin.execute(f"CREATE DATABASE {database.quote(database.name)}")
        database.execute(
            f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {READER};"
            f"ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO {READER};"
            f"REVOKE TEMPORARY ON DATABASE {database.quote(database.name)} FROM PUBLIC"
        )

    def _find_program(self, binaries: Path | str | None) -> Path:
        binaries = binaries or os.environ.get("THALWEG_POSTGRES")
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        return find_program("postgres", "postgresql", binaries, debian)

    def _initialize(self) -> None:
        password = self._write("password", ADMIN_PASSWORD)
        options = "--auth=scram-sha-256 --encoding=UTF8 --locale=C.UTF-8 --no-sync"
        options += f" --username={ADMIN}"
        if self.version >= 15:
            options += " --locale-provider=icu --icu-locale=en-US"
        initdb = self.program.with_name("initdb")
        self._run([initdb, "-D", self.data, f"--pwfile={password}", *options.split()])
        self._run(
            [self.program, "--single", "-F", "-D", self.data, self.system_database],
            f"CREATE ROLE {READER} LOGIN PASSWORD '{READER_PASSWORD}'\n",
        )

    def _command(self) -> list[Any]:
        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "fsync": "off",
            "full_page_writes": "off",
            **self.settings,
        }
        return [self.program, "-D", self.data, *(f"--{k}={v}" for k, v in settings.items())]


class MySqlServer(Server):
    """MariaDB, or Oracle's MySQL when `binaries` is the folder of its `mysqld`."""

    database_class = MySqlDatabase
    system_database = "mysql"
    stop_signal = signal.SIGTERM
    pid_file = "server.pid"

    @property
    def is_mariadb(self) -> bool:
        return self.program.name == "mariadbd"

    def drop_database(self, name: str) -> None:
        # An open transaction would hold the drop up.
        sessions = f"SELECT id FROM information_schema.processlist WHERE db = '{name}'"
        for (session,) in self.admin.execute(sessions):
            with suppress(pymysql.MySQLError):
                self.admin.execute(f"KILL {session}")
        self.admin.execute(f"DROP DATABASE IF EXISTS {self.admin.quote(name)}")

    def _create(self, database: ServerDatabase) -> None:
        name = database.quote(database.name)
        self.admin.execute(f"CREATE DATABASE {name}; GRANT SELECT ON {name}.* TO {READER}")

    def _find_program(self, binaries: Path | str | None) -> Path:
        return find_program("mysqld", "mariadb-server", binaries, [Path("/usr/sbin")])

    def _initialize(self) -> None:
        options = ["--no-defaults", f"--datadir={self.data}", f"--tmpdir={self.folder}"]
        if self.is_mariadb:
            installer = self.program.parent.parent / "bin" / "mariadb-install-db"
            self._run([installer, *options, "--skip-test-db", "--innodb-log-file-size=8M"])
        else:
            self._run([self.program, *options, "--initialize-insecure"])

    def _command(self) -> list[Any]:
        accounts = (
            f"CREATE USER IF NOT EXISTS {ADMIN} IDENTIFIED BY '{ADMIN_PASSWORD}';\n"
            f"GRANT ALL ON *.* TO {ADMIN} WITH GRANT OPTION;\n"
            f"CREATE USER IF NOT EXISTS {READER} IDENTIFIED BY '{READER_PASSWORD}';\n"
        )
        settings = {
            "datadir": self.data,
            "tmpdir": self.folder,  # a starting server deletes any temporary table found there
            "port": self.port,
            "bind-address": "127.0.0.1",
            "socket": "server.sock",
            "pid-file": self.pid_file,
            "init-file": self._write("accounts.sql", accounts),
            "character-set-server": "utf8mb4",
            "local-infile": 1,
            "skip-name-resolve": 1,
            "innodb-flush-log-at-trx-commit": 0,
            **({} if self.is_mariadb else {"mysqlx": "OFF"}),
            **self.settings,
        }
        return [self.program, "--no-defaults", *(f"--{k}={v}" for k, v in settings.items())]


@contextmanager
def throwaway_databases() -> Iterator[dict[str, Database]]:
    """An empty database of each engine, by the engine's name."""
    with (
        PostgresServer() as postgres,
        MySqlServer() as mysql,
        tempfile.TemporaryDirectory() as folder,
    ):
        yield {
            "postgres": postgres.create_database(),
            "mysql": mysql.create_database(),
            "sqlite": SqliteDatabase(Path(folder, "source.sqlite")),
        }


def find_program(
    name: str, package: str, binaries: Path | str | None, usual_folders: list[Path]
) -> Path:
    """A program in `binaries` if that is given, else on the PATH or where Debian puts it."""
    folders = [binaries] if binaries else [*os.get_exec_path(), *usual_folders]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    if found is None:
        raise NotInstalled(f"{name} is not installed (Debian's package is {package})")
    return Path(found).resolve()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _command_line(pid: int) -> str:
    """Empty once the process has ended."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_text()
    except OSError:
        return ""
