"""Keep a system warm in a process of its own, which a timeout can end."""

import os
import pickle
import select
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.lab import HOME
from benchmarks.systems import System
from testbed import REPOSITORY
from testbed.placement import Placement


class Failed(Exception):
    """The system raised an error, crashed or ran out of time."""


class Worker:
    def __init__(
        self,
        system: type[System],
        placement: Placement,
        remember: bool,
        timeout: float,
        python: Path | str = sys.executable,
    ) -> None:
        self._system, self._placement, self._python = system, placement, python
        self._remember, self._timeout = remember, timeout
        self._start()

    def call(self, method: str, *arguments: object) -> Any:
        try:
            value, error = self._exchange(method, arguments, self._timeout)
        except Failed:
            self.close()
            self._start()
            raise
        if error:
            raise Failed(error)
        return value

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._replies.close()

    def _start(self) -> None:
        ours, theirs = os.pipe()
        self._process = subprocess.Popen(
            [self._python, "-c", f"from benchmarks.systems import serve; serve({theirs})"],
            stdin=subprocess.PIPE,
            pass_fds=[theirs],
            cwd=REPOSITORY,
        )
        os.close(theirs)
        self._replies = os.fdopen(ours, "rb")
        self._send((self._system, self._placement, self._remember))
        self.title, error = self._exchange("title", (), timeout=None)
        if error:
            self.close()
            raise SystemExit(f"{self._system.__name__} did not start: {error}")

    def _send(self, message: object) -> None:
        assert self._process.stdin
        pickle.dump(message, self._process.stdin)
        self._process.stdin.flush()

    def _exchange(self, method: str, arguments: tuple[object, ...], timeout: float | None) -> Any:
        try:
            self._send((method, arguments))
            if not select.select([self._replies], [], [], timeout)[0]:
                raise Failed(f"no answer in {timeout:g} s")
            return pickle.load(self._replies)
        except (EOFError, BrokenPipeError):
            raise Failed(f"the process ended with status {self._process.wait()}") from None


def peer_python() -> Path:
    """The interpreter of the peer's virtual environment, which is made on first use."""
    folder, wanted = HOME / "peer", Path(__file__).with_name("peer-requirements.txt")
    python, installed = folder / "bin" / "python", folder / wanted.name
    if not installed.exists() or installed.read_text() != wanted.read_text():
        print("Installing the peer", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", wanted], check=True)
        installed.write_text(wanted.read_text())
    return python
