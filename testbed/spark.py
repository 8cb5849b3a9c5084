"""A Spark Connect server from the pyspark package, with every port on loopback and no UI."""

import atexit
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Self

import pyarrow.dataset

from testbed.databases import Database, Rows, Table
from testbed.servers import START_SECONDS, NotInstalled, find_program, free_port

TPCH_LAYOUT = {"spark": ["orders", "lineitem"], "postgres": ["partsupp"]}
LOOPBACK = "127.0.0.1"
_PRIVATE = {
    "spark.ui.enabled": "false",
    "spark.driver.host": LOOPBACK,
    "spark.driver.bindAddress": LOOPBACK,
    "spark.connect.grpc.binding.address": LOOPBACK,
}
TINY_QUERIES = {
    "spark.sql.shuffle.partitions": 1,
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.leafNodeDefaultParallelism": 1,
    "spark.sql.maxPlanStringLength": 1000,
    "spark.sql.ui.explainMode": "simple",
    "spark.broadcast.compress": "false",
    "spark.shuffle.compress": "false",
    "spark.buffer.pageSize": "1m",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=400m"
    " -XX:+UseSerialGC -Xms2g -Xmn1g -XX:MetaspaceSize=500m",
}
"""On a few rows, compiling and scheduling take far longer than the work."""
CONTRARY = {
    "spark.sql.ansi.enabled": "false",
    "spark.sql.session.timeZone": "Pacific/Chatham",
    "spark.sql.parser.escapedStringLiterals": "true",
}
"""Defaults of a cluster that must not show in any answer."""


def spark_home() -> Path:
    if (package := find_spec("pyspark")) is None or package.origin is None:
        raise NotInstalled("pyspark is not installed (the extra is thalweg[spark])")
    find_program("java", "default-jre-headless", None, [])
    return Path(package.origin).parent


def open_session(url: str) -> Any:
    """One that is still open when the interpreter shuts down waits for ever on gRPC's threads."""
    from pyspark.sql.connect.session import SparkSession

    session = SparkSession(url)
    atexit.register(session.client.close)
    return session


class SparkServer:
    """Its catalog is in memory, and its tables are in a temporary folder."""

    def __init__(self, settings: Mapping[str, object] = TINY_QUERIES | CONTRARY) -> None:
        self._home = spark_home()
        self.folder = Path(tempfile.mkdtemp(prefix="thalweg-spark-"))
        self.port = free_port()
        self.url = f"sc://{LOOPBACK}:{self.port}"
        self._settings = {
            "spark.master": "local[2]",
            "spark.driver.memory": "3g",
            "spark.local.dir": self.folder,
            "spark.sql.warehouse.dir": self.folder / "warehouse",
            "spark.connect.grpc.binding.port": self.port,
            "spark.log.level": "ERROR",
            **settings,
            **_PRIVATE,
        }

    def __enter__(self) -> Self:
        command = [self._home / "bin" / "spark-submit"]
        for name, value in self._settings.items():
            command += ["--conf", f"{name}={value}"]
        command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
        environment = {
            "SPARK_HOME": str(self._home),
            "SPARK_LOCAL_IP": LOOPBACK,
            "PYSPARK_PYTHON": sys.executable,
        }
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=os.environ | environment,
            )
        self._wait_until_ready()
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait()
        shutil.rmtree(self.folder)

    def create_database(self) -> "SparkDatabase":
        return SparkDatabase(self.url)

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if not probe.connect_ex((LOOPBACK, self.port)):
                    return
            time.sleep(0.1)
        self.process.kill()
        raise RuntimeError(f"Spark did not start:\n{(self.folder / 'log').read_text()[-2000:]}")


class SparkDatabase(Database):
    """The default schema of a server, which all its users share."""

    quote_mark = "`"
    type_names: ClassVar = {}

    def __init__(self, url: str) -> None:
        self.url = self.admin_url = url

    @cached_property
    def session(self) -> Any:
        session = open_session(self.url)
        session.conf.set("spark.sql.ansi.enabled", "true")
        session.conf.set("spark.sql.parser.escapedStringLiterals", "false")
        session.conf.set("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
        return session

    def execute(self, sql: str) -> Rows:
        """Statements end at each semicolon, even one in quotes."""
        results = [self.session.sql(each) for each in sql.split(";") if each.strip()]
        return [tuple(row) for row in results[-1].collect()]

    def load(
        self,
        name: str,
        table: Table,
        primary_key: Sequence[str] = (),
        indexes: Sequence[Sequence[str] | str] = (),
        analyze: bool = True,
    ) -> None:
        """Spark has neither keys nor indexes. The table of a file is that file, in place."""
        self.execute(f"DROP TABLE IF EXISTS {self.quote(name)}")
        self._fill(self.quote(name), table)
        if analyze:
            self._analyze(self.quote(name))

    def _fill(self, target: str, table: Table) -> None:
        if isinstance(table, pyarrow.dataset.FileSystemDataset):
            [file] = table.files
            self.execute(f"CREATE TABLE {target} USING parquet LOCATION '{file}'")
        else:
            self.session.createDataFrame(table).write.saveAsTable(target)

    def _analyze(self, target: str) -> None:
        self.execute(f"ANALYZE TABLE {target} COMPUTE STATISTICS")
