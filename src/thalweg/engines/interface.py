"""What the optimizer and the executor ask of an engine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from thalweg.algebra.relations import Operator, Relation, Scan, walk
from thalweg.algebra.scalars import Buffer, Column, KeySet, Predicates, Scalar, SortKey
from thalweg.algebra.tables import Table
from thalweg.algebra.types import SqlType
from thalweg.errors import DataError, QueryError, SourceError, StaleCatalog

if TYPE_CHECKING:
    import pyarrow as pa

TINY_ROWS = 200
"""So few that each of the statements that share a request may as well read them all."""

WORTH_SHARING = 0.005
"""Estimated seconds, past which a request is shared out among a source's workers."""

JOINING_TRIPS = 1
"""A further connection of a query starts its share this many round trips after the first."""

LOCK_WAIT_SECONDS = 1
"""The longest wait for a lock, where the query at the head of its queue may be one of ours."""


@dataclass(frozen=True)
class CostProfile:
    """Seconds that one worker of an engine takes for each unit of work."""

    statement: float = 3e-4  # to start any statement, apart from the link
    scan_row: float = 5e-8
    scan_byte: float = 1e-10  # of the whole row, unless the engine is columnar
    columnar: bool = False
    lookup: float = 1.5e-6  # one descent of an index
    lookup_row: float = 1e-6  # one row reached through an index, out of storage order
    sorted_visits: float = 1.0  # the share of that which a scan pays, if it can go in storage order
    hash_joins: bool = True  # without them, a join that no index serves is quadratic
    join_row: float = 1e-7
    aggregate_row: float = 1e-7
    group: float = 4e-7
    sort_row: float = 2e-8  # per comparison
    operation: float = 1.5e-8  # one function call or aggregate step on one row
    decimal_operation: float = 6e-8
    fetch_row: float = 1.5e-7  # to send a row out and turn it into Arrow
    fetch_value: float = 5e-8
    ship_value: float = 6e-7  # to take in one value of a key set or a shipped input
    max_shipped_values: int = 200_000  # in one statement
    workers: int = 1  # how many can share a large statement
    unshared: float = 0.0  # the share by which work is slower when only the source divides it
    latency: float = 0.0  # of one round trip
    bandwidth: float = float("inf")  # bytes per second
    memory: int | None = None  # bytes, past which it spills; weighed only against a cluster
    zone_operation: float = 0.0  # added to an operation that puts an instant on a zone's calendar
    partition: float = 0.0  # to plan and open one partition of a table
    cached_groups: float = 100_000  # with this many, each row's group is fetched from memory
    boxed_sums: bool = False  # a sum of decimals is held apart from its group, and is as large

    def is_worth_sharing(self, cost: float) -> bool:
        """Whether further connections would speed up a fetch of this estimated cost.

        Half of the work must outlast their late start. The cost includes a round trip of its own.
        """
        return cost > WORTH_SHARING + (2 * JOINING_TRIPS + 1) * self.latency


Visible = Sequence[str] | Mapping[str, str]
"""Folders that a cluster sees under the same name as the client, or each with its name there."""


@dataclass(frozen=True)
class SourceOptions:
    """What a user may say about one database."""

    time_zone: str = "UTC"
    max_connections: int = 4
    connect_timeout: float = 10.0
    settings: Mapping[str, str] = field(default_factory=dict)  # last for one transaction
    # DuckDB types, by "table.column", "schema.table.column" or the source's name for a type
    types: Mapping[str, str] = field(default_factory=dict)
    visible: Visible = ()


@dataclass(frozen=True)
class Request:
    """A fragment for one engine to run. Its leaves are scans, and reads of shipped buffers.

    If its top is a `Sort`, the fetch must be one part that yields the rows in that order.
    """

    relation: Relation
    columns: tuple[Column, ...]
    rows: float = 0.0  # estimated
    cost: float = 0.0  # estimated seconds, transfer included
    # Columns are in the order of the `Read`, and of the keys. A key set that is missing was
    # dropped for its size. None is empty, and keys are sorted.
    shipped: Mapping[Buffer, pa.Table] = field(default_factory=dict)
    keys: Mapping[KeySet, pa.Table] = field(default_factory=dict)
    probed: frozenset[Relation] = frozenset()  # scans that were costed as probes of an index
    # No later request will be made of this snapshot, so its transaction may end in the same
    # message. Set it only if the parts of every earlier request have been read to their end.
    last: bool = False

    @cached_property
    def leaves(self) -> list[Relation]:
        return [node for node in walk(self.relation) if not node.inputs]


class IndexWalk(NamedTuple):
    """How a source finds the first rows of a scan through an index."""

    sought: Predicates = ()  # the scan's predicates that say where to walk. The others drop rows
    # Set if a first walk finds a cutoff. Rows that tie with that on this scalar are all read.
    tied_by: Scalar | None = None
    looks_up_cutoff: bool = False  # in a statement of its own, and so a round trip


class KeyValues(NamedTuple):
    """Some values of a table's unique column."""

    key: Column
    values: tuple[Any, ...]


class TableName(NamedTuple):
    """As a query writes it."""

    name: str
    schema: str | None = None


class WantedSample(NamedTuple):
    """Rows on which to try conditions: those of a table that have these keys, or else any."""

    table: Table
    keys: KeyValues | None = None


class Unshippable(Exception):
    """Some value, or a statement so large, cannot be sent to an engine, so the work stays local."""


class Unreachable(SourceError):
    """The source as a whole cannot be opened, or has stopped answering."""


class Detached(StaleCatalog):
    """The engine was closed after the query was planned. Another may have its name by now."""


class Rescaled(StaleCatalog, DataError):
    """A value did not fit a column's inferred scale. The next plan has a type that holds it."""


class Resized(StaleCatalog):
    """A table is far from the size that was planned on. The plan is still right, if slow.

    A source raises it once at most for one statement, so trying again always comes to an end.
    """


class LockWait(StaleCatalog):
    """A limited wait for a lock ran out. The query lets go of everything, and starts again."""


@dataclass(eq=False)
class OpenResult:
    """A result that is fetched only as fast as it is read, and so holds on to a connection."""

    query: str
    paused_since: float | None = None  # when the fetch began to wait for the reader


Batches: TypeAlias = "Generator[pa.RecordBatch, None, None]"


class Part(NamedTuple):
    """A share of a fetch. Nothing runs until `batches` is iterated; closing it stops the work."""

    text: str  # what is sent
    batches: Callable[[], Batches]


class Fetch(NamedTuple):
    """The answer to a request: parts that may be read at once, each from its own thread."""

    schema: pa.Schema  # a field per requested column, or one filler if there is none
    decoders: tuple[str, ...]  # DuckDB SQL that turns each field, {0}, into its column's type
    parts: Sequence[Part]
    lookups: Sequence[str] = ()  # statements that were sent already, in order to write the parts


class Snapshot(ABC):
    """One query's read-only view of one source. Its methods may be called from any thread."""

    # If true, `verify` need not be called. The checks travel with the first statement, and
    # `fetch` or that statement's part raises `StaleCatalog` and its kin before any row. The
    # snapshot is taken only then, so read a part before returning a result to the user.
    verifies_on_fetch = False
    # If true, `cancel` at once ends every wait of its methods and its parts. They may then be
    # run on the thread of the user's call, which a timeout has to get back.
    stops_promptly = False

    @abstractmethod
    def fetch(self, request: Request) -> Fetch:
        """Prepare to run a fragment. Parts wait their turn where connections are few."""

    @property
    def contended(self) -> bool:
        """Whether another query waits for a connection, so that a paused fetch should go on."""
        return False

    def held_by(self, result: OpenResult) -> None:  # noqa: B027
        """Take note of what keeps it open, to name that to a query that it holds up."""

    def limit_lock_waits(self) -> None:  # noqa: B027
        """Raise `LockWait` after `LOCK_WAIT_SECONDS`. Called first, if at all."""

    def may_take_long(self) -> None:  # noqa: B027
        """Leave room for brief queries. Called first, if at all."""

    def reserve(self) -> None:  # noqa: B027
        """Wait for a connection of the pool, and send nothing on it. Only with `verifies_on_fetch`.

        A query reserves its sources in one order, so that no two queries wait for each other.
        """

    def verify(self) -> None:  # noqa: B027
        """Raise `StaleCatalog`, and forget them, if the tables no longer are as they were planned.

        Called once, before any fetch. With `verifies_on_fetch`, it may be called at any time or
        never, and takes the snapshot if no statement has yet.
        """

    def cancel(self) -> None:  # noqa: B027
        """Stop whatever is running. Parts being read, or read later, raise `Cancelled`."""

    def close(self) -> None:  # noqa: B027
        """End the transaction and give the connections back."""


CAPABILITIES = (
    "keeps_order",
    "takes_outside_work",
    "parallelizes_statements",
    "counts_shipped_rows",
)
"""The names of the flags by which an `Engine` says what it can do."""


class Engine(ABC):
    """One attached source, and a convention of the search. It connects on first use."""

    kind = "engine"  # shown in plans

    # Capabilities. Each is false unless an engine says otherwise.
    keeps_order = False  # a request with a `Sort` at its top is fetched as one stream, in order
    takes_outside_work = False  # it is offered work on other engines' tables, as a cluster is
    parallelizes_statements = False  # it shares each statement out among its own workers
    counts_shipped_rows = False  # its own planner knows how many rows were shipped to it

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    @abstractmethod
    def profile(self) -> CostProfile:
        """Its speed and its link's. Measured once, outside the search."""

    @abstractmethod
    def table(self, name: str, schema: str | None = None) -> Table | None:
        """Look a table up, ignoring case, with its statistics. Hits are cached; misses are not."""

    @abstractmethod
    def table_names(self) -> list[tuple[str | None, str]]:
        """The schema and name of every table and view. The default schema is None."""

    @abstractmethod
    def runs(self, operator: Operator) -> bool:
        """Whether it gives DuckDB's answer for this operator and its scalars, inputs aside."""

    @abstractmethod
    def evaluates(self, scalar: Scalar) -> bool:
        """Whether it gives DuckDB's answer for this scalar, which may be a `KeyFilter`."""

    @abstractmethod
    def snapshot(self, tables: Sequence[Table]) -> Snapshot:
        """Begin a query that reads these tables."""

    def in_time_zone(self, time_zone: str) -> Engine | None:
        """The same source, on the same connections, for sessions in another time zone.

        With None, the source is opened once more for each zone.
        """
        return None

    def tables_named(self, names: Sequence[TableName]) -> Mapping[TableName, Table]:
        """Those that exist, of all the tables that a statement may want of this source."""
        return {name: table for name in names if (table := self.table(*name)) is not None}

    def must_ask_for(self, name: TableName) -> bool:
        """Whether looking it up would wait for a server. Such engines are asked at one time."""
        return False

    def accepts(self, type: SqlType) -> bool:
        """Whether values of this type can be shipped to it."""
        return False

    def indexed(self, table: Table, scalar: Scalar) -> bool:
        """Whether an index finds the rows in which a scalar over the table has a given value."""
        return (
            isinstance(scalar, Column)
            and scalar.field is not None
            and any(index[0] == scalar.field.name for index in table.indexes)
        )

    def index_gives_order(self, table: Table, order: Sequence[SortKey]) -> bool:
        """Whether a scan that is sorted by these columns of the table can just read an index."""
        return False

    def index_walk(self, scan: Scan, order: Sequence[SortKey]) -> IndexWalk | None:
        """How an index finds a scan's first rows in this order, if one does."""
        return IndexWalk() if self.indexed(scan.table, order[0].column) else None

    def can_price_fetch(self, table: Table) -> bool:
        """Whether the time to read all of a table can be foretold from its size and the profile."""
        return False

    def lacks(self, sample: WantedSample) -> bool:
        """Whether `selectivity`, or for keys `rows_pass`, has no answer before `fetch_samples`."""
        return False

    def fetch_samples(self, samples: Sequence[WantedSample]) -> None:  # noqa: B027
        """Fetch and keep all that one query `lacks`, if they come quickly."""

    @property
    def has_measured_link(self) -> bool:
        """If not, the first large query calls `fetch_samples`, which measures the bandwidth."""
        return True

    def selectivity(self, scan: Scan, predicates: Iterable[Scalar]) -> float | None:
        """The share of a sample of the table that passes."""
        return None

    def rows_pass(
        self, scan: Scan, predicates: Iterable[Scalar], rows: KeyValues
    ) -> Sequence[bool] | None:
        """For each of a few keys, whether it has a row that passes, if that is cheap to learn."""
        return None

    def sees(self, path: str) -> bool:
        """Whether a cluster can read and write a path of the client's. It asks no server."""
        return False

    def mirror(self, table: Table) -> Table | None:
        """A table of its own over a local table's files, with the fields that it reads alike."""
        return None

    def describe(self, request: Request) -> str:
        """What would be sent for a request, with names in place of keys and shipped rows."""
        return ""

    def native(self, sql: str) -> Table:
        """A table defined by a query in the source's own dialect."""
        raise QueryError(f"{self.name} cannot run native queries")

    def close(self) -> None:  # noqa: B027
        """Close every connection."""


def capabilities_of(engine: Engine | type[Engine]) -> list[str]:
    return [capability for capability in CAPABILITIES if getattr(engine, capability)]
