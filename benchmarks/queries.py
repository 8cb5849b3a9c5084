"""Each workload's queries. Those of TPC-H and TPC-DS come with DuckDB's extensions for them."""

import json
import subprocess

from benchmarks.lab import HOME
from benchmarks.workers import peer_python
from testbed import REPOSITORY
from testbed.workloads import Workload


def queries_of(workload: Workload) -> dict[str, str]:
    """SQL by name. Empty for a workload that is kept beside the repository, if it is not there."""
    if not workload.extension:
        return workload.queries
    saved = HOME / "queries" / f"{workload.extension}.json"
    if not saved.exists():
        # The extensions are packaged for the peer's DuckDB, and not for ours.
        code = f"from benchmarks.systems import print_queries as p; p({workload.extension!r})"
        listing = subprocess.check_output([peer_python(), "-c", code], cwd=REPOSITORY)
        saved.parent.mkdir(exist_ok=True)
        saved.write_bytes(listing)
    return {f"q{number:02}": sql for number, sql in json.loads(saved.read_text())}


def why_absent(workload: Workload) -> str:
    return f"The {workload.name} queries are read from {workload.pattern}, and are not there."
