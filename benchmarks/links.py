"""Run a measurement with client and servers on plain loopback, or on a 1 Gbit/s link."""

import fcntl
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from benchmarks.lab import Lab
from testbed import REPOSITORY

T = TypeVar("T")

THROTTLE = """
export PATH="$PATH:/usr/sbin"
ip link set lo up
tc qdisc add dev lo root tbf rate 1gbit burst 256kb latency 50ms
exec "$@"
"""


class Link(StrEnum):
    LOOPBACK = "loopback"
    GIGABIT = "gigabit"


def on_link(link: Link, measure: Callable[[Lab], T]) -> T:
    """Call `measure`, which must pickle, with the link's servers.

    The slow link is the loopback of a new network namespace. Its servers end with the call.
    """
    if link is Link.LOOPBACK:
        return measure(Lab(link))
    as_user = ["--user", "--map-current-user", "--keep-caps"] if os.geteuid() else []
    with TemporaryDirectory() as folder:
        exchange = Path(folder, "call")
        exchange.write_bytes(pickle.dumps(measure))
        inside = [sys.executable, "-m", __name__, exchange]
        command = ["unshare", *as_user, "--net", "sh", "-ec", THROTTLE, "sh", *inside]
        if status := subprocess.run(command, cwd=REPOSITORY).returncode:
            raise SystemExit(status)
        return pickle.loads(exchange.read_bytes())


def _inside_namespace(exchange: Path) -> None:
    lab = Lab(Link.GIGABIT)
    lab.folder.mkdir(parents=True, exist_ok=True)
    with (lab.folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        lab.stop()  # servers that a killed run left behind are in another namespace
        try:
            measure = pickle.loads(exchange.read_bytes())
            exchange.write_bytes(pickle.dumps(measure(lab)))
        finally:
            lab.stop()


if __name__ == "__main__":
    _inside_namespace(Path(sys.argv[1]))
