"""Every stored type arrives as the DuckDB type and value that it is copied as."""

import subprocess
import sys

import pytest

from testbed.databases import blind_collation
from thalweg.algebra.scalars import Literal, predicate
from thalweg.algebra.types import INTEGER
from thalweg.engines.postgres.fetching import few_rows
from thalweg.errors import DataError, QueryError

SETUP = f"""
CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('sad', 'ok');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN price AS numeric(6,2);
CREATE DOMAIN dear AS price;
{blind_collation("blind")};
"""
WIDE = "1234567890123456789012345678.0123456789"
# The stored type, its copy's type, and values: as stored, or a pair of that and DuckDB's text.
TYPES = [
    ("bool", "BOOLEAN", ["true", "false"]),
    ("int2", "SMALLINT", ["-32768"]),
    ("int4", "INTEGER", ["2147483647"]),
    ("int8", "BIGINT", ["-9223372036854775808"]),
    ("float4", "FLOAT", ["0.1", "nan", "-inf"]),
    ("float8", "DOUBLE", ["5e-324", "inf", "0.30000000000000004"]),
    ("numeric(15,2)", "DECIMAL(15,2)", ["9999999999999.99", "-0.01", "0.00", "-1.15"]),
    ("numeric(18,2)", "DECIMAL(18,2)", ["9999999999999999.99", "-90071992547409.93"]),
    ("numeric(38,10)", "DECIMAL(38,10)", [WIDE, "0.0000000001", f"-{WIDE}"]),
    ("numeric(3,-2)", "DECIMAL(5,0)", [("99949", "99900")]),
    ("numeric(2,4)", "DECIMAL(4,4)", [("0.0012", ".0012")]),
    ("numeric(60,1)", "DECIMAL(38,1)", ["1" * 37 + ".5"]),
    ("money[][]", "DECIMAL(19,2)[][]", [("{{1200.5}}", "[[1200.50]]")]),
    ("oid", "BIGINT", ["4294967295"]),
    ("xid8", "DECIMAL(20,0)", ["18446744073709551615"]),
    ("numeric", "DECIMAL(38,9)", [("1.5" + "0" * 90, "1.500000000"), "9" * 29 + "." + "9" * 9]),
    ("dear", "DECIMAL(6,2)", ["12.50"]),
    ("text", "VARCHAR", ["", "a,b\n\\'\"é🍣", ""]),
    ("char(5)", "VARCHAR", [("ab", "ab"), (" ", "")]),
    ("varchar(3) COLLATE blind", "VARCHAR", ["Éa "]),
    ("name", "VARCHAR", ["x"]),
    ("citext", "VARCHAR", ["MiXed"]),
    ("mood", "VARCHAR", ["ok"]),
    ("date", "DATE", ["2024-02-29", "infinity", "-infinity", ("0044-03-15 BC", "0044-03-15 (BC)")]),
    ("time", "TIME", ["24:00:00", "01:02:03.000004"]),
    ("timetz", "TIME WITH TIME ZONE", ["01:02:03+05:30"]),
    ("timestamp", "TIMESTAMP", ["1999-12-31 23:59:59.999999", "infinity", "-infinity"]),
    ("timestamptz", "TIMESTAMP WITH TIME ZONE", ["2024-03-10 07:30:00+00", "-infinity"]),
    ("interval", "INTERVAL", ["1 year 2 months -3 days 04:05:06.7", "3000000:00:00.000001"]),
    ("uuid", "UUID", ["ffffffff-0000-4000-8000-000000000001"]),
    ("bytea", "BLOB", [(r"\x00ff41", r"\x00\xFFA"), ""]),
    ("json", "JSON", ['{"b":1,  "a":1.0}', "null"]),
    ("jsonb", "JSON", [('{"b":1,"a":1.0}', '{"a": 1.0, "b": 1}')]),
    ("int4[]", "INTEGER[]", [("{1,NULL}", "[1, NULL]"), ("{}", "[]"), ("[5:5]={7}", "[7]")]),
    ("int4[][]", "INTEGER[][]", [("{{1,2},{3,NULL}}", "[[1, 2], [3, NULL]]")]),
    ("numeric(4,1)[]", "DECIMAL(4,1)[]", [("{1.5,NULL}", "[1.5, NULL]")]),
    ("char(3)[]", "VARCHAR[]", [("{a,bc}", "[a, bc]")]),
    ("mood[]", "VARCHAR[]", [("{sad}", "[sad]")]),
    ("date[]", "DATE[]", [("{infinity,2020-01-01}", "[infinity, 2020-01-01]")]),
    ("uuid[]", "UUID[]", [("{" + "a" * 32 + "}", "[aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa]")]),
    ("interval[]", "INTERVAL[]", [('{"1 day"}', "[1 day]")]),
    ("jsonb[]", "JSON[]", [("{1}", "[1]")]),
    ("jsonb[][]", "JSON[][]", [('{{"[1]"}}', "[[[1]]]")]),
    ("bytea[][]", "BLOB[][]", [(r'{{"\\x4142"}}', "[[AB]]")]),
    ("date[][]", "DATE[][]", [('{{"0044-03-15 BC"}}', "[['0044-03-15 (BC)']]")]),
    ("interval[][]", "INTERVAL[][]", [('{{"-1 day +02:00"}}', "[['-1 day 02:00:00']]")]),
    ("inet[]", "VARCHAR[]", [("{10.0.0.1}", "[10.0.0.1]")]),
    ("inet", "VARCHAR", ["10.0.0.1", "10.0.0.1/8"]),
    ("int4range", "VARCHAR", ["[1,5)"]),
    ("point", "VARCHAR", ["(1,2.5)"]),
    ("bit(3)", "VARCHAR", ["101"]),
    ("pair", "VARCHAR", ["(,)", "(1,x)"]),
]
# The first version that has each of these types or values.
SINCE = {"xid8": 13, "-Infinity": 14, "numeric(3,-2)": 15, "numeric(2,4)": 15}


def store(table, type, values):
    rows = ", ".join(
        f"({i}, {'NULL' if v is None else f'$q${v}$q$'})" for i, v in enumerate(values)
    )
    return f"CREATE TABLE {table} (id int NOT NULL, x {type}); INSERT INTO {table} VALUES {rows};"


def one_by_one(source, scan, count):
    """So that an unusual value does not take the others to the general decoder."""
    for id in range(count):
        test = predicate("=", scan.columns[0], Literal(id, INTEGER))
        yield from source.rows(scan.replace(predicates=(test,)), as_text=True)


@pytest.mark.parametrize("way", ["one by one", "few", "streamed", "packed"])
def test_every_type_arrives_exact(postgres_server, postgres, source, way, monkeypatch):
    if way == "streamed":
        monkeypatch.setattr(few_rows, "MOST_ROWS", 0)
    types = [each for each in TYPES if SINCE.get(each[0], 0) <= postgres_server.version]
    pairs = [[v if isinstance(v, tuple) else (v, v) for v in [*vs, None]] for _, _, vs in types]
    tables = [
        store(f"t{i}", stored, [value for value, _ in pairs[i]])
        for i, (stored, _, _) in enumerate(types)
    ]
    postgres.execute(SETUP + "".join(tables))
    for i, (stored, copied, _) in enumerate(types):
        scan = source.scan(f"t{i}")
        if way == "one by one":
            rows = one_by_one(source, scan, len(pairs[i]))
        else:
            rows = source.rows(scan, as_text=True, rows=1e6 if way == "packed" else 0)
        values = [x for _, x in rows]
        assert (scan.columns[1].type.name, values) == (copied, [x for _, x in pairs[i]]), stored


def test_packing_tells_empty_text_from_null_and_from_no_rows(postgres, source):
    for table, values in {"a": [""], "b": [None], "c": ["", None, ""]}.items():
        postgres.execute(store(table, "text", values))
        assert source.rows(source.scan(table), rows=1e6) == list(enumerate(values))


def test_a_value_that_does_not_fit_is_named(postgres_server, postgres, source):
    misfits = [
        ("numeric", "0." + "0" * 38 + "1"),
        ("numeric", "1" + "0" * 38),
        ("numeric", "NaN"),
        ("numeric", "-Infinity"),
        ("numeric(10,2)", "NaN"),
        ("numeric[]", "{0." + "0" * 38 + "1}"),
        ("int4[]", "{{1},{2}}"),
        ("text[][]", "{{{a}}}"),
    ]
    for i, (type, value) in enumerate(misfits):
        if SINCE.get(value, 0) > postgres_server.version:
            continue
        postgres.execute(store(f"t{i}", type, [value]))
        for details in {}, {"rows": 1e6}:
            with pytest.raises(DataError, match=rf"x of src\.t{i} holds .*types=") as raised:
                source.rows(source.scan(f"t{i}"), **details)
            assert value.strip("{}") in str(raised.value)
    postgres.execute(store("late", "timestamp", ["294270-01-01"]))
    with pytest.raises(DataError, match=r"x of src\.late"):
        source.rows("late")


def test_declared_types(postgres, open_source):
    postgres.execute("""
        CREATE TABLE t (a numeric, b numeric, c numeric, d text, e jsonb, f int[], g numeric(4,1));
        INSERT INTO t VALUES ('NaN', 1e-12, 7, '2024-01-02', '{"k": [1]}', '{{1},{2}}', 1.5)""")
    types = {
        "numeric": "double",
        "T.b": "decimal(20,12)",
        "public.t.c": "utinyint",
        "t.d": "date",
        "t.e": "struct(k int[])",
        "t.f": "int[][]",
    }
    source = open_source(postgres.url, types=types)
    assert source.rows("t", as_text=True) == [
        ("nan", "0.000000000001", "7", "2024-01-02", "{'k': [1]}", "[[1], [2]]", "1.5")
    ]
    scan = source.scan("t")
    assert [c.name for c in scan.columns if not source.evaluates(c)] == ["d", "e", "f"]
    postgres.execute("UPDATE t SET c = 256, d = 'soon'")
    with pytest.raises(DataError, match=r"c of src\.t holds '256', which does not fit UTINYINT"):
        source.rows(source.scan("t", "c"))
    with pytest.raises(DataError, match=r"d of src\.t holds 'soon', which does not fit DATE"):
        source.rows(source.scan("t", "d"))
    with pytest.raises(QueryError, match="nonsense"):
        open_source(postgres.url, types={"t.a": "nonsense"}).table("t")


def test_a_first_query_does_not_import_pandas(postgres):
    postgres.execute("""
        CREATE TABLE t AS SELECT
            g AS id, nullif(g, 7)::numeric(9,2) AS price, g::text AS word, current_date AS day
        FROM generate_series(1, 40000) AS g; ANALYZE""")
    script = f"""if True:
        import sys, thalweg
        db = thalweg.connect({{"src": {postgres.url!r}}})
        assert len(db.sql("FROM src.t").fetchall()) == 40000
        assert len(db.sql("FROM src.t WHERE word || 'x' IN ('1x', '2x')").fetchall()) == 2
        assert "pandas" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)
