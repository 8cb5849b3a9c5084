"""Sessions on a Spark Connect server. Only this module imports pyspark.

Each query has a session to itself. So its settings reach no one else, no list of files is left
over from an earlier query, and ending it stops its work and frees all that it uploaded.
"""

from __future__ import annotations

import atexit
import os
import re
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from copy import copy
from itertools import count
from threading import Event, Lock, local
from time import monotonic
from typing import Any

import grpc
import pyarrow as pa

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # of pandas, through which no row passes
    from pyspark.errors import PySparkException
    from pyspark.logger import PySparkLogger
    from pyspark.sql.connect import proto
    from pyspark.sql.connect.client import SparkConnectClient
    from pyspark.sql.connect.client.core import RpcDeadlines
    from pyspark.sql.connect.client.retries import DefaultPolicy
    from pyspark.sql.connect.session import SparkSession
    from pyspark.sql.pandas.types import from_arrow_schema

from thalweg.algebra.relations import Destination
from thalweg.cancellation import STOP_SECONDS, in_background
from thalweg.engines.interface import SourceOptions, Unreachable
from thalweg.engines.spark.driver.arrow_conversion import serialized
from thalweg.errors import Cancelled, DataError, Error, QueryError, SourceError

EXACT = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.decimalOperations.allowPrecisionLoss": "false",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.datetime.java8API.enabled": "true",  # or Parquet's filters miss 5 to 14 October 1582
    # It fails on a sorted union of sorted branches.
    "spark.sql.optimizer.excludedRules": (
        "org.apache.spark.sql.catalyst.optimizer.RemoveRedundantAliases"
    ),
    "spark.sql.variable.substitute": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.execution.topKSortFallbackThreshold": "1000000",  # it allocates for the limit
}
"""The settings on which the allow-list relies. They prevail over the cluster's and the user's."""

_INLINE_BYTES = 4 << 20
_CHUNK_BYTES = 16 << 20
_RETRIES = 2
_DATA_EXCEPTION = "22"  # the class of an SQLSTATE
_TOKEN = re.compile(r"(token=)[^;\s'\"]+", re.IGNORECASE)

_ending: set[Event] = set()  # one for each session that is being ended

# pyspark prints a stack for errors that are expected here, such as a name that is not Spark's.
_thread = local()
PySparkLogger.getLogger("SQLQueryContextLogger").addFilter(
    lambda _: not getattr(_thread, "calling", False)
)


class Cluster:
    """Where sessions come from: a URL, or a user's session, of which each is a copy."""

    def __init__(self, name: str, source: object, options: SourceOptions) -> None:
        self.name = name
        self.settings = {**options.settings, **EXACT}
        self.settings["spark.sql.session.timeZone"] = options.time_zone
        self._source = source  # a user's session closes its client once it is collected
        self._owned = isinstance(source, str)
        self._process = os.getpid()
        if isinstance(source, SparkSession):
            self._origin = source.client
        elif isinstance(source, str):
            patience = options.connect_timeout
            deadlines = RpcDeadlines(config=patience, release_session=patience)
            try:
                self._origin = _ours(SparkConnectClient(source, rpc_deadlines=deadlines))
            except (PySparkException, ValueError):  # whose message may repeat a token
                raise SourceError(f"{name}: write the URL as sc://host:port/;name=value") from None
        else:
            raise SourceError(
                f"{name} is a classic SparkSession. Give one that uses Spark Connect, from"
                " SparkSession.builder.remote(...), or its sc:// URL"
            )

    def in_time_zone(self, time_zone: str) -> Cluster:
        other = copy(self)
        other.settings = {**self.settings, "spark.sql.session.timeZone": time_zone}
        return other

    def new_client(self) -> SparkConnectClient:
        if os.getpid() != self._process:
            raise Unreachable(
                f"{self.name} was attached before this process was forked, and Spark's client"
                " does not survive a fork. Use the spawn start method"
            )
        if self._owned and "session_id=" not in str(self._source):
            return _ours(self._origin.newSession())
        self._origin.get_configs("spark.sql.ansi.enabled")  # a session begins at its first call
        return _ours(self._origin.clone())

    def close(self) -> None:
        if os.getpid() == self._process:
            _wait_for_sessions_to_end()
            if self._owned:
                self._origin.close()


def _end_in_background(end_session: Callable[[], None]) -> None:
    """A cluster that does not answer must hold up no one."""

    def end() -> None:
        try:
            end_session()
        finally:
            ended.set()
            _ending.discard(ended)

    _ending.add(ended := Event())
    in_background(end)


@atexit.register
def _wait_for_sessions_to_end() -> None:
    """Or their jobs would run on."""
    deadline = monotonic() + STOP_SECONDS
    for event in list(_ending):
        event.wait(max(deadline - monotonic(), 0))


def _ours(client: SparkConnectClient) -> SparkConnectClient:
    """By default a client retries for ten minutes, and is kept until the process ends."""
    client.set_retry_policies([DefaultPolicy(max_retries=_RETRIES)])
    atexit.unregister(client._on_exit)
    return client


class Session:
    """It begins on first use. Any thread may close it, which cancels what is running."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._client: SparkConnectClient | None = None
        self._configured = self._closed = False
        self._lock = Lock()
        self._named: dict[str, proto.Relation] = {}
        self._serial = count()

    def upload(self, rows: pa.Table) -> str:
        """A name by which one statement can read these rows."""
        relation = proto.Relation()
        if rows.nbytes <= _INLINE_BYTES:
            relation.local_relation.data = serialized(rows)
        else:
            step = max(1, len(rows) * _CHUNK_BYTES // rows.nbytes)
            schema = from_arrow_schema(rows.schema, prefer_timestamp_ntz=True).json()
            cached = relation.chunked_cached_local_relation
            with self._calling() as client:
                cached.schemaHash = client.cache_artifact(schema.encode())
                for start in range(0, len(rows), step):
                    cached.dataHashes.append(client.cache_artifact(serialized(rows[start:][:step])))
        return self._name("rows", relation)

    def declare_files(self, paths: Sequence[str]) -> str:
        """A name by which one statement can read these Parquet files."""
        relation = proto.Relation()
        files = relation.read.data_source
        files.format, files.options["mergeSchema"] = "parquet", "true"
        files.paths.extend(paths)
        return self._name("files", relation)

    def schema(self, sql: str) -> Any:
        with self._calling() as client:
            return client.schema(proto.Plan(root=self._relation(sql)))

    def explain(self, sql: str) -> str:
        with self._calling() as client:
            return str(client.explain_string(proto.Plan(root=self._relation(sql)), "simple"))

    def stream(self, sql: str) -> Generator[pa.Table, None, None]:
        with self._calling() as client:
            results: Any = client.to_table_as_iterator(proto.Plan(root=self._relation(sql)), {})
            with closing(results):
                yield from (result for result in results if isinstance(result, pa.Table))

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return [tuple(row.values()) for table in self.stream(sql) for row in table.to_pylist()]

    def write(
        self, sql: str, path: str, destination: Destination, options: Mapping[str, str]
    ) -> int:
        """Write files in a folder that does not exist yet, and count their rows."""
        command = proto.Command()
        write = command.write_operation
        counted = write.input.collect_metrics
        counted.input.CopyFrom(self._relation(sql))
        counted.name = "written"
        counted.metrics.add().expression_string.expression = "count(1) AS n"
        write.input.common.plan_id = 0
        write.source, write.path = destination.format, path
        write.mode = write.SAVE_MODE_ERROR_IF_EXISTS
        write.partitioning_columns.extend(destination.partitions)
        write.options.update(options)
        with self._calling() as client:
            *_, outcome = client.execute_command(command)
        return int(dict(outcome.flows)["written"]["n"])

    def close(self) -> None:
        self._closed = True
        _end_in_background(self._end)

    def _end(self) -> None:
        with self._lock:
            client, self._client = self._client, None
        if client is not None:
            with closing(client), suppress(PySparkException):  # it ends by itself in time
                client.release_session()

    def _name(self, kind: str, relation: proto.Relation) -> str:
        """Spark drops a name once it has analyzed a statement, even if another is using it."""
        name = f"thalweg_{kind}_{next(self._serial)}"
        self._named[name] = proto.Relation(
            subquery_alias=proto.SubqueryAlias(input=relation, alias=name)
        )
        return name

    def _relation(self, sql: str) -> proto.Relation:
        query = proto.Relation(sql=proto.SQL(query=sql))
        words = set(re.findall(r"thalweg_\w+", sql))
        if not (used := [named for name, named in [*self._named.items()] if name in words]):
            return query
        return proto.Relation(with_relations=proto.WithRelations(root=query, references=used))

    @contextmanager
    def _calling(self) -> Iterator[SparkConnectClient]:
        _thread.calling = True
        try:
            yield self._begun()
        except Exception as error:
            if self._closed:
                raise Cancelled(f"The query on {self._cluster.name} was cancelled") from None
            if isinstance(error, PySparkException | grpc.RpcError):
                raise _translated(self._cluster.name, error) from None
            raise
        finally:
            _thread.calling = False

    def _begun(self) -> SparkConnectClient:
        with self._lock:
            if self._closed:
                raise Cancelled
            if self._client is None:
                self._client = self._cluster.new_client()
            if not self._configured:
                self._client.config(_assignment(self._cluster.settings))
                self._configured = True
            return self._client


class Missing(QueryError):
    """There is no such table or schema."""


def _assignment(settings: Mapping[str, str]) -> proto.ConfigRequest.Operation:
    pairs = [proto.KeyValue(key=name, value=value) for name, value in settings.items()]
    return proto.ConfigRequest.Operation(set=proto.ConfigRequest.Set(pairs=pairs))


def _translated(source: str, error: Exception) -> Error:
    """Spark's first line, without its plan and its stack."""
    if isinstance(error, PySparkException):
        state, text = error.getSqlState() or "", error.getMessage() or str(error)
    else:
        state, text = "", str(error)
    details = re.search(r'details = "(.*)', f"{text} {error.__cause__}")
    first = details[1].rstrip('"') if details else text.strip().partition("\n")[0]
    message = _TOKEN.sub(r"\1***", f"{source}: {first:.600}")
    if state in ("42P01", "42704") or "REQUIRES_SINGLE_PART_NAMESPACE" in first:
        return Missing(message)
    if details:  # gRPC's own, where no answer came from Spark
        return Unreachable(message)
    return DataError(message) if state.startswith(_DATA_EXCEPTION) else SourceError(message)
