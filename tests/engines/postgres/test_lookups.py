"""Equality is DuckDB's, and still reaches the index."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import duckdb
import pyarrow as pa
import pytest

from testbed.databases import blind_collation
from thalweg.algebra.relations import Join, JoinKind, Read
from thalweg.algebra.scalars import Buffer, Call, Column, KeyFilter, KeySet, Literal, predicate
from thalweg.algebra.types import BIGINT, BOOLEAN, VARCHAR, decimal, sql_type
from thalweg.engines.interface import Request, Unshippable
from thalweg.errors import DataError

ODD = ["ab", "AB", "ab ", "Ab", "İi", "ii", "ΟΔΟΣ", "οδοσ", "\u212a", "k", "É", "é", "", "NULL"]
ODD += ["it's", 'q"', "b\\", "\\'; DROP TABLE t; --", "%", "{a,b}"]
DOCUMENTS = ["7", '"7"', "true", '"ab"', "null", "1.50", '{"b": "ab"}', '["ab"]']
SETUP = f"""
CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('sad', 'ab', 'ok');
{blind_collation("blind")};
CREATE TABLE t AS SELECT
    g::int4 AS id, w AS plain, w::varchar(40) COLLATE "C" AS c, w COLLATE blind AS blind,
    w::char(40) AS padded, w::citext AS ci, md5(g::text)::uuid AS u, g::numeric AS money,
    (CASE WHEN g < 4 THEN 'ab' ELSE 'ok' END)::mood AS mood, d AS doc, d AS tags
FROM generate_series(1, 5000) AS g,
    coalesce((ARRAY[{", ".join(f"$q${w}$q$" for w in ODD)}])[g], 'w' || g) AS w,
    jsonb_build_object('a', (ARRAY[{", ".join(f"'{d}'" for d in DOCUMENTS)}])[g]::jsonb) AS d;
CREATE INDEX ON t (id); CREATE INDEX ON t (plain); CREATE INDEX ON t (c); CREATE INDEX ON t (blind);
CREATE INDEX ON t (padded); CREATE INDEX ON t (ci); CREATE INDEX ON t (u); CREATE INDEX ON t (mood);
CREATE INDEX ON t (money); CREATE INDEX ON t (lower(plain)); CREATE INDEX ON t (lower(c));
CREATE INDEX ON t (upper(plain)); CREATE INDEX ON t ((doc ->> 'a'));
CREATE INDEX ON t ((doc -> 'a' ->> 'b')); CREATE INDEX ON t USING gin (tags);
ANALYZE t"""
ONE = "c4ca4238-a0b9-2382-0dcc-509a6f75849b"
# An expression, and keys for it.
CASES = [
    *((name, ODD) for name in ("plain", "c", "blind", "padded", "ci", "mood")),
    *((name, ODD[:8] + ODD[9:]) for name in ("lower(plain)", "lower(c)", "upper(plain)")),
    ("u::VARCHAR", [ONE, ONE.upper(), ONE.replace("-", ""), "x"]),
    ("id::VARCHAR", ["7", "07", " 8", "-0", "9" * 19, "9" * 30, "x"]),
    *((f"{name}->>'a'", ["7", "true", "ab", "null", "it's\\"]) for name in ("doc", "tags")),
    *((f"{name}->>'$.a.b'", ["ab", "x"]) for name in ("doc", "tags")),
]


@pytest.fixture(scope="module")
def postgres(postgres_server):
    database = postgres_server.create_database()
    database.execute(SETUP)
    yield database
    postgres_server.drop_database(database.name)


@pytest.fixture(scope="module")
def copy(postgres):
    texts = ["plain", "c", "blind", "padded", "ci", "mood", "u", "doc", "tags"]
    rows = postgres.execute(f"SELECT id, {', '.join(f'{name}::text' for name in texts)} FROM t")
    table = pa.table(dict(zip(["id", *texts], zip(*rows, strict=True), strict=True)))
    connection = duckdb.connect()
    connection.register("t", table)
    return connection


def parsed(scan, text):
    columns = {column.name: column for column in scan.columns}
    if "->>" in text:
        name, path = text.split("->>")
        return Call("json_extract_string", [columns[name], Literal(path[1:-1], VARCHAR)], VARCHAR)
    if "::" in text:
        return Call("cast", [columns[text.split("::")[0]]], VARCHAR)
    name, _, argument = text.rstrip(")").partition("(")
    return Call(name, [columns[argument]], VARCHAR) if argument else columns[name]


def among(scan, args, keys, types=None):
    """A request for the first column of the rows whose args are among the keys."""
    types = types or [arg.type for arg in args]
    key_set = KeySet(Buffer("keys"), tuple(Column("key", type) for type in types))
    filter = KeyFilter("keys", args, BOOLEAN, detail=key_set)
    table = pa.table({f"c{i}": column for i, column in enumerate(keys)})
    return Request(scan.replace(predicates=(filter,)), scan.columns[:1], keys={key_set: table})


def where(scan, condition):
    return Request(scan.replace(predicates=(condition,)), scan.columns[:1])


def run(source, scan, request):
    assert source.runs(request.relation)
    with source.begin(scan) as snapshot:
        return source.read(snapshot, request)


def plan(postgres, source, scan, request):
    with source.begin(scan) as snapshot:
        (part,) = snapshot.fetch(request).parts
    lines = postgres.execute(f"SET random_page_cost = 1; EXPLAIN {part.text}")
    return "\n".join(line for (line,) in lines)


@pytest.mark.parametrize(("text", "keys"), CASES, ids=[text for text, _ in CASES])
def test_constants_and_keys(postgres, open_source, copy, text, keys):
    source = open_source(postgres.url, settings={"standard_conforming_strings": "off"})
    scan = source.scan("t")
    scalar = parsed(scan, text)
    assert source.indexed(scan.table, scalar)

    def expected(condition, parameter):
        return copy.execute(
            f"SELECT id FROM t WHERE {condition} ORDER BY id", [parameter]
        ).fetchall()

    constants = [Literal(key, VARCHAR) for key in keys]
    for constant in constants:
        equal = where(scan, predicate("=", scalar, constant))
        assert run(source, scan, equal) == expected(f"({text}) = ?", constant.value), constant
    listed = predicate("in", scalar, *constants)
    matching = expected(f"({text}) IN (SELECT unnest(?))", keys)
    assert matching
    for request in where(scan, listed), among(scan, [scalar], [[*keys, "nul\0"]]):
        assert run(source, scan, request) == matching
        assert "WHERE" in source.describe(request)
        assert "Index Cond" in plan(postgres, source, scan, request)
    assert "Index Cond" in plan(
        postgres, source, scan, where(scan, predicate("=", scalar, constants[0]))
    )
    others = expected(f"({text}) NOT IN (SELECT unnest(?))", keys)
    assert run(source, scan, where(scan, predicate("not", listed))) == others


JOINS = [(name, name) for name in ("plain", "c", "blind", "padded", "ci")]
JOINS += [(name, "plain") for name in ("c", "blind", "padded", "ci", "u::VARCHAR", "id::VARCHAR")]
JOINS += [("plain", "blind"), ("blind", "c"), ("plain", "padded"), ("c", "ci")]


@pytest.mark.parametrize(("inner", "outer"), JOINS)
def test_joins(postgres, source, copy, inner, outer):
    few, scan = source.scan("t"), source.scan("t")
    few = few.replace(predicates=(predicate("<", few.columns[0], Literal(6, BIGINT)),))
    join = Join(
        few, scan, JoinKind.INNER, (predicate("=", parsed(scan, inner), parsed(few, outer)),)
    )
    request = Request(join, (few.columns[0], scan.columns[0]))
    sql = f"SELECT a.id, b.id FROM t a JOIN t b ON b.{inner} = a.{outer} AND a.id < 6 ORDER BY ALL"
    assert run(source, scan, request) == copy.execute(sql).fetchall()
    assert "Seq Scan" not in plan(postgres, source, scan, request)


def test_numbers_and_several_columns(postgres, source):
    scan = source.scan("t", "id", "padded", "money", "u")
    id, padded, money, u = scan.columns
    for request in [
        among(scan, [id], [[-(2**40), 1, 2**31]], [BIGINT]),
        among(scan, [u], [[ONE]]),
        among(scan, [money], [pa.array([1, Decimal("2.5")], pa.decimal128(38, 9))]),
        where(scan, predicate("<", money, Literal(Decimal("1.5"), decimal(2, 1)))),
        among(scan, [id, padded], [[1, 1, 2, 3], ["ab", "\0", "ab", "ab "]]),
        among(scan, [padded, money], [["ab"], pa.array([1], pa.decimal128(38, 9))]),
    ]:
        assert run(source, scan, request) == [(1,)]
        assert "Seq Scan" not in plan(postgres, source, scan, request)


def test_json_that_prints_differently_stays_local(source):
    scan = source.scan("t")
    field = parsed(scan, "doc->>'a'")
    assert not source.evaluates(field)
    for text in "1.5", "1e-8", '{"b":"ab"}', '["ab"]':
        assert not source.evaluates(predicate("=", field, Literal(text, VARCHAR)))
    assert (6,) in run(source, scan, among(scan, [field], [["1.5"]]))


SHIPPED = {
    "BOOLEAN": [True, False],
    "UBIGINT": [2**64 - 1],
    "DECIMAL(38,20)": [Decimal("1e-20"), Decimal("-5")],
    "DOUBLE": [5e-324, float("inf"), 0.1 + 0.2],
    "FLOAT": [0.5],
    "VARCHAR": ODD,
    "DATE": [date.min, date.max],
    "TIME": [time(1, 2, 3, 4)],
    "TIMESTAMP": [datetime(1969, 12, 31, 23, 59, 59, 1)],
    "TIMESTAMP WITH TIME ZONE": [datetime(2024, 11, 3, 5, 30, tzinfo=UTC)],
    "UUID": [UUID(ONE)],
}


def shipment(type, rows):
    read = Read(Buffer("b"), (Column("x", sql_type(type)),), (Column("x", sql_type(type)),))
    return Request(read, read.columns, shipped={read.buffer: rows})


def test_shipped_rows_come_back_the_same(postgres, open_source):
    settings = {"standard_conforming_strings": "off", "array_nulls": "off", "DateStyle": "SQL, DMY"}
    source = open_source(postgres.url, settings=settings, time_zone="America/New_York")
    with source.begin() as snapshot:
        for type, values in SHIPPED.items():
            rows = duckdb.sql(
                f"SELECT unnest(?::{type}[])", params=[[*values, None]]
            ).to_arrow_table()
            request = shipment(type, rows)
            assert source.read(snapshot, request) == [(v,) for v in [*sorted(values), None]]
            assert source.read(snapshot, shipment(type, rows.slice(0, 0))) == []
        for type, value in ("VARCHAR", "chr(0)"), ("DATE", "'infinity'"), ("TIME", "'24:00'"):
            with pytest.raises(Unshippable):
                snapshot.fetch(
                    shipment(type, duckdb.sql(f"SELECT {value}::{type}").to_arrow_table())
                )


def test_nan_does_not_pass_for_a_large_number(postgres, source):
    postgres.execute("CREATE TABLE n (id int, x numeric(5,2)); INSERT INTO n VALUES (1, 'NaN')")
    scan = source.scan("n")
    with pytest.raises(DataError, match=r"x of src\.n holds 'NaN'"):
        run(source, scan, where(scan, predicate(">", scan.columns[1], Literal(5, BIGINT))))


def test_a_database_in_another_encoding(postgres_server, open_source):
    postgres_server.admin.execute(f"CREATE DATABASE cp1252 {postgres_server.encoded_as('WIN1252')}")
    database = postgres_server.database("cp1252")
    database.execute("CREATE TABLE t AS SELECT chr(128) AS x")
    source = open_source(database.admin_url)
    scan = source.scan("t")
    (x,) = scan.columns
    assert source.rows(scan) == source.rows(scan, rows=1e6) == [("€",)]
    assert source.evaluates(predicate("=", x, Literal("a", VARCHAR)))
    assert not source.evaluates(predicate("=", x, Literal("日", VARCHAR)))
    assert not source.evaluates(predicate("<", x, Literal("a", VARCHAR)))
    assert run(source, scan, among(scan, [x], [["€", "日"]])) == [("€",)]
