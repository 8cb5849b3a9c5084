import fcntl
import os
import pty
import select
import struct
import sys
import termios
import time
from pathlib import Path
from subprocess import Popen

import pyte
import pytest

from thalweg.cli import main
from thalweg.cli.demo import make_sources

PROJECT = """
[sources]
shop = "shop.sqlite"
customers = "customers.parquet"
signups = "signups.csv"
"""


@pytest.fixture(scope="session")
def project_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    make_sources(folder)
    (folder / "thalweg.toml").write_text(PROJECT)
    return folder


@pytest.fixture(autouse=True)
def in_project(project_folder, monkeypatch, tmp_path):
    monkeypatch.chdir(project_folder)
    monkeypatch.setenv("THALWEG_HISTORY", str(tmp_path / "history"))


@pytest.fixture
def program():
    return str(Path(sys.executable).with_name("thalweg"))


@pytest.fixture
def thalweg(capsys):
    """Run the command in this process. Gives its status, output and messages."""
    return lambda *arguments: (main([str(a) for a in arguments]), *capsys.readouterr())


class Terminal:
    """A process on a pseudo-terminal, and the screen that its output draws."""

    def __init__(self, command):
        self.screen = pyte.Screen(100, 60)
        self._stream = pyte.ByteStream(self.screen)
        self._master, slave = pty.openpty()
        self.screen.write_process_input = self.type  # it answers when asked for the cursor's place
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 60, 100, 0, 0))
        environment = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "NO_COLOR")}
        self.process = Popen(
            command,
            env=environment | {"TERM": "xterm"},
            preexec_fn=lambda: os.login_tty(slave),
        )
        self._slave = slave

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def type(self, keys):
        os.write(self._master, keys.encode())

    def wait(self, wanted):
        holds = wanted if callable(wanted) else lambda text: wanted in text
        deadline = time.monotonic() + 60
        while not holds(self.text):
            assert time.monotonic() < deadline, f"{wanted} never came:\n{self.text}"
            if select.select([self._master], [], [], 0.05)[0]:
                self._stream.feed(os.read(self._master, 65536))

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._master)
        os.close(self._slave)


@pytest.fixture
def terminal(program):
    opened = []

    def start(*arguments):
        opened.append(Terminal([program, *arguments]))
        return opened[-1]

    yield start
    for each in opened:
        each.close()
