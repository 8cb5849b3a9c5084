"""Run a measurement with client and servers on plain loopback, at 1 Gbit/s, or far apart."""

import fcntl
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar
from urllib.parse import urlsplit

from benchmarks.lab import Lab
from testbed import REPOSITORY
from testbed.far_link import far_ports
from testbed.placement import Placement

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
    FAR = "far"


@contextmanager
def reached_over(link: Link, placement: Placement) -> Iterator[Placement]:
    """The placement as a client sees it. The far link is a proxy before the loopback's servers."""
    if link is not Link.FAR:
        yield placement
        return
    ports = {
        name: port for name, url in placement.databases.items() if (port := urlsplit(url).port)
    }
    with far_ports(list(ports.values())) as far:
        urls = {
            name: placement.databases[name].replace(f":{port}/", f":{far[port]}/")
            for name, port in ports.items()
        }
        yield replace(placement, databases=placement.databases | urls)


def on_link(link: Link, measure: Callable[[Lab], T]) -> T:
    """Call `measure`, which must pickle, with the link's servers.

    The gigabit link is the loopback of a new network namespace. Its servers end with the call.
    """
    if link is not Link.GIGABIT:
        return measure(Lab())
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
