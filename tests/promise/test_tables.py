"""Values keep their types through a whole query, and any kind of table can be named."""

import pytest

import thalweg
from testbed.answers import check_answer

WIDE = "-1234567890123456789012345678.0123456789"
ID = "ffffffff-0000-4000-8000-000000000001"
# The source's type and constant, and the DuckDB value that it is copied as.
VALUES = {
    "postgres": [
        ("char(5)", "'ab'", "'ab'"),
        ("mood", "'ok'", "'ok'"),
        ("numeric", "1.5", "1.5::DECIMAL(38,9)"),
        ("numeric(38,10)", WIDE, f"'{WIDE}'::DECIMAL(38,10)"),
        ("uuid", f"'{ID}'", f"'{ID}'::UUID"),
        ("json", """'{"b":1,  "a":1.0}'""", """'{"b":1,  "a":1.0}'::JSON"""),
        ("int4[]", "'{1,NULL}'", "[1, NULL]"),
        ("text[][]", "'{{a},{NULL}}'", "[['a'], [NULL]]"),
        ("interval", "'14 months -3 days 25:00:00.5'", "INTERVAL '14 months -3 days 25:00:00.5'"),
        ("time", "'24:00'", "TIME '24:00:00'"),
        ("timetz", "'01:02:03+05:30'", "TIMETZ '01:02:03+05:30'"),
        ("bytea", r"'\x00ff'", r"'\x00\xFF'::BLOB"),
        ("date", "'infinity'", "DATE 'infinity'"),
        ("timestamp", "'-infinity'", "TIMESTAMP '-infinity'"),
        ("timestamptz", "'2024-11-03 06:30+00'", "TIMESTAMPTZ '2024-11-03 06:30:00+00'"),
        ("float4", "'NaN'", "'nan'::FLOAT"),
        ("point", "'(1,2.5)'", "'(1,2.5)'"),
    ],
    "mysql": [
        ("CHAR(5)", "'ab '", "'ab'"),
        ("ENUM('z', 'ok')", "'ok'", "'ok'"),
        ("TINYINT(1)", "5", "5::TINYINT"),
        ("BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615::UBIGINT"),
        ("DATE", "'0000-00-00'", "NULL::DATE"),
        ("DATETIME", "'0000-00-00 00:00:00'", "NULL::TIMESTAMP"),
        ("DECIMAL(38,10)", WIDE, f"'{WIDE}'::DECIMAL(38,10)"),
        ("DECIMAL(65,1)", "9" * 37, f"'{'9' * 37}'::DECIMAL(38,1)"),
        ("UUID", f"'{ID}'", f"'{ID}'::UUID"),
        ("TIME(6)", "'23:59:59.999999'", "TIME '23:59:59.999999'"),
        ("VARBINARY(4)", "x'00ff'", r"'\x00\xFF'::BLOB"),
        ("TIMESTAMP NULL", "'2024-11-03 06:30'", "TIMESTAMPTZ '2024-11-03 06:30:00+00'"),
        ("POINT", "POINT(1, 2.5)", "'POINT(1 2.5)'"),
    ],
    "sqlite": [
        ("INT", "9223372036854775807", "9223372036854775807"),
        ("INTEGER", "''", "NULL::BIGINT"),
        ("TEXT", "''", "''"),
        ("NUMERIC", "1.5", "1.5::DECIMAL(38,9)"),
        ("BOOLEAN", "1", "true"),
        ("BOOLEAN", "'N'", "false"),
        ("TIMESTAMPTZ", "'2024-01-02 03:04:05 +0100 CET'", "TIMESTAMPTZ '2024-01-02 02:04:05+00'"),
        ("DATETIME", "'2024-02-29T01:02:03.5'", "TIMESTAMP '2024-02-29 01:02:03.5'"),
        ("TIME", "'01:02:03'", "TIME '01:02:03'"),
        ("UUID", f"'{ID.upper()}'", f"'{ID}'::UUID"),
        ("JSON", "'[1,  2]'", "'[1,  2]'::JSON"),
        ("BLOB", "x'00ff'", r"'\x00\xFF'::BLOB"),
    ],
}
PREAMBLES = {
    "postgres": "CREATE TYPE mood AS ENUM ('z', 'ok');",
    "mysql": "SET sql_mode = '', time_zone = '+00:00';",
    "sqlite": "",
}
JOURNEYS = [
    "FROM src.v",
    "SELECT COLUMNS(*)::VARCHAR FROM src.v",
    "SELECT DISTINCT * FROM src.v",
    "SELECT v.* FROM range(3) r(id) LEFT JOIN src.v USING (id)",
    "WITH twice AS MATERIALIZED (FROM src.v) FROM twice UNION ALL FROM twice",
    "SELECT min(COLUMNS(*))::VARCHAR FROM src.v",
]


def load(pair, engine):
    values = VALUES[engine]
    columns = ", ".join(f"c{i} {stored}" for i, (stored, _, _) in enumerate(values))
    pair.database.execute(f"""{PREAMBLES[engine]}
        CREATE TABLE v (id BIGINT, {columns}); INSERT INTO v (id) VALUES (2);
        INSERT INTO v VALUES (1, {", ".join(constant for _, constant, _ in values)})""")
    copies = ", ".join(f"{copy} AS c{i}" for i, (_, _, copy) in enumerate(values))
    pair.oracle.execute(f"CREATE TABLE src.v AS SELECT 1::BIGINT AS id, {copies}")
    pair.oracle.execute("INSERT INTO src.v (id) VALUES (2)")
    pair.connect("America/New_York")


@pytest.fixture(params=VALUES)
def pair(request, pair_on):
    return pair_on(request.param, load)


@pytest.mark.parametrize("sql", JOURNEYS)
def test_values_arrive_exact(pair, sql, pushdown):
    pair.check(sql, pushdown=pushdown)


def test_declared_types(pair):
    pair.database.execute("""
        CREATE TABLE d (n TEXT, day TEXT);
        INSERT INTO d VALUES ('10', '2024-01-02'), ('9', '2024-01-10'), ('09', 'soon')""")
    types = {"d.n": "INTEGER", "d.day": "DATE"}
    with thalweg.connect({"src": thalweg.Database(pair.database.url, types=types)}) as db:
        for pushdown in "cost", "most", "none":
            result = db.sql(
                "SELECT n, count(*) AS c FROM src.d WHERE n < 10 GROUP BY n", pushdown=pushdown
            )
            check_answer(result, pair.oracle.sql("SELECT 9 AS n, 2::BIGINT AS c"))
            with pytest.raises(thalweg.DataError, match=r"(?s)day.*soon.*types="):
                db.sql("SELECT max(day) FROM src.d", pushdown=pushdown).fetchall()


@pytest.mark.parametrize(
    ("type", "text"), [("INTEGER", "1.5"), ("DECIMAL(4,1)", "1.25"), ("INTEGER[]", "[1, x]")]
)
def test_a_declared_type_loses_nothing_in_silence(pair, type, text):
    pair.database.execute(
        f"DROP TABLE IF EXISTS l; CREATE TABLE l (v TEXT); INSERT INTO l VALUES ('{text}')"
    )
    with (
        thalweg.connect({"src": thalweg.Database(pair.database.url, types={"l.v": type})}) as db,
        pytest.raises(thalweg.DataError, match=r"v of src\.l holds .*types="),
    ):
        db.sql("FROM src.l").fetchall()


def test_odd_names_and_views(pair):
    table = "Odd \"T`able' %s {0}.é"
    names = ["select", "MiXed Case", "q\"u`o'te", "{0} %s ? $1 \\", "x" * 63, "x" * 62 + "y"]
    ours = [f'"{name.replace(chr(34), chr(34) * 2)}"' for name in (table, *names)]
    theirs = [pair.database.quote(name) for name in (table, *names)]
    for side, prefix, (name, *columns) in (pair.database, "", theirs), (pair.oracle, "src.", ours):
        side.execute(f"""
            CREATE TABLE {prefix}{name} ({", ".join(f"{column} BIGINT" for column in columns)});
            INSERT INTO {prefix}{name} VALUES (1, 2, 3, 4, 5, 6), (1, 7, 8, 9, 10, 11);
            CREATE VIEW {prefix}Seen AS SELECT * FROM {prefix}{name} WHERE {columns[1]} > 2""")
    long = "a" * 300
    for pushdown in "cost", "most", "none":
        for sql in (
            f"FROM src.{ours[0]} WHERE {ours[3]} > 0 AND {ours[4]} IN (4, 9)",
            f'SELECT "mixed case", max({ours[5]}) AS {long}1, min({ours[6]}) AS {long}2'
            f" FROM src.{ours[0]} AS {long} GROUP BY ALL",
            f'FROM SRC.seen JOIN src.{ours[0]} USING ("select")',
        ):
            pair.check(sql, pushdown=pushdown)


def test_schemas_partitions_and_materialized_views(postgres, pushdown):
    postgres.execute("""
        CREATE SCHEMA "Sales"; CREATE TABLE e AS SELECT 5 AS id;
        CREATE TABLE "Sales".e (id int, day date) PARTITION BY RANGE (day);
        CREATE TABLE "Sales".old PARTITION OF "Sales".e FOR VALUES FROM (MINVALUE) TO ('2024-1-1');
        CREATE TABLE "Sales".new PARTITION OF "Sales".e DEFAULT;
        INSERT INTO "Sales".e SELECT g, DATE '2023-12-01' + g FROM generate_series(1, 100) g;
        CREATE MATERIALIZED VIEW "Sales".kept AS SELECT id FROM "Sales".e WHERE id < 10;
        CREATE TABLE child () INHERITS (e); INSERT INTO child VALUES (5); ANALYZE""")
    with thalweg.connect({"src": postgres.url}, pushdown=pushdown) as db:
        joined = "FROM src.sales.e JOIN src.public.e AS p USING (id) JOIN src.sales.kept USING (id)"
        assert db.sql(f"SELECT id {joined}").fetchall() == [(5,), (5,)]
        result = db.sql("SELECT count(*) FROM src.sales.e WHERE year(day) = 2023")
        assert result.fetchall() == [(30,)]
        if pushdown != "none":
            [[statement]] = (transfer.statements for transfer in result.stats.transfers)
            plan = str(postgres.execute(f"EXPLAIN {statement}"))
            assert " on old " in plan and " on new " not in plan


def test_native_full_text_search(postgres, pushdown):
    postgres.execute(
        "CREATE TABLE notes AS VALUES (1, 'Running dogs'), (2, 'A cat'), (3, 'The dog ran')"
    )
    search = "SELECT column1 AS id FROM notes WHERE to_tsvector('english', column2) @@ 'dog'"
    with thalweg.connect({"src": postgres.url}, pushdown=pushdown) as db:
        sql = f"SELECT id FROM native('src', $q${search}$q$) JOIN range(3) r(id) USING (id)"
        assert db.sql(sql).fetchall() == [(1,)]


def test_native_full_text_search_under_an_aggregate(sqlite, pushdown):
    sqlite.execute(
        "CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('A dog')"
    )
    search = "SELECT highlight(notes, 0, '[', ']') AS hit FROM notes('dog')"
    with thalweg.connect({"src": sqlite.url}, pushdown=pushdown) as db:
        sql = f"SELECT hit, count(*) FROM native('src', $q${search}$q$) GROUP BY hit"
        assert db.sql(sql).fetchall() == [("A [dog]", 1)]
