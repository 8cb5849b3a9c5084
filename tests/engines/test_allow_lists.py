"""Whatever an engine agrees to run gives DuckDB's answer on edge values.

Nothing here names a function, so an entry cannot be added to an allow-list untested.
"""

import os
import random
from collections import defaultdict
from contextlib import closing, contextmanager, suppress
from itertools import product
from math import ceil, isfinite, sqrt, ulp

import duckdb
import pyarrow as pa
import pytest

import thalweg
from testbed.answers import WrongAnswer, check_rows
from testbed.servers import SqliteDatabase
from tests.engines.edges.calls import Calls, literals
from tests.engines.edges.sources import SOURCES, Edges
from tests.engines.fragments import key_filter, read_of, rows_of, run, scan_of
from thalweg.algebra.relations import (
    Aggregate,
    Join,
    JoinKind,
    Limit,
    Project,
    SetKind,
    SetOperation,
    Window,
)
from thalweg.algebra.runtime_filters import Span, filter_by, has_ranges
from thalweg.algebra.scalars import (
    VARIANCES,
    AggregateCall,
    Column,
    Literal,
    SortKey,
    Verbatim,
    predicate,
)
from thalweg.algebra.types import BIGINT, BOOLEAN, DOUBLE, INTEGER, Family, sql_type
from thalweg.algebra.windows import (
    BoundKind,
    Direction,
    Frame,
    WindowCall,
    WindowOperands,
    WindowSpec,
)
from thalweg.engines.interface import Request, Unshippable
from thalweg.engines.sql.dialect.range_sets import merged
from thalweg.engines.sql.writing.splitting import shares
from thalweg.engines.sql.writing.writer import FromItem
from thalweg.execution.key_sets import bounds_query

CALLS_PER_ENTRY = int(os.environ.get("THALWEG_CALLS_PER_ENTRY", "6"))
SLOW_SHARE = float(os.environ.get("THALWEG_SLOW_SHARE", "0.2"))
CALLS_AT_ONCE = 40


@pytest.fixture(scope="module", params=product(SOURCES, ["America/New_York", "UTC"]), ids="-".join)
def edges(request, tmp_path_factory):
    name, zone = request.param
    source = SOURCES[name]
    if source.server:
        database = request.getfixturevalue(source.server).create_database()
    else:
        database = SqliteDatabase(tmp_path_factory.mktemp(name) / "edges.sqlite")
    edges = Edges(source, database, zone)
    with closing(edges.engine):
        yield edges


class Faults(list):
    """Collects every difference, so that one run shows them all."""

    @contextmanager
    def noting(self, subject):
        try:
            yield
        except (WrongAnswer, thalweg.Error, duckdb.Error) as error:
            self.append(f"{subject!r:.300}: {error!s:.400}")

    def check(self):
        if self:
            pytest.fail("\n".join(self), pytrace=False)


@pytest.fixture
def faults():
    return Faults()


def compare(edges, relation, columns, expected=None, **request):
    if expected is None:
        expected = rows_of(edges.local(relation, columns))
    rows = run(edges.engine, relation, columns, **request)
    if len(rows) != len(expected) or set(rows) != set(expected) or len(set(rows)) < len(rows):
        check_rows(rows, expected)


def of_interest(edges, families):
    """The second run, in UTC, repeats only what a time zone can change."""
    return edges.zone != "UTC" or Family.TIMESTAMPTZ in families


def operands(edges):
    return [column for column in edges.side("a") if of_interest(edges, [column.type.family])]


def affordable(edges, cases):
    """All the cases, or a share of them for an engine that is slow to start a statement."""
    cases = list(cases)
    count = ceil(len(cases) * SLOW_SHARE)
    return random.Random(len(cases)).sample(cases, count) if edges.slow else cases


def computable_rows(edges, scalar):
    """A scan of the rows on which DuckDB computes a scalar, or None if there are none."""
    id, value = edges.columns["id"], Column("value", scalar.type)
    try:
        edges.local(Project(edges.scan, ((value, scalar),)), [value]).to_arrow_table()
        return edges.scan
    except duckdb.Error:
        works = Verbatim("(TRY({0}) IS NOT NULL)", [scalar], BOOLEAN)
    ids = edges.local(edges.scan.replace(predicates=(works,)), [id]).fetchall()
    among = predicate("in", id, *(Literal(number, id.type) for (number,) in ids))
    return edges.scan.replace(predicates=(among,)) if ids else None


def check_call(edges, call):
    """Whether it could be compared: as a value, and also as a condition if it is one."""
    id, bunch, value = edges.columns["id"], edges.columns["bunch"], Column("value", call.type)
    aggregates = isinstance(call, AggregateCall)
    scan = computable_rows(edges, (call.args or [id])[0] if aggregates else call)
    if scan is None:
        return False
    if aggregates:
        relation = Aggregate(scan, ((bunch, bunch),), ((value, call),))
        try:
            expected = rows_of(edges.local(relation, [bunch, value]))
        except duckdb.OutOfRangeException:
            return False
        if call.name in ("sum", "avg") and call.args[0].type is DOUBLE:
            check_rounded(edges, relation, [bunch, value], expected)
        elif call.name in VARIANCES:
            spread = sqrt if call.name.startswith("var") else float
            check_rounded(edges, relation, [bunch, value], expected, spread)
        else:
            compare(edges, relation, [bunch, value], expected)
        return True
    compare(edges, Project(scan, ((value, call),)), [id, value])
    if call.type is BOOLEAN:
        compare(edges, scan.replace(predicates=(*scan.predicates, call)), [id])
    return True


def check_rounded(edges, aggregate, columns, expected, in_units=float):
    """A sum is rounded at the size of its terms, however far they cancel.

    Of 1e300, -1 and -1e300, DuckDB's is 0. SQLite compensates since 3.43, and gives the true -1.
    So is a deviation: DuckDB finds none between 2^53 and 2^53 + 1, which it reads as doubles.
    """
    (bunch, value), wanted = columns, dict(expected)
    terms = Project(aggregate.input, ((value, dict(aggregate.aggregates)[value].args[0]),))
    sizes = defaultdict(list)
    for key, term in rows_of(edges.local(terms, [bunch, value])):
        sizes[key].append(abs(float(term)) if term and isfinite(term) else 0)

    def unrounded(key, total):
        if total is None or wanted.get(key) is None:
            return total
        rounding = len(sizes[key]) * ulp(max(sizes[key]))
        return wanted[key] if abs(in_units(total) - in_units(wanted[key])) <= rounding else total

    rows = run(edges.engine, aggregate, columns)
    check_rows([(key, unrounded(key, total)) for key, total in rows], expected)


def check_together(edges, calls):
    """Calls that work on every row: one statement for their values, and one for the conditions."""
    id, number = edges.columns["id"], Column("number", BIGINT)
    values = [(Column("value", call.type), call) for call in calls]
    compare(edges, Project(edges.scan, tuple(values)), [id, *dict(values)])
    if conditions := affordable(edges, [call for call in calls if call.type is BOOLEAN]):
        scans = [
            Project(edges.scan.replace(predicates=(call,)), ((number, Literal(n, BIGINT)),))
            for n, call in enumerate(conditions)
        ]
        outputs = Column("number", BIGINT), Column("id", id.type)
        union = SetOperation(tuple(scans), SetKind.UNION_ALL, outputs, ((number, id),) * len(scans))
        compare(edges, union, outputs)


def test_every_column_arrives_exact(edges):
    compare(edges, edges.scan, edges.scan.columns)


def test_every_entry(edges, faults):
    calls, together = Calls(edges), []
    for entry in edges.engine.dialect.allow_list:
        if of_interest(edges, frozenset().union(*entry.arguments, entry.result or ())):
            compared, known = False, len(faults)
            drawn = calls.exercising(entry, CALLS_PER_ENTRY)
            if edges.slow:
                plain = [call for call in drawn if not isinstance(call, AggregateCall)]
                total = [call for call in plain if computable_rows(edges, call) is edges.scan]
                drawn = affordable(edges, [call for call in drawn if call not in total])
                together, compared = together + total, bool(total)
            for call in drawn:
                with faults.noting((call, [arg.type for arg in call.args], call.type)):
                    compared |= check_call(edges, call)
            if not compared and len(faults) == known:
                faults.append(f"no call exercises {entry}")
    for start in range(0, len(together), CALLS_AT_ONCE):
        try:
            check_together(edges, batch := together[start : start + CALLS_AT_ONCE])
        except (WrongAnswer, thalweg.Error) as error:
            faults.append(f"calls from {start} on: {error!s:.200}")
            for call in batch:
                with faults.noting((call, [arg.type for arg in call.args], call.type)):
                    check_call(edges, call)
    faults.check()


def test_grouping(edges, faults):
    count = Column("count", BIGINT)
    for key in operands(edges):
        grouped = Aggregate(
            edges.scan, ((key, key),), ((count, AggregateCall("count", (), BIGINT)),)
        )
        if edges.engine.runs(grouped):
            with faults.noting(key.field.stored_type):
                compare(edges, grouped, [key, count])
    faults.check()


def test_sorting(edges, faults):
    id = edges.columns["id"]
    orders = product(operands(edges), [False, True], [False, True])
    for key, descending, nulls_first in affordable(edges, orders):
        for offset in (40, 260):
            limit = Limit(
                edges.scan, (SortKey(key, descending, nulls_first), SortKey(id)), 130, offset
            )
            if edges.engine.runs(limit):
                with faults.noting((key.field.stored_type, descending, nulls_first)):
                    compare(edges, limit, [id])
    faults.check()


FRAMES = [
    Frame(),
    Frame("ROWS", BoundKind.UNBOUNDED_PRECEDING, BoundKind.UNBOUNDED_FOLLOWING),
    Frame("ROWS", BoundKind.PRECEDING, BoundKind.FOLLOWING),
]


def window_call(edges, name, arguments, partition, order, frame=FRAMES[0]):
    """With DuckDB's type for it, or None if DuckDB has no such call."""
    offsets = [Literal(2, INTEGER)] * (frame.start.has_offset + frame.end.has_offset)
    directions = tuple(Direction(*key[1:]) for key in order)
    spec = WindowSpec(
        ("",) * len(arguments), partition_keys=len(partition), order=directions, frame=frame
    )
    scalars = WindowOperands(partition, arguments, order=[k.column for k in order], offsets=offsets)
    column = Column(name, BIGINT)
    try:
        untyped = Window(edges.scan, ((column, WindowCall.of(name, spec, scalars, BIGINT)),))
        (type,) = edges.local(untyped, [column]).types
    except duckdb.BinderException:
        return None
    return WindowCall.of(name, spec, scalars, sql_type(str(type)))


def compare_windows(edges, faults, calls):
    """Runs those that the engine takes, together if it can. Gives their names."""
    sent = [call for call in calls if call and edges.engine.evaluates(call)]
    window = Window(edges.scan, tuple((Column(call.name, call.type), call) for call in sent))
    if sent and edges.engine.runs(window):
        with faults.noting(sent), suppress(duckdb.OutOfRangeException):
            compare(edges, window, [edges.columns["id"], *dict(window.assignments)])
        return {call.name for call in sent}
    if len(sent) > 1:
        return {name for call in sent for name in compare_windows(edges, faults, [call])}
    return set()


def test_window_keys(edges, faults):
    id = edges.columns["id"]
    for key in operands(edges):
        orders = [[SortKey(key, *way)] for way in product([False, True], repeat=2)]
        calls = [
            *(window_call(edges, "rank", [], [], order) for order in orders),
            window_call(edges, "sum", [id], [], orders[0]),
            window_call(edges, "count", [], [key], []),
            window_call(edges, "row_number", [], [key], [SortKey(id)]),
        ]
        compare_windows(edges, faults, calls)
    faults.check()


def test_window_functions(edges, faults):
    keys = [edges.columns["bunch"]], [SortKey(edges.columns["id"])]
    two, tested = Literal(2, INTEGER), set()
    names = edges.engine.dialect.window_functions
    for name in sorted(names):
        cases = [[], [two], *([value] for value in operands(edges))]
        cases += [[value, two] for value in operands(edges)]
        for arguments in cases:
            calls = [window_call(edges, name, arguments, *keys, frame) for frame in FRAMES]
            tested |= compare_windows(edges, faults, calls)
    faults.check()
    assert tested == names


def test_batches_of_keys_keep_each_partition_whole(edges):
    id, bunch, number = edges.columns["id"], edges.columns["bunch"], Column("number", BIGINT)
    among = key_filter(bunch)
    keys = {among.key_set: pa.table({"c0": pa.array(range(150), pa.int32())})}
    by_partition = 3 if edges.table.transactional else 0  # otherwise one statement must read it
    for partition, batches in ([bunch], by_partition), ([id], 0), ([], 0):
        call = window_call(edges, "row_number", [], partition, [SortKey(id)])
        window = Window(edges.scan.replace(predicates=(among,)), ((number, call),))
        request = Request(window, (id, number), keys=keys)
        assert len(shares(request, edges.engine, 1, lambda *_: (), limit=50)) == batches


def test_joins(edges, faults):
    other, columns = scan_of(edges.table)
    few = predicate("<", columns["id"], Literal(25, columns["id"].type))
    id = edges.columns["id"]
    for left, right in affordable(edges, product(operands(edges), edges.side("b"))):
        equal = predicate("=", left, columns[right.name])
        if _kind(left) is _kind(right) and edges.engine.evaluates(equal):
            for kind in (JoinKind.INNER, JoinKind.ANTI):
                join = Join(edges.scan, other.replace(predicates=(few,)), kind, (equal,))
                with faults.noting((kind, left.field.stored_type, right.field.stored_type)):
                    compare(edges, join, [id, columns["id"]] if kind is JoinKind.INNER else [id])
    faults.check()


def test_lookups(edges, faults):
    """An index may round or fold the constant that it is asked for."""
    id = edges.columns["id"]
    for column in operands(edges):
        kin = [value for value in literals() if _kind(value) is _kind(column)]
        values = random.Random(column.name).sample(kin, min(len(kin), 2 * CALLS_PER_ENTRY))
        for value in affordable(edges, values):
            if edges.engine.evaluates(equal := predicate("=", column, value)):
                with faults.noting((column.field.stored_type, value)):
                    if scan := computable_rows(edges, equal):
                        compare(edges, scan.replace(predicates=(*scan.predicates, equal)), [id])
    faults.check()


def _kind(scalar):
    family = scalar.type.family
    return {Family.INTEGER: Family.DECIMAL, Family.DATE: Family.TIMESTAMP}.get(family, family)


def samples(edges, column, condition):
    """Two tables of edge values of the column's type, which it need not hold itself."""
    alike = [other for other in edges.side("b") if other.type is column.type]
    listed = " UNION ".join(f"SELECT {other.name} AS c0 FROM edges" for other in alike)
    values = f"SELECT DISTINCT c0 FROM ({listed}) WHERE {condition} ORDER BY c0"
    whole = edges.duck.sql(values).to_arrow_table()
    return [whole.take(list(range(start, len(whole), 2))) for start in (0, 1)]


def check_key_filter(edges, args, keys):
    id, filter = edges.columns["id"], key_filter(*args)
    if edges.engine.evaluates(filter):
        edges.duck.register("wanted", keys)
        equal = " AND ".join(f"{arg.name} = c{i}" for i, arg in enumerate(args))
        expected = edges.duck.sql(f"SELECT id FROM edges SEMI JOIN wanted ON {equal}").fetchall()
        scan = edges.scan.replace(predicates=(filter,))
        compare(edges, scan, [id], expected, keys={filter.key_set: keys})


def test_key_filters(edges, faults):
    """Infinite dates are left out, since an engine may drop a filter that holds one."""
    paired = "SELECT DISTINCT c0, bunch AS c1 FROM keys, edges WHERE id < 9 ORDER BY ALL"
    for column in operands(edges):
        for keys in affordable(edges, samples(edges, column, "c0::VARCHAR NOT LIKE '%infinity'")):
            edges.duck.register("keys", keys)
            pairs = edges.duck.sql(paired).to_arrow_table()
            with faults.noting(column.field.stored_type):
                check_key_filter(edges, [column], keys)
                check_key_filter(edges, [column, edges.columns["bunch"]], pairs)
    faults.check()


def test_range_filters(edges, faults):
    """A source may keep more rows than the ranges hold only if it cannot write their bounds."""
    id = edges.columns["id"]
    for column in [column for column in operands(edges) if has_ranges(column.type)]:
        read = read_of(column.type, column.type)
        span = Span.of(*read.columns, ())
        filter = filter_by([(column, span)], read.buffer)
        if not edges.engine.evaluates(filter):
            continue
        buffers = {read.buffer: FromItem.named("pairs", read.stored, [f"{{0}}::{column.type}"] * 2)}
        [values, _] = [table[0] for table in samples(edges, column, "c0 IS NOT NULL")]
        count = len(values) // 2
        lows, highs = (values.take(list(range(start, 2 * count, 2))) for start in (0, 1))
        sides = (lows, highs), (values, values), (lows[-1:], highs[-1:]), (lows[:2], highs[:2])
        for pairs in affordable(edges, sides):
            edges.duck.register("pairs", pa.table(list(pairs), ["c0", "c1"]))
            ranges = merged(edges.local(*bounds_query(read, span), buffers).to_arrow_table())
            edges.duck.register("ranges", ranges.rename_columns(["low", "high"]))
            within = f"{column.name} BETWEEN c0::{column.type} AND c1::{column.type}"
            wanted = edges.duck.sql(f"SELECT id FROM edges SEMI JOIN pairs ON {within}").fetchall()
            inside = f"coalesce({column.name} >= low, low IS NULL)"
            inside += f" AND coalesce({column.name} <= high, high IS NULL)"
            most = edges.duck.sql(f"SELECT id FROM edges SEMI JOIN ranges ON {inside}").fetchall()
            with faults.noting(column.field.stored_type):
                scan = edges.scan.replace(predicates=(filter,))
                rows = set(run(edges.engine, scan, [id], keys={filter.key_set: ranges}))
                check_rows([row for row in wanted if row in rows], wanted)
                if len(rows) < edges.duck.table("edges").shape[0]:
                    check_rows([row for row in most if row in rows], [*rows])
    faults.check()


def test_shipping(edges, faults):
    """Shipped values come back as they went, and join as they would in DuckDB."""
    shipped = set()
    for column in operands(edges):
        if not edges.engine.accepts(column.type):
            continue
        read = read_of(column.type)
        buffers = {read.buffer: FromItem.named("shipped", read.stored, [f"{{0}}::{column.type}"])}
        join = Join(read, edges.scan, JoinKind.LEFT, (predicate("=", read.columns[0], column),))
        columns = [*read.columns, edges.columns["id"]]
        halves = samples(edges, column, "TRUE")
        odd = halves[0][:0], halves[0][1:2], halves[0].take([None, 0])[:1]
        for rows in (halves[0], *affordable(edges, [halves[1], *odd])):
            edges.duck.register("shipped", rows)
            expected = rows_of(edges.local(join, columns, buffers))
            with suppress(Unshippable), faults.noting(column.field.stored_type):
                compare(edges, join, columns, expected, shipped={read.buffer: rows})
                shipped |= {column.type.family} if len(rows) else set()
    faults.check()
    assert shipped == {c.type.family for c in operands(edges) if edges.engine.accepts(c.type)}
